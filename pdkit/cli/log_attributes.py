"""The attributes field of a log line: scales, zero points, pre-ops and post-ops."""

import dataclasses
import re
from typing import Any

from pdkit.attributes import Scale, ZeroPoint
from pdkit.cli.layers import Inexpressible, type_named
from pdkit.errors import InvalidArgument
from pdkit.memory import MemoryDesc
from pdkit.post_ops import BINARY, ELTWISE, Binary, Eltwise, PostOp, PRelu, Sum
from pdkit.primitives.convolution.depthwise_entry import Depthwise
from pdkit.testing.case import Case, changed, dense_desc, window_shape, with_attributes, with_post_ops

_TABLES = {"attr-scales": ("scales", Scale), "attr-zero-points": ("zero_points", ZeroPoint)}
_ARGUMENTS = {"src0": "src", "wei": "weights", "attr_post_op_dw_wei": "depthwise_weights"}
_KNOWN_ARGUMENTS = "src", "weights", "dst", "depthwise_src", "depthwise_weights"
# pdkit needs no such request: any call may bring scratch memory, and every result is repeatable.
_IRRELEVANT = "attr-scratchpad", "attr-deterministic"
_STRIDES = re.compile(r"[-0-9*]+(x[-0-9*]+)+")
_PLUS = re.compile(r"\+(?![0-9])")  # not that of an exponent


def apply(case: Case, field: str, notes: list[str], fused: dict[str, str | None] | None = None) -> Case:
    """The case with a line's attributes. ``fused`` has the types of oneDNN's tensors for a depthwise post-op."""
    groups = {name: text for name, _, text in (group.partition(":") for group in field.split())}
    if "bias" in groups:
        case = dataclasses.replace(case, bias=type_named(groups.pop("bias")))
    chain = post_ops(case, groups.pop("attr-post-ops", ""), notes, fused or {})
    if "attr-pre-ops" in groups:  # only pdkit's own log has these
        case = changed(with_attributes(case, pre_ops=post_ops(case, groups.pop("attr-pre-ops"), notes, {})))
    for name, text in groups.items():
        if name in _TABLES:
            attribute, kind = _TABLES[name]
            table = {key: kind(each) for key, each in _per_channel(text, bool(fused), notes).items()}
            inner = {key.removeprefix("depthwise_"): table.pop(key) for key in list(table) if "depthwise_" in key}
            changes: dict[str, Any] = {attribute: inner or None}
            chain = [dataclasses.replace(op, **changes) if isinstance(op, Depthwise) else op for op in chain]
            case = with_attributes(case, **{attribute: table})
        elif name not in _IRRELEVANT:
            notes.append(f"left out {':'.join(filter(None, (name, text)))[:60]}")
    return with_post_ops(case, chain)


def _per_channel(text: str, fused: bool, notes: list[str]) -> dict[str, bool]:
    # Before a depthwise post-op, oneDNN's dst is the intermediate result, and pdkit's is the final one.
    names = _ARGUMENTS | ({"dst": "depthwise_src", "attr_post_op_dw_dst": "dst"} if fused else {})
    table = {}
    for item in text.split("+"):
        name, mask, _, groups, *_ = *item.split(":"), "", "", ""
        if names.get(name, name) in _KNOWN_ARGUMENTS and not groups:
            table[names.get(name, name)] = _whole(mask or "0", item) != 0
        else:
            notes.append(f"left out the quantisation {item[:60]}")
    return table


def post_ops(case: Case, text: str, notes: list[str], fused: dict[str, str | None]) -> list[PostOp]:
    """A chain whose operands say only which axes they vary along."""
    chain: list[PostOp] = []
    for item in filter(None, _PLUS.split(text)):
        try:
            entry = _post_op(case, item, notes, fused)
        except Inexpressible as reason:
            notes.append(f"left out the post-op {item[:60]}: {reason}")
        else:
            chain.append(entry)
    return chain


def _post_op(case: Case, item: str, notes: list[str], fused: dict[str, str | None]) -> PostOp:
    name, *given = item.split(":")
    kind, _, algorithm = name.removesuffix("_use_dst_for_bwd").partition("_")
    values = [*given, *[""] * 6]
    if name in ELTWISE:
        return Eltwise(name, *(_real(value, item) for value in given[:2]))
    if kind == "eltwise" and algorithm in ELTWISE:  # oneDNN leaves out zeros, and has no other defaults
        return Eltwise(algorithm, *(_real(value or "0", item) for value in values[:2]))
    if name == "sum":
        if values[2] and type_named(values[2]) != case.dtypes[0 if case.direction == "backward_data" else 2]:
            notes.append(f"sum reads the result in its own type, not as {values[2]}")
        return Sum(_real(values[0] or "1", item), _whole(values[1] or "0", item))
    if name == "prelu":
        return PRelu(_operand(case, "f32", _whole(values[0] or "0", item), ""))
    if kind == "binary" and algorithm in BINARY:
        if _STRIDES.fullmatch(values[3]):  # from oneDNN 3.12 on. pdkit's own log has a scale there
            notes.append("a dense operand stands in for a view with gaps")
            del values[3]
        dtype, mask, layout, scale, zero_point = values[:5]
        operand = _operand(case, dtype or "f32", _whole(mask or "0", item), layout)
        return Binary(algorithm, operand, scale=_real(scale or "1", item), zero_point=_whole(zero_point or "0", item))
    if name == "dw" and fused:
        return _onednn_depthwise(case, values[0], fused)
    if name == "depthwise":
        return _pdkit_depthwise(item, *values[:6])
    raise Inexpressible("pdkit has none of that name")


def _operand(case: Case, dtype: str, mask: int, layout: str) -> MemoryDesc:
    shape = tuple(1 + (mask >> axis & 1) for axis in range(len(case.src)))
    last = case.channels_last[1] if layout in ("", "any") else is_channels_last(layout)
    return dense_desc(shape, type_named(dtype), last)


def is_channels_last(layout: str) -> bool:
    """Blocked layouts count too: they also keep neighbouring channels together."""
    return layout not in ("channels_first", "abc", "abcd", "abcde")


def _onednn_depthwise(case: Case, geometry: str, fused: dict[str, str | None]) -> Depthwise:
    found = re.fullmatch(r"k([0-9]{1,9})s([1-9][0-9]{0,8})p([0-9]{1,9})", geometry)
    if not found:
        raise InvalidArgument(f"post-op dw: expected sizes such as k3s2p1, not {geometry[:30]!r}")
    (taps, stride, before), sizes = map(int, found.groups()), window_shape(case)[2:]
    padding = tuple((before, (-(-size // stride) - 1) * stride + taps - size - before) for size in sizes)
    weights, bias = dense_desc((1, 1, *[taps] * len(sizes)), fused.get("wei") or "float32"), fused.get("bia")
    return Depthwise(
        weights, dense_desc((1,), bias) if bias else None, stride=stride, padding=padding, src_dtype=fused.get("src")
    )


def _pdkit_depthwise(item: str, shape: str, stride: str, padding: str, weights: str, bias: str, src: str) -> Depthwise:
    def nested(text: str, separators: str = "x/") -> Any:
        if not any(separator in text for separator in separators):
            return _whole(text, item)
        return tuple(nested(part, separators[1:]) for part in text.split(separators[0]))

    return Depthwise(
        dense_desc(tuple(_whole(size, item) for size in shape.split("x")), type_named(weights)),
        dense_desc((1,), type_named(bias)) if bias else None,
        stride=nested(stride),
        padding=padding if padding in ("same", "valid") else nested(padding),
        src_dtype=type_named(src) if src else None,
    )


def _real(text: str, item: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InvalidArgument(f"attribute {item[:60]!r}: {text[:20]!r} is not a number") from None


def _whole(text: str, item: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,12}", text):
        raise InvalidArgument(f"attribute {item[:60]!r}: {text[:20]!r} is not a whole number")
    return int(text)
