"""The log of choices and runs that PDKIT_VERBOSE=1 turns on. The ``pdkit`` command reads its lines back."""

import os
from collections.abc import Mapping
from typing import Any

from pdkit.attributes import Attributes
from pdkit.memory import MemoryDesc
from pdkit.post_ops import Binary, Depthwise, Eltwise, PostOp, PRelu, Sum

enabled = os.environ.get("PDKIT_VERBOSE", "0") not in ("", "0")


def log(*fields: object) -> None:
    """Send one comma-separated line to the ``pdkit`` logger, which prints it unless logging is set up otherwise."""
    import logging  # a tenth of the import time, and seldom needed

    logger = logging.getLogger("pdkit")
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)
    if not logger.hasHandlers():
        logger.addHandler(logging.StreamHandler())
    logger.info("%s", ",".join(map(str, ("pdkit_verbose", *fields))))


def attributes_field(attr: Attributes, bias: MemoryDesc | None) -> str:
    """A bias and attributes in the notation of oneDNN's log, extended where pdkit can say more."""
    second = next((entry for entry in attr.post_ops if isinstance(entry, Depthwise)), None)
    groups = {
        "bias": "" if bias is None else bias.dtype.name,
        "attr-scales": _quantization(attr.scales, second.scales if second else None),
        "attr-zero-points": _quantization(attr.zero_points, second.zero_points if second else None),
        "attr-post-ops": "+".join(":".join(map(str, _post_op(entry))) for entry in attr.post_ops),
        "extras": "+".join(attr.extras).replace(",", "_").replace(" ", "_"),
    }
    return " ".join(f"{name}:{text}" for name, text in groups.items() if text)


def _quantization(outer: Mapping[str, Any], depthwise: Mapping[str, Any] | None) -> str:
    table = {**outer, **{f"depthwise_{key}": value for key, value in (depthwise or {}).items()}}
    return "+".join(f"{key}:{int(value.per_channel)}" for key, value in table.items())


def _post_op(entry: PostOp) -> tuple[object, ...]:
    if isinstance(entry, Eltwise):
        return f"eltwise_{entry.name}", _number(entry.alpha), _number(entry.beta)
    if isinstance(entry, Sum):
        return "sum", _number(entry.scale), entry.zero_point
    if isinstance(entry, Binary | PRelu):
        operand = entry.operand
        mask = sum(1 << axis for axis, size in enumerate(operand.shape) if size != 1)
        if isinstance(entry, PRelu):
            return "prelu", mask
        layout = "channels_last" if operand.channels_last else "channels_first"
        return f"binary_{entry.name}", operand.dtype.name, mask, layout, _number(entry.scale), entry.zero_point
    types = entry.weights.dtype.name, "" if entry.bias is None else entry.bias.dtype.name
    stored = "" if entry.src_dtype is None else MemoryDesc((), entry.src_dtype).dtype.name
    return "depthwise", _joined(entry.weights.shape), _joined(entry.stride), _joined(entry.padding), *types, stored


def _number(value: float) -> str:
    return repr(value).removesuffix(".0").replace("e+", "e")  # a plus sign parts the post-ops


def _joined(value: Any, separators: str = "x/") -> str:
    """``((1, 2), 3)`` as ``1/2x3``."""
    if not isinstance(value, tuple):
        return str(value)
    return separators[0].join(_joined(item, separators[1:]) for item in value)
