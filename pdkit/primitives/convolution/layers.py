"""Convolutions that own their weights, pack them once, and take inputs of any size."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from pdkit._framework.layer import Argument, Layer, option_keywords
from pdkit._framework.options import Options
from pdkit.post_ops import PostOp, PreOp
from pdkit.primitives.convolution.operations import ForwardOperation, Settings, TransposedOperation


class _ConvolutionLayer(Layer):
    # Format 1 had no pre-ops, and named a built-in implementation by its module.
    _state_version = 2

    weights = Argument("w")
    bias = Argument()
    stride = Argument()
    padding = Argument()
    dilation = Argument()
    groups = Argument()
    padding_mode = Argument()
    channel_axis = Argument()
    scales = Argument()
    zero_points = Argument()
    pre_ops = Argument()
    post_ops = Argument()
    dtype = Argument()
    algorithm = Argument()
    implementation = Argument()
    extras = Argument()

    def _own(self, operation: Any) -> None:
        operation.check_parameters()
        super()._own(operation)

    def _constructor_keywords(self) -> dict[str, Any]:
        operation: Any = self._operation
        settings = {name: value for name, value in operation.settings._asdict().items() if value is not None}
        parameters = {"w": operation.parameters["weights"], "bias": operation.parameters["bias"]}
        return parameters | settings | option_keywords(operation.options)

    def __repr__(self) -> str:
        keywords = self._constructor_keywords()
        geometry = " ".join(f"{name}={keywords[name]!r}" for name in ("stride", "padding", "dilation", "groups"))
        return f"<pdkit.{type(self).__name__} {keywords['w'].dtype} weights {keywords['w'].shape} {geometry}>"


class Conv(_ConvolutionLayer):
    """``conv`` with its own packed copy of the weights. It pickles, and threads may share it.

    Call it as ``layer(x, *operands, scales=None, zero_points=None, out=None)``. Each argument below is also a
    read-only attribute, with ``w`` as ``weights``.

    Parameters
    ----------
    w, bias, stride, padding, dilation, groups, padding_mode, channel_axis
        As in ``conv``.
    scales, zero_points, pre_ops, post_ops, dtype, algorithm, implementation, extras
        Likewise. An operand that a Binary or PRelu entry lacks comes with each call.

    Examples
    --------
    >>> layer = pdkit.Conv([[[1.0, 1.0]]], post_ops=[pdkit.Binary("add")])
    >>> layer([[1.0, 2.0, 3.0]], [[10.0, 20.0]]).tolist()
    [[13.0, 25.0]]
    """

    def __init__(
        self,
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
    ) -> None:
        settings = Settings(stride, padding, dilation, groups, padding_mode, channel_axis, algorithm)
        options = Options(post_ops, dtype, implementation, extras, scales, zero_points, pre_ops)
        self._own(ForwardOperation(settings, options, (w, bias)))


class ConvTranspose(_ConvolutionLayer):
    """``conv_transpose`` with its own packed copy of the weights. It pickles, and threads may share it.

    Call it as ``layer(x, *operands, scales=None, zero_points=None, out=None)``. Each argument below is also a
    read-only attribute, with ``w`` as ``weights``.

    Parameters
    ----------
    w, bias, stride, padding, output_padding, dilation, groups, padding_mode, channel_axis
        As in ``conv_transpose``.
    scales, zero_points, pre_ops, post_ops, dtype, algorithm, implementation, extras
        Likewise. An operand that a Binary or PRelu entry lacks comes with each call.

    Examples
    --------
    >>> layer = pdkit.ConvTranspose([[[1.0, 1.0]]], stride=2)
    >>> layer([[1.0, 2.0]]).tolist(), layer.stride
    ([[1.0, 1.0, 2.0, 2.0]], (2,))
    """

    output_padding = Argument()

    def __init__(
        self,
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
    ) -> None:
        settings = Settings(stride, padding, dilation, groups, padding_mode, channel_axis, algorithm, output_padding)
        options = Options(post_ops, dtype, implementation, extras, scales, zero_points, pre_ops)
        self._own(TransposedOperation(settings, options, (w, bias)))
