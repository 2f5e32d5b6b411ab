"""Convolutions whose weights are likely to come again. Each takes the quickest way that sees every change to them.

PyTorch's version counters miss writes through ``.data``, through NumPy and from other processes. So a layer either
reads its weights in every call, or compares their bytes with those that it packed.
"""

import functools
import weakref
from typing import Any

import torch
from torch import Tensor

from pdkit._arrays.intake import Array
from pdkit._framework.operation import Operation
from pdkit._framework.options import Options
from pdkit._runtime import caches
from pdkit.interop.torch.products import Way, as_product
from pdkit.interop.torch.settings import Settings
from pdkit.interop.torch.tensors import Layout, allocated
from pdkit.primitives.convolution import operations

REMEMBERED_SHAPES = 64

# Keyed by storage, because PyTorch refuses to swap a tensor that has a weak reference.
_layers: "weakref.WeakKeyDictionary[torch.UntypedStorage, dict[Any, Layer]]" = weakref.WeakKeyDictionary()


def layer_for(weight: Tensor, bias: Tensor | None, transposed: bool, settings: Settings) -> "Layer":
    """The layer for tensors that lie as these do. It lasts as long as the weights' memory."""
    bias_layout = None if bias is None else (bias.shape, bias.stride())
    key = weight.storage_offset(), weight.shape, weight.stride(), weight.dtype, bias_layout, transposed, settings
    layers = _layers.setdefault(weight.untyped_storage(), {})
    return layers.get(key) or layers.setdefault(key, Layer(weight, bias, transposed, settings))


class Layer:
    """It holds no tensor, so the weights and the bias come with each call."""

    def __init__(self, weight: Tensor, bias: Tensor | None, transposed: bool, settings: Settings) -> None:
        self._transposed, self._settings = transposed, settings
        self._weight, self._bias = Layout.of(weight), None if bias is None else Layout.of(bias)
        self._ways: caches.Cache[Way] = caches.Cache(REMEMBERED_SHAPES)
        self._packed: _Packed | None = None

    def run(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        key, generation = (x.shape, x.stride()), caches.generation
        way = self._ways.get(key) or self._ways.put(key, self._choose(x, weight, bias), generation)
        return way(x, weight, bias)

    def _choose(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Way:
        wanted = self._settings.empty_result(x, weight, self._transposed, "meta")
        if not self._transposed and (product := as_product(x, weight, bias, wanted, self._settings)):
            return product
        written = self._settings.as_written(wanted, self._transposed)
        way = functools.partial(self._comparing, Layout.of(x), Layout.of(written))
        return way if written is wanted else lambda *tensors: allocated(wanted).copy_(way(*tensors))

    def _operation(self, weight: Array, bias: Array | None) -> Operation:
        kind = operations.TransposedOperation if self._transposed else operations.ForwardOperation
        return kind(operations.Settings(output_padding=0, **self._settings.keywords()), Options(), (weight, bias))

    def _comparing(self, source: Layout, result: Layout, x: Tensor, weight: Tensor, bias: Any) -> Tensor:
        contents: Any = self._weight.bytes_of(weight), self._bias and self._bias.bytes_of(bias)
        packed = self._packed
        if packed is None or packed.contents != contents:  # bytearray compares at the speed of memory
            copies = bytearray(contents[0]), self._bias and bytearray(contents[1])
            arrays = self._weight.array_over(copies[0]), self._bias and self._bias.array_over(copies[1])
            packed = self._packed = _Packed(copies, self._operation(*arrays))
        return result.tensor_of(packed.run(source.array_of(x), result.empty()))


class _Packed:
    """An operation on a copy of the weights and the bias, whose packed form all shapes share."""

    def __init__(self, contents: tuple[bytearray, bytearray | None], operation: Operation) -> None:
        self.contents, self._operation = contents, operation
        self._plans: caches.Cache[Any] = caches.Cache(REMEMBERED_SHAPES)

    def run(self, x: Array, out: Array) -> Any:
        key, generation = (x.shape, x.strides), caches.generation
        plan = self._plans.get(key) or self._plans.put(key, self._operation.plan(x, out), generation)
        return plan(x, out)
