"""A convolution's settings, from the many forms that PyTorch takes to the one that pdkit's operators do."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pdkit._arguments import is_one_of
from pdkit.errors import InvalidArgument
from pdkit.interop.torch.tensors import CHANNELS_LAST, memory_format_for
from pdkit.primitives.convolution.geometry import Pairs, Window, output_sizes_for


class Settings(NamedTuple):
    """``padding`` lists (before, after) for each axis in turn. It crops a transposed result, or extends it."""

    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    groups: int
    algorithm: str

    @property
    def pairs(self) -> Pairs:
        return tuple(zip(self.padding[::2], self.padding[1::2], strict=True))

    def keywords(self) -> dict[str, Any]:
        """As ``pdkit.conv`` takes them."""
        steps = {"stride": tuple(self.stride), "dilation": tuple(self.dilation)}
        return {**steps, "padding": self.pairs, "groups": self.groups, "algorithm": self.algorithm}

    def window(self, weight: Tensor) -> Window:
        return Window(tuple(weight.shape[2:]), tuple(self.stride), tuple(self.dilation), self.pairs, self.groups)

    def empty_result(self, x: Tensor, weight: Tensor, transposed: bool, device: Any) -> Tensor:
        window, sizes = self.window(weight), tuple(x.shape[2:])
        if transposed:
            shape = (x.shape[0], weight.shape[1] * window.groups, *window.transposed(sizes, 0)[1])
        else:
            shape = (x.shape[0], weight.shape[0], *output_sizes_for(window, sizes))
        return torch.empty(shape, dtype=x.dtype, device=device, memory_format=memory_format_for(x, weight))

    def as_written(self, result: Tensor, transposed: bool) -> Tensor:
        """A meta tensor, or another if it is quicker to write that and then copy."""
        if transposed and self.stride[-1] > 1 and result.dim() in CHANNELS_LAST and result.stride(1) != 1:
            # Each phase would write every few elements of a row.
            return torch.empty_like(result, memory_format=CHANNELS_LAST[result.dim()])
        return result


def checked_algorithm(algorithm: str) -> str:
    if not is_one_of(algorithm, ("auto", "direct")):
        raise InvalidArgument(f"algorithm must be 'auto' or 'direct', not {algorithm!r}")
    return algorithm


def per_axis(setting: Any, rank: int) -> tuple[Any, ...]:
    """PyTorch lets one number, or a list of one, stand for every axis."""
    values = tuple(setting) if isinstance(setting, (tuple, list)) else (setting,)
    return values * rank if len(values) == 1 else values


def forward_padding(padding: Any, kernel: Sequence[int], dilation: Any) -> tuple[int, ...]:
    sides: tuple[int, ...] = ()
    if padding == "same":
        for size, gap in zip(kernel, per_axis(dilation, len(kernel)), strict=True):
            total = gap * (size - 1)
            sides += total // 2, total - total // 2
        return sides
    for width in per_axis(0 if padding == "valid" else padding, len(kernel)):
        sides += width, width
    return sides


def transposed_padding(padding: Any, output_padding: Any, rank: int) -> tuple[int, ...]:
    sides: tuple[int, ...] = ()
    for before, extra in zip(per_axis(padding, rank), per_axis(output_padding, rank), strict=True):
        sides += before, before - extra
    return sides
