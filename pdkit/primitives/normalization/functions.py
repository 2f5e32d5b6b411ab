"""Layer, RMS and group normalisation, each in one call."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from numpy.typing import ArrayLike, DTypeLike

from pdkit._arguments import as_integer
from pdkit._arrays.intake import Array
from pdkit._framework.axes import axes_for, check_channel_axis
from pdkit._framework.functions import call
from pdkit._framework.operation import Arrays, Operation, Route
from pdkit._framework.options import Options
from pdkit.memory import dense_of
from pdkit.post_ops import PostOp
from pdkit.primitives.normalization.descriptor import Normalization, check_parameter, checked_eps, normalized_axes
from pdkit.primitives.one_source import as_axes, float_type
from pdkit.primitives.wide_integers import watching_source


class Settings(NamedTuple):
    """Those of a group normalisation have no ``axis``."""

    eps: Any
    axis: Any = None
    rms: bool = False
    is_grouped: bool = False
    groups: Any = None
    channel_axis: Any = 1


class NormalizationOperation(Operation):
    parameter_names: ClassVar[Mapping[str, str]] = {"scale": "weight", "shift": "bias"}
    optional_names = ("scale", "shift")
    settings: Settings

    def checked_settings(self, settings: Settings) -> Hashable:
        settings = settings._replace(eps=checked_eps(settings.eps))
        if not settings.is_grouped:
            return settings._replace(axis=as_axes(settings.axis))
        check_channel_axis(settings.channel_axis)
        return settings._replace(groups=as_integer(settings.groups, "groups"))

    def route(self, inputs: Arrays, operands: Sequence[Array], outs: Arrays, reuses_weights: bool) -> Route:
        (x,), (out,), settings = inputs, outs, self.settings
        axes = axes_for(x.ndim, channels_last=settings.channel_axis == -1 and x.ndim > 2)
        src = axes.describe(x, float_type(x.dtype), x.device)
        normalized = normalized_axes(src.shape, settings.axis, settings.groups)
        parameters = {}
        for name, array in self.parameters.items():
            if array is not None:
                check_parameter(self.parameter_names[name], array.shape, src.shape, normalized, settings.groups)
                parameters[name] = dense_of(array, float_type(array.dtype), array.device)
        descriptor = Normalization.create(
            src=src,
            axis=settings.axis,
            groups=settings.groups,
            eps=settings.eps,
            rms=settings.rms,
            dst=self.describe_result(out, src, src.shape, src.dtype, axes),
            attr=self.attributes(operands, src.shape, src, axes),
            implementation=self.options.implementation,
            **parameters,
        )
        return watching_source(Route(descriptor, axes), x)


def layer_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    axis: int | Sequence[int] = -1,
    eps: float = 1e-5,
    post_ops: Iterable[PostOp] = (),
    dtype: DTypeLike | None = None,
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
    out: Any = None,
) -> Any:
    """(x − mean) / √(variance + eps) × weight + bias, with the mean and variance along some axes.

    Parameters
    ----------
    x : array_like
        Of any rank.
    weight, bias : array_like, optional
        With the sizes of those axes, in the order that they have in ``x``.
    axis : int or tuple of ints
    eps : float
    post_ops : list of Eltwise, Binary, PRelu and Sum
        Applied to the result, in order.
    dtype : dtype, optional
        The result's type. By default it is that of ``x``, or float64 if that is an integer.
    implementation : type, optional
        Use this subclass of ``Normalization``, with no fallback.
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
    >>> pdkit.layer_norm([[3.0, 7.0], [10.0, 0.0]], [2.0, 1.0], eps=0).tolist()
    [[-2.0, 1.0], [2.0, -1.0]]
    """
    options = Options(post_ops, dtype, implementation, extras)
    return call(NormalizationOperation, Settings(eps, axis), options, (x,), (weight, bias), (out,))


def rms_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    axis: int | Sequence[int] = -1,
    eps: float = 1e-5,
    post_ops: Iterable[PostOp] = (),
    dtype: DTypeLike | None = None,
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
    out: Any = None,
) -> Any:
    """x / √(mean of x² + eps) × weight, with the mean along some axes.

    Parameters
    ----------
    x : array_like
        Of any rank.
    weight : array_like, optional
        With the sizes of those axes, in the order that they have in ``x``.
    axis : int or tuple of ints
    eps : float
    post_ops : list of Eltwise, Binary, PRelu and Sum
        Applied to the result, in order.
    dtype : dtype, optional
        The result's type. By default it is that of ``x``, or float64 if that is an integer.
    implementation : type, optional
        Use this subclass of ``Normalization``, with no fallback.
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
    >>> pdkit.rms_norm([4.0, -4.0], eps=0).tolist()
    [1.0, -1.0]
    """
    options = Options(post_ops, dtype, implementation, extras)
    return call(NormalizationOperation, Settings(eps, axis, True), options, (x,), (weight, None), (out,))


def group_norm(
    x: ArrayLike,
    groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    eps: float = 1e-5,
    channel_axis: int = 1,
    post_ops: Iterable[PostOp] = (),
    dtype: DTypeLike | None = None,
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
    out: Any = None,
) -> Any:
    """(x − mean) / √(variance + eps) × weight + bias, with a mean and variance for each group of a sample's channels.

    Parameters
    ----------
    x : array_like
        (N, C, *spatial), with any number of spatial axes.
    groups : int
        It divides C. With C itself, this is instance normalisation.
    weight, bias : array_like, optional
        (C,).
    eps : float
    channel_axis : {1, -1}
        With -1, ``x`` and the result are (N, *spatial, C).
    post_ops : list of Eltwise, Binary, PRelu and Sum
        Applied to the result, in order.
    dtype : dtype, optional
        The result's type. By default it is that of ``x``, or float64 if that is an integer.
    implementation : type, optional
        Use this subclass of ``Normalization``, with no fallback.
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
    >>> pdkit.group_norm([[3.0, 7.0, 10.0, 0.0]], 2, eps=0).tolist()
    [[-1.0, 1.0, 1.0, -1.0]]
    """
    settings = Settings(eps, None, False, True, groups, channel_axis)
    options = Options(post_ops, dtype, implementation, extras)
    return call(NormalizationOperation, settings, options, (x,), (weight, bias), (out,))
