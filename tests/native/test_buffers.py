import itertools

import numpy as np

from pdkit._native import buffers


def test_a_buffer_is_lent_to_one_call_at_a_time():
    first = buffers.borrow(100)
    buffers.give_back(first)
    assert buffers.borrow(50) is first
    assert buffers.borrow(50) is not first
    buffers.give_back(first)
    assert buffers.borrow(first.size + 1).size > first.size


def test_a_huge_buffer_is_not_kept():
    huge = np.empty(64 << 20, np.uint8)
    buffers.give_back(huge)
    assert buffers.borrow(1) is not huge


def test_the_quick_look_clears_channel_slices_and_never_misses_an_overlap():
    whole = np.zeros((2, 3, 6), np.float32)
    assert not buffers.may_overlap(whole[..., :2], [whole[..., 2:], whole[:, ::-1, 3:5]])
    cuts = [slice(start, stop, step) for start, stop in itertools.combinations(range(7), 2) for step in (1, 2)]
    bases = whole, whole[:, ::-1], whole.view(np.int16)[..., 1:], whole.reshape(2, 2, 9), whole.T, whole[..., ::-1]
    views = [base[..., cut] for base in bases for cut in cuts]
    for first, second in itertools.product(views, repeat=2):
        assert buffers.may_overlap(first, [second]) or not np.shares_memory(first, second)
