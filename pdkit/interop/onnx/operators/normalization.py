"""Norms and softmax."""

import math
from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit._graph.kinds.arithmetic import widened
from pdkit.interop.onnx.builder import Builder, Ints, NeedsFallback, Value
from pdkit.interop.onnx.operators.reductions import axes_from
from pdkit.interop.onnx.operators.shapes import from_front
from pdkit.interop.onnx.operators.table import numpy_operator, operator
from pdkit.interop.onnx.tensors import dtype_of


@operator
def BatchNormalization(
    g: Builder,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Value:
    if training_mode or any(g.wanted[1:]):
        raise NeedsFallback
    if spatial:
        return g.add("batch_norm", x, scale, bias, mean, variance, eps=epsilon)
    # Each position has statistics of its own.
    deviation = g.unary("sqrt", g.unary("linear", variance, alpha=1, beta=epsilon))
    return g.binary("add", g.binary("mul", g.binary("sub", x, mean), g.binary("div", scale, deviation)), bias)


@operator
def InstanceNormalization(g: Builder, x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    return g.add("group_norm", x, scale, bias, groups=None, eps=epsilon)


@operator
def GroupNormalization(
    g: Builder, x: Value, scale: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    """Opset 18 has a scale and a bias for each group, though exporters also wrote them for each channel."""
    channels = g.add("shape", x, start=1, stop=2)
    scale, bias = (
        g.add("numpy", values, channels, function=_for_each_channel, sized_by=(1,)) for values in (scale, bias)
    )
    return g.add("group_norm", x, scale, bias, groups=num_groups, eps=epsilon)


def _for_each_channel(values: Array, channels: Array) -> Array:
    return values.repeat(channels.item() // len(values))


@operator
def GroupNormalization_21(
    g: Builder, x: Value, scale: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    return g.add("group_norm", x, scale, bias, groups=num_groups, eps=epsilon)


@operator
def LayerNormalization(
    g: Builder, x: Value, scale: Value, bias: Value = "", *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Value, ...]:
    axes = _trailing_axes(g, x, axis)
    y = g.add("layer_norm", x, scale, bias, axes=axes, eps=epsilon)
    if not any(g.wanted[1:]):
        return (y,)
    stashed = g.add("cast", x, dtype=dtype_of(stash_type))
    mean = g.add("reduce", stashed, name="mean", axes=axes, keepdims=True)
    squares = g.unary("square", g.binary("sub", stashed, mean))
    variance = g.add("reduce", squares, name="mean", axes=axes, keepdims=True)
    return y, mean, g.unary("reciprocal", g.unary("sqrt", g.unary("linear", variance, alpha=1, beta=epsilon)))


@operator
def RMSNormalization(
    g: Builder, x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    if x in g.dtypes and scale in g.dtypes and g.dtypes[x] != g.dtypes[scale]:  # the result has the scale's type
        x = g.add("cast", x, dtype=g.dtypes[scale])
    return g.add("layer_norm", x, scale, axes=_trailing_axes(g, x, axis), eps=epsilon, rms=True)


def _trailing_axes(g: Builder, x: Value, axis: int) -> Any:
    # No array has more than 64 axes.
    return tuple(range(axis, 0)) if -64 <= axis < 0 else g.late(axes_from, shapes=[x], first=axis)


@numpy_operator()
def LpNormalization(x: Array, *, axis: int = -1, p: int = 2) -> Array:
    norms = np.linalg.norm(widened(x), p, axis, keepdims=True)
    return np.asarray(x / np.where(norms == 0, 1, norms), x.dtype)


@numpy_operator()
def LRN(x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1) -> Array:
    squares = np.square(widened(x))
    sums = squares.copy(order="K")
    for distance in range(1, min(size // 2 + 1, x.shape[1])):
        sums[:, :-distance] += squares[:, distance:]
        if distance <= (size - 1) // 2:  # an even window reaches further up than down
            sums[:, distance:] += squares[:, :-distance]
    return np.asarray(x * (bias + alpha / size * sums) ** -beta, x.dtype)


@operator
def Softmax(g: Builder, x: Value, *, axis: int = 1) -> Value:
    return _as_rows(g, x, axis, "softmax", axis=-1)


@operator
def Softmax_13(g: Builder, x: Value, *, axis: int = -1) -> Value:
    return g.add("softmax", x, axis=axis)


@operator
def LogSoftmax(g: Builder, x: Value, *, axis: int = 1) -> Value:
    return _as_rows(g, x, axis, "softmax", axis=-1, log=True)


@operator
def LogSoftmax_13(g: Builder, x: Value, *, axis: int = -1) -> Value:
    return g.add("softmax", x, axis=axis, log=True)


@operator
def Hardmax(g: Builder, x: Value, *, axis: int = 1) -> Value:
    return _as_rows(g, x, axis, "numpy", function=Hardmax_13, sized_by=())


@numpy_operator()
def Hardmax_13(x: Array, *, axis: int = -1) -> Array:
    result = np.zeros_like(x)
    if x.size:
        np.put_along_axis(result, x.argmax(axis, keepdims=True), 1, axis)
    return result


def _as_rows(g: Builder, x: Value, first_axis: int, kind: str, **attributes: Any) -> Value:
    """A node that works along the last axis, applied to ``first_axis`` and all that follow it together."""
    if first_axis == -1:
        return g.add(kind, x, **attributes)
    rows = g.add("reshape", x, shape=g.late(_rows, shapes=[x], axis=first_axis))
    return g.add("reshape", g.add(kind, rows, **attributes), shape=g.late(tuple, shapes=[x]))


def _rows(shape: Ints, *, axis: int) -> Ints:
    axis = from_front(axis, len(shape))
    return *shape[:axis], math.prod(shape[axis:])
