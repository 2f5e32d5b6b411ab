"""One filter for each channel: what it takes, and channels and widths just under, at and over its tiles."""

import itertools

import pytest

import pdkit
from pdkit.cpu.convolution.depthwise import DepthwiseBackwardData, DepthwiseForward
from tests.cpu.convolution.tiles import around, check

# A tile has up to 8 pixels.
WIDTHS = [*range(1, 10), *around(16)]
both_directions = pytest.mark.parametrize("implementation", [DepthwiseForward, DepthwiseBackwardData])


def channel_counts(build):
    counts = around(build.lanes, 2 * build.lanes, build.lanes * build.max_vectors)
    return itertools.cycle(count for count in counts if count >= build.lanes)


@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (3, 2), (5, 1), (2, 1)])
def test_channels_and_widths(build, taps, stride):
    for groups, width in zip(channel_counts(build), WIDTHS, strict=False):
        check(DepthwiseForward, build, 1, 1, width, kernel=(taps, taps), stride=stride, groups=groups)


@pytest.mark.parametrize("stride", [1, 2])
def test_backward_data_channels_and_widths(build, stride):
    for groups, width in zip(channel_counts(build), WIDTHS, strict=False):
        check(DepthwiseBackwardData, build, 1, 1, width, stride=stride, groups=groups)


@both_directions
def test_kernels_around_three_lines_and_three_taps(build, implementation):
    """Bytes stack three lines in a product, and three neighbouring taps share their loads."""
    for kernel in (1, 7), (2, 4), (3, 1), (4, 6), (9, 9):
        check(implementation, build, 1, 1, 9, height=5, kernel=kernel, groups=build.lanes + 1)


@both_directions
def test_other_strides_dilation_and_channels_first(build, implementation):
    for options in {"stride": 3}, {"dilation": 2}, {"last": False}:
        check(implementation, build, 1, 1, 9, groups=build.lanes + 1, **options)


@both_directions
def test_it_needs_a_vector_of_groups_with_one_channel_each(build, implementation):
    for inputs, outputs, groups in (1, 1, build.lanes - 1), (2, 1, build.lanes), (1, 2, build.lanes):
        with pytest.raises(pdkit.Unimplemented, match=f"needs {build.lanes} or more groups of one channel"):
            check(implementation, build, inputs, outputs, 4, groups=groups)
