"""Convolution, pooling and matrix products."""

from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit.interop.onnx.builder import Builder, Ints, Value
from pdkit.interop.onnx.operators.table import operator
from pdkit.interop.onnx.operators.windows import Window


@operator
def Conv(g: Builder, x: Value, w: Value, bias: Value = "", *, group: int = 1, **window: Any) -> Value:
    return g.add("conv", x, w, bias, groups=group, **Window(**window).of_convolution(g, x, w))


@operator
def ConvTranspose(
    g: Builder,
    x: Value,
    w: Value,
    bias: Value = "",
    *,
    group: int = 1,
    output_padding: Ints = (),
    output_shape: Ints = (),
    **window: Any,
) -> Value:
    geometry = Window(**window).of_transposed(g, x, w, output_padding, output_shape)
    return g.add("conv_transpose", x, w, bias, groups=group, **geometry)


@operator
def AveragePool(g: Builder, x: Value, *, ceil_mode: int = 0, count_include_pad: int = 0, **window: Any) -> Value:
    geometry = Window(**window).of_pooling(g, x, ceil_mode)
    return g.add("pool", x, name="avg", count_include_pad=bool(count_include_pad), **geometry)


@operator
def MaxPool(g: Builder, x: Value, *, ceil_mode: int = 0, storage_order: int = 0, **window: Any) -> tuple[Value, ...]:
    windows = Window(**window)
    y = g.add("pool", x, name="max", **windows.of_pooling(g, x, ceil_mode))
    if not any(g.wanted[1:]):
        return (y,)
    return y, g.numpy(_places_of_maxima, x, y, window=windows, column_major=bool(storage_order))


def _places_of_maxima(x: Array, y: Array, *, window: Window, column_major: bool) -> Array:
    """For each of ``y``, the flat index of the first value in its window of ``x`` that equals it."""
    sizes, rank = x.shape[2:], x.ndim - 2
    strides, dilations = window.steps(rank)
    starts = [
        np.arange(count) * stride - before
        for count, stride, (before, _) in zip(y.shape[2:], strides, window.padding_for(x.shape), strict=True)
    ]
    places = np.zeros(y.shape, np.int64)
    for tap in reversed(list(np.ndindex(window.kernel_shape))):
        # A tap in the padding is moved to the nearest one inside, which belongs to the same window.
        at: Any = np.ix_(*map(_moved_inside, starts, tap, dilations, sizes))
        values = x[:, :, *at]
        flat = np.ravel_multi_index(at, sizes, "clip", "F" if column_major else "C")
        places = np.where((values == y) | (values != values), flat, places)
    planes = np.arange(x.shape[0] * x.shape[1]).reshape(x.shape[:2] + (1,) * rank)
    return np.asarray(places + planes * np.prod(sizes))


def _moved_inside(starts: Array, tap: int, dilation: int, size: int) -> Array:
    first, last = -(starts // dilation), (size - 1 - starts) // dilation
    return np.asarray(np.clip(starts + np.clip(tap, first, last) * dilation, 0, size - 1))


@operator
def MatMul(g: Builder, a: Value, b: Value) -> Value:
    return g.add("matmul", a, b)


@operator
def Gemm(
    g: Builder,
    a: Value,
    b: Value,
    c: Value = "",
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    a = g.add("transpose", a, axes=(1, 0)) if transA else a
    b = g.add("transpose", b, axes=(1, 0)) if transB else b
    c = c if beta else ""
    c = g.unary("linear", c, alpha=beta, beta=0) if c and beta != 1 else c
    if alpha == 1:
        return g.add("matmul", a, b, c)
    y = g.unary("linear", g.add("matmul", a, b), alpha=alpha, beta=0)
    return g.binary("add", y, c) if c else y
