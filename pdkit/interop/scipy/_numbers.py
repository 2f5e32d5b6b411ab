"""Integers and complex numbers, by way of the real floating-point types that convolution has."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import FLOAT32, FLOAT64, DType, is_integer
from pdkit._arrays.intake import Array
from pdkit.interop.scipy._correlation import Sliding, correlate

# The sums of integers up to which float32 is exact, with room to wrap them; up to which float64 is; and up to which
# the error of a transform in float64 stays far below a half.
EXACT_IN_FLOAT32, EXACT_IN_FLOAT64, EXACT_BY_TRANSFORM = 2**22, 2**53, 2**44
# A kernel with fewer taps gains less from a transform than it loses by float64.
SHORT_KERNEL = 128
# Weights such as 1/4 and 3/16 are made whole, up to this denominator, so that their sums of integers are exact too.
LARGEST_DENOMINATOR = 2**16

# Takes real data, real weights and a real fill.
RealFilter = Callable[[Array, Array, Any], Array]


def largest_magnitude(integers: Array) -> int:
    if integers.itemsize == 1:  # looking would take longer than it could save
        return 255
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0)))


def are_whole(*values: Any) -> bool:
    return all(np.isfinite(each).all() and (np.trunc(each) == each).all() for each in values)


def binary_denominator(weights: Array, fill: float) -> float:
    """The smallest power of two that makes the weights whole. It is 1 if none does, or if the fill is not whole."""
    if not (np.abs(weights).max() < LARGEST_DENOMINATOR and are_whole(weights * LARGEST_DENOMINATOR, fill)):
        return 1
    bits = int(np.bitwise_or.reduce((weights * LARGEST_DENOMINATOR).astype(np.int64), axis=None))
    return LARGEST_DENOMINATOR / math.gcd(bits, LARGEST_DENOMINATOR)


def largest_sum(x: Array, w: Array, fill: Any) -> float:
    """The most that a window of integer data could add up to."""
    return max(float(largest_magnitude(x)), abs(float(fill))) * float(np.abs(w, dtype=FLOAT64).sum())


def correlate_integers(x: Array, w: Array, sliding: Sliding, bound: float, algorithm: str = "auto") -> Array:
    """Whole floats, which are exact as long as ``bound``, the largest sum, is within ``EXACT_IN_FLOAT64``."""
    real = FLOAT32 if bound <= EXACT_IN_FLOAT32 and w.size < SHORT_KERNEL else FLOAT64
    if real == FLOAT32 or bound > EXACT_BY_TRANSFORM:
        algorithm = "direct"
    sums = correlate(x.astype(real), w.astype(real), sliding, algorithm)
    return sums if algorithm == "direct" else np.rint(sums, out=sums)


def store(values: Array, out: Array) -> None:
    """As C would, and so SciPy: an integer type drops the fraction, and wraps around."""
    with np.errstate(all="ignore"):
        if not is_integer(out.dtype) or is_integer(values.dtype):
            out[...] = values
        elif out.itemsize < 8:
            wide = values.astype(np.int32 if values.dtype == FLOAT32 and out.itemsize < 4 else np.int64)
            out[...] = wide.astype(np.uint8) if out.dtype.kind == "b" else wide
        else:
            magnitudes = np.fmod(np.abs(values), 2.0**64).astype(np.uint64)
            out[...] = np.where(values < 0, -magnitudes, magnitudes)


def as_type(values: Array, dtype: DType) -> Array:
    if values.dtype == dtype:
        return values
    out = np.empty(values.shape, dtype)
    store(values, out)
    return out


def by_parts(apply: RealFilter, x: Array, w: Array, fill: Any = 0) -> Array:
    """A filter that is linear in the data and in the weights, for either of them complex."""
    if w.dtype.kind == "c":
        result, turned = by_parts(apply, x, w.real, fill), by_parts(apply, x, w.imag, fill)
        if x.dtype.kind != "c":
            return _complex(result, turned)
        with np.errstate(all="ignore"):
            result.real -= turned.imag
            result.imag += turned.real
        return result
    if x.dtype.kind == "c":
        return _complex(apply(x.real, w, np.real(fill)), apply(x.imag, w, np.imag(fill)))
    return apply(x, w, fill)


def _complex(real: Array, imaginary: Array) -> Array:
    result = np.empty(real.shape, np.promote_types(real.dtype, np.complex64))
    result.real, result.imag = real, imaginary
    return result
