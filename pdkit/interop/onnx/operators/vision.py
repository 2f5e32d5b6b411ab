"""Operators of detectors, and of networks that fold or unpool images."""

import math
from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit._graph.kinds.arithmetic import widened
from pdkit._graph.room import check_room
from pdkit.interop.onnx.builder import Ints
from pdkit.interop.onnx.operators.table import numpy_operator
from pdkit.interop.onnx.operators.windows import Window


@numpy_operator(sized_by=(0, 1, 2, 3, 4))
def NonMaxSuppression(
    boxes: Array,
    scores: Array,
    most_per_class: Array | None = None,
    iou_threshold: Array | None = None,
    score_threshold: Array | None = None,
    *,
    center_point_box: int = 0,
) -> Array:
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    lows, highs = np.minimum(first, second), np.maximum(first, second)
    most = 0 if most_per_class is None else most_per_class.item()
    threshold = 0 if iou_threshold is None else iou_threshold.item()
    selected = []
    for sample, label in np.ndindex(scores.shape[:2]):
        order = np.argsort(-scores[sample, label], stable=True)
        if score_threshold is not None:
            order = order[scores[sample, label, order] > score_threshold.item()]
        for _ in range(min(most, len(order))):
            selected.append((sample, label, order[0]))
            order = order[1:][~(_overlaps_with_first(lows[sample, order], highs[sample, order]) > threshold)]
            if not len(order):
                break
    return np.array(selected, np.int64).reshape(-1, 3)


def _overlaps_with_first(lows: Array, highs: Array) -> Any:
    """Intersection over union, for each box after the first."""
    areas = (highs - lows).prod(1)
    shared = np.maximum(np.minimum(highs[0], highs[1:]) - np.maximum(lows[0], lows[1:]), 0).prod(1)
    return shared / (areas[0] + areas[1:] - shared)


@numpy_operator(sized_by=(2,))
def MaxUnpool(
    x: Array,
    indices: Array,
    output_shape: Array | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Array:
    window = Window(kernel_shape=kernel_shape, pads=pads, strides=strides)
    axes = zip(x.shape[2:], window.steps(len(kernel_shape))[0], kernel_shape, window.padding_for(x.shape), strict=True)
    usual = x.shape[:2] + tuple((size - 1) * stride + length - sum(pair) for size, stride, length, pair in axes)
    shape = usual if output_shape is None else output_shape.tolist()
    check_room(shape, x.itemsize)
    y = np.zeros(shape, x.dtype)
    y.reshape(-1)[indices] = x
    return y


@numpy_operator(sized_by=(1, 2))
def Col2Im(
    x: Array, image_shape: Array, block_shape: Array, *, dilations: Ints = (), pads: Ints = (), strides: Ints = ()
) -> Array:
    sizes, block = tuple(image_shape.tolist()), tuple(block_shape.tolist())
    window = Window(dilations=dilations, kernel_shape=block, pads=pads, strides=strides)
    (strides, dilations), padding = window.steps(len(sizes)), window.padding_for((1, 1, *sizes))
    padded = [before + size + after for size, (before, after) in zip(sizes, padding, strict=True)]
    reaches = [(length - 1) * dilation + 1 for length, dilation in zip(block, dilations, strict=True)]
    counts = [(size - reach) // stride + 1 for size, reach, stride in zip(padded, reaches, strides, strict=True)]
    blocks = widened(x).reshape(len(x), x.shape[1] // math.prod(block), *block, *counts)
    check_room((*blocks.shape[:2], *padded), blocks.itemsize)
    y = np.zeros((*blocks.shape[:2], *padded), blocks.dtype)
    for tap in np.ndindex(block):
        starts = [slice(at * gap, None, step) for at, gap, step in zip(tap, dilations, strides, strict=True)]
        y[:, :, *starts][:, :, *map(slice, counts)] += blocks[:, :, *tap]
    inside = [slice(before, before + size) for size, (before, _) in zip(sizes, padding, strict=True)]
    return y[:, :, *inside].astype(x.dtype, copy=False)
