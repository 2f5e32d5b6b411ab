"""Where values live so that concatenating them along the channels costs nothing.

The producer of a first part runs before the sizes of the others are known. So a program's first recording copies, and
notes those sizes. They hardly ever change, and later recordings put each part in its *home*: its slice of the whole.
"""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple


class Home(NamedTuple):
    """Channels ``start`` to ``stop`` of the memory called ``whole``, which has ``channels`` and is needed ``until``."""

    whole: Hashable
    start: int
    stop: int
    channels: int
    until: int = 0


class Concatenation(NamedTuple):
    output: str
    parts: tuple[tuple[str, int], ...]  # names and channels


class Homes(NamedTuple):
    of_values: Mapping[str, Home]
    concatenations: Mapping[str, tuple[tuple[str, int], ...]]  # the parts of each


NO_HOMES = Homes({}, {})


class OutgrownError(Exception):
    """A value does not fit the home that it was given, so the run must start again without any."""


class RehearsedError(Exception):
    """A first run has noted its concatenations before making any call, and should start again with their homes."""


def _already_joined(parts: Sequence[Home | None]) -> Home | None:
    """The home that some parts fill together, if they lie side by side, as in a densely connected block."""
    homes = [home for home in parts if home is not None]
    if len(homes) < len(parts) or any((a.whole, a.stop) != (b.whole, b.start) for a, b in itertools.pairwise(homes)):
        return None
    return homes[0]._replace(stop=homes[-1].stop)


def find_homes(seen: Sequence[Concatenation], until: Mapping[Hashable, int]) -> Homes:
    """Later concatenations choose first, since they are the ones that contain others."""
    homes: dict[str, Home] = {}
    for output, parts in reversed(seen):
        channels = sum(size for _, size in parts)
        if output not in homes:
            joined = _already_joined([homes.get(name) for name, _ in parts])
            homes[output] = joined or Home(("whole", output), 0, channels, channels)
        start = homes[output].start
        for name, size in parts:
            homes.setdefault(name, homes[output]._replace(start=start, stop=start + size))
            start += size
    last: dict[Hashable, int] = {}
    for name, home in homes.items():
        last[home.whole] = max(last.get(home.whole, 0), until[name])
    return Homes({name: home._replace(until=last[home.whole]) for name, home in homes.items()}, dict(seen))
