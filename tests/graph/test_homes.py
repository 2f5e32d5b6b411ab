"""Producers write into their slice of a concatenation."""

import numpy as np

from pdkit._graph import Late, runner
from tests.graph.sketch import Sketch, assert_close


def copies(g, y):
    """How many concatenations still have work to do."""
    g.check(y)
    return sum("concat" in step.op_types for step in g.program(y).explain(list(g.feed.values())))


def conv(g, x, inputs, outputs=8):
    return g.conv(x, g.normal(outputs, inputs, 3, 3) / inputs, padding=1)


def test_a_skip_connection():
    g = Sketch()
    skip = conv(g, g.input(g.normal(2, 3, 6, 7)), 3)
    assert copies(g, conv(g, g.concat(skip, g.relu(conv(g, skip, 8, 5)), axis=1), 13)) == 0


def test_a_dense_block():
    g = Sketch()
    found = [conv(g, g.input(g.normal(1, 3, 6, 7)), 3)]
    for _ in range(4):
        found.append(conv(g, g.concat(*found, axis=1), 8 * len(found)))
    assert copies(g, g.add(found[-1], found[0])) == 0


def test_concatenations_inside_each_other():
    g = Sketch()
    x = g.input(g.normal(1, 3, 6, 7))
    assert copies(g, g.concat(conv(g, x, 3), g.concat(conv(g, x, 3), conv(g, x, 3), axis=1), axis=1)) == 0


def test_halves_that_are_joined_again():
    g = Sketch()
    first, second = g.split(conv(g, g.input(g.normal(1, 3, 6, 7)), 3, 16), axis=1, sizes=(8, 8), results=2)
    assert copies(g, g.concat(first, second, conv(g, second, 8), axis=1)) == 0


def test_a_part_that_is_used_twice_is_copied_once():
    g = Sketch()
    y = conv(g, g.input(g.normal(1, 3, 6, 7)), 3)
    assert copies(g, g.concat(y, y, axis=1)) == 1


def test_parts_whose_channels_change_still_join_rightly():
    g = Sketch()
    x = g.input(None)
    a, b = conv(g, x, 3), conv(g, x, 3)
    head = g.slice(a, slices=Late(lambda shape: ((1, slice(shape[2])),), shapes=(x,)))
    tail = g.slice(a, slices=Late(lambda shape: ((1, slice(shape[2], None)),), shapes=(x,)))
    y = g.concat(g.tanh(head), b, g.neg(tail), axis=1)
    program = g.program(y, b)
    for height in (2, 2, 5, 2):
        inputs = [g.rng.standard_normal((1, 3, height, 900), np.float32)]
        assert_close(program.run(inputs), g.expected(y, b, inputs=inputs))


def test_large_parts_have_their_homes_in_the_first_run(monkeypatch):
    monkeypatch.setattr(runner, "WORTH_REHEARSING", 1000)
    g = Sketch()
    x = g.input(g.normal(1, 3, 6, 7))
    y = g.concat(conv(g, x, 3), conv(g, x, 3), axis=1)
    program = g.program(y)
    assert_close(program.run(list(g.feed.values())), g.expected(y))
    (stretch,) = program._idle[0]._start.branches.values()
    assert [task.node.kind for _, _, task in stretch.calls] == ["conv", "conv"]


def test_shuffled_pixels_go_straight_to_their_home():
    g = Sketch()
    x = g.input(g.normal(2, 3, 6, 8))
    blocks = g.reshape(g.conv(x, g.normal(20, 3, 1, 1), stride=2), shape=(2, 5, 2, 2, 3, 4))
    shuffled = g.reshape(g.transpose(blocks, axes=(0, 1, 4, 2, 5, 3)), shape=(2, 5, 6, 8))
    assert copies(g, conv(g, g.concat(shuffled, conv(g, x, 3), axis=1), 13)) == 0
