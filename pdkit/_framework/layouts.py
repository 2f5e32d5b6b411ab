"""Arrays against their descriptions: comparing them, allocating them, and copying into them."""

from typing import cast

from pdkit._arrays.dtypes import name_of
from pdkit._arrays.intake import Array, serving
from pdkit._native import buffers
from pdkit.errors import InvalidArgument
from pdkit.memory import MemoryDesc


def allocate(desc: MemoryDesc) -> Array:
    """An uninitialised array with a dense layout."""
    if desc.device != "cpu":
        return cast(
            Array, serving(desc.device, "the result").allocate(desc.shape, desc.dtype, desc.strides, desc.device)
        )
    return buffers.empty(desc.shape, desc.dtype, desc.strides)


def described_as(array: Array, desc: MemoryDesc, name: str) -> Array:
    """The array, which must have the described shape, type and device."""
    if array.shape != desc.shape:
        raise InvalidArgument(f"{name} has shape {array.shape}, and the descriptor is for {desc.shape}")
    if name_of(array.dtype) != name_of(desc.dtype):
        raise InvalidArgument(f"{name} has type {array.dtype}, and the descriptor is for {desc.dtype}")
    if array.device != desc.device:
        raise InvalidArgument(f"{name} is on {array.device}, and the descriptor is for {desc.device}")
    return array


def conforms(array: Array, desc: MemoryDesc) -> bool:
    """Whether an array of the described shape also has the described type and layout."""
    if array.dtype != desc.dtype or not array.flags.aligned or array.device != desc.device:
        return False
    return array.strides == desc.strides or all(
        size < 2 or have == want for size, have, want in zip(desc.shape, array.strides, desc.strides, strict=True)
    )


def copy_as(array: Array, desc: MemoryDesc) -> Array:
    """A copy with the described type and dense layout."""
    copy = allocate(desc)
    copy[...] = array
    return copy


def conformed(array: Array, desc: MemoryDesc) -> Array:
    """The array itself if it conforms, else a copy that does."""
    return array if conforms(array, desc) else copy_as(array, desc)
