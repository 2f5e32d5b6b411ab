"""One call on arrays that lie inside poison, after which only its outputs and scratch memory may have changed."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit._framework.constants import Constants
from pdkit._framework.descriptor import PrimitiveDescriptor
from pdkit.memory import Dims, dense_strides

# Bytes for memory that holds nothing yet. The first makes a NaN of every floating-point type.
POISONS = 0xFF, 0x5A
_FENCE_BYTES = 256
# Beside a slice. They are odd, so that a slice starts on no vector's boundary.
_CHANNELS_BEFORE, _CHANNELS_AFTER = 3, 2


class Fault(Exception):
    """The implementation did wrong. ``kind`` has no numbers, so it stays the same as a case shrinks."""

    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


def _modified(name: str) -> Fault:
    return Fault(f"{name} was modified", "an implementation may write only its outputs and scratch memory")


def _placement(like: Array, call: str) -> tuple[Dims, Dims, Any]:
    """The shape and strides of a dense array, and the index of the part of it that stands in for ``like``."""
    shape = like.shape
    if call == "views" and like.ndim:  # reversed, and with gaps
        shape = (*shape[:-1], 2 * shape[-1])
        return shape, dense_strides(shape, like.itemsize), np.s_[..., ::-2]
    if call == "slices" and like.ndim > 2:
        shape = (shape[0], _CHANNELS_BEFORE + shape[1] + _CHANNELS_AFTER, *shape[2:])
        return shape, dense_strides(shape, like.itemsize, True), np.s_[:, _CHANNELS_BEFORE:-_CHANNELS_AFTER]
    return shape, dense_strides(shape[::-1], like.itemsize)[::-1] if call == "transposed" else like.strides, ...


class Fenced:
    """A copy of a dense array, or else only its shape and type, inside a buffer of poison, as ``call`` lays it out."""

    def __init__(self, like: Array, poison: int, call: str = "plain", *, copy: bool = True) -> None:
        self._poison, self._dtype, self._placement = poison, like.dtype, _placement(like, call)
        size = int(np.prod(self._placement[0])) * like.itemsize
        self.buffer = np.full(size + 2 * _FENCE_BYTES, poison, np.uint8)
        self.array = self._within(self.buffer)
        if copy:
            self.array[...] = like

    def _within(self, buffer: Array) -> Array:
        shape, strides, part = self._placement
        array: Array = np.ndarray(shape, self._dtype, buffer, _FENCE_BYTES, strides)[part]
        return array

    def overrun(self) -> bool:
        """Whether anything changed around its elements, or between them."""
        outside = self.buffer.copy()
        self._within(outside)[..., None].view(np.uint8)[...] = self._poison
        return bool((outside != self._poison).any())


def holds(array: Array, poison: int) -> Array:
    """Which elements have this value in every byte."""
    held: Array = (np.array(array, order="C")[..., None].view(np.uint8) == poison).all(-1)
    return held


class QuantizationWatch:
    """Watches the scales and zero points that a descriptor is handed. A layer keeps them for its later calls.

    They are copies of the caller's, so no fence around those would show a write.
    """

    def __init__(self, descriptor: PrimitiveDescriptor) -> None:
        self._seen: list[tuple[Constants, dict[str, bytes]]] = []
        self._bind = descriptor._bind
        vars(descriptor)["_bind"] = self._bind_and_remember

    def _bind_and_remember(self, *arguments: Any) -> Constants:
        constants = self._bind(*arguments)
        self._seen.append((constants, dict(_quantization(constants))))
        return constants

    def check(self) -> None:
        for constants, before in self._seen:
            for name, _ in sorted(before.items() ^ dict(_quantization(constants)).items()):
                raise _modified(name)


def _quantization(constants: Constants, prefix: str = "") -> Iterator[tuple[str, bytes]]:
    for name in ("scales", "zero_points"):
        for key, values in getattr(constants, name).items():
            yield f"{prefix}{name}[{key!r}]", np.asarray(values).tobytes()
    for index, stage in enumerate(constants.stages):
        yield from _quantization(stage, f"stage {index}'s ")


def packed_by(descriptor: PrimitiveDescriptor, weights: Array, zero_points: Array | None) -> Any:
    """What ``pack`` makes of copies of these, which it must leave as they were."""
    given = {"weights": weights, "zero_points['weights']": zero_points}
    copies: dict[str, Any] = {name: None if array is None else array.copy() for name, array in given.items()}
    packed = descriptor.pack(*copies.values())
    for name, array in given.items():
        if array is not None and array.tobytes() != copies[name].tobytes():
            raise _modified(name)
    return packed


class FencedCall:
    """One call on its own copies of the arguments, which knows what it may change."""

    def __init__(
        self, descriptor: PrimitiveDescriptor, arguments: dict[str, Any], poison: int = POISONS[0], call: str = "plain"
    ) -> None:
        self._descriptor, self._arguments = descriptor, dict(arguments)
        self._inputs: list[tuple[str, Array, bytes]] = []
        self._written = {
            name: Fenced(arguments[name], poison, call, copy=descriptor.attr.reads_result)
            for name in descriptor.outputs
        }
        self._written["scratchpad"] = Fenced(np.empty(descriptor.scratchpad.nbytes, np.uint8), poison, copy=False)
        self._arguments.update({name: fenced.array for name, fenced in self._written.items()})
        for name in descriptor.inputs:
            self._arguments[name] = self._watched(name, arguments[name], call)
        operands = enumerate(arguments["operands"])
        self._arguments["operands"] = [self._watched(f"operands[{at}]", operand, call) for at, operand in operands]
        if entry := arguments.get("depthwise"):
            own = {name: self._watched(f"Depthwise's {name}", getattr(entry, name)) for name in ("weights", "bias")}
            self._arguments["depthwise"] = dataclasses.replace(entry, **own)

    def _watched(self, name: str, array: Array | None, call: str = "plain") -> Any:
        if array is None:
            return None
        fenced = Fenced(array, POISONS[0], call)
        self._inputs.append((name, fenced.buffer, fenced.buffer.tobytes()))
        return fenced.array

    def run(self) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            self._descriptor(**self._arguments)
        for name, buffer, before in self._inputs:
            if buffer.tobytes() != before:
                raise _modified(name)
        for name, fenced in self._written.items():
            if fenced.overrun():
                raise Fault(f"{name} was overrun", "memory just outside it changed")
        return {name: self._arguments[name] for name in self._descriptor.outputs}
