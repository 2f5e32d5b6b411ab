"""Operators that make or use quantised values."""

from typing import Any

import ml_dtypes
import numpy as np

from pdkit._arrays.dtypes import DType, is_integer
from pdkit._arrays.intake import Array
from pdkit._graph.kinds.arithmetic import widened
from pdkit._graph.kinds.integers import along
from pdkit.interop.onnx.builder import Builder, Value
from pdkit.interop.onnx.operators.elementwise import converted
from pdkit.interop.onnx.operators.table import operator
from pdkit.interop.onnx.operators.windows import Window
from pdkit.interop.onnx.tensors import dtype_of

_UINT8 = np.dtype(np.uint8)


@operator
def QuantizeLinear(
    g: Builder,
    x: Value,
    scale: Value,
    zero: Value = "",
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    stated = dtype_of(output_dtype) if output_dtype else _UINT8
    dtype = g.dtypes.get(zero) if zero else stated
    if block_size or precision or (dtype is not None and not is_integer(dtype)):
        rules = {"dtype": stated, "precision": dtype_of(precision) if precision else None, "saturate": saturate}
        y = g.numpy(_quantized, x, scale, zero, axis=axis, block_size=block_size, **rules)
    else:
        y = g.add("quantize", x, scale, zero, axis=axis, dtype=dtype)
    if dtype is not None:
        g.dtypes[y] = dtype
    return y


@operator
def DequantizeLinear(
    g: Builder, x: Value, scale: Value, zero: Value = "", *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Value:
    if output_dtype and (scale not in g.dtypes or g.dtypes[scale] != dtype_of(output_dtype)):
        scale = g.add("cast", scale, dtype=dtype_of(output_dtype))
        g.dtypes[scale] = dtype_of(output_dtype)
    if block_size or (x in g.dtypes and not is_integer(g.dtypes[x])):
        y = g.numpy(_dequantized, x, scale, zero, axis=axis, block_size=block_size)
    else:
        y = g.add("dequantize", x, scale, zero, axis=axis)
    if scale in g.dtypes:
        g.dtypes[y] = g.dtypes[scale]
    return y


def _spread(values: Array, x: Array, axis: int, block_size: int) -> Array:
    """A scale or zero point, shaped to broadcast against ``x``."""
    if block_size and values.size > 1:
        return values.take(np.arange(x.shape[axis]) // block_size, axis)
    return along(values, axis, x.ndim)


def _quantized(
    x: Array,
    scale: Array,
    zero: Array | None = None,
    *,
    axis: int,
    block_size: int,
    dtype: DType,
    precision: DType | None,
    saturate: int,
) -> Any:
    """The general form, with blocks and with types of fewer than 8 bits or of floating point."""
    precision = widened(scale).dtype if precision is None else precision
    real = widened(np.asarray(x.astype(precision) / _spread(scale, x, axis, block_size).astype(precision)))
    dtype = dtype if zero is None else zero.dtype
    shift = np.float32(0) if zero is None else _spread(zero, x, axis, block_size).astype(np.float32)
    if "int" not in dtype.name:
        return converted(np.asarray(np.where(shift == 0, real, real + shift)), dtype=dtype, saturate=saturate)
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return np.clip(np.nan_to_num(np.rint(real)) + shift, int(limits.min), int(limits.max)).astype(dtype)


def _dequantized(x: Array, scale: Array, zero: Array | None = None, *, axis: int, block_size: int) -> Array:
    shift = 0 if zero is None else _spread(zero, x, axis, block_size).astype(np.float32)
    return np.asarray((x.astype(np.float32) - shift) * widened(_spread(scale, x, axis, block_size)), scale.dtype)


@operator
def DynamicQuantizeLinear(g: Builder, x: Value) -> tuple[Value, ...]:
    return g.add_many(3, "dynamic_quantize", x)


@operator
def ConvInteger(
    g: Builder, x: Value, w: Value, x_zero: Value = "", w_zero: Value = "", *, group: int = 1, **window: Any
) -> Value:
    return g.add("integer_conv", x, w, "", x_zero, w_zero, groups=group, **Window(**window).of_convolution(g, x, w))


@operator
def QLinearConv(
    g: Builder,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    y_scale: Value,
    y_zero: Value,
    bias: Value = "",
    *,
    group: int = 1,
    **window: Any,
) -> Value:
    geometry = Window(**window).of_convolution(g, x, w)
    return g.add(
        "integer_conv", x, w, bias, x_zero, w_zero, x_scale, w_scale, y_scale, y_zero, groups=group, **geometry
    )


@operator
def MatMulInteger(g: Builder, a: Value, b: Value, a_zero: Value = "", b_zero: Value = "") -> Value:
    return g.add("integer_matmul", a, b, "", a_zero, b_zero)


@operator
def QLinearMatMul(
    g: Builder,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    y_scale: Value,
    y_zero: Value,
) -> Value:
    return g.add("integer_matmul", a, b, "", a_zero, b_zero, a_scale, b_scale, y_scale, y_zero)
