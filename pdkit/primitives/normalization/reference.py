"""Normalisation in plain NumPy, in float64."""

import math

import numpy as np

from pdkit._arrays.dtypes import FLOATS
from pdkit._arrays.intake import Array
from pdkit._framework.context import Context
from pdkit.memory import Dims
from pdkit.primitives.normalization.descriptor import Normalization
from pdkit.primitives.reference_epilogue import finish


def _mean(x: Array, axes: Dims) -> Array:
    return np.asarray(x.sum(axes, keepdims=True) / math.prod(x.shape[axis] for axis in axes))


class ReferenceNormalization(Normalization):
    supports = frozenset({"post_ops", "strided_views"})
    dtypes = FLOATS

    def execute(self, ctx: Context) -> None:
        x, axes, shape = ctx["src"].astype(np.float64), self.axes, self.src.shape
        followed = axes if self.groups is None else (1,)
        spread = [size if axis in followed else 1 for axis, size in enumerate(shape)]
        if self.groups is not None:
            x, axes = x.reshape(shape[0], self.groups, math.prod(shape[1:]) // self.groups), (2,)
        with np.errstate(all="ignore"):
            if not self.rms:
                x = x - _mean(x, axes)
                x = x - _mean(x, axes)  # what rounding left of a large mean
            y = np.reshape(x / np.sqrt(_mean(x * x, axes) + self.eps), shape)
            if "scale" in ctx:
                y = y * ctx["scale"].astype(np.float64).reshape(spread)
            if "shift" in ctx:
                y = y + ctx["shift"].astype(np.float64).reshape(spread)
            finish(ctx, np.asarray(y))
