"""Pre-ops: element-wise steps on a convolution's source, before its padding."""

import functools
from collections.abc import Sequence
from typing import Any

from pdkit._arrays.dtypes import FLOAT32, FLOAT64, FLOATS, name_of, real_for
from pdkit._arrays.intake import Array, serving
from pdkit._framework import dispatch
from pdkit._framework.epilogue import Epilogue
from pdkit._framework.layouts import allocate
from pdkit.attributes import Attributes, changed_attributes
from pdkit.errors import InvalidArgument, Unimplemented
from pdkit.memory import Dims, MemoryDesc, dense
from pdkit.post_ops import Binary, PostOp, PRelu


@functools.lru_cache(256)
def _as_post_ops(pre_ops: tuple[PostOp, ...]) -> Attributes:
    return Attributes(post_ops=pre_ops)


@functools.lru_cache(256)
def _without_pre_ops(attr: Attributes) -> Attributes:
    return changed_attributes(attr, pre_ops=())


def check_operand(shape: Dims, position: int) -> None:
    if any(size != 1 for size in shape[2:]):
        raise InvalidArgument(
            f"the operand of pre_ops[{position}] may vary only with the sample and the channel; "
            f"as (N, C, *spatial) its shape is {shape}"
        )


def pre_ops_epilogue(source: MemoryDesc, pre_ops: tuple[PostOp, ...]) -> Epilogue:
    """The pre-ops, checked, as an epilogue from the source to an array like it."""
    if name_of(source.dtype) not in FLOATS:
        raise InvalidArgument(f"pre_ops are for floating-point convolutions, and this one is {source.dtype}")
    for position, entry in enumerate(pre_ops):
        if isinstance(entry, Binary | PRelu):
            check_operand(entry.operand.shape, position)
    values = dense(source, dtype=real_for(source.dtype))
    return Epilogue(values, source, _as_post_ops(pre_ops), chain_name="pre_ops")


def applied(pre_ops: Epilogue, source: Array, operands: Sequence[Array]) -> Array:
    """A new array with the pre-ops applied, for an implementation that does not take them."""
    result = allocate(pre_ops.result)
    if result.device == "cpu":
        pre_ops.apply(source, result, operands)
    else:
        result[...] = source
        result = serving(result.device, "x").apply_post_ops(result, pre_ops.attr, operands)
    return result


def _would_decline_anyway(candidate: Any, chosen: Any) -> bool:
    """Whether a class that declined a problem with pre-ops is sure to decline it without them too."""
    if not dispatch.is_built_in(candidate) or chosen.source.dtype not in (FLOAT32, FLOAT64):
        return False
    return "pre_ops" in candidate.supports or (
        "depthwise" in candidate.supports and "depthwise" not in chosen.attr.features
    )


def create_with_or_without(kind: Any, problem: dict[str, Any]) -> Any:
    """The first descriptor that takes the problem with its pre-ops, or takes it once they have been applied."""
    implementation, plain = problem["implementation"], problem | {"attr": _without_pre_ops(problem["attr"])}
    try:
        fused = kind.create(**problem)
    except Unimplemented:
        return kind.create(**plain)
    if implementation is not None:
        return fused
    order = dispatch.candidates(kind, [fused.source.device])
    if all(_would_decline_anyway(each, fused) for each in order[: order.index(type(fused))]):
        return fused
    try:
        unfused = kind.create(**plain)
    except Unimplemented:
        return fused
    return unfused if order.index(type(unfused)) < order.index(type(fused)) else fused
