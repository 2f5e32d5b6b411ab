"""The checks on scales, zero points and other numbers that may come as arrays."""

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdkit._arrays.dtypes import FLOAT32, FLOAT64, INT32, DType, as_dtype
from pdkit._arrays.intake import Array, as_array
from pdkit.errors import InvalidArgument

SMALLEST_SCALE, LARGEST_FLOAT32 = float(np.finfo(FLOAT32).smallest_normal), float(np.finfo(FLOAT32).max)


def as_float32(array: Array) -> NDArray[np.float32]:
    """``array`` itself or a converted copy, in which values that are too large become infinite with no warning."""
    if array.dtype == FLOAT32:
        return array
    with np.errstate(over="ignore"):
        return array.astype(FLOAT32)


def _vector(value: Any, name: str, count: int | None) -> Array:
    if isinstance(value, int) and value.bit_length() > 63:  # NumPy would make an array of objects
        raise InvalidArgument(f"{name} is out of range: {value}")
    array = as_array(value, name)
    size = array.size
    if size != 1 and not (size in array.shape and (size > 0 if count is None else size == count)):
        wanted = "" if count == 1 else " or a vector" if count is None else f" or {count} values"
        raise InvalidArgument(f"{name} must be one number{wanted}, not {size} values of shape {array.shape}")
    return array.ravel()


def refuse_unless(valid: Array, values: Array, name: str, rule: str) -> None:
    if not valid.all():
        at = int(valid.argmin())
        raise InvalidArgument(f"{name} must be {rule}, not {values[at]!s}{f' at index {at}' * (values.size > 1)}")


def checked_number(value: Any, name: str) -> float:
    """One finite number, rounded to float32."""
    values = _vector(value, name, 1)
    if not abs(values.item()) <= LARGEST_FLOAT32:
        refuse_unless(np.isfinite(as_float32(values)), values, name, "finite in float32")
    return float(values.astype(FLOAT32).item())


def checked_scales(value: Any, name: str, count: int | None) -> NDArray[np.float32]:
    """A new float32 vector of one positive, finite scale or of ``count`` of them. None allows any count."""
    values = _vector(value, name, count)
    if not (values.size == 1 and SMALLEST_SCALE <= values.item() <= LARGEST_FLOAT32):
        rounded = as_float32(values)
        refuse_unless((rounded > 0) & np.isfinite(rounded), values, name, "positive and finite in float32")
    return values.astype(FLOAT32)


@functools.cache
def integer_limits(dtype: DType) -> tuple[int, int]:
    own, widest = np.iinfo(dtype if dtype.kind in "iu" else INT32), np.iinfo(INT32)
    return max(own.min, widest.min), min(own.max, widest.max)


def checked_zero_points(value: Any, name: str, count: int | None, dtype: DTypeLike) -> NDArray[np.int32]:
    """A new int32 vector of one zero point or of ``count`` of them. None allows any count.

    Each is a whole number that fits int32, and ``dtype`` too if that is an integer type.
    """
    values = _vector(value, name, count)
    low, high = integer_limits(dtype if isinstance(dtype, np.dtype) else as_dtype(dtype))
    if not (values.size == 1 and low <= (number := values.item()) <= high and number % 1 == 0):
        wide = values.astype(FLOAT64)
        valid = (wide >= low) & (wide <= high) & (wide == np.floor(wide))
        refuse_unless(valid, values, name, f"a whole number from {low} to {high}")
    return values.astype(INT32)
