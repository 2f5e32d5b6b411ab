"""The operators of the domain com.microsoft that ONNX Runtime's quantiser writes beside the standard ones.

Each stands for a float operator between DequantizeLinear and QuantizeLinear, which the rewrites take from there.
"""

import functools
from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit.interop.onnx.builder import Builder, NeedsFallback, Value
from pdkit.interop.onnx.operators import elementwise, layers, normalization, quantized, recurrent, reductions
from pdkit.interop.onnx.operators.table import Function, Operator, enter, operator

_DOMAIN = "com.microsoft"


def _contributed(function: Function) -> Function:
    return operator(function, _DOMAIN)


def _reals(g: Builder, *inputs: Value) -> list[Value]:
    """Inputs come in threes: a value, its scale and its zero point."""
    return [g.add("dequantize", *inputs[first : first + 3]) for first in range(0, len(inputs), 3)]


def _like(g: Builder, x: Value, y: Value, scale: Value, zero: Value = "") -> Value:
    """``y`` quantised to the type of ``x``."""
    return _typed_as(g, g.add("quantize", y, scale, zero, dtype=g.dtypes.get(x)), zero or x)


def _typed_as(g: Builder, y: Value, like: Value) -> Value:
    """These operators have no schema to tell the types of their results, which later ones may need."""
    if like in g.dtypes:
        g.dtypes[y] = g.dtypes[like]
    return y


def _unary(translate: Any, g: Builder, *inputs: Value, channels_last: int = 0, **attributes: Any) -> Value:
    if channels_last:
        raise NeedsFallback
    return _like(g, inputs[0], translate(g, *_reals(g, *inputs[:3]), **attributes), *inputs[3:])


def _binary(name: str, g: Builder, *inputs: Value) -> Value:
    return _like(g, inputs[0], g.binary(name, *_reals(g, *inputs[:6])), *inputs[6:])


def _sigmoid(g: Builder, x: Value) -> Value:
    return g.unary("logistic", x)


def _softmax(g: Builder, x: Value, *, opset: int, axis: int = -1) -> Value:
    return (normalization.Softmax_13 if opset >= 13 else normalization.Softmax)(g, x, axis=axis)


_UNARY: dict[str, Any] = {
    "QLinearAveragePool": layers.AveragePool,
    "QLinearGlobalAveragePool": reductions.GlobalAveragePool,
    "QLinearLeakyRelu": elementwise.LeakyRelu,
    "QLinearSigmoid": _sigmoid,
    "QLinearSoftmax": _softmax,
}
for _op_type, _translate in _UNARY.items():
    enter(_op_type, Operator(functools.partial(_unary, _translate), most_inputs=5, attributes=None), _DOMAIN)
for _op_type, _name in ("QLinearAdd", "add"), ("QLinearMul", "mul"):
    enter(_op_type, Operator(functools.partial(_binary, _name), most_inputs=8), _DOMAIN)
_contributed(quantized.QuantizeLinear)
_contributed(quantized.DequantizeLinear)


@_contributed
def QLinearConcat(g: Builder, y_scale: Value, y_zero: Value, *inputs: Value, axis: int) -> Value:
    return _like(g, inputs[0], g.add("concat", *_reals(g, *inputs), axis=axis), y_scale, y_zero)


@_contributed
def QGemm(
    g: Builder,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value = "",
    bias: Value = "",
    y_scale: Value = "",
    y_zero: Value = "",
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    a = g.add("transpose", a, axes=(1, 0)) if transA else a
    b = g.add("transpose", b, axes=(1, 0)) if transB else b
    a_scale = a_scale if alpha == 1 else g.unary("linear", a_scale, alpha=alpha, beta=0)
    return _typed_as(g, g.add("integer_matmul", a, b, bias, a_zero, b_zero, a_scale, b_scale, y_scale, y_zero), y_zero)


@_contributed
def QLinearWhere(g: Builder, condition: Value, *inputs: Value) -> Value:
    return _like(g, inputs[0], g.numpy(np.where, condition, *_reals(g, *inputs[:6])), *inputs[6:])


@_contributed
def DynamicQuantizeLSTM(g: Builder, x: Value, w: Value, r: Value, *inputs: Value, **cell: Any) -> Any:
    """Only the weights are 8-bit here. ONNX Runtime also rounds the input and the state, which can only lose."""
    *others, w_scale, w_zero, r_scale, r_zero = inputs
    w, r = g.numpy(_real_gates, w, w_scale, w_zero), g.numpy(_real_gates, r, r_scale, r_zero)
    return recurrent.LSTM(g, x, w, r, *others, **cell)


def _real_gates(weights: Array, scale: Array, zero: Array) -> Any:
    """From (directions, in, gates), with a scale for each direction or for each of its gates, to LSTM's order."""
    scale, zero = scale.reshape(len(weights), -1, 1), zero.reshape(len(weights), -1, 1)
    return (weights.transpose(0, 2, 1).astype(scale.dtype) - zero) * scale
