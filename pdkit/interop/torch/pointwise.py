"""A 1×1 convolution as a matrix product, which reads the weights where they lie and so has nothing to keep."""

import math
from typing import Any

from torch import Tensor

from pdkit._framework import dispatch
from pdkit._framework.options import Options
from pdkit.interop.torch.settings import Settings
from pdkit.interop.torch.tensors import Layout
from pdkit.post_ops import Binary
from pdkit.primitives.convolution.forward import ConvolutionForward
from pdkit.primitives.matmul.operations import MatMulOperation

# With channels first, an image's pixels lie in the lanes, and fewer than this would leave too many idle.
LEAST_PIXELS = 32


def suits(x: Tensor, weight: Tensor, bias: Tensor | None, result: Tensor, settings: Settings) -> bool:
    """Never once a user has registered a convolution, since that must get its chance."""
    if x.shape[1] != weight.shape[1] or (bias is not None and bias.shape != weight.shape[:1]):
        return False  # for the convolution to refuse
    is_product = settings.groups == 1 and math.prod(weight.shape[2:]) == 1 and not any(settings.padding)
    fills_lanes = _has_channels_last(result) or math.prod(result.shape[2:]) >= LEAST_PIXELS
    return is_product and fills_lanes and all(map(dispatch.is_built_in, dispatch.candidates(ConvolutionForward)))


def _has_channels_last(tensor: Tensor) -> bool:
    return tensor.movedim(1, -1).is_contiguous()


class Pointwise:
    """For tensors that lie as these do, and a result like ``result``."""

    def __init__(self, x: Tensor, weight: Tensor, bias: Tensor | None, result: Tensor, settings: Settings) -> None:
        self._is_last, self._result = _has_channels_last(result), Layout.of(result)
        self._used: Any = (..., *[slice(None, None, step) for step in settings.stride])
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
