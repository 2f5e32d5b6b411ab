"""Subclasses of PyTorch's convolution modules that call pdkit's operators, and the switch to them."""

import warnings
from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.utils import parametrize

from pdkit._arguments import is_one_of
from pdkit.errors import InvalidArgument
from pdkit.interop.torch.operators import convolution

Model = TypeVar("Model", bound=nn.Module)

_TYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


def _runs_on_pdkit(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """Whether these are plain CPU tensors in a plain call. PyTorch deals with the rest, its errors included."""
    if torch.is_autocast_enabled("cpu") or torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        return False
    # Custom operators have no rules for torch.func or forward-mode derivatives, and would drop tangents silently.
    if torch._C._are_functorch_transforms_active():
        return False
    for tensor in (x, weight) if bias is None else (x, weight, bias):
        if type(tensor) not in (Tensor, nn.Parameter) or tensor.layout != torch.strided or tensor.is_nested:
            return False
        tangent = forward_ad.unpack_dual(tensor).tangent  # type: ignore[no-untyped-call]
        if not tensor.is_cpu or tensor.dtype != x.dtype or tangent is not None:
            return False
    return x.dtype in _TYPES and weight.dim() - x.dim() in (0, 1) and weight.numel() > 0


def _per_axis(setting: Any, weight: Tensor) -> tuple[int, ...]:
    """PyTorch lets one number, or a list of one, stand for every axis."""
    values = tuple(setting) if isinstance(setting, (tuple, list)) else (setting,)
    return values * (weight.dim() - 2) if len(values) == 1 else values


def _convolve(module: Any, x: Tensor, weight: Tensor, bias: Tensor | None, padding: Sequence[int]) -> Tensor:
    # Weights that are being trained, or worked out afresh for each call, are not worth keeping.
    learning = module.training and weight.requires_grad and torch.is_grad_enabled()
    keep = isinstance(weight, nn.Parameter) and not learning
    batched = x.dim() == weight.dim()
    stride, dilation = _per_axis(module.stride, weight), _per_axis(module.dilation, weight)
    settings = stride, padding, dilation, module.groups, module.pdkit_algorithm
    result: Tensor = convolution(x if batched else x[None], weight, bias, module.transposed, keep, *settings)
    return result if batched else result[0]


class _Converted:
    pdkit_algorithm = "auto"


class _Forward(_Converted):
    def _conv_forward(self: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not _runs_on_pdkit(input, weight, bias):
            return super()._conv_forward(input, weight, bias)  # type: ignore[misc, no-any-return]
        if self.padding_mode != "zeros":
            input = nn.functional.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
        padding: list[int] = []
        for axis, gap in enumerate(_per_axis(self.dilation, weight)):
            if self.padding_mode != "zeros" or self.padding == "valid":
                padding += [0, 0]
            elif self.padding == "same":
                total = gap * (weight.shape[2 + axis] - 1)
                padding += [total // 2, total - total // 2]
            else:
                padding += [_per_axis(self.padding, weight)[axis]] * 2
        return _convolve(self, input, weight, bias, padding)


class _Transposed(_Converted):
    def forward(self: Any, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        weight, bias = self.weight, self.bias
        if not _runs_on_pdkit(input, weight, bias):
            return super().forward(input, output_size)  # type: ignore[misc, no-any-return]
        geometry = self.stride, self.padding, self.kernel_size, len(self.kernel_size), self.dilation
        padding: list[int] = []
        extras = _per_axis(self._output_padding(input, output_size, *geometry), weight)
        for before, extra in zip(_per_axis(self.padding, weight), extras, strict=True):
            padding += [before, before - extra]
        return _convolve(self, input, weight, bias, padding)


class PdkitConv1d(_Forward, nn.Conv1d):
    pass


class PdkitConv2d(_Forward, nn.Conv2d):
    pass


class PdkitConv3d(_Forward, nn.Conv3d):
    pass


class PdkitConvTranspose1d(_Transposed, nn.ConvTranspose1d):
    pass


class PdkitConvTranspose2d(_Transposed, nn.ConvTranspose2d):
    pass


class PdkitConvTranspose3d(_Transposed, nn.ConvTranspose3d):
    pass


_CONVERTED = {cls.__bases__[1]: cls for cls in (*_Forward.__subclasses__(), *_Transposed.__subclasses__())}
for _cls in _CONVERTED.values():
    _cls.__module__ = "pdkit.interop.torch"  # so that pickles name a public module


def convert(model: Model, *, algorithm: str = "auto") -> Model:
    """Make ``model``'s ``Conv1d/2d/3d`` and ``ConvTranspose1d/2d/3d`` modules run on pdkit, in place, and return it.

    Only their class changes, so parameters, hooks, parametrisations and ``state_dict`` stay as they are. Subclasses
    of those modules may compute anything, and are left alone with a warning. ``algorithm`` is "auto" or "direct".
    """
    if not isinstance(model, nn.Module):
        raise InvalidArgument(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if not is_one_of(algorithm, ("auto", "direct")):
        raise InvalidArgument(f"algorithm must be 'auto' or 'direct', not {algorithm!r}")
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        raise InvalidArgument("model holds TorchScript, whose convolutions cannot be replaced")
    skipped = []
    for name, module in model.named_modules():
        plain = parametrize.type_before_parametrizations(module)
        if plain in _CONVERTED:
            converted = _CONVERTED[plain]
            if plain is not type(module):  # a parametrised module's class holds its properties, and copies share it
                converted = type(f"Parametrized{converted.__name__}", (converted,), dict(vars(type(module))))
            module.__class__ = converted
        if isinstance(module, _Converted):
            vars(module)["pdkit_algorithm"] = algorithm
        elif isinstance(module, tuple(_CONVERTED)):
            skipped.append(f"{name or 'the model'} ({plain.__name__})")
    if skipped:
        warnings.warn(f"these subclasses of convolution modules stay on PyTorch: {', '.join(skipped)}", stacklevel=2)
    return model
