"""Changes that turn one case into another, and the variations that suit any primitive."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from pdkit.attributes import Scale, ZeroPoint
from pdkit.memory import MemoryDesc
from pdkit.post_ops import BINARY, ELTWISE, Binary, Eltwise, PostOp, PRelu, Sum
from pdkit.testing.case import AnyCase, changed, dense_desc, with_attributes, with_post_ops
from pdkit.testing.compare import COMPARISONS

# It gives None for a case that it does not suit.
Change = Callable[[Any], Any]
Variations = Iterator[tuple[str, Change]]

_ELTWISE_PARAMETERS = {"relu": (0.1,), "linear": (0.7, -0.2), "clip": (-0.5, 1), "clip_v2": (0, 6), "pow": (0.5, 2)}


def in_turn(*changes: Change) -> Change:
    def change(case: Any) -> Any:
        for each in changes:
            case = case and each(case)
        return case

    return change


def only_if(suits: Callable[[Any], object]) -> Change:
    return lambda case: case if suits(case) else None


def setting(**fields: Any) -> Change:
    return lambda case: changed(case, **fields)


def storing(result: str) -> Change:
    return lambda case: case._stored_as(result)


def quantized(name: str, **per_channel: bool) -> Change:
    """Give a case "scales" or "zero_points" with these keys."""
    kind = Scale if name == "scales" else ZeroPoint
    return lambda case: with_attributes(case, **{name: {key: kind(each) for key, each in per_channel.items()}})


def appending(make: Callable[[Any], list[PostOp]]) -> Change:
    return lambda case: with_post_ops(case, [*case.attr.post_ops, *make(case)])


def operand(case: AnyCase, axes: tuple[int, ...] | None, dtype: str = "float32") -> MemoryDesc:
    """An operand that varies along these axes, or else along all. Its sizes are fitted when it joins a chain."""
    rank = len(case._sums_shape())
    shape = tuple(2 if axes is None or axis in axes or axis - rank in axes else 1 for axis in range(rank))
    return dense_desc(shape, dtype, case._has_channels_last())


with_residual = appending(lambda case: [Binary("add", operand(case, None)), Eltwise("relu")])
with_sum = appending(lambda case: [Sum(0.5), Eltwise("relu")])


def usually_quantized(dtype: str, supports: Collection[str]) -> Change:
    """What a layer of an 8-bit network has, as far as it is supported."""
    changes = [quantized("zero_points", src=False)] * ("zero_points" in supports)
    if "scales" in supports:
        changes += [quantized("scales", src=False, weights=True, dst=False), storing(dtype)]
    return in_turn(*changes)


def quantization_variations(supports: Collection[str]) -> Variations:
    for name in sorted({"scales", "zero_points"}.intersection(supports)):
        for key in ("src", "weights", "dst"):
            yield f"{name} of {key}", quantized(name, **{key: False})
            if (name, key) != ("scales", "src"):
                yield f"{name} of {key} per channel", quantized(name, **{key: True})
    if "zero_points" in supports:
        every = quantized("zero_points", src=False, weights=False, dst=False)
        yield "all zero_points", every
        yield "all zero_points, packed", in_turn(every, setting(call="packed"))


def post_op_variations(thorough: bool) -> Variations:
    yield "relu", _with_eltwise(Eltwise("relu"))
    yield "sum, relu", with_sum
    yield "residual", with_residual
    yield "prelu", appending(lambda case: [PRelu(operand(case, (1,)))])
    if not thorough:
        return
    yield "sum with a zero point", in_turn(storing("int8"), appending(lambda case: [Sum(0.25, 3)]))
    yield "8-bit residual", appending(lambda c: [Binary("add", operand(c, None, "uint8"), scale=0.01, zero_point=99)])
    for axes in (), (0,), (-1,), (0, 1):
        yield f"operand along axes {axes}", _with_operand("mul", axes)
    for name in BINARY:
        # Only rounded values are ever equal, and only ties tell "ge" from "gt".
        if name in COMPARISONS:
            yield f"binary {name}", in_turn(_with_eltwise(Eltwise("round")), _with_operand(name, (1, -1)))
        else:
            yield f"binary {name}", _with_operand(name, (1,))
    for name in ELTWISE:
        yield f"eltwise {name}", _with_eltwise(Eltwise(name, *_ELTWISE_PARAMETERS.get(name, ())))


def _with_operand(name: str, axes: tuple[int, ...]) -> Change:
    return appending(lambda case: [Binary(name, operand(case, axes))])


def _with_eltwise(entry: Eltwise) -> Change:
    return appending(lambda case: [entry])
