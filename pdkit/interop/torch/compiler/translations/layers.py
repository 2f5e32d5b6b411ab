"""Products, norms and reductions."""

import math
from typing import Any

import numpy as np
import torch

from pdkit.interop.torch.compiler.builder import Builder, Value, require
from pdkit.interop.torch.compiler.translations.shapes import transpose_matrices
from pdkit.interop.torch.compiler.translations.table import translates

# Attention with more scores than this is quicker in PyTorch, which keeps them in cache.
MOST_SCORES = 1 << 21


@translates("linear")
def linear(b: Builder, input: Value, weight: Value, bias: Value | None = None) -> str:
    return b.add("matmul", input, b.add("transpose", weight), bias)


@translates("matmul")
def matmul(b: Builder, input: Value, other: Value) -> str:
    return b.add("matmul", input, other)


@translates("mm bmm")
def mm(b: Builder, input: Value, mat2: Value) -> str:
    return matmul(b, input, mat2)


@translates("addmm baddbmm")
def addmm(b: Builder, input: Value, mat1: Value, mat2: Value, *, beta: float = 1, alpha: float = 1) -> str:
    require(beta == 1 and alpha == 1)
    return b.add("matmul", mat1, mat2, input) if input.rank == 1 else b.binary("add", matmul(b, mat1, mat2), input)


@translates("scaled_dot_product_attention")
def attention(
    b: Builder,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> str:
    """PyTorch's own kernel skips masked scores, gives 0 for a row of them, and never stores or rounds any."""
    require(attn_mask is None and not (dropout_p or is_causal or enable_gqa) and b.result.element_size() > 2)
    require(math.prod(b.shape[:-1]) * key.shape[-2] <= MOST_SCORES)
    scores = b.add("matmul", query, transpose_matrices(b, key))
    factor = b.constant(int(query.shape[-1]) ** -0.5 if scale is None else float(scale))
    return b.add("matmul", b.add("softmax", b.binary("mul", scores, factor), axis=-1), value)


@translates("batch_norm")
def batch_norm(
    b: Builder,
    input: Value,
    running_mean: Value | None,
    running_var: Value | None,
    weight: Value | None = None,
    bias: Value | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> str:
    require(not training)
    channels = int(input.shape[1])
    terms = weight or b.constant(np.ones(channels)), bias or b.constant(np.zeros(channels))
    return b.add("batch_norm", input, *terms, running_mean, running_var, eps=eps)


@translates("instance_norm")
def instance_norm(
    b: Builder,
    input: Value,
    running_mean: Value | None = None,
    running_var: Value | None = None,
    weight: Value | None = None,
    bias: Value | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> str:
    if not use_input_stats:
        return batch_norm(b, input, running_mean, running_var, weight, bias, eps=eps)
    require(running_mean is None and running_var is None)  # or else they are updated
    return b.add("group_norm", input, weight, bias, eps=eps)


@translates("group_norm")
def group_norm(
    b: Builder, input: Value, num_groups: int, weight: Value | None = None, bias: Value | None = None, eps: float = 1e-5
) -> str:
    return b.add("group_norm", input, weight, bias, groups=num_groups, eps=eps)


@translates("layer_norm")
def layer_norm(
    b: Builder,
    input: Value,
    normalized_shape: Any,
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
) -> str:
    return b.add("layer_norm", input, weight, bias, axes=_last_axes(normalized_shape), eps=eps)


@translates("rms_norm")
def rms_norm(
    b: Builder, input: Value, normalized_shape: Any, weight: Value | None = None, eps: float | None = None
) -> str:
    if eps is None:
        require(b.result.element_size() > 2)  # releases of PyTorch differ in the default for 16 bits
        eps = torch.finfo(b.result.dtype).eps
    return b.add("layer_norm", input, weight, axes=_last_axes(normalized_shape), eps=eps, rms=True)


def _last_axes(shape: Any) -> tuple[int, ...]:
    return tuple(range(-len(shape), 0)) if isinstance(shape, tuple | list) else (-1,)


def _length(b: Builder, x: Value, axes: tuple[int, ...]) -> str:
    require(b.result.element_size() > 2)  # the squares would overflow, or lose too much
    return b.unary("sqrt", b.add("reduce", b.unary("square", x), name="sum", axes=axes, keepdims=True))


@translates("_weight_norm")
def weight_norm(b: Builder, v: Value, g: Value, dim: int = 0) -> str:
    require(dim >= 0)
    others = tuple(axis for axis in range(v.rank) if axis != dim)
    return b.binary("mul", v, b.binary("div", g, _length(b, v, others)))


@translates("normalize")
def normalize(b: Builder, input: Value, p: float = 2.0, dim: Any = 1, eps: float = 1e-12, out: None = None) -> str:
    require(p == 2 and out is None)
    return b.binary("div", input, b.unary("clip", _length(b, input, _axes(input, dim)), alpha=eps))


def _axes(x: Value, dim: Any) -> tuple[int, ...]:
    """None, or no axis at all, means every one."""
    require(x.rank)
    listed = dim if isinstance(dim, tuple | list) else () if dim is None else (dim,)
    return tuple(sorted(int(axis) % x.rank for axis in listed or range(x.rank)))


def _reduction(names: str, function: str) -> None:
    @translates(names)
    def translation(b: Builder, input: Value, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> str:
        return b.add("reduce", input, name=function, axes=_axes(input, dim), keepdims=keepdim)


def _softmax(names: str, log: bool) -> None:
    @translates(names)
    def translation(b: Builder, input: Value, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> str:
        require(dim is not None and input.rank)
        return b.add("softmax", input, axis=dim, log=log)


_reduction("sum", "sum")
_reduction("mean", "mean")
_reduction("amax", "max")
_reduction("amin", "min")
_softmax("softmax", log=False)
_softmax("log_softmax", log=True)
