"""Kinds that move values of any type without changing them, and the kind that runs a front's own function."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit._graph.room import check_room
from pdkit.errors import InvalidArgument


def identity(x: Any) -> Any:
    return x


def reshape(x: Array, *, shape: tuple[int | None, ...]) -> Array:
    """One size may be -1, for whatever is left. None keeps the size that ``x`` has at that place."""
    return x.reshape([x.shape[axis] if size is None else size for axis, size in enumerate(shape)])


def squeeze(x: Array, *, axes: tuple[int, ...] | None = None) -> Array:
    return x.squeeze(axes)


def unsqueeze(x: Array, *, axes: tuple[int, ...]) -> Array:
    """``axes`` count in the result."""
    if len(axes) == 1 and -x.ndim - 1 <= axes[0] <= x.ndim:  # several times as quick
        return x[(slice(None),) * (axes[0] % (x.ndim + 1)) + (None,)]
    return np.expand_dims(x, axes)


def transpose(x: Array, *, axes: tuple[int, ...] | None = None) -> Array:
    return x.transpose(axes)


def slice_(x: Array, *, slices: tuple[tuple[int, slice], ...]) -> Array:
    """``slices`` pairs an axis with a Python slice. Other axes stay whole."""
    index = [slice(None)] * x.ndim
    for axis, part in slices:
        index[axis] = part
    return x[tuple(index)] if index else x


def split(x: Array, *, axis: int, sizes: tuple[int, ...]) -> tuple[Array, ...]:
    """One output for each of ``sizes``."""
    if sum(sizes) != x.shape[axis] or min(sizes) < 0:
        raise InvalidArgument(f"axis {axis} of shape {x.shape} cannot be split into {sizes}")
    bounds = itertools.pairwise((0, *itertools.accumulate(sizes)))
    return tuple([slice_(x, slices=((axis, slice(*pair)),)) for pair in bounds])


def expand(x: Array, *, shape: tuple[int, ...]) -> Array:
    """``x`` broadcast together with ``shape``."""
    if x.shape == shape:
        return x
    shape = np.broadcast_shapes(x.shape, shape) if x.ndim else shape
    check_room(shape, x.itemsize)
    return np.broadcast_to(x, shape)


def concat(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


def pad(x: Array, *, widths: tuple[tuple[int, int], ...], mode: str = "constant", value: Any = 0) -> Array:
    """``widths`` has a (before, after) pair for every axis, and a negative one crops. The modes are ``np.pad``'s."""
    added = [(max(low, 0), max(high, 0)) for low, high in widths]
    sizes = [low + size + high for size, (low, high) in zip(x.shape, added, strict=True)]
    check_room(sizes, x.itemsize)
    if mode != "constant":
        return np.asarray(np.pad(_cropped(x, widths), added, mode))  # type: ignore[call-overload]
    y = np.full(sizes, value, x.dtype)
    y[tuple(slice(low, low + size) for size, (low, _) in zip(x.shape, added, strict=True))] = x
    return _cropped(y, widths)


def _cropped(x: Array, widths: tuple[tuple[int, int], ...]) -> Array:
    axes = enumerate(zip(x.shape, widths, strict=True))
    parts = [(axis, slice(max(-low, 0), max(size + min(high, 0), 0))) for axis, (size, (low, high)) in axes]
    return slice_(x, slices=tuple(parts))


def shape(x: Array, *, start: int = 0, stop: int | None = None) -> Array:
    """``x.shape[start:stop]``, as int64. What follows from shapes and constants alone is worked out when planning."""
    return np.array(x.shape[start:stop], np.int64)


def numpy_step(
    *inputs: Any,
    function: Callable[..., Any],
    keywords: Mapping[str, Any] | None = None,
    bodies: Mapping[str, Any] | None = None,
    sized_by: tuple[int, ...] | None = None,
    pure: bool = True,
    fallback: bool = False,
) -> Any:
    """``function(*inputs, **keywords, **bodies)``, which gives a value, or a tuple with one for each output.

    A value is an array, a list of values, or None. The function never writes to its inputs, and may return views.

    ``bodies`` are graphs, for branches and loops. The function gets each as a callable from a list of its inputs to a
    list of its outputs. A body sees nothing outside itself, so outer values are inputs of the node, and passed on.

    ``sized_by`` lists the inputs whose contents, and not just shapes, decide the results' shapes. None means that any
    may, or that a result may not be an array. ``pure=False`` is for random results, which are never folded or shared.
    ``fallback`` marks a slow stand-in, for ``explain``.
    """
    return function(*inputs, **(keywords or {}), **(bodies or {}))
