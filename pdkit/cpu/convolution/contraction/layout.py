"""How a contraction's result is cut into jobs, and how each keeps its sums. Neither changes the order of any sum."""

import math
from typing import NamedTuple

from pdkit._native import table
from pdkit.cpu.convolution.contraction._terms import Role, Terms
from pdkit.cpu.engine.blocking import JOBS_PER_THREAD, LONGEST_JOB, ceil_div, even_share, workers_for

# A job's sums stay in L1.
SUMS_BYTES = 24 << 10
# The items of each side in the kernel's largest tile.
TILE = 4
# A line along ``first`` has at least this many.
SHORTEST_LINE = 64
# In the vector multiplications that ``blocking`` counts.
WORK_PER_CYCLE = 1.5
CACHE_LINE = 64

GROUP, FIRST, SECOND = Role.GROUP, Role.FIRST, Role.SECOND
# The spatial axes of a block, from the innermost out.
WIDTH, HEIGHT, SLICES = 5, 4, 3


class Layout(NamedTuple):
    """``blocks`` and ``sums_steps`` go by the axes of ``Terms.result_sizes``."""

    lanes: Role
    blocks: list[int]
    # Whether the epilogue's pixels run along ``first``, because there are few positions.
    first_is_line: bool
    # Whether those pixels are innermost among the sums, and not the channels.
    planar: bool
    sums_steps: list[int]
    sums_bytes: int
    workers: int


def choose_layout(terms: Terms, lanes: Role, kernels: table.Kernels, channels_last: bool, cycles: float) -> Layout:
    sizes, work = terms.result_sizes, cycles * WORK_PER_CYCLE
    first_is_line, workers = terms.first_is_line(sizes[FIRST]), workers_for(work)
    planar = terms.has_planar_sums(lanes, sizes[FIRST], kernels.lanes, channels_last)

    jobs = max(JOBS_PER_THREAD * workers if workers > 1 else 1, work // LONGEST_JOB)
    most = min(SUMS_BYTES // kernels.unit_size, int(math.prod(sizes) // jobs))
    order = [SECOND, GROUP, WIDTH, HEIGHT, SLICES] if channels_last else [WIDTH, HEIGHT, SLICES, SECOND, GROUP]
    blocks = _smallest_blocks(terms, lanes, kernels.lanes, first_is_line)
    for axis in (*order, FIRST):
        grains, room = ceil_div(sizes[axis], blocks[axis]), most // math.prod(blocks)
        blocks[axis] = min(blocks[axis] * even_share(grains, room), sizes[axis])
        if blocks[axis] < sizes[axis]:  # so a block's positions follow on, and so do its channels
            break

    stored = blocks.copy()
    spare = -blocks[lanes] % min(kernels.lanes, sizes[lanes]) if lanes <= SECOND else 0
    if lanes < SECOND:
        stored[lanes] += spare
    # A group's spare channels fall on the next group's, which are summed later.
    counts = stored[FIRST], stored[GROUP] * stored[SECOND] + spare * (lanes == SECOND), math.prod(blocks[SLICES:])
    first, channel, position, nbytes = _sums_steps(*counts, first_is_line, planar, kernels.unit_size)
    line = blocks[WIDTH] * position
    steps = [blocks[SECOND] * channel, first, channel, blocks[HEIGHT] * line, line, position]
    return Layout(lanes, blocks, first_is_line, planar, steps, nbytes, workers)


def _smallest_blocks(terms: Terms, lanes: Role, vector: int, first_is_line: bool) -> list[int]:
    """A whole tile, and a run of positions."""
    sizes = terms.result_sizes
    blocks = [1, SHORTEST_LINE if first_is_line else TILE, TILE, 1, 1, 1]
    if lanes == GROUP:
        blocks[GROUP], blocks[SECOND] = vector, sizes[SECOND]
    elif lanes <= SECOND:
        blocks[lanes] = max(TILE * vector, blocks[lanes])
    along = SLICES + terms.run_axis
    run = TILE * vector if lanes == Role.POSITION else TILE if terms.is_gradient else vector
    blocks[along:] = run, *sizes[along + 1 :]
    return [size if 2 * size <= 3 * block else block for block, size in zip(blocks, sizes, strict=True)]


def _sums_steps(firsts: int, channels: int, positions: int, first_is_line: bool, planar: bool, unit: int) -> list[int]:
    """The steps along those three, and the bytes of the whole."""
    counts = {"first": firsts, "channel": channels, "position": positions}
    line, outer = ("first", "position") if first_is_line else ("position", "first")
    steps, step = {}, unit
    for name in (line, "channel", outer) if planar else ("channel", line, outer):
        steps[name] = step
        step *= counts[name]
        step += CACHE_LINE * (step % (4 * CACHE_LINE) == 0)  # or lanes that are stored apart crowd the cache's sets
    return [*map(steps.__getitem__, counts), step]
