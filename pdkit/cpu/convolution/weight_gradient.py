"""The weight gradient. Nothing that orders its sums depends on the thread count."""

import math
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from pdkit._arrays.dtypes import FLOATS
from pdkit._framework.context import Context
from pdkit._framework.epilogue import real_kernels
from pdkit._framework.native import NativeImplementation
from pdkit._native import parallel, table
from pdkit._native.entry import Arguments, Entry
from pdkit.cpu.convolution._gradient_driver import GradientDriver, GradientEntry
from pdkit.cpu.convolution._weight_gradient import DepthwiseGradientDriver, PlanarGradientDriver, TileGradientDriver
from pdkit.cpu.convolution.counts import Counts
from pdkit.cpu.convolution.depthwise import TILE_PIXELS
from pdkit.cpu.convolution.direct import waiting_factor
from pdkit.cpu.engine.blocking import (
    CACHED_BYTES,
    LONGEST_JOB,
    box_count,
    ceil_div,
    choose_box,
    even_share,
    round_up,
    workers_for,
)
from pdkit.cpu.engine.sweep import Sweep, make_sweep
from pdkit.memory import Dims
from pdkit.primitives.convolution.backward import ConvolutionBackwardWeights

# Pixels are split until there are this many jobs, whatever the machine.
JOBS = 16
# A split must have this many pixels to repay clearing and adding its own sums.
SPLIT_PIXELS = 256
# There are fewer splits if their sums together would pass this.
SPLIT_BYTES = 64 << 20
# The most sums of a depthwise block, and of any other.
SUMS_BYTES, BLOCK_BYTES = 12 << 10, 384 << 10
# The most channels on either side of a block.
BLOCK_CHANNELS = 256
# A box's panel of diff_dst, which stays in L1.
PANEL_BYTES = 28 << 10


class Blocks(NamedTuple):
    """``_weight_gradient.pyx`` explains these."""

    box: Dims
    span: int
    channels: int
    inputs: int
    vectors: int = 1


class Gradient(NativeImplementation, ConvolutionBackwardWeights):
    supports = frozenset({"channel_slices"})
    dtypes = FLOATS
    driver_class: ClassVar[type[GradientDriver]]

    def choose_blocks(self, sweep: Sweep, kernels: table.Kernels) -> Blocks:
        raise NotImplementedError

    def configure(self) -> None:
        kernels = real_kernels(self.accumulator_dtype)
        sweep = make_sweep(self, may_flatten=True)
        self._driver = self.add_driver(self.driver_class, sweep, self.choose_blocks(sweep, kernels), sweep.taps)

    def add_driver(
        self,
        make: Callable[..., GradientDriver],
        sweep: Sweep,
        blocks: Blocks,
        rows_per_input: int,
        split_pixels: int = SPLIT_PIXELS,
        prefix: str = "",
    ) -> GradientDriver:
        """Split the pixels between jobs, and book their memory under names with this ``prefix``."""
        kernels = real_kernels(self.accumulator_dtype)
        count = self.diff_dst.shape[1] // blocks.span * ceil_div(blocks.span, blocks.channels)
        count *= ceil_div(sweep.in_channels, blocks.inputs)
        boxes, pixels = (
            self.src.shape[0] * box_count(sweep.counts, blocks.box),
            self.diff_dst.size // self.diff_dst.shape[1],
        )
        sums = count * round_up(blocks.channels, kernels.lanes) * blocks.inputs * rows_per_input
        most_splits = max(min(ceil_div(JOBS, count), SPLIT_BYTES // (sums * kernels.unit_size)), 2 if count == 1 else 1)
        splits = max(min(most_splits, boxes, pixels // split_pixels), 1)
        splits = 1 << splits.bit_length() - 1  # so that jobs divide evenly among the usual thread counts
        work = pixels * self.diff_weights.size / min(kernels.lanes, blocks.channels)
        rounds = int(work // (splits * count * LONGEST_JOB)) + 1  # a long split takes several, so that Ctrl-C works
        driver = make(self, sweep, kernels, blocks, splits, rounds, workers_for(work))
        driver.book(self.scratchpad, most_splits, min(parallel.most_threads(), most_splits * count), prefix)
        return driver

    def make_entry(self, ctx: Context, arguments: Arguments) -> Entry:
        return GradientEntry(self._driver, arguments)


def direct_blocks(sweep: Sweep, kernels: table.Kernels) -> Blocks:
    vectors = even_share(ceil_div(sweep.out_channels, kernels.lanes), kernels.max_vectors)
    width = vectors * kernels.lanes
    # Each block stages both of its sides again, so the squarer the better, while its sums stay in cache.
    numbers = BLOCK_BYTES // kernels.unit_size // sweep.taps
    channels = width * even_share(ceil_div(sweep.out_channels, width), min(BLOCK_CHANNELS, int(numbers**0.5)) // width)
    inputs = even_share(sweep.in_channels, max(min(numbers // channels, BLOCK_CHANNELS), 1))
    if inputs < sweep.in_channels and inputs > kernels.lanes:
        inputs = round_up(inputs, kernels.lanes)
    box = choose_box(sweep.counts, PANEL_BYTES // (width * kernels.unit_size), 4 if sweep.kernel[1] > 1 else 1)
    return Blocks(box, sweep.out_channels, channels, inputs, vectors)


class DirectBackwardWeights(Gradient):
    """The general case: the tile product, with output channels in the lanes."""

    driver_class = TileGradientDriver

    def choose_blocks(self, sweep: Sweep, kernels: table.Kernels) -> Blocks:
        return direct_blocks(sweep, kernels)


def direct_gradient_cycles(c: Counts) -> float:
    vectors, panels = c.groups * c.vectors(c.outputs), c.groups * c.vectors(c.outputs / 4)
    blocks = c.groups * math.ceil(c.outputs / BLOCK_CHANNELS) * math.ceil(c.inputs / BLOCK_CHANNELS)
    pixels, waiting = c.line.outputs * c.column.outputs, waiting_factor(max(c.inputs, c.taps), vectors / c.groups)
    cycles = c.products * c.inputs * (0.55 * vectors * waiting + 0.55 * panels)
    cycles += vectors * c.inputs * c.taps * (11.0 + 3.8 * c.slices * math.ceil(pixels / 112))
    cycles += c.slices * blocks * (420.0 + 36.0 * c.taps) + 7.5 * c.pixels * vectors
    cycles += 43.0 * c.source_lines * c.groups * min(c.column.stride, c.column.taps)
    if not c.channels_last:
        cycles += 1.3 * c.source_lines * c.source_width * c.groups * c.inputs * (c.column.stride > 1)
        cycles += 90.0 * c.slices * c.vectors(pixels) * vectors
    return cycles


class DepthwiseBackwardWeights(Gradient):
    """One filter for each channel, with channels in the lanes."""

    driver_class = DepthwiseGradientDriver

    def choose_blocks(self, sweep: Sweep, kernels: table.Kernels) -> Blocks:
        self.require(
            sweep.in_channels == sweep.out_channels == 1 and self.groups >= kernels.lanes // 2,
            f"needs {kernels.lanes // 2} or more groups of one channel",
        )
        in_place = self.src.dtype == self.accumulator_dtype and self.src.channels_last and self.diff_dst.channels_last
        # A block's sums stay in L1. Staged pixels do too, if there are few channels in each.
        most = max(SUMS_BYTES // (sweep.taps * kernels.lanes * kernels.unit_size), 1) if in_place else 2
        vectors = even_share(ceil_div(self.groups, kernels.lanes), most)
        pixels = 256 if in_place else 512 // sweep.source_per_output
        return Blocks(
            choose_box(sweep.counts, max(pixels, 32), 2 * sweep.kernel[1]),
            self.groups,
            vectors * kernels.lanes,
            1,
            vectors,
        )


def depthwise_gradient_cycles(c: Counts) -> float:
    if c.inputs * c.outputs > 1 or 2 * c.groups < c.lanes:
        return math.inf
    vectors, source = c.vectors(c.groups), c.source_lines * c.source_width * c.groups
    per_vector = (
        1.5 * c.pairs + c.lines * math.ceil(c.column.outputs / TILE_PIXELS) * (40.0 + 1.4 * c.taps) + 7.8 * c.taps
    )
    cycles = vectors * per_vector + 140.0 * c.slices + 0.25 * source
    if not c.channels_last:
        cycles += 0.65 * source + 1.0 * c.pixels * c.groups + 170.0 * c.source_lines / c.line.size * vectors
    return cycles


class PlanarBackwardWeights(Gradient):
    """Very few channels in a group, so the lanes run along the width."""

    driver_class = PlanarGradientDriver

    def choose_blocks(self, sweep: Sweep, kernels: table.Kernels) -> Blocks:
        inputs, outputs = sweep.in_channels, sweep.out_channels
        self.require(_has_few_channels(inputs, outputs, kernels.lanes), f"{inputs} to {outputs} channels are too many")
        if self.has_rivals:
            self.require(planar_gradient_cycles(Counts(self)) < math.inf, "channels in the lanes cost less here")
        groups = min(ceil_div(kernels.lanes, min(inputs, outputs)), self.groups)
        pixels = CACHED_BYTES // (groups * (inputs * sweep.source_per_output + outputs) * kernels.unit_size)
        longest = LONGEST_JOB * kernels.lanes // (groups * inputs * outputs * sweep.taps)
        # Tall boxes share their halo, but a huge kernel's few pixels must still fill the lanes.
        lines = min(2 * sweep.kernel[1] - 1, longest // (16 * kernels.lanes))
        box = choose_box(sweep.counts, max(min(pixels, longest), 256), lines)
        return Blocks(box, self.groups * outputs, groups * outputs, inputs)


def _has_few_channels(inputs: float, outputs: float, lanes: float) -> bool:
    return 2 * outputs <= lanes and inputs <= 256


def planar_gradient_cycles(c: Counts) -> float:
    if not _has_few_channels(c.inputs, c.outputs, c.lanes):
        return math.inf
    inputs, vectors = c.groups * c.inputs, c.lines * c.vectors(c.column.outputs)
    cycles = (2.0 * vectors + 19.0 * c.slices) * c.taps * inputs * c.outputs + 11.0 * vectors * c.groups * c.outputs
    cycles += 0.74 * c.patch_pixels * inputs + 38.0 * c.source_lines * min(c.column.stride, c.column.taps)
    if c.column.stride > 1 and not c.channels_last:
        cycles += 0.5 * c.source_lines * c.source_width * inputs
    cycles += 600.0 * c.slices
    return cycles if cycles < direct_gradient_cycles(c) else math.inf
