"""Turns links into post-ops, as far as the shapes and types allow."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOAT32, FLOAT64, FLOATS, STORED, DType, name_of, real_for
from pdkit._arrays.intake import Array
from pdkit._graph.kinds.arithmetic import batch_norm_terms, per_channel
from pdkit._graph.kinds.integers import along
from pdkit._graph.lowering.grids import Grid, line_between
from pdkit._graph.recorder import Recorder
from pdkit._graph.rewrites.quantized import is_usable_scale
from pdkit.memory import Dims
from pdkit.post_ops import ELTWISE, Binary, Eltwise, PostOp, PRelu, Sum

# Entries are immutable, and making one takes microseconds of checks.
_eltwise = functools.lru_cache(1024)(Eltwise)
_binary = functools.lru_cache(256)(Binary)
_sum = functools.lru_cache(256)(Sum)
_PRELU = PRelu()
_QUANTIZED = (*BYTES, "uint16", "int16")


class Link(NamedTuple):
    """An element-wise node, with the names and arrays of its inputs after the first."""

    kind: str
    attributes: dict[str, Any]
    names: Sequence[str]
    arrays: Sequence[Any]


class Entries(NamedTuple):
    """What one link becomes, and the type of its result. ``rounds`` if only storing in that type gives the result."""

    post_ops: Sequence[PostOp]
    operands: Sequence[Array]
    dtype: DType
    rounds: bool = False


class Chain(NamedTuple):
    """The links that fit, and the ``rest``, which must follow as a step of their own."""

    post_ops: tuple[PostOp, ...]
    operands: list[Array]
    dtype: DType
    rest: Sequence[Link]


def fit(recorder: Recorder, links: Sequence[Link], shape: Dims, dtype: DType, is_estimate: bool = False) -> Chain:
    """The post-ops for values of this shape and type. The last bit of one that ``is_estimate`` means nothing."""
    post_ops: list[PostOp] = []
    operands: list[Array] = []
    done = 0
    while done < len(links):
        link, count = links[done], 2
        entries = _pair(recorder, link, links[done + 1], dtype, is_estimate) if done + 1 < len(links) else None
        if entries is None and is_estimate and link.kind == "quantize":
            entries, count = _quantize_estimate(recorder, link, dtype), 1
        if entries is None:
            entries, count = _TRANSLATIONS[link.kind](recorder, link, len(shape), dtype), 1
        if entries is None or not all(broadcasts_to(operand.shape, shape) for operand in entries.operands):
            break
        post_ops += entries.post_ops
        operands += entries.operands
        dtype, done = entries.dtype, done + count
        if entries.rounds:
            break
    return Chain(tuple(post_ops), operands, dtype, links[done:])


def summing(chain: Chain, addend: Array) -> Chain | None:
    """The chain with a ``Sum`` in place of the entry that adds this operand, if it has one."""
    readers = [(place, entry) for place, entry in enumerate(chain.post_ops) if isinstance(entry, Binary | PRelu)]
    for index, (place, entry) in enumerate(readers):
        if chain.operands[index] is addend and isinstance(entry, Binary) and entry.name == "add":
            post_ops = *chain.post_ops[:place], _sum(entry.scale, entry.zero_point), *chain.post_ops[place + 1 :]
            return chain._replace(post_ops=post_ops, operands=chain.operands[:index] + chain.operands[index + 1 :])
    return None


def broadcasts_to(small: Dims, shape: Dims) -> bool:
    if small == shape:
        return True
    aligned = zip(small[::-1], shape[::-1], strict=False)
    return len(small) <= len(shape) and all(size in (1, full) for size, full in aligned)


def constant_number(recorder: Recorder, link: Link, position: int, rank: int) -> Any:
    """One of a link's arrays as a Python number, if it is a finite constant that adds no axis. 0 if it is left out."""
    array = link.arrays[position] if position < len(link.arrays) else None
    if array is None:
        return 0
    if array.size != 1 or array.ndim > rank or not recorder.is_constant(link.names[position]):
        return None
    number = array.item()
    return number if math.isfinite(number) else None


def _unary(recorder: Recorder, link: Link, rank: int, dtype: DType) -> Entries | None:
    name, alpha, beta = link.attributes["name"], link.attributes.get("alpha"), link.attributes.get("beta")
    name, alpha, beta = {"neg": ("pow", -1, 1), "reciprocal": ("pow", 1, -1)}.get(name, (name, alpha, beta))
    if name_of(dtype) not in FLOATS or name not in ELTWISE or alpha != alpha or beta != beta:
        return None
    if name == "clip" and alpha is not None and beta is not None and beta < alpha:
        return None
    return Entries((_eltwise(name, alpha, beta),), (), dtype)


def _binary_link(recorder: Recorder, link: Link, rank: int, dtype: DType) -> Entries | None:
    name, (operand,) = link.attributes["name"], link.arrays
    if name_of(dtype) not in FLOATS:
        return None
    if "scale" in link.attributes:
        entry = _binary(name, scale=link.attributes["scale"], zero_point=link.attributes["zero"])
        return Entries((entry,), (operand,), dtype)
    number = constant_number(recorder, link, 0, rank)
    if number is not None and name in ("add", "sub", "mul", "pow", "prelu"):
        forms = {"add": ("linear", 1, number), "sub": ("linear", 1, -number), "mul": ("linear", number, -0.0)}
        form = forms.get(name) or (("pow", 1, number) if name == "pow" else ("relu", number, 0))
        return Entries((_eltwise(*form),), (), dtype)
    if name == "pow" or operand.dtype != dtype:
        return None
    return Entries((_PRELU if name == "prelu" else _binary(name),), (operand,), dtype)


def _batch_norm(recorder: Recorder, link: Link, rank: int, dtype: DType) -> Entries | None:
    if name_of(dtype) not in FLOATS or rank < 2 or any(map(recorder.is_data, link.names)):
        return None
    weight, bias, mean, variance = link.arrays
    terms = batch_norm_terms(weight, bias, mean, variance, link.attributes.get("eps", 1e-5))
    operands = [per_channel(term, rank).astype(real_for(dtype)) for term in terms]
    return Entries((_binary("mul"), _binary("add")), operands, dtype)


def _cast(recorder: Recorder, link: Link, rank: int, dtype: DType) -> Entries | None:
    wanted = np.dtype(link.attributes["dtype"])
    if (
        name_of(wanted) not in FLOATS
        or name_of(dtype) not in STORED
        or (FLOAT64 in (wanted, dtype) and wanted != dtype)
    ):
        return None
    return Entries((), (), wanted, rounds=wanted not in (dtype, FLOAT32))


def quantized_type(link: Link) -> DType:
    zero = link.arrays[1] if len(link.arrays) > 1 else None
    return np.dtype(link.attributes.get("dtype") or np.uint8) if zero is None else np.dtype(zero.dtype)


def _parameters(link: Link, rank: int) -> list[Array] | None:
    """A link's scale, and its zero point if it has one, as operands."""
    arrays = [array for array in link.arrays if array is not None]
    if any(name_of(array.dtype) not in STORED or not array.flags.c_contiguous for array in arrays):
        return None
    return [along(array, link.attributes.get("axis", 1), rank) for array in arrays] if rank else None


def _quantize(recorder: Recorder, link: Link, rank: int, dtype: DType) -> Entries | None:
    operands, wanted = _parameters(link, rank), quantized_type(link)
    if operands is None or name_of(dtype) not in FLOATS or name_of(wanted) not in _QUANTIZED:
        return None
    post_ops = (_binary("div"), _eltwise("round"), _binary("add"))
    return Entries(post_ops if len(operands) == 2 else post_ops[:1], operands, wanted, rounds=True)


def _dequantize(recorder: Recorder, link: Link, rank: int, dtype: DType) -> Entries | None:
    operands = _parameters(link, rank)
    if operands is None or name_of(dtype) not in (*_QUANTIZED, "int32") or operands[0].dtype == FLOAT64:
        return None
    return Entries((_binary("sub"), _binary("mul"))[-len(operands) :], operands[::-1], operands[0].dtype)


def _grid(recorder: Recorder, link: Link, dtype: DType) -> Grid | None:
    """The parameters of a link to or from integers of this type, if they are single constants."""
    scale, zero = constant_number(recorder, link, 0, 1), constant_number(recorder, link, 1, 1)
    is_usable = scale and zero is not None and link.arrays[0].dtype == FLOAT32 and name_of(dtype) in _QUANTIZED
    return Grid(scale, zero, dtype) if is_usable else None


def _quantize_estimate(recorder: Recorder, link: Link, dtype: DType) -> Entries | None:
    grid = _grid(recorder, link, quantized_type(link))
    if grid is None or dtype != FLOAT32 or not is_usable_scale(link.arrays[0]):
        return None
    post_ops = [_eltwise("linear", 1 / grid.scale, grid.zero)]
    if grid.zero % 2:  # adding it first would send ties the other way
        post_ops = [_eltwise("linear", 1 / grid.scale, 0), _eltwise("round"), _eltwise("linear", 1, grid.zero)]
    return Entries(post_ops, (), grid.dtype, rounds=True)


def _pair(recorder: Recorder, first: Link, second: Link, dtype: DType, is_estimate: bool) -> Entries | None:
    """Fewer post-ops for quantising and dequantising, or the reverse, than the two need apart."""
    kinds = first.kind, second.kind
    if kinds == ("dequantize", "quantize") and name_of(dtype) in BYTES:
        old, new = _grid(recorder, first, dtype), _grid(recorder, second, quantized_type(second))
        line = old and new and line_between(old, new)
        return Entries((_eltwise("linear", *line),), (), quantized_type(second), rounds=True) if line else None
    if kinds != ("quantize", "dequantize") or first.names != second.names or dtype != FLOAT32:
        return None
    if (grid := _grid(recorder, first, quantized_type(first))) is None:
        return None
    limits = np.iinfo(grid.dtype)
    clip = _eltwise("clip", limits.min - grid.zero, limits.max - grid.zero)
    rounding = clip, _eltwise("round"), _eltwise("linear", grid.scale, 0)
    if is_estimate and is_usable_scale(first.arrays[0]):  # dividing takes ten times as long
        return Entries((_eltwise("linear", 1 / grid.scale, 0), *rounding), (), dtype)
    return Entries((_binary("div"), *rounding), (first.arrays[0].reshape(()),), dtype)


_TRANSLATIONS: dict[str, Callable[[Recorder, Link, int, DType], Entries | None]] = {
    "unary": _unary,
    "binary": _binary_link,
    "batch_norm": _batch_norm,
    "cast": _cast,
    "quantize": _quantize,
    "dequantize": _dequantize,
}
