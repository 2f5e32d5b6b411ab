"""How an array is cut into work. It goes by the shapes alone, so results do not depend on the threads.

A *fibre* is the values that differ only in their *position* along the summarised axes. Either each fibre is a row in
memory, or the array is *slabs* whose rows are positions, and the fibres lie *across* those. A *bundle* is the fibres
that are worked on together, and a *piece* is as much of it as a kernel takes at a time. A job has some bundles, unless
they are so few and large that threads *share* each, in *parts* of its positions.
"""

import math
from typing import NamedTuple

from pdkit.memory import Dims, MemoryDesc

# A piece and its result stay in L1.
PIECE = 4096
# A multiple of every vector's lanes, and of the vectors that a kernel takes at once.
ALIGNMENT = 64
LANES = 16
MOST_ROWS = 256
# Across the rows, a piece is this wide where it can be. Its totals cost as much as several rows, so it has a few.
NARROWEST, WIDEST, FEWEST_ROWS = 256, 1024, 16
# Several microseconds of work, which repay a thread.
JOB = 1 << 14
MOST_PARTS = 64
ENOUGH_BUNDLES = 8
# Gathering values one by one is quicker than setting up fibres, or slabs, under these sizes.
SHORT_FIBRE, SMALL_SLAB = 5, 64


class Cut(NamedTuple):
    """``group`` adjacent fibres have one summary. Narrow rows are taken ``repeats`` at a time, as one wider row."""

    across: bool
    slabs: int
    fibres: int
    length: int
    group: int
    repeats: int
    bundle_fibres: int
    piece_fibres: int
    piece_length: int
    is_shared: bool = False
    part_length: int = 0
    parts: int = 1
    bundles_per_job: int = 1


NO_WORK = Cut(False, 0, 0, 0, 1, 1, 1, 1, 1)


def _ceil_div(size: int, divisor: int) -> int:
    return -(-size // divisor)


def _evenly(size: int, most: int, multiple: int, down: bool = False) -> int:
    """The size of equal shares of about ``most``, whose count may round ``down``. It is a multiple, or else all."""
    shares = size // most if down else _ceil_div(size, most)
    return max(size, 1) if shares < 2 else min(_ceil_div(size, shares * multiple) * multiple, size)


def _along(fibres: int, length: int, group: int) -> Cut:
    piece_length = _evenly(length, PIECE, ALIGNMENT)
    piece_fibres = max(min(PIECE // piece_length, MOST_ROWS, fibres), 1)
    bundle_fibres = max(piece_fibres // group, 1) * group
    return Cut(False, 1, fibres, length, group, 1, bundle_fibres, min(piece_fibres, bundle_fibres), piece_length)


def _across(slabs: int, fibres: int, length: int, group: int, may_repeat: bool) -> Cut:
    most_repeats = min(NARROWEST // fibres, length // FEWEST_ROWS) if may_repeat and 0 < fibres < ALIGNMENT else 1
    repeats = next((count for count in range(most_repeats, 1, -1) if length % count == 0), 1)
    fibres, length = fibres * repeats, length // repeats
    width = 2 * PIECE // max(length, 1) if length <= 2 * FEWEST_ROWS else slabs * fibres // ENOUGH_BUNDLES
    width, aligned = min(max(width, NARROWEST), WIDEST), math.lcm(group, LANES)
    bundle_fibres = _evenly(fibres, width, aligned if aligned <= 2 * width else group, down=True)
    piece_fibres = _evenly(bundle_fibres, 2 * WIDEST, ALIGNMENT)
    most_rows = length if length <= 2 * FEWEST_ROWS else min(max(2 * PIECE // piece_fibres, FEWEST_ROWS), MOST_ROWS)
    piece_length = _evenly(length, max(most_rows, 1), 1)
    return Cut(True, slabs, fibres, length, group, repeats, bundle_fibres, piece_fibres, piece_length)


def _with_jobs(cut: Cut) -> Cut:
    bundles, size = cut.slabs * _ceil_div(cut.fibres, cut.bundle_fibres), cut.bundle_fibres * cut.length
    if bundles >= 2 * ENOUGH_BUNDLES or size < 4 * JOB * max(bundles, 1):
        return cut._replace(part_length=cut.length, bundles_per_job=max(JOB // max(size, ALIGNMENT), 1))
    parts = _ceil_div(min(size // JOB, MOST_PARTS), _ceil_div(cut.bundle_fibres, cut.piece_fibres))
    part_length = _ceil_div(cut.length, parts * cut.piece_length) * cut.piece_length
    return cut._replace(is_shared=True, part_length=part_length, parts=_ceil_div(cut.length, part_length))


def cut_of(src: MemoryDesc, axes: Dims, group: int = 1, may_repeat: bool = True) -> tuple[Cut, Dims]:
    """The cut for summarising these axes, and the order that it takes all axes in, from the fastest to the slowest.

    It ``may_repeat`` rows unless positions have values of their own.
    """
    in_memory = (0, *range(2, src.ndim), 1) if src.channels_last else range(src.ndim)
    order = [axis for axis in reversed(in_memory) if src.shape[axis] != 1]
    summarized = [axis for axis in order if axis in axes]
    inner = order[: order.index(summarized[0])] if summarized else order
    outer = [axis for axis in order[len(inner) :] if axis not in axes]
    width, length, slabs = (math.prod([src.shape[axis] for axis in each]) for each in (inner, summarized, outer))

    is_tiny = width * length < SMALL_SLAB if inner else length < SHORT_FIBRE
    if is_tiny and slabs > SMALL_SLAB:
        return _with_jobs(_across(1, slabs * width, length, group, False)), (*inner, *outer, *summarized)
    if inner:
        return _with_jobs(_across(slabs, width, length, group, may_repeat)), (*inner, *summarized, *outer)
    return _with_jobs(_along(slabs, length, group)), (*summarized, *outer)
