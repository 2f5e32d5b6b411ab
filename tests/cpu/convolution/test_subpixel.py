"""Backward data with phases as channels: what it takes, and every way that taps and padding fall into phases."""

import itertools

import numpy as np
import pytest

import pdkit
from pdkit.cpu.convolution.subpixel import SubpixelBackwardData
from pdkit.primitives.convolution.reference import ReferenceBackwardData
from tests.cpu.convolution.tiles import around, check, vector_ends
from tests.support import assert_same, small_integers


def backward(implementation, channels=1, taps=8, size=41, batch=2, dtype=np.float32, **options):
    rng, options = np.random.default_rng(0), {"stride": 4, **options}
    shape = batch, channels, size
    weights = small_integers(rng, (6, channels // options.get("groups", 1), taps), dtype)
    geometry = {name: value for name, value in options.items() if name != "zero_points"}
    diff_dst = small_integers(rng, pdkit.conv(np.zeros(shape, dtype), weights, **geometry).shape, dtype)
    return pdkit.conv_backward_data(diff_dst, weights, shape, implementation=implementation, **options)


def assert_equals_reference(**problem):
    assert_same(backward(SubpixelBackwardData, **problem), backward(ReferenceBackwardData, **problem), str(problem))


def test_phases_around_each_vector_and_frames_around_a_tile(build):
    strides = [stride for stride in around(*vector_ends(build)) if stride >= 4]
    for stride, frames in zip(strides, itertools.cycle(around(build.max_rows[1]))):
        check(SubpixelBackwardData, build, 1, 5, frames, height=1, kernel=(1, 2 * stride), stride=(1, stride))


def test_kernels_around_a_multiple_of_the_stride(isa):
    for taps, channels in itertools.product([4, 5, *around(8)], [1, 2, 15]):
        assert_equals_reference(taps=taps, channels=channels)


def test_padding_that_starts_in_each_phase(isa):
    for before, after in itertools.product(range(-2, 6), [-3, 0, 5]):
        assert_equals_reference(taps=7, padding=((before, after),))


def test_zero_points_of_the_weights_follow_their_channels_into_each_phase(isa):
    zero_points = {"src": -7, "weights": np.array([-20, 0, 9], np.int32)}
    assert_equals_reference(channels=3, taps=7, dtype=np.int8, zero_points=zero_points)


@pytest.mark.parametrize(
    "problem",
    [{"stride": 3}, {"taps": 3}, {"channels": 16}, {"dilation": 2}, {"channels": 2, "groups": 2}, {"batch": 0}],
    ids=str,
)
def test_it_declines(problem):
    with pytest.raises(pdkit.Unimplemented, match="needs under 16 result channels, one group, and a dense kernel"):
        backward(SubpixelBackwardData, **problem)
