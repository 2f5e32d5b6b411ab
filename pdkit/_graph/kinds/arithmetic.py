"""Kinds that work value by value, or along some axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import DType, is_integer
from pdkit._arrays.intake import Array
from pdkit._graph.room import check_room
from pdkit.post_ops import ELTWISE


def widened(x: Array) -> Array:
    """16-bit floats as float32, in which they are worked on. Any other type stays."""
    return x.astype(np.float32) if x.itemsize < 4 and not is_integer(x.dtype) else x


def logistic(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _erf(x: Array) -> Any:
    return np.vectorize(math.erf, otypes=[np.float64])(x)


def _relu(x: Array, alpha: float) -> Any:
    return np.where(x < 0, x * alpha, x) if alpha else np.maximum(x, 0)


_PLAIN: dict[str, Callable[[Array], Any]] = {
    "abs": np.abs,
    "neg": np.negative,
    "reciprocal": lambda x: 1 / x,
    "square": np.square,
    "sqrt": np.sqrt,
    "round": np.rint,
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "erf": _erf,
    "logistic": logistic,
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "gelu_erf": lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
}
_WITH_PARAMETERS: dict[str, Callable[[Array, float, float], Any]] = {
    "relu": lambda x, alpha, beta: _relu(x, alpha),
    "elu": lambda x, alpha, beta: np.where(x < 0, alpha * np.expm1(x), x),
    "linear": lambda x, alpha, beta: alpha * x + beta,
    "clip": lambda x, alpha, beta: np.clip(x, alpha, beta),
    "pow": lambda x, alpha, beta: alpha * x**beta,
    "hardsigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "hardswish": lambda x, alpha, beta: x * np.clip(alpha * x + beta, 0, 1),
    "swish": lambda x, alpha, beta: x * logistic(alpha * x),
    "soft_relu": lambda x, alpha, beta: np.logaddexp(alpha * x, 0) / alpha,
}


def unary(x: Array, *, name: str, alpha: float | None = None, beta: float | None = None) -> Array:
    """A function that ``Eltwise`` names, with its defaults, or "neg" or "reciprocal".

    Bounds that are tensors, or that apply to integers, are a "max" and a "min" of ``binary``, not a "clip".
    """
    if name in _PLAIN:
        return np.asarray(_PLAIN[name](widened(x)), x.dtype)
    alpha = ELTWISE[name][0] if alpha is None else alpha
    beta = ELTWISE[name][1] if beta is None else beta
    return np.asarray(_WITH_PARAMETERS[name](widened(x), alpha, beta), x.dtype)


def _divide(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b if is_integer(a.dtype) else a / b


_BINARY: dict[str, Callable[[Array, Array], Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "max": np.maximum,
    "min": np.minimum,
    "pow": lambda a, b: np.power(widened(a), widened(b)),
    "prelu": lambda a, b: np.where(a < 0, a * b, a),
}


def binary(a: Array, b: Array, *, name: str, scale: float | None = None, zero: int = 0) -> Array:
    """One of add, sub, mul, div, max, min, pow and prelu, broadcast as in NumPy.

    Both have one type, except for an exponent. Integers divide toward zero. With a ``scale``, ``b`` is quantised.
    """
    if a.size * b.size > 1 << 24:
        check_room(np.broadcast_shapes(a.shape, b.shape), a.itemsize)
    if scale is not None:
        b = (b.astype(a.dtype) - zero) * scale
    return np.asarray(_BINARY[name](a, b)).astype(a.dtype, copy=False)


COMMUTATIVE = frozenset(("add", "mul", "max", "min"))


def cast(x: Array, *, dtype: DType) -> Array:
    """NumPy's conversion."""
    return x.astype(dtype, copy=False)


def lowest_and_highest(dtype: DType) -> tuple[Any, Any]:
    if dtype.kind == "b":
        return False, True
    return (np.iinfo(dtype).min, np.iinfo(dtype).max) if is_integer(dtype) else (-np.inf, np.inf)


def reduce(x: Array, *, name: str, axes: tuple[int, ...] | None = None, keepdims: bool = False) -> Array:
    """The sum, mean, max or min over ``axes``. None means all of them, and () none."""
    if name in ("max", "min"):
        lowest, highest = lowest_and_highest(x.dtype)
        extreme, initial = (np.max, lowest) if name == "max" else (np.min, highest)
        return np.asarray(extreme(widened(x), axes, keepdims=keepdims, initial=initial), x.dtype)
    total = np.asarray(widened(x).sum(axes, keepdims=keepdims))
    count = x.size // max(total.size, 1)
    return np.asarray(total / count if name == "mean" else total).astype(x.dtype, copy=False)


def softmax(x: Array, *, axis: int = -1, log: bool = False) -> Array:
    """Along one axis."""
    shifted = widened(x) - widened(x).max(axis, keepdims=True, initial=-np.inf)
    powers = np.exp(shifted)
    total = powers.sum(axis, keepdims=True)
    return np.asarray(shifted - np.log(total) if log else powers / total, x.dtype)


def _standardized(x: Array, axes: tuple[int, ...], eps: float, rms: bool = False) -> Any:
    wide = x.astype(np.float64)
    centred = wide if rms else wide - reduce(wide, name="mean", axes=axes, keepdims=True)
    return centred / np.sqrt(reduce(centred * centred, name="mean", axes=axes, keepdims=True) + eps)


def per_channel(values: Array, rank: int) -> Array:
    """One value for each channel, or one for all, shaped to broadcast against (N, C, *spatial) of that rank."""
    return values.reshape((-1,) + (1,) * (rank - 2))


def layer_norm(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    axes: tuple[int, ...] = (-1,),
    eps: float = 1e-5,
    rms: bool = False,
) -> Array:
    """Over ``axes``. ``weight`` and ``bias`` broadcast against ``x``. With ``rms`` the mean is not taken off."""
    y = _standardized(x, axes, eps, rms)
    y = y if weight is None else y * widened(weight)
    return np.asarray(y if bias is None else y + widened(bias), x.dtype)


def group_norm(
    x: Array, weight: Array | None = None, bias: Array | None = None, *, groups: int | None = None, eps: float = 1e-5
) -> Array:
    """Of (N, C, *spatial), with ``weight`` and ``bias`` (C,). No ``groups`` means one for each channel."""
    groups = groups or x.shape[1]
    y = _standardized(x.reshape(len(x), groups, math.prod(x.shape[1:]) // groups), (2,), eps).reshape(x.shape)
    y = y if weight is None else y * per_channel(widened(weight), x.ndim)
    return np.asarray(y if bias is None else y + per_channel(widened(bias), x.ndim), x.dtype)


def batch_norm_terms(weight: Array, bias: Array, mean: Array, variance: Array, eps: float) -> tuple[Array, Array]:
    """The factor and the shift of each channel, in float64."""
    factor = weight.astype(np.float64) / np.sqrt(variance.astype(np.float64) + eps)
    return factor, bias.astype(np.float64) - mean.astype(np.float64) * factor


def batch_norm(x: Array, weight: Array, bias: Array, mean: Array, variance: Array, *, eps: float = 1e-5) -> Array:
    """Of (N, C, *spatial), with stored statistics. The other four are (C,)."""
    factor, shift = batch_norm_terms(weight, bias, mean, variance, eps)
    return np.asarray(widened(x) * per_channel(factor, x.ndim) + per_channel(shift, x.ndim), x.dtype)
