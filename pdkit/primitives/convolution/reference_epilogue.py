"""The reference's scales, bias, post-ops and store, rounding to the working type at every step."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import INT32, is_integer, real_for
from pdkit._arrays.intake import Array
from pdkit._framework.context import Context
from pdkit.post_ops import Binary, Eltwise, PRelu, Sum
from pdkit.primitives.convolution.data_directions import DataConvolution

_erfc = np.vectorize(math.erfc, otypes=[np.float64])


def _logistic(v: Any) -> Any:
    return np.exp(-np.logaddexp(0, -v))


def _hardsigmoid(v: Any, alpha: Any, beta: Any) -> Any:
    return np.clip(alpha * v + beta, 0, 1)


# Functions of (v, alpha, beta) that are defined step by step, and so match the kernels to the bit.
_EXACT: Mapping[str, Callable[[Any, Any, Any], Any]] = {
    "relu": lambda v, alpha, _: np.where(v < 0, alpha * v if alpha else 0, v),
    "linear": lambda v, alpha, beta: alpha * v + beta,
    "clip": np.clip,
    "clip_v2": np.clip,
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda v, alpha, beta: v * _hardsigmoid(v, alpha, beta),
    "abs": lambda v, *_: np.abs(v),
    "square": lambda v, *_: v * v,
    "sqrt": lambda v, *_: np.sqrt(v),
    "round": lambda v, *_: np.rint(v),
}
# Evaluated in float64, then rounded.
_TRANSCENDENTAL: Mapping[str, Callable[[Any, Any, Any], Any]] = {
    "elu": lambda v, alpha, _: np.where(v > 0, v, alpha * np.expm1(v)),
    "pow": lambda v, alpha, beta: np.where(np.isnan(v), v, alpha * v**beta),
    "exp": lambda v, *_: np.exp(v),
    "log": lambda v, *_: np.log(v),
    "tanh": lambda v, *_: np.tanh(v),
    "logistic": lambda v, *_: _logistic(v),
    "swish": lambda v, alpha, _: v * _logistic(alpha * v),
    "soft_relu": lambda v, alpha, _: np.logaddexp(0, alpha * v) / alpha,
    "mish": lambda v, *_: v * np.tanh(np.logaddexp(0, v)),
    "gelu_erf": lambda v, *_: v / 2 * _erfc(-v / math.sqrt(2)),
    "gelu_tanh": lambda v, *_: v * _logistic(2 * math.sqrt(2 / math.pi) * (v + 0.044715 * v**3)),
}
_BINARY: Mapping[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "lt": np.less,
    "eq": np.equal,
    "ne": np.not_equal,
}


def finish(problem: DataConvolution, ctx: Context, sums: Array, result: Array) -> None:
    """Write ``result`` from int64 or float64 sums."""
    real = real_for(problem.accumulator_dtype).type
    per_channel = (-1,) + (1,) * len(problem.kernel)
    scales = {name: values.reshape(per_channel) for name, values in ctx.scales.items()}
    bias = ctx["bias"].reshape(per_channel) if "bias" in ctx else None
    dst_zero_point = np.reshape(ctx.zero_points.get("dst", 0), per_channel)
    if bias is not None and bias.dtype == INT32:
        sums, bias = sums + bias, None
    if result.dtype == INT32 and not (scales or problem.attr.post_ops) and bias is None:
        result[...] = sums + dst_zero_point
        return

    v = sums.astype(real) * (scales.get("src", real(1)) * scales.get("weights", real(1)))
    if bias is not None:
        v = v + bias
    operands = iter(ctx.operands)
    for entry in problem.attr.post_ops:
        if isinstance(entry, Eltwise):
            alpha, beta = real(entry.alpha), real(entry.beta)
            exact = entry.name in _EXACT
            v = (_EXACT if exact else _TRANSCENDENTAL)[entry.name](v if exact else v.astype(np.float64), alpha, beta)
        elif isinstance(entry, Sum):
            v = v + real(entry.scale) * (result.astype(real) - real(entry.zero_point))
        elif isinstance(entry, Binary):
            v = _BINARY[entry.name](v, real(entry.scale) * (next(operands).astype(real) - real(entry.zero_point)))
        elif isinstance(entry, PRelu):
            v = np.where(v >= 0, v, next(operands).astype(real) * v)
        v = v.astype(real)
    if "dst" in scales:
        v = v * (real(1) / scales["dst"])
    if "dst" in ctx.zero_points:
        v = v + dst_zero_point.astype(real)
    if is_integer(result.dtype):
        # float32 has no value between this bound and 2**31.
        low, high = np.iinfo(result.dtype).min, min(np.iinfo(result.dtype).max, 2147483520)
        v = np.rint(np.clip(np.where(np.isnan(v), 0, v), low, high))
    result[...] = v
