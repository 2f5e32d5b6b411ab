"""PyTorch's convolution functions on pdkit, for converted modules and for compiled graphs that need gradients."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch._C._profiler import _RecordFunctionFast
from torch.autograd import forward_ad

from pdkit.interop.torch.inference import layer_for
from pdkit.interop.torch.operators import convolution
from pdkit.interop.torch.settings import Settings, forward_padding, per_axis, transposed_padding
from pdkit.interop.torch.tensors import TYPES

_PLAIN = (Tensor, nn.Parameter)


def runs_on_pdkit(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """Whether these are plain CPU tensors in a plain call. PyTorch deals with the rest, its errors included."""
    if torch.is_autocast_enabled("cpu") or torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        return False
    # Custom operators have no rules for torch.func or forward-mode derivatives, and would drop tangents silently.
    if torch._C._are_functorch_transforms_active():
        return False
    for tensor in (x, weight) if bias is None else (x, weight, bias):
        if type(tensor) not in _PLAIN or tensor.layout != torch.strided or tensor.is_nested:
            return False
        if not tensor.is_cpu or tensor.dtype != x.dtype:
            return False
        if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:  # type: ignore[no-untyped-call]
            return False
    return x.dtype in TYPES and weight.dim() - x.dim() in (0, 1) and weight.numel() > 0


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool, learning: bool, settings: Settings
) -> Tensor:
    """Weights that are ``learning``, or made for each call, are not worth keeping."""
    if x.dim() < weight.dim():
        return convolve(x[None], weight, bias, transposed, learning, settings)[0]
    keep = isinstance(weight, nn.Parameter) and not (learning and weight.requires_grad and torch.is_grad_enabled())
    if not keep or _needs_dispatcher(x, weight, bias):
        return convolution(x, weight, bias, transposed, keep, *settings)  # type: ignore[no-any-return]
    with _RecordFunctionFast("pdkit::convolution"):
        return layer_for(weight, bias, transposed, settings).run(x, weight, bias)


def _needs_dispatcher(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """Whether PyTorch has to see the operator. Going through it takes longer than a small layer does."""
    if torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack():
        return True
    records_gradients = torch.is_grad_enabled()
    for tensor in (x, weight) if bias is None else (x, weight, bias):
        if (records_gradients and tensor.requires_grad) or tensor.is_neg() or not tensor.data_ptr():
            return True
    return False


def stand_in_for(function: Any, algorithm: str) -> Any:
    """What to call in place of a function of PyTorch's. Any but a convolution stands for itself."""
    if function in (torch.conv1d, torch.conv2d, torch.conv3d):
        return _forward(function, algorithm)
    if function in (torch.conv_transpose1d, torch.conv_transpose2d, torch.conv_transpose3d):
        return _transposed(function, algorithm)
    return function


def _forward(original: Callable[..., Tensor], algorithm: str) -> Callable[..., Tensor]:
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        if not runs_on_pdkit(input, weight, bias):
            return original(input, weight, bias, stride, padding, dilation, groups)
        rank, sides = weight.dim() - 2, forward_padding(padding, weight.shape[2:], dilation)
        settings = Settings(per_axis(stride, rank), sides, per_axis(dilation, rank), groups, algorithm)
        return convolve(input, weight, bias, False, True, settings)

    return conv


def _transposed(original: Callable[..., Tensor], algorithm: str) -> Callable[..., Tensor]:
    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Any = 1,
    ) -> Tensor:
        if not runs_on_pdkit(input, weight, bias):
            return original(input, weight, bias, stride, padding, output_padding, groups, dilation)
        rank = weight.dim() - 2
        sides = transposed_padding(padding, output_padding, rank)
        settings = Settings(per_axis(stride, rank), sides, per_axis(dilation, rank), groups, algorithm)
        return convolve(input, weight, bias, True, True, settings)

    return conv_transpose
