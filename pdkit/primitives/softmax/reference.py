"""Softmax in plain NumPy, in float64."""

import numpy as np

from pdkit._arrays.dtypes import FLOATS
from pdkit._framework.context import Context
from pdkit.primitives.reference_epilogue import finish
from pdkit.primitives.softmax.descriptor import Softmax


class ReferenceSoftmax(Softmax):
    supports = frozenset({"post_ops", "strided_views"})
    dtypes = FLOATS

    def execute(self, ctx: Context) -> None:
        with np.errstate(all="ignore"):
            x = ctx["src"].astype(np.float64)
            lowered = x - x.max(self.axes, keepdims=True, initial=-np.inf)
            total = np.exp(lowered).sum(self.axes, keepdims=True)
            finish(ctx, np.asarray(lowered - np.log(total) if self.log else np.exp(lowered) / total))
