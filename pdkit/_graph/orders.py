"""The two orders in which a graph keeps arrays: C order, and channels-last."""

import functools

from pdkit._arrays.intake import Array
from pdkit.memory import Dims, dense_strides

strides_for = functools.lru_cache(1024)(dense_strides)


def is_channels_last(array: Array) -> bool:
    """Whether axis 1 of three or more is the one whose elements are adjacent. If both orders fit, it is not."""
    return array.ndim > 2 and array.strides[1] == array.itemsize and not array.flags.c_contiguous


def is_in_order(array: Array, channels_last: bool) -> bool:
    """Whether a primitive can use the array as it lies: dense in that order, or a channel slice of one that is."""
    if not channels_last or array.ndim < 3:
        return bool(array.flags.c_contiguous)
    return _has_pitch(array.shape, array.strides, array.itemsize)


@functools.lru_cache(1024)
def _has_pitch(shape: Dims, strides: Dims, itemsize: int) -> bool:
    if shape[1] > 1 and strides[1] != itemsize:
        return False
    step = None
    for axis in (*range(len(shape) - 1, 1, -1), 0):
        if shape[axis] > 1:
            if strides[axis] < shape[1] * itemsize or step not in (None, strides[axis]):
                return False
            step = strides[axis] * shape[axis]
    return True


def is_same_memory(first: Array, second: Array) -> bool:
    """For two arrays of one shape and type."""
    same_steps = all(size < 2 or a == b for size, a, b in zip(first.shape, first.strides, second.strides, strict=True))
    return same_steps and first.ctypes.data == second.ctypes.data
