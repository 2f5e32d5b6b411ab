"""A convolution with a Depthwise post-op."""

from typing import Any

from pdkit._arrays.dtypes import BYTES, FLOATS
from pdkit._arrays.intake import Array
from pdkit._framework.context import Context
from pdkit._framework.descriptor import described
from pdkit._framework.native import NativeImplementation
from pdkit._framework.packed import PackedWeights, own_packed
from pdkit._native import table
from pdkit._native.entry import Arguments, Entry
from pdkit.cpu.convolution._fused import FusedDriver, FusedEntry
from pdkit.cpu.convolution.base import lane_kernels_for
from pdkit.cpu.convolution.depthwise import DepthwiseForward
from pdkit.cpu.convolution.direct import DirectForward, Layout
from pdkit.cpu.engine.blocking import (
    CACHED_BYTES,
    Blocking,
    balance,
    ceil_div,
    choose_box,
    even_share,
    panel_vectors,
    workers_for,
)
from pdkit.cpu.engine.sweep import Sweep, make_sweep
from pdkit.memory import dense_desc
from pdkit.primitives.convolution.forward import ConvolutionForward, run_stages

# Each band starts by moving up the lines that it keeps, so taller is better until it crowds L2.
BAND_BYTES = 2 * CACHED_BYTES


class TwoStepForward(ConvolutionForward):
    """Any two convolutions, one after the other."""

    supports = frozenset({"scales", "zero_points", "post_ops", "depthwise", "winograd", "fft", "channel_slices"})
    dtypes = FLOATS + BYTES

    def configure(self) -> None:
        self.require(self.stages, "there is no Depthwise post-op")
        self.parts = self.make_parts()
        self.algorithm = self.parts[0].algorithm
        self.pack_key = tuple((part.name, part.pack_key) for part in self.parts)

    def make_parts(self) -> tuple[Any, ...]:
        return tuple(ConvolutionForward.create(**stage) for stage in self.stages)

    def pack(self, weights: Array, zero_points: Array | None, *depthwise: Any) -> PackedWeights:
        """Without the Depthwise entry's weights and zero points, each call packs those."""
        first = self.parts[0].pack(weights, zero_points)
        second = self.parts[1].pack(*depthwise) if depthwise else None
        return PackedWeights(self.pack_key, (first, second), first.magnitudes if type(first) is PackedWeights else None)

    def packed_pair(self, ctx: Context) -> tuple[Any, Any]:
        first, second = own_packed(self, ctx.packed, (self.pack_key,)).data
        if second is None:
            second = self.parts[1].pack(ctx.stages[1].arrays["weights"], ctx.stages[1].zero_points.get("weights"))
        return first, second

    def execute(self, ctx: Context) -> None:
        run_stages(self, ctx, self.parts, self.packed_pair(ctx))


class _Pointwise(DirectForward):
    """The first stage, whose boxes are the bands that the second reads."""

    def __init__(self, blocking: Blocking, **problem: Any) -> None:
        self._blocking = blocking
        super().__init__(**problem)

    def sweep(self, may_flatten: bool = True) -> Sweep:
        return super().sweep(may_flatten=False)

    def choose_blocking(self, sweep: Sweep, layout: Layout, kernels: table.Kernels, staged: bool) -> Blocking:
        return Blocking(self._blocking.box, layout.panels, 1, True, self._blocking.workers)


class _Banded(DepthwiseForward):
    """The second stage, whose ranges of channels are whole panels of the first."""

    def __init__(self, blocking: Blocking, **problem: Any) -> None:
        self._blocking = blocking
        super().__init__(**problem)

    def sweep(self, may_flatten: bool = True) -> Sweep:
        return super().sweep(may_flatten=False)

    def choose_blocking(self, sweep: Sweep, kernels: table.Kernels, staged: bool) -> Blocking:
        return self._blocking


class FusedDepthwiseForward(NativeImplementation, TwoStepForward):
    """A 1x1 convolution and the depthwise one, band by band, so that the intermediate result never leaves cache."""

    supports = frozenset({"scales", "zero_points", "post_ops", "depthwise", "channel_slices"})

    def configure(self) -> None:
        super().configure()
        self._drivers = {}
        (second,) = self.parts[1].drivers.values()
        second.book(self.scratchpad, "second")
        for layout, first in self.parts[0].drivers.items():
            own = self.scratchpad.child(layout)
            first.book(own, "first")
            self._drivers[layout] = FusedDriver(first, second, self._panel_channels, own)

    def make_parts(self) -> tuple[Any, ...]:
        first, second = dict(self.stages[0]), dict(self.stages[1])
        self.require(max(self.kernel) == self.groups == 1, f"kernel {self.kernel} with {self.groups} groups is not 1x1")
        self.require(first["dst"].dtype == second["src"].dtype, "the intermediate result changes type")
        shape, dtype = first["dst"].shape, first["dst"].dtype
        first["dst"] = second["src"] = dense_desc(shape, dtype, "cpu", True)
        second["dst"] = self.dst
        depthwise = described(ConvolutionForward, second)
        sweep = make_sweep(depthwise, may_flatten=False)
        self.require(sweep.kernel[0] == 1 and depthwise.dst.shape[1] == shape[1], "bands need one 2-D filter a channel")
        self.require(max(sweep.steps) == 1 and min(shape) > 0, "the second convolution skips pixels")

        kernels = lane_kernels_for(self.accumulator_dtype)
        self._panel_channels = panel_vectors(ceil_div(shape[1], kernels.lanes), kernels) * kernels.lanes
        self.require(shape[1] >= self._panel_channels, f"{shape[1]} channels do not fill a panel")
        workers = workers_for(depthwise.src.size / kernels.lanes * (self.src.shape[1] + sweep.taps))
        pixel_bytes = self._panel_channels * dtype.itemsize * sweep.source_per_output
        fewest_pixels = min(sweep.counts[2], 256) * sweep.kernel[1]
        panels = even_share(shape[1] // self._panel_channels, BAND_BYTES // max(pixel_bytes * fewest_pixels, 1))
        box = choose_box(sweep.counts, max(BAND_BYTES // (panels * pixel_bytes), fewest_pixels), sweep.kernel[1])
        box = balance(sweep.counts, box, shape[0], workers, 8)
        band = tuple(
            min((outputs - 1) * phases[0].stride + phases[0].taps, size)
            for outputs, phases, size in zip(box, sweep.phases, sweep.sizes, strict=True)
        )
        blocking = Blocking(box, shape[1], panels * self._panel_channels, True, workers)
        return _Pointwise(Blocking(band, 1, 1, True, workers), **first), _Banded(blocking, **second)

    def make_entry(self, ctx: Context, arguments: Arguments) -> Entry:
        pairs = zip(self.parts, self.packed_pair(ctx), strict=True)
        first, second = (own_packed(part, packed, part.drivers) for part, packed in pairs)
        return FusedEntry(self._drivers[first.key], arguments, ctx.stages, first.data, second.data)
