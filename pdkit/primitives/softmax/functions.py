"""Softmax in one call."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from pdkit._arguments import as_flag
from pdkit._arrays.intake import Array
from pdkit._framework.axes import axes_for
from pdkit._framework.functions import call
from pdkit._framework.operation import Arrays, Operation, Route
from pdkit._framework.options import Options
from pdkit.memory import dense_of
from pdkit.post_ops import PostOp
from pdkit.primitives.one_source import as_axes, float_type
from pdkit.primitives.softmax.descriptor import Softmax
from pdkit.primitives.wide_integers import watching_source


class SoftmaxOperation(Operation):
    """Its settings are the axes and ``log``."""

    def checked_settings(self, settings: Any) -> Hashable:
        axis, log = settings
        return as_axes(axis), as_flag(log, "log")

    def route(self, inputs: Arrays, operands: Sequence[Array], outs: Arrays, reuses_weights: bool) -> Route:
        (x,), (out,) = inputs, outs
        settings: Any = self.settings
        axes, src = axes_for(x.ndim), dense_of(x, float_type(x.dtype), x.device)
        descriptor = Softmax.create(
            src=src,
            axis=settings[0],
            log=settings[1],
            dst=self.describe_result(out, src, x.shape, src.dtype, axes),
            attr=self.attributes(operands, x.shape, src, axes),
            implementation=self.options.implementation,
        )
        return watching_source(Route(descriptor, axes), x)


def softmax(
    x: ArrayLike,
    axis: int | Sequence[int] = -1,
    *,
    log: bool = False,
    post_ops: Iterable[PostOp] = (),
    dtype: DTypeLike | None = None,
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
    out: Any = None,
) -> Any:
    """exp(x) over its sum along an axis. It does not overflow, and a score of -inf gets exactly 0.

    Parameters
    ----------
    x : array_like
        Of any rank.
    axis : int or tuple of ints
        The result adds up to 1 along these.
    log : bool
        Give the logarithm, which stays finite where the softmax itself underflows.
    post_ops : list of Eltwise, Binary, PRelu and Sum
        Applied to the result, in order.
    dtype : dtype, optional
        The result's type. By default it is that of ``x``, or float64 if that is an integer.
    implementation : type, optional
        Use this subclass of ``Softmax``, with no fallback.
    extras : dict, optional
        Attributes for an implementation of your own.
    out : array, optional
        Where to write the result. It must not overlap an input.

    Returns
    -------
    ndarray
        ``out``, or a new array in the shape of ``x``.

    Examples
    --------
    >>> pdkit.softmax([1000.0, -np.inf, 1000.0]).tolist()
    [0.5, 0.0, 0.5]
    """
    return call(SoftmaxOperation, (axis, log), Options(post_ops, dtype, implementation, extras), (x,), (), (out,))
