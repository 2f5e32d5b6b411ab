"""The general implementation takes every shape, and is exact just under, at and over its tiles."""

import itertools

import numpy as np
import pytest

import pdkit
from pdkit.cpu.convolution.direct import DirectBackwardData, DirectForward
from tests.cpu.convolution.tiles import around, check, vector_ends

both_directions = pytest.mark.parametrize("implementation", [DirectForward, DirectBackwardData])


def test_every_number_of_pixels_by_every_number_of_vectors(build):
    for vectors, lanes in enumerate(vector_ends(build), 1):
        rows = build.max_rows[vectors]
        for outputs, width in zip(itertools.cycle(around(lanes)), range(1, rows + 2)):
            check(DirectForward, build, 17, outputs, width, height=1)
        for outputs, width in itertools.product(around(lanes), around(rows)):
            check(DirectForward, build, 8, outputs, width, height=1, kernel=(1, 1))


@pytest.mark.parametrize("vectors", [3, 5, 7, 9])
def test_odd_numbers_of_vectors_which_may_get_a_wider_tile(build, vectors):
    for outputs, width in zip(itertools.cycle(around(vectors * build.lanes)), range(1, 10)):
        check(DirectForward, build, 17, outputs, width, height=1)
        check(DirectBackwardData, build, outputs, 17, width, stride=2, last=False)


def test_depths_around_a_unit_and_a_vector(build):
    for inputs, last in itertools.product(around(2, 4, build.lanes), [False, True]):
        check(DirectForward, build, inputs, build.lanes + 1, 9, last=last)


def test_lines_around_the_length_at_which_tiles_share_their_taps(build):
    for width in around(4 * build.max_rows[1], 5 * build.max_rows[1]):
        check(DirectForward, build, 2, build.lanes, width, dilation=(1, 2))  # the dilation keeps the taps apart
        check(DirectForward, build, 2, build.lanes, width)


def test_backward_data_around_the_tiles(build):
    rows = itertools.cycle(around(*build.max_rows[1 : build.max_vectors + 1]))
    for lanes, count in zip(around(*vector_ends(build)), rows, strict=False):
        check(DirectBackwardData, build, lanes, count, count)
        check(DirectBackwardData, build, count, lanes, count, stride=2)


@both_directions
def test_it_accepts_what_the_others_specialise_in(build, implementation):
    for groups in around(build.lanes):  # with integers, some of these share a vector
        check(implementation, build, 1, 1, 9, groups=groups)
    check(implementation, build, 2, 1, 4 * build.lanes + 1, last=False)
    check(implementation, build, 2, 3, 5, kernel=(4, 8), stride=4)


def test_it_declines_winograd_and_a_depthwise_entry():
    x, w = np.ones((1, 8, 6, 6), np.float32), np.ones((8, 8, 3, 3), np.float32)
    with pytest.raises(pdkit.Unimplemented, match="winograd"):
        pdkit.conv(x, w, algorithm="winograd", implementation=DirectForward)
    with pytest.raises(pdkit.Unimplemented, match=r"(?i)depthwise"):
        pdkit.conv(x, w, post_ops=[pdkit.Depthwise(w[:, :1])], implementation=DirectForward)


def test_backward_data_declines_a_stride_over_65536():
    one, stride = np.ones((1, 1, 1), np.float32), 65_537
    with pytest.raises(pdkit.Unimplemented, match="is over 65536"):
        pdkit.conv_backward_data(one, one, (1, 1, stride), stride=stride, implementation=DirectBackwardData)
