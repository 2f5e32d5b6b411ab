"""Activations and arithmetic."""

import math
from typing import Any

from pdkit.interop.torch.compiler.builder import Builder, Value, require
from pdkit.interop.torch.compiler.examples import Symbolic
from pdkit.interop.torch.compiler.translations.table import translates


def _fixed(names: str, function: str, **parameters: float) -> None:
    @translates(names)
    def translation(b: Builder, input: Value, inplace: bool = False) -> str:
        return b.unary(function, input, **parameters)


for _name in ("abs", "cos", "erf", "exp", "hardsigmoid", "hardswish", "log", "mish", "neg", "reciprocal", "relu"):
    _fixed(_name, _name)
for _name in ("round", "sin", "sqrt", "square", "tanh"):
    _fixed(_name, _name)
_fixed("relu6", "clip", alpha=0, beta=6)
_fixed("sigmoid", "logistic")
_fixed("silu", "swish")


@translates("rsqrt")
def rsqrt(b: Builder, input: Value) -> str:
    return b.unary("reciprocal", b.unary("sqrt", input))


@translates("leaky_relu")
def leaky_relu(b: Builder, input: Value, negative_slope: float = 0.01, inplace: bool = False) -> str:
    return b.unary("relu", input, alpha=negative_slope)


@translates("elu")
def elu(b: Builder, input: Value, alpha: float = 1.0, inplace: bool = False) -> str:
    require(isinstance(inplace, bool))  # elu_ has a scale in this place
    return b.unary("elu", input, alpha=alpha)


@translates("gelu")
def gelu(b: Builder, input: Value, approximate: str = "none") -> str:
    return b.unary("gelu_tanh" if approximate == "tanh" else "gelu_erf", input)


@translates("softplus")
def softplus(b: Builder, input: Value, beta: float = 1.0, threshold: float = 20.0) -> str:
    """Above the threshold PyTorch gives x, which from 20 on differs by less than float32's rounding."""
    require(beta > 0 and threshold >= (20 if b.result.element_size() < 8 else 40))
    return b.unary("soft_relu", input, alpha=beta)


@translates("prelu")
def prelu(b: Builder, input: Value, weight: Value) -> str:
    shape = (-1,) + (1,) * (input.rank - 2) if input.rank > 1 else ()
    return b.binary("prelu", input, b.add("reshape", weight, shape=shape))


@translates("glu")
def glu(b: Builder, input: Value, dim: int = -1) -> str:
    values, gates = b.add_many(2, "split", input, axis=dim % input.rank, sizes=(b.shape[dim],) * 2)
    return b.binary("mul", b.unary("logistic", gates), values)


@translates("clamp clip")
def clamp(b: Builder, input: Value, min: Any = None, max: Any = None) -> str:
    require(not isinstance(min, Value) and not isinstance(max, Value))
    low, high = -math.inf if min is None else float(min), math.inf if max is None else float(max)
    require(low <= high)
    return b.unary("clip", input, alpha=low, beta=high)


@translates("clamp_min")
def clamp_min(b: Builder, input: Value, min: Any) -> str:
    return clamp(b, input, min=min)


@translates("clamp_max")
def clamp_max(b: Builder, input: Value, max: Any) -> str:
    return clamp(b, input, max=max)


@translates("hardtanh")
def hardtanh(b: Builder, input: Value, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> str:
    return clamp(b, input, min_val, max_val)


@translates("maximum")
def maximum(b: Builder, input: Value, other: Value) -> str:
    return b.binary("max", input, other)


@translates("minimum")
def minimum(b: Builder, input: Value, other: Value) -> str:
    return b.binary("min", input, other)


def _arithmetic(b: Builder, name: str, first: Any, second: Any) -> str:
    """Either may be a number. PyTorch does not round that to a 16-bit type, so there it is a parameter."""
    require(isinstance(first, Value) or isinstance(second, Value))
    number = first if isinstance(second, Value) else second
    if isinstance(number, Value) or (number is second and b.result.element_size() > 2):
        return b.binary(name, first, b.operand(second))
    if b.result.element_size() > 2 and isinstance(number, Symbolic):
        return b.binary(name, b.operand(first), second)
    require(math.isfinite(number) and number != 0)
    if number is first and name == "div":
        return b.unary("pow", second, alpha=number, beta=-1)
    if number is first and name == "sub":
        return b.unary("linear", second, alpha=-1, beta=number)
    alpha, beta = {"add": (1, number), "sub": (1, -number), "mul": (number, -0.0), "div": (1 / number, -0.0)}[name]
    return b.unary("linear", second if number is first else first, alpha=alpha, beta=beta)


def _sum(b: Builder, name: str, input: Any, other: Any, alpha: Any) -> str:
    if alpha != 1:
        require(isinstance(other, Value))
        other = Value(_arithmetic(b, "mul", other, alpha), other.shape, other.dtype)
    return _arithmetic(b, name, input, other)


@translates("add")
def add(b: Builder, input: Any, other: Any, *, alpha: Any = 1) -> str:
    return _sum(b, "add", *((input, other) if isinstance(input, Value) or alpha != 1 else (other, input)), alpha)


@translates("sub subtract")
def sub(b: Builder, input: Any, other: Any, *, alpha: Any = 1) -> str:
    return _sum(b, "sub", input, other, alpha)


@translates("mul multiply")
def mul(b: Builder, input: Any, other: Any) -> str:
    return _arithmetic(b, "mul", *((input, other) if isinstance(input, Value) else (other, input)))


@translates("div divide truediv true_divide")
def div(b: Builder, input: Any, other: Any, *, rounding_mode: str | None = None) -> str:
    require(rounding_mode is None)
    return _arithmetic(b, "div", input, other)


@translates("pow")
def power(b: Builder, input: Any, exponent: Any) -> str:
    require(isinstance(input, Value) and not isinstance(exponent, Value) and math.isfinite(exponent))
    if exponent in (0.5, -0.5):  # as in PyTorch, which matters for minus infinity
        return b.unary("sqrt", input) if exponent > 0 else rsqrt(b, input)
    return b.unary("square", input) if exponent == 2 else b.unary("pow", input, alpha=1, beta=exponent)


@translates("dropout dropout1d dropout2d dropout3d alpha_dropout")
def dropout(b: Builder, input: Value, p: float = 0.5, training: bool = True, inplace: bool = False) -> Value:
    require(not training or p == 0)
    return input
