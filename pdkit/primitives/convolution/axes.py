"""The axes of a caller's data, checked against those of the weights."""

from pdkit._framework.axes import Axes, axes_for
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims
from pdkit.primitives.convolution.geometry import Window, check_shape


def axes_of(name: str, shape: Dims, weights_shape: Dims, channel_axis: int) -> Axes:
    rank = len(weights_shape)
    if len(shape) not in (rank, rank - 1):
        raise InvalidArgument(
            f"{name} has shape {shape}, and weights {weights_shape} need {rank} axes, or {rank - 1} with no batch "
            f"axis; for a bare image and kernel, use conv(a[None], k[None, None])[0]"
        )
    return axes_for(rank, len(shape) == rank, channel_axis == -1)


def check_channels(axes: Axes, name: str, shape: Dims, needed: int, weights_shape: Dims, groups: int) -> None:
    first, last = shape[axes.batched], shape[-1]
    found, other_axis, other = (last, 1, first) if axes.channels_last else (first, -1, last)
    if found != needed:
        raise InvalidArgument(
            f"{name} {shape} has {found} channels, and weights {weights_shape} with groups={groups} need {needed}"
            + f"; its shape suggests channel_axis={other_axis}" * (other == needed)
        )


def source_of_gradient(axes: Axes, name: str, shape: Dims, diff_dst: Dims, weights_shape: Dims, window: Window) -> Dims:
    """The inward form of a source's ``shape``, which must convolve to the inward shape ``diff_dst``."""
    if len(shape) != len(axes.outward_shape(diff_dst)):
        raise InvalidArgument(f"{name} {shape} must have as many axes as diff_dst {axes.outward_shape(diff_dst)}")
    check_channels(axes, name, shape, weights_shape[1] * window.groups, weights_shape, window.groups)
    source = axes.inward_shape(shape)
    expected = (source[0], weights_shape[0], *window.output_sizes(source[2:]))
    check_shape("diff_dst", axes.outward_shape(diff_dst), axes.outward_shape(expected))
    return source
