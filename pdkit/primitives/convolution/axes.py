"""Between the axes that callers use and the (N, C, *spatial) of descriptors."""

import functools

from pdkit._arrays.dtypes import DType
from pdkit._arrays.intake import Array
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, dense_desc, dense_of
from pdkit.primitives.convolution.geometry import Window, check_shape


@functools.cache
def _permutations(rank: int, channels_last: bool) -> tuple[Dims, Dims]:
    if channels_last:
        return (0, rank - 1, *range(1, rank - 1)), (0, *range(2, rank), 1)
    return tuple(range(rank)), tuple(range(rank))


class Axes:
    """One caller's convention: whether there is a batch axis, and whether channels come first or last."""

    def __init__(self, name: str, shape: Dims, weights_shape: Dims, channel_axis: int) -> None:
        rank = len(weights_shape)
        if len(shape) not in (rank, rank - 1):
            raise InvalidArgument(
                f"{name} has shape {shape}, and weights {weights_shape} need {rank} axes, or {rank - 1} with no batch "
                f"axis; for a bare image and kernel, use conv(a[None], k[None, None])[0]"
            )
        self.batched, self.channels_last = len(shape) == rank, channel_axis == -1
        self.moved = self.channels_last or not self.batched
        self._inward, self._outward = _permutations(rank, self.channels_last)

    def inward(self, array: Array) -> Array:
        """A view with a descriptor's axes. An array with too few axes gets more in front, as in broadcasting."""
        return array[(None,) * (len(self._inward) - array.ndim) + (...,)].transpose(self._inward)

    def outward(self, array: Array) -> Array:
        array = array.transpose(self._outward)
        return array if self.batched else array[0]

    def inward_shape(self, shape: Dims) -> Dims:
        full = shape if self.batched else (1, *shape)
        return tuple([full[axis] for axis in self._inward]) if self.channels_last else full

    def outward_shape(self, shape: Dims) -> Dims:
        return tuple([shape[axis] for axis in self._outward[not self.batched :]]) if self.moved else shape

    def describe(self, array: Array, dtype: DType, device: str) -> MemoryDesc:
        """An array as a descriptor sees it, once it has no gaps and is of this type and on this device."""
        if not self.moved and array.ndim == len(self._inward):
            return dense_of(array, dtype, device)
        inward = self.inward(array)
        if self.channels_last and array.flags.c_contiguous:  # size-1 axes may have any stride
            return dense_desc(inward.shape, dtype, device, True)
        return dense_of(inward, dtype, device)

    def check_channels(self, name: str, shape: Dims, needed: int, weights_shape: Dims, groups: int) -> None:
        found = self.inward_shape(shape)[1]
        if found != needed:
            other_axis, other = (1, shape[self.batched]) if self.channels_last else (-1, shape[-1])
            raise InvalidArgument(
                f"{name} {shape} has {found} channels, and weights {weights_shape} with groups={groups} need {needed}"
                + f"; its shape suggests channel_axis={other_axis}" * (other == needed)
            )

    def source_of_gradient(self, name: str, shape: Dims, diff_dst: Dims, weights_shape: Dims, window: Window) -> Dims:
        """The inward form of a source's ``shape``, which must convolve to the inward shape ``diff_dst``."""
        if len(shape) != len(self.outward_shape(diff_dst)):
            raise InvalidArgument(f"{name} {shape} must have as many axes as diff_dst {self.outward_shape(diff_dst)}")
        self.check_channels(name, shape, weights_shape[1] * window.groups, weights_shape, window.groups)
        source = self.inward_shape(shape)
        expected = (source[0], weights_shape[0], *window.output_sizes(source[2:]))
        check_shape("diff_dst", self.outward_shape(diff_dst), self.outward_shape(expected))
        return source


def check_channel_axis(channel_axis: object) -> None:
    if channel_axis not in (1, -1):
        raise InvalidArgument(f"channel_axis must be 1 (channels first) or -1 (channels last), not {channel_axis!r}")
