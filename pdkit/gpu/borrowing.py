"""Tensors over other libraries' CUDA arrays, through DLPack or the CUDA array interface."""

from types import SimpleNamespace
from typing import Any

import torch

from pdkit._arrays import dlpack
from pdkit._arrays.foreign import REFUSALS, refuse
from pdkit.errors import InvalidArgument


def borrow(value: Any, name: str, device: str) -> tuple[torch.Tensor, bool]:
    """A tensor with an array's values, and whether results may be written to it, which PyTorch does not record."""
    try:
        interface = _interface_of(value)
        strides = getattr(value, "strides", None) or interface.get("strides") or (0,)
        if min(strides) < 0:  # PyTorch has no negative strides
            if not hasattr(value, "copy"):
                raise InvalidArgument(f"{name} has negative strides, {strides}; pass a copy of it")
            return borrow(value.copy(), name, device)[0], False
        writable = not (interface and interface["data"][1])
        if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] != dlpack.MANAGED:
            # DLPack makes PyTorch's stream wait for what the other library has queued.
            return torch.utils.dlpack.from_dlpack(value), writable and not dlpack.forbids_writing(value)
        if not interface:
            raise InvalidArgument(
                f"{name} is in CUDA managed memory, which PyTorch cannot take through DLPack; "
                f"copy it to the device's own memory"
            )
        return _through_interface(value, interface, name, device), writable
    except REFUSALS as error:
        refuse(error, name)


def _interface_of(value: Any) -> dict[str, Any]:
    """The CUDA array interface, or nothing. It has no name for bfloat16, and libraries then raise various errors."""
    try:
        return dict(value.__cuda_array_interface__)
    except REFUSALS:
        if hasattr(value, "__dlpack_device__"):
            return {}
        raise


def _through_interface(value: Any, interface: dict[str, Any], name: str, device: str) -> torch.Tensor:
    if interface.get("mask") is not None:
        raise InvalidArgument(f"{name} has a mask; fill in its masked elements first")
    # PyTorch refuses a read-only array. It keeps this stand-in alive, and so the array too.
    address = interface["data"][0]
    stand_in = SimpleNamespace(__cuda_array_interface__={**interface, "data": (address, False)}, owner=value)
    tensor = torch.as_tensor(stand_in, device=device)
    if tensor.numel() and tensor.data_ptr() != address:
        raise InvalidArgument(f"{name} is on another GPU than PyTorch's current one; use torch.cuda.device(index)")
    if interface.get("stream") is not None:
        torch.cuda.synchronize(tensor.device)
    return tensor
