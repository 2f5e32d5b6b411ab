"""Between a caller's axes, a descriptor's, and the five that kernels know."""

import functools
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pdkit._arrays.dtypes import DType
from pdkit._arrays.intake import Array
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, dense_desc, dense_of


class Axes:
    """One caller's convention for a descriptor's ``rank`` axes: whether it has N, and whether C comes last."""

    def __init__(self, rank: int, batched: bool, channels_last: bool) -> None:
        self.rank, self.batched, self.channels_last = rank, batched, channels_last
        self.moved = channels_last or not batched
        self._inward = (0, rank - 1, *range(1, rank - 1)) if channels_last else tuple(range(rank))
        self._outward = (0, *range(2, rank), 1) if channels_last else tuple(range(rank))

    def inward(self, array: Array) -> Array:
        """A view with a descriptor's axes. An array with too few axes gets more in front, as in broadcasting."""
        if array.ndim < self.rank:
            array = array[(None,) * (self.rank - array.ndim) + (...,)]
        return array.transpose(self._inward) if self.channels_last else array

    def outward(self, array: Array) -> Array:
        array = array.transpose(self._outward)
        return array if self.batched else array[0]

    def inward_shape(self, shape: Dims) -> Dims:
        full = shape if self.batched else (1, *shape)
        return (full[0], full[-1], *full[1:-1]) if self.channels_last else full

    def outward_shape(self, shape: Dims) -> Dims:
        """The same for strides, or any other value for each axis."""
        full = (shape[0], *shape[2:], shape[1]) if self.channels_last else shape
        return full if self.batched else full[1:]

    def describe(self, array: Array, dtype: DType, device: str) -> MemoryDesc:
        """An array as a descriptor sees it, once it has no gaps and is of this type and on this device."""
        inward = self.inward(array)
        if self.channels_last and array.flags.c_contiguous:  # size-1 axes may have any stride
            return dense_desc(inward.shape, dtype, device, True)
        return dense_of(inward, dtype, device)


@functools.cache
def axes_for(rank: int, batched: bool = True, channels_last: bool = False) -> Axes:
    return Axes(rank, batched, channels_last)


def check_channel_axis(channel_axis: object) -> None:
    if not (isinstance(channel_axis, numbers.Real) and channel_axis in (1, -1)):
        raise InvalidArgument(f"channel_axis must be 1 (channels first) or -1 (channels last), not {channel_axis!r}")


class Folded(NamedTuple):
    """Arrays as kernels see them: image, channel, depth, height and width.

    ``axes`` names the arrays' axis whose stride each has, or None. ``outer`` has the (axis, size) of any left over.
    """

    axes: tuple[int | None, ...]
    sizes: Dims
    outer: list[Any]


class Run(NamedTuple):
    """Axes that follow on from each other in memory: the fastest of them, and the product of their sizes."""

    axis: int | None
    size: int


NO_RUN = Run(None, 1)
# A block with fewer elements than this takes longer to set up than to do.
SMALL_BLOCK = 256


def runs_of(tensors: Sequence[Any], axes: Iterable[int]) -> list[Run]:
    """Merge those of ``axes``, which go from fastest to slowest, that follow on in every tensor.

    Each tensor has a ``shape`` and ``strides``. The others broadcast to the first.
    """
    return list(_runs_of(tuple([(each.shape, each.strides) for each in tensors]), tuple(axes)))


@functools.lru_cache(64)  # the layers of a network repeat
def _runs_of(layouts: tuple[tuple[Dims, Dims], ...], axes: Dims) -> list[Run]:
    shape = layouts[0][0]
    strides = [[step * (size > 1) for size, step in zip(*layout, strict=True)] for layout in layouts]
    runs: list[Any] = []
    for axis in [axis for axis in axes if shape[axis] != 1]:
        if runs and all(each[axis] == each[runs[-1].axis] * runs[-1].size for each in strides):
            runs[-1] = Run(runs[-1].axis, runs[-1].size * shape[axis])
        else:
            runs.append(Run(axis, shape[axis]))
    return runs


def fold_axes(result: Any, source: Any, operands: Sequence[Any], channel_axis: int | None) -> Folded:
    """The arrays of one pass from ``source`` to ``result``, which goes in blocks of channels by width.

    The width is the result's fastest run. Without a ``channel_axis``, the run that suits best takes that place.
    """
    axes = [axis for axis in range(result.ndim) if axis != channel_axis]
    runs = runs_of([result, source, *operands], sorted(axes, key=lambda axis: abs(result.strides[axis])))
    width = runs.pop(0) if runs else NO_RUN
    if channel_axis is not None:
        channels = Run(channel_axis, result.shape[channel_axis])
    elif runs:
        channels = _partner(width, runs, source.strides)
        runs.remove(channels)
    else:
        channels = NO_RUN
    return fold_runs([width, channels, *runs])


def fold_runs(runs: list[Run]) -> Folded:
    """The runs as the width, the channels, the height, the depth and the image, in that order."""
    width, channels, height, depth, image = (runs + [NO_RUN] * 5)[:5]
    five = image, channels, depth, height, width
    return Folded(tuple([run.axis for run in five]), tuple([run.size for run in five]), runs[5:])


def _partner(width: Run, others: list[Run], source_strides: Dims) -> Run:
    """The second side of a block: where the source is fastest if that makes a transposition, or else the next run."""

    def distance(run: Any) -> float:
        return abs(source_strides[run.axis]) or math.inf

    closest = min(others, key=distance)
    chosen = closest if distance(closest) < distance(width) < math.inf else others[0]
    return chosen if chosen.size * width.size >= SMALL_BLOCK else max(others, key=lambda run: run.size)
