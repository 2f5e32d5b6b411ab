"""Between a caller's axes, a descriptor's, and the five that kernels know."""

import functools
import numbers
from collections.abc import Sequence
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
    outer: list[tuple[int, int]]


def fold_axes(tensors: Sequence[Any], channel_axis: int | None) -> Folded:
    """Merge the axes that follow on from each other in every tensor, in the memory order of the first.

    Each has a ``shape`` and ``strides``. The others broadcast to the first. The channel axis stays apart.
    """
    shape, order = tensors[0].shape, tensors[0].strides
    strides = [[step * (size > 1) for size, step in zip(each.shape, each.strides, strict=True)] for each in tensors]
    free = [axis for axis, size in enumerate(shape) if size != 1 and axis != channel_axis]
    runs: list[tuple[int, int]] = []  # from the fastest to the slowest
    for axis in sorted(free, key=lambda axis: abs(order[axis])):
        if runs and all(each[axis] == each[runs[-1][0]] * runs[-1][1] for each in strides):
            runs[-1] = runs[-1][0], runs[-1][1] * shape[axis]
        else:
            runs.append((axis, shape[axis]))
    missing: list[tuple[Any, int]] = [(None, 1)] * 4
    width, height, depth, image = (runs + missing)[:4]
    five = image, (channel_axis, 1 if channel_axis is None else shape[channel_axis]), depth, height, width
    return Folded(tuple([axis for axis, _ in five]), tuple([size for _, size in five]), runs[4:])
