"""A convolution with a Depthwise post-op."""

from typing import Any

from pdkit._arrays.dtypes import BYTES, FLOATS
from pdkit._arrays.intake import Array
from pdkit._framework.context import Context
from pdkit._native import table
from pdkit.cpu.convolution._fused import FusedDriver
from pdkit.cpu.convolution.base import real_kernels
from pdkit.cpu.convolution.depthwise import DepthwiseForward
from pdkit.cpu.convolution.direct import DirectForward, Layout
from pdkit.cpu.engine.blocking import CACHED_BYTES, Blocking, balance, ceil_div, choose_box, even_share, workers_for
from pdkit.cpu.engine.sweep import Sweep, make_sweep
from pdkit.errors import InvalidArgument
from pdkit.memory import dense_desc
from pdkit.primitives.convolution.forward import ConvolutionForward, run_stages

# Each band starts by moving up the rows that it keeps, so taller is better until it crowds L2.
BAND_BYTES = 2 * CACHED_BYTES


class TwoStepForward(ConvolutionForward):
    """Any two convolutions, one after the other."""

    supports = frozenset({"scales", "zero_points", "post_ops", "depthwise", "winograd"})
    dtypes = FLOATS + BYTES

    def configure(self) -> None:
        self.require(self.stages, "there is no Depthwise post-op")
        self.parts = self.make_parts()
        self.algorithm = self.parts[0].algorithm
        self.pack_key = tuple((part.name, part.pack_key) for part in self.parts)

    def make_parts(self) -> tuple[Any, ...]:
        return tuple(ConvolutionForward.create(**stage) for stage in self.stages)

    def pack(self, weights: Array, zero_points: Array | None, *depthwise: Any) -> tuple[Any, Any]:
        """Without the Depthwise entry's weights and zero points, each call packs those."""
        return self.parts[0].pack(weights, zero_points), self.parts[1].pack(*depthwise) if depthwise else None

    def packed_pair(self, ctx: Context) -> tuple[Any, Any]:
        if not (type(ctx.packed) is tuple and len(ctx.packed) == 2):
            raise InvalidArgument(f"packed must come from pack() of a {self.name} with the same pack_key")
        first, second = ctx.packed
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
        return self._blocking._replace(parts=layout.panels, parts_per_job=1)


class _Banded(DepthwiseForward):
    """The second stage, whose chunks are whole panels of the first."""

    def __init__(self, blocking: Blocking, **problem: Any) -> None:
        self._blocking = blocking
        super().__init__(**problem)

    def sweep(self, may_flatten: bool = True) -> Sweep:
        return super().sweep(may_flatten=False)

    def choose_blocking(self, sweep: Sweep, kernels: table.Kernels, staged: bool) -> Blocking:
        return self._blocking


class FusedDepthwiseForward(TwoStepForward):
    """A 1x1 convolution and the depthwise one, band by band, so that the intermediate result never leaves cache."""

    supports = frozenset({"scales", "zero_points", "post_ops", "depthwise"})

    def configure(self) -> None:
        super().configure()
        self._drivers = {}
        self._nested = []  # plain slices of the buffer, since each stage aligns its own regions
        for index, part in enumerate(self.parts):
            self._nested.append(slice(self.scratchpad.nbytes, self.scratchpad.nbytes + part.scratchpad.nbytes))
            self.scratchpad.book(f"stage{index}", part.scratchpad.nbytes)
        (second,) = self.parts[1].drivers.values()
        for layout, first in self.parts[0].drivers.items():
            self._drivers[layout] = FusedDriver(first, second, self._panel_channels, self.scratchpad.child(layout))

    def make_parts(self) -> tuple[Any, ...]:
        first, second = dict(self.stages[0]), dict(self.stages[1])
        self.require(max(self.kernel) == self.groups == 1, f"kernel {self.kernel} with {self.groups} groups is not 1x1")
        self.require(first["dst"].dtype == second["src"].dtype, "the intermediate result changes type")
        shape, dtype = first["dst"].shape, first["dst"].dtype
        first["dst"] = second["src"] = dense_desc(shape, dtype, "cpu", True)
        second["dst"] = self.dst
        depthwise = ConvolutionForward._described(**second)
        sweep = make_sweep(depthwise, may_flatten=False)
        self.require(sweep.kernel[0] == 1 and depthwise.dst.shape[1] == shape[1], "bands need one 2-D filter a channel")
        self.require(max(sweep.steps) == 1 and min(shape) > 0, "the second convolution skips pixels")

        kernels = real_kernels(self.accumulator_dtype)
        self._panel_channels = even_share(ceil_div(shape[1], kernels.lanes), kernels.max_vectors) * kernels.lanes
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
        return _Pointwise(blocking._replace(box=band), **first), _Banded(blocking, **second)

    def execute(self, ctx: Context) -> None:
        packed, operands = self.packed_pair(ctx), self._stage_operands(ctx.operands) if ctx.operands else ((), ())
        for part, weights, values in zip(self.parts, packed, ctx.stages, strict=True):
            part.checked(weights)
            if weights.magnitudes is not None and "weights" not in values.arrays:
                part._check_overflow(weights.magnitudes, values.arrays, values.zero_points)
        buffer = ctx.scratchpad.buffer
        stages = [(packed[i].data, ctx.stages[i], operands[i], buffer[self._nested[i]]) for i in range(2)]
        self._drivers[packed[0].layout].run(ctx["src"], ctx["dst"], buffer, *stages)
