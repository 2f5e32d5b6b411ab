"""Operators that read an image between its pixels, at places that depend on data."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit._graph.kinds.arithmetic import widened
from pdkit._graph.room import check_room
from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.builder import Builder, Ints, NeedsFallback, Value
from pdkit.interop.onnx.operators.resampling import cubic
from pdkit.interop.onnx.operators.table import chosen, numpy_operator, operator
from pdkit.interop.onnx.operators.windows import Window

# How many pixels along each axis a sample reads. The longer names are opset 16's.
_TAPS = {"nearest": 1, "linear": 2, "bilinear": 2, "cubic": 4, "bicubic": 4}
# The indices and weights along one axis.
Taps = list[tuple[Array, Array]]


@numpy_operator()
def GridSample(
    x: Array, grid: Array, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Array:
    chosen("padding_mode", padding_mode, dict.fromkeys(["zeros", "border", "reflection"]))
    count, axes = chosen("mode", mode, _TAPS), []
    for axis, size in enumerate(x.shape[2:]):
        # The grid lists the last axis first, and runs from -1 to 1 across each.
        low, high = (0, size - 1) if align_corners else (-0.5, size - 0.5)
        places = (widened(grid[..., -1 - axis]) + 1) / 2 * (high - low) + low
        axes.append(_taps(places, size, count, padding_mode, (low, high)))
    return np.moveaxis(np.asarray(_sampled(x, axes), x.dtype), -1, 1)


def _sampled(x: Array, axes: list[Taps]) -> Array:
    """(N, *places, C), from (N, C, *spatial) and taps of the shape (N, *places)."""
    shape = axes[0][0][0].shape
    samples = np.arange(len(x)).reshape((-1,) + (1,) * (len(shape) - 1))
    pixels = np.moveaxis(widened(x), 1, -1)
    check_room((*shape, x.shape[1]), pixels.itemsize)
    y = np.zeros((*shape, x.shape[1]), pixels.dtype)
    for corner in itertools.product(*axes):
        indices, weights = zip(*corner, strict=True)
        weight = functools.reduce(np.multiply, weights)[..., None]
        y += np.where(weight == 0, 0, pixels[(samples, *indices)] * weight)
    return y


def _taps(places: Array, size: int, count: int, padding: str, mirrors: tuple[float, float] = (0, 0)) -> Taps:
    low, high = mirrors

    def brought_inside(at: Array) -> Any:
        if padding == "reflection" and high > low:
            at = high - np.abs((at - low) % (2 * (high - low)) - (high - low))
        return np.nan_to_num(at).clip(0, size - 1)

    if padding != "zeros" and count < 4:
        places = brought_inside(places)
    taps = []
    for offset in range(count):
        at = np.rint(places) if count == 1 else np.floor(places) + (offset + 1 - count // 2)
        distance = np.abs(at - places)
        weight = np.ones_like(at) if count == 1 else 1 - distance if count == 2 else cubic(distance, -0.75)
        if padding == "zeros":
            weight = np.where((at >= 0) & (at < size), weight, 0)
        taps.append((np.rint(brought_inside(at)).astype(np.intp), weight))
    return taps


@operator
def DeformConv(
    g: Builder,
    x: Value,
    w: Value,
    offsets: Value,
    bias: Value = "",
    mask: Value = "",
    *,
    group: int = 1,
    offset_group: int = 1,
    **window: Any,
) -> Value:
    """Each window's samples become channels, which leaves a pointwise convolution."""
    columns = g.numpy(_deformed, x, w, offsets, mask, window=Window(**window), groups=offset_group)
    pointwise = g.add("reshape", w, shape=g.late(_as_pointwise, shapes=[w]))
    return g.add("conv", columns, pointwise, bias, groups=group, stride=1, dilation=1, padding=0)


def _as_pointwise(shape: Ints) -> Ints:
    return shape[0], math.prod(shape[1:]), *[1] * (len(shape) - 2)


def _deformed(x: Array, w: Array, offsets: Array, mask: Array | None, *, window: Window, groups: int) -> Array:
    """(N, C × taps, *result). Each of ``groups`` has offsets of its own, so it is taken as one more sample."""
    kernel, sizes, batch = w.shape[2:], offsets.shape[2:], len(x) * groups
    rank, taps = len(kernel), math.prod(kernel)
    (strides, dilations), padding = window.steps(rank), window.padding_for(x.shape, w.shape)
    offsets = widened(offsets).reshape(batch, *kernel, rank, *sizes)
    regular, axes = np.indices((*kernel, *sizes), offsets.dtype, sparse=True), []
    for axis, size in enumerate(x.shape[2:]):
        places = regular[axis] * dilations[axis] + regular[rank + axis] * strides[axis] - padding[axis][0]
        axes.append(_taps(places + offsets.take(axis, 1 + rank), size, 2, "zeros"))
    y = _sampled(x.reshape(batch, x.shape[1] // groups, *x.shape[2:]), axes)
    y = y if mask is None else y * widened(mask).reshape(*y.shape[:-1], 1)
    return np.moveaxis(y, -1, 1).reshape(len(x), x.shape[1] * taps, *sizes).astype(x.dtype, copy=False)


@operator
def RoiAlign(g: Builder, x: Value, boxes: Value, samples: Value, **attributes: Any) -> Value:
    return RoiAlign_16(g, x, boxes, samples, coordinate_transformation_mode="output_half_pixel", **attributes)


@operator
def RoiAlign_16(
    g: Builder,
    x: Value,
    boxes: Value,
    samples: Value,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
) -> Value:
    if mode != "avg":
        raise NeedsFallback
    modes = {"half_pixel": True, "output_half_pixel": False}
    settings = {"bins": (output_height, output_width), "ratio": sampling_ratio, "scale": spatial_scale}
    aligned = chosen("coordinate_transformation_mode", coordinate_transformation_mode, modes)
    return g.numpy(_averaged_boxes, x, boxes, samples, aligned=aligned, **settings)


def _averaged_boxes(
    x: Array, boxes: Array, samples: Array, *, bins: Ints, ratio: int, scale: float, aligned: bool
) -> Array:
    """Sampling and averaging are linear along each axis, so a box is two small matrix products."""
    if len(samples) and not 0 <= samples.min() <= samples.max() < len(x):
        raise InvalidArgument(f"batch_indices run from {samples.min()} to {samples.max()}, in a batch of {len(x)}")
    check_room((len(boxes), x.shape[1], *bins), x.itemsize)
    y = np.empty((len(boxes), x.shape[1], *bins), x.dtype)
    for index, (left, top, right, bottom) in enumerate(widened(boxes) * scale - 0.5 * aligned):
        height, width = (length if aligned else max(length, 1) for length in (bottom - top, right - left))
        rows, down = _bin_weights(top, height, bins[0], ratio, x.shape[2])
        columns, across = _bin_weights(left, width, bins[1], ratio, x.shape[3])
        region = widened(x[samples[index], :, rows, columns])
        y[index] = down.astype(region.dtype) @ region @ across.T.astype(region.dtype)
    return y


def _bin_weights(start: float, length: float, bins: int, ratio: int, size: int) -> tuple[slice, Array]:
    """The pixels that a box reads along one axis, and each one's share in each bin."""
    count = max(ratio or math.ceil(length / bins), 0)
    check_room((bins, count, size), 8)
    places = start + (np.arange(bins * count).reshape(bins, count, 1) + 0.5) * length / max(bins * count, 1)
    shares = np.maximum(1 - np.abs(places.clip(0, size - 1) - np.arange(size)), 0)
    weights = (shares * ((places >= -1) & (places <= size))).sum(1) / max(count, 1)
    used = np.flatnonzero(weights.any(0))
    pixels = slice(used[0], used[-1] + 1) if len(used) else slice(0)
    return pixels, weights[:, pixels]
