"""Temporary memory: booked while a descriptor is configured, and granted to one call at a time."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdkit._arguments import as_integer
from pdkit._arrays.dtypes import NOT_A_TYPE
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, as_dims

MIN_ALIGNMENT = 128


class Region(NamedTuple):
    """A booking. It starts at the first multiple of ``alignment`` at or after the buffer's address plus ``offset``."""

    offset: int
    nbytes: int
    alignment: int
    shape: Dims
    dtype: np.dtype[Any]


class Scratchpad:
    """The bookings of one descriptor. ``nbytes`` is the size of the buffer that holds them all."""

    def __init__(self) -> None:
        self._regions: dict[tuple[str, ...], Region] = {}
        self._prefix: tuple[str, ...] = ()
        self._parent: Scratchpad | None = None
        self._nbytes = 0
        self._closed = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if root := vars(self).pop("_root", None):  # as release 0.1.0 had it
            self._parent = None if root is self else root

    @property
    def nbytes(self) -> int:
        return (self._parent or self)._nbytes

    def book(
        self, name: str, shape: int | Iterable[int], dtype: DTypeLike = np.uint8, *, alignment: int = MIN_ALIGNMENT
    ) -> None:
        """Reserve an array, which each call then finds, uncleared, as ``ctx.scratchpad[name]``."""
        shape = as_dims(shape if isinstance(shape, tuple | Iterable) else (shape,), f"the shape of {name!r}")
        key, root, alignment = (*self._prefix, name), self._parent or self, as_integer(alignment, "alignment")
        try:
            dtype, _ = np.dtype(dtype), hash(name)
        except NOT_A_TYPE as error:
            raise InvalidArgument(f"cannot book {name!r} as {dtype!r}: {error}") from None
        if root._closed:
            raise InvalidArgument(f"cannot book {name!r}: scratch memory is booked in configure()")
        if key in self._regions:
            raise InvalidArgument(f"scratch region {name!r} is booked twice")
        if (shape and min(shape) < 0) or dtype.hasobject:
            raise InvalidArgument(f"scratch region {name!r} cannot have shape {shape} and type {dtype}")
        if alignment < 1 or alignment & (alignment - 1):
            raise InvalidArgument(f"the alignment of {name!r} must be a power of two, not {alignment}")
        nbytes, alignment = math.prod(shape) * dtype.itemsize, max(alignment, MIN_ALIGNMENT)
        self._regions[key] = Region(root._nbytes, nbytes, alignment, shape, dtype)
        root._nbytes += nbytes + alignment if nbytes else 0

    def child(self, prefix: str) -> "Scratchpad":
        """The same bookings under a prefix, so that the parts of a primitive may use the same names."""
        child = Scratchpad()
        child._regions, child._prefix, child._parent = self._regions, (*self._prefix, prefix), self._parent or self
        return child

    def region(self, name: str) -> Region | None:
        """Where a booking lies, or None if there is none."""
        return self._regions.get((*self._prefix, name))

    def grant(self, buffer: NDArray[np.uint8]) -> "Grantor":
        """Pair the bookings with real memory, of any alignment."""
        if not (isinstance(buffer, np.ndarray) and buffer.dtype == np.uint8 and buffer.ndim == 1):
            raise InvalidArgument(f"scratchpad must be a 1-D uint8 array of at least {self.nbytes} bytes")
        if not (buffer.flags.c_contiguous and buffer.flags.writeable):
            raise InvalidArgument("scratchpad must be contiguous and writable")
        if buffer.size < self.nbytes:
            raise InvalidArgument(f"scratchpad has {buffer.size} bytes, and {self.nbytes} are needed")
        return Grantor(self, buffer)


class Grantor:
    """One call's scratch memory, by the names under which it was booked."""

    __slots__ = ("_bookings", "buffer")

    def __init__(self, bookings: Scratchpad, buffer: NDArray[np.uint8]) -> None:
        self._bookings = bookings
        self.buffer = buffer

    def get(self, name: str) -> NDArray[Any] | None:
        """The region, or None if it was not booked."""
        region = self._bookings.region(name)
        if region is None:
            return None
        start = region.offset + -(self.buffer.ctypes.data + region.offset) % region.alignment
        return self.buffer[start : start + region.nbytes].view(region.dtype).reshape(region.shape)

    def __getitem__(self, name: str) -> NDArray[Any]:
        array = self.get(name)
        if array is None:
            raise InvalidArgument(f"scratch region {name!r} was not booked in configure()")
        return array

    def child(self, prefix: str) -> "Grantor":
        """The regions booked through ``Scratchpad.child(prefix)``."""
        return Grantor(self._bookings.child(prefix), self.buffer)
