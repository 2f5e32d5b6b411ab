"""What each scheme costs, in the cycles that ``counts.pyx`` defines."""

import math
from collections.abc import Callable
from typing import NamedTuple

from pdkit._native import table
from pdkit.cpu.convolution.base import lane_kernels_for
from pdkit.cpu.convolution.counts import Counts
from pdkit.cpu.convolution.winograd._data_costs import MOST_TILES, data_cycles
from pdkit.cpu.convolution.winograd.schemes import MAX_KINDS, Scheme, fitting_schemes
from pdkit.cpu.engine.blocking import ceil_div, even_share
from pdkit.cpu.engine.sweep import Sweep, make_sweep
from pdkit.errors import Unimplemented
from pdkit.primitives.convolution.base import Convolution

# With fewer source channels, and fewer values in a window, peaks vary so much that many outputs are unsafe.
FEWEST_INPUTS, FEWEST_VALUES = 8, 100
# Winograd is less accurate and its weights are larger, so it must promise to take less than this share.
# The weight gradient's cost is rougher.
MARGIN, GRADIENT_MARGIN = 0.95, 0.8
# Speech and text bring a new length with every call, and each scheme would keep packed weights of its own. So along a
# single axis a layer has one scheme, the best for this many outputs.
USUAL_LENGTH = 120
# The most sums of a block of the weight gradient. Each transforms both of its sides again, so these may overflow L2.
BLOCK_BYTES = 1280 << 10


class Choice(NamedTuple):
    cycles: float
    scheme: Scheme
    sweep: Sweep  # in dense phases


def cheapest(problem: Convolution, counts: Counts) -> Choice:
    """It declines a problem that has no scheme."""
    if counts.phases > MAX_KINDS:  # before they are listed
        problem.require(False, f"over {MAX_KINDS} places in a stride")
    kernels = lane_kernels_for(problem.accumulator_dtype)
    sweep, schemes = fitting_schemes(problem, make_sweep(problem, may_flatten=False))
    if problem.direction == "backward_weights":
        costs = [_gradient_cycles(counts, sweep, scheme, kernels) for scheme in schemes]
    else:
        if not counts.packs_weights and sweep.counts[:2] == (1, 1):
            costs = data_cycles(counts, sweep, schemes, kernels, (1, 1, USUAL_LENGTH))
            schemes = (schemes[costs.index(min(costs))],)
        costs = data_cycles(counts, sweep, schemes, kernels, sweep.counts)
    return Choice(min(costs), schemes[costs.index(min(costs))], sweep)


def _has_few_inputs(c: Counts) -> bool:
    if c.inputs >= FEWEST_INPUTS:
        return False
    is_converted = c.source_type.itemsize < 4  # which is slow for part of a vector
    return c.inputs == 1 or is_converted or c.inputs * c.taps / c.phases < FEWEST_VALUES


def choose_scheme(problem: Convolution, direct_cycles: Callable[[Counts], float]) -> Choice:
    """The same, but under "auto" it also declines what the direct algorithm does for less."""
    counts, must_repay = Counts(problem), problem.algorithm == "auto" and problem.has_rivals
    if must_repay and _has_few_inputs(counts):
        problem.require(False, f"{counts.inputs:.0f} source channels do not repay the transforms")
    choice = cheapest(problem, counts)
    if must_repay:
        margin = GRADIENT_MARGIN if problem.direction == "backward_weights" else MARGIN
        problem.require(choice.cycles < margin * direct_cycles(counts), "the direct algorithm costs less here")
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
