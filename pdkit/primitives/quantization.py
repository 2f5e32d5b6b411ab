"""Affine quantisation, real = scale × (q − zero point)."""

from __future__ import annotations

from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pdkit import _core
from pdkit._arguments import as_flag, as_integer
from pdkit._arrays.dtypes import BYTES, FLOAT32, FLOAT64, DType, as_dtype, name_of
from pdkit._arrays.intake import Array, as_array
from pdkit._arrays.parameters import (
    SMALLEST_SCALE,
    as_float32,
    checked_scales,
    checked_zero_points,
    integer_limits,
    refuse_unless,
)
from pdkit.errors import InvalidArgument

# A channel's run of elements needs a few vectors to repay its set-up. Shorter ones are joined into long runs.
_SHORTEST_RUN, _JOINED_RUN = 64, 512


def _quantized_type(dtype: DTypeLike, name: str) -> DType:
    dtype = as_dtype(dtype, name)
    if name_of(dtype) not in (*BYTES, "int32"):
        raise InvalidArgument(f"{name} must be uint8, int8 or int32, not {dtype}")
    return dtype


def _axis(axis: SupportsIndex, array: Array) -> int:
    try:
        return range(array.ndim)[as_integer(axis, "axis")]
    except (InvalidArgument, IndexError):
        raise InvalidArgument(f"axis {axis!r} is not one of the {array.ndim} axes of shape {array.shape}") from None


def _convert(
    source: Array, source_type: DType, result_type: DType, scale: Any, zero_point: Any, axis: int | None
) -> Array:
    """Quantise or dequantise, by walking both arrays in the result's memory order."""
    quantizing = source_type == FLOAT32
    axis = None if axis is None else _axis(axis, source)
    channels = None if axis is None else source.shape[axis]
    scales = checked_scales(scale, "scale", channels)
    zero_points = checked_zero_points(zero_point, "zero_point", channels, result_type if quantizing else source_type)
    result = np.empty_like(source, result_type)
    inner, count = result.size, max(scales.size, zero_points.size)
    if count > 1:
        if axis is None:
            raise InvalidArgument(f"scale or zero_point has {count} values: say with axis= which axis they follow")
        inner = result.strides[axis] // result.itemsize
    if result.size == 0:
        return result

    if count > 1:
        repeats, inner = (inner, 1) if inner < _SHORTEST_RUN else (1, inner)
        tiles = -(-_JOINED_RUN // (count * repeats)) if inner == 1 else 1
        at = np.tile(np.arange(count).repeat(repeats), tiles)
        # Clipping repeats whichever of the two is one number.
        scales, zero_points = scales.take(at, mode="clip"), zero_points.take(at, mode="clip")
    order = sorted(range(result.ndim), key=result.strides.__getitem__, reverse=True)
    read, written = np.require(source.transpose(order), source_type, ["C", "A"]), result.transpose(order)
    real, quantized = (read, written) if quantizing else (written, read)
    _core.convert_affine(real, quantized, scales, zero_points, inner, *integer_limits(quantized.dtype), quantizing)
    return result


def quantize(
    x: ArrayLike, scale: ArrayLike, zero_point: ArrayLike = 0, dtype: DTypeLike = np.uint8, *, axis: int | None = None
) -> Array:
    """``round(x / scale) + zero_point``, clamped to an integer type.

    As in ONNX's QuantizeLinear, the division is in float32 and ties round to even. NaN gives the zero point, which
    stands for real 0.

    Parameters
    ----------
    x : array_like
    scale, zero_point : array_like
        Each is one number, or one for each index along ``axis``.
    dtype : {uint8, int8, int32}
    axis : int, optional

    Returns
    -------
    ndarray
        In the memory order of ``x``.

    Examples
    --------
    >>> pdkit.quantize([-1.0, 0.25, 100.0], 0.5, 128).tolist()
    [126, 128, 255]
    """
    return _convert(as_float32(as_array(x, "x")), FLOAT32, _quantized_type(dtype, "dtype"), scale, zero_point, axis)


def dequantize(
    q: ArrayLike, scale: ArrayLike, zero_point: ArrayLike = 0, *, axis: int | None = None
) -> NDArray[np.float32]:
    """``scale * (q - zero_point)``.

    Parameters
    ----------
    q : array_like
        uint8, int8 or int32.
    scale, zero_point : array_like
        Each is one number, or one for each index along ``axis``.
    axis : int, optional

    Returns
    -------
    ndarray
        float32, in the memory order of ``q``.

    Examples
    --------
    >>> pdkit.dequantize(np.uint8([126, 255]), 0.5, 128).tolist()
    [-1.0, 63.5]
    """
    q = as_array(q, "q")
    return _convert(q, _quantized_type(q.dtype, "q's type"), FLOAT32, scale, zero_point, axis)


def choose_quantization(
    data: ArrayLike, dtype: DTypeLike = np.uint8, *, axis: int | None = None, symmetric: bool = False
) -> tuple[Any, Any]:
    """The scale and zero point that spread the range of some data, widened to include 0, over an integer type.

    Parameters
    ----------
    data : array_like
        If it is all 0, the scale is 1.
    dtype : {uint8, int8, int32}
    axis : int, optional
        Choose for each index along it.
    symmetric : bool
        Put the zero point in the middle (0, or 128 for uint8), and leave the lowest code unused.

    Returns
    -------
    scale, zero_point
        A float and an int, or with ``axis`` a float32 vector and a ``dtype`` vector.

    Examples
    --------
    >>> pdkit.choose_quantization([-10.0, 117.5])
    (0.5, 20)
    """
    data, dtype = as_float32(as_array(data, "data")), _quantized_type(dtype, "dtype")
    symmetric = as_flag(symmetric, "symmetric")
    kept = None if axis is None else _axis(axis, data)
    others = tuple(other for other in range(data.ndim) if other != kept)
    least, most = (np.asarray(extreme(data, others, initial=0), FLOAT64) for extreme in (np.min, np.max))
    for extreme in least, most:
        refuse_unless(np.isfinite(extreme), extreme.ravel(), "data", "finite in float32")

    low, high = integer_limits(dtype)
    middle = (low + high + 1) // 2
    step = np.maximum(-least, most) / (high - middle) if symmetric else (most - least) / (high - low)
    scale = np.where(step > 0, np.maximum(step, SMALLEST_SCALE), 1).astype(FLOAT32)
    zero_point = np.full(scale.shape, middle) if symmetric else np.clip(low - np.rint(least / scale), low, high)
    return (float(scale), int(zero_point)) if axis is None else (scale, zero_point.astype(dtype))
