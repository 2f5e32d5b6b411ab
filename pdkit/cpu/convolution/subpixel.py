"""Backward data with a long stride and few result channels, as in an inverse STFT.

Each phase of the last axis alone would fill few lanes. But neighbouring phases read the same source pixels, so
they can be the channels of one backward convolution with stride 1 along that axis: a plain matrix product.
"""

import math

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOATS
from pdkit._arrays.intake import Array
from pdkit._framework.context import Context
from pdkit._framework.packed import PackedWeights, checked_weights, own_packed
from pdkit.attributes import Attributes, ZeroPoint
from pdkit.cpu.convolution.counts import Counts
from pdkit.cpu.convolution.direct import DirectBackwardData, direct_cycles
from pdkit.cpu.engine.blocking import ceil_div
from pdkit.memory import MemoryDesc, dense_desc
from pdkit.primitives.convolution.backward import ConvolutionBackwardData


def _suits(problem: ConvolutionBackwardData) -> bool:
    has_long_stride = problem.kernel[-1] >= problem.stride[-1] >= 4 and problem.dilation[-1] == 1
    return has_long_stride and problem.groups == 1 and problem.diff_src.shape[1] < 16 and problem.diff_src.size > 0


def subpixel_cycles(c: Counts) -> float:
    if c.problem.direction != "backward_data" or not _suits(c.problem):
        return math.inf
    # Python joins the parts.
    return direct_cycles(c.with_phases_as_channels()) + 2.0 * c.pixels * c.outputs + 200_000.0


class SubpixelBackwardData(ConvolutionBackwardData):
    supports = frozenset({"scales", "zero_points", "post_ops", "channel_slices"})
    dtypes = FLOATS + BYTES

    def configure(self) -> None:
        stride, taps, (batch, channels, *sizes) = self.stride[-1], self.kernel[-1], self.diff_src.shape
        self.require(
            _suits(self), "needs under 16 result channels, one group, and a dense kernel of at least a stride of 4"
        )
        # Position x is phase (x + padding) % stride of frame (x + padding) // stride.
        first_frame, self._first_phase = divmod(self.padding[-1][0], stride)
        frames = ceil_div(self._first_phase + sizes[-1], stride)
        self.scratchpad.book("sums", (batch, *sizes[:-1], frames, stride, channels), self.accumulator_dtype)

        zero_points = {key: value for key, value in self.attr.zero_points.items() if key != "dst"}
        if "weights" in zero_points:
            zero_points["weights"] = ZeroPoint(per_channel=True)
        # The first phases have one tap more than the rest. Keeping the two kinds apart multiplies no zeros.
        self._parts: list[tuple[slice, DirectBackwardData]] = []
        for phases in (slice(0, taps % stride), slice(taps % stride, stride)):
            folded, own_taps = (phases.stop - phases.start) * channels, ceil_div(taps - phases.start, stride)
            if folded:
                after = self.diff_dst.shape[-1] + own_taps - 1 - frames - first_frame
                part = DirectBackwardData(
                    diff_dst=self.diff_dst,
                    weights=MemoryDesc(
                        (self.weights.shape[0], folded, *self.kernel[:-1], own_taps), self.weights.dtype
                    ),
                    diff_src=dense_desc((batch, folded, *sizes[:-1], frames), self.accumulator_dtype, "cpu", True),
                    stride=(*self.stride[:-1], 1),
                    dilation=self.dilation,
                    padding=(*self.padding[:-1], (first_frame, after)),
                    attr=Attributes(zero_points=zero_points),
                )
                self._parts.append((phases, part))
        self.scratchpad.book("nested", max(part.scratchpad.nbytes for _, part in self._parts))
        self.pack_key = tuple(part.pack_key for _, part in self._parts)

    def _folded(self, zero_points: Array | None, part: DirectBackwardData) -> Array | None:
        return None if zero_points is None else np.resize(zero_points, part.diff_src.shape[1])

    def pack(self, weights: Array, zero_points: Array | None) -> PackedWeights:
        weights, packed = checked_weights(self, weights), []
        for phases, part in self._parts:
            windows = np.lib.stride_tricks.sliding_window_view(weights, phases.stop - phases.start, axis=-1)
            by_phase = np.moveaxis(windows[..., phases.start :: self.stride[-1], :], -1, 1)
            packed.append(part.pack(by_phase.reshape(part.weights.shape), self._folded(zero_points, part)))
        sizes = [each.magnitudes for each in packed if each.magnitudes is not None]
        magnitudes = np.concatenate(sizes).reshape(self.stride[-1], -1).sum(0) if sizes else None
        return PackedWeights(self.pack_key, packed, magnitudes)

    def execute(self, ctx: Context) -> None:
        parts = zip(self._parts, own_packed(self, ctx.packed, (self.pack_key,)).data, strict=True)
        sums, nested = ctx.scratchpad["sums"], ctx.scratchpad["nested"]
        for (phases, part), packed in parts:
            zero_points = {key: ctx.zero_points[key] for key in part.attr.zero_points}
            if "weights" in zero_points:
                zero_points["weights"] = np.resize(zero_points["weights"], part.diff_src.shape[1])
            target = np.moveaxis(sums[..., phases, :].reshape(*sums.shape[:-2], -1), -1, 1)
            part(diff_dst=ctx["diff_dst"], diff_src=target, packed=packed, zero_points=zero_points, scratchpad=nested)
        positions = sums.reshape(*sums.shape[:-3], -1, sums.shape[-1])
        ctx.finish(np.moveaxis(positions[..., self._first_phase :, :][..., : self.diff_src.shape[-1], :], -1, 1))
