"""Run one case: on fenced arrays and poisoned memory, against the reference."""

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit._framework.descriptor import PrimitiveDescriptor
from pdkit.errors import Unimplemented
from pdkit.post_ops import Eltwise
from pdkit.primitives.convolution.base import Convolution
from pdkit.primitives.convolution.data_directions import DataConvolution
from pdkit.primitives.convolution.reference import ReferenceBackwardData, ReferenceBackwardWeights, ReferenceForward
from pdkit.testing.arguments import make_arguments
from pdkit.testing.case import PACKING_CALLS, Case, changed, with_attributes
from pdkit.testing.compare import count_of, first_index, is_rough, mismatch, same, tolerance_for
from pdkit.testing.nans import with_nan

_REFERENCES = {cls.direction: cls for cls in (ReferenceForward, ReferenceBackwardData, ReferenceBackwardWeights)}
# Bytes for memory that holds nothing yet. The first makes a NaN of every floating-point type.
_POISONS = 0xFF, 0x5A
_FENCE_BYTES = 256
_THREADS = 4
# The tolerance is a fraction of the largest value, and the sums that enter the post-ops stay under this.
_LARGEST_SUM = 10


class Fault(Exception):
    """The implementation did wrong. ``kind`` has no numbers, so it stays the same as a case shrinks."""

    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


def reference_for(case: Case) -> Convolution:
    """Raises InvalidArgument if the case itself is wrong."""
    problem = with_attributes(case, extras=None).problem()
    return _REFERENCES[case.direction](**{**problem, "algorithm": "auto"})


def verify(descriptor: Convolution, reference: Convolution, case: Case, tolerance: float | None) -> None:
    """Raise Fault unless the descriptor behaves as the reference does."""
    arguments = make_arguments(reference, 0)
    calls = [arguments]
    if case.call == "nan":  # and then without it, of which no trace may remain
        calls.insert(0, with_nan(reference, arguments))
    elif case.call == "threads":  # with weights of their own, since one descriptor serves every layer of its shape
        calls += [make_arguments(reference, seed) for seed in range(1, _THREADS)]
    elif case.call in PACKING_CALLS:
        calls.append(_with_new_data(reference, arguments, 1))
    tolerance = tolerance_for(reference, tolerance)
    expected = [_Expected(reference, case, call, tolerance) for call in calls]
    if case.call == "nan" and descriptor.algorithm == "winograd":
        expected[0].also_accept(with_nan(reference, arguments, over_tile=True))

    if case.call in PACKING_CALLS:
        packer = descriptor if case.call == "packed" else _sharing_weights(descriptor, case)
        packed = packer.pack(arguments["weights"].copy(), arguments["zero_points"].get("weights"))
        weights = arguments["weights"] if type(descriptor).pack is PrimitiveDescriptor.pack else None
        calls = [{**call, "packed": packed, "weights": weights} for call in calls]
    prepared = [_Call(descriptor, call, _POISONS[0], strided=case.call == "views") for call in calls]
    results = _run_together(prepared) if case.call == "threads" else [call.run() for call in prepared]

    again = _Call(descriptor, calls[0], _POISONS[1]).run()
    for name, first in results[0].items():
        unwritten = _holds(first, _POISONS[0]) & _holds(again[name], _POISONS[1])
        if unwritten.any():
            raise Fault(f"{name} was not written", f"{count_of(unwritten)}, the first at {first_index(unwritten)}")
    expected[0].check(again)
    for expectation, result in zip(expected, results, strict=True):
        expectation.check(result)


class _Expected:
    """What the reference makes of one call's arguments."""

    def __init__(self, reference: Convolution, case: Case, arguments: dict[str, Any], tolerance: float) -> None:
        self._reference, self._case, self._arguments, self._tolerance = reference, case, arguments, tolerance
        self._wanted = _Call(reference, arguments, _POISONS[0]).run()
        self._alternative: dict[str, Array] = {}

    def also_accept(self, arguments: dict[str, Any]) -> None:
        """Let any element be what these arguments would make it."""
        self._alternative = _Call(self._reference, arguments, _POISONS[0]).run()

    def check(self, results: dict[str, Array]) -> None:
        for name, wanted in self._wanted.items():
            got = results[name]
            if self._alternative:
                got = np.where(same(got, self._alternative[name]), wanted, got)
            detail = mismatch(got, wanted, self._tolerance)
            if detail and any(map(is_rough, self._case.attr.post_ops)):
                nudged = [self._nudged(sign)[name] for sign in (-1, 1)]
                detail = mismatch(got, wanted, self._tolerance, nudged)
            if detail:
                raise Fault(f"{name} is wrong", detail)

    def _nudged(self, sign: int) -> dict[str, Array]:
        """The results if the first rough post-op were given values that are off by the whole tolerance."""
        chain = list(self._case.attr.post_ops)
        first_rough = [is_rough(entry) for entry in chain].index(True)
        chain.insert(first_rough, Eltwise("linear", 1, sign * self._tolerance * _LARGEST_SUM))
        reference = reference_for(with_attributes(self._case, post_ops=chain))
        return _Call(reference, self._arguments, _POISONS[0]).run()


class _Fenced:
    """A copy of a dense array, or else only its layout, inside a buffer of poison."""

    def __init__(self, like: Array, poison: int, *, copy: bool) -> None:
        self.buffer, self._poison = np.full(like.nbytes + 2 * _FENCE_BYTES, poison, np.uint8), poison
        self.array: Array = np.ndarray(like.shape, like.dtype, self.buffer, _FENCE_BYTES, like.strides)
        if copy:
            self.array[...] = like

    def overrun(self) -> bool:
        return bool((np.append(self.buffer[:_FENCE_BYTES], self.buffer[-_FENCE_BYTES:]) != self._poison).any())


class _Call:
    """One call on its own copies of the arguments, which knows what it may change."""

    def __init__(self, descriptor: Convolution, arguments: dict[str, Any], poison: int, strided: bool = False) -> None:
        self._descriptor, self._arguments = descriptor, dict(arguments)
        self._inputs: list[tuple[str, Array, bytes]] = []
        self._written = {
            name: _Fenced(arguments[name], poison, copy=descriptor.attr.reads_result) for name in descriptor.outputs
        }
        self._written["scratchpad"] = _Fenced(np.empty(descriptor.scratchpad.nbytes, np.uint8), poison, copy=False)
        self._arguments.update({name: fenced.array for name, fenced in self._written.items()})
        for name in descriptor.inputs:
            self._arguments[name] = self._watched(name, arguments[name])
        operands = enumerate(arguments.get("operands", ()))
        self._arguments["operands"] = [self._watched(f"operands[{index}]", operand) for index, operand in operands]
        if entry := arguments.get("depthwise"):
            own = {name: self._watched(f"Depthwise's {name}", getattr(entry, name)) for name in ("weights", "bias")}
            self._arguments["depthwise"] = dataclasses.replace(entry, **own)
        if strided:
            for name in (*descriptor.inputs, *descriptor.outputs):
                self._arguments[name] = _view(self._arguments[name])

    def _watched(self, name: str, array: Array | None) -> Any:
        if array is None:
            return None
        fenced = _Fenced(array, _POISONS[0], copy=True)
        self._inputs.append((name, fenced.buffer, fenced.buffer.tobytes()))
        return fenced.array

    def run(self) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            self._descriptor(**self._arguments)
        for name, buffer, before in self._inputs:
            if buffer.tobytes() != before:
                raise Fault(f"{name} was modified", "an implementation may write only its outputs and scratch memory")
        for name, fenced in self._written.items():
            if fenced.overrun():
                raise Fault(f"{name} was overrun", "memory just outside it changed")
        return {name: self._arguments[name] for name in self._descriptor.outputs}


def _holds(array: Array, poison: int) -> Array:
    """Which elements have this value in every byte."""
    held: Array = (np.ascontiguousarray(array)[..., None].view(np.uint8) == poison).all(-1)
    return held


def _view(array: Array) -> Any:
    """The same values, reversed and with gaps in memory."""
    view = np.zeros((*array.shape[:-1], 2 * array.shape[-1]), array.dtype)[..., ::-2]
    view[...] = array
    return view


def _data_names(problem: Convolution) -> list[str]:
    """The arrays that change from one call of a layer to the next."""
    return [name for name in (*problem.inputs, *problem.outputs) if name not in ("weights", "bias")]


def _with_new_data(problem: Convolution, arguments: dict[str, Any], seed: int) -> dict[str, Any]:
    """Other data, and other values for the source's quantisation, which must not have gone into packed weights."""
    fresh = make_arguments(problem, seed)
    result = arguments | {name: fresh[name] for name in (*_data_names(problem), "operands") if name in fresh}
    for name in fresh.keys() & {"scales", "zero_points"}:
        result[name] = fresh[name] | {key: value for key, value in arguments[name].items() if key == "weights"}
    return result


def _sharing_weights(descriptor: Convolution, case: Case) -> Convolution:
    """A descriptor for another input size whose packed weights a layer would hand to this one, or else itself."""
    assert isinstance(descriptor, DataConvolution)
    for batch, growth in (2, 37), (1, 5), (0, 1), (1, 0):
        other = changed(case, src=(case.src[0] + batch, case.src[1], *(size + growth for size in case.src[2:])))
        try:
            sibling = type(descriptor)(**other.problem())
        except Unimplemented:
            continue
        if sibling.pack_key == descriptor.pack_key:
            return sibling
    return descriptor


def _run_together(calls: list[_Call]) -> list[dict[str, Array]]:
    start = threading.Barrier(len(calls))

    def run(call: _Call) -> dict[str, Array]:
        start.wait()
        return call.run()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))
