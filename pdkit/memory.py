"""Descriptions of arrays, without their data."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable
from typing import Any, Self

from numpy.typing import DTypeLike

from pdkit._arguments import entries_of
from pdkit._arrays.dtypes import DType, as_dtype
from pdkit._arrays.intake import as_data
from pdkit._native.keys import add_plain_types
from pdkit.errors import InvalidArgument

Dims = tuple[int, ...]

# Far past any machine's memory, and low enough that byte offsets fit 64 bits with room to spare.
MAX_ELEMENTS = 2**48


def as_dims(values: Iterable[Any], name: str) -> Dims:
    """A tuple of Python integers."""
    try:
        return tuple(map(operator.index, entries_of(values, name)))  # type: ignore[arg-type]
    except TypeError:
        raise InvalidArgument(f"{name} must be a sequence of integers, not {values!r}") from None


@functools.cache
def _fastest_first(rank: int, channels_last: bool) -> Dims:
    return (1, *range(rank - 1, 1, -1), 0) if channels_last and rank > 2 else tuple(range(rank - 1, -1, -1))


def dense_strides(shape: Dims, itemsize: int, channels_last: bool = False) -> Dims:
    """Byte strides of an (N, C, *spatial) array with no gaps."""
    strides, step = [0] * len(shape), itemsize
    for axis in _fastest_first(len(shape), channels_last):
        strides[axis] = step
        step *= shape[axis] or 1
    return tuple(strides)


def _check_size(shape: Dims) -> None:
    if shape and min(shape) < 0:
        raise InvalidArgument(f"shape {shape} has a negative size")
    if (math.prod(shape) or math.prod(filter(None, shape))) > MAX_ELEMENTS:
        raise InvalidArgument(f"shape {shape} is over the limit of 2**48 elements")


def _is_channels_last(shape: Dims, strides: Dims, itemsize: int) -> bool:
    closest = math.inf
    for axis in range(2, len(shape)):
        if shape[axis] > 1 and abs(strides[axis]) < closest:
            closest = abs(strides[axis])
    if closest < math.inf and shape[1] > 1:
        return abs(strides[1]) < closest
    # Both orders put these elements in the same places, so only the idle strides tell which was meant.
    return strides[1:] == dense_strides(shape, itemsize, True)[1:] != dense_strides(shape, itemsize)[1:]


class MemoryDesc:
    """An array without its data. It also has ``ndim``, ``size`` and ``channels_last``.

    Parameters
    ----------
    shape : tuple of int
    dtype : dtype
    strides : tuple of int, optional
        In bytes, as in NumPy. The default is C order.
    device : str
        Such as "cpu" or "cuda:0".

    Examples
    --------
    >>> pdkit.MemoryDesc((2, 3), "float32").strides
    (12, 4)
    """

    shape: Dims
    dtype: DType
    strides: Dims
    device: str
    ndim: int
    size: int
    # Whether axis 1 varies faster in memory than the spatial axes after it.
    channels_last: bool
    _dense: bool
    _key: tuple[Dims, DType, Dims, str]

    def __init__(
        self, shape: Iterable[int], dtype: DTypeLike, strides: Iterable[int] | None = None, *, device: str = "cpu"
    ) -> None:
        shape, dtype = as_dims(shape, "shape"), as_dtype(dtype)
        _check_size(shape)
        if not isinstance(device, str):
            raise InvalidArgument(f"device must be a name such as 'cpu' or 'cuda:0', not {device!r}")
        strides = dense_strides(shape, dtype.itemsize) if strides is None else as_dims(strides, "strides")
        if len(strides) != len(shape):
            raise InvalidArgument(f"strides {strides} do not match the {len(shape)} axes of shape {shape}")
        last = _is_channels_last(shape, strides, dtype.itemsize)
        self._fill(shape, dtype, strides, device, last, strides == dense_strides(shape, dtype.itemsize, last))

    def _fill(self, shape: Dims, dtype: DType, strides: Dims, device: str, channels_last: bool, is_dense: bool) -> None:
        fields = self.__dict__
        fields["_key"] = fields["shape"], fields["dtype"], fields["strides"], fields["device"] = (
            shape,
            dtype,
            strides,
            device,
        )
        fields["ndim"], fields["size"] = len(shape), math.prod(shape)
        fields["channels_last"], fields["_dense"] = channels_last, is_dense

    @classmethod
    def of(cls, array: Any) -> Self:
        """Describe an array.

        Parameters
        ----------
        array : array_like

        Examples
        --------
        >>> pdkit.MemoryDesc.of(np.zeros((1, 8, 8, 3)).transpose(0, 3, 1, 2)).channels_last
        True
        """
        array = as_data(array, "array")
        return cls(array.shape, array.dtype, array.strides, device=array.device)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a MemoryDesc is immutable")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MemoryDesc) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        device = "" if self.device == "cpu" else f", device={self.device!r}"
        return f"MemoryDesc({self.shape}, {self.dtype.name!r}, {self.strides}{device})"


def dense_of(array: Any, dtype: DType, device: str) -> MemoryDesc:
    """An array with no gaps, in the shape and memory order of a real one."""
    shape = array.shape
    return dense_desc(shape, dtype, device, _is_channels_last(shape, array.strides, array.itemsize))


def dense(like: MemoryDesc, shape: Dims | None = None, dtype: DType | None = None) -> MemoryDesc:
    """An array with no gaps, in the memory order and on the device of ``like``."""
    if like._dense and (shape is None or shape == like.shape) and (dtype is None or dtype == like.dtype):
        return like
    shape, dtype = like.shape if shape is None else shape, like.dtype if dtype is None else dtype
    return dense_desc(shape, dtype, like.device, like.channels_last)


@functools.lru_cache(256)
def dense_desc(shape: Dims, dtype: DType, device: str, channels_last: bool = False) -> MemoryDesc:
    """An array with no gaps. The shape is made of Python integers, and the type is real."""
    _check_size(shape)
    desc = MemoryDesc.__new__(MemoryDesc)
    strides = dense_strides(shape, dtype.itemsize, channels_last)
    desc._fill(shape, dtype if dtype.isnative else as_dtype(dtype), strides, device, channels_last, True)
    return desc


def checked_desc(desc: object, name: str) -> MemoryDesc:
    if not isinstance(desc, MemoryDesc):
        found = "is missing" if desc is None else f"is a {type(desc).__name__}"
        raise InvalidArgument(f"{name} {found}; a descriptor takes pdkit.MemoryDesc.of(array)")
    return desc


add_plain_types(MemoryDesc)
