"""A filter that is a product of one line for each axis, such as a Gaussian, runs as a pass along each."""

import functools
import math

import numpy as np

from pdkit._arrays.dtypes import FLOAT32, FLOAT64
from pdkit._arrays.intake import Array
from pdkit._framework import packed as packing
from pdkit._framework.context import Context
from pdkit._native.entry import Arguments, Entry, Leeway
from pdkit.cpu.convolution.base import CpuConvolution
from pdkit.cpu.separable.passes import LONGEST_PASS, Pass, Wrapping, separable_entry

FACTORS = "factors"
# The products in a convolution that repay looking for factors, which takes about 0.1 ms.
FEWEST_PRODUCTS = 2**24
# How many roundings a weight may be from the product of its factors.
ROUNDINGS = 4


def factors_of(kernel: Array) -> list[Array] | None:
    """A line for each axis, whose outer product is the kernel, or None. Whole numbers have whole factors."""
    wide = kernel.astype(FLOAT64)
    pivot = tuple(map(int, np.unravel_index(np.abs(wide).argmax(), wide.shape)))  # NaN counts as the largest
    if not 1e-30 < abs(wide[pivot]) < 2**53:
        return None
    lines = [np.moveaxis(wide, axis, -1)[pivot[:axis] + pivot[axis + 1 :]] for axis in range(wide.ndim)]
    if all((line == np.trunc(line)).all() for line in lines):
        lines = [line / np.gcd.reduce(line.astype(np.int64)) for line in lines]
    else:  # so that no pass but the last can overflow
        lines = [line / np.abs(line).sum() for line in lines]
    lines[-1] *= wide[pivot] / math.prod([line[index] for line, index in zip(lines, pivot, strict=True)])
    limits = np.finfo(kernel.dtype)
    errors = np.abs(functools.reduce(np.multiply.outer, lines) - wide)
    return lines if (errors <= ROUNDINGS * limits.eps * np.abs(wide) + limits.smallest_subnormal).all() else None


class Factoring(CpuConvolution):
    """Comes before a forward implementation in a class's bases. Only packing can tell whether the weights factor."""

    def configure(self) -> None:
        is_free = self.algorithm == "auto"
        super().configure()
        taps = math.prod(self.kernel)
        self._may_factor = (
            is_free
            and self.channels == (1, 1)
            and sum(self.kernel) < min(taps, LONGEST_PASS)
            and self.result.size * taps >= FEWEST_PRODUCTS
            and self.source.dtype in (FLOAT32, FLOAT64)
            and max(*self.stride, *self.dilation) == 1
            and self.bias is None
            and not self.attr.features
        )
        if self._may_factor:
            self.pack_key = self.pack_key, FACTORS

    def pack(self, weights: Array, zero_points: Array | None) -> packing.PackedWeights:
        if self._may_factor:
            weights = packing.checked_weights(self, weights)
            if (weights == weights[0]).all() and (lines := factors_of(weights[0, 0])):
                return packing.PackedWeights((FACTORS, self.kernel), lines)
        return super().pack(weights, zero_points)

    def make_entry(self, ctx: Context, arguments: Arguments) -> Entry:
        packed = ctx.packed
        if not (
            self._may_factor and isinstance(packed, packing.PackedWeights) and packed.key == (FACTORS, self.kernel)
        ):
            return super().make_entry(ctx, arguments)
        mode, filled = (self.border.mode, self.border.filled) if self.border else ("zeros", [(0, 0)] * len(self.kernel))
        axes = zip(packed.data, filled, self.padding, strict=True)
        passes = [Pass(line, border[0] + padding[0], mode) for line, border, padding in axes]
        source = arguments.read("src", self.inputs["src"], Leeway.CHANNEL_SLICES)
        result = arguments.write("dst", self.result, Leeway.CHANNEL_SLICES)
        return separable_entry(self.lane_kernels, source, result, passes, Wrapping())
