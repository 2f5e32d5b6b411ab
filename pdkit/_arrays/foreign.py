"""Lists, and the arrays of other libraries: where they live, and how they become NumPy's without losing meaning."""

import contextlib
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from pdkit._arrays import dlpack
from pdkit._arrays.devices import DeviceArray
from pdkit.errors import Error, InvalidArgument

# What libraries raise for an array that they cannot share.
REFUSALS = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, BufferError, RuntimeError)

_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__", "__dlpack__")
_PLAIN = frozenset({bool, int, float, np.ndarray, *np.sctypeDict.values()})
_NUMPY_MAX_AXES = 64


def refuse(error: Exception, name: str) -> NoReturn:
    """Put an argument's name to what another library raised about it."""
    if isinstance(error, Error):
        raise error
    raise InvalidArgument(f"{name} is not an array: {error}") from error


def device_of(value: Any, name: str) -> str:
    """Where something that is not a plain array lives, unless it would lose its meaning as one.

    That is "cpu", a name such as "cuda:0", or "cuda" if the array does not say which GPU.
    """
    if value is None:
        raise InvalidArgument(f"{name} is missing")
    if isinstance(value, DeviceArray):
        return value.device
    try:
        _refuse_masked(value, name)
        if getattr(value, "requires_grad", False) is True:
            raise InvalidArgument(
                f"{name} requires grad, and this call records none: pass its .detach(), "
                f"or use pdkit.interop.torch.convert(model) for autograd"
            )
        if hasattr(value, "__dlpack_device__"):
            return dlpack.device_of(value)
        return "cuda" if hasattr(value, "__cuda_array_interface__") else "cpu"
    except REFUSALS as error:
        refuse(error, name)


def is_lazy(value: Any) -> bool:
    """Whether this is a Dask array, or one that wraps a Dask array as xarray's may."""
    kind = type(value)
    return hasattr(kind, "__dask_graph__") and hasattr(kind, "__array__") and value.__dask_graph__() is not None


def check_on_cpu(value: Any, name: str) -> None:
    if (device := device_of(value, name)) != "cpu":
        raise InvalidArgument(f"{name} is on {device}, and must be on the CPU")


def to_numpy(value: Any, name: str) -> NDArray[Any]:
    """A plain array for something on the CPU, over its memory where it has any."""
    try:
        if _is_container(value):
            return np.asarray(_checked_items(value, name, 0))
        if is_lazy(value):
            # Its own __array__ would drop the masks of its chunks.
            value = value.compute()
            _refuse_masked(getattr(value, "data", None), name)
        array = _shared(value)
    except REFUSALS as error:
        refuse(error, name)
    _refuse_masked(array, name)
    return np.asarray(array)


def _refuse_masked(value: Any, name: str) -> None:
    if getattr(value, "mask", None) is not None and np.ma.is_masked(value):
        raise InvalidArgument(f"{name} has masked elements; say what they stand for with .filled(value)")


def _is_container(value: Any) -> bool:
    """Whether NumPy would read this item by item."""
    if type(value) in (list, tuple):
        return True
    for protocol in _PROTOCOLS:
        if hasattr(value, protocol):
            return False
    try:
        memoryview(value)
    except TypeError:
        return (
            hasattr(value, "__len__") and hasattr(value, "__getitem__") and not isinstance(value, str | Mapping | range)
        )
    return False


def _checked_items(items: Any, name: str, depth: int) -> Any:
    """NumPy reads the arrays in a container without their masks, so each is taken in by itself first."""
    if depth == _NUMPY_MAX_AXES:
        raise InvalidArgument(f"{name} is not an array: it is nested more than {_NUMPY_MAX_AXES} deep")
    if _PLAIN.issuperset(map(type, items)):
        return items
    checked = []
    for item in items:
        if _is_container(item):
            checked.append(_checked_items(item, name, depth + 1))
        else:
            check_on_cpu(item, name if item is not None else f"an element of {name}")
            checked.append(to_numpy(item, name))
    return checked


def _shared(value: Any) -> Any:
    """What an object hands out, which may be a masked array."""
    if not hasattr(value, "__dlpack__"):
        return np.asanyarray(value)
    if hasattr(value, "__array__"):  # quicker, and it refuses what DLPack would misread, such as a lazy negation
        with contextlib.suppress(TypeError):
            return np.asanyarray(value)
    return dlpack.view(value)
