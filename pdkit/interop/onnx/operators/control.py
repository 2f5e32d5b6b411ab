"""Branches and loops.

A step's function gets the operator's inputs, then the ``outer_count`` outer values that its bodies read.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.builder import Body, Builder, Ints, Value
from pdkit.interop.onnx.operators.table import operator

Run = Callable[[list[Any]], list[Any]]


def _parted(values: Sequence[Any], outer_count: int) -> tuple[list[Any], list[Any]]:
    """The operator's own inputs, and the outer values."""
    own_count = len(values) - outer_count
    return list(values[:own_count]), list(values[own_count:])


def _check_counts(body: Body, inputs: int, outputs: int) -> None:
    if len(body.inputs) != inputs or len(body.outputs) < outputs:
        has = f"{len(body.inputs)} inputs and {len(body.outputs)} outputs"
        raise InvalidArgument(f"its graph has {has}, and must have {inputs} and {outputs}")


def _empty_stacks(body: Body, first: int) -> list[Array]:
    """What the body's outputs from ``first`` on add up to if it never runs."""
    shapes = [[size if isinstance(size, int) else 0 for size in value.shape or ()] for value in body.declared_outputs]
    dtypes = [np.float32 if value.dtype is None else value.dtype for value in body.declared_outputs]
    return [np.empty((0, *shape), dtype) for shape, dtype in zip(shapes[first:], dtypes[first:], strict=True)]


def _stacks(rounds: list[list[Array]], empty: list[Array]) -> list[Array]:
    return [np.stack(items) for items in zip(*rounds, strict=True)] if rounds else empty


@operator
def If(g: Builder, condition: Value, *, then_branch: Body, else_branch: Body) -> tuple[Value, ...]:
    for branch in then_branch, else_branch:
        _check_counts(branch, 0, len(g.wanted))
    return g.add_control(_run_branch, [condition], {"then_branch": then_branch, "else_branch": else_branch})


def _run_branch(condition: Array, *outer: Any, then_branch: Run, else_branch: Run, outer_count: int) -> tuple[Any, ...]:
    return tuple((then_branch if condition.item() else else_branch)(list(outer)))


@operator
def Loop(g: Builder, count: Value = "", condition: Value = "", *state: Value, body: Body) -> tuple[Value, ...]:
    _check_counts(body, 2 + len(state), 1 + max(len(g.wanted), len(state)))
    empty = _empty_stacks(body, 1 + len(state))
    return g.add_control(_run_loop, [count, condition, *state], {"body": body}, empty=empty)


def _run_loop(
    count: Array | None, condition: Array | None, *values: Any, body: Run, empty: list[Array], outer_count: int
) -> tuple[Any, ...]:
    state, outer = _parted(values, outer_count)
    going, rounds = np.array(True) if condition is None else condition, []
    for index in itertools.count() if count is None else range(count.item()):
        # A loop with a count and no condition ignores the body's.
        if (condition is not None or count is None) and not going.item():
            break
        going, *results = body([np.array(index, np.int64), going, *state, *outer])
        state = results[: len(state)]
        if empty:
            rounds.append(results[len(state) :])
    return *state, *_stacks(rounds, empty)


@operator
def Scan(
    g: Builder, lengths: Value, *inputs: Value, body: Body, num_scan_inputs: int, directions: Ints = ()
) -> tuple[Value, ...]:
    """In opset 8 every input has a batch axis first."""
    _check_counts(body, len(inputs), len(g.wanted))
    state_count = len(inputs) - num_scan_inputs
    scan = {"state_count": state_count, "empty": _empty_stacks(body, state_count), "scan_input_directions": directions}
    return g.add_control(_run_scans, [lengths, *inputs], {"body": body}, **scan)


def _run_scans(lengths: Array | None, *values: Any, state_count: int, outer_count: int, **scan: Any) -> tuple[Any, ...]:
    inputs, outer = _parted(values, outer_count)
    batch, longest = inputs[-1].shape[:2]
    samples = []
    for sample in range(batch):
        length = longest if lengths is None else lengths[sample]
        own = [x[sample, ...] for x in inputs[:state_count]] + [x[sample, :length] for x in inputs[state_count:]]
        results = _run_scan(*own, *outer, state_count=state_count, outer_count=outer_count, **scan)
        filled = [np.pad(y, [(0, longest - length)] + [(0, 0)] * (y.ndim - 1)) for y in results[state_count:]]
        samples.append([*results[:state_count], *filled])
    return tuple(_stacks(samples, []))


@operator
def Scan_9(g: Builder, *inputs: Value, body: Body, num_scan_inputs: int, **axes: Ints) -> tuple[Value, ...]:
    _check_counts(body, len(inputs), len(g.wanted))
    state_count = len(inputs) - num_scan_inputs
    empty = _empty_stacks(body, state_count)
    return g.add_control(_run_scan, inputs, {"body": body}, state_count=state_count, empty=empty, **axes)


def _run_scan(
    *values: Any,
    body: Run,
    state_count: int,
    outer_count: int,
    empty: list[Array],
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> tuple[Any, ...]:
    inputs, outer = _parted(values, outer_count)
    state, rounds = inputs[:state_count], []
    scanned = [
        np.moveaxis(x, axis, 0)[:: -1 if backward else 1]
        for x, axis, backward in _with_zeros(inputs[state_count:], scan_input_axes, scan_input_directions)
    ]
    if len({len(x) for x in scanned}) != 1:
        raise InvalidArgument(f"the scanned inputs must have one length, and have {[len(x) for x in scanned]}")
    for index in range(len(scanned[0])):
        results = body([*state, *[x[index, ...] for x in scanned], *outer])
        state = results[:state_count]
        rounds.append(results[state_count:])
    stacks = _with_zeros(_stacks(rounds, empty), scan_output_axes, scan_output_directions)
    return *state, *[np.moveaxis(y[:: -1 if backward else 1], 0, axis) for y, axis, backward in stacks]


def _with_zeros(arrays: list[Array], axes: Ints, directions: Ints) -> list[tuple[Array, int, int]]:
    """Each array with its axis and direction, which are 0 by default."""
    zeros = (0,) * len(arrays)
    return list(zip(arrays, axes or zeros, directions or zeros, strict=True))


@operator
def SequenceMap(g: Builder, *inputs: Value, body: Body) -> tuple[Value, ...]:
    _check_counts(body, len(inputs), len(g.wanted))
    return g.add_control(_run_map, inputs, {"body": body}, output_count=len(g.wanted))


def _run_map(*values: Any, body: Run, output_count: int, outer_count: int) -> tuple[Any, ...]:
    inputs, outer = _parted(values, outer_count)
    sequences = [value if isinstance(value, list) else [value] * len(inputs[0]) for value in inputs]
    rounds = [body([*items, *outer]) for items in zip(*sequences, strict=True)]
    return tuple([results[index] for results in rounds] for index in range(output_count))
