"""The matrix product in plain NumPy, with float64 or int64 sums. It shares no arithmetic with the kernels."""

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOATS, INT32
from pdkit._framework.context import Context
from pdkit.primitives import reference_epilogue
from pdkit.primitives.matmul.descriptor import MatMul
from pdkit.scales import book_precomputed_scales, precompute_scales


class ReferenceMatMul(MatMul):
    supports = frozenset({"scales", "grouped_scales", "zero_points", "post_ops"})
    dtypes = FLOATS + BYTES

    def configure(self) -> None:
        if self.group is not None:
            book_precomputed_scales(self.scratchpad, self.attr, self.depth * self.columns)

    def execute(self, ctx: Context) -> None:
        # Sums of 8-bit products stay far below 2**53, so float64 holds them exactly.
        src = ctx["src"].astype(np.float64) - ctx.zero_points.get("src", 0)
        weights = ctx.packed.astype(np.float64) - ctx.zero_points.get("weights", 0)
        with np.errstate(all="ignore"):
            if self.group is not None and weights.size:
                shape = self.depth, self.columns
                scales = precompute_scales(ctx.scratchpad, None, ctx.scales["weights"], *shape, True, True, self.attr)
                weights = weights * scales[: self.depth * self.columns].reshape(shape)
            sums = src @ weights
            reference_epilogue.finish(ctx, sums.astype(np.int64) if self.accumulator_dtype == INT32 else sums)
