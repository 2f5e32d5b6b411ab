"""The weight gradient by the same schemes: both sides are transformed, and the sums are transformed back once."""

import functools
import math

from pdkit._framework.context import Context
from pdkit._framework.epilogue import real_kernels
from pdkit._native.entry import Arguments, Entry
from pdkit.cpu.convolution._gradient_driver import GradientEntry
from pdkit.cpu.convolution._weight_gradient import TileGradientDriver
from pdkit.cpu.convolution.weight_gradient import Blocks, Gradient, direct_blocks, direct_gradient_cycles
from pdkit.cpu.convolution.winograd._data_costs import MOST_TILES
from pdkit.cpu.convolution.winograd._gradient import WinogradGradientDriver
from pdkit.cpu.convolution.winograd.costs import block_sizes, choose_scheme
from pdkit.cpu.convolution.winograd.implementation import (
    input_runs,
    run_length,
)
from pdkit.cpu.convolution.winograd.schemes import Scheme
from pdkit.cpu.engine.blocking import ceil_div, choose_box, even_share
from pdkit.cpu.engine.sweep import Sweep, make_sweep

# Tiles in a split, which repay clearing and adding its own sums.
SPLIT_TILES = 256


class WinogradBackwardWeights(Gradient):
    supports = Gradient.supports | {"winograd"}

    def configure(self) -> None:
        self.require(self.algorithm != "direct", "the algorithm is 'direct'")
        self.require(max(self.kernel) > 1, "a kernel of one tap has no multiplications to save")
        self.require(max(self.stride) == 1, f"the stride is {self.stride}, not 1")
        kernels, sweep = real_kernels(self.accumulator_dtype), make_sweep(self, may_flatten=False)
        _, scheme, dense_sweep = choose_scheme(self, direct_gradient_cycles)
        self.algorithm = "winograd"

        inputs, channels, vectors = block_sizes(sweep, scheme, kernels)
        blocks = Blocks(_choose_box(dense_sweep, scheme), sweep.out_channels, channels, inputs, vectors)
        runs = *input_runs(scheme, kernels, inputs), run_length(scheme, kernels, vectors)
        make = functools.partial(WinogradGradientDriver, scheme=scheme, runs=runs)
        self._driver = self.add_driver(make, sweep, blocks, scheme.planes, SPLIT_TILES * math.prod(scheme.outputs))
        blocks = direct_blocks(sweep, kernels)
        self._fallback = self.add_driver(TileGradientDriver, sweep, blocks, sweep.taps, prefix="direct_")

    def make_entry(self, ctx: Context, arguments: Arguments) -> Entry:
        return GradientEntry(self._driver, arguments, GradientEntry(self._fallback, arguments))


def _choose_box(sweep: Sweep, scheme: Scheme) -> tuple[int, ...]:
    """Whole tiles of every dense phase."""
    counts = tuple(map(ceil_div, sweep.counts, scheme.outputs))
    _, lines, columns = choose_box(counts, MOST_TILES)
    tiles = even_share(counts[0], MOST_TILES // (lines * columns)), lines, columns
    steps = [phases[0].stride for phases in sweep.phases]
    return tuple([count * size * step for count, size, step in zip(tiles, scheme.outputs, steps, strict=True)])
