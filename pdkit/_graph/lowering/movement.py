"""Reshaping, concatenating and padding, with as little copying as can be."""

import contextlib
import itertools
import math
from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit._graph.homes import Concatenation, OutgrownError
from pdkit._graph.kinds import movement
from pdkit._graph.lowering.elementwise import copy
from pdkit._graph.orders import is_channels_last, is_same_memory
from pdkit._graph.recorder import Recorder


def reshape(recorder: Recorder, x: Array, *, shape: tuple[int | None, ...]) -> Array:
    """A view if the strides allow, and else a copy."""
    if x.flags.c_contiguous:
        return movement.reshape(x, shape=shape)
    sizes = tuple([x.shape[axis] if size is None else size for axis, size in enumerate(shape)])
    with contextlib.suppress(ValueError):
        return x.reshape(sizes, copy=False)
    name, sizes = recorder.task.node.outputs[0], np.broadcast_to(False, x.shape).reshape(sizes).shape
    # If only pixels are shuffled, the copy can go straight to the order that is wanted next.
    channels_last = name in recorder.schedule.images and len(sizes) > 2 and sizes[:2] == x.shape[:2]
    result = recorder.allocate(name, sizes, x.dtype, channels_last)
    copy(recorder, x, result.reshape(x.shape, copy=False))
    return result


def _whole_parts(recorder: Recorder, parts: tuple[Array, ...]) -> list[tuple[str, int]]:
    """The name and channels of each part, where adjacent slices that make up one value count as that value."""
    named: list[tuple[str, int]] = []
    origins = recorder.schedule.sliced_from
    pairs = zip(recorder.task.node.inputs, parts, strict=True)
    for origin, group in itertools.groupby(pairs, key=lambda pair: origins.get(pair[0])):
        slices, start = list(group), 0
        whole = recorder.values.get(origin)
        for _, part in slices:
            piece = None if whole is None or whole.ndim != part.ndim else whole[:, start : start + part.shape[1]]
            if piece is None or piece.shape != part.shape or not is_same_memory(piece, part):
                whole = None
            start += part.shape[1]
        if origin and whole is not None and whole.shape[1] == start:
            named.append((origin, start))
        else:
            named += [(name, part.shape[1]) for name, part in slices]
    return named


def concat(recorder: Recorder, *parts: Array, axis: int) -> Array | None:
    first, name = parts[0], recorder.task.node.outputs[0]
    if not -first.ndim <= axis < first.ndim:
        return None
    axis %= first.ndim
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for part in parts:
        if (part.ndim, part.dtype, part.shape[:axis], part.shape[axis + 1 :]) != (
            first.ndim,
            first.dtype,
            before,
            after,
        ):
            return None
    channels_last = any(map(is_channels_last, parts)) or (first.ndim > 2 and name in recorder.schedule.images)
    if channels_last and axis == 1 and recorder.homes is None:
        recorder.concatenations.append(Concatenation(name, tuple(_whole_parts(recorder, parts))))
    elif recorder.homes and name in recorder.homes.concatenations:
        if axis != 1 or recorder.homes.concatenations[name] != tuple(_whole_parts(recorder, parts)):
            raise OutgrownError
        channels_last = True

    shape = *before, sum(part.shape[axis] for part in parts), *after
    result, start = recorder.allocate(name, shape, first.dtype, channels_last), 0
    for part in parts:
        target = _along(result, axis, slice(start, start + part.shape[axis]))
        if not (channels_last and is_same_memory(part, target)):
            copy(recorder, part, target)
        start += part.shape[axis]
    return result


def _along(array: Array, axis: int, part: slice) -> Array:
    return array[(slice(None),) * axis + (part,)]


def _border_sources(line: Array, axis: int, low: int, high: int, mode: str) -> tuple[Array, Array]:
    """What goes before and after some values along an axis."""
    size = line.shape[axis]
    if mode == "edge":
        parts = slice(0, 1), slice(size - 1, size)
    elif mode == "wrap":
        parts = slice(size - low, size), slice(0, high)
    else:
        parts = slice(low, 0, -1), slice(size - 2, None if high == size - 1 else size - 2 - high, -1)
    return _along(line, axis, parts[0]), _along(line, axis, parts[1])


def pad(
    recorder: Recorder, x: Array, *, widths: tuple[tuple[int, int], ...], mode: str = "constant", value: Any = 0
) -> Array | None:
    """Copies the values in, then fills the borders one axis after another. Crops and wide reflections are left."""
    if len(widths) != x.ndim or not x.size or mode not in ("constant", "edge", "wrap", "reflect"):
        return None
    limits = [size - 1 if mode in ("wrap", "reflect") else math.inf for size in x.shape]
    if not x.ndim or any(min(pair) < 0 or max(pair) > limit for pair, limit in zip(widths, limits, strict=True)):
        return None
    shape = tuple([low + size + high for size, (low, high) in zip(x.shape, widths, strict=True)])
    result = recorder.allocate(recorder.task.node.outputs[0], shape, x.dtype, is_channels_last(x))
    filled = [slice(low, low + size) for size, (low, _) in zip(x.shape, widths, strict=True)]
    copy(recorder, x, result[tuple(filled)])
    for axis, (low, high) in enumerate(widths):
        if low or high:
            line, inner = result[tuple(filled)], filled[axis]
            filled[axis] = slice(None)
            wider = result[tuple(filled)]
            constant = (np.full((), value, x.dtype),) * 2
            sources = constant if mode == "constant" else _border_sources(line, axis, low, high, mode)
            for width, border, source in zip((low, high), (slice(low), slice(inner.stop, None)), sources, strict=True):
                if width:
                    recorder.call(np.copyto, _along(wider, axis, border), source)
    return result
