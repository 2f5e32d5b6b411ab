"""The general implementation: the tile product, with output channels in the lanes."""

import math
from typing import NamedTuple

import numpy as np

from pdkit._arrays.dtypes import INT32, DType, name_of
from pdkit._arrays.intake import Array
from pdkit._native import table
from pdkit.cpu.convolution._direct import DirectDriver
from pdkit.cpu.convolution.base import UINT8, CpuConvolution
from pdkit.cpu.convolution.counts import Counts
from pdkit.cpu.engine._packing import pack_panels
from pdkit.cpu.engine.blocking import (
    CACHED_BYTES,
    JOB_WORK,
    Blocking,
    balance,
    box_count,
    ceil_div,
    choose_box,
    even_share,
    panel_vectors,
    round_up,
    share_parts,
    sum_block,
    workers_for,
)
from pdkit.cpu.engine.sweep import Sweep
from pdkit.primitives.convolution.backward import ConvolutionBackwardData
from pdkit.primitives.convolution.forward import ConvolutionForward

# Weights that a strip's tiles share before moving on.
CHUNK_BYTES = 256 << 10
# Pixels whose sums are kept while the chunks pass.
STRIP_PIXELS = 112
# The source of a strip that keeps no sums.
STRIP_BYTES = 16 << 10
# A tap of up to this many units is too short a loop.
SHORT_TAP = 16
# A strip's lists hold this many taps at most, unless one tile alone has more.
LISTED_TAPS = 2048
# To store a pixel whose last vector is part-filled, which a kernel without masks leaves to the epilogue.
PART_VECTOR_CYCLES = 25.0


class Layout(NamedTuple):
    """The order of packed weights, which ``_direct.pyx`` describes."""

    isa: str
    arithmetic: str
    vectors: int
    panels: int  # of one group
    channels: int  # of one group in a staged pixel
    merged_columns: int
    depth: int  # units of one tap
    chunk_depth: int


class Direct(CpuConvolution):
    def configure(self) -> None:
        super().configure()
        self._layouts: list[tuple[str, Layout, table.Kernels]] = []
        sweep = self.sweep()
        self._bundle = _bundle_size(self.groups, self.channels[1], self.lane_kernels.lanes) if self.is_integer else 1
        if self._bundle > 1:
            inputs, outputs = (self._bundle * channels for channels in self.channels)
            sweep = sweep.with_groups(self.groups // self._bundle, inputs, outputs)
        for kernels, staged_type in self._arithmetics():
            self._plan(sweep, kernels, staged_type)

    def _arithmetics(self) -> list[tuple[table.Kernels, DType]]:
        """The kernels that may run, best first, each with the type in which it reads the source."""
        if self.is_integer:
            words, bytes_ = (self.lane_kernels, np.dtype(np.int16)), table.kernels("bytes")
            src_zero_point = self.attr.zero_points.get("src")
            if bytes_ is None or (src_zero_point and src_zero_point.per_channel):
                return [words]
            return [(bytes_, UINT8)] if self.has_int8_weights else [(bytes_, UINT8), words]
        pairs = table.kernels("bf16") if name_of(self.source.dtype) == "bfloat16" else None
        if pairs and (self.groups == 1 or self.channels[0] % 2 == 0):
            return [(pairs, self.source.dtype)]
        return [(self.lane_kernels, self.accumulator_dtype)]

    def _plan(self, sweep: Sweep, kernels: table.Kernels, staged_type: DType) -> None:
        per_unit, along = kernels.per_unit, sweep.phases[2][0]
        channels = round_up(sweep.in_channels, 2) if kernels.arithmetic == "bf16" else sweep.in_channels
        # A kernel line is one stretch of memory, so it can serve as one longer tap.
        merges = self.direction == "forward" and sweep.groups == 1 and channels <= SHORT_TAP * per_unit
        merged = along.taps if merges and along.dilation == 1 and along.stride <= along.taps > 1 else 0
        depth = ceil_div(channels * (merged or 1), per_unit)
        staged = (
            staged_type != self.source.dtype
            or self.must_stage
            or (self.source.shape[1] > 1 and not self.source.channels_last)
            or sweep.in_channels % per_unit != 0
            or (merged > 0 and (along.origin < 0 or along.last_position >= sweep.sizes[2]))
        )
        if merged:
            sweep = sweep.with_merged_lines()

        all_vectors = ceil_div(sweep.out_channels, kernels.lanes)
        vectors = panel_vectors(all_vectors, kernels)
        row_bytes = vectors * kernels.lanes * kernels.unit_size
        block = depth if self.is_integer else sum_block(depth * sweep.taps)
        chunk_depth = even_share(depth, min(max(CHUNK_BYTES // (sweep.taps * row_bytes), 16), block))
        layout = Layout(
            kernels.isa,
            kernels.arithmetic,
            vectors,
            ceil_div(all_vectors, vectors),
            channels,
            merged,
            depth,
            chunk_depth,
        )
        blocking = self.choose_blocking(sweep, layout, kernels, staged)
        rows = kernels.max_rows[vectors]
        # Sums that go straight to the result need no room, so then a strip may be as long as its source stays in L1.
        keeps_sums = chunk_depth < depth or not (self.epilogue.fits_registers and self.result.channels_last)
        longest = STRIP_PIXELS if keeps_sums else max(STRIP_BYTES // (channels * staged_type.itemsize), STRIP_PIXELS)
        strip = min(max(LISTED_TAPS // sweep.taps, 1) * rows, longest, blocking.box[1] * blocking.box[2])
        driver = DirectDriver(self, sweep, kernels, staged_type, blocking, layout, strip, staged)
        self._layouts.append((self.add_driver(driver, layout), layout, kernels))

    def choose_blocking(self, sweep: Sweep, layout: Layout, kernels: table.Kernels, staged: bool) -> Blocking:
        counts, copies, panels = sweep.counts, self.source.shape[0] * sweep.phase_count, sweep.groups * layout.panels
        products = sweep.taps * layout.depth * layout.vectors
        workers = workers_for(self.result.size / self.result.shape[1] * panels * (products / sweep.phase_count + 4))
        panel_bytes = products * kernels.lanes * kernels.unit_size
        pixel_bytes = layout.depth * kernels.unit_size // (layout.merged_columns or 1) * sweep.source_per_output or 1

        pixels = max(STRIP_PIXELS // 2, min(JOB_WORK // (products * panels), 1024))
        has_halo = staged and sweep.kernel[1] > 1
        if has_halo:  # a staged box should outweigh its halo too
            pixels = max(min(2 * pixels, CACHED_BYTES // pixel_bytes), STRIP_PIXELS)
        box = choose_box(counts, pixels, 4 if has_halo else 1)
        places = copies * box_count(counts, box)
        # Threads split whichever is larger, the weights or the source, and each reads all of the other.
        source_bytes = self.source.size * self.source.dtype.itemsize
        divides = panels % workers == 0 or panels > 4 * workers
        outermost = divides and not staged and panels * panel_bytes > source_bytes
        most = max(CACHED_BYTES // panel_bytes, 1) if outermost else panels
        if sweep.groups > 1:
            most = min(most, layout.panels * max(CACHED_BYTES // (pixel_bytes * box[1] * box[2]), 1))
        per_job = share_parts(panels, places, workers, most)
        box = balance(counts, box, copies * (panels // per_job), workers, 24)
        return Blocking(box, panels, per_job, outermost, workers)

    def arrange(self, weights: Array) -> tuple[str, Array]:
        name, layout, kernels = self._layouts[0]
        if len(self._layouts) > 1 and not -128 <= weights.min() <= weights.max() <= 127:
            name, layout, kernels = self._layouts[1]
        if self._bundle > 1:
            weights = _block_diagonal(weights, self._bundle)
        if layout.merged_columns or kernels.per_unit > 1:
            weights = _as_units_of_depth(weights, layout, kernels)
        packed, chunks = self.allocate_packed(name), ceil_div(layout.depth, layout.chunk_depth)
        units = packed.view(INT32 if weights.dtype == INT32 else self.accumulator_dtype)
        shape = len(weights), layout.panels, chunks, weights.shape[3], -1, layout.vectors * kernels.lanes
        pack_panels(kernels, weights, units.reshape(shape))
        return name, packed


def direct_cycles(c: Counts) -> float:
    groups, inputs, outputs, per_unit = c.groups, c.inputs, c.outputs, 1
    if c.is_integer:
        bundle, per_unit = _bundle_size(int(groups), int(outputs), int(c.lanes)), 4 if table.kernels("bytes") else 2
        groups, inputs, outputs = groups / bundle, inputs * bundle, outputs * bundle
    elif c.source_type.itemsize == 2 and name_of(c.source_type) == "bfloat16" and table.kernels("bf16"):
        per_unit = 2
    vectors, panels, depth = groups * c.vectors(outputs), groups * c.vectors(outputs / 4), math.ceil(inputs / per_unit)
    # A tile skips a tap only if all of its rows can, and needs its own list of taps unless it is inside a long line.
    taps = math.sqrt(min(c.products, 8 * c.pairs) * c.pairs)
    listed = min(4 * (1 - c.pairs / c.products) + 8 / c.column.outputs * (c.column.outputs < 32), 1)
    waiting = waiting_factor(c.line.outputs * c.column.outputs, vectors / groups)
    product = 0.78 if c.is_integer and per_unit == 2 else 0.55  # one of words then takes two instructions
    cycles = taps * depth * (product * vectors * waiting + 0.25 * panels) + c.products * (3.0 * listed + 0.6 * panels)
    cycles += PART_VECTOR_CYCLES * c.pixels * groups * (outputs % c.lanes > 0 and not c.masks_lanes)
    cycles += 8.0 * c.pixels * vectors + c.slices * (220.0 + 45.0 * panels) + c.transposing_cycles(vectors)
    # In a network, even packed weights come from memory. Several taps are packed by part-filled transposes.
    packing = (1.3 + 0.6 * (c.taps > 1)) * c.packed_taps * vectors / c.groups * c.lanes
    return cycles + 3.0 * c.taps * depth * vectors + packing


def waiting_factor(rows: float, vectors: float) -> float:
    """How many times slower a tile is for having so few sums that it waits for their last products."""
    return max(8 / (min(max(rows, 1), 8) * min(vectors, 4)), 1)


def _bundle_size(groups: int, outputs: int, lanes: int) -> int:
    """How many narrow groups to treat as one, with zeros between them. Not for floats: zero times NaN is NaN."""
    return next((size for size in range(lanes // outputs, 1, -1) if groups % size == 0), 1)


def _block_diagonal(weights: Array, bundle: int) -> Array:
    groups, outputs, inputs, taps = weights.shape
    blocks = np.zeros((groups // bundle, bundle, outputs, bundle, inputs, taps), weights.dtype)
    for index in range(bundle):
        blocks[:, index, :, index] = weights[index::bundle]
    return blocks.reshape(-1, bundle * outputs, bundle * inputs, taps)


def _as_units_of_depth(weights: Array, layout: Layout, kernels: table.Kernels) -> Array:
    """(groups, channels, depth, taps) for any arithmetic. Units of several numbers come as int32."""
    groups, outputs, inputs, taps = weights.shape
    columns, per_unit = layout.merged_columns or 1, kernels.per_unit
    chunks, outer = ceil_div(layout.depth, layout.chunk_depth), (groups, outputs, taps // columns)
    length = (chunks * layout.chunk_depth if kernels.has_weight_sums else layout.depth) * per_unit
    numbers = np.zeros((*outer, length), np.int8 if per_unit == 4 else weights.dtype)
    pixels = numbers[..., : columns * layout.channels].reshape(*outer, columns, layout.channels)
    pixels[..., :inputs] = weights.swapaxes(2, 3).reshape(*outer, columns, inputs)
    units = numbers if per_unit == 1 else numbers.view(INT32)
    if kernels.has_weight_sums:
        sums = numbers.reshape(*outer, chunks, -1).sum(-1, INT32, keepdims=True)
        units = np.concatenate([sums, units.reshape(*outer, chunks, -1)], -1).reshape(*outer, -1)
    return units.swapaxes(2, 3)


class DirectForward(Direct, ConvolutionForward):
    supports = CpuConvolution.supports | {"padding_mode"}


class DirectBackwardData(Direct, ConvolutionBackwardData):
    pass
