"""The gradients of convolution and of transposed convolution."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from pdkit._arrays.dtypes import FLOAT64, is_integer, name_of, promote, real_for
from pdkit._arrays.intake import as_data, as_output, check_one_device, returned
from pdkit._arrays.overlap import check_disjoint
from pdkit._framework.functions import call
from pdkit._framework.options import Options
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, as_dims
from pdkit.post_ops import PostOp
from pdkit.primitives.convolution import integer_bounds
from pdkit.primitives.convolution.axes import axes_of, check_channels, source_of_gradient
from pdkit.primitives.convolution.geometry import check_shape
from pdkit.primitives.convolution.operations import (
    DataGradientOperation,
    ForwardOperation,
    Settings,
    WeightGradientOperation,
)
from pdkit.primitives.convolution.padding_modes import Border


def conv_backward_data(
    diff_dst: ArrayLike,
    w: ArrayLike,
    src_shape: Iterable[int],
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
    channel_axis: int = 1,
    scales: Mapping[str, ArrayLike] | None = None,
    zero_points: Mapping[str, ArrayLike] | None = None,
    post_ops: Iterable[PostOp] = (),
    dtype: DTypeLike | None = None,
    algorithm: str = "auto",
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
    out: Any = None,
) -> Any:
    """The gradient of ``conv(x, w, ...)`` with respect to ``x``.

    Parameters
    ----------
    diff_dst : array_like
        The gradient of the result.
    w : array_like
    src_shape : tuple of int
        The shape of ``x``.
    stride, padding, dilation, groups, padding_mode, channel_axis
        Those of the call of ``conv``.
    scales, zero_points : dict, optional
        "src" belongs to ``diff_dst``, and "dst" to the result.
    post_ops, dtype, algorithm, implementation, extras, out
        As in ``conv``, for this gradient.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> pdkit.conv_backward_data([[1.0, 1.0]], [[[1.0, 2.0]]], (1, 3)).tolist()
    [[1.0, 3.0, 2.0]]
    """
    settings = Settings(stride, padding, dilation, groups, padding_mode, channel_axis, algorithm, shape=src_shape)
    options = Options(post_ops, dtype, implementation, extras, scales, zero_points)
    if isinstance(padding_mode, str) and padding_mode == "zeros":
        return call(DataGradientOperation, settings, options, (diff_dst,), (w, None), (out,))
    return _through_border(DataGradientOperation(settings, options, (w, None)), diff_dst, out)


def _through_border(operation: DataGradientOperation, diff_dst: Any, out: Any) -> Any:
    """Backward data onto the padded source, whose border then adds to the places that it was copied from."""
    settings, options, window = operation.settings, operation.options, operation.window
    diff_dst, w = as_data(diff_dst, "diff_dst"), operation.parameters["weights"]
    common = promote(diff_dst.dtype, w.dtype)[0]
    target = None if out is None else as_output(out, "out")
    dtype = options.dtype or (common if target is None else target.dtype)
    if options.post_ops or is_integer(common) or is_integer(dtype):
        raise InvalidArgument(f"the gradient of padding_mode={settings.padding_mode!r} takes floats, and no post_ops")
    axes = axes_of("diff_dst", diff_dst.shape, w.shape, settings.channel_axis)
    shape = source_of_gradient(axes, "src_shape", settings.shape, axes.inward_shape(diff_dst.shape), w.shape, window)
    if target is not None:
        check_shape("out", target.shape, settings.shape)
        check_one_device({"diff_dst": diff_dst, "out": target})
        check_disjoint(target, "out", {"diff_dst": diff_dst, "w": w})
        if name_of(dtype) != name_of(target.dtype):
            raise InvalidArgument(f"out is {target.dtype}, and dtype asks for {dtype}")

    border = Border(settings.padding_mode, shape, window.padding_for(shape[2:]))
    settings = settings._replace(
        padding=border.rest, padding_mode="zeros", shape=axes.outward_shape(border.padded_shape)
    )
    options = options._replace(dtype=real_for(common))
    padded = call(DataGradientOperation, settings, options, (diff_dst,), (w, None), (None,))
    if common == FLOAT64 and is_integer(diff_dst.dtype) and is_integer(w.dtype):
        integer_bounds.check_folding(border.fold, axes.inward(padded))
    folded = axes.outward(border.fold(axes.inward(as_data(padded, "the gradient"))))
    if target is not None:
        target[...] = folded
    result = returned(folded.astype(dtype, copy=False) if target is None else target, diff_dst)
    return result if out is None else out


def conv_backward_weights(
    x: ArrayLike,
    diff_dst: ArrayLike,
    weights_shape: Iterable[int],
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
    channel_axis: int = 1,
    dtype: DTypeLike | None = None,
    algorithm: str = "auto",
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
) -> tuple[Any, Any]:
    """The gradients of ``conv(x, w, bias, ...)`` with respect to ``w`` and ``bias``.

    Parameters
    ----------
    x : array_like
    diff_dst : array_like
        The gradient of the result.
    weights_shape : tuple of int
        The shape of ``w``.
    stride, padding, dilation, groups, padding_mode, channel_axis
        Those of the call of ``conv``.
    dtype, algorithm, implementation, extras
        As in ``conv``, for this gradient.

    Returns
    -------
    diff_weights, diff_bias : ndarray

    Examples
    --------
    >>> diff_w, diff_bias = pdkit.conv_backward_weights([[1.0, 2.0, 3.0]], [[1.0, 1.0]], (1, 1, 2))
    >>> diff_w.tolist(), diff_bias.tolist()
    ([[[3.0, 5.0]]], [2.0])
    """
    settings = Settings(stride, padding, dilation, groups, padding_mode, channel_axis, algorithm, shape=weights_shape)
    return _weight_gradient(settings, Options((), dtype, implementation, extras), x, diff_dst)


def _weight_gradient(settings: Settings, options: Options, x: Any, diff_dst: Any) -> tuple[Any, Any]:
    gradients: tuple[Any, Any] = call(WeightGradientOperation, settings, options, (x, diff_dst), (), (None, None))
    return gradients


def _untransposed(settings: Settings, x_shape: Dims, diff_dst_shape: Dims, weights_shape: Dims) -> Settings:
    """The settings of the convolution from a transposed convolution's result to its input."""
    settings = settings.transposed(weights_shape)
    axes = axes_of("the input", x_shape, weights_shape, settings.channel_axis)
    check_channels(axes, "the input", x_shape, weights_shape[0], weights_shape, settings.groups)
    batch, _, *sizes = axes.inward_shape(x_shape)
    window, result = settings.window(weights_shape).transposed(tuple(sizes), settings.output_padding)
    check_shape("diff_dst", diff_dst_shape, axes.outward_shape((batch, weights_shape[1] * settings.groups, *result)))
    return settings._replace(padding=window.padding, output_padding=None)


def conv_transpose_backward_data(
    diff_dst: ArrayLike,
    w: ArrayLike,
    src_shape: Iterable[int],
    *,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
    channel_axis: int = 1,
    scales: Mapping[str, ArrayLike] | None = None,
    zero_points: Mapping[str, ArrayLike] | None = None,
    post_ops: Iterable[PostOp] = (),
    dtype: DTypeLike | None = None,
    algorithm: str = "auto",
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
    out: Any = None,
) -> Any:
    """The gradient of ``conv_transpose(x, w, ...)`` with respect to ``x``.

    Parameters
    ----------
    diff_dst : array_like
        The gradient of the result.
    w : array_like
    src_shape : tuple of int
        The shape of ``x``.
    stride, padding, output_padding, dilation, groups, padding_mode, channel_axis
        Those of the call of ``conv_transpose``.
    scales, zero_points : dict, optional
        "src" belongs to ``diff_dst``, and "dst" to the result.
    post_ops, dtype, algorithm, implementation, extras, out
        As in ``conv``, for this gradient.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> pdkit.conv_transpose_backward_data([[1.0, 2.0, 3.0, 4.0]], [[[1.0, 1.0]]], (1, 2), stride=2).tolist()
    [[3.0, 7.0]]
    """
    diff_dst, w = as_data(diff_dst, "diff_dst"), as_data(w, "w")
    settings = Settings(stride, padding, dilation, groups, padding_mode, channel_axis, algorithm, output_padding)
    settings = _untransposed(settings, as_dims(src_shape, "src_shape"), diff_dst.shape, w.shape)
    options = Options(post_ops, dtype, implementation, extras, scales, zero_points)
    return call(ForwardOperation, settings, options, (diff_dst,), (w, None), (out,))


def conv_transpose_backward_weights(
    x: ArrayLike,
    diff_dst: ArrayLike,
    weights_shape: Iterable[int],
    *,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
    channel_axis: int = 1,
    dtype: DTypeLike | None = None,
    algorithm: str = "auto",
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
) -> tuple[Any, Any]:
    """The gradients of ``conv_transpose(x, w, bias, ...)`` with respect to ``w`` and ``bias``.

    Parameters
    ----------
    x : array_like
    diff_dst : array_like
        The gradient of the result.
    weights_shape : tuple of int
        The shape of ``w``.
    stride, padding, output_padding, dilation, groups, padding_mode, channel_axis
        Those of the call of ``conv_transpose``.
    dtype, algorithm, implementation, extras
        As in ``conv``, for this gradient.

    Returns
    -------
    diff_weights, diff_bias : ndarray

    Examples
    --------
    >>> diff_w, diff_bias = pdkit.conv_transpose_backward_weights([[1.0, 2.0]], np.ones((1, 4)), (1, 1, 2), stride=2)
    >>> diff_w.tolist(), diff_bias.tolist()
    ([[[3.0, 3.0]]], [4.0])
    """
    x, diff_dst, shape = as_data(x, "x"), as_data(diff_dst, "diff_dst"), as_dims(weights_shape, "weights_shape")
    settings = Settings(stride, padding, dilation, groups, padding_mode, channel_axis, algorithm, output_padding, shape)
    settings = _untransposed(settings, x.shape, diff_dst.shape, shape)
    check_one_device({"x": x, "diff_dst": diff_dst})
    diff_weights = as_data(_weight_gradient(settings, Options((), dtype, implementation, extras), diff_dst, x)[0], "w")
    inward = axes_of("diff_dst", diff_dst.shape, shape, channel_axis).inward(diff_dst)
    if is_integer(x.dtype):
        integer_bounds.check_channel_sums(inward)
    diff_bias = inward.sum((0, *range(2, inward.ndim)), FLOAT64)
    return returned(diff_weights, x), returned(diff_bias.astype(diff_weights.dtype), x)
