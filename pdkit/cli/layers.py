"""A problem together with its direction, types, layout and attributes."""

import dataclasses

from pdkit._arrays.dtypes import STORED
from pdkit.cli.problems import Problem
from pdkit.testing.case import Case

SHORT_TYPES = dict(zip(STORED, ("f32", "f64", "f16", "bf16", "u8", "s8", "u16", "s16", "s32"), strict=True))
_TYPES = {short: name for name, short in SHORT_TYPES.items()} | {name: name for name in STORED}
LAYOUTS = {"channels_first": False, "channels_last": True}


class Inexpressible(Exception):
    """A well-formed line of a log asks for something that pdkit lacks."""


@dataclasses.dataclass
class Layer:
    """One row of a command's output. ``case`` is None if pdkit cannot run it, and then ``notes`` says why."""

    problem: Problem
    case: Case | None
    notes: list[str] = dataclasses.field(default_factory=list)
    count: int = 1
    logged_ms: float | None = None
    place: str = ""


def type_named(name: str) -> str:
    """NumPy's name for a type, from that name or oneDNN's."""
    if name not in _TYPES:
        raise Inexpressible(f"pdkit has no type {name[:20]!r}")
    return _TYPES[name]


def plain_case(problem: Problem, direction: str = "forward") -> Case:
    return Case(
        direction,
        problem.src_shape,
        problem.weights_shape,
        stride=problem.stride,
        padding=problem.padding,
        dilation=problem.dilation,
        groups=problem.groups,
        channels_last=(True, True),
    )
