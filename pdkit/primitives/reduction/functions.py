"""A reduction in one call."""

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
from pdkit.primitives.reduction.descriptor import Reduction, checked_algorithm, reduced_axes, usual_result
from pdkit.primitives.wide_integers import watching_source


class ReductionOperation(Operation):
    """Its settings are the algorithm, the axes and ``keepdims``."""

    def checked_settings(self, settings: Any) -> Hashable:
        algorithm, axis, keepdims = settings
        return checked_algorithm(algorithm), None if axis is None else as_axes(axis), as_flag(keepdims, "keepdims")

    def route(self, inputs: Arrays, operands: Sequence[Array], outs: Arrays, reuses_weights: bool) -> Route:
        (x,), (out,) = inputs, outs
        settings: Any = self.settings
        algorithm, axis, keepdims = settings
        src = dense_of(x, float_type(x.dtype), x.device)
        reduced = reduced_axes(x.shape, axis)
        usual = usual_result(src, reduced, keepdims)
        axes = axes_for(usual.ndim)
        descriptor = Reduction.create(
            src=src,
            algorithm=algorithm,
            axis=axis,
            keepdims=keepdims,
            dst=self.describe_result(out, usual, usual.shape, src.dtype, axes),
            attr=self.attributes(operands, usual.shape, src, axes),
            implementation=self.options.implementation,
        )
        return watching_source(Route(descriptor, axes), x, reduced if algorithm == "sum" else ())


def reduce(
    x: ArrayLike,
    name: str,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    post_ops: Iterable[PostOp] = (),
    dtype: DTypeLike | None = None,
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
    out: Any = None,
) -> Any:
    """The sum, mean, maximum or minimum along some axes.

    Parameters
    ----------
    x : array_like
        Of any rank.
    name : {"sum", "mean", "max", "min"}
    axis : int or tuple of ints, optional
        By default all of them. As in NumPy, ``()`` means none.
    keepdims : bool
        Whether those axes stay, with a size of 1.
    post_ops : list of Eltwise, Binary, PRelu and Sum
        Applied to the result, in order.
    dtype : dtype, optional
        The result's type. By default it is that of ``x``, or float64 if that is an integer.
    implementation : type, optional
        Use this subclass of ``Reduction``, with no fallback.
    extras : dict, optional
        Attributes for an implementation of your own.
    out : array, optional
        Where to write the result. It must not overlap an input.

    Returns
    -------
    ndarray
        ``out``, or a new array. It is NaN wherever one of the values that went into it is.

    Examples
    --------
    >>> pdkit.reduce([[1.0, 2.0], [5.0, 8.0]], "mean", axis=0).tolist()
    [3.0, 5.0]
    """
    options = Options(post_ops, dtype, implementation, extras)
    return call(ReductionOperation, (name, axis, keepdims), options, (x,), (), (out,))
