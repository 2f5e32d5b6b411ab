"""Resampling in plain NumPy, in float64."""

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOATS
from pdkit._framework.context import Context
from pdkit.primitives.reference_epilogue import finish
from pdkit.primitives.resampling.descriptor import Resampling


class ReferenceResampling(Resampling):
    supports = frozenset({"post_ops", "strided_views"})
    dtypes = (*FLOATS, *BYTES)

    def execute(self, ctx: Context) -> None:
        values = ctx["src"].astype(np.float64)
        with np.errstate(all="ignore"):
            for axis, positions in enumerate(self.positions, 2):
                below, above = (values.take(bound(positions).astype(np.intp), axis) for bound in (np.floor, np.ceil))
                share = (positions % 1).reshape(-1, *[1] * (values.ndim - axis - 1))
                values = np.where(share == 0, below, below * (1 - share) + above * share)
            finish(ctx, values)
