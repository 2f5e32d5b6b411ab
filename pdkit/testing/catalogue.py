"""The cases for one implementation, from the types and attributes that it declares.

Each mode of its primitive meets every geometry. Each variation on a mode meets the first few that the implementation
accepts, so one that takes only a narrow family of shapes is still tried in every way.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from pdkit._arrays.dtypes import type_names
from pdkit.testing.case import HAS_BFLOAT16, AnyCase
from pdkit.testing.changes import Change, in_turn
from pdkit.testing.kinds import kind_of
from pdkit.testing.kinds.kind import Kind
from pdkit.testing.outcome import declines


class Topic(NamedTuple):
    """Cases that try one thing. Once ``enough`` have been accepted, the rest are not needed."""

    name: str
    cases: Callable[[], Iterator[AnyCase]]
    enough: int | None = None


def topics(implementation: Any) -> Iterator[Topic]:
    kind, supports = kind_of(implementation), frozenset(implementation.supports)
    declared = [name for name in type_names(tuple(implementation.dtypes)) if name != "bfloat16" or HAS_BFLOAT16]
    for family in kind.families:
        types = [name for name in family if name in declared]
        for mode, change in kind.modes(types, declared, supports) if types else ():
            start, prefix = in_turn(kind.first_typed(types), change), f"{types[0]} {mode}".strip()
            yield Topic(f"{prefix} geometries", functools.partial(_varied, kind.geometries, start))
            usable = functools.cache(functools.partial(_accepted, implementation, kind, start))
            for name, variation in kind.variations(types, supports, mode):
                yield Topic(f"{prefix} {name}", functools.partial(_varied, usable, variation), kind.enough)


def _accepted(implementation: type, kind: Kind, start: Change) -> list[AnyCase]:
    """The geometries worth varying. If it takes none as they are, a variation may be what it needs."""
    cases = list(_varied(kind.geometries, start))
    return [case for case in cases if not declines(implementation, case)] or cases[: kind.typical]


def _varied(cases: Callable[[], Iterable[AnyCase]], change: Change) -> Iterator[AnyCase]:
    return filter(None, map(change, cases()))
