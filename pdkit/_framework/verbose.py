"""The log of choices and runs that PDKIT_VERBOSE=1 turns on. The ``pdkit`` command reads its lines back."""

import os

from pdkit.attributes import Attributes
from pdkit.memory import MemoryDesc
from pdkit.post_ops import Binary, Eltwise, PostOp, PRelu, Stage, Sum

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
    groups = {
        "bias": "" if bias is None else bias.dtype.name,
        "attr-scales": _quantization(attr, "scales"),
        "attr-zero-points": _quantization(attr, "zero_points"),
        "attr-pre-ops": _chain(attr.pre_ops),
        "attr-post-ops": _chain(attr.post_ops),
        "extras": "+".join(attr.extras).replace(",", "_").replace(" ", "_"),
    }
    return " ".join(f"{name}:{text}" for name, text in groups.items() if text)


def _quantization(attr: Attributes, name: str) -> str:
    table = dict(getattr(attr, name))
    for entry in attr.post_ops:
        if isinstance(entry, Stage):
            table.update({f"{entry.feature}_{key}": value for key, value in (getattr(entry, name) or {}).items()})
    return "+".join(f"{key}:{int(value.per_channel)}" for key, value in table.items())


def _chain(entries: tuple[PostOp, ...]) -> str:
    return "+".join(":".join(map(str, _post_op(entry))) for entry in entries)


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
    return entry.log_fields()


def _number(value: float) -> str:
    return repr(value).removesuffix(".0").replace("e+", "e")  # a plus sign parts the post-ops
