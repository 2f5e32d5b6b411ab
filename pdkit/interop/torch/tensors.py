"""Tensors as arrays, and packed weights that last exactly as long as the values that they were packed from."""

import weakref
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdkit._arrays.dtypes import bfloat16
from pdkit._arrays.intake import Array
from pdkit._native import buffers
from pdkit.primitives.convolution.layers import Conv, ConvTranspose

Layer = Conv | ConvTranspose

# Keyed by storage, because PyTorch refuses to swap a tensor that has a weak reference.
_layers: weakref.WeakKeyDictionary[torch.UntypedStorage, dict[Any, tuple[list[bytearray], Layer]]]
_layers = weakref.WeakKeyDictionary()


def array_of(tensor: Tensor) -> Array:
    """A view of a tensor. ``Tensor.numpy`` would forbid its owner ever to resize it."""
    if tensor.dtype == torch.bfloat16:
        return np.from_dlpack(tensor.detach().view(torch.int16)).view(bfloat16())
    return np.from_dlpack(tensor.detach())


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
