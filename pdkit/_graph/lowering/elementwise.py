"""Element-wise steps of their own, copies, and the ending that every primitive's node shares."""

import functools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from pdkit._arrays.dtypes import FLOAT32, FLOAT64, STORED, DType, name_of
from pdkit._arrays.intake import Array
from pdkit._framework import dispatch
from pdkit._framework.options import Options
from pdkit._graph.kinds import MEANINGS
from pdkit._graph.lowering import chains
from pdkit._graph.lowering.calls import Primitive, call
from pdkit._graph.lowering.chains import Chain, Link
from pdkit._graph.nodes import Node
from pdkit._graph.orders import is_channels_last, is_in_order
from pdkit._graph.recorder import Recorder
from pdkit._graph.room import check_room
from pdkit._runtime import caches
from pdkit.memory import Dims
from pdkit.primitives.elementwise.descriptor import Elementwise
from pdkit.primitives.elementwise.functions import ElementwiseOperation, elementwise

# NumPy copies fewer elements than this in less time than a plan takes to make.
PLANNED_COPY = 1 << 13
# The same for arithmetic, if its results are rounded correctly, so that NumPy's are the very same.
PLANNED_ARITHMETIC = 1 << 11
_UFUNCS: dict[str | None, np.ufunc] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "neg": np.negative, "abs": np.absolute,
    "square": np.square, "sqrt": np.sqrt,
}  # fmt: skip


def links(recorder: Recorder, nodes: Sequence[Node]) -> list[Link]:
    values = recorder.values
    return [
        Link(node.kind, node.attributes, node.inputs[1:], [values[name] for name in node.inputs[1:]]) for node in nodes
    ]


def apply(recorder: Recorder, x: Array, rest: Sequence[Link], is_final: bool = True) -> Array:
    """``x`` after some links. The final result is the task's own, and others last only while it runs."""
    name = recorder.task.node.outputs[0] if is_final else ""
    if _is_small_arithmetic(x, rest):
        operands = [array for link in rest for array in link.arrays]
        steps = [_UFUNCS[link.attributes["name"]] for link in rest]
        return recorder.compute(functools.partial(_through_ufuncs, steps), (x, *operands), (name,))[0]
    while rest:
        source = _stretched(x, rest[0])
        chain = chains.fit(recorder, rest, source.shape, x.dtype) if x.size and name_of(x.dtype) in STORED else None
        if chain is not None and len(chain.rest) < len(rest):
            x, rest = _one_pass(recorder, source, chain, "" if chain.rest else name), chain.rest
        else:
            link, rest = rest[0], rest[1:]
            plain = functools.partial(MEANINGS[link.kind], **link.attributes)
            (x,) = recorder.compute(plain, (x, *link.arrays), ("" if rest else name,))
    return x


def _is_small_arithmetic(x: Array, rest: Sequence[Link]) -> bool:
    """A user's own implementation of ``Elementwise`` is offered even these."""
    if x.size >= PLANNED_ARITHMETIC or x.dtype not in (FLOAT32, FLOAT64) or not _only_built_in(caches.generation):
        return False
    for link in rest:
        if link.attributes.get("name") not in _UFUNCS or "scale" in link.attributes:
            return False
        if link.arrays and (link.arrays[0].dtype != x.dtype or not chains.broadcasts_to(link.arrays[0].shape, x.shape)):
            return False
    return bool(rest)


@functools.lru_cache(1)
def _only_built_in(generation: int) -> bool:
    return all(map(dispatch.is_built_in, dispatch.candidates(Elementwise, ["cpu"])))


def _through_ufuncs(steps: Sequence[np.ufunc], x: Array, *operands: Array) -> Array:
    remaining = iter(operands)
    for step in steps:
        x = step(x) if step.nin == 1 else step(x, next(remaining))
    return x


def _stretched(x: Array, link: Link) -> Array:
    """A view in the shape of the link's result, since an operand cannot make a chain's values larger."""
    if link.kind != "binary" or chains.broadcasts_to(link.arrays[0].shape, x.shape):
        return x
    shape = np.broadcast_shapes(x.shape, link.arrays[0].shape)
    check_room(shape, x.itemsize)
    return np.broadcast_to(x, shape)


def _one_pass(recorder: Recorder, x: Array, chain: Chain, name: str) -> Array:
    """The primitive takes any strides, so nothing is copied first."""
    channels_last = any(each.shape == x.shape and is_channels_last(each) for each in (x, *chain.operands))
    out = recorder.allocate(name, x.shape, chain.dtype, channels_last)
    call(recorder, Primitive(ElementwiseOperation, (), options=Options(chain.post_ops)), (x,), chain.operands, out)
    return out


def _is_worth_a_plan(array: Array, times: int = 1) -> bool:
    return array.size >= times * PLANNED_COPY and name_of(array.dtype) in STORED


def copy(recorder: Recorder, source: Array, target: Array) -> None:
    """Between arrays of one shape and type."""
    # NumPy is slow to transpose, and quick with whole rows.
    has_rows = source.strides[-1:] == target.strides[-1:] == (source.itemsize,)
    if _is_worth_a_plan(source, 4 if has_rows else 1):
        call(recorder, Primitive(ElementwiseOperation, ()), (source,), (), target)
    else:
        recorder.call(np.copyto, target, source)


def copy_out(array: Array) -> Array:
    """In C order. Only a large transposition repays a place among the plans of the caller's own functions."""
    if array.flags.c_contiguous or not _is_worth_a_plan(array, 8):
        return np.array(array, order="C")
    return cast(Array, elementwise(array, out=np.empty(array.shape, array.dtype)))


def in_order(recorder: Recorder, array: Array, channels_last: bool) -> Array:
    """The array, or else a copy of it, which a primitive can read as it lies."""
    if is_in_order(array, channels_last):
        return array
    copied = recorder.allocate("", array.shape, array.dtype, channels_last)
    copy(recorder, array, copied)
    return copied


def _operand_in_order(recorder: Recorder, operand: Array, rank: int, channels_last: bool) -> Array:
    if operand.ndim < rank:
        operand = operand[(None,) * (rank - operand.ndim)]
    return in_order(recorder, operand, channels_last)


def _in_place(recorder: Recorder, chain: Chain, shape: Dims, channels_last: bool) -> tuple[Chain, Array] | None:
    """A chain that adds to what its result held, and that result. A residual then moves half as much memory."""
    addend = recorder.values[recorder.task.addend]
    if addend is None or chain.rest or (addend.shape, addend.dtype) != (shape, chain.dtype):
        return None
    if not is_in_order(addend, channels_last) or not (summing := chains.summing(chain, addend)):
        return None
    return (summing, addend) if recorder.take_over(addend) else None


def run(
    recorder: Recorder,
    primitive: Primitive,
    inputs: Sequence[Any],
    chain: Chain,
    shape: Dims,
    channels_last: bool,
    pre_operands: Sequence[Array] = (),
) -> Array:
    """A primitive with the chain as its post-ops, and then the rest of the links."""
    if in_place := _in_place(recorder, chain, shape, channels_last):
        chain, out = in_place
    else:
        out = recorder.allocate("" if chain.rest else recorder.task.node.outputs[0], shape, chain.dtype, channels_last)
    operands = [
        _operand_in_order(recorder, each, len(shape), channels_last) for each in (*pre_operands, *chain.operands)
    ]
    call(
        recorder, primitive._replace(options=primitive.options._replace(post_ops=chain.post_ops)), inputs, operands, out
    )
    return apply(recorder, out, chain.rest) if chain.rest else out


def fit_after(recorder: Recorder, shape: Dims, dtype: DType) -> Chain:
    """The task's own links, on a result of this shape and type."""
    return chains.fit(recorder, links(recorder, recorder.task.node.after), shape, dtype)
