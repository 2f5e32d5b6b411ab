"""The windows along one axis, and which form of kernel suits a pass over them."""

import enum
import math
from typing import NamedTuple

import numpy as np

from pdkit._arrays.intake import Array

# Sums of up to this many taps are made in one go.
SHORTEST_BLOCK = 64


class Combination(enum.IntEnum):
    """As ``pd_combination``. Picking the nearest value is the maximum of one tap."""

    MAXIMUM, SUM, BLEND = range(3)


class Form(enum.IntEnum):
    """As ``pd_form``."""

    RUNS, POSITIONS, TAPS, DOUBLING = range(4)


class Axis(NamedTuple):
    """``size`` source positions give this many ``results``.

    Window ``i`` starts at ``i * stride - before``, and an average divides by the number of its taps that lie in the
    range ``counted``. Or, given ``positions`` (float64), it has the one or two taps around ``positions[i]``.
    """

    size: int = 1
    results: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    counted: tuple[int, int] = (0, 1)
    positions: Array | None = None

    @property
    def is_unchanged(self) -> bool:
        is_plain = self.positions is None and (self.kernel, self.before, self.results) == (1, 0, self.size)
        return is_plain and (self.stride == 1 or self.size == 1)

    @property
    def is_one_window(self) -> bool:
        """Whether there is one window, and that is just the whole axis."""
        return self.positions is None and (self.results, self.kernel, self.dilation, self.before) == (
            1,
            self.size,
            1,
            0,
        )

    @property
    def most_taps(self) -> int:
        return max(min(self.kernel, -(-self.size // self.dilation)), 1)

    @property
    def block(self) -> int:
        """Summing in two levels of about equal length keeps the rounding error low."""
        return max(math.isqrt(self.most_taps), SHORTEST_BLOCK)

    def extents(self, box: int) -> tuple[int, int]:
        """If results are taken ``box`` at a time: the most source positions that one box spans, and all together."""
        if self.positions is None:
            longest = min((box - 1) * self.stride + (self.kernel - 1) * self.dilation + 1, self.size)
            return longest, longest * self.results // box
        starts = np.arange(0, self.results, box)
        low, high = np.minimum.reduceat(self.positions, starts), np.maximum.reduceat(self.positions, starts)
        spans = np.ceil(high) - np.floor(low) + 1
        return int(spans.max()), int(spans.sum())

    def form(self, run: int, lanes: int) -> Form:
        """The quickest form, by a rough count of cycles for each result, for runs of this many elements."""
        taps, vectors = self.most_taps, -(-run // lanes)
        cycles: dict[Form, float] = {Form.RUNS: 4 + taps * 1.5 * vectors}
        if run == 1 and taps <= SHORTEST_BLOCK:
            shuffles = min(self.size / max(self.results, 1), lanes / 2)
            cycles[Form.POSITIONS] = (4 + taps * (2 + shuffles)) / min(self.results, lanes)
        if run == 1 and self.dilation == 1 and self.positions is None:
            cycles[Form.TAPS] = 12 + 3 * taps / lanes
        if taps > 8:
            levels = math.log2(taps)
            cycles[Form.DOUBLING] = (3 + levels) * (3 * run / lanes * self.size / self.results + 2 + 1.5 * vectors)
        return min(cycles, key=cycles.__getitem__)
