"""Arrays outside the CPU's memory, and the back ends that serve them, which load when first needed."""

import abc
import functools
import importlib
from typing import Any, NamedTuple, Protocol, Self, cast

import numpy as np
from numpy.typing import NDArray

from pdkit._arrays.dtypes import DType

# The module that serves each kind of device.
BACK_ENDS: dict[str, str] = {}


class Flags(NamedTuple):
    c_contiguous: bool
    writeable: bool
    aligned: bool = True


class DeviceArray(abc.ABC):
    """Device memory that passes for a NumPy array, as far as functions, layers and descriptors use one.

    That is the attributes below, indexing and assignment, ``+=``, ``transpose``, ``swapaxes``, ``astype`` and ``sum``.
    """

    device: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType
    flags: Flags

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    @abc.abstractmethod
    def address(self) -> int:
        """Where the first element is."""

    @abc.abstractmethod
    def to_host(self) -> NDArray[Any]:
        """A copy of an array of integers, on the CPU. This waits for the device."""

    @abc.abstractmethod
    def export(self, result: Self) -> Any:
        """``result`` as an array of the library that this one came from, ready for use on that library's stream."""


class BackEnd(Protocol):
    """What a module in ``BACK_ENDS`` defines."""

    IMPLEMENTATIONS: tuple[type, ...]

    def adopt(self, value: Any, name: str, device: str) -> DeviceArray: ...

    def allocate(self, shape: tuple[int, ...], dtype: DType, strides: tuple[int, ...], device: str) -> DeviceArray: ...

    def apply_post_ops(self, values: Any, attr: Any, operands: Any) -> Any:
        """A new array: a dense (N, C, *spatial) one after the post-ops of some ``Attributes``."""


@functools.cache
def back_end(device: str) -> BackEnd | None:
    """The back end for a device such as "cuda:0", if there is one."""
    module = BACK_ENDS.get(device.partition(":")[0])
    return None if module is None else cast(BackEnd, importlib.import_module(module))


def to_host(array: NDArray[Any]) -> NDArray[Any]:
    return array if isinstance(array, np.ndarray) else array.to_host()
