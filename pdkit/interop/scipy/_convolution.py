"""What the convolutions of ``signal`` come down to: a stretch of the full convolution along each of some axes."""

from collections.abc import Collection
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import FLOAT32, FLOAT64, DType, is_integer, name_of
from pdkit._arrays.intake import Array
from pdkit.errors import InvalidArgument
from pdkit.interop.scipy import _numbers
from pdkit.interop.scipy._correlation import MOST_AXES, Sliding, correlate, correlate_tap_by_tap, is_finite
from pdkit.memory import Dims

MODES = ("full", "same", "valid")
# The real type in which each floating-point one is convolved.
WORKING_TYPES = {
    "float16": FLOAT32,
    "float32": FLOAT32,
    "complex64": FLOAT32,
    "float64": FLOAT64,
    "complex128": FLOAT64,
}

# By axis: the first output, and how many there are.
Stretches = dict[int, tuple[int, int]]


def stretches_for(mode: str, first: Dims, second: Dims, axes: Collection[int]) -> Stretches:
    if mode == "full":
        return {axis: (0, first[axis] + second[axis] - 1) for axis in axes}
    if mode == "same":
        return {axis: ((second[axis] - 1) // 2, first[axis]) for axis in axes}
    if any(first[axis] < second[axis] for axis in axes) and any(first[axis] > second[axis] for axis in axes):
        raise InvalidArgument(
            f"mode 'valid' needs one array to fit inside the other, and they are {first} and {second}"
        )
    return {axis: (min(first[axis], second[axis]) - 1, abs(first[axis] - second[axis]) + 1) for axis in axes}


def _as_data_and_kernel(a: Array, b: Array, axes: Collection[int]) -> tuple[Array, Array]:
    """The kernel is the shorter, unless it has too many axes, or alone has NaN or infinity for padding to spread."""
    longer, shorter = sorted((a, b), key=lambda array: -np.prod([array.shape[axis] for axis in axes]))
    longer_fits, shorter_fits = (sum(each.shape[axis] > 1 for axis in axes) <= MOST_AXES for each in (longer, shorter))
    if longer_fits != shorter_fits:
        return (shorter, longer) if longer_fits else (longer, shorter)
    return (shorter, longer) if not is_finite(shorter) and is_finite(longer) else (longer, shorter)


def convolved(
    a: Array, b: Array, stretches: Stretches, dtype: DType, algorithm: str = "auto", mode: str = "zeros", fill: Any = 0
) -> Array:
    """``mode`` and ``fill`` say what lies around ``a``. The arrays broadcast along the other axes."""
    if not (a.size and b.size):
        return np.zeros([max(count, 0) for _, count in stretches.values()], dtype)
    x, kernel = _as_data_and_kernel(a, b, stretches) if mode == "zeros" and fill == 0 else (a, b)
    w = np.flip(kernel, tuple(stretches))
    # Along a single tap the data is only cropped. Doing so here saves one of the few axes that `conv` has.
    crops = {axis: slice(start, start + count) for axis, (start, count) in stretches.items() if w.shape[axis] == 1}
    x = x[tuple(crops.get(axis, slice(None)) for axis in range(x.ndim))]
    stretches = stretches | {axis: (0, x.shape[axis]) for axis in crops}
    padding = {
        axis: (w.shape[axis] - 1 - start, start + count - x.shape[axis]) for axis, (start, count) in stretches.items()
    }
    sliding = Sliding(padding, mode, fill)

    if is_integer(dtype):
        bound = _numbers.largest_sum(x, w, fill)
        if bound < _numbers.EXACT_IN_FLOAT64:
            sums = _numbers.correlate_integers(x, w, sliding, bound, algorithm)
            return sums > 0 if dtype.kind == "b" else _numbers.as_type(sums, dtype)
    real: Any = WORKING_TYPES.get(name_of(dtype))
    if real is None:
        return correlate_tap_by_tap(x.astype(dtype), w.astype(dtype), sliding)

    def apply(data: Array, weights: Array, its_fill: Any) -> Array:
        data, weights = data.astype(real, copy=False), weights.astype(real, copy=False)
        return correlate(data, weights, sliding._replace(fill=its_fill), algorithm)

    if dtype.kind == "c":
        x = x.astype(dtype) if np.imag(fill) else x
        fill = fill if x.dtype.kind == "c" else np.real(fill)
    return _numbers.as_type(_numbers.by_parts(apply, x, w, fill), dtype)
