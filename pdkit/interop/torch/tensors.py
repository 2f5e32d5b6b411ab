"""Tensors as arrays, and arrays as tensors, with no copies."""

import ctypes
import functools
import sys
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdkit._arrays.dtypes import DType, bfloat16
from pdkit._arrays.intake import Array
from pdkit._native import buffers
from pdkit.memory import Dims

TYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
# One type serves every tensor, since making one for each length is slow.
_ANY_LENGTH: Any = ctypes.c_char * sys.maxsize


@functools.cache
def numpy_type(dtype: torch.dtype) -> DType:
    return bfloat16() if dtype == torch.bfloat16 else np.dtype(str(dtype).removeprefix("torch."))


def array_of(tensor: Tensor) -> Array:
    """A writable view of a tensor, which keeps its memory alive.

    ``Tensor.numpy`` would forbid its owner ever to resize it, and older releases' DLPack gives a read-only view.
    """
    dtype, size = numpy_type(tensor.dtype), tensor.element_size()
    if not tensor.numel():
        return np.empty(tuple(tensor.shape), dtype)
    layout = {"shape": tuple(tensor.shape), "strides": tuple([size * step for step in tensor.stride()])}
    interface = {**layout, "typestr": f"=u{size}", "data": (tensor.data_ptr(), False), "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=tensor.detach())).view(dtype)


class Layout(NamedTuple):
    """How a tensor that is not empty lies, with strides in bytes. Its views do not keep the tensor alive."""

    shape: Dims
    strides: Dims
    dtype: DType
    is_bfloat16: bool
    span: int  # the bytes from the start of the first element to the end of the last

    @staticmethod
    def of(tensor: Tensor) -> "Layout":
        return layout_for(tensor.shape, tensor.stride(), tensor.dtype)

    def bytes_of(self, tensor: Tensor) -> Any:
        return memoryview(_ANY_LENGTH.from_address(tensor.data_ptr()))[: self.span]

    def array_over(self, buffer: Any) -> Array:
        return np.ndarray(self.shape, self.dtype, buffer, 0, self.strides)

    def array_of(self, tensor: Tensor) -> Array:
        return np.ndarray(self.shape, self.dtype, _ANY_LENGTH.from_address(tensor.data_ptr()), 0, self.strides)

    def empty(self) -> Array:
        """For a dense layout. NumPy, unlike PyTorch, asks for huge pages, so writing it faults far less."""
        return buffers.empty(self.shape, self.dtype, self.strides)

    def tensor_of(self, array: Array) -> Tensor:
        if self.is_bfloat16:
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)


@functools.lru_cache(1024)
def layout_for(shape: Dims, steps: Dims, dtype: torch.dtype) -> Layout:
    strides = tuple([dtype.itemsize * step for step in steps])
    last = sum([(count - 1) * stride for count, stride in zip(shape, strides, strict=True)])
    return Layout(tuple(shape), strides, numpy_type(dtype), dtype == torch.bfloat16, last + dtype.itemsize)


def borrowed(tensor: Tensor) -> Array:
    """A quick view of a tensor that is not empty, and that the caller keeps alive."""
    return Layout.of(tensor).array_of(tensor)


def allocated(meta: Tensor) -> Tensor:
    """Memory from NumPy for a dense meta tensor, which may be empty."""
    storage = torch.from_numpy(buffers.empty((meta.nbytes,), np.dtype(np.uint8))).untyped_storage()
    return torch.empty(0, dtype=meta.dtype, device="cpu").set_(storage, 0, meta.shape, meta.stride())


def _is_channels_last(tensor: Tensor) -> bool:
    """PyTorch's own test, since a model's ``view`` calls rely on it. ``image.permute(2, 0, 1)[None]`` fails it."""
    sizes, strides = tensor.shape, tensor.stride()
    least = strides[1]
    for axis in 1, *range(len(sizes) - 1, 1, -1):
        if strides[axis] < least:
            return False
        least = strides[axis] * sizes[axis]
    return 0 < strides[1] < least <= strides[0]


def memory_format_for(*tensors: Tensor) -> torch.memory_format:
    """As in PyTorch, a convolution's result has its channels last if the data or the weights do."""
    for tensor in tensors:
        if tensor.dim() in CHANNELS_LAST and _is_channels_last(tensor):
            return CHANNELS_LAST[tensor.dim()]
    return torch.contiguous_format
