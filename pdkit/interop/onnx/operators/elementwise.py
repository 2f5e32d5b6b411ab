"""Operators that work value by value."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import numpy_helper

from pdkit._arrays.dtypes import DType, is_real
from pdkit._arrays.intake import Array
from pdkit.interop.onnx.builder import Builder, NeedsFallback, Value
from pdkit.interop.onnx.operators.table import Operator, chosen, enter, numpy_operator, operator
from pdkit.interop.onnx.tensors import dtype_of

_UNARY = {
    "Abs": "abs", "Cos": "cos", "Erf": "erf", "Exp": "exp", "HardSwish": "hardswish", "Log": "log", "Mish": "mish",
    "Neg": "neg", "Reciprocal": "reciprocal", "Relu": "relu", "Round": "round", "Sigmoid": "logistic", "Sin": "sin",
    "Softplus": "soft_relu", "Sqrt": "sqrt", "Tanh": "tanh",
}  # fmt: skip
# Max, Min and Sum take any number of inputs.
_BINARY = {
    "Add": "add", "Div": "div", "Max": "max", "Min": "min", "Mul": "mul", "PRelu": "prelu", "Pow": "pow", "Sub": "sub",
    "Sum": "add",
}  # fmt: skip
_NUMPY: dict[str, Callable[..., Any]] = {
    "Acos": np.acos, "Acosh": np.acosh, "And": np.logical_and, "Asin": np.asin, "Asinh": np.asinh, "Atan": np.atan,
    "Atanh": np.atanh, "BitwiseAnd": np.bitwise_and, "BitwiseNot": np.invert, "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor, "Ceil": np.ceil, "Cosh": np.cosh, "Equal": np.equal, "Expm1": np.expm1,
    "Floor": np.floor, "Greater": np.greater, "GreaterOrEqual": np.greater_equal, "IsNaN": np.isnan, "Less": np.less,
    "LessOrEqual": np.less_equal, "Log1p": np.log1p, "Not": np.logical_not, "Or": np.logical_or, "Sign": np.sign,
    "Sinh": np.sinh, "Tan": np.tan, "Where": np.where, "Xor": np.logical_xor,
}  # fmt: skip


def _unary(name: str, g: Builder, x: Value) -> Value:
    return g.unary(name, x)


def _chained(name: str, g: Builder, *inputs: Value) -> Value:
    return functools.reduce(functools.partial(g.binary, name), inputs)


def _in_numpy(function: Callable[..., Any], g: Builder, *inputs: Value) -> Value:
    return g.numpy(function, *inputs)


for _op_type, _name in _UNARY.items():
    enter(_op_type, Operator(functools.partial(_unary, _name), most_inputs=1))
for _op_type, _name in _BINARY.items():
    enter(_op_type, Operator(functools.partial(_chained, _name), most_inputs=np.inf))
for _op_type, _function in _NUMPY.items():
    enter(_op_type, Operator(functools.partial(_in_numpy, _function), most_inputs=getattr(_function, "nin", 3)))


@operator
def Mean(g: Builder, *inputs: Value) -> Value:
    return g.unary("linear", _chained("add", g, *inputs), alpha=1 / len(inputs), beta=0)


@operator
def LeakyRelu(g: Builder, x: Value, *, alpha: float = 0.01) -> Value:
    return g.unary("relu", x, alpha=alpha)


@operator
def Elu(g: Builder, x: Value, *, alpha: float = 1) -> Value:
    return g.unary("elu", x, alpha=alpha)


@operator
def Selu(g: Builder, x: Value, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Value:
    return g.unary("linear", g.unary("elu", x, alpha=alpha), alpha=gamma, beta=0)


@numpy_operator()
def Celu(x: Array, *, alpha: float = 1) -> Any:
    return (np.maximum(x, 0) + np.minimum(alpha * np.expm1(x / alpha), 0)).astype(x.dtype)


@operator
def HardSigmoid(g: Builder, x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return g.unary("hardsigmoid", x, alpha=alpha, beta=beta)


@operator
def Swish(g: Builder, x: Value, *, alpha: float = 1) -> Value:
    return g.unary("swish", x, alpha=alpha)


@operator
def Gelu(g: Builder, x: Value, *, approximate: str = "none") -> Value:
    return g.unary(chosen("approximate", approximate, {"none": "gelu_erf", "tanh": "gelu_tanh"}), x)


@operator
def Softsign(g: Builder, x: Value) -> Value:
    return g.binary("div", x, g.unary("linear", g.unary("abs", x), alpha=1, beta=1))


@numpy_operator()
def ThresholdedRelu(x: Array, *, alpha: float = 1) -> Any:
    return np.where(x > alpha, x, x.dtype.type(0))


@operator
def Clip(g: Builder, x: Value, *, min: float = -np.inf, max: float = np.inf) -> Value:
    return g.unary("clip", x, alpha=min if min < max else max, beta=max)


@operator
def Clip_11(g: Builder, x: Value, min: Value = "", max: Value = "") -> Value:
    x = g.binary("max", x, min) if min else x
    return g.binary("min", x, max) if max else x


@numpy_operator()
def Mod(a: Array, b: Array, *, fmod: int = 0) -> Any:
    return np.fmod(a, b) if fmod else np.mod(a, b)


@numpy_operator()
def BitShift(x: Array, y: Array, *, direction: str) -> Any:
    return chosen("direction", direction, {"LEFT": np.left_shift, "RIGHT": np.right_shift})(x, y)


@numpy_operator()
def IsInf(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    return np.isinf(x) & np.where(np.signbit(x), bool(detect_negative), bool(detect_positive))


@operator
def Identity(g: Builder, x: Value) -> Value:
    return x


@operator
def Dropout(
    g: Builder, x: Value, ratio: Value | float = "", training_mode: Value = "", *, seed: int = 0
) -> tuple[Value, ...]:
    if training_mode and (training_mode not in g.constants or g.constants[training_mode]):
        raise NeedsFallback
    return (x, g.numpy(np.ones_like, x, dtype=np.bool_)) if any(g.wanted[1:]) else (x,)


def converted(x: Array, *, dtype: DType, saturate: int = 1, round_mode: str = "up") -> Any:
    """Cast's rules for strings and the small floats. For other types they are NumPy's."""
    if dtype.hasobject:
        return x.astype(str).astype(object)
    if dtype.name == "float8_e8m0fnu":
        return numpy_helper.to_float8e8m0(x, bool(saturate), round_mode)
    if dtype.name.startswith("float8") and saturate:
        return numpy_helper.saturate_cast(x, dtype)
    return x.astype(dtype)


def _cast(g: Builder, x: Value, dtype: DType, **rules: Any) -> Value:
    y = g.add("cast", x, dtype=dtype) if is_real(dtype) else g.numpy(converted, x, dtype=dtype, **rules)
    g.dtypes[y] = dtype
    return y


@operator
def Cast(g: Builder, x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    return _cast(g, x, dtype_of(to), saturate=saturate, round_mode=round_mode)


@operator
def CastLike(g: Builder, x: Value, target: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    if target in g.dtypes:
        return _cast(g, x, g.dtypes[target], saturate=saturate, round_mode=round_mode)
    return g.numpy(_converted_like, x, target, saturate=saturate, round_mode=round_mode)


def _converted_like(x: Array, target: Array, **rules: Any) -> Any:
    return converted(x, dtype=target.dtype, **rules)
