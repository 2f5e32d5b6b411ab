"""Three taps at stride 1 with fewer multiplications: a quarter as many in two dimensions, and half in one."""

import math

import numpy as np

from pdkit._arrays.dtypes import FLOATS, name_of
from pdkit._arrays.intake import Array
from pdkit._native import table
from pdkit.cpu.convolution._winograd import WinogradDriver
from pdkit.cpu.convolution.base import CpuConvolution
from pdkit.cpu.engine._packing import pack_panels
from pdkit.cpu.engine.blocking import (
    CACHED_BYTES,
    Blocking,
    balance,
    box_count,
    ceil_div,
    choose_box,
    even_share,
    share_parts,
    workers_for,
)
from pdkit.cpu.engine.sweep import Sweep
from pdkit.primitives.convolution.backward import ConvolutionBackwardData
from pdkit.primitives.convolution.forward import ConvolutionForward

# Outputs of a tile, in the order of the native table.
TILES = ((4, 4), (2, 2), (1, 4))
# Rough cycles for one vector, measured on Zen 5: to load it from beyond L2, and to put it through a transform.
FETCH_CYCLES = 3
TRANSFORM_CYCLES = 3
# Tiles in a job: enough to repay fetching the weights, and otherwise as many as keep their transforms in L2.
FEWEST_TILES, MOST_TILES = 24, 32


def _positions(tile: tuple[int, int]) -> int:
    return math.prod([size + 2 * (size > 1) for size in tile])


class Winograd(CpuConvolution):
    supports = frozenset({"pre_ops", "post_ops", "winograd", "channel_slices"})
    dtypes = FLOATS

    def configure(self) -> None:
        super().configure()
        self.require(self.algorithm != "direct", "the algorithm is 'direct'")
        if self.kernel[-2:] not in ((3,), (1, 3), (3, 3)) or max(*self.stride, *self.dilation) > 1:
            self.require(False, f"kernel {self.kernel} is not 3 or 3x3 at stride 1 and dilation 1")
        kernels, (inputs, outputs) = self.lane_kernels, self.channels
        if self.algorithm == "auto" and min(inputs, outputs) < 8:
            self.require(False, f"{inputs} to {outputs} channels do not repay the transforms")
        sweep = self.sweep(may_flatten=False)
        cycles, tile = min(
            (self._cycles(sweep, tile), tile) for tile in TILES if (tile[0] > 1) == (sweep.kernel[1] > 1)
        )
        if self.algorithm == "auto":
            self.require(cycles < 0.9 * self._cycles(sweep, None), "the direct algorithm costs less here")
        self.algorithm = "winograd"

        all_vectors = ceil_div(outputs, kernels.lanes)
        self._vectors = even_share(all_vectors, kernels.max_vectors)
        blocking = self._choose_blocking(sweep, tile, self.groups * ceil_div(all_vectors, self._vectors), cycles)
        staged = (
            self.source.dtype != self.accumulator_dtype
            or not self.source.channels_last
            or inputs % kernels.lanes != 0
            or self.pre_ops is not None
        )
        self._driver = WinogradDriver(
            self, sweep, kernels, self.accumulator_dtype, blocking, TILES.index(tile), self._vectors, staged
        )
        self._kernels = kernels
        self._layout = self.add_driver(self._driver, kernels.isa, kernels.arithmetic, tile)

    def _cycles(self, sweep: Sweep, tile: tuple[int, int] | None) -> float:
        """A rough count for the whole problem, with this tile or else by the direct algorithm."""
        (inputs, outputs), lanes, (depth, height, width) = self.channels, self.lane_kernels.lanes, sweep.counts
        slices, weights = self.source.shape[0] * depth, inputs * ceil_div(outputs, lanes) * sweep.kernel[0]
        if tile is None:
            planes = sweep.kernel[1] * 3
            pairs = name_of(self.source.dtype) == "bfloat16" and table.kernels("bf16") is not None
            running = slices * planes * weights * max(height * width * (0.28 if pairs else 0.53), FETCH_CYCLES)
        else:
            planes, tiles = _positions(tile), ceil_div(height, tile[0]) * ceil_div(width, tile[1])
            transformed = ceil_div(inputs, lanes) * sweep.kernel[0] + ceil_div(outputs, lanes)
            running = (
                slices
                * planes
                * (weights * max(tiles * 0.56, 2 * FETCH_CYCLES) + tiles * transformed * TRANSFORM_CYCLES)
            )
            planes += sweep.kernel[1] * 3
        return self.groups * (running + (0 if self.reuses_weights else planes * weights * 3 * FETCH_CYCLES))

    def _choose_blocking(self, sweep: Sweep, tile: tuple[int, int], panels: int, cycles: float) -> Blocking:
        kernels, workers = self.lane_kernels, workers_for(2 * cycles)
        counts = sweep.counts[0], ceil_div(sweep.counts[1], tile[0]), ceil_div(sweep.counts[2], tile[1])
        tile_bytes = (
            _positions(tile) * (sweep.in_channels * sweep.kernel[0] + self._vectors * kernels.lanes) * kernels.unit_size
        )
        box = choose_box(counts, min(max(3 * CACHED_BYTES // tile_bytes, FEWEST_TILES), MOST_TILES))
        places = self.source.shape[0] * box_count(counts, box)
        # Splitting a box's panels between threads makes each transform its inputs, so that comes last.
        per_job = share_parts(panels, 2 * places, workers, panels // self.groups)
        box = balance(counts, box, self.source.shape[0] * (panels // per_job), workers, 12)
        return Blocking((1, box[1] * tile[0], box[2] * tile[1]), panels, per_job, False, workers)

    def arrange(self, weights: Array) -> tuple[str, Array]:
        packed, driver, lanes = self.allocate_packed(self._layout), self._driver, self._vectors * self._kernels.lanes
        groups, outputs, inputs, taps = weights.shape
        planes = packed.view(self.accumulator_dtype).reshape(groups, ceil_div(outputs, lanes), 1, driver.planes, -1)
        plain = planes[..., -taps:, : inputs * lanes].reshape(groups, -1, 1, taps, inputs, lanes)
        # Backward data is a forward convolution with the kernel reversed.
        pack_panels(self._kernels, weights, plain if self.direction == "forward" else np.flip(plain, 3))
        driver.transform(packed)
        return self._layout, packed


class WinogradForward(Winograd, ConvolutionForward):
    pass


class WinogradBackwardData(Winograd, ConvolutionBackwardData):
    pass
