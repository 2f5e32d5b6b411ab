"""What the CPU implementations of forward and backward data share."""

import functools

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOAT32, FLOAT64, FLOATS, INT32, DType, name_of
from pdkit._arrays.intake import Array
from pdkit._framework import packed as packing
from pdkit._framework.context import Context
from pdkit._framework.description import epilogue_of
from pdkit._framework.epilogue import Epilogue, real_kernels
from pdkit._framework.native import NativeImplementation
from pdkit._native import buffers, table
from pdkit._native.entry import Arguments, Entry
from pdkit.cpu.engine._driver import Driver, DriverEntry
from pdkit.cpu.engine.sweep import Sweep, make_sweep
from pdkit.primitives.convolution.data_directions import DATA_NAMES, DataConvolution
from pdkit.primitives.convolution.padding_modes import Border, staged_border
from pdkit.primitives.convolution.pre_ops import pre_ops_epilogue
from pdkit.primitives.convolution.weights import by_result_channel, centered, magnitudes

UINT8 = np.dtype(np.uint8)
# Backward data lists a phase for each place in a stride.
MAX_PHASES = 1 << 16


@functools.lru_cache(256)
def _layout_name(*layout: object) -> str:
    """A string, because each call looks it up and only a string remembers its hash."""
    return repr(layout)


class CpuConvolution(NativeImplementation, DataConvolution):
    """Runs a native driver. ``configure`` adds one for each layout that ``pack`` may choose."""

    supports = frozenset({"scales", "zero_points", "pre_ops", "post_ops", "channel_slices"})
    dtypes = FLOATS + BYTES

    drivers: dict[str, Driver]
    is_integer: bool
    # The kernels in which a unit is one number.
    lane_kernels: table.Kernels
    # The source's and the result's channels in one group.
    channels: tuple[int, int]
    source_name: str
    epilogue: Epilogue
    # Staging applies the pre-ops and makes the border of a padding mode, so a driver with either must stage.
    pre_ops: Epilogue | None
    border: Border | None
    must_stage: bool

    def configure(self) -> None:
        source, pre_ops, border = self.source, self.attr.pre_ops, staged_border(self)
        if pre_ops and source.dtype not in (FLOAT32, FLOAT64):
            self.require(False, f"pre-ops are not staged in {source.dtype}")
        is_integer = self.accumulator_dtype == INT32
        self.drivers = {}
        vars(self).update(
            is_integer=is_integer,
            lane_kernels=lane_kernels_for(self.accumulator_dtype),
            channels=(source.shape[1] // self.groups, self.result.shape[1] // self.groups),
            source_name=DATA_NAMES[self.direction][0],
            epilogue=epilogue_of(self),
            pre_ops=pre_ops_epilogue(source, pre_ops) if pre_ops else None,
            border=border,
            must_stage=bool(pre_ops) or border is not None,
        )

    @property
    def has_int8_weights(self) -> bool:
        """Whether the weights less their zero points are sure to fit int8. For others, only packing can tell."""
        return name_of(self.weights.dtype) == "int8" and "weights" not in self.attr.zero_points

    def sweep(self, may_flatten: bool = True) -> Sweep:
        if self.direction == "backward_data":
            phases = max(map(min, self.stride, self.result.shape[2:]))
            self.require(phases <= MAX_PHASES, f"stride {self.stride} is over {MAX_PHASES}")
        return make_sweep(self, may_flatten and self.border is None and self.epilogue.lines_follow_on)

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

    def pack(self, weights: Array, zero_points: Array | None) -> packing.PackedWeights:
        grouped = by_result_channel(packing.checked_weights(self, weights), self.groups, self.direction != "forward")
        sizes = None
        if self.is_integer:
            grouped = centered(grouped, packing.checked_weights_zero_points(self, zero_points))
            sizes = magnitudes(grouped)
            # The source's zero point comes with the call, which checks again. No value of it does better than this.
            reach = 128 if "src" in self.attr.zero_points else packing.source_reach(self.source.dtype, None)
            packing.check_overflow(sizes, reach)
        layout, data = self.arrange(grouped)
        return packing.PackedWeights(layout, data, sizes)

    def make_entry(self, ctx: Context, arguments: Arguments) -> Entry:
        packed = packing.own_packed(self, ctx.packed, self.drivers)
        return DriverEntry(self.drivers[packed.key], arguments, ctx, packed.data)


def lane_kernels_for(accumulator: DType) -> table.Kernels:
    """The build that every instruction set has for sums of this type."""
    kernels = table.kernels("words") if accumulator == INT32 else real_kernels(accumulator)
    assert kernels is not None
    return kernels


def as_units(weights: Array) -> Array:
    """Weights with one number in each unit: an int16 goes in the low half of an int32."""
    return weights.view(np.uint16).astype(np.int32) if weights.dtype == np.int16 else weights
