"""Convolutions as matrix products, which read the weights where they lie and so have nothing to keep."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pdkit._framework import dispatch
from pdkit._framework.options import Options
from pdkit.interop.torch.settings import Settings
from pdkit.interop.torch.tensors import Layout, allocated
from pdkit.post_ops import Binary
from pdkit.primitives.convolution.forward import ConvolutionForward
from pdkit.primitives.matmul.operations import MatMulOperation

# With channels first, an image's pixels lie in the lanes, and fewer than this would leave too many idle.
LEAST_PIXELS = 32
# With up to this many pixels to use each weight on, gathering their windows is quicker than comparing the weights.
FEW_PIXELS = 64
# Fewer bytes of weights than this stay in cache, and are compared in no time.
MANY_BYTES = 512 << 10

Way = Callable[[Tensor, Tensor, Tensor | None], Tensor]


def as_product(x: Tensor, weight: Tensor, bias: Tensor | None, result: Tensor, settings: Settings) -> Way | None:
    """Where that pays, and never once a user has registered a convolution, since that must get its chance."""
    if x.shape[1] != weight.shape[1] or (bias is not None and bias.shape != weight.shape[:1]):
        return None  # for the convolution to refuse
    if settings.groups != 1 or not all(map(dispatch.is_built_in, dispatch.candidates(ConvolutionForward))):
        return None
    is_pointwise = math.prod(weight.shape[2:]) == 1 and not any(settings.padding)
    if is_pointwise and (_has_channels_last(result) or math.prod(result.shape[2:]) >= LEAST_PIXELS):
        return Pointwise(x, weight, bias, result, settings.stride)
    is_few = 0 < result.numel() <= FEW_PIXELS * result.shape[1] and weight.nbytes >= MANY_BYTES
    if is_few and (weight.is_contiguous() or _has_channels_last(weight)):
        return Gathered(x, weight, bias, result, settings)
    return None


def _has_channels_last(tensor: Tensor) -> bool:
    return tensor.movedim(1, -1).is_contiguous()


class Pointwise:
    """A 1×1 layer, for tensors that lie as these do, and a result like ``result``."""

    def __init__(self, x: Tensor, weight: Tensor, bias: Tensor | None, result: Tensor, stride: Sequence[int]) -> None:
        self._is_last, self._result = _has_channels_last(result), Layout.of(result)
        self._used: Any = (..., *[slice(None, None, step) for step in stride])
        used = x[self._used]
        self._is_copied = not (_has_channels_last(used) if self._is_last else used.is_contiguous())
        source, matrix = self._dense(used), weight.flatten(1)
        if self._is_last:
            parts = source.movedim(1, -1).flatten(0, -2), matrix.T, result.movedim(1, -1).flatten(0, -2), bias
        else:
            parts = source.flatten(2), matrix, result.flatten(2), None if bias is None else bias[:, None]
        self._source, self._weight, self._product = map(Layout.of, parts[:3])
        self._bias = None if parts[3] is None else Layout.of(parts[3])

        factors, operands = self._arrays(source, weight, bias)
        operation = MatMulOperation(None, Options(post_ops=(Binary("add"),) * len(operands)))
        self._plan = operation.plan_once(factors, operands, [self._product.empty()])

    def __call__(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        source = self._dense(x[self._used]) if self._is_copied else x
        factors, operands = self._arrays(source, weight, bias)
        product = self._plan(*factors, *operands, self._product.empty())
        return self._result.tensor_of(self._result.array_over(product))

    def _dense(self, x: Tensor) -> Tensor:
        return x.movedim(1, -1).contiguous().movedim(-1, 1) if self._is_last else x.contiguous()

    def _arrays(self, source: Tensor, weight: Tensor, bias: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """The product's inputs, and its operands. Its own bias runs along the columns, which may be pixels."""
        x, w, b = self._source.array_of(source), self._weight.array_of(weight), self._bias and self._bias.array_of(bias)
        if self._is_last:
            return (x, w, b), ()
        return (w, x, None), () if b is None else (b,)


class Gathered:
    """A layer on few pixels, as a 1×1 layer whose channels are the contents of their windows."""

    def __init__(self, x: Tensor, weight: Tensor, bias: Tensor | None, result: Tensor, settings: Settings) -> None:
        self._result, self._has_taps_first = result, not weight.is_contiguous()
        self._pixels = _window_pixels(x, weight, result, settings)
        windows = self._windows(x)
        matrix = (weight.movedim(1, -1) if self._has_taps_first else weight).view(len(weight), -1, 1)
        product = torch.empty(1, len(weight), windows.shape[2], dtype=x.dtype, device="meta")
        self._pointwise = Pointwise(windows, matrix, bias, product, (1,))

    def __call__(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        count, channels, *sizes = self._result.shape
        product = self._pointwise(self._windows(x), weight, bias)
        return allocated(self._result).copy_(product.view(channels, count, *sizes).transpose(0, 1))

    def _windows(self, x: Tensor) -> Tensor:
        channels, (taps, count) = x.shape[1], self._pixels.shape
        planes = nn.functional.pad(x.transpose(0, 1).flatten(1), (1, 0))
        windows = planes.index_select(1, self._pixels.view(-1)).view(channels, taps, count)
        return (windows.transpose(0, 1) if self._has_taps_first else windows).reshape(1, channels * taps, count)


def _window_pixels(x: Tensor, weight: Tensor, result: Tensor, settings: Settings) -> Tensor:
    """For each tap and each pixel of the results, which pixel of the batch it reads: from 1, or 0 for the padding."""
    count, _, *sizes = x.shape
    rank = len(sizes)
    numbers = np.arange(1, count * math.prod(sizes) + 1).reshape(count, *sizes)
    numbers = np.pad(numbers, [(0, 0)] + [(0, 1)] * rank)
    for axis in reversed(range(rank)):
        taps, outputs = np.ogrid[: weight.shape[2 + axis], : result.shape[2 + axis]]
        places = taps * settings.dilation[axis] + outputs * settings.stride[axis] - settings.pairs[axis][0]
        numbers = numbers.take(np.where((places >= 0) & (places < sizes[axis]), places, -1), 1 + axis)
    # After the batch, each axis has become two: its taps, and its outputs.
    numbers = numbers.transpose(*range(1, 2 * rank, 2), *range(0, 2 * rank + 1, 2))
    return torch.from_numpy(np.ascontiguousarray(numbers).reshape(math.prod(weight.shape[2:]), -1))
