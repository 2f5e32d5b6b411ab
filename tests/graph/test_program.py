"""Running a graph."""

import numpy as np
import pytest

import pdkit
from pdkit._graph import Graph, Late, Node, Program, Source


def same_padding(shape):
    return ((0, 1) if shape[2] % 2 == 0 else (1, 1),)


def test_a_late_attribute_follows_the_shape():
    node = Node("conv", ("x", "w"), ("y",), {"stride": 2, "padding": Late(same_padding, shapes=("x",))})
    program = Program(Graph(("x",), ("y",), [node], {"w": np.ones((1, 1, 3), np.float32)}))
    assert program.run([np.ones((1, 1, 8), np.float32)])[0].ravel().tolist() == [3, 3, 3, 2]
    assert program.run([np.ones((1, 1, 9), np.float32)])[0].ravel().tolist() == [2, 3, 3, 3, 2]


def test_an_error_names_the_node():
    node = Node("reshape", ("x",), ("y",), {"shape": (7,)}, (Source("flatten", "Reshape"),))
    with pytest.raises(pdkit.InvalidArgument, match=r"node 'flatten' \(Reshape\).*size 8"):
        Program(Graph(("x",), ("y",), [node])).run([np.ones(8)])
