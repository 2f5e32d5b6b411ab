"""Folding constants, and merging equal nodes."""

import numpy as np
import pytest

import pdkit
from pdkit._graph import Late
from tests.graph.sketch import Sketch


def test_constants_fold_and_what_is_unread_goes():
    g = Sketch()
    x = g.input(g.normal(3, 2))
    g.tanh(x)
    y = g.add(g.identity(x), g.transpose(g.sqrt(g.positive(2, 3))))
    assert g.check(y) == ["add"]
    assert len(g.program(y).graph.constants) == 1


def test_a_late_attribute_of_constants_is_worked_out():
    g = Sketch()
    y = g.reshape(g.input(g.normal(6)), shape=Late(tuple, values=(g.constant(np.array([2, 3])),)))
    assert g.program(y).graph.nodes[0].attributes == {"shape": (2, 3)}


def test_equal_nodes_merge_and_unequal_ones_do_not():
    g = Sketch()
    x = g.input(g.normal(4))
    assert g.check(g.add(x, 1.5), g.add(x, 1.5), g.relu(x, alpha=0.1), g.relu(x, alpha=0.2)) == ["add", "relu", "relu"]


def test_random_nodes_are_neither_folded_nor_merged():
    g = Sketch()
    draws = [g.numpy(function=g.rng.random, keywords={"size": 3}, sized_by=(), pure=False) for _ in range(2)]
    program = g.program(*draws)
    assert len(np.unique(program.run([]) + program.run([]))) == 12


def test_a_constant_that_cannot_be_made_fails_only_when_it_is_run():
    g = Sketch()
    program = g.program(g.reshape(g.normal(5), shape=(2, 3)))
    with pytest.raises(pdkit.InvalidArgument, match="reshape0"):
        program.run([])
