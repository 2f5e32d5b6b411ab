"""Other libraries' arrays, through DLPack."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdkit._arrays.dtypes import bfloat16

# DLDeviceType. Pinned memory (3 and 11) is the CPU's, and managed memory (13) counts as its GPU's.
MANAGED = 13
_KINDS = {1: "cpu", 2: "cuda", 3: "cpu", 10: "rocm", 11: "cpu", MANAGED: "cuda"}
# The flags of DLManagedTensorVersioned.
_READ_ONLY, _COPIED = 1, 2
# DLDataType, as (code, bits).
_BFLOAT16, _UINT16 = [4, 16], [1, 16]


class _Tensor(ctypes.Structure):
    """The start of DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 2),
    )


class _Versioned(ctypes.Structure):
    """The start of DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Relabelled:
    """Exports an array with bfloat16 marked as uint16, since NumPy refuses types that it does not know."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.is_bfloat16 = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._array.__dlpack__(**options)
        name = _capsule_name(capsule)
        address = _capsule_pointer(capsule, name)
        tensor = _Tensor.from_address(address) if name == b"dltensor" else _Versioned.from_address(address).tensor
        self.is_bfloat16 = tensor.dtype[:] == _BFLOAT16
        if self.is_bfloat16:
            tensor.dtype[:] = _UINT16
        return capsule


def device_of(array: Any) -> str:
    """Where an array's memory is: "cpu", or a name such as "cuda:0"."""
    code, index = array.__dlpack_device__()
    kind = _KINDS.get(code, f"DLPack device type {int(code)}")
    return kind if kind == "cpu" else f"{kind}:{index}"


def forbids_writing(array: Any) -> bool:
    """Whether an array is exported as read-only, or as a copy. Before version 1, DLPack could not say."""
    try:
        capsule = array.__dlpack__(max_version=(1, 0))
    except TypeError:
        return False
    name = _capsule_name(capsule)
    if name != b"dltensor_versioned":
        return False
    return bool(_Versioned.from_address(_capsule_pointer(capsule, name)).flags & (_READ_ONLY | _COPIED))


def view(array: Any) -> NDArray[Any]:
    """A NumPy array over the memory of an array on the CPU."""
    exporter = _Relabelled(array)
    result = np.from_dlpack(exporter)
    return result.view(bfloat16()) if exporter.is_bfloat16 else result
