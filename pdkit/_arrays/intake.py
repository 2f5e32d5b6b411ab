"""What counts as an array, and what may be written to."""

import contextlib
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from pdkit._arrays import dlpack
from pdkit._arrays.devices import BackEnd, DeviceArray, back_end
from pdkit._arrays.dtypes import is_real
from pdkit.errors import InvalidArgument

# Where a problem is on a device, a DeviceArray stands in.
Array = NDArray[Any]

# What libraries raise for an array that they cannot share.
_REFUSALS = (TypeError, ValueError, BufferError, RuntimeError)


def as_array(value: Any, name: str) -> Array:
    """A plain NumPy array of real numbers, sharing ``value``'s memory where it has any."""
    if type(value) is not np.ndarray:
        if (device := _device_of(value, name)) != "cpu":
            raise InvalidArgument(f"{name} is on {device}, and must be on the CPU")
        value = _converted(value, name)
    if not is_real(value.dtype):
        raise InvalidArgument(f"{name} has type {value.dtype}; pdkit takes integers and floats of up to 64 bits")
    array: Array = value
    return array


def as_data(value: Any, name: str) -> Array:
    """``as_array`` for an argument that may also be on a device."""
    if type(value) is np.ndarray and is_real(value.dtype):
        return value
    device = _device_of(value, name)
    if device == "cpu":
        return as_array(value, name)
    return cast(Array, value if isinstance(value, DeviceArray) else serving(device, name).adopt(value, name, device))


def returned(result: Any, like: object) -> Any:
    """A result as the caller gets it: on a device, an array of the library that ``like`` came from."""
    return like.export(result) if isinstance(like, DeviceArray) else result


def check_one_device(arrays: Mapping[str, Any]) -> None:
    """Refuse arrays, or descriptions of them, that are not all in one place. None stands for one left out."""
    if len({array.device for array in arrays.values() if array is not None}) > 1:
        listed = ", ".join(f"{name} on {array.device}" for name, array in arrays.items() if array is not None)
        raise InvalidArgument(f"the arrays are on different devices: {listed}")


def serving(device: str, name: str) -> BackEnd:
    found = back_end(device)
    if found is None:
        raise InvalidArgument(f"{name} is on {device}, for which pdkit has no back end")
    return found


def _device_of(value: Any, name: str) -> str:
    """Where something that is not a plain array lives, unless it would lose its meaning as one."""
    if value is None:
        raise InvalidArgument(f"{name} is missing")
    if isinstance(value, DeviceArray):
        return value.device
    if getattr(value, "mask", None) is not None and np.ma.is_masked(value):
        raise InvalidArgument(f"{name} has masked elements; say what they stand for with .filled(value)")
    if getattr(value, "requires_grad", False) is True:
        raise InvalidArgument(
            f"{name} requires grad, and this call records none: pass its .detach(), "
            f"or use pdkit.interop.torch.convert(model) for autograd"
        )
    try:
        return dlpack.device_of(value) if hasattr(value, "__dlpack_device__") else "cpu"
    except _REFUSALS as error:
        raise InvalidArgument(f"{name} is not an array: {error}") from error


def _converted(value: Any, name: str) -> Array:
    try:
        if not hasattr(value, "__dlpack__"):
            return np.asarray(value)
        if hasattr(value, "__array__"):  # quicker, and it refuses what DLPack would misread, such as a lazy negation
            with contextlib.suppress(TypeError):
                return np.asarray(value)
        return dlpack.view(value)
    except _REFUSALS as error:
        raise InvalidArgument(f"{name} is not an array: {error}") from error


def as_output(value: Any, name: str) -> Array:
    """``value`` as an array that results can be written to."""
    array = as_data(value, name)
    if array is not value and isinstance(array, np.ndarray) and array.base is None:
        raise InvalidArgument(f"{name} must be an array that can be written in place, not a {type(value).__name__}")
    if not array.flags.writeable:
        raise InvalidArgument(f"{name} is read-only")
    if not array.flags.c_contiguous and _overlaps_itself(array):
        raise InvalidArgument(f"{name} overlaps itself: shape {array.shape} has strides {array.strides}")
    return array


def _overlaps_itself(array: Array) -> bool:
    span = array.itemsize
    if 0 in array.shape:
        return False
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < span:
            return True
        span += stride * (size - 1)
    return False
