"""Folding into weights and padding, and not folding too far."""

import pytest

from tests.graph.sketch import Sketch


def batch_norm(g, x, channels):
    return g.batch_norm(x, g.normal(channels), g.normal(channels), g.normal(channels), g.positive(channels))


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("kind", ["conv", "conv_transpose"])
def test_batch_norm_scales_and_shifts_fold(kind, groups):
    g = Sketch()
    w = g.normal(6, 4 // groups, 3, 3) if kind == "conv" else g.normal(4, 6 // groups, 3, 3)
    y = batch_norm(g, g.node(kind, g.input(g.normal(2, 4, 5, 5)), w, g.normal(6), groups=groups), 6)
    assert g.check(g.div(g.sub(g.mul(g.normal(6, 1, 1), y), g.normal(1, 6, 1, 1)), 3)) == [kind]


def test_a_bias_folds_into_a_matrix_product():
    g = Sketch()
    assert g.check(g.add(g.normal(3), g.mul(g.matmul(g.input(g.normal(2, 5, 4)), g.normal(4, 3)), 2))) == ["matmul"]


@pytest.mark.parametrize("operand", [(4,), (4, 1), (1, 1, 4, 1, 1)])
def test_a_factor_along_another_axis_does_not_fold(operand):
    g = Sketch()
    y = g.conv(g.input(g.normal(1, 2, 4, 4)), g.normal(4, 2, 1, 1))
    assert g.check(g.mul(y, g.normal(*operand))) == ["conv+mul"]


def test_dividing_by_zero_does_not_fold():
    g = Sketch()
    assert g.check(g.div(g.conv(g.input(g.normal(1, 2, 4)), g.normal(2, 2, 1)), 0)) == ["conv+div"]


def test_batch_norm_after_a_relu_or_a_residual_does_not_fold():
    g = Sketch()
    x = g.input(g.normal(1, 4, 5, 5))
    rectified = batch_norm(g, g.relu(g.conv(x, g.normal(4, 4, 1, 1))), 4)
    summed = batch_norm(g, g.add(g.conv(x, g.normal(4, 4, 1, 1)), x), 4)
    assert g.check(rectified, summed) == ["conv+relu+batch_norm", "conv+add+batch_norm"]


def test_convolutions_that_share_weights_do_not_share_their_folding():
    g = Sketch()
    w = g.constant(g.normal(4, 4, 3, 3))
    outputs = [batch_norm(g, g.conv(g.input(g.normal(1, 4, 5, 5)), w), 4) for _ in range(2)]
    assert g.check(*outputs, w) == ["conv", "conv"]


SPACE = (0, 0), (0, 0), (1, 2), (0, 1)


def test_zero_padding_folds():
    g = Sketch()
    assert g.check(g.conv(g.pad(g.input(g.normal(1, 2, 5, 5)), widths=SPACE), g.normal(3, 2, 3, 3), padding=1)) == [
        "conv"
    ]


@pytest.mark.parametrize(
    "pad",
    [
        {"widths": SPACE, "value": 1},
        {"widths": SPACE, "mode": "reflect"},
        {"widths": ((0, 0), (0, 0), (-1, 0), (0, -1))},
        {"widths": ((1, 0), (0, 0), (1, 1), (1, 1))},
    ],
)
def test_other_padding_does_not_fold(pad):
    g = Sketch()
    y = g.conv(g.pad(g.input(g.normal(1, 2, 5, 5)), **pad), g.normal(3, 2, 3, 3), padding=1)
    assert g.check(y) == ["pad", "conv"]


def test_zeros_before_a_max_pool_still_count():
    g = Sketch()
    y = g.pool(g.pad(g.input(-g.positive(1, 2, 4, 4)), widths=SPACE), name="max", kernel=(2, 2))
    assert g.check(y) == ["pad", "max"]
    assert g.expected(y)[0].max() == 0
