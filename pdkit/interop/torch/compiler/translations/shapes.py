"""Operators that move values. Most need none of their arguments, since the example has the result's shape."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import torch

from pdkit.interop.torch.compiler.builder import Builder, Value, require
from pdkit.interop.torch.compiler.translations.table import translates
from pdkit.interop.torch.tensors import numpy_type

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@translates("contiguous clone detach")
def same(b: Builder, input: Value, memory_format: Any = None) -> Value:
    return input


@translates("to type_as float double half bfloat16 cpu", converts=True)
def convert(b: Builder, input: Value, *_: Any, **__: Any) -> Value | str:
    return input if input.dtype == b.result.dtype else b.add("cast", input, dtype=numpy_type(b.result.dtype))


@translates("view reshape view_as reshape_as flatten unflatten squeeze unsqueeze ravel")
def reshape(b: Builder, input: Value, *_: Any, **keywords: Any) -> str:
    return b.reshaped(input)


@translates("expand expand_as broadcast_to")
def expand(b: Builder, input: Value, *_: Any, **__: Any) -> str:
    return b.add("expand", input, shape=b.shape)


@translates("permute")
def permute(b: Builder, input: Value, *order: Any, dims: Any = None) -> str:
    listed = dims if dims is not None else order[0] if order and isinstance(order[0], tuple | list) else order
    return b.add("transpose", input, axes=tuple(int(axis) % input.rank for axis in listed))


@translates("transpose swapaxes swapdims")
def transpose(b: Builder, input: Value, dim0: int, dim1: int) -> str:
    require(input.rank)
    axes = list(range(input.rank))
    axes[dim0], axes[dim1] = axes[dim1], axes[dim0]
    return permute(b, input, axes)


@translates("t T")
def reverse_axes(b: Builder, input: Value) -> str:
    return b.add("transpose", input)


@translates("mT")
def transpose_matrices(b: Builder, input: Value) -> str:
    return transpose(b, input, -2, -1)


@translates("movedim moveaxis")
def movedim(b: Builder, input: Value, source: Any, destination: Any) -> str:
    require(input.rank and isinstance(source, int) and isinstance(destination, int))
    axes = list(range(input.rank))
    axes.insert(destination % input.rank, axes.pop(source))
    return permute(b, input, axes)


@translates("getitem")
def getitem(b: Builder, input: Any, index: Any) -> Value | str:
    """One of several results, or integers, slices, None and an ellipsis. The final reshape drops and adds the axes."""
    if isinstance(input, list):
        require(isinstance(index, int))
        return input[operator.index(index)]  # type: ignore[no-any-return]
    parts = [part for part in (index if isinstance(index, tuple) else (index,)) if part is not None]
    slices, axis = [], 0
    for part in parts:
        require(part is ... or type(part) in (slice, int, torch.SymInt))
        if part is not ... and not isinstance(part, slice):
            slices.append((axis, slice(part, None) if part == -1 else slice(part, part + 1)))
        elif part is not ... and any(each is not None for each in (part.start, part.stop, part.step)):
            slices.append((axis, part))
        axis += input.rank - len(parts) + 1 if part is ... else 1
    sliced = b.add("slice", input, slices=tuple(slices))
    keeps_axes = all(isinstance(part, slice) or part is ... for part in parts) and len(b.shape) == input.rank
    return sliced if keeps_axes else b.reshaped(sliced)


@translates("select")
def select(b: Builder, input: Value, dim: int, index: int) -> Value | str:
    return getitem(b, input, (*[slice(None)] * (dim % input.rank), index))


@translates("narrow")
def narrow(b: Builder, input: Value, dim: int, start: Any, length: Any) -> Value | str:
    require(not isinstance(start, Value))
    first = start + input.shape[dim] if start < 0 else start
    return getitem(b, input, (*[slice(None)] * (dim % input.rank), slice(first, first + length)))


@translates("chunk split split_with_sizes")
def split(b: Builder, input: Value, _: Any = None, dim: int = 0, **keywords: Any) -> list[str]:
    sizes = [part.shape[dim] for part in b.example]
    return b.add_many(len(sizes), "split", input, axis=dim % input.rank, sizes=sizes)


@translates("unbind")
def unbind(b: Builder, input: Value, dim: int = 0) -> list[Value | str]:
    return [select(b, input, dim, index) for index in range(len(b.example))]


@translates("cat concat concatenate")
def cat(b: Builder, tensors: Sequence[Value], dim: int = 0) -> str:
    return b.add("concat", *tensors, axis=dim % len(b.shape))


@translates("stack")
def stack(b: Builder, tensors: Sequence[Value], dim: int = 0) -> str:
    axis = dim % len(b.shape)
    return b.add("concat", *[b.add("unsqueeze", each, axes=(axis,)) for each in tensors], axis=axis)


@translates("pad")
def pad(b: Builder, input: Value, pad: Sequence[Any], mode: str = "constant", value: float | None = None) -> str:
    """PyTorch lists the last axis first. Its other modes crop after they pad, where a graph's crop before."""
    require(mode == "constant" or all(width >= 0 for width in pad))
    widths = list(zip(pad[::2], pad[1::2], strict=True))[::-1]
    widths = [(0, 0)] * (input.rank - len(widths)) + widths
    return b.add("pad", input, widths=widths, mode=_PAD_MODES[mode], value=value or 0)


@translates("pixel_shuffle")
def pixel_shuffle(b: Builder, input: Value, upscale_factor: int) -> str:
    """Written over channels-last pixels, so that it is one copy of runs of channels and the result stays so."""
    *batch, _, height, width = input.shape
    count, factor, channels = math.prod(batch), upscale_factor, b.shape[-3]
    cells = b.add("reshape", input, shape=(count, channels, factor, factor, height, width))
    pixels = b.add("transpose", cells, axes=(0, 4, 2, 5, 3, 1))
    return _from_pixels(b, pixels, count)


@translates("pixel_unshuffle")
def pixel_unshuffle(b: Builder, input: Value, downscale_factor: int) -> str:
    *batch, _, height, width = b.shape
    count, factor, channels = math.prod(batch), downscale_factor, input.shape[-3]
    cells = b.add("reshape", input, shape=(count, channels, height, factor, width, factor))
    return _from_pixels(b, b.add("transpose", cells, axes=(0, 2, 4, 1, 3, 5)), count)


def _from_pixels(b: Builder, pixels: str, count: Any) -> str:
    channels, height, width = b.shape[-3:]
    return b.reshaped(
        b.add("transpose", b.add("reshape", pixels, shape=(count, height, width, channels)), axes=(0, 3, 1, 2))
    )
