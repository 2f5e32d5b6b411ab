import importlib
import re

import numpy as np
import pytest

import pdkit
from pdkit import MemoryDesc


@pytest.fixture
def example():
    return importlib.import_module("rotary_embedding")


def test_prints_that_scores_depend_only_on_distance(run):
    largest, change = map(float, re.search(r"up to (\S+) change by (\S+)", run("rotary_embedding.py")).groups())
    assert change < 1e-5 < 1 < largest


def test_it_turns_pairs_as_complex_numbers_do_and_ends_in_the_epilogue(example):
    x = np.random.default_rng(0).standard_normal((2, 5, 4), np.float32)
    turned = (x[..., :2] + 1j * x[..., 2:]) * np.exp(1j * np.outer(np.arange(3, 8), [1, 0.01]))
    wanted = np.concatenate([turned.real, turned.imag], -1)
    np.testing.assert_allclose(example.rotate(x, 3, [pdkit.Eltwise("relu")]), np.maximum(wanted, 0), atol=1e-6)

    problem = {"src": MemoryDesc.of(x), "dst": MemoryDesc(x.shape, np.int8), "first_position": 3}
    quantizing = example.RotaryEmbedding.create(**problem, attr=pdkit.Attributes(scales={"dst": pdkit.Scale()}))
    np.testing.assert_allclose(quantizing(src=x, scales={"dst": 0.05}), wanted / 0.05, atol=0.501)


def test_it_refuses_what_it_cannot_do(example):
    with pytest.raises(pdkit.InvalidArgument, match="even features"):
        example.rotate(np.ones((2, 3), np.float32))
    with pytest.raises(pdkit.Unimplemented, match="TabulatedRotation: src is float64"):
        example.rotate(np.ones((2, 4)))
