"""Post-ops in plain NumPy. It also copies the types that kernels do not know."""

import numpy as np

from pdkit._arrays.dtypes import STORED
from pdkit._framework.context import Context
from pdkit.primitives.elementwise.descriptor import Elementwise
from pdkit.primitives.reference_epilogue import finish


class ReferenceElementwise(Elementwise):
    supports = frozenset({"post_ops", "strided_views"})
    dtypes = (*STORED, "bool", "uint32", "int64", "uint64")

    def execute(self, ctx: Context) -> None:
        if self.is_copy:
            ctx["dst"][...] = ctx["src"]
            return
        with np.errstate(all="ignore"):
            finish(ctx, ctx["src"].astype(np.float64))
