"""The ways to cut a kernel so that the transforms fit it. Nothing here depends on the size of the data."""

import functools
import itertools
import math
from typing import NamedTuple

from pdkit._arrays.dtypes import INT32
from pdkit.cpu.convolution.winograd._filters import Filters
from pdkit.cpu.convolution.winograd.transforms import Growth, Transform, transforms
from pdkit.cpu.engine.sweep import Sweep
from pdkit.primitives.convolution.base import Convolution
from pdkit.primitives.convolution.phases import dense_phases

# Past these, transformed weights and lists of phases would grow out of proportion.
MAX_TAPS, MAX_DILATION, MAX_KINDS = 1024, 4096, 64
# With more, even one pair of channels could overflow.
MAX_EXACT_TAPS = 256
# Of the transforms of all axes together. This admits 8 by 8 positions, and 6 by 6 by 6.
MAX_WORST_GROWTH = 2400
MAX_USUAL_GROWTH = 50
# With the usual growth g, sums of (this / g)² products keep float32's error near 1e-5 of the largest output.
GROWTH_OF_ONE_PRODUCT = 380
# What "auto" promises of a window's peak, in float32's roundings.
PROMISED_ROUNDINGS = 1e-3 / 2**-24
# Errors are largest where all channels are alike, since their roundings then add up. On such data they stayed under
# this share of the worst growth, plus this factor in `Scheme.roundings_per_channel`.
WORST_SHARE, CHANNEL_FACTOR = 0.5, 2.3
# So sums are taken in chunks whose channels add about this many roundings, but not of very few.
CHUNK_ROUNDINGS, FEWEST_CHANNELS = 1000, 64
# Of 8-bit data or weights, less their zero point.
LARGEST_BYTE = 255


class Taps(NamedTuple):
    """The taps of a dense phase along one axis, as in ``Phase``. Those a ``period`` apart make a strand."""

    size: int
    period: int
    first_tap: int
    tap_step: int


class Piece(NamedTuple):
    """Some neighbouring taps of a strand, from its tap number ``first`` on."""

    strand: int
    first: int
    taps: int


class Filter(NamedTuple):
    """Taps cut into pieces for one transform. A piece with a tap to spare needs no product at the last position."""

    taps: Taps
    transform: Transform
    pieces: tuple[Piece, ...]

    @property
    def products(self) -> int:
        return sum([self.transform.positions - (piece.taps < self.transform.taps) for piece in self.pieces])

    @property
    def stays_in_windows(self) -> bool:
        """A piece with two taps to spare mixes in a pixel past the tile's windows, where the guard does not look."""
        return all(piece.taps >= self.transform.taps - 1 for piece in self.pieces)


def _filter(taps: Taps, transform: Transform) -> Filter:
    pieces, longest = [], transform.taps
    for strand in range(min(taps.period, taps.size)):
        length, first = len(range(strand, taps.size, taps.period)), 0
        count = -(-length // longest)
        whole = length - count * (longest - 1)  # as few as will do
        for index in range(count):
            size = min(longest if index < whole else longest - 1, length - first)
            pieces.append(Piece(strand, first, size))
            first += size
    return Filter(taps, transform, tuple(pieces))


class Axis(NamedTuple):
    """A filter for each kind of phase. The counts are for ``outputs`` outputs, added up over those."""

    outputs: int
    filters: tuple[Filter, ...]
    products: int
    inputs: int
    positions: int
    # The products' weights, whatever the number of outputs.
    planes: int
    growth: Growth


def _axis(kinds: tuple[Taps, ...], outputs: int, usable: list[Transform]) -> Axis:
    """Each kind of phase gets the transform with the fewest products. That may be the identity."""
    filters, products, inputs, positions = [], 0, 0, 0
    for taps in kinds:
        candidates = [_filter(taps, transform) for transform in usable]
        best = min(
            [each for each in candidates if each.stays_in_windows],
            key=lambda each: (each.products / each.transform.outputs, each.transform.positions),
        )
        tiles = outputs // best.transform.outputs
        products += tiles * best.products
        inputs += tiles * best.transform.positions * len(best.pieces)
        positions += tiles * best.transform.positions
        filters.append(best)
    growth = Growth(*map(max, zip(*[each.transform.growth for each in filters], strict=True)))
    planes = sum([each.products for each in filters])
    return Axis(outputs, tuple(filters), products, inputs, positions, planes, growth)


def _axes(kinds: tuple[Taps, ...], table: tuple[Transform, ...]) -> list[Axis]:
    """The identity, and every way to transform an axis that saves products and is not beaten on both counts."""
    found: list[Axis] = []
    for _, outputs, positions, *_ in table:
        usable = [each for each in table if each.outputs in (1, outputs) and each.positions <= positions]
        axis = _axis(kinds, outputs, usable)
        rivals = [other for other in found if other.outputs in (1, outputs)]
        if all(axis.products / outputs < other.products / other.outputs for other in rivals):
            found.append(axis)
    return found


class Scheme:
    """One choice for each of the three axes. The counts are for a tile of ``outputs``, in every kind of phase."""

    def __init__(self, axes: tuple[Axis, ...], kernel: tuple[int, ...]) -> None:
        self.axes, self.kernel, self.outputs = axes, kernel, tuple([axis.outputs for axis in axes])
        self.products, self.inputs, self.positions, self.planes = (
            math.prod([getattr(axis, name) for axis in axes]) for name in ("products", "inputs", "positions", "planes")
        )
        self.growth = Growth(*map(math.prod, zip(*[axis.growth for axis in axes], strict=True)))
        self.kinds = math.prod([len(axis.filters) for axis in axes])
        # The width always gets a pass, since that one also moves the values to where they are wanted.
        self.passes = 1 + sum([size > 1 for size in self.outputs[:2]])
        # The most that any one phase has.
        self.most_pieces = math.prod([max([len(each.pieces) for each in axis.filters]) for axis in axes])
        self.name = repr([[(each.taps, each.transform.number) for each in axis.filters] for axis in axes])

    def widest_range(self, chunk: int) -> float:
        """The ratio of a tile's peak to a window's, past which that window's output is computed directly."""
        return PROMISED_ROUNDINGS / (WORST_SHARE * self.growth.worst_error + self.roundings_per_channel * chunk)

    @property
    def roundings_per_channel(self) -> float:
        return CHANNEL_FACTOR * math.sqrt(self.growth.usual_error * max(self.most_pieces, 1))

    @property
    def longest_chunk(self) -> int:
        """How many channels' products of reals may be added one after another."""
        usually = max((GROWTH_OF_ONE_PRODUCT / self.growth.usual_error) ** 2 / max(self.most_pieces, 1), 16)
        return int(min(usually, max(CHUNK_ROUNDINGS / self.roundings_per_channel, FEWEST_CHANNELS)))

    @property
    def largest_magnitudes(self) -> int:
        """The sum of the magnitudes of integer weights, up to which outputs survive the transforms."""
        return int((2**31 / self.growth.outputs - 1) // LARGEST_BYTE)

    @functools.cached_property
    def filters(self) -> Filters:
        return Filters([axis.filters for axis in self.axes], self.kernel)


@functools.lru_cache(256)
def _schemes(kinds: tuple[tuple[Taps, ...], ...], kernel: tuple[int, ...], is_exact: bool) -> tuple[Scheme, ...]:
    """Those that save products, for the kinds of phase of each axis."""
    choices = itertools.product(*[_axes(each, transforms(is_exact)) for each in kinds])
    found = [Scheme(axes, kernel) for axes in choices][1:]
    return tuple([each for each in found if _is_bearable(each.growth, is_exact)])


def _is_bearable(growth: Growth, is_exact: bool) -> bool:
    if is_exact:
        return max(growth.inputs, growth.weights) * LARGEST_BYTE < 2**15
    return growth.worst_error <= MAX_WORST_GROWTH and growth.usual_error <= MAX_USUAL_GROWTH


def fitting_schemes(problem: Convolution, sweep: Sweep) -> tuple[Sweep, tuple[Scheme, ...]]:
    """The sweep in dense phases, and the schemes for those. It declines a problem that has none."""
    is_exact = problem.accumulator_dtype == INT32
    most_taps = MAX_EXACT_TAPS if is_exact else MAX_TAPS
    if sweep.taps > most_taps or max(problem.dilation) > MAX_DILATION:
        problem.require(False, f"over {most_taps} taps, or a dilation of over {MAX_DILATION}")
    if max(problem.dilation) > 1:
        sweep = sweep.with_phases(tuple([dense_phases(phases) for phases in sweep.phases]))
    kinds = []
    for phases in sweep.phases:
        taps = [Taps(each.taps, each.period, each.first_tap, each.tap_step) for each in phases]
        kinds.append(tuple(dict.fromkeys(taps)))
    found = _schemes(tuple(kinds), sweep.kernel, is_exact)
    problem.require(found, "no two outputs share a pixel, so there are no multiplications to save")
    return sweep, found
