"""CUDA arrays of any library, held as PyTorch tensors."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import torch

from pdkit._arrays.devices import DeviceArray, Flags
from pdkit._arrays.dtypes import STORED, DType, as_dtype, name_of
from pdkit._arrays.intake import Array, as_data
from pdkit.errors import InvalidArgument, Unimplemented
from pdkit.gpu.borrowing import borrow
from pdkit.memory import Dims

_NUMPY_TYPES = {getattr(torch, name): as_dtype(name) for name in (*STORED, "bool", "int64", "uint32", "uint64")}


def torch_type(dtype: DType) -> torch.dtype:
    result: torch.dtype = getattr(torch, name_of(dtype))
    return result


@functools.cache
def torch_device(device: str) -> torch.device:
    if device != "cpu" and not torch.cuda.is_available():
        raise Unimplemented(f"the arrays are on {device}, and PyTorch {torch.__version__} finds no GPU")
    return torch.device(device)


@contextlib.contextmanager
def entered(device: str) -> Iterator[torch.cuda.Stream | None]:
    """Make a device the current one, and give its current stream. The interpreter has none."""
    place = torch_device(device)
    if place.type == "cpu":
        yield None
    else:
        with torch.cuda.device(place):
            yield torch.cuda.current_stream()


class CudaArray(DeviceArray):
    """A tensor, and the ``from_dlpack`` of the library that it came from, if that is not PyTorch."""

    def __init__(self, tensor: torch.Tensor, device: str, from_dlpack: Callable[[Any], Any] | None = None) -> None:
        self.tensor, self.device, self._from_dlpack = tensor, device, from_dlpack
        self.shape, self.dtype = tuple(tensor.shape), _NUMPY_TYPES[tensor.dtype]
        self.strides = tuple([step * self.dtype.itemsize for step in tensor.stride()])
        self.flags = Flags(tensor.is_contiguous(), writeable=True)

    @property
    def address(self) -> int:
        return self.tensor.data_ptr()

    def _beside(self, tensor: torch.Tensor) -> "CudaArray":
        return CudaArray(tensor, self.device)

    def __getitem__(self, index: Any) -> "CudaArray":
        return self._beside(self.tensor[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.tensor[index] = value if isinstance(value, int) else as_tensor(value).to(self.tensor.device)

    def __iadd__(self, other: Self) -> Self:
        self.tensor += other.tensor
        return self

    def transpose(self, axes: Dims) -> "CudaArray":
        return self._beside(self.tensor.permute(axes))

    def swapaxes(self, first: int, second: int) -> "CudaArray":
        return self._beside(self.tensor.transpose(first, second))

    def astype(self, dtype: DType, copy: bool = True) -> "CudaArray":
        return self._beside(self.tensor.to(torch_type(dtype), copy=copy))

    def sum(self, axes: Dims, dtype: DType) -> "CudaArray":
        return self._beside(self.tensor.sum(axes, dtype=torch_type(dtype)))

    def to_host(self) -> Array:
        return self.tensor.cpu().numpy()

    def export(self, result: Self) -> Any:
        if self._from_dlpack is None:
            return result.tensor
        with entered(self.device):  # PyTorch exports from the current device only
            return self._from_dlpack(result.tensor)


def adopt(value: Any, name: str, device: str) -> CudaArray:
    """A view of a CUDA array. ``device`` is just "cuda" if the array does not say which GPU it is on."""
    torch_device(device)
    if isinstance(value, torch.Tensor):
        tensor, writable, from_dlpack = value, not value.is_neg(), None
    else:
        tensor, writable = borrow(value, name, device)
        from_dlpack = _importer(value)
    if tensor.dtype not in _NUMPY_TYPES or tensor.layout != torch.strided:
        raise InvalidArgument(f"{name} is {tensor.dtype}, {tensor.layout}; pdkit takes dense integers and floats")
    device = f"cuda:{tensor.device.index or 0}" if device == "cuda" else device
    array = CudaArray(tensor.resolve_neg(), device, from_dlpack)
    array.flags = array.flags._replace(writeable=writable)
    return array


def _importer(value: Any) -> Callable[[Any], Any] | None:
    """The ``from_dlpack`` of an array's library. Without one, results are PyTorch's."""
    if hasattr(value, "__array_namespace__"):
        library = value.__array_namespace__()
    else:
        library = sys.modules.get(type(value).__module__.partition(".")[0])
    return getattr(library, "from_dlpack", None)


def allocate(shape: Dims, dtype: DType, strides: Dims, device: str) -> CudaArray:
    steps = [stride // dtype.itemsize for stride in strides]
    return CudaArray(torch.empty_strided(shape, steps, dtype=torch_type(dtype), device=torch_device(device)), device)


def as_tensor(array: Any) -> torch.Tensor:
    """The PyTorch tensor over an array that ``pack`` or ``execute`` was given.

    Parameters
    ----------
    array : array_like

    Returns
    -------
    torch.Tensor
        It shares the memory of a GPU array, and of any other that PyTorch can describe.

    Examples
    --------
    >>> pdkit.gpu.as_tensor(np.float32([1, 2]))
    tensor([1., 2.])
    """
    array = as_data(array, "array")
    if isinstance(array, CudaArray):
        return array.tensor
    if not (array.flags.writeable and array.dtype.isnative) or min(array.strides, default=0) < 0:
        array = np.array(array, as_dtype(array.dtype))  # PyTorch has none of these kinds
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(torch_type(array.dtype))


def constant(values: Array, device: str) -> torch.Tensor:
    """A short vector on the device. Uploading waits for the stream, so recent ones are kept."""
    return _uploaded(values.tobytes(), values.dtype, torch_device(device))


@functools.lru_cache(1024)
def _uploaded(data: bytes, dtype: DType, device: torch.device) -> torch.Tensor:
    return as_tensor(np.frombuffer(data, dtype)).to(device)
