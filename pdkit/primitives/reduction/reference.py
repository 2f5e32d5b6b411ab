"""Reductions in plain NumPy, in float64."""

import math

import numpy as np

from pdkit._arrays.dtypes import FLOATS
from pdkit._framework.context import Context
from pdkit.primitives.reduction.descriptor import Reduction
from pdkit.primitives.reference_epilogue import finish

_COMBINERS = {"sum": np.add, "mean": np.add, "max": np.maximum, "min": np.minimum}


class ReferenceReduction(Reduction):
    supports = frozenset({"post_ops", "strided_views"})
    dtypes = FLOATS

    def execute(self, ctx: Context) -> None:
        with np.errstate(all="ignore"):
            values = _COMBINERS[self.algorithm].reduce(ctx["src"].astype(np.float64), self.axes)
            if self.algorithm == "mean":
                values = values / math.prod(self.src.shape[axis] for axis in self.axes)
            finish(ctx, np.reshape(values, self.dst.shape))
