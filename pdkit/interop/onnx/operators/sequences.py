"""Sequences, which are lists of arrays, and optional values, which may be None."""

from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.operators.table import numpy_operator


def _place(position: Array | None, length: int, last: int) -> int:
    """A position that may count from the back. ``last`` is the highest, and the default."""
    place = last if position is None else position.item()
    if not -length <= place <= last or last < 0:
        raise InvalidArgument(f"a sequence of {length} has no position {place}")
    return int(place + length if place < 0 else place)


@numpy_operator(sized_by=None)
def SequenceEmpty(*, dtype: int = 0) -> list[Array]:
    return []


@numpy_operator(sized_by=None)
def SequenceConstruct(*inputs: Array) -> list[Array]:
    return list(inputs)


@numpy_operator(sized_by=None)
def SequenceLength(sequence: list[Array]) -> Array:
    return np.array(len(sequence), np.int64)


@numpy_operator(sized_by=None)
def SequenceAt(sequence: list[Array], position: Array) -> Array:
    return sequence[_place(position, len(sequence), len(sequence) - 1)]


@numpy_operator(sized_by=None)
def SequenceInsert(sequence: list[Array], x: Array, position: Array | None = None) -> list[Array]:
    place = _place(position, len(sequence), len(sequence))
    return [*sequence[:place], x, *sequence[place:]]


@numpy_operator(sized_by=None)
def SequenceErase(sequence: list[Array], position: Array | None = None) -> list[Array]:
    place = _place(position, len(sequence), len(sequence) - 1)
    return sequence[:place] + sequence[place + 1 :]


@numpy_operator(sized_by=None)
def SplitToSequence(x: Array, split: Array | None = None, *, axis: int = 0, keepdims: int = 1) -> list[Array]:
    length = x.shape[axis]
    if split is not None and split.ndim:
        if split.sum() != length or (split < 0).any():
            raise InvalidArgument(f"axis {axis} of shape {x.shape} cannot be split into {split.tolist()}")
        return np.split(x, split.cumsum()[:-1], axis)
    size = 1 if split is None else split.item()
    if size < 1:
        raise InvalidArgument(f"split must be positive, not {size}")
    parts = np.split(x, range(size, length, size), axis) if length else []
    return parts if keepdims or split is not None else [part.squeeze(axis) for part in parts]


@numpy_operator(sized_by=None)
def ConcatFromSequence(sequence: list[Array], *, axis: int, new_axis: int = 0) -> Array:
    return np.stack(sequence, axis) if new_axis else np.concatenate(sequence, axis)


@numpy_operator(sized_by=None)
def Optional(x: Any = None, *, type: object = None) -> Any:
    return x


@numpy_operator(sized_by=None)
def OptionalHasElement(x: Any = None) -> Array:
    return np.array(x is not None)


@numpy_operator(sized_by=None)
def OptionalGetElement(x: Any) -> Any:
    if x is None:
        raise InvalidArgument("the optional value is empty")
    return x
