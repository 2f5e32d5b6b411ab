"""Operators that combine the values along some axes."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import FLOAT32, FLOAT64
from pdkit._arrays.intake import Array
from pdkit._graph.kinds.arithmetic import widened
from pdkit.interop.onnx.builder import Builder, Ints, Value
from pdkit.interop.onnx.operators.shapes import as_ints, from_front
from pdkit.interop.onnx.operators.table import Operator, enter, numpy_operator, operator

Axes = Ints | None


def _log_sum_exp(x: Array, axes: Axes, keepdims: bool) -> Any:
    largest = x.astype(np.float64).max(axes, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(largest), largest, 0)
    result = np.log(np.exp(x - shift).sum(axes, keepdims=True)) + shift
    return result if keepdims else result.squeeze(axes)


# A reduction of the graph's, with the function before it and the one after.
_IN_STEPS = {
    "ReduceSum": (None, "sum", None),
    "ReduceMean": (None, "mean", None),
    "ReduceMax": (None, "max", None),
    "ReduceMin": (None, "min", None),
    "ReduceL1": ("abs", "sum", None),
    "ReduceL2": ("square", "sum", "sqrt"),
    "ReduceLogSum": (None, "sum", "log"),
    "ReduceSumSquare": ("square", "sum", None),
}
# The last two serve types in which the steps' own results could overflow.
_IN_NUMPY: dict[str, Callable[[Array, Axes, bool], Any]] = {
    "ReduceProd": lambda x, axes, keepdims: x.prod(axes, keepdims=keepdims),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceL2": lambda x, axes, keepdims: np.sqrt(np.square(x, dtype=np.float64).sum(axes, keepdims=keepdims)),
    "ReduceLogSum": lambda x, axes, keepdims: np.log(x.sum(axes, np.float64, keepdims=keepdims)),
}


def _reduce(
    op_type: str, g: Builder, x: Value, axes: Value | Ints = "", *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Value:
    if_empty = () if noop_with_empty_axes else None
    is_wide_float = x in g.dtypes and g.dtypes[x] in (FLOAT32, FLOAT64)
    if op_type not in _IN_STEPS or (op_type in _IN_NUMPY and not is_wide_float):
        listed = axes if isinstance(axes, str) else g.constant(np.array(axes, np.int64))
        keywords = {"op_type": op_type, "keepdims": bool(keepdims), "if_empty": if_empty}
        inputs = (x, listed) if listed else (x,)
        return g.add("numpy", *inputs, function=_reduced, keywords=keywords, sized_by=(1,) if listed else ())
    before, name, after = _IN_STEPS[op_type]
    over = g.late(_axes, values=[axes], if_empty=if_empty) if axes else if_empty
    y = g.add("reduce", g.unary(before, x) if before else x, name=name, axes=over, keepdims=bool(keepdims))
    return g.unary(after, y) if after else y


def _axes(axes: Array | None, *, if_empty: Axes) -> Axes:
    return as_ints(axes) or if_empty


def _reduced(x: Array, axes: Array | None = None, *, op_type: str, keepdims: bool, if_empty: Axes) -> Array:
    return np.asarray(_IN_NUMPY[op_type](widened(x), _axes(axes, if_empty=if_empty), keepdims)).astype(x.dtype)


for _op_type in _IN_STEPS | _IN_NUMPY:
    enter(_op_type, Operator(functools.partial(_reduce, _op_type), 2, ("axes", "keepdims", "noop_with_empty_axes")))


def axes_from(shape: Ints, *, first: int) -> Ints:
    """``first`` and the axes after it."""
    return tuple(range(first if first == len(shape) else from_front(first, len(shape)), len(shape)))


@operator
def GlobalAveragePool(g: Builder, x: Value) -> Value:
    return g.add("reduce", x, name="mean", axes=g.late(axes_from, shapes=[x], first=2), keepdims=True)


@operator
def GlobalMaxPool(g: Builder, x: Value) -> Value:
    return g.add("reduce", x, name="max", axes=g.late(axes_from, shapes=[x], first=2), keepdims=True)


@numpy_operator()
def GlobalLpPool(x: Array, *, p: int = 2) -> Any:
    sums = (np.abs(widened(x)) ** p).sum(axes_from(x.shape, first=2), keepdims=True)
    return (sums ** (1 / p)).astype(x.dtype)


@numpy_operator()
def ArgMax(x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
    return _place_of(np.argmax, x, axis, bool(keepdims), select_last_index)


@numpy_operator()
def ArgMin(x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
    return _place_of(np.argmin, x, axis, bool(keepdims), select_last_index)


def _place_of(find: Callable[..., Any], x: Array, axis: int, keepdims: bool, last: int) -> Any:
    if last:
        return x.shape[axis] - 1 - find(np.flip(x, axis), axis, keepdims=keepdims)
    return find(x, axis, keepdims=keepdims)


@numpy_operator()
def CumSum(x: Array, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Array:
    lines = widened(x).swapaxes(axis.item(), 0)[:: -1 if reverse else 1]
    sums = lines.cumsum(0, lines.dtype)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return sums[:: -1 if reverse else 1].swapaxes(axis.item(), 0).astype(x.dtype, copy=False)


@numpy_operator()
def Einsum(*inputs: Array, equation: str) -> Array:
    result = np.einsum(equation.replace(" ", ""), *map(widened, inputs), optimize=len(inputs) > 1)
    return np.asarray(result, inputs[0].dtype)
