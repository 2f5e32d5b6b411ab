"""Two custom operators, whose derivatives of every order are written with those same two."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pdkit.interop.torch.inference import layer_for
from pdkit.interop.torch.settings import Settings
from pdkit.interop.torch.tensors import allocated, array_of, memory_format_for
from pdkit.primitives.convolution.functions import conv, conv_transpose
from pdkit.primitives.convolution.gradients import conv_backward_weights

# Written out, since older releases of PyTorch cannot infer a schema from these annotations.
_SETTINGS = "SymInt[] stride, SymInt[] padding, SymInt[] dilation, SymInt groups, str algorithm"
_CONVOLUTION = f"(Tensor x, Tensor weight, Tensor? bias, bool transposed, bool keep, {_SETTINGS}) -> Tensor"
_WEIGHT_GRADIENT = f"(Tensor x, Tensor diff_dst, SymInt[] shape, {_SETTINGS}) -> Tensor"


@torch.library.custom_op("pdkit::convolution", mutates_args=(), device_types="cpu", schema=_CONVOLUTION)
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    transposed: bool,
    keep: bool,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    algorithm: str,
) -> Tensor:
    """Convolve a batch. ``keep`` says that the weights are likely to come again, so their packed form is kept."""
    settings = Settings(tuple(stride), tuple(padding), tuple(dilation), groups, algorithm)
    if keep and x.numel() and (bias is None or bias.numel()):
        return layer_for(weight, bias, transposed, settings).run(x, weight, bias)
    wanted = settings.empty_result(x, weight, transposed, "meta")
    written = settings.as_written(wanted, transposed)
    result = allocated(written)
    function: Any = conv_transpose if transposed else conv
    arrays = array_of(x), array_of(weight), None if bias is None else array_of(bias)
    function(*arrays, out=array_of(result), **settings.keywords())
    return result if written is wanted else allocated(wanted).copy_(result)


@torch.library.custom_op("pdkit::weight_gradient", mutates_args=(), device_types="cpu", schema=_WEIGHT_GRADIENT)
def weight_gradient(
    x: Tensor,
    diff_dst: Tensor,
    shape: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    algorithm: str,
) -> Tensor:
    """The gradient of a convolution from ``x`` to ``diff_dst`` with respect to its weights."""
    keywords = Settings(stride, padding, dilation, groups, algorithm).keywords()
    result = x.new_empty(shape)
    array_of(result)[...] = conv_backward_weights(array_of(x), array_of(diff_dst), shape, **keywords)[0]
    return result


def _data_gradient(x: Tensor, diff_dst: Tensor, weight: Tensor, settings: Sequence[Any]) -> Tensor:
    """The transposed convolution of ``diff_dst`` that has the size of ``x``."""
    stride, padding, *rest = settings
    reaches = Settings(*settings).window(weight).reach
    axes = zip(x.shape[2:], diff_dst.shape[2:], stride, reaches, padding[::2], strict=True)
    exact: list[int] = []
    for size, outputs, step, reach, before in axes:
        exact += before, (outputs - 1) * step + reach - size - before
    result: Tensor = convolution(diff_dst, weight, None, True, False, stride, exact, *rest)
    return result


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.transposed, ctx.settings = inputs[3] is True, inputs[-5:]


def _convolution_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    (x, weight), settings = ctx.saved_tensors, ctx.settings
    results: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
    gradient = gradient.contiguous(memory_format=memory_format_for(x, weight))
    if ctx.needs_input_grad[0] and ctx.transposed:
        results[0] = convolution(gradient, weight, None, False, False, *settings)
    elif ctx.needs_input_grad[0]:
        results[0] = _data_gradient(x, gradient, weight, settings)
    if ctx.needs_input_grad[1]:
        results[1] = weight_gradient(*((gradient, x) if ctx.transposed else (x, gradient)), weight.shape, *settings)
    if ctx.needs_input_grad[2]:
        results[2] = gradient.sum((0, *range(2, gradient.dim())))
    return tuple(results)


def _weight_gradient_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    x, diff_dst = ctx.saved_tensors
    results: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
    if ctx.needs_input_grad[0]:
        results[0] = _data_gradient(x, diff_dst, gradient, ctx.settings)
    if ctx.needs_input_grad[1]:
        results[1] = convolution(x, gradient, None, False, False, *ctx.settings)
    return tuple(results)


def _fake_convolution(x: Tensor, weight: Tensor, bias: Any, transposed: bool, keep: bool, *settings: Any) -> Tensor:
    return Settings(*settings).empty_result(x, weight, transposed, x.device)


convolution.register_fake(_fake_convolution)
convolution.register_autograd(_convolution_backward, setup_context=_save)
weight_gradient.register_fake(lambda x, diff_dst, shape, *settings: x.new_empty(shape))
weight_gradient.register_autograd(_weight_gradient_backward, setup_context=_save)
