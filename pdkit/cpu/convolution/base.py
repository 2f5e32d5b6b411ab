"""What the CPU implementations of forward and backward data share."""

import functools
from typing import Any, NamedTuple

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOAT64, FLOATS, INT32, DType, name_of
from pdkit._arrays.intake import Array, as_array
from pdkit._framework.context import Context
from pdkit._native import buffers, table
from pdkit.cpu.engine._driver import Driver
from pdkit.cpu.engine.sweep import Sweep, make_sweep
from pdkit.errors import InvalidArgument
from pdkit.primitives.convolution import sum_range
from pdkit.primitives.convolution.data_directions import DataConvolution

UINT8 = np.dtype(np.uint8)
# Backward data lists a phase for each place in a stride.
MAX_PHASES = 1 << 16


class Packed(NamedTuple):
    """Weights in one driver's layout. For integers, ``magnitudes`` has each channel's sum of their sizes."""

    layout: str
    data: Array
    magnitudes: Array | None


@functools.lru_cache(256)
def _layout_name(*layout: object) -> str:
    """A string, because each call looks it up and only a string remembers its hash."""
    return repr(layout)


class CpuConvolution(DataConvolution):
    """Runs a native driver. ``configure`` adds one for each layout that ``pack`` may choose."""

    supports = frozenset({"scales", "zero_points", "post_ops"})
    dtypes = FLOATS + BYTES

    drivers: dict[str, Driver]
    is_integer: bool
    # The kernels in which a unit is one number.
    lane_kernels: table.Kernels
    # The source's and the result's channels in one group.
    channels: tuple[int, int]

    def configure(self) -> None:
        is_integer, channels = self.accumulator_dtype == INT32, (self.source.shape[1], self.result.shape[1])
        kernels = table.kernels("words") if is_integer else real_kernels(self.accumulator_dtype)
        in_group = channels[0] // self.groups, channels[1] // self.groups
        self.drivers = {}
        vars(self).update(is_integer=is_integer, lane_kernels=kernels, channels=in_group)

    @property
    def has_int8_weights(self) -> bool:
        """Whether the weights less their zero points are sure to fit int8. For others, only packing can tell."""
        return name_of(self.weights.dtype) == "int8" and "weights" not in self.attr.zero_points

    def sweep(self, may_flatten: bool = True) -> Sweep:
        if self.direction == "backward_data":
            phases = max(map(min, self.stride, self.result.shape[2:]))
            self.require(phases <= MAX_PHASES, f"stride {self.stride} is over {MAX_PHASES}")
        return make_sweep(self, may_flatten and self._epilogue.linear)

    def add_driver(self, driver: Driver, *layout: object) -> str:
        """``layout`` is whatever decides the order of packed weights, given their shape. Returns its name."""
        name = _layout_name(type(driver).__name__, self.direction, self.weights.shape, self.groups, layout)
        driver.book(self.scratchpad, f"workspaces{len(self.drivers)}")
        self.drivers[name] = driver
        self.pack_key = tuple(self.drivers)
        return name

    def arrange(self, weights: Array) -> tuple[str, Array]:
        """Pack (groups, result channels, source channels, taps), which for integers is int16 less zero points."""
        raise NotImplementedError

    def allocate_packed(self, layout: str) -> Array:
        return buffers.empty((self.drivers[layout].weights_bytes,), UINT8)

    def pack(self, weights: Array, zero_points: Array | None) -> Packed:
        weights = self._matching("weights", as_array(weights, "weights"), self.weights)
        if not (weights.flags.aligned and weights.dtype.isnative):
            weights = weights.astype(self.weights.dtype)
        grouped = sum_range.by_result_channel(weights, self.groups, self.direction != "forward")
        grouped, magnitudes = grouped.reshape(*grouped.shape[:3], -1), None
        if self.is_integer:
            grouped = sum_range.centered(grouped, self._checked_weights_zero_points(zero_points))
            magnitudes = sum_range.magnitudes(grouped)
            # The source's zero point comes with the call, which checks again. No value of it does better than this.
            sum_range.check(
                magnitudes, 128 if "src" in self.attr.zero_points else sum_range.source_reach(self.source.dtype, None)
            )
        return Packed(*self.arrange(grouped), magnitudes)

    def checked(self, packed: Any) -> Packed:
        if type(packed) is not Packed or packed.layout not in self.drivers:
            raise InvalidArgument(f"packed must come from pack() of a {self.name} with the same pack_key")
        return packed

    def execute(self, ctx: Context) -> None:
        layout, data, magnitudes = self.checked(ctx.packed)
        if magnitudes is not None and "weights" not in ctx.arrays:
            self._check_overflow(magnitudes, ctx.arrays, ctx.zero_points)
        self.drivers[layout].run(ctx, data)


def real_kernels(accumulator: DType) -> table.Kernels:
    kernels = table.kernels("f64" if accumulator == FLOAT64 else "f32")
    assert kernels is not None  # every instruction set has both
    return kernels


def as_units(weights: Array) -> Array:
    """Weights with one number in each unit: an int16 goes in the low half of an int32."""
    return weights.view(np.uint16).astype(np.int32) if weights.dtype == np.int16 else weights
