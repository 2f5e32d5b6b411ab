"""What the functions of ``ndimage`` come down to: passes along single axes, or one kernel along several."""

import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pdkit._arrays.dtypes import FLOAT64, DType, is_integer
from pdkit._arrays.intake import Array
from pdkit.cpu.separable.passes import Pass
from pdkit.errors import InvalidArgument
from pdkit.interop.scipy import _image_arguments as arguments
from pdkit.interop.scipy import _numbers
from pdkit.interop.scipy._correlation import Sliding, correlate_nonzero_taps
from pdkit.interop.scipy._separable import Step, nudged, run_steps, working_type

# SciPy leaves out the taps of a kernel that are no larger than this.
NEGLIGIBLE_WEIGHT = np.finfo(np.float64).eps


class Line(NamedTuple):
    """A filter along one axis, with the mode still as the caller gave it."""

    axis: int
    weights: Array
    before: int
    mode: Any
    divisor: float = 1


def centred(axis: int, weights: Any, mode: Any) -> Line:
    return Line(axis, np.asarray(weights, FLOAT64), len(weights) // 2, mode)


def gaussian(axis: int, sigma: Any, order: Any, mode: Any, truncate: Any, radius: Any) -> Line:
    """A derivative is the bell times a Hermite polynomial. Correlation mirrors it, which cancels an odd one's sign."""
    reach = int(truncate * float(sigma) + 0.5)
    reach = reach if radius is None else radius
    if not isinstance(reach, numbers.Integral) or reach < 0:
        raise InvalidArgument(f"the radius must be an integer of 0 or more, not {reach!r}")
    if order < 0:
        raise InvalidArgument(f"order must be 0 or more, not {order}")
    positions, variance = np.arange(-int(reach), int(reach) + 1), sigma * sigma
    bell = np.exp(positions**2 * (-0.5 / variance), dtype=FLOAT64)
    earlier, weights = 0, bell / bell.sum()
    for degree in range(order or 0):  # SciPy takes 0.0 too, but no other float
        earlier, weights = weights, (positions * weights - degree * earlier) / variance
    return centred(axis, weights, mode)


def uniform(axis: int, size: Any, mode: Any, origin: Any, x: Array) -> Line:
    """It adds first and divides once, so that the mean of equal values is exact."""
    if size < 1:
        raise RuntimeError(f"size must be 1 or more, not {size}")
    taps = operator.index(size)
    before = arguments.padding_before(taps, operator.index(origin))
    weight = 1.0 if is_integer(x.dtype) else 0.5 ** taps.bit_length()  # which keeps a sum of floats in range
    return Line(axis, np.full(taps, weight), before, mode, taps * weight)


def filter_lines(x: Array, out: Array, lines: Sequence[Line], cval: Any) -> Array:
    """Apply real filters in turn."""
    modes = [arguments.padding_mode(line.mode) for line in lines]
    if not lines:
        out[...] = x
    elif x.dtype.kind == "c":
        arguments.checked_output(out, x, is_complex=True)
        x = x.copy() if np.may_share_memory(x, out) else x
        filter_lines(x.real, out.real, lines, np.real(cval))
        filter_lines(x.imag, out.imag, lines, np.imag(cval))
    else:
        steps = [
            Step(line.axis, Pass(line.weights, line.before, mode, arguments.real_fill(cval, mode), line.divisor))
            for line, mode in zip(lines, modes, strict=True)
        ]
        if x.size:
            arguments.check_real_types(x, out)
            run_steps(x, out, steps)
    return out


def sum_of_filters(x: Array, out: Array, terms: Sequence[Sequence[Line]], cval: Any) -> Array:
    x = x.copy() if np.may_share_memory(x, out) else x
    for lines in terms:  # refuse before anything is written
        for line in lines:
            arguments.padding_mode(line.mode)
    filter_lines(x, out, terms[0] if terms else (), cval)
    for lines in terms[1:]:
        with np.errstate(all="ignore"):
            out += filter_lines(x, np.empty_like(out), lines, cval)
    return out


def with_any_weights(
    apply: Callable[[Array, Array, Array, Any], Array], x: Array, w: Array, out: Array, cval: Any
) -> Array:
    """``apply(x, w, out, cval)`` is for real arrays, with float64 weights. It returns the result."""
    if x.dtype.kind != "c" and w.dtype.kind != "c":
        return apply(x, np.asarray(w, FLOAT64), out, cval)

    def apply_to_parts(data: Array, weights: Array, fill: Any) -> Array:
        return with_any_weights(apply, data, weights, np.empty(x.shape, out.real.dtype), fill)

    out[...] = _numbers.by_parts(apply_to_parts, x, w, cval)
    return out


def kernel_sums(x: Array, w: Array, stored: DType, sliding: Sliding) -> Array:
    """For real data that is not empty. They are floats, good enough for the type that they will be stored in."""
    w = np.where(np.abs(w) > NEGLIGIBLE_WEIGHT, w, 0)
    if is_integer(x.dtype):
        denominator = _numbers.binary_denominator(w, sliding.fill) if is_integer(stored) else 1
        whole = w * denominator
        if _numbers.are_whole(whole, sliding.fill):
            sums = _numbers.correlate_integers(x, whole, sliding, _numbers.largest_sum(x, whole, sliding.fill))
            return sums if denominator == 1 else np.divide(sums, denominator, out=sums)
    real = working_type(x.dtype, stored, w, sliding.fill)
    return correlate_nonzero_taps(x.astype(real, copy=False), nudged(w, real, stored).astype(real), sliding)
