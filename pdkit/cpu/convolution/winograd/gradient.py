"""The weight gradient by the same schemes: both sides are transformed, and the sums are transformed back once."""

import functools
import math

from pdkit._framework.context import Context
from pdkit._native import table
from pdkit._native.entry import Arguments, Entry
from pdkit.cpu.convolution._gradient_driver import GradientEntry
from pdkit.cpu.convolution._weight_gradient import TileGradientDriver
from pdkit.cpu.convolution.base import real_kernels
from pdkit.cpu.convolution.counts import Counts
from pdkit.cpu.convolution.weight_gradient import Blocks, Gradient, direct_blocks, direct_gradient_cycles
from pdkit.cpu.convolution.winograd._gradient import WinogradGradientDriver
from pdkit.cpu.convolution.winograd.implementation import (
    FETCH_CYCLES,
    PASS_CYCLES,
    PRODUCT_CYCLES,
    input_runs,
    run_length,
)
from pdkit.cpu.convolution.winograd.schemes import Scheme, fitting_schemes
from pdkit.cpu.engine.blocking import ceil_div, choose_box, even_share
from pdkit.cpu.engine.sweep import Sweep, make_sweep

# Tiles in a box, whose products repay loading and storing the sums.
BOX_TILES = 32
# Tiles in a split, which repay clearing and adding its own sums.
SPLIT_TILES = 256
# The most sums of a block. Each block transforms both of its sides again, so these may well overflow L2.
BLOCK_BYTES = 1280 << 10


class WinogradBackwardWeights(Gradient):
    supports = Gradient.supports | {"winograd"}

    def configure(self) -> None:
        self.require(self.algorithm != "direct", "the algorithm is 'direct'")
        self.require(max(self.kernel) > 1, "a kernel of one tap has no multiplications to save")
        self.require(max(self.stride) == 1, f"the stride is {self.stride}, not 1")
        kernels, sweep = real_kernels(self.accumulator_dtype), make_sweep(self, may_flatten=False)
        must_repay = self.algorithm == "auto" and self.has_rivals
        if must_repay and min(sweep.in_channels, sweep.out_channels) < 8:
            self.require(False, f"{sweep.in_channels} to {sweep.out_channels} channels do not repay the transforms")
        dense_sweep, candidates = fitting_schemes(self, sweep)
        cycles, index = min([(self._cycles(dense_sweep, each, kernels), at) for at, each in enumerate(candidates)])
        if must_repay:
            self.require(cycles < 0.7 * direct_gradient_cycles(Counts(self)), "the direct algorithm costs less here")
        self.algorithm, scheme = "winograd", candidates[index]

        inputs, channels, vectors = _block_sizes(sweep, scheme, kernels)
        blocks = Blocks(_choose_box(dense_sweep, scheme), sweep.out_channels, channels, inputs, vectors)
        runs = *input_runs(scheme, kernels, inputs), run_length(scheme, kernels, vectors)
        make = functools.partial(WinogradGradientDriver, scheme=scheme, runs=runs)
        self._driver = self.add_driver(make, sweep, blocks, scheme.planes, SPLIT_TILES * math.prod(scheme.outputs))
        blocks = direct_blocks(sweep, kernels)
        self._fallback = self.add_driver(TileGradientDriver, sweep, blocks, sweep.taps, prefix="direct_")

    def _cycles(self, sweep: Sweep, scheme: Scheme, kernels: table.Kernels) -> float:
        """A rough count for the whole problem."""
        inputs, channels, _ = _block_sizes(sweep, scheme, kernels)
        in_vectors, out_vectors = (
            ceil_div(sweep.in_channels, kernels.lanes),
            ceil_div(sweep.out_channels, kernels.lanes),
        )
        tiles, sums = math.prod(map(ceil_div, sweep.counts, scheme.outputs)), sweep.in_channels * out_vectors
        values = scheme.inputs * in_vectors * ceil_div(sweep.out_channels, channels)
        values += scheme.positions * out_vectors * ceil_div(sweep.in_channels, inputs)
        cycles = tiles * (scheme.products * sums * PRODUCT_CYCLES + values * scheme.passes * PASS_CYCLES)
        cycles += ceil_div(tiles, BOX_TILES) * scheme.planes * sums * FETCH_CYCLES
        cycles *= self.src.shape[0] * sweep.phase_count
        return float(self.groups * (cycles + scheme.planes * sums * 4 * FETCH_CYCLES))

    def make_entry(self, ctx: Context, arguments: Arguments) -> Entry:
        return GradientEntry(self._driver, arguments, GradientEntry(self._fallback, arguments))


def _block_sizes(sweep: Sweep, scheme: Scheme, kernels: table.Kernels) -> tuple[int, int, int]:
    """A block's input and output channels, as square as may be, and the vectors of a panel."""
    vectors = even_share(ceil_div(sweep.out_channels, kernels.lanes), kernels.max_vectors)
    width, pairs = vectors * kernels.lanes, BLOCK_BYTES // (scheme.planes * kernels.unit_size)
    channels = width * even_share(ceil_div(sweep.out_channels, width), max(math.isqrt(pairs) // width, 1))
    most_vectors = max(pairs // (channels * kernels.lanes), 1)
    inputs = kernels.lanes * even_share(ceil_div(sweep.in_channels, kernels.lanes), most_vectors)
    return min(inputs, sweep.in_channels), channels, vectors


def _choose_box(sweep: Sweep, scheme: Scheme) -> tuple[int, ...]:
    """Whole tiles of every dense phase."""
    counts = tuple(map(ceil_div, sweep.counts, scheme.outputs))
    _, lines, columns = choose_box(counts, BOX_TILES)
    tiles = even_share(counts[0], BOX_TILES // (lines * columns)), lines, columns
    steps = [phases[0].stride for phases in sweep.phases]
    return tuple([count * size * step for count, size, step in zip(tiles, scheme.outputs, steps, strict=True)])
