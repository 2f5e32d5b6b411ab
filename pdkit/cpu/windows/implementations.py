"""The tuned ``Pooling`` and ``Resampling``, which differ only in their windows."""

import math

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOATS, is_integer
from pdkit._framework.context import Context
from pdkit._framework.description import epilogue_of
from pdkit._framework.native import NativeImplementation
from pdkit._native.entry import Arguments, Entry
from pdkit.cpu.windows._driver import WindowsEntry
from pdkit.cpu.windows.axes import Axis, Combination
from pdkit.cpu.windows.layout import Layout
from pdkit.primitives.pooling.descriptor import Pooling
from pdkit.primitives.resampling.descriptor import Resampling

# The kernels' tables are int32.
LONGEST_AXIS = 2**31 - 1


class Separable(NativeImplementation):
    supports = frozenset({"post_ops", "channel_slices"})
    dtypes = (*FLOATS, *BYTES)

    def lay_out(self, axes: list[Axis], combination: Combination, empty: float = 0) -> None:
        self.require(max(axis.size for axis in axes) <= LONGEST_AXIS, f"an axis is longer than {LONGEST_AXIS}")
        self.layout = Layout(self.inputs["src"], epilogue_of(self), axes, combination, empty)
        self.scratchpad.book("boxes", (self.layout.workers, sum(self.layout.region_bytes)))

    def make_entry(self, ctx: Context, arguments: Arguments) -> Entry:
        return WindowsEntry(self.layout, arguments, epilogue_of(self), ctx, self.scratchpad.region("boxes"))


class SeparablePooling(Separable, Pooling):
    def configure(self) -> None:
        axes = []
        for index, (before, after) in enumerate(self.padding):
            size, count = self.src.shape[2 + index], self.dst.shape[2 + index]
            counted = (-before, size + after) if self.count_include_pad else (0, size)
            axes.append(
                Axis(size, count, self.kernel[index], self.stride[index], self.dilation[index], before, counted)
            )
        if self.mode == "avg":
            self.lay_out(axes, Combination.SUM)
        else:
            lowest = np.iinfo(self.src.dtype).min if is_integer(self.src.dtype) else -math.inf
            self.lay_out(axes, Combination.MAXIMUM, lowest)


class SeparableResampling(Separable, Resampling):
    def configure(self) -> None:
        axes, blends = [], False
        for size, table in zip(self.src.shape[2:], self.positions, strict=True):
            if len(table) == size and np.array_equal(table, np.arange(size)):
                axes.append(Axis(size, size))
            else:
                axes.append(Axis(size, len(table), 2, positions=np.asarray(table, np.float64)))
                blends = self.mode == "linear"
        self.lay_out(axes, Combination.BLEND if blends else Combination.MAXIMUM)
