"""Element types: which ones pdkit stores, and how they combine."""

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pdkit.errors import InvalidArgument

DType = np.dtype[Any]

FLOAT32, FLOAT64, INT32 = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int32)
FLOATS: tuple[str, ...] = ("float32", "float64", "float16", "bfloat16")
BYTES: tuple[str, ...] = ("uint8", "int8")
# What the kernels read and write, in the order of `pd_type` in the native API.
STORED = (*FLOATS, *BYTES, "uint16", "int16", "int32")
# What np.dtype raises.
NOT_A_TYPE = (TypeError, ValueError, SyntaxError, OverflowError, RecursionError)


@functools.cache
def name_of(dtype: DType) -> str:
    """``dtype.name``, which NumPy takes microseconds to work out each time."""
    return str(dtype.name)


@functools.cache
def type_names(dtypes: tuple[Any, ...]) -> tuple[str, ...]:
    """The names of some types. "bfloat16" may be given by name without ml_dtypes."""
    return tuple(dtype if isinstance(dtype, str) and dtype in STORED else np.dtype(dtype).name for dtype in dtypes)


def bfloat16() -> DType:
    try:
        import ml_dtypes
    except ModuleNotFoundError as error:
        raise ImportError("bfloat16 arrays need ml_dtypes: pip install ml_dtypes") from error
    return as_dtype(ml_dtypes.bfloat16)


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "biu"


@functools.cache
def is_real(dtype: DType) -> bool:
    """Whether the type is boolean, integer, or floating point of at most 64 bits."""
    return is_integer(dtype) or name_of(dtype) in FLOATS


def as_dtype(dtype: DTypeLike, name: str = "dtype") -> DType:
    """A real NumPy type in native byte order."""
    try:
        result = np.dtype(dtype)
    except NOT_A_TYPE as error:
        raise InvalidArgument(f"{name} {dtype!r} is not a NumPy type (bfloat16 comes from ml_dtypes)") from error
    if not is_real(result):
        raise InvalidArgument(f"{name} must be boolean, integer or one of {', '.join(FLOATS)}, not {result}")
    return result if result.isnative else result.newbyteorder("=")


@functools.cache
def promote(first: DType, second: DType) -> tuple[DType, DType]:
    """The types in which two arrays are multiplied: their own if both are 8-bit, else one floating-point type."""
    if name_of(first) in BYTES and name_of(second) in BYTES:
        return first, second
    if is_integer(first) and is_integer(second):
        return FLOAT64, FLOAT64
    try:
        common = np.promote_types(first, second)
    except TypeError:  # NumPy has no rule for bfloat16 with float16 or a wide integer
        common = np.result_type(*(FLOAT32 if name_of(dtype) == "bfloat16" else dtype for dtype in (first, second)))
    return common, common


def real_for(dtype: DType) -> DType:
    """The type in which bias, scales and post-ops are applied to sums of ``dtype`` inputs."""
    return FLOAT64 if dtype == FLOAT64 else FLOAT32
