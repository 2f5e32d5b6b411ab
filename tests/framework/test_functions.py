"""A function finds its plan by a key, which must tell apart all calls that need different ones."""

import numpy as np
import pytest

import pdkit
from pdkit import Binary, Eltwise, PRelu


def test_chains_that_differ_in_one_attribute_get_their_own_plans():
    x, y = np.float32([-4]), np.float32([3])
    cases = [
        (Eltwise("linear", 2, 1), -7),
        (Eltwise("linear", 3, 1), -11),
        (Eltwise("linear", 2, 3), -5),
        (Eltwise("clip", 2, 3), 2),
        (Binary("add", y), -1),
        (Binary("add", 2 * y), 2),
        (Binary("mul", y), -12),
        (Binary("add", y, scale=2), 2),
        (Binary("add", y, zero_point=2), -3),
        (PRelu(y), -12),
    ]
    for entry, wanted in cases * 2:
        assert pdkit.elementwise(x, [entry]) == wanted, entry


def test_each_call_brings_the_operands_of_both_chains():
    x = np.ones((1, 1, 1), np.float32)
    for before, after in (2, 3), (5, 7), (7, 5):
        pre_ops, post_ops = [Binary("add", x * before)], [Binary("mul", x * after)]
        assert pdkit.conv(x, x, pre_ops=pre_ops, post_ops=post_ops) == (1 + before) * after
        assert pdkit.conv(x, x, pre_ops=post_ops, post_ops=pre_ops) == after + before


def test_a_plan_does_not_let_a_bad_argument_through():
    x = np.ones((1, 1, 4, 4), np.float32)
    pdkit.max_pool(x, 2, padding=((1, 0), (0, 1)))
    for padding in (1, 0, 0, 1), ((1,), (0, 0, 1)), ((1.0, 0), (0, 1)):
        with pytest.raises(pdkit.InvalidArgument):
            pdkit.max_pool(x, 2, padding=padding)
