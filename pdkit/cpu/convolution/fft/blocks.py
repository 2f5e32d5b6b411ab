"""The length of the transform and the shape of the blocks, chosen by a count of cycles that ignores the threads."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from pdkit.cpu.convolution.base import CpuConvolution
from pdkit.cpu.engine.blocking import CACHED_BYTES, ceil_div, even_share
from pdkit.cpu.engine.sweep import Sweep
from pdkit.memory import Dims

# Rough cycles for one complex vector, measured on Zen 4: at one level of a transform, and in one product of spectra.
LEVEL_CYCLES = 2.6
PRODUCT_CYCLES = 8
# How much slower both get for each doubling of a job's data beyond L2.
SPILL_PENALTY = 0.09
# To stage, grade or store a vector of one channel, one value of a channel that lies among others, and a line.
MOVE_CYCLES = 8
GATHER_CYCLES = 1.2
LINE_CYCLES = 50
# A short line wastes as much as this many more pixels of overlap would.
LINE_AS_PIXELS = 24
# Spectra and a thread's sequences may take this much memory, or so many times that of the problem's own arrays.
MEMORY_BYTES, MEMORY_FACTOR = 256 << 20, 32


class Blocks(NamedTuple):
    """A job takes two tiles of outputs that are neighbours along ``paired_axis``. Each reads a block of ``extents``."""

    length: int
    tile: Dims
    extents: Dims
    paired_axis: int

    @property
    def box(self) -> Dims:
        return tuple([size * (1 + (axis == self.paired_axis)) for axis, size in enumerate(self.tile)])


class Axis(NamedTuple):
    outputs: int
    stride: int
    reach: int

    def extent(self, outputs: int) -> int:
        return (outputs - 1) * self.stride + self.reach

    def outputs_within(self, extent: int) -> int:
        return (extent - self.reach) // self.stride + 1


def _axes(sweep: Sweep) -> list[Axis]:
    """Each axis, with the most that any of its phases needs."""
    axes = []
    for phases in sweep.phases:
        reach = max([(phase.taps - 1) * phase.dilation + 1 for phase in phases])
        axes.append(Axis(max(phases[0].outputs, 1), phases[0].stride, max(reach, 1)))
    return axes


def _tiles(axes: list[Axis], order: list[int], room: int) -> Iterator[dict[int, int]]:
    """Good tiles whose blocks have at most ``room`` values along the axes in ``order``. The last is the paired one."""
    index, *later = order
    axis = axes[index]
    most = axis.outputs_within(room // math.prod([axes[other].reach for other in later]))
    if not later:
        yield {index: even_share(axis.outputs, most, 2)}
        return
    # The least is wasted where every axis spends the same share of a block on overlap.
    overlaps = [axes[each].reach - 1 + LINE_AS_PIXELS * (each == 2) for each in order]
    wasteful = [overlap for overlap in overlaps if overlap]
    ideal = overlaps[0] * (room / math.prod(wasteful)) ** (1 / max(len(wasteful), 1))
    count = axis.outputs // max(axis.outputs_within(int(ideal)), 1)
    for outputs in sorted({min(ceil_div(axis.outputs, max(tiles, 1)), most) for tiles in (count, count + 1)}):
        for rest in _tiles(axes, later, room // axis.extent(outputs)):
            yield {index: outputs, **rest}


def job_count(problem: CpuConvolution, sweep: Sweep, blocks: Blocks) -> int:
    boxes = math.prod(map(ceil_div, sweep.counts, blocks.box))
    return int(problem.source.shape[0] * sweep.groups * sweep.phase_count * boxes)


def cycles_of(problem: CpuConvolution, sweep: Sweep, blocks: Blocks) -> tuple[float, float]:
    """Those of all the jobs, and those of transforming the weights."""
    kernels, (inputs, outputs) = problem.lane_kernels, problem.channels
    vectors = blocks.length / kernels.lanes
    job_bytes = (inputs + 1) * (outputs + 1) * blocks.length * kernels.unit_size
    slowness = 1 + SPILL_PENALTY * max(math.log2(job_bytes / (2 * CACHED_BYTES)), 0)
    transform = vectors * math.log2(blocks.length) * LEVEL_CYCLES * slowness

    def moving(box: Dims, is_gathered: bool) -> float:
        return box[0] * box[1] * (LINE_CYCLES + box[2] * (MOVE_CYCLES / kernels.lanes + GATHER_CYCLES * is_gathered))

    is_scattered = max(problem.stride) > 1 or (problem.result.channels_last and sweep.groups * outputs > 1)
    staging = moving(blocks.extents, problem.source.channels_last and sweep.groups * inputs > 1)
    job = (
        inputs * (transform + 2 * staging)
        + inputs * outputs * vectors * PRODUCT_CYCLES * slowness**2
        + outputs * (transform + 2 * moving(blocks.tile, is_scattered))
        + 2 * vectors * MOVE_CYCLES
    )
    spectra = sweep.phase_count * sweep.groups * inputs * outputs
    return job * job_count(problem, sweep, blocks), spectra * (transform + 2 * vectors * MOVE_CYCLES)


def choose_blocks(problem: CpuConvolution, sweep: Sweep) -> tuple[float, Blocks] | None:
    """The best blocks and their cycles, or None if even the smallest need too much memory."""
    axes, kernels, (inputs, outputs) = _axes(sweep), problem.lane_kernels, problem.channels
    order = sorted(range(3), key=lambda index: axes[index].outputs * axes[index].stride / axes[index].reach)
    paired_axis = max(order, key=lambda index: (axes[index].outputs > 1, axes[index].reach > 1, order.index(index)))
    order = [*(index for index in order if index != paired_axis), paired_axis]

    own_values = problem.source.size + problem.result.size + problem.weights.size
    most_values = max(MEMORY_BYTES // kernels.unit_size, MEMORY_FACTOR * own_values)
    sequences = sweep.phase_count * sweep.groups * inputs * outputs + inputs + 1
    length = max(1 << (math.prod([axis.reach for axis in axes]) - 1).bit_length(), kernels.lanes**2)
    whole = max(math.prod([axis.extent(axis.outputs) for axis in axes]), length)
    options = []
    while length < 2 * whole and 2 * length * sequences <= most_values:
        for sizes in _tiles(axes, order, length):
            tile = sizes[0], sizes[1], sizes[2]
            blocks = Blocks(length, tile, tuple(map(Axis.extent, axes, tile)), paired_axis)
            running, packing = cycles_of(problem, sweep, blocks)
            packing *= not problem.reuses_weights
            # A few large jobs leave threads idle, and so does transforming a single filter.
            idle = 2 * running / max(job_count(problem, sweep, blocks), 1) + packing / (sequences - inputs - 1)
            options.append((running + packing + idle, running + packing, blocks))
        length *= 2
    return min(options)[1:] if options else None
