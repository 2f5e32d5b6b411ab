"""Tensors as arrays, and packed weights that last exactly as long as the values that they were packed from."""

import functools
import weakref
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdkit._arrays.dtypes import DType, bfloat16
from pdkit._arrays.intake import Array
from pdkit._native import buffers
from pdkit.primitives.convolution.layers import Conv, ConvTranspose

Layer = Conv | ConvTranspose

# Keyed by storage, because PyTorch refuses to swap a tensor that has a weak reference.
_layers: weakref.WeakKeyDictionary[torch.UntypedStorage, dict[Any, tuple[list[bytearray], Layer]]]
_layers = weakref.WeakKeyDictionary()


def array_of(tensor: Tensor) -> Array:
    """A writable view of a tensor.

    ``Tensor.numpy`` would forbid its owner ever to resize it, and older releases' DLPack gives a read-only view.
    """
    dtype, size = _numpy_type(tensor.dtype), tensor.element_size()
    if not tensor.numel():
        return np.empty(tuple(tensor.shape), dtype)
    layout = {"shape": tuple(tensor.shape), "strides": tuple([size * step for step in tensor.stride()])}
    interface = {**layout, "typestr": f"=u{size}", "data": (tensor.data_ptr(), False), "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=tensor.detach())).view(dtype)


@functools.cache
def _numpy_type(dtype: torch.dtype) -> DType:
    return bfloat16() if dtype == torch.bfloat16 else np.dtype(str(dtype).removeprefix("torch."))


def allocated(meta: Tensor) -> Tensor:
    """Memory for a dense meta tensor. NumPy, unlike PyTorch, asks for huge pages, so writing it faults far less."""
    storage = torch.from_numpy(buffers.empty((meta.nbytes,), np.dtype(np.uint8))).untyped_storage()
    return torch.empty(0, dtype=meta.dtype, device="cpu").set_(storage, 0, meta.shape, meta.stride())


def layer_for(kind: type[Layer], weight: Tensor, bias: Tensor | None, settings: dict[str, Any]) -> Layer:
    """A layer with these tensors' present values.

    PyTorch's version counters miss writes through ``.data``, through NumPy and from other processes, so this compares
    the bytes themselves. ``bytearray`` does that at the speed of memory.
    """
    arrays = [array_of(tensor) for tensor in (weight, bias) if tensor is not None]
    contents = [array.ravel("K").view(np.uint8).data for array in arrays]
    key = kind, weight.storage_offset(), weight.shape, weight.stride(), weight.dtype, *settings.values()
    layers = _layers.setdefault(weight.untyped_storage(), {})
    known = layers.get(key)
    if known is None or known[0] != contents:
        known = layers[key] = [bytearray(content) for content in contents], kind(*arrays, **settings)
    return known[1]
