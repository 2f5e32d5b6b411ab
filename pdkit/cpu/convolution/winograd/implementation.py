"""Forward and backward data: cuts the problem into jobs, and packs the weights."""

import math
from typing import NamedTuple

import numpy as np

from pdkit._arrays.dtypes import INT32
from pdkit._arrays.intake import Array
from pdkit._native import table
from pdkit.cpu.convolution.base import CpuConvolution
from pdkit.cpu.convolution.direct import direct_cycles
from pdkit.cpu.convolution.winograd._data_costs import FEWEST_TILES, MOST_TILES
from pdkit.cpu.convolution.winograd._driver import WinogradDriver
from pdkit.cpu.convolution.winograd.costs import choose_scheme
from pdkit.cpu.convolution.winograd.schemes import Scheme
from pdkit.cpu.engine._packing import pack_panels
from pdkit.cpu.engine.blocking import (
    CACHED_BYTES,
    Blocking,
    balance,
    box_count,
    ceil_div,
    choose_box,
    even_share,
    panel_vectors,
    share_parts,
    workers_for,
)
from pdkit.cpu.engine.sweep import Sweep
from pdkit.memory import Dims
from pdkit.primitives.convolution.backward import ConvolutionBackwardData
from pdkit.primitives.convolution.forward import ConvolutionForward

# Each buffer of the passes, and the part of a pixel that they take at a time.
BUFFER_BYTES, PIXEL_BYTES = 12 << 10, 256


class Layout(NamedTuple):
    """The arguments of the driver that ``_tiles.pxd`` and ``_filters.pyx`` describe."""

    vectors: int  # of a panel
    chunk_depth: int
    input_vectors: int
    input_run: int
    output_run: int
    is_plain: bool


class Winograd(CpuConvolution):
    supports = CpuConvolution.supports | {"winograd"}

    def configure(self) -> None:
        self.require(self.algorithm != "direct", "the algorithm is 'direct'")
        self.require(max(self.kernel) > 1, "a kernel of one tap has no multiplications to save")
        super().configure()
        cycles, scheme, sweep = choose_scheme(self, direct_cycles)
        self.algorithm, self._scheme = "winograd", scheme

        kernels, outputs = self.lane_kernels, self.channels[1]
        all_vectors = ceil_div(outputs, kernels.lanes)
        self._vectors = panel_vectors(all_vectors, kernels)
        blocking = self._choose_blocking(sweep, scheme, self.groups * ceil_div(all_vectors, self._vectors), cycles)
        staged_type = np.dtype(np.int16) if self.is_integer else self.accumulator_dtype
        self._driver = WinogradDriver(self, sweep, kernels, staged_type, blocking, scheme, self._choose_layout(scheme))
        self._layout = self.add_driver(self._driver, kernels.isa, kernels.arithmetic, scheme.name)

    @property
    def _depth(self) -> int:
        """The units of one group's pixel."""
        return ceil_div(self.channels[0], 2) if self.is_integer else self.channels[0]

    def _choose_blocking(self, sweep: Sweep, scheme: Scheme, panels: int, cycles: float) -> Blocking:
        kernels, workers, tile = self.lane_kernels, workers_for(2 * cycles), scheme.outputs
        counts = tuple(map(ceil_div, sweep.counts, tile))
        values = scheme.inputs * self._depth + scheme.positions * self._vectors * kernels.lanes
        tiles = min(max(3 * CACHED_BYTES * scheme.kinds // (values * kernels.unit_size), FEWEST_TILES), MOST_TILES)
        _, lines, columns = choose_box(counts, tiles)
        box: Dims = even_share(counts[0], tiles // (lines * columns)), lines, columns
        copies = self.source.shape[0] * sweep.phase_count
        # Splitting a box's panels between threads makes each transform its inputs, so that comes last.
        per_job = share_parts(panels, 2 * copies * box_count(counts, box), workers, panels // self.groups)
        box = balance(counts, box, copies * (panels // per_job), workers, 12)
        return Blocking((box[0] * tile[0], box[1] * tile[1], box[2] * tile[2]), panels, per_job, False, workers)

    def _choose_layout(self, scheme: Scheme) -> Layout:
        kernels, inputs, source = self.lane_kernels, self._depth, self.source
        input_vectors, input_run = input_runs(scheme, kernels, inputs)
        return Layout(
            vectors=self._vectors,
            chunk_depth=inputs if self.is_integer else even_share(inputs, scheme.longest_chunk),
            input_vectors=input_vectors,
            input_run=input_run,
            output_run=run_length(scheme, kernels, self._vectors),
            is_plain=source.dtype == self.accumulator_dtype and source.channels_last and not self.must_stage,
        )

    def arrange(self, weights: Array) -> tuple[str, Array]:
        packed, filters, longest_depth = self.allocate_packed(self._layout), self._scheme.filters, self._depth
        if self.is_integer:
            weights, longest_depth = _in_pairs(weights), _longest_exact_depth(weights, self._scheme)
        (groups, outputs, inputs, taps), lanes = weights.shape, self._vectors * self.lane_kernels.lanes
        shape = groups, ceil_div(outputs, lanes), 1, filters.planes, self._driver.plane_bytes
        planes = packed[: math.prod(shape)].reshape(shape).view(self.accumulator_dtype)
        plain = planes[..., -taps:, : inputs * lanes].reshape(groups, -1, 1, taps, inputs, lanes)
        pack_panels(self.lane_kernels, weights, plain)
        self._driver.transform(packed, longest_depth)
        return self._layout, packed


def run_length(scheme: Scheme, kernels: table.Kernels, vectors: int) -> int:
    """The tiles that passes take at a time, with so many vectors of each pixel."""
    tile_bytes = scheme.positions // scheme.kinds * vectors * kernels.lanes * kernels.unit_size
    return max(3 * BUFFER_BYTES // (2 * tile_bytes), 1)


def input_runs(scheme: Scheme, kernels: table.Kernels, depth: int) -> tuple[int, int]:
    """The vectors of a pixel of so many units, and the tiles, that the passes over the source take at a time."""
    vector_bytes = kernels.lanes * kernels.unit_size
    pixel_bytes = min(PIXEL_BYTES, max(BUFFER_BYTES * scheme.kinds // scheme.positions, 2 * vector_bytes))
    vectors = even_share(ceil_div(depth, kernels.lanes), pixel_bytes // vector_bytes)
    return vectors, max(run_length(scheme, kernels, vectors), 2)


def _in_pairs(weights: Array) -> Array:
    """int16 weights as int32 units of two source channels."""
    groups, outputs, inputs, taps = weights.shape
    numbers = np.zeros((groups, outputs, taps, inputs + inputs % 2), np.int16)
    numbers[..., :inputs] = weights.swapaxes(2, 3)
    return numbers.view(INT32).swapaxes(2, 3)


def _longest_exact_depth(weights: Array, scheme: Scheme) -> int:
    """How many pairs of source channels can be summed at a time."""
    magnitudes, pair = np.abs(weights).reshape(-1, weights[0, 0].size), 2 * weights.shape[3]
    depth = ceil_div(weights.shape[2], 2)
    while True:
        sums = np.add.reduceat(magnitudes, np.arange(0, magnitudes.shape[1], depth * pair), 1, np.int64)
        if sums.max() <= scheme.largest_magnitudes:
            return depth
        depth = ceil_div(depth, 2)


class WinogradForward(Winograd, ConvolutionForward):
    supports = Winograd.supports | {"padding_mode"}


class WinogradBackwardData(Winograd, ConvolutionBackwardData):
    pass
