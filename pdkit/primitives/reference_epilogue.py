"""The references' scales, bias, post-ops and store, rounding to the working type at every step."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import INT32, is_integer
from pdkit._arrays.intake import Array
from pdkit._framework.context import Context
from pdkit._framework.description import epilogue_of
from pdkit.post_ops import Binary, Eltwise, PostOp, PRelu, Sum, operands_of

_erf = np.vectorize(math.erf, otypes=[np.float64])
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
    "erf": lambda v, *_: _erf(v),
    "sin": lambda v, *_: np.sin(v),
    "cos": lambda v, *_: np.cos(v),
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


def apply_chain(chain: Sequence[PostOp], v: Array, operands: Iterator[Array], old: Array | None = None) -> Array:
    """Pre-ops or post-ops on float32 or float64 values. ``old`` is what a Sum reads."""
    real = v.dtype.type
    for entry in chain:
        if isinstance(entry, Eltwise):
            alpha, beta = real(entry.alpha), real(entry.beta)
            exact = entry.name in _EXACT
            v = (_EXACT if exact else _TRANSCENDENTAL)[entry.name](v if exact else v.astype(np.float64), alpha, beta)
        elif isinstance(entry, Sum) and old is not None:
            v = v + real(entry.scale) * (old.astype(real) - real(entry.zero_point))
        elif isinstance(entry, Binary):
            v = _BINARY[entry.name](v, real(entry.scale) * (next(operands).astype(real) - real(entry.zero_point)))
        elif isinstance(entry, PRelu):
            v = np.where(v >= 0, v, next(operands).astype(real) * v)
        v = np.asarray(v, real)
    return v


def finish(ctx: Context, sums: Array) -> None:
    """What ``ctx.finish`` does for a built-in kind of primitive, from int64 or float64 sums."""
    epilogue = epilogue_of(ctx.descriptor)
    attr, real, result = epilogue.attr, epilogue.real.type, ctx[epilogue.result_name]
    per_channel = [-1 if axis == epilogue.channel_axis else 1 for axis in range(result.ndim)]
    scales = {name: ctx.scales[name].reshape(per_channel).astype(real) for name in attr.scales}
    bias = None if epilogue.bias is None else ctx["bias"].reshape(per_channel)
    dst_zero_point = np.reshape(ctx.zero_points.get("dst", 0), per_channel)
    if bias is not None and bias.dtype == INT32:
        sums, bias = sums + bias, None
    if result.dtype == INT32 and is_integer(sums.dtype) and not (scales or attr.post_ops) and bias is None:
        result[...] = sums + dst_zero_point
        return

    v = sums.astype(real) * (scales.get("src", real(1)) * scales.get("weights", real(1)))
    if bias is not None:
        v = v + bias
    operands = ctx.operands[len(operands_of(attr.pre_ops)) :]
    v = apply_chain(attr.post_ops, np.asarray(v), iter(operands), result)
    if "dst" in scales:
        v = v * (real(1) / scales["dst"])
    if "dst" in ctx.zero_points:
        v = v + dst_zero_point.astype(real)
    if is_integer(result.dtype):
        # float32 has no value between this bound and 2**31.
        low, high = np.iinfo(result.dtype).min, min(np.iinfo(result.dtype).max, 2147483520)
        v = np.rint(np.clip(np.where(np.isnan(v), 0, v), low, high))
    result[...] = v
