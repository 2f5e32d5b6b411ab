"""Pixels in the lanes: what it takes, and widths and channels just under, at and over its tiles."""

import itertools

import numpy as np
import pytest

import pdkit
from pdkit.cpu.convolution.planar import PlanarBackwardData, PlanarForward
from tests.cpu.convolution.tiles import around, check, vector_ends
from tests.support import assert_same

both_directions = pytest.mark.parametrize("implementation", [PlanarForward, PlanarBackwardData])


def long_line(build):
    """Several whole tiles."""
    return 8 * build.lanes * build.max_vectors


@both_directions
def test_long_lines_that_end_around_each_vector(build, implementation):
    for rest in around(*vector_ends(build)):
        check(implementation, build, 1, 1, long_line(build) + rest, height=1, kernel=(1, 3), last=False)


@both_directions
def test_short_lines_around_each_vector(build, implementation):
    for width in around(*vector_ends(build)):
        check(implementation, build, 1, 1, width, last=False)


def test_every_number_of_result_channels(build):
    for outputs in range(1, build.lanes):
        check(PlanarForward, build, 2, outputs, long_line(build) + 1, height=2, kernel=(2, 2), last=False)


def test_input_channels_around_a_run_of_16(float_build):
    for inputs in around(3, 16, 32):
        check(PlanarForward, float_build, inputs, 1, long_line(float_build), last=False)


@both_directions
@pytest.mark.parametrize("options", [{"stride": 2}, {"dilation": 2}, {"groups": 3}, {"last": True}], ids=str)
def test_strides_dilation_groups_and_channels_last(build, implementation, options):
    check(implementation, build, 1, 1, long_line(build), **{"last": False, **options})


def test_it_declines_result_channels_that_fill_a_vector(build):
    for implementation, channels in (PlanarForward, (1, build.lanes)), (PlanarBackwardData, (build.lanes, 1)):
        with pytest.raises(pdkit.Unimplemented, match=f"fill a vector of {build.lanes}"):
            check(implementation, build, *channels, long_line(build))


def test_it_declines_an_image_too_small_to_fill_the_lanes_unless_it_is_named():
    problem = {"src": pdkit.MemoryDesc((1, 1, 1, 3), "f4"), "weights": pdkit.MemoryDesc((1, 1, 1, 3), "f4")}
    reasons = {verdict.name: verdict.reason for verdict in pdkit.ConvolutionForward.explain(**problem)}
    assert reasons["PlanarForward"] == "channels in the lanes cost less here"
    assert pdkit.ConvolutionForward.explain(implementation=PlanarForward, **problem)[0].accepted


@both_directions
@pytest.mark.parametrize("options", [{}, {"stride": 2}, {"dilation": 2}], ids=str)
def test_one_channel_takes_four_lines_at_a_time(float_build, implementation, options):
    for height, taps in itertools.product([3, 4, 5, 9], [1, 2, 3, 5]):
        width = 5 * float_build.lanes + 1
        check(
            implementation, float_build, 1, 1, width, height=height, kernel=(taps, 3), groups=2, last=False, **options
        )


def test_one_channel_keeps_a_nan_to_its_windows(isa):
    x, wanted = np.ones((1, 1, 20, 100), np.float32), np.full((1, 1, 18, 98), 9, np.float32)
    x[..., 9, 50] = wanted[..., 7:10, 48:51] = np.nan
    assert_same(pdkit.conv(x, np.ones((1, 1, 3, 3), np.float32), implementation=PlanarForward), wanted)
