"""Two custom operators, whose derivatives of every order are written with those same two.

``padding`` lists (before, after) for each axis in turn. It crops a transposed result, or if negative extends it.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pdkit.interop.torch.tensors import allocated, array_of, layer_for
from pdkit.primitives.convolution.functions import conv, conv_transpose
from pdkit.primitives.convolution.geometry import Pairs, Window
from pdkit.primitives.convolution.gradients import conv_backward_weights
from pdkit.primitives.convolution.layers import Conv, ConvTranspose

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
# Written out, since older releases of PyTorch cannot infer a schema from these annotations.
_SETTINGS = "SymInt[] stride, SymInt[] padding, SymInt[] dilation, SymInt groups, str algorithm"
_CONVOLUTION = f"(Tensor x, Tensor weight, Tensor? bias, bool transposed, bool keep, {_SETTINGS}) -> Tensor"
_WEIGHT_GRADIENT = f"(Tensor x, Tensor diff_dst, SymInt[] shape, {_SETTINGS}) -> Tensor"


def _pairs(padding: Sequence[int]) -> Pairs:
    return tuple(zip(padding[::2], padding[1::2], strict=True))


def _settings(
    stride: Sequence[int], padding: Sequence[int], dilation: Sequence[int], groups: int, algorithm: str
) -> dict[str, Any]:
    steps = {"stride": tuple(stride), "dilation": tuple(dilation)}
    return {**steps, "padding": _pairs(padding), "groups": groups, "algorithm": algorithm}


def _window(weight: Tensor, stride: Any, padding: Any, dilation: Any, groups: int, *_: Any) -> Window:
    return Window(tuple(weight.shape[2:]), tuple(stride), tuple(dilation), _pairs(padding), groups)


def _is_channels_last(tensor: Tensor) -> bool:
    """PyTorch's own test, since a model's ``view`` calls rely on it. ``image.permute(2, 0, 1)[None]`` fails it."""
    sizes, strides = tensor.shape, tensor.stride()
    least = strides[1]
    for axis in 1, *range(len(sizes) - 1, 1, -1):
        if strides[axis] < least:
            return False
        least = strides[axis] * sizes[axis]
    return 0 < strides[1] < least <= strides[0]


def _memory_format(*tensors: Tensor) -> torch.memory_format:
    """As in PyTorch, the result has its channels last if the data or the weights do."""
    for tensor in tensors:
        if tensor.dim() in _CHANNELS_LAST and _is_channels_last(tensor):
            return _CHANNELS_LAST[tensor.dim()]
    return torch.contiguous_format


def _empty_result(x: Tensor, weight: Tensor, transposed: bool, settings: Sequence[Any], device: Any) -> Tensor:
    window, sizes = _window(weight, *settings), tuple(x.shape[2:])
    if transposed:
        shape = (x.shape[0], weight.shape[1] * window.groups, *window.transposed(sizes, 0)[1])
    else:
        shape = (x.shape[0], weight.shape[0], *window.output_sizes(sizes))
    return torch.empty(shape, dtype=x.dtype, device=device, memory_format=_memory_format(x, weight))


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
    result = allocated(_empty_result(x, weight, transposed, (stride, padding, dilation, groups), "meta"))
    settings = _settings(stride, padding, dilation, groups, algorithm)
    target = result
    if transposed and stride[-1] > 1 and x.dim() in _CHANNELS_LAST and result.stride(1) != 1:
        # Each phase would write every few elements of a row, which costs more than transposing afterwards.
        target = allocated(torch.empty_like(result, device="meta", memory_format=_CHANNELS_LAST[x.dim()]))
    source, out = array_of(x), array_of(target)
    if keep:
        layer_for(ConvTranspose if transposed else Conv, weight, bias, settings)(source, out=out)
    else:
        function: Any = conv_transpose if transposed else conv
        function(source, array_of(weight), None if bias is None else array_of(bias), out=out, **settings)
    return result if target is result else result.copy_(target)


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
    settings = _settings(stride, padding, dilation, groups, algorithm)
    result = x.new_empty(shape)
    array_of(result)[...] = conv_backward_weights(array_of(x), array_of(diff_dst), shape, **settings)[0]
    return result


def _data_gradient(x: Tensor, diff_dst: Tensor, weight: Tensor, settings: Sequence[Any]) -> Tensor:
    """The transposed convolution of ``diff_dst`` that has the size of ``x``."""
    stride, padding, *rest = settings
    axes = zip(x.shape[2:], diff_dst.shape[2:], stride, _window(weight, *settings).reach, padding[::2], strict=True)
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
    gradient = gradient.contiguous(memory_format=_memory_format(x, weight))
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


convolution.register_fake(lambda x, w, bias, transposed, keep, *rest: _empty_result(x, w, transposed, rest, x.device))
convolution.register_autograd(_convolution_backward, setup_context=_save)
weight_gradient.register_fake(lambda x, diff_dst, shape, *settings: x.new_empty(shape))
weight_gradient.register_autograd(_weight_gradient_backward, setup_context=_save)
