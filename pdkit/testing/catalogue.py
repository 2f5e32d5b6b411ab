"""The cases for one implementation, from the types and attributes that it declares.

Each kind of arithmetic meets every geometry. Each variation on it meets the first few that the implementation accepts,
so one that takes only a narrow family of shapes is still tried in every way.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pdkit._arrays.dtypes import BYTES, FLOATS, type_names
from pdkit.attributes import Scale, ZeroPoint
from pdkit.memory import MemoryDesc
from pdkit.post_ops import BINARY, ELTWISE, Binary, Eltwise, PostOp, PRelu, Sum
from pdkit.primitives.convolution.depthwise_entry import Depthwise
from pdkit.testing.case import HAS_BFLOAT16, Case, changed, dense_desc, with_attributes, with_post_ops
from pdkit.testing.compare import COMPARISONS
from pdkit.testing.geometries import GEOMETRIES, TYPICAL
from pdkit.testing.outcome import declines

Change = Callable[[Case], Case]
_GEOMETRIES_PER_VARIATION = 4
# Pixels added along each axis, so that most of an image lies outside the Winograd tiles that hold a NaN.
_ROOM_FOR_TILES = 16
_ELTWISE_PARAMETERS = {"relu": (0.1,), "linear": (0.7, -0.2), "clip": (-0.5, 1), "clip_v2": (0, 6), "pow": (0.5, 2)}


class Topic(NamedTuple):
    """Cases that try one thing. Once ``enough`` have been accepted, the rest are not needed."""

    name: str
    cases: Callable[[], Iterator[Case]]
    enough: int | None = None


def topics(implementation: Any) -> Iterator[Topic]:
    declared = [name for name in type_names(tuple(implementation.dtypes)) if name != "bfloat16" or HAS_BFLOAT16]
    families = [[name for name in family if name in declared] for family in (FLOATS, BYTES)]
    supports = set(implementation.supports)
    if implementation.direction == "backward_weights":
        families, supports = families[:1], supports & {"winograd"}
    for types in filter(None, families):
        weights = types[-1] if types[0] in BYTES else types[0]
        start = _both(_setting(direction=implementation.direction), _typed(types[0], weights))
        for kind, base in _kinds(implementation.direction, types[0], supports):
            base, prefix = _both(start, base), f"{types[0]} {kind}".strip()
            yield Topic(f"{prefix} geometries", functools.partial(map, base, GEOMETRIES))
            usable = functools.cache(functools.partial(_accepted, implementation, base))
            for name, change in _variations(implementation.direction, types, supports, kind):
                yield Topic(f"{prefix} {name}", functools.partial(_varied, usable, change), _GEOMETRIES_PER_VARIATION)


def _accepted(implementation: type, base: Change) -> list[Case]:
    """The geometries worth varying. If it takes none as they are, a variation may be what it needs."""
    cases = list(map(base, GEOMETRIES))
    return [case for case in cases if not declines(implementation, case)] or cases[:TYPICAL]


def _varied(cases: Callable[[], list[Case]], change: Change) -> Iterator[Case]:
    return map(change, cases())


def _both(first: Change, second: Change) -> Change:
    return lambda case: second(first(case))


def _setting(**fields: Any) -> Change:
    return lambda case: changed(case, **fields)


def _enlarged(case: Case) -> Case:
    return changed(case, src=(*case.src[:2], *(size + _ROOM_FOR_TILES for size in case.src[2:])))


def _typed(source: str, weights: str) -> Change:
    def change(case: Case) -> Case:
        result = (case.dtypes[0 if case.direction == "backward_data" else 2]) if case.attr.scales else "int32"
        return _storing(result if source in BYTES else source)(
            dataclasses.replace(case, dtypes=(source, weights, source))
        )

    return change


def _storing(result: str) -> Change:
    """Change the type of what the direction writes."""

    def change(case: Case) -> Case:
        types = list(case.dtypes)
        types[("backward_data", "backward_weights", "forward").index(case.direction)] = result
        return dataclasses.replace(case, dtypes=(types[0], types[1], types[2]))

    return change


def _quantized(name: str, **per_channel: bool) -> Change:
    kind = Scale if name == "scales" else ZeroPoint
    return lambda case: with_attributes(case, **{name: {key: kind(each) for key, each in per_channel.items()}})


def _appending(make: Callable[[Case], list[PostOp]]) -> Change:
    return lambda case: with_post_ops(case, [*case.attr.post_ops, *make(case)])


def _operand(case: Case, axes: tuple[int, ...] | None, dtype: str = "float32") -> MemoryDesc:
    """An operand that varies along these axes, or else along all."""
    rank = len(case.src)
    shape = tuple(2 if axes is None or axis in axes or axis - rank in axes else 1 for axis in range(rank))
    return dense_desc(shape, dtype, case.channels_last[1])


def _depthwise(taps: int, stride: int, supports: set[str]) -> Change:
    def change(case: Case) -> Case:
        source, chain = case.dtypes[0], [op for op in case.attr.post_ops if not isinstance(op, Depthwise)]
        quantized = source in BYTES and "scales" in supports
        entry = Depthwise(
            dense_desc((1, 1, *[taps] * (len(case.src) - 2)), "int8" if source in BYTES else source),
            dense_desc((1,), "float32"),
            stride=stride,
            padding="same",
            scales={"src": Scale(), "weights": Scale(per_channel=True)} if quantized else None,
            zero_points={"src": ZeroPoint()} if quantized and "zero_points" in supports else None,
            src_dtype=source if source in BYTES else None,
        )
        return with_post_ops(case, [*chain, entry])

    return change


def _kinds(direction: str, dtype: str, supports: set[str]) -> Iterator[tuple[str, Change]]:
    """The settings under which an implementation may do quite different work, or any at all."""
    yield "", _setting()
    usual = _setting()
    if dtype in BYTES and "zero_points" in supports:
        usual = _quantized("zero_points", src=False)
    if dtype in BYTES and "scales" in supports:
        usual = _both(usual, _both(_quantized("scales", src=False, weights=True, dst=False), _storing(dtype)))
    if dtype in BYTES and supports & {"scales", "zero_points"}:
        yield "quantized", _both(usual, _setting(bias="float32"))
    if "depthwise" in supports and direction == "forward":
        yield "depthwise", _both(usual, _depthwise(3, 1, supports))
    if "winograd" in supports and dtype in FLOATS:
        yield "winograd", _setting(algorithm="winograd")


def _variations(direction: str, types: list[str], supports: set[str], kind: str) -> Iterator[tuple[str, Change]]:
    integer, has_weights = types[0] in BYTES, direction != "backward_weights"
    yield "bias", _setting(bias="int32" if integer else types[0])
    yield "mixed layouts", lambda case: changed(case, channels_last=(case.channels_last[0], not case.channels_last[0]))
    for call in ("views", "threads", *["nan"] * (not integer), *["packed", "resized"] * has_weights):
        yield call, _setting(call=call)
    if not integer:
        yield "nan in a large image", _both(_enlarged, _setting(call="nan"))
    for source, weights in [(a, b) for a in types for b in types if integer or a == b != types[0]]:
        yield f"{source} by {weights}" if integer else f"as {source}", _typed(source, weights)
    results = ["float32", "float16", *["bfloat16"] * HAS_BFLOAT16, *["uint8", "int8", "int16"] * has_weights]
    for result in results:
        if result != types[0] or integer:
            yield f"stored as {result}", _storing(result)
    if kind == "depthwise":
        yield "5 taps at stride 2", _depthwise(5, 2, supports)
    if kind == "quantized":
        yield from _quantization_variations(supports)
    if "post_ops" in supports and (kind or not integer or not supports & {"scales", "zero_points"}):
        yield from _post_op_variations(thorough=kind in ("", "quantized"))


def _quantization_variations(supports: set[str]) -> Iterator[tuple[str, Change]]:
    for name in sorted(supports & {"scales", "zero_points"}):
        for key in ("src", "weights", "dst"):
            yield f"{name} of {key}", _quantized(name, **{key: False})
            if (name, key) != ("scales", "src"):
                yield f"{name} of {key} per channel", _quantized(name, **{key: True})
    if "zero_points" in supports:
        every = _quantized("zero_points", src=False, weights=False, dst=False)
        yield "all zero_points", every
        yield "all zero_points, packed", _both(every, _setting(call="packed"))


def _post_op_variations(thorough: bool) -> Iterator[tuple[str, Change]]:
    relu = Eltwise("relu")
    yield "relu", _appending(lambda case: [relu])
    yield "sum, relu", _appending(lambda case: [Sum(0.5), relu])
    yield "residual", _appending(lambda case: [Binary("add", _operand(case, None)), relu])
    yield "prelu", _appending(lambda case: [PRelu(_operand(case, (1,)))])
    if not thorough:
        return
    yield "sum with a zero point", _both(_storing("int8"), _appending(lambda case: [Sum(0.25, 3)]))
    yield "8-bit residual", _appending(lambda c: [Binary("add", _operand(c, None, "uint8"), scale=0.01, zero_point=99)])
    for axes in (), (0,), (-1,), (0, 1):
        yield f"operand along axes {axes}", _with_operand("mul", axes)
    for name in BINARY:
        # Only rounded values are ever equal, and only ties tell "ge" from "gt".
        before = _with_eltwise(Eltwise("round")) if name in COMPARISONS else _setting()
        yield f"binary {name}", _both(before, _with_operand(name, (1,)))
    for name in ELTWISE:
        yield f"eltwise {name}", _with_eltwise(Eltwise(name, *_ELTWISE_PARAMETERS.get(name, ())))


def _with_operand(name: str, axes: tuple[int, ...]) -> Change:
    return _appending(lambda case: [Binary(name, _operand(case, axes))])


def _with_eltwise(entry: Eltwise) -> Change:
    return _appending(lambda case: [entry])
