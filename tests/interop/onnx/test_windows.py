"""Convolution, pooling and resizing, where the specification's small print decides."""

import itertools

import numpy as np
import pytest

from tests.interop.onnx.models import applied, assert_node_agrees, ints, normal, one_node, runtime

pytestmark = pytest.mark.peers


def line(*values):
    return np.float32([[values]])


@pytest.mark.parametrize(("auto_pad", "even"), [("SAME_UPPER", (0, 1)), ("SAME_LOWER", (1, 0))])
def test_auto_pad_follows_a_size_that_changes(auto_pad, even):
    w = line(100, 10, 1)
    session = runtime.InferenceSession(one_node("Conv", line(0), w, auto_pad=auto_pad, strides=[2])[0])
    for length, padding in (8, even), (9, (1, 1)), (8, even):
        x = np.arange(1, length + 1, dtype=np.float32)
        wanted = np.correlate(np.pad(x, padding), w[0, 0])[::2]
        assert session.run(None, {"in0": x[None, None]})[0].tolist() == [[wanted.tolist()]]


# Before any padding is taken off, the result is 1, 10, 102, 20, 203, 30, 300.
@pytest.mark.parametrize(
    ("attributes", "wanted"),
    [
        ({"auto_pad": "SAME_UPPER"}, [1, 10, 102, 20, 203, 30]),
        ({"auto_pad": "SAME_LOWER"}, [10, 102, 20, 203, 30, 300]),
        ({"auto_pad": "SAME_UPPER", "output_padding": [1]}, [10, 102, 20, 203, 30, 300]),
        ({"auto_pad": "VALID", "output_padding": [1]}, [1, 10, 102, 20, 203, 30, 300, 0]),
        ({"output_shape": [5], "output_padding": [1]}, [102, 20, 203, 30, 300]),
        ({"output_shape": [5], "output_padding": [1], "auto_pad": "SAME_UPPER"}, [10, 102, 20, 203, 30]),
        ({"output_shape": [8]}, [1, 10, 102, 20, 203, 30, 300, 0]),
    ],
)
def test_a_transposed_convolution_has_the_specifications_size(attributes, wanted):
    assert applied("ConvTranspose", line(1, 2, 3), line(1, 10, 100), strides=[2], **attributes).tolist() == [[wanted]]


def test_same_multiplies_the_size_even_if_the_kernel_is_shorter_than_the_stride():
    y = applied("ConvTranspose", line(1, 2), line(5), np.float32([1]), strides=[3], auto_pad="SAME_UPPER")
    assert y.tolist() == [[[6, 1, 1, 11, 1, 1]]]


@pytest.mark.parametrize(("op_type", "wanted"), [("MaxPool", [1, 3, 5]), ("AveragePool", [1, 2.5, 4.5])])
def test_a_last_window_that_would_start_in_the_padding_is_dropped(op_type, wanted):
    y = applied(op_type, line(1, 2, 3, 4, 5), kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1)
    assert y.tolist() == [[wanted]]


@pytest.mark.parametrize(("count_include_pad", "wanted"), [(1, [6, 18, 30, 18]), (0, [9, 18, 30, 36])])
def test_an_average_may_count_the_padding_but_never_the_overhang(count_include_pad, wanted):
    window = {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    y = applied("AveragePool", line(6, 12, 18, 24, 30, 36), count_include_pad=count_include_pad, **window)
    np.testing.assert_allclose(y[0, 0], wanted, rtol=1e-6)


def random_window(rng, rank):
    kernel = rng.integers(1, 4, rank)
    window = {"kernel_shape": kernel.tolist(), "strides": rng.integers(1, kernel + 1).tolist()}
    if rng.random() < 0.4:
        return window | {"auto_pad": str(rng.choice(["VALID", "SAME_UPPER", "SAME_LOWER"]))}
    return window | {
        "pads": rng.integers(0, [*kernel, *kernel]).tolist(),
        "dilations": rng.integers(1, 3, rank).tolist(),
    }


@pytest.mark.parametrize("seed", range(24))
def test_random_windows(seed):
    rng, rank = np.random.default_rng(seed), seed % 3 + 1
    x, window, group = normal(2, 4, *rng.integers(6, 10, rank)), random_window(rng, rank), int(rng.choice([1, 2, 4]))
    w = normal(4, 4 // group, *window["kernel_shape"])
    assert_node_agrees("Conv", x, w, normal(4), group=group, **window)
    extra = rng.integers(0, window["strides"]).tolist()
    assert_node_agrees("ConvTranspose", x, w, normal(4), group=group, output_padding=extra, **window)
    window["ceil_mode"] = int("pads" in window and seed % 2)
    assert_node_agrees("AveragePool", x, **window)
    assert_node_agrees("MaxPool", x.round(), outputs=2, storage_order=seed // 2 % 2, **window)


@pytest.mark.parametrize(
    ("nearest_mode", "wanted"),
    [("round_prefer_floor", [0, 2, 4]), ("round_prefer_ceil", [1, 3, 5]), ("floor", [0, 2, 4]), ("ceil", [1, 3, 5])],
)
def test_each_nearest_mode_has_its_own_rule_at_a_tie(nearest_mode, wanted):
    x = line(*range(6))  # the results lie at 0.5, 2.5 and 4.5
    assert applied("Resize", x, None, line(1, 1, 0.5)[0, 0], nearest_mode=nearest_mode).tolist() == [[wanted]]
    assert applied("Resize", x, None, None, ints(1, 1, 3), nearest_mode=nearest_mode).tolist() == [[wanted]]


def test_ties_are_exact_for_any_two_sizes():
    for size, count in itertools.product(range(1, 15), repeat=2):
        attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        y = applied("Resize", line(*range(size)), None, None, ints(1, 1, count), **attributes)
        assert y[0, 0].tolist() == [index * size // count for index in range(count)]


def test_a_scale_rounds_the_size_down_and_still_gives_the_positions():
    y = applied("Resize", line(*range(5)), None, np.float32([1, 1, 1.5]), mode="linear")
    np.testing.assert_allclose(y[0, 0], ((np.arange(7) + 0.5) / 1.5 - 0.5).clip(0), rtol=1e-6)
    assert applied("Resize", line(*range(10)), None, np.float32([1, 1, 0.7])).shape == (1, 1, 7)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "coordinates", ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
def test_resize(mode, coordinates):
    x, attributes = normal(2, 3, 9, 8), {"mode": mode, "coordinate_transformation_mode": coordinates}
    for scales in (2, 3), (1 / 3, 1.7):
        assert_node_agrees("Resize", x, None, np.float32([1, 1, *scales]), **attributes)
    assert_node_agrees("Resize", x, None, None, ints(1, 13), axes=[2, 3], **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizing_in_old_opsets(mode):
    x = normal(1, 2, 7, 6)
    assert_node_agrees("Upsample", x, scales=[1.0, 1.0, 2.0, 1.5], mode=mode, opset=7)
    assert_node_agrees("Upsample", x, np.float32([1, 1, 3, 2]), mode=mode, opset=9)
    assert_node_agrees("Resize", x, np.float32([1, 1, 0.6, 2.5]), mode=mode, opset=10)
    assert_node_agrees("Resize", x, np.float32([]), np.float32([]), ints(1, 2, 5, 11), mode=mode, opset=11)


def test_resizing_volumes_and_channels_last_images():
    assert_node_agrees("Resize", normal(1, 2, 3, 4, 5), None, np.float32([1, 1, 2, 2, 2]), mode="linear")
    assert_node_agrees("Resize", normal(1, 4, 5, 3), None, np.float32([1, 2, 2, 1]), mode="linear")


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_grid_sample_is_pytorchs(mode, padding_mode, align_corners):
    import torch

    x, grid = normal(2, 3, 5, 6), 1.5 * normal(2, 4, 7, 2)
    name = mode if mode == "nearest" else f"bi{mode}"
    wanted = torch.nn.functional.grid_sample(
        torch.tensor(x), torch.tensor(grid), name, padding_mode, bool(align_corners)
    )
    y = applied("GridSample", x, grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners, opset=20)
    np.testing.assert_allclose(y, wanted, atol=2e-5)
