"""Norms, softmax, reductions and element-wise steps of a graph run on their primitives, with their links fused."""

import numpy as np
import pytest

from pdkit._framework import verbose
from tests.graph.sketch import Sketch
from tests.support import FLOATS


@pytest.fixture
def replayed(monkeypatch):
    """Checks a sketch, and gives what each call of a replay runs on."""

    def check(g, output):
        g.check(output)
        program, names = g.program(output), []
        for _ in range(2):
            program.run(list(g.feed.values()))
        monkeypatch.setattr(verbose, "enabled", True)
        monkeypatch.setattr(verbose, "log", lambda event, name, *fields: names.append(name))
        program.run(list(g.feed.values()))
        return [name for name in names if not name.endswith("Forward")]

    return check


def image(g, is_channels_last):
    x = g.input(g.normal(2, 6, 5, 4))
    return g.conv(x, g.normal(6, 6, 1, 1)) if is_channels_last else x


NODES = [
    ("FibreReduction", lambda g, x: g.reduce(x, name="mean", axes=(2, 3), keepdims=True)),
    ("FibreReduction", lambda g, x: g.reduce(x, name="max", axes=(-3,))),
    ("FibreReduction", lambda g, x: g.reduce(x, name="sum")),
    ("FibreSoftmax", lambda g, x: g.softmax(x, axis=1)),
    ("FibreSoftmax", lambda g, x: g.softmax(x, log=True)),
    ("FibreNormalization", lambda g, x: g.layer_norm(x, g.normal(4), g.normal(4))),
    ("FibreNormalization", lambda g, x: g.layer_norm(x, g.normal(6, 1, 1), axes=(1,), rms=True)),
    ("FibreNormalization", lambda g, x: g.layer_norm(x, g.input(g.normal(6, 5, 4)), g.normal(4), axes=(1, 2, 3))),
    ("FibreNormalization", lambda g, x: g.layer_norm(x, g.normal(5, 1), g.normal(4))),
    ("FibreNormalization", lambda g, x: g.group_norm(x, g.normal(6), g.normal(6), groups=3)),
    ("FibreNormalization", lambda g, x: g.group_norm(x, None, g.input(g.normal(6)))),
]


@pytest.mark.parametrize("is_channels_last", [False, True])
@pytest.mark.parametrize(("name", "node"), NODES)
def test_a_node_and_its_links_are_one_call(replayed, name, node, is_channels_last):
    g = Sketch()
    y = g.tanh(g.mul(node(g, image(g, is_channels_last)), g.input(g.normal())))
    assert replayed(g, y) == [name]


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_chain_of_its_own_is_one_pass_over_any_view(replayed, dtype):
    g = Sketch(dtype=dtype)
    x = g.transpose(g.input(g.normal(2, 3, 4, 5)), axes=(0, 2, 1, 3))
    y = g.erf(g.add(g.unary(g.unary(x, name="sin"), name="cos"), g.input(g.normal(3, 1))))
    assert replayed(g, y) == ["TiledElementwise"]


def test_an_operand_may_be_larger_than_the_running_value(replayed):
    g = Sketch()
    y = g.relu(g.sub(g.tanh(g.input(g.normal(3, 1))), g.input(g.normal(2, 1, 5))))
    assert replayed(g, y) == ["TiledElementwise"] * 2


def test_large_copies_use_the_primitive(replayed):
    g = Sketch()
    y = g.reshape(g.transpose(g.input(g.normal(100, 90)), axes=(1, 0)), shape=(-1,))
    assert replayed(g, y) == ["TiledElementwise"]
    g = Sketch()
    assert replayed(g, g.transpose(g.input(g.normal(300, 290)), axes=(1, 0))) == ["TiledElementwise"]


def test_integers_and_empty_arrays_are_left_to_numpy(replayed):
    g = Sketch()
    total = g.reduce(g.add(g.input(np.int32([[2**30 + 1, 2]])), np.int32(1)), name="sum", axes=(1,))
    assert replayed(g, total) == []
    g = Sketch()
    assert replayed(g, g.relu(g.softmax(g.input(g.normal(3, 0))))) == []
