"""Pooling in plain NumPy, in float64."""

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOATS, is_integer
from pdkit._arrays.intake import Array
from pdkit._framework.context import Context
from pdkit.primitives.pooling.descriptor import Pooling
from pdkit.primitives.reference_epilogue import finish


class ReferencePooling(Pooling):
    supports = frozenset({"post_ops", "strided_views"})
    dtypes = (*FLOATS, *BYTES)

    def execute(self, ctx: Context) -> None:
        values, divisors = ctx["src"].astype(np.float64), np.ones(())
        with np.errstate(all="ignore"):
            for axis in range(len(self.kernel)):
                values, counts = self.along(axis, values)
                divisors = np.multiply.outer(divisors, counts)
            finish(ctx, values if self.mode == "max" else values / divisors)

    def along(self, axis: int, values: Array) -> tuple[Array, list[int]]:
        """The maxima or sums along one spatial axis, and how many taps of each window count."""
        values, (before, after) = np.moveaxis(values, 2 + axis, 0), self.padding[axis]
        size, count, gap = len(values), self.dst.shape[2 + axis], self.dilation[axis]
        lowest = np.iinfo(self.src.dtype).min if is_integer(self.src.dtype) else -np.inf
        results, counts = np.empty((count, *values.shape[1:])), []
        for index in range(count):
            start = index * self.stride[axis] - before
            stop = start + self.kernel[axis] * gap
            inside = values[start if start >= 0 else start % gap : max(stop, 0) : gap]
            results[index] = inside.max(0, initial=lowest) if self.mode == "max" else inside.sum(0)
            counts.append(len(range(start, min(stop, size + after), gap) if self.count_include_pad else inside))
        return np.moveaxis(results, 0, 2 + axis), counts
