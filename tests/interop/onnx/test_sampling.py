"""Reading an image between its pixels. test_windows.py has GridSample."""

import numpy as np
import pytest

import pdkit
from tests.interop.onnx.models import applied, assert_node_agrees, ints, normal
from tests.support import assert_close

pytestmark = pytest.mark.peers


@pytest.mark.parametrize(("group", "offset_group", "masked"), [(1, 1, False), (2, 3, True)])
def test_a_deformable_convolution(group, offset_group, masked):
    x, w, bias = normal(2, 6, 9, 8), normal(4, 6 // group, 3, 2), normal(4)
    offsets, mask = 3 * normal(2, offset_group * 12, 5, 7), normal(2, offset_group * 6, 5, 7)
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    inputs = (x, w, offsets, bias, mask) if masked else (x, w, offsets)
    assert_node_agrees("DeformConv", *inputs, group=group, offset_group=offset_group, **window)


def test_with_no_offsets_it_is_a_convolution_in_any_rank():
    x, w = normal(1, 2, 4, 5, 6), normal(3, 2, 2, 3, 1)
    assert_close(applied("DeformConv", x, w, np.zeros((1, 18, 3, 3, 6), np.float32)), pdkit.conv(x, w), 1e-5)


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("mode", ["half_pixel", "output_half_pixel"])
def test_boxes_inside_outside_and_empty(mode, ratio):
    boxes = np.float32([[1, 2, 17.3, 11], [-9, -7, 40, 30], [50, 50, 60, 70], [4.2, 3, 4.5, 3.1]])
    settings = {"output_height": 3, "output_width": 4, "spatial_scale": 0.5, "sampling_ratio": ratio}
    x = normal(2, 3, 8, 11)
    assert_node_agrees("RoiAlign", x, boxes, ints(0, 1, 1, 0), coordinate_transformation_mode=mode, **settings)
    assert applied("RoiAlign", x, boxes[:0], ints(), **settings).shape == (0, 3, 3, 4)


def test_a_box_must_be_in_the_batch():
    with pytest.raises(pdkit.Error, match="batch_indices run from -1 to -1, in a batch of 1"):
        applied("RoiAlign", normal(1, 1, 4, 4), np.float32([[0, 0, 2, 2]]), ints(-1))
