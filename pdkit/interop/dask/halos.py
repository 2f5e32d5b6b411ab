"""Along one axis: which inputs a span of outputs needs, and in which chunks they lie."""

import bisect
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pdkit.memory import MemoryDesc
from pdkit.primitives.convolution.padding_modes import Border

Span = tuple[int, int]
# A chunk's number, and the positions to take from it.
Piece = tuple[int, range | tuple[int, ...]]


class Step(NamedTuple):
    """One convolution along one axis, from ``size`` inputs to ``outputs``."""

    size: int
    outputs: int
    reach: int
    stride: int
    before: int
    transposed: bool
    mode: str

    def boundary(self, position: int) -> int:
        """Where to cut the outputs, given a cut of the inputs."""
        if position == self.size:
            return self.outputs
        return min(position * self.stride if self.transposed else -(-position // self.stride), self.outputs)

    def needs(self, span: Span) -> tuple[Span, Span]:
        """The inputs, and the zero padding, that give just these outputs. Other modes' inputs pass the edges."""
        start, stop = span
        if self.transposed:
            start, stop = start + self.before, stop + self.before
            low, high = self._inside(-((self.reach - 1 - start) // self.stride), (stop - 1) // self.stride + 1)
            return (low, high), (start - low * self.stride, (high - 1) * self.stride + self.reach - stop)
        start, stop = start * self.stride - self.before, (stop - 1) * self.stride - self.before + self.reach
        low, high = self._inside(start, stop) if self.mode == "zeros" else (start, stop)
        return (low, high), (low - start, stop - high)

    def _inside(self, start: int, stop: int) -> Span:
        """Clip to the input. Outputs that see only padding still get one element, which is then cropped."""
        start = min(max(start, 0), self.size - 1)
        return start, min(max(stop, start + 1), self.size)


def pieces(edges: Sequence[int], span: Span, mode: str) -> list[Piece]:
    """The parts of a span of an axis that is cut at ``edges``. Padding ``mode`` fills what lies beyond its ends."""
    (start, stop), size = span, edges[-1]
    if start == stop:
        return [(0, range(0))]
    inner: list[Piece] = []
    for chunk in range(bisect.bisect_right(edges, max(start, 0)) - 1, bisect.bisect_left(edges, min(stop, size))):
        offset = edges[chunk]
        if positions := range(max(start - offset, 0), min(stop, edges[chunk + 1]) - offset):
            inner.append((chunk, positions))
    if start >= 0 and stop <= size:
        return inner
    before, after = _border(size, max(-start, 0), max(stop - size, 0), mode)
    return _scattered(edges, before[: stop - start]) + inner + _scattered(edges, after[max(start - size, 0) :])


def _border(size: int, before: int, after: int, mode: str) -> tuple[list[int], list[int]]:
    """The positions whose values pad each end. Only the ends are looked at, since the axis may be very long."""
    depth = max(before, after) + 1
    ends = np.arange(size) if size <= 2 * depth else np.r_[:depth, size - depth : size]
    border = Border(mode, (1, 1, ends.size), ((before, after),))
    padded = border.pad(ends[None, None], MemoryDesc(border.padded_shape, ends.dtype))[0, 0].tolist()
    return padded[:before], padded[before + ends.size :]


def _scattered(edges: Sequence[int], positions: list[int]) -> list[Piece]:
    runs = itertools.groupby(positions, lambda position: bisect.bisect_right(edges, position) - 1)
    return [(chunk, tuple(position - edges[chunk] for position in run)) for chunk, run in runs]
