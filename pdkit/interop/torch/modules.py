"""Subclasses of PyTorch's convolution modules that call pdkit's operators, and the switch to them."""

import warnings
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from pdkit.errors import InvalidArgument
from pdkit.interop.torch.convolutions import convolve, runs_on_pdkit
from pdkit.interop.torch.settings import Settings, checked_algorithm, forward_padding, per_axis, transposed_padding

Model = TypeVar("Model", bound=nn.Module)


def _convolve(module: Any, x: Tensor, weight: Tensor, bias: Tensor | None, padding: tuple[int, ...]) -> Tensor:
    rank = len(padding) // 2
    stride, dilation = per_axis(module.stride, rank), per_axis(module.dilation, rank)
    settings = Settings(stride, padding, dilation, module.groups, module.pdkit_algorithm)
    return convolve(x, weight, bias, module.transposed, module.training, settings)


class _Converted:
    pdkit_algorithm = "auto"


class _Forward(_Converted):
    def _conv_forward(self: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not runs_on_pdkit(input, weight, bias):
            return super()._conv_forward(input, weight, bias)  # type: ignore[misc, no-any-return]
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = nn.functional.pad(input, self._reversed_padding_repeated_twice, self.padding_mode), 0
        return _convolve(self, input, weight, bias, forward_padding(padding, weight.shape[2:], self.dilation))


class _Transposed(_Converted):
    def forward(self: Any, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        weight, bias = self.weight, self.bias
        if not runs_on_pdkit(input, weight, bias):
            return super().forward(input, output_size)  # type: ignore[misc, no-any-return]
        geometry = self.stride, self.padding, self.kernel_size, len(self.kernel_size), self.dilation
        extras = self._output_padding(input, output_size, *geometry)
        return _convolve(self, input, weight, bias, transposed_padding(self.padding, extras, weight.dim() - 2))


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
    of those modules may compute anything, and are left alone with a warning. Every change to the weights is seen.
    For inference, ``torch.compile(model, backend="pdkit")`` is faster, since it fuses and runs the other layers too.

    Parameters
    ----------
    model : torch.nn.Module
        Any module that holds no TorchScript.
    algorithm : {"auto", "direct"}
        "direct" rules out Winograd's algorithm, so that small integers give exact results.

    Returns
    -------
    torch.nn.Module
        ``model`` itself.

    Examples
    --------
    >>> import torch
    >>> from pdkit.interop.torch import convert
    >>> model = convert(torch.nn.Conv2d(3, 8, 3, padding=1))
    >>> model(torch.ones(1, 3, 16, 16)).shape
    torch.Size([1, 8, 16, 16])
    """
    if not isinstance(model, nn.Module):
        raise InvalidArgument(f"model must be a torch.nn.Module, not {type(model).__name__}")
    checked_algorithm(algorithm)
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
