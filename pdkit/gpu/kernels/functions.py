"""The post-ops, on float32 tiles. They avoid libdevice, which the interpreter lacks, and let NaN through."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-incomplete-defs
# mypy: disable-error-code="import-untyped"

import triton
import triton.language as tl


@triton.jit
def clamp(v, low, high):
    return tl.where(v < low, low, tl.where(v > high, high, v))


@triton.jit
def round_to_even(v):
    """A sum with 2**23 keeps no fraction, and larger numbers have none."""
    size = tl.abs(v)
    size = tl.where(size < 8388608.0, (size + 8388608.0) - 8388608.0, size)
    return tl.where(v < 0, -size, size)


@triton.jit
def _expm1(v):
    series = v + v * v * (1 / 2 + v * (1 / 6 + v * (1 / 24 + v * (1 / 120 + v * (1 / 720)))))
    return tl.where(tl.abs(v) < 0.2, series, tl.exp(v) - 1)


@triton.jit
def _logistic(v):
    return 1 / (1 + tl.exp(-v))


@triton.jit
def _softplus(v):
    small = tl.exp(-tl.abs(v))
    rounded = 1 + small
    return tl.where(v < 0, 0.0, v) + tl.where(rounded == 1, small, tl.log(rounded) * small / (rounded - 1))


@triton.jit
def _tanh(v):
    e = _expm1(-2 * tl.abs(v))
    return tl.where(v < 0, e, -e) / (2 + e)


@triton.jit
def _power(v, exponent):
    """Small whole exponents multiply, so that their results are exact where they can be."""
    count, whole = tl.abs(exponent), round_to_even(exponent) == exponent
    bits = tl.where(count <= 16, count, 0.0).to(tl.int32)
    product, square = tl.where(v == v, 1.0, v), tl.where(exponent < 0, tl.div_rn(tl.full(v.shape, 1, tl.float32), v), v)
    for bit in tl.static_range(5):
        product = tl.where(((bits >> bit) & 1) == 1, product * square, product)
        square *= square
    size = tl.where(tl.abs(v) == 1, 1.0, tl.exp(exponent * tl.log(tl.abs(v))))
    odd = round_to_even(exponent * 0.5) != exponent * 0.5
    negative = tl.where(whole, tl.where(odd, -size, size), tl.where(v == -float("inf"), size, float("nan")))
    general = tl.where(exponent == 0.5, tl.sqrt_rn(v), tl.where(v < 0, negative, size))
    return tl.where(whole & (count <= 16), product, general)


@triton.jit
def eltwise(v, alpha, beta, NAME: tl.constexpr):
    if NAME == "relu":
        v = tl.where(v < 0, 0.0, v)
    elif NAME == "leaky_relu":
        v = tl.where(v < 0, alpha * v, v)
    elif NAME == "linear":
        v = alpha * v + beta
    elif NAME == "clip" or NAME == "clip_v2":
        v = clamp(v, alpha, beta)
    elif NAME == "hardsigmoid":
        v = clamp(alpha * v + beta, 0.0, 1.0)
    elif NAME == "hardswish":
        v = v * clamp(alpha * v + beta, 0.0, 1.0)
    elif NAME == "abs":
        v = tl.abs(v)
    elif NAME == "square":
        v = v * v
    elif NAME == "sqrt":
        v = tl.sqrt_rn(v)
    elif NAME == "round":
        v = round_to_even(v)
    elif NAME == "elu":
        v = tl.where(v > 0, v, alpha * _expm1(v))
    elif NAME == "pow":
        v = alpha * _power(v, beta)
    elif NAME == "exp":
        v = tl.exp(v)
    elif NAME == "log":
        v = tl.log(v)
    elif NAME == "tanh":
        v = _tanh(v)
    elif NAME == "logistic":
        v = _logistic(v)
    elif NAME == "swish":
        v = v * _logistic(alpha * v)
    elif NAME == "soft_relu":
        v = _softplus(alpha * v) / alpha
    elif NAME == "mish":
        v = v * _tanh(_softplus(v))
    elif NAME == "erf":
        v = tl.erf(v)
    elif NAME == "sin":
        v = tl.sin(v)
    elif NAME == "cos":
        v = tl.cos(v)
    elif NAME == "gelu_erf":
        v = v * (0.5 + 0.5 * tl.erf(v * 0.7071067811865476))
    else:
        tl.static_assert(NAME == "gelu_tanh")
        v = v * _logistic(1.5957691216057308 * (v + 0.044715 * v * v * v))
    return v


@triton.jit
def binary(v, y, NAME: tl.constexpr):
    if NAME == "add":
        v = v + y
    elif NAME == "sub":
        v = v - y
    elif NAME == "mul":
        v = v * y
    elif NAME == "div":
        v = tl.div_rn(v, y)
    elif NAME == "max":
        v = tl.where((v < y) | (y != y), y, v)
    elif NAME == "min":
        v = tl.where((v > y) | (y != y), y, v)
    elif NAME == "prelu":
        v = tl.where(v >= 0, v, y * v)
    elif NAME == "ge":
        v = v >= y
    elif NAME == "gt":
        v = v > y
    elif NAME == "le":
        v = v <= y
    elif NAME == "lt":
        v = v < y
    elif NAME == "eq":
        v = v == y
    else:
        tl.static_assert(NAME == "ne")
        v = v != y
    return v.to(tl.float32)
