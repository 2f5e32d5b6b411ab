"""What counts as an array, and what may be written to."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from pdkit._arrays import foreign
from pdkit._arrays.devices import BackEnd, DeviceArray, back_end
from pdkit._arrays.dtypes import is_real
from pdkit.errors import InvalidArgument

# Where a problem is on a device, a DeviceArray stands in.
Array = NDArray[Any]


def as_array(value: Any, name: str) -> Array:
    """A plain NumPy array of real numbers, sharing ``value``'s memory where it has any."""
    if type(value) is np.ndarray:
        return _real(value, name)
    foreign.check_on_cpu(value, name)
    return _real(foreign.to_numpy(value, name), name)


def _real(array: Array, name: str) -> Array:
    if not is_real(array.dtype):
        raise InvalidArgument(f"{name} has type {array.dtype}; pdkit takes integers and floats of up to 64 bits")
    return array


def as_data(value: Any, name: str) -> Array:
    """``as_array`` for an argument that may also be on a device."""
    if type(value) is np.ndarray and is_real(value.dtype):
        return value
    device = foreign.device_of(value, name)
    if device == "cpu":
        return _real(foreign.to_numpy(value, name), name)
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


def as_output(value: Any, name: str) -> Array:
    """``value`` as an array that results can be written to."""
    array = value if type(value) is np.ndarray and is_real(value.dtype) else _own_memory(value, name)
    if not array.flags.writeable:
        raise InvalidArgument(f"{name} is read-only")
    if not array.flags.c_contiguous and _overlaps_itself(array):
        raise InvalidArgument(f"{name} overlaps itself: shape {array.shape} has strides {array.strides}")
    return array


def _own_memory(value: Any, name: str) -> Array:
    """A view of the memory in which another library's array keeps its values. A result in a copy would be lost."""
    if not foreign.is_lazy(value):
        array = as_data(value, name)
        if array is value or not array.flags.writeable or _comes_again(array, value, name):
            return array
    raise InvalidArgument(
        f"{name} must be an array that can be written in place, not a {type(value).__name__} that hands out copies; "
        f"assign the result to it instead"
    )


def _comes_again(array: Array | DeviceArray, value: Any, name: str) -> bool:
    """Libraries copy without saying so, even when told not to. But two copies that live at once share no memory."""
    if isinstance(array, DeviceArray):
        return array.address == cast(DeviceArray, as_data(value, name)).address
    return np.may_share_memory(array, foreign.to_numpy(value, name)) or not array.size


def _overlaps_itself(array: Array) -> bool:
    span = array.itemsize
    if 0 in array.shape:
        return False
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < span:
            return True
        span += stride * (size - 1)
    return False
