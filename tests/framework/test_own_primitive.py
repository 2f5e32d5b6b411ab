"""A kind of primitive written outside pdkit gets the epilogue and pickling from the framework."""

import pickle

import numpy as np
import pytest

import pdkit
from tests.support import assert_same, in_layout, small_integers


class PairPooling(pdkit.PrimitiveDescriptor):
    """Adds neighbours along the last axis."""

    supports = frozenset({"post_ops", "scales", "zero_points"})
    dtypes = ("float32", "float64", "uint8")

    def describe(self, *, src, bias=None, dtype=None, attr=None):
        dst = pdkit.MemoryDesc((*src.shape[:-1], src.shape[-1] // 2), dtype or src.dtype)
        inputs = {"src": src} if bias is None else {"src": src, "bias": bias}
        super().describe(inputs=inputs, outputs={"dst": dst}, attr=attr)

    def execute(self, ctx):
        ctx.finish(pair_sums(ctx["src"]))


def pair_sums(x):
    return x.reshape(*x.shape[:-1], -1, 2).sum(-1)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(8,), (3, 8), (2, 3, 8), (2, 19, 5, 8), (2, 3, 2, 3, 4), (2, 3, 2, 3, 2, 4)])
def test_post_ops_in_any_rank(shape, dtype):
    rng = np.random.default_rng(0)
    x = small_integers(rng, shape, dtype)
    before = small_integers(rng, pair_sums(x).shape, dtype)
    operand = small_integers(rng, (1, *before.shape[1:]) if x.ndim > 1 else (1,), dtype)
    chain = [pdkit.Eltwise("relu"), pdkit.Binary("mul", pdkit.MemoryDesc.of(operand)), pdkit.Sum(2)]
    pooling = PairPooling.create(src=pdkit.MemoryDesc.of(x), attr=pdkit.Attributes(post_ops=chain))
    got = pooling(src=x, operands=[operand], dst=before.copy())
    assert_same(got, np.maximum(pair_sums(x), 0) * operand + 2 * before)


@pytest.mark.parametrize("last", [False, True])
def test_bias_follows_the_channels(last):
    x, bias = in_layout(small_integers(np.random.default_rng(1), (2, 3, 4, 6)), last), np.float32([10, 20, 30])
    pooling = PairPooling(src=pdkit.MemoryDesc.of(x), bias=pdkit.MemoryDesc.of(bias))
    assert_same(pooling(src=x, bias=bias), pair_sums(x) + bias[:, None, None])


def test_integer_sums_are_scaled_and_saturated():
    x = np.uint8([[[1, 2, 200, 100, 255, 255]]])
    attr = pdkit.Attributes(scales={"src": pdkit.Scale(), "dst": pdkit.Scale()}, zero_points={"dst": pdkit.ZeroPoint()})
    pooling = PairPooling(src=pdkit.MemoryDesc.of(x), attr=attr)
    assert pooling(src=x, scales={"src": 1, "dst": 2}, zero_points={"dst": 5}).tolist() == [[[6, 155, 255]]]


def test_it_pickles():
    x, attr = np.float32([1, 2, -3, -4]), pdkit.Attributes(post_ops=[pdkit.Eltwise("abs")])
    loaded = pickle.loads(pickle.dumps(PairPooling.create(src=pdkit.MemoryDesc.of(x), attr=attr)))
    assert type(loaded) is PairPooling
    assert loaded(src=x).tolist() == [3, 7]


def test_an_input_and_an_output_cannot_share_a_name():
    arrays = {"data": pdkit.MemoryDesc((2,), "f4")}
    with pytest.raises(pdkit.InvalidArgument, match="'data' names both"):
        pdkit.PrimitiveDescriptor(inputs=arrays, outputs=arrays)
