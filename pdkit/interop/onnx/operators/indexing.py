"""Operators that pick values, or put them, by index."""

from typing import Any

import numpy as np

from pdkit._arrays.dtypes import is_integer
from pdkit._arrays.intake import Array
from pdkit._graph.room import check_room
from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.operators.shapes import from_front
from pdkit.interop.onnx.operators.table import chosen, numpy_operator

_REDUCTIONS = {"none": None, "add": np.add, "mean": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@numpy_operator()
def Gather(data: Array, indices: Array, *, axis: int = 0) -> Array:
    if data.flags.c_contiguous:  # take() is quicker, but would first copy any other array whole
        return np.asarray(data.take(indices, axis), data.dtype)
    return np.asarray(data[(slice(None),) * from_front(axis, data.ndim) + (indices,)], data.dtype)


@numpy_operator()
def GatherElements(data: Array, indices: Array, *, axis: int = 0) -> Any:
    return data[_along(indices, axis, data.ndim)]


@numpy_operator()
def GatherND(data: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    batches = np.indices(indices.shape[:-1], sparse=True)[:batch_dims] if batch_dims else ()
    return np.asarray(data[(*batches, *_coordinates(indices))], data.dtype)


@numpy_operator()
def Scatter(data: Array, indices: Array, updates: Array, *, axis: int = 0) -> Array:
    return ScatterElements(data, indices, updates, axis=axis)


@numpy_operator()
def ScatterElements(data: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none") -> Array:
    return _scattered(data, _along(indices, axis, data.ndim), updates, reduction)


@numpy_operator()
def ScatterND(data: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Array:
    if indices.shape[-1] == 0:  # each update is for the whole array
        first = np.zeros(indices.shape[:-1], np.intp)
        return _scattered(data[None], (first,), updates, reduction)[0, ...]
    return _scattered(data, _coordinates(indices), updates, reduction)


def _coordinates(indices: Array) -> tuple[Array, ...]:
    """An index array for each axis, from tuples along the last one."""
    return tuple([indices[..., axis] for axis in range(indices.shape[-1])])


def _along(indices: Array, axis: int, rank: int) -> tuple[Array, ...]:
    """An index array for each axis: ``indices`` for one, and each element's own place for the others."""
    if indices.ndim != rank:
        raise InvalidArgument(f"the data has {rank} axes, and the indices have {indices.ndim}")
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[from_front(axis, rank)] = indices
    return tuple(index)


def _scattered(data: Array, index: Any, updates: Array, reduction: str) -> Array:
    result, combine = data.copy(), chosen("reduction", reduction, _REDUCTIONS)
    if combine is None:
        result[index] = updates
    elif reduction == "mean":
        # Python's integers cannot overflow.
        sums, counts = data.astype(object if is_integer(data.dtype) else np.float64), np.ones(data.shape, np.int64)
        np.add.at(sums, index, updates.astype(sums.dtype))
        np.add.at(counts, index, 1)
        result[...] = sums // counts if is_integer(data.dtype) else sums / counts
    else:
        combine.at(result, index, updates)
    return result


@numpy_operator(sized_by=(0,))
def NonZero(x: Array) -> Array:
    return np.array(x.nonzero(), np.int64) if x.ndim else np.empty((0, int(bool(x))), np.int64)


@numpy_operator(sized_by=(1,))
def Compress(x: Array, condition: Array, *, axis: int | None = None) -> Array:
    return x.compress(condition, axis)


@numpy_operator(sized_by=(1,))
def OneHot(indices: Array, depth: Array, values: Array, *, axis: int = -1) -> Array:
    count, places = int(depth.item()), indices.astype(np.int64)
    check_room((*indices.shape, count), values.itemsize)
    hot = np.where(places < 0, places + count, places)[..., None] == np.arange(count)
    return np.moveaxis(np.where(hot, values[1:], values[:1]), -1, axis)


@numpy_operator(sized_by=(1,))
def TopK(x: Array, k: Array | int, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Array, Array]:
    count, lines = np.asarray(k).item(), np.moveaxis(x, axis, -1)
    length = lines.shape[-1]
    if not 0 <= count <= length:
        raise InvalidArgument(f"k is {count}, and axis {axis} has {length} elements")
    if largest:  # of equal values the earlier comes first, so sort them backward and read from the end
        order = length - 1 - np.argsort(lines[..., ::-1], stable=True)[..., ::-1][..., :count]
    else:
        order = np.argsort(lines, stable=True)[..., :count]
    indices = np.moveaxis(order, -1, axis)
    return np.take_along_axis(x, indices, axis), indices


@numpy_operator()
def ReverseSequence(x: Array, lengths: Array, *, batch_axis: int = 1, time_axis: int = 0) -> Any:
    steps = np.moveaxis(x, (time_axis, batch_axis), (0, 1))
    check_lengths(lengths, steps.shape)
    times = np.arange(len(steps))[:, None]
    turned = steps[np.where(times < lengths, lengths - 1 - times, times), np.arange(steps.shape[1])]
    return np.moveaxis(turned, (0, 1), (time_axis, batch_axis))


def check_lengths(lengths: Array, shape: tuple[int, ...]) -> None:
    """``shape`` is (time, batch, ...)."""
    if lengths.shape != shape[1:2] or ((lengths < 0) | (lengths > shape[0])).any():
        raise InvalidArgument(f"sequence_lens must be {shape[1]} lengths from 0 to {shape[0]}, not {lengths.tolist()}")


@numpy_operator()
def Trilu(x: Array, k: Array | None = None, *, upper: int = 1) -> Array:
    rows, columns = np.arange(x.shape[-2])[:, None], np.arange(x.shape[-1])
    diagonal = 0 if k is None else k.item()
    kept = columns - rows >= diagonal if upper else columns - rows <= diagonal
    return np.where(kept, x, np.zeros((), x.dtype))
