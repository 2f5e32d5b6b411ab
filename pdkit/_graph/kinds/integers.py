"""Kinds that make or use quantised values. A zero point that is left out is 0."""

from typing import Any

import numpy as np

from pdkit._arrays.dtypes import DType
from pdkit._arrays.intake import Array
from pdkit._graph.kinds.arithmetic import per_channel, widened
from pdkit.primitives.convolution import functions


def along(values: Array, axis: int, rank: int) -> Array:
    """One value, or one for each index of ``axis``, shaped to broadcast against an array of that rank."""
    return values.reshape(()) if values.size == 1 else values.reshape((-1,) + (1,) * (rank - axis % rank - 1))


def _rounded(real: Array, zero: Array | None, dtype: DType) -> Array:
    whole = np.nan_to_num(np.rint(real)).astype(np.float64) + (0 if zero is None else zero)
    return np.asarray(np.clip(whole, np.iinfo(dtype).min, np.iinfo(dtype).max)).astype(dtype)


def quantize(x: Array, scale: Array, zero: Array | None = None, *, axis: int = 1, dtype: DType | None = None) -> Array:
    """round(x / scale) + zero, clamped to one of NumPy's integer types: ``zero``'s, else ``dtype``, else uint8.

    ``scale`` and ``zero`` hold one value, or one for each index of ``axis``.
    """
    real = widened(x) / along(widened(scale), axis, x.ndim)
    if zero is None:
        return _rounded(real, None, np.dtype(dtype or np.uint8))
    return _rounded(real, along(zero, axis, x.ndim), zero.dtype)


def dequantize(x: Array, scale: Array, zero: Array | None = None, *, axis: int = 1) -> Array:
    """(x − zero) × scale, in the type of ``scale``."""
    real = widened(scale)
    whole = x.astype(real.dtype)
    centred = whole if zero is None else whole - along(zero, axis, x.ndim).astype(real.dtype)
    return np.asarray(centred * along(real, axis, x.ndim), scale.dtype)


def covering(lowest: Any, highest: Any) -> tuple[Array, Array]:
    """The scale and uint8 zero point whose range just covers two float32 values, and 0."""
    lowest, highest = np.minimum(lowest, 0), np.maximum(highest, 0)
    scale = np.asarray((highest - lowest) / np.float32(255) if highest > lowest else 1, np.float32)
    return scale, _rounded(-lowest / scale, None, np.dtype(np.uint8))


def dynamic_quantize(x: Array) -> tuple[Array, Array, Array]:
    """float32 as uint8, with the scale and zero point that cover it."""
    scale, zero = covering(x.min(initial=0), x.max(initial=0))
    return quantize(x, scale, zero), scale, zero


def _requantized(sums: Array, scale: Array, y_scale: Array | None, y_zero: Array | None) -> Array:
    real = sums.astype(np.float32) * scale.astype(np.float32)
    return real if y_scale is None else quantize(real, y_scale, y_zero)


def integer_conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    x_zero: Array | None = None,
    w_zero: Array | None = None,
    x_scale: Array | None = None,
    w_scale: Array | None = None,
    y_scale: Array | None = None,
    y_zero: Array | None = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    """``conv`` of 8-bit arrays less their zero points, plus an int32 ``bias``, as exact int32.

    With ``x_scale`` and ``w_scale`` that becomes float32, and with ``y_scale`` too it is quantised again. The weights'
    scale and zero point may have a value for each output channel.
    """
    zeros = {name: zero.squeeze() for name, zero in (("src", x_zero), ("weights", w_zero)) if zero is not None}
    geometry = {"stride": stride, "padding": padding, "dilation": dilation}
    sums = functions.conv(x, w, groups=groups, zero_points=zeros, dtype=np.int32, **geometry)
    sums = sums if bias is None else sums + per_channel(bias, x.ndim)
    if x_scale is None or w_scale is None:
        return sums
    return _requantized(sums, widened(x_scale) * per_channel(widened(w_scale), x.ndim), y_scale, y_zero)


def integer_matmul(
    a: Array,
    b: Array,
    bias: Array | None = None,
    a_zero: Array | None = None,
    b_zero: Array | None = None,
    a_scale: Array | None = None,
    b_scale: Array | None = None,
    y_scale: Array | None = None,
    y_zero: Array | None = None,
) -> Array:
    """The same for ``a @ b``. A 1-D scale or zero point follows the rows of ``a``, or the columns of ``b``."""

    def for_rows(values: Array) -> Array:
        return along(values, -2, a.ndim) if values.ndim <= 1 else values

    # Sums of 8-bit products are exact in float64, which NumPy multiplies much faster than integers.
    left = a.astype(np.float64) - (0 if a_zero is None else for_rows(a_zero))
    right = b.astype(np.float64) - (0 if b_zero is None else b_zero)
    sums = np.asarray(left @ right).astype(np.int64).astype(np.int32)
    sums = sums if bias is None else sums + bias
    if a_scale is None or b_scale is None:
        return sums
    return _requantized(sums, for_rows(widened(a_scale)) * widened(b_scale), y_scale, y_zero)
