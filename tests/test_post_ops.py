import pickle

import numpy as np
import pytest

from pdkit import post_ops
from pdkit.broadcast import Strategy
from pdkit.errors import InvalidArgument
from pdkit.memory import MemoryDesc
from pdkit.post_ops import Binary, Eltwise, PRelu, Sum
from pdkit.primitives.convolution.depthwise_entry import Depthwise

DST = MemoryDesc((2, 16, 5, 7), np.float32)
CHANNELS = MemoryDesc((1, 16, 1, 1), np.float32)
CHAIN = [Eltwise("relu"), Binary("add", DST), Sum(), PRelu(CHANNELS), Binary("mul", DST)]


def test_eltwise_defaults():
    assert Eltwise("hardswish") == Eltwise("hardswish", 1 / 6, 0.5)
    assert Eltwise("clip", beta=np.float32(6)) == Eltwise("clip", -np.inf, 6)
    assert (Eltwise("relu").alpha, Eltwise("swish").alpha, Eltwise("elu", 0).alpha) == (0, 1, 0)


def test_entries_are_values():
    chain = (*CHAIN, Depthwise(CHANNELS, stride=[2, 1], padding=[[0, 1], 1]))
    copy = pickle.loads(pickle.dumps(chain))
    assert (copy, hash(copy)) == (chain, hash(chain))
    with pytest.raises(AttributeError):
        chain[0].alpha = 1


@pytest.mark.parametrize("window", [{"stride": 1.0}, {"stride": np.ones(2)}, {"padding": [0, (0, np.float32(0))]}])
def test_a_depthwise_window_of_floats_is_refused(window):
    with pytest.raises(InvalidArgument, match=f"{next(iter(window))} must be an integer"):
        Depthwise(CHANNELS, **window)


def test_replacing_an_operand_keeps_the_rest():
    entry = post_ops.with_operand(Binary("sub", scale=0.5, zero_point=3), DST)
    assert entry == Binary("sub", DST, scale=0.5, zero_point=3)
    assert post_ops.with_operand(PRelu(), DST) == PRelu(DST)


def test_operands_are_gathered_by_position_in_the_whole_chain():
    assert post_ops.prepare_binary_args(CHAIN, {0: "unused", 1: "a", 4: "c"}) == ["a", None, "c"]
    assert post_ops.prepare_binary_args(CHAIN[2:], {1: "a", 3: "b", 4: "c"}, offset=2) == ["b", "c"]


def test_an_array_operand_is_described():
    assert post_ops.operand_desc(PRelu(np.ones(CHANNELS.shape, np.float32)), DST) == CHANNELS


def test_strategies_keep_order_duplicates_and_unsupported():
    found = post_ops.extract_strategies([*CHAIN, Binary("add", np.ones((1, 3, 1, 1)))], DST)
    assert found == [Strategy.NO_BROADCAST, Strategy.PER_OC_SPATIAL, Strategy.NO_BROADCAST, Strategy.UNSUPPORTED]
    assert post_ops.strategy_present(found, Strategy.UNSUPPORTED)
    assert post_ops.strategies_present(CHAIN, DST, Strategy.PER_OC, Strategy.PER_OC_SPATIAL) == (False, True)


def test_chain_limit():
    assert len(post_ops.as_chain(Sum() for _ in range(32))) == 32
    with pytest.raises(InvalidArgument, match="33 entries"):
        post_ops.as_chain([Sum()] * 33)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Eltwise("rellu"), "'rellu'; choose from .*relu"),
        (lambda: Eltwise("relu", np.nan), "alpha must be a number"),
        (lambda: Eltwise("clip", 1, 0), "below its lower bound"),
        (lambda: Eltwise("soft_relu", 0), "divides by alpha"),
        (lambda: Binary("select"), "unknown Binary"),
        (lambda: Binary("add", scale=np.inf), "finite"),
        (lambda: Sum(scale=3.4028236e38), "finite"),
        (lambda: Sum(zero_point=0.5), "whole number"),
        (lambda: Sum(zero_point=2**31), "fits int32"),
        (lambda: post_ops.as_chain(Sum()), "must be a list"),
        (lambda: post_ops.as_chain([Sum(), "relu"]), r"post_ops\[1\]"),
        (lambda: post_ops.operand_desc(Sum(), DST), "Sum has no operand"),
        (lambda: post_ops.operand_desc(Binary("add"), DST), "does not say"),
        (lambda: post_ops.operand_desc(PRelu(np.ones(16)), DST), "the 4 axes"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InvalidArgument, match=message):
        call()
