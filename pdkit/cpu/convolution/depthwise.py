"""One filter for each channel, with channels in the lanes."""

import math

import numpy as np

from pdkit._arrays.dtypes import name_of
from pdkit._arrays.intake import Array
from pdkit._native import table
from pdkit.cpu.convolution._depthwise import DepthwiseDriver
from pdkit.cpu.convolution.base import UINT8, CpuConvolution, as_units
from pdkit.cpu.convolution.counts import Counts
from pdkit.cpu.convolution.planar import planar_cycles
from pdkit.cpu.engine._packing import pack_panels
from pdkit.cpu.engine.blocking import (
    CACHED_BYTES,
    JOB_WORK,
    JOBS_PER_THREAD,
    LONGEST_PLAIN_SUM,
    Blocking,
    balance,
    box_count,
    ceil_div,
    choose_box,
    share_parts,
    workers_for,
)
from pdkit.cpu.engine.sweep import Sweep
from pdkit.primitives.convolution.backward import ConvolutionBackwardData
from pdkit.primitives.convolution.forward import ConvolutionForward

# Channels of a job that stages its source or its sums: four cache lines of each pixel.
STAGED_CHANNELS = 64
LARGE_KERNEL = 80
# The most pixels of a line that the kernel takes at once.
TILE_PIXELS = 8
# With channels first, lines of this many pixels may run faster with those in the lanes.
LONG_LINE = 48


class ChannelWise(CpuConvolution):
    def configure(self) -> None:
        super().configure()
        kernels, source_type = self.lane_kernels, UINT8 if self.is_integer else self.accumulator_dtype
        if self.channels != (1, 1) or self.groups < kernels.lanes:
            self.require(
                False, f"needs {kernels.lanes} or more groups of one channel, not {self.groups} of {self.channels}"
            )
        if math.prod(self.kernel) > LONGEST_PLAIN_SUM:
            self.require(not _has_long_sums(Counts(self)), "its kernel cannot take a long sum in blocks")
        if self.has_rivals and not self.source.channels_last:
            self.require(depthwise_cycles(Counts(self)) < math.inf, "pixels in the lanes cost less here")
        if name_of(self.source.dtype) == "bfloat16" and (widening := table.kernels("bf16")):
            kernels, source_type = widening, self.source.dtype
        sweep, staged = self.sweep(), source_type != self.source.dtype or not self.source.channels_last
        # Bytes take three kernel lines in one product, which pays if there are that many.
        if self.has_int8_weights and sweep.kernel[0] * sweep.kernel[1] >= 3 * sweep.phase_count:
            kernels = table.kernels("bytes") or kernels
        self._packs_bytes = kernels.arithmetic == "bytes"
        # A large kernel reads each pixel so often that it pays to gather a few channels into L1 first.
        staged = staged or sweep.taps >= LARGE_KERNEL or self.must_stage
        driver = DepthwiseDriver(
            self, sweep, kernels, source_type, self.choose_blocking(sweep, kernels, staged), staged
        )
        self._layout = self.add_driver(driver, name_of(self.accumulator_dtype), self._packs_bytes)

    def choose_blocking(self, sweep: Sweep, kernels: table.Kernels, staged: bool) -> Blocking:
        counts, copies, lanes = sweep.counts, self.source.shape[0] * sweep.phase_count, kernels.lanes
        workers = workers_for(self.result.size / lanes * (sweep.taps / sweep.phase_count + 8))
        if not staged and self.epilogue.fits_registers and self.result.channels_last:
            # Whole pixels stream best, as long as the lines under the kernel stay in cache.
            line_bytes = sweep.kernel[0] * sweep.kernel[1] * min(sweep.sizes[2], 256) * self.source.dtype.itemsize
            most = max(min(CACHED_BYTES // max(line_bytes, 1), self.groups), STAGED_CHANNELS)
            pixels = JOB_WORK * lanes // (most * (sweep.taps + 8 * sweep.source_per_output))
            box, weight = choose_box(counts, max(pixels, min(counts[2], 128), 1)), JOBS_PER_THREAD // 2
        else:
            most = STAGED_CHANNELS if self.source.channels_last and sweep.taps < LARGE_KERNEL else lanes
            pixels = CACHED_BYTES // 8 // (most * kernels.unit_size * sweep.source_per_output)
            box, weight = choose_box(counts, max(pixels, 64), 4 * sweep.kernel[1]), 1
        # Splitting a pixel's channels repeats each line's set-up, so it counts for less than splitting lines.
        places = weight * copies * box_count(counts, box)
        vectors = share_parts(self.groups // lanes, places, workers, ceil_div(most, lanes))
        box = balance(counts, box, copies * (self.groups // (vectors * lanes)), workers, 8)
        return Blocking(box, self.groups, vectors * lanes, False, workers)

    def arrange(self, weights: Array) -> tuple[str, Array]:
        packed = self.allocate_packed(self._layout)
        if self._packs_bytes:
            packed.view(np.int8).reshape(-1, self.groups)[...] = weights[:, 0, 0].T
        else:
            by_tap = packed.view(self.accumulator_dtype).reshape(1, 1, 1, -1, 1, self.groups)
            pack_panels(self.lane_kernels, as_units(weights).swapaxes(0, 1), by_tap)
        return self._layout, packed


def _has_long_sums(c: Counts) -> bool:
    return c.pairs > LONGEST_PLAIN_SUM * c.pixels and not c.is_integer


def depthwise_cycles(c: Counts) -> float:
    if c.inputs * c.outputs > 1 or c.groups < c.lanes or _has_long_sums(c):
        return math.inf
    vectors, kernel_lines = c.vectors(c.groups), c.slice.taps * c.line.taps / (c.slice.phases * c.line.phases)
    tiles, per_line = c.lines * math.ceil(c.column.outputs / TILE_PIXELS), 100.0 + 4.5 * kernel_lines
    cycles = vectors * (0.8 * c.pairs + tiles * (11.0 + 4.0 * c.pairs / c.pixels))
    cycles += 2.0 * c.packed_taps + 0.12 * c.source_lines * c.source_width * c.groups
    if c.channels_last:
        return cycles + c.lines * per_line + 0.6 * c.pixels * c.groups
    staging = c.transposing_cycles(vectors) + 120.0 * c.source_lines / c.line.size * vectors
    cycles += c.lines * vectors * per_line + staging + 2.2 * c.pixels * c.groups * (c.column.phases > 1)
    return math.inf if c.column.outputs >= LONG_LINE and planar_cycles(c) < cycles else cycles


class DepthwiseForward(ChannelWise, ConvolutionForward):
    supports = CpuConvolution.supports | {"padding_mode"}


class DepthwiseBackwardData(ChannelWise, ConvolutionBackwardData):
    pass
