"""Pixels in the lanes: what it takes, and widths and channels just under, at and over its tiles."""

import contextlib

import pytest

import pdkit
from pdkit.cpu.convolution.planar import PlanarBackwardData, PlanarForward
from tests.cpu.convolution.tiles import around, check, vector_ends

both_directions = pytest.mark.parametrize("implementation", [PlanarForward, PlanarBackwardData])


def long_line(build):
    """Whole tiles, and so many that one part-filled vector more does not make the direct algorithm cheaper."""
    return 8 * build.lanes * build.max_vectors


def needs_lanes(build):
    if build.lanes == 2:
        pytest.skip("with two lanes, the direct algorithm costs less here")


def accepted(sizes, run):
    """Check each size that costs less this way, and list them."""
    passed = []
    for size in sizes:
        with contextlib.suppress(pdkit.Unimplemented):
            run(size)
            passed.append(size)
    return passed


@both_directions
def test_long_lines_that_end_around_each_vector(build, implementation):
    for rest in around(*vector_ends(build)):
        check(implementation, build, 1, 1, long_line(build) + rest, height=1, kernel=(1, 3), last=False)


@both_directions
def test_short_lines_around_each_vector(build, implementation):
    widths = accepted(around(*vector_ends(build)), lambda width: check(implementation, build, 1, 1, width, last=False))
    assert set(vector_ends(build)) <= set(widths)


def test_every_number_of_result_channels(build):
    def run(outputs):
        check(PlanarForward, build, 2, outputs, long_line(build) + 1, height=2, kernel=(2, 2), last=False)

    needs_lanes(build)
    assert set(range(1, build.lanes // 2)) <= set(accepted(range(1, build.lanes), run))


def test_input_channels_around_a_run_of_16(float_build):
    needs_lanes(float_build)
    for inputs in around(3, 16, 32):
        check(PlanarForward, float_build, inputs, 1, long_line(float_build), last=False)


@both_directions
@pytest.mark.parametrize("options", [{"stride": 2}, {"dilation": 2}, {"groups": 3}, {"last": True}], ids=str)
def test_strides_dilation_groups_and_channels_last(build, implementation, options):
    needs_lanes(build)
    check(implementation, build, 1, 1, long_line(build), **{"last": False, **options})


def test_it_declines_result_channels_that_fill_a_vector(build):
    for implementation, channels in (PlanarForward, (1, build.lanes)), (PlanarBackwardData, (build.lanes, 1)):
        with pytest.raises(pdkit.Unimplemented, match=f"fill a vector of {build.lanes}"):
            check(implementation, build, *channels, long_line(build))


@both_directions
def test_it_declines_an_image_too_small_to_fill_the_lanes(build, implementation):
    with pytest.raises(pdkit.Unimplemented, match="channels in the lanes cost less"):
        check(implementation, build, 1, 1, 1, height=1)
