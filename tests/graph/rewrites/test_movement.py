"""Nodes that only move values, or change nothing."""

import numpy as np
import pytest

from pdkit._graph import Late
from tests.graph.sketch import Sketch


def sliced(g, x, *parts):
    for part in parts:
        x = g.slice(x, slices=(part,))
    return x


@pytest.mark.parametrize(
    ("parts", "count"),
    [
        ([(0, slice(0, 2**63 - 1, 1))], 0),
        ([(0, slice(1, 3)), (1, slice(None)), (2, slice(None, None, -2))], 1),
        ([(1, slice(1, 5)), (1, slice(1, 3))], 2),
        ([(2, slice(1, 5)), (-1, slice(1, 3))], 2),
    ],
)
def test_slices_merge_only_along_different_axes(parts, count):
    g = Sketch()
    assert g.check(sliced(g, g.input(g.normal(4, 5, 6)), *parts)) == ["slice"] * count


@pytest.mark.parametrize(("axes", "nodes"), [((2, 0, 1), ["tanh+neg"]), ((1, 0, 2), ["tanh", "transpose", "neg"])])
def test_transpositions_compose(axes, nodes):
    g = Sketch()
    y = g.transpose(g.transpose(g.tanh(g.input(g.normal(4, 5, 6))), axes=(1, 2, 0)), axes=axes)
    assert g.check(g.neg(y)) == nodes


@pytest.mark.parametrize(
    ("back", "nodes"),
    [((0, 3, 1, 2), ["layer_norm+relu"]), ((0, 3, 2, 1), ["transpose", "layer_norm", "transpose", "relu"])],
)
def test_a_norm_between_transpositions_that_cancel(back, nodes):
    g = Sketch()
    y = g.layer_norm(g.transpose(g.input(g.normal(2, 5, 5, 5)), axes=(0, 2, 3, 1)), g.normal(5), g.normal(5))
    assert g.check(g.relu(g.transpose(y, axes=back))) == nodes


def zeros_like(g, x):
    return g.expand(0, shape=Late(tuple, values=(g.shape(x),)))


def test_an_array_of_zeros_or_ones_like_the_other_operand_goes():
    g = Sketch()
    x = g.tanh(g.input(g.normal(3, 4)))
    y = g.mul(g.sub(g.input(g.normal(3, 4)), x), g.unary(zeros_like(g, x), name="exp"))
    assert g.check(g.relu(g.add(y, zeros_like(g, y)))) == ["tanh", "sub+relu"]


def test_zeros_that_may_broadcast_the_other_operand_stay():
    g = Sketch()
    assert "expand" in g.check(g.add(g.input(g.normal(4)), zeros_like(g, g.input(g.normal(3, 4)))))


def test_a_neutral_operand_that_adds_an_axis_stays():
    g = Sketch()
    assert g.check(g.mul(g.input(g.normal(4)), np.ones((1, 1), np.float32))) == ["mul"]
