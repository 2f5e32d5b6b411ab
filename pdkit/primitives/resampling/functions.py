"""Resizing in one call."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pdkit._arguments import as_flag, as_integer, entries_of
from pdkit._framework.axes import check_channel_axis
from pdkit._framework.functions import call
from pdkit._framework.options import Options
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims
from pdkit.post_ops import PostOp
from pdkit.primitives.images import ImageOperation
from pdkit.primitives.resampling.descriptor import Resampling, check_mode
from pdkit.primitives.resampling.tables import Table, resize_table

# The table for so long an axis takes 2 GB.
LONGEST_RESULT = 2**28


class Settings(NamedTuple):
    size: Any
    scale_factor: Any
    mode: str
    align_corners: bool
    channel_axis: int


class Tables(NamedTuple):
    """The settings of a caller that has its own positions."""

    positions: tuple[Table | None, ...]
    mode: str
    channel_axis: int = 1


def _size(value: Any, name: str) -> int:
    if (size := as_integer(value, name)) < 0:
        raise InvalidArgument(f"{name} cannot be negative, as {size} is")
    return size


def _factor(value: Any, name: str) -> float:
    value = value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value
    if not (isinstance(value, numbers.Real) and 0 < float(min(value, 2**64)) < 2**64):  # type: ignore[arg-type]
        raise InvalidArgument(f"{name} must be a positive number below 2**64, not {value!r}")
    return float(value)


def _one_or_several(value: Any, name: str, check: Callable[[Any, str], Any]) -> Any:
    if value is None:
        return None
    entries = entries_of(value, name)
    return check(value, name) if entries is None else tuple([check(entry, name) for entry in entries])


def _for_each(value: Any, name: str, sizes: Dims) -> tuple[Any, ...]:
    values = value if isinstance(value, tuple) else (value,) * len(sizes)
    if len(values) != len(sizes):
        raise InvalidArgument(f"{name} {values} has {len(values)} entries for the spatial axes {sizes}")
    return values


class ResizeOperation(ImageOperation):
    kind = Resampling

    def checked_settings(self, settings: Any) -> Hashable:
        size, scale_factor, mode, align_corners, channel_axis = settings
        check_mode(mode)
        check_channel_axis(channel_axis)
        if (size is None) == (scale_factor is None):
            raise InvalidArgument("resize takes either size or scale_factor, and not both")
        if (align_corners := as_flag(align_corners, "align_corners")) and mode == "nearest":
            raise InvalidArgument("align_corners is only for mode='linear'")
        size = _one_or_several(size, "size", _size)
        scale_factor = _one_or_several(scale_factor, "scale_factor", _factor)
        return Settings(size, scale_factor, mode, align_corners, int(channel_axis))

    def problem_for(self, sizes: Dims) -> tuple[dict[str, Any], Dims]:
        size, scale_factor, mode, align_corners, _ = self.settings
        factors, counts = _for_each(scale_factor, "scale_factor", sizes), _for_each(size, "size", sizes)
        if size is None:
            counts = tuple([math.floor(length * factor) for length, factor in zip(sizes, factors, strict=True)])
        if max(counts) > LONGEST_RESULT:
            raise InvalidArgument(f"the result's spatial axes {counts} are over the limit of 2**28 each")
        if any(count and not length for length, count in zip(sizes, counts, strict=True)):
            raise InvalidArgument(f"the empty spatial axes {sizes} have no values to resize to {counts}")
        tables = [resize_table(*axis, mode, align_corners) for axis in zip(sizes, counts, factors, strict=True)]
        return {"positions": tuple(tables), "mode": mode}, counts


class TablesOperation(ImageOperation):
    """Its settings are ``Tables``."""

    kind = Resampling

    def checked_settings(self, settings: Tables) -> Hashable:
        return settings

    def problem_for(self, sizes: Dims) -> tuple[dict[str, Any], Dims]:
        tables, mode, _ = self.settings
        counts = [size if table is None else len(table) for size, table in zip(sizes, tables, strict=True)]
        return {"positions": tables, "mode": mode}, tuple(counts)


def resize(
    x: ArrayLike,
    size: Any = None,
    *,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    channel_axis: int = 1,
    post_ops: Iterable[PostOp] = (),
    dtype: DTypeLike | None = None,
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
    out: Any = None,
) -> Any:
    """Change the spatial sizes, as PyTorch's ``interpolate`` does. It does not smooth before it shrinks.

    Parameters
    ----------
    x : array_like
        (N, C, *spatial), with 1 to 3 spatial axes.
    size : int or one for each axis, optional
        The result's spatial sizes.
    scale_factor : float or one for each axis, optional
        In place of ``size``. The sizes are rounded down, and the positions come from the factor itself.
    mode : {"nearest", "linear"}
        "linear" is bilinear for two axes, and trilinear for three.
    align_corners : bool
        For "linear": line up the centres of the corner pixels, and not their outer edges.
    channel_axis : {1, -1}
        -1 means that ``x`` and the result are (N, *spatial, C).
    post_ops : list of Eltwise, Binary, PRelu and Sum
        Applied in order.
    dtype : dtype, optional
        The result's type. By default it is that of ``x``, or float64 for integers that are not 8-bit.
    implementation : type, optional
        Use this subclass of ``Resampling``, with no fallback.
    extras : dict, optional
        Attributes for an implementation of your own.
    out : array, optional
        Where to write the result.

    Returns
    -------
    ndarray
        ``out``, or a new array in the memory order of ``x``.

    Examples
    --------
    >>> pdkit.resize([[[0.0, 4.0]]], scale_factor=2, mode="linear").tolist()
    [[[0.0, 1.0, 3.0, 4.0]]]
    """
    settings = size, scale_factor, mode, align_corners, channel_axis
    return call(ResizeOperation, settings, Options(post_ops, dtype, implementation, extras), (x,), (), (out,))
