"""What each scheme costs, in the cycles that ``counts.pyx`` defines."""

import math
from collections.abc import Callable
from typing import NamedTuple

from pdkit._native import table
from pdkit.cpu.convolution.counts import Counts
from pdkit.cpu.convolution.direct import PART_VECTOR_CYCLES, waiting_factor
from pdkit.cpu.convolution.winograd.schemes import Scheme, fitting_schemes
from pdkit.cpu.engine.blocking import CACHED_BYTES, ceil_div, even_share
from pdkit.cpu.engine.sweep import Sweep, make_sweep
from pdkit.errors import Unimplemented
from pdkit.primitives.convolution.base import Convolution

# With fewer source channels, and fewer values in a window, peaks vary so much that many outputs are unsafe.
FEWEST_INPUTS, FEWEST_VALUES = 8, 100
# Winograd is less accurate and its weights are larger, so it must promise to take less than this share.
MARGIN = 0.95
# Tiles in a job: enough to repay fetching the weights, and otherwise as many as keep their transforms in L2.
FEWEST_TILES, MOST_TILES = 24, 32
# To fetch a byte from the last cache, and from memory. Products hide most of either, if they take longer.
CACHE_CYCLES, MEMORY_CYCLES, UNHIDDEN = 0.1, 0.22, 0.15
# The most sums of a block of the weight gradient. Each transforms both of its sides again, so these may overflow L2.
BLOCK_BYTES = 1280 << 10


class Choice(NamedTuple):
    cycles: float
    scheme: Scheme
    sweep: Sweep  # in dense phases


def cheapest(problem: Convolution, counts: Counts) -> Choice:
    """It declines a problem that has no scheme."""
    kernels = table.kernels("f64" if problem.accumulator_dtype.itemsize == 8 else "f32")
    assert kernels is not None
    sweep, schemes = fitting_schemes(problem, make_sweep(problem, may_flatten=False))
    cycles_of = _gradient_cycles if problem.direction == "backward_weights" else _data_cycles
    costs = [cycles_of(counts, sweep, scheme, kernels) for scheme in schemes]
    return Choice(min(costs), schemes[costs.index(min(costs))], sweep)


def _has_few_inputs(c: Counts) -> bool:
    return c.inputs == 1 or (c.inputs < FEWEST_INPUTS and c.inputs * c.taps / c.phases < FEWEST_VALUES)


def choose_scheme(problem: Convolution, direct_cycles: Callable[[Counts], float]) -> Choice:
    """The same, but under "auto" it also declines what the direct algorithm does for less."""
    counts, must_repay = Counts(problem), problem.algorithm == "auto" and problem.has_rivals
    if must_repay and _has_few_inputs(counts):
        problem.require(False, f"{counts.inputs:.0f} source channels do not repay the transforms")
    choice = cheapest(problem, counts)
    if must_repay:
        problem.require(choice.cycles < MARGIN * direct_cycles(counts), "the direct algorithm costs less here")
    return choice


def winograd_cycles(c: Counts) -> float:
    problem = c.problem
    is_strided_gradient = problem.direction == "backward_weights" and max(problem.stride) > 1
    if problem.algorithm != "auto" or _has_few_inputs(c) or is_strided_gradient:
        return math.inf
    try:
        return cheapest(problem, c).cycles
    except Unimplemented:
        return math.inf


def _data_cycles(c: Counts, sweep: Sweep, scheme: Scheme, kernels: table.Kernels) -> float:
    depth = ceil_div(sweep.in_channels, 2) if c.is_integer else sweep.in_channels
    in_vectors, out_vectors = ceil_div(depth, kernels.lanes), ceil_div(sweep.out_channels, kernels.lanes)
    panels, vector_bytes = ceil_div(out_vectors, kernels.max_vectors), kernels.lanes * kernels.unit_size
    slices, lines, columns = map(ceil_div, sweep.counts, scheme.outputs)
    tiles, pieces = slices * lines * columns, scheme.inputs / scheme.positions
    jobs, weights = ceil_div(tiles, MOST_TILES), scheme.planes * depth * out_vectors
    # Without a dot product of bytes, one of words takes two instructions.
    product = 0.78 if c.is_integer and table.kernels("bytes") is None else 0.57

    per_tile = scheme.products * (product * depth * out_vectors * waiting_factor(tiles, out_vectors) + 1.6 * panels)
    per_tile += scheme.passes * (2.6 * scheme.inputs * in_vectors + 1.5 * scheme.positions * out_vectors)
    per_tile += 4.3 * pieces * scheme.kinds * math.prod(scheme.outputs) * in_vectors
    per_line = scheme.kinds * (150.0 * pieces * ceil_div(in_vectors, 4) + 30.0 * panels)
    per_job = 67.0 * scheme.positions * panels + 0.5 * weights
    copies, vectors = c.batch * c.groups * sweep.phase_count / scheme.kinds, c.groups * out_vectors
    computing = copies * (tiles * per_tile + slices * lines * per_line + jobs * per_job)
    computing += PART_VECTOR_CYCLES * c.pixels * c.groups * (c.outputs % c.lanes > 0)
    computing += 8.0 * c.pixels * vectors + 1.6 * c.transposing_cycles(vectors) + 30_000.0

    # What L2 cannot hold is fetched again: the weights by each job, and the inputs for each panel.
    cached = 3 * CACHED_BYTES * scheme.kinds // vector_bytes
    again = weights * max(copies * jobs - c.groups, 0) * (weights > cached)
    if (scheme.inputs * in_vectors + scheme.positions * 4) * min(tiles, FEWEST_TILES) > cached * 3 // 4:
        computing += copies * tiles * scheme.inputs * in_vectors * panels * vector_bytes * CACHE_CYCLES / 2
    # In a network, even packed weights come from memory.
    fetching = vector_bytes * (again * CACHE_CYCLES + c.groups * weights * MEMORY_CYCLES)
    packing = c.packs_weights * c.groups * (weights + sweep.taps * depth * out_vectors) * vector_bytes * 0.2
    return float(max(computing, fetching) + UNHIDDEN * min(computing, fetching) + packing)


def block_sizes(sweep: Sweep, scheme: Scheme, kernels: table.Kernels) -> tuple[int, int, int]:
    """For the weight gradient: a block's input and output channels, as square as may be, and a panel's vectors."""
    vectors = even_share(ceil_div(sweep.out_channels, kernels.lanes), kernels.max_vectors)
    width, pairs = vectors * kernels.lanes, BLOCK_BYTES // (scheme.planes * kernels.unit_size)
    channels = width * even_share(ceil_div(sweep.out_channels, width), max(math.isqrt(pairs) // width, 1))
    most_vectors = max(pairs // (channels * kernels.lanes), 1)
    inputs = kernels.lanes * even_share(ceil_div(sweep.in_channels, kernels.lanes), most_vectors)
    return min(inputs, sweep.in_channels), channels, vectors


def _gradient_cycles(c: Counts, sweep: Sweep, scheme: Scheme, kernels: table.Kernels) -> float:
    inputs, channels, vectors = block_sizes(sweep, scheme, kernels)
    in_vectors, out_vectors = ceil_div(sweep.in_channels, kernels.lanes), ceil_div(sweep.out_channels, kernels.lanes)
    in_blocks, out_blocks = ceil_div(sweep.in_channels, inputs), ceil_div(sweep.out_channels, channels)
    tiles, sums = math.prod(map(ceil_div, sweep.counts, scheme.outputs)), sweep.in_channels * out_vectors

    per_pass = 6.5 * scheme.inputs * in_vectors * out_blocks + 4.6 * scheme.positions * out_vectors * in_blocks
    per_box = scheme.planes * (5.5 * sums + 44.0 * ceil_div(out_vectors, vectors) * in_blocks)
    cycles = tiles * (0.62 * scheme.products * sums + scheme.passes * per_pass) + ceil_div(tiles, MOST_TILES) * per_box
    cycles = c.batch * sweep.phase_count * cycles + scheme.planes * sums * (75.0 + 0.5 * sweep.taps)
    if not c.channels_last:
        cycles += 1.4 * c.pixels * (c.inputs * out_blocks + c.outputs * in_blocks)
    return float(c.groups * cycles + 350_000.0)
