"""Operators that make an array from a shape or from nothing."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto

from pdkit._arrays.dtypes import FLOAT64, DType, is_integer
from pdkit._arrays.intake import Array
from pdkit._graph.room import check_room
from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.builder import Builder, Ints, Value
from pdkit.interop.onnx.operators.shapes import Expand
from pdkit.interop.onnx.operators.table import numpy_operator, operator
from pdkit.interop.onnx.tensors import dtype_of

_CONSTANT_TYPES = {"value_float": np.float32, "value_int": np.int64, "value_string": object}
_ZERO = np.zeros(1, np.float32)


@operator
def Constant(g: Builder, **attributes: Any) -> Value:
    if len(attributes) != 1:
        raise InvalidArgument(f"it must have one attribute, not {len(attributes)}")
    name, value = attributes.popitem()
    return g.constant(np.asarray(value, _CONSTANT_TYPES.get(name.removesuffix("s"))))


@operator
def ConstantOfShape(g: Builder, shape: Value, *, value: Array = _ZERO) -> Value:
    filled = Expand(g, g.constant(value.reshape(())), shape)
    g.dtypes[filled] = value.dtype
    return filled


@numpy_operator(sized_by=(0, 1, 2))
def Range(start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Array:
    first, last, step = start.item(), limit.item(), delta.item()
    if not step:
        raise InvalidArgument("delta is 0")
    if is_integer(start.dtype):
        check_room([max((last - first) // step, 0)], start.itemsize)
        return np.arange(first, last, step, dtype=start.dtype)
    count = max(math.ceil((last - first) / step), 0)
    check_room([count], 8)
    return np.asarray(first + np.arange(count) * step, dtype=start.dtype)


@numpy_operator()
def EyeLike(x: Array, *, dtype: int = 0, k: int = 0) -> Array:
    rows, columns = x.shape
    return np.eye(rows, columns, k, dtype_of(dtype) if dtype else x.dtype)


@operator
def RandomNormal(
    g: Builder, *, shape: Ints, dtype: int = TensorProto.FLOAT, mean: float = 0, scale: float = 1, seed: Any = None
) -> Value:
    return _random(g, _blank(g, shape, dtype), "standard_normal", mean, scale, dtype, seed)


@operator
def RandomNormalLike(
    g: Builder, x: Value, *, dtype: int = 0, mean: float = 0, scale: float = 1, seed: Any = None
) -> Value:
    return _random(g, x, "standard_normal", mean, scale, dtype, seed)


@operator
def RandomUniform(
    g: Builder, *, shape: Ints, dtype: int = TensorProto.FLOAT, low: float = 0, high: float = 1, seed: Any = None
) -> Value:
    return _random(g, _blank(g, shape, dtype), "random", low, high - low, dtype, seed)


@operator
def RandomUniformLike(
    g: Builder, x: Value, *, dtype: int = 0, low: float = 0, high: float = 1, seed: Any = None
) -> Value:
    return _random(g, x, "random", low, high - low, dtype, seed)


def _blank(g: Builder, shape: Ints, dtype: int) -> Value:
    """A constant that has a shape and takes no memory."""
    check_room(shape, dtype_of(dtype).itemsize)
    return g.constant(np.broadcast_to(np.zeros((), dtype_of(dtype)), shape))


def _random(g: Builder, like: Value, method: str, shift: float, scale: float, dtype: int, seed: float | None) -> Value:
    # Each draw has a generator of its own, so that threads share no state and forked children differ.
    seeds = None if seed is None else zip(itertools.repeat(np.float32(seed).view(np.uint32)), itertools.count())
    keywords = {"method": method, "shift": shift, "scale": scale, "seeds": seeds}
    keywords["dtype"] = dtype_of(dtype) if dtype else None
    return g.add("numpy", like, function=_draw, keywords=keywords, sized_by=(), pure=False)


def _draw(
    like: Array, *, method: str, shift: float, scale: float, dtype: DType | None, seeds: Iterator[Any] | None
) -> Array:
    dtype = like.dtype if dtype is None else dtype
    generator = np.random.default_rng(None if seeds is None else next(seeds))
    sample = getattr(generator, method)(like.shape, np.float64 if dtype == FLOAT64 else np.float32)
    return np.asarray(sample if (shift, scale) == (0, 1) else shift + scale * sample, dtype)
