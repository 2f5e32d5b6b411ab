"""A chain of post-ops on an array, in one call."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pdkit._arrays.dtypes import FLOAT64, STORED, name_of
from pdkit._arrays.intake import Array
from pdkit._framework.axes import axes_for
from pdkit._framework.functions import call
from pdkit._framework.operation import Arrays, Operation, Route
from pdkit._framework.options import Options
from pdkit.memory import dense
from pdkit.post_ops import PostOp
from pdkit.primitives.elementwise.descriptor import Elementwise
from pdkit.primitives.wide_integers import watching_source


class ElementwiseOperation(Operation):
    """It has no settings: pass ``()``."""

    def checked_settings(self, settings: Any) -> Hashable:
        return ()

    def route(self, inputs: Arrays, operands: Sequence[Array], outs: Arrays, reuses_weights: bool) -> Route:
        (x,), (out,), options = inputs, outs, self.options
        axes, own_type = axes_for(x.ndim), x.dtype.newbyteorder("=")
        stored_type = own_type if name_of(own_type) in STORED else FLOAT64
        src = axes.describe(x, own_type, x.device)
        dst = self.describe_result(out, src, x.shape, stored_type if options.post_ops else own_type, axes)
        if name_of(own_type) not in STORED and (options.post_ops or dst.dtype != own_type):
            src = dense(src, dtype=np.dtype(np.uint8) if own_type.kind == "b" else FLOAT64)
        attr = self.attributes(operands, x.shape, src, axes)
        descriptor = Elementwise.create(src=src, dst=dst, attr=attr, implementation=options.implementation)
        route = Route(descriptor, axes)
        # A plain conversion, or a narrower type than float64, is the caller's own choice to round.
        return watching_source(route, x) if options.post_ops and dst.dtype == FLOAT64 else route


def elementwise(
    x: ArrayLike,
    post_ops: Iterable[PostOp] = (),
    *,
    dtype: DTypeLike | None = None,
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
    out: Any = None,
) -> Any:
    """Apply a chain of post-ops to an array, in one pass. With none, it copies, converts or transposes.

    Parameters
    ----------
    x : array_like
        Of any rank and strides.
    post_ops : list of Eltwise, Binary, PRelu and Sum
        Applied in order. Operands broadcast to the shape of ``x``.
    dtype : dtype, optional
        The result's type. An integer result is rounded to even, and saturates. By default it is that of ``x``,
        except that post-ops turn booleans, uint32 and 64-bit integers into float64.
    implementation : type, optional
        Use this subclass of ``Elementwise``, with no fallback.
    extras : dict, optional
        Attributes for an implementation of your own.
    out : array, optional
        Where to write the result. It may have any strides, and must not overlap ``x``.

    Returns
    -------
    ndarray
        ``out``, or a new array. That has channels last if ``x`` has, and else is in C order.

    Examples
    --------
    >>> pdkit.elementwise([[-1.0, 2.0]], [pdkit.Binary("add", [0.5, 1.0]), pdkit.Eltwise("relu")]).tolist()
    [[0.0, 3.0]]
    """
    return call(ElementwiseOperation, (), Options(post_ops, dtype, implementation, extras), (x,), (), (out,))
