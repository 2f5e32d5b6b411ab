"""Convolution and transposed convolution in one call."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from pdkit._framework.functions import call
from pdkit._framework.options import Options
from pdkit.post_ops import PostOp, PreOp
from pdkit.primitives.convolution.operations import ForwardOperation, Settings, TransposedOperation


def conv(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
    channel_axis: int = 1,
    scales: Mapping[str, ArrayLike] | None = None,
    zero_points: Mapping[str, ArrayLike] | None = None,
    pre_ops: Iterable[PreOp] = (),
    post_ops: Iterable[PostOp] = (),
    dtype: DTypeLike | None = None,
    algorithm: str = "auto",
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
    out: Any = None,
) -> Any:
    """Cross-correlate data with weights, along 1 to 3 axes. To apply the same weights many times, use ``Conv``.

    Parameters
    ----------
    x : array_like
        (N, C, *spatial). N may be left out.
    w : array_like
        (out channels, C / groups, *kernel).
    bias : array_like, optional
        One value for each output channel.
    stride, dilation : int or one for each axis
    padding : int, or an int or a (before, after) pair for each axis, or "valid" or "same"
        Negative padding crops.
    groups : int
        Divides both channel counts. C makes the convolution depthwise.
    padding_mode : {"zeros", "reflect", "replicate", "circular", "symmetric"}
    channel_axis : {1, -1}
        -1 means that ``x`` and the result are (N, *spatial, C).
    scales, zero_points : dict, optional
        For 8-bit data and weights, keyed by "src", "weights" and "dst".
    pre_ops : list of Eltwise, Binary and PRelu
        Applied to floating-point ``x`` before it is padded. Operands vary only with the sample and the channel.
    post_ops : list of Eltwise, Binary, PRelu, Sum and Depthwise
        Applied in order, after the bias.
    dtype : dtype, optional
        The result's type.
    algorithm : {"auto", "direct", "winograd", "fft"}
    implementation : type, optional
        Use this subclass of ``ConvolutionForward``, with no fallback.
    extras : dict, optional
        Attributes for an implementation of your own.
    out : array, optional
        Where to write the result. It may be a channel slice of a larger array.

    Returns
    -------
    ndarray
        ``out``, or a new array in the memory order of ``x``.

    Examples
    --------
    >>> x, w = np.float32([[[1, 2, 3, 4]]]), np.float32([[[1, -1]]])
    >>> pdkit.conv(x, w, padding=(0, 1), post_ops=[pdkit.Eltwise("relu")]).tolist()
    [[[0.0, 0.0, 0.0, 4.0]]]
    """
    settings = Settings(stride, padding, dilation, groups, padding_mode, channel_axis, algorithm)
    options = Options(post_ops, dtype, implementation, extras, scales, zero_points, pre_ops)
    return call(ForwardOperation, settings, options, (x,), (w, bias), (out,))


def conv_transpose(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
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
    pre_ops: Iterable[PreOp] = (),
    post_ops: Iterable[PostOp] = (),
    dtype: DTypeLike | None = None,
    algorithm: str = "auto",
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
    out: Any = None,
) -> Any:
    """The transpose of ``conv``, which spreads each input over a window of the result.

    Parameters
    ----------
    x : array_like
        (N, C, *spatial). N may be left out.
    w : array_like
        (C, out channels / groups, *kernel), as in PyTorch.
    bias : array_like, optional
        One value for each output channel.
    padding
        As in ``conv``, but it crops the result. "same" gives ``stride`` times the input.
    output_padding : int or one for each axis
        Extends the result's far edge.
    padding_mode : {"zeros"}
    stride, dilation, groups, channel_axis, scales, zero_points, pre_ops, post_ops, dtype, algorithm, extras, out
        As in ``conv``.
    implementation : type, optional
        Use this subclass of ``ConvolutionBackwardData``, with no fallback.

    Returns
    -------
    ndarray
        ``out``, or a new array in the memory order of ``x``.

    Examples
    --------
    >>> pdkit.conv_transpose([[1.0, 2.0]], [[[1.0, 1.0]]], stride=2).tolist()
    [[1.0, 1.0, 2.0, 2.0]]
    """
    settings = Settings(stride, padding, dilation, groups, padding_mode, channel_axis, algorithm, output_padding)
    options = Options(post_ops, dtype, implementation, extras, scales, zero_points, pre_ops)
    return call(TransposedOperation, settings, options, (x,), (w, bias), (out,))
