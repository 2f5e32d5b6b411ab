import ml_dtypes
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pdkit._framework.scratchpad import Scratchpad
from pdkit.attributes import Attributes, Scale
from pdkit.errors import InvalidArgument
from pdkit.scales import PRODUCTS, book_precomputed_scales, needs_scale_copy, precompute_scales

BOTH = Attributes(scales={"src": Scale(), "weights": Scale(per_channel=True)})


def granted(attr, count, **options):
    scratchpad = Scratchpad()
    book_precomputed_scales(scratchpad, attr, count, **options)
    return scratchpad.grant(np.zeros(scratchpad.nbytes, np.uint8))


@pytest.mark.parametrize(
    ("scales", "options", "booked"),
    [
        ({}, {}, 0),
        ({"src": Scale(), "dst": Scale()}, {}, 0),
        ({"weights": Scale(True)}, {}, 0),
        ({"src": Scale(), "weights": Scale()}, {}, 16),
        ({"src": Scale(), "weights": Scale(True)}, {}, 40),
        ({"weights": Scale(True, np.float16)}, {}, 40),
        ({"weights": Scale(True, groups=(2, 1))}, {}, 40),
        ({"weights": Scale(True)}, {"transpose": True}, 40),
        ({}, {"adjust": 0.5}, 16),
    ],
)
def test_room_is_booked_exactly_when_a_copy_is_needed(scales, options, booked):
    for attr in scales, Attributes(scales=scales):
        assert needs_scale_copy(attr, **options) is bool(booked)
        region = granted(attr, 40, **options).get(PRODUCTS)
        assert (0 if region is None else region.size) == booked


def test_forced_and_short_bookings_hold_a_vector():
    assert granted({}, 40, force=True)[PRODUCTS].size == granted(BOTH, 3)[PRODUCTS].size == 16


def test_a_lone_scale_is_handed_back():
    src, weights, empty = np.float32([2]), np.float32([3, 4]), granted({}, 0)
    assert precompute_scales(empty, src, None, 2, {"src": Scale()}) is src
    assert precompute_scales(empty, None, weights, 2, {"weights": Scale(True)}) is weights
    assert_array_equal(precompute_scales(empty, None, None, 2, {}), np.ones(16))


def test_short_form_writes_to_the_scratchpad():
    scratch = granted(BOTH, 3)
    assert precompute_scales(scratch, 0.5, [2, 4, 6], 3, BOTH).tolist() == [1, 2, 3]
    assert scratch[PRODUCTS].tolist() == [1, 2, 3] + [0] * 13


def test_an_unset_weights_scale_counts_as_one():
    attr = {"src": Scale()}
    assert precompute_scales(granted(attr, 5, adjust=2), 3, None, 5, attr, adjust=2).tolist() == [6] * 16


@pytest.mark.parametrize(
    ("transpose", "expected"),
    [(False, [1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6]), (True, [1, 1, 4, 4, 2, 2, 5, 5, 3, 3, 6, 6])],
)
def test_groups(transpose, expected):
    attr, weights = {"weights": Scale(True, groups=(2, 1))}, np.arange(1, 7, dtype=np.float32)
    products = precompute_scales(granted(attr, 12), None, weights, 4, 3, True, True, attr, transpose=transpose)
    assert products.tolist() == expected


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    sizes=st.tuples(st.integers(0, 20), st.integers(0, 20), st.integers(1, 5)),
    flags=st.tuples(*[st.booleans()] * 4),
    dtype=st.sampled_from([np.float32, np.float16, np.float64, ml_dtypes.bfloat16]),
)
@example(sizes=(403, 401, 1), flags=(True, True, True, False), dtype=np.float32)
@example(sizes=(403, 401, 3), flags=(True, True, True, False), dtype=np.float32)
@example(sizes=(403, 401, 3), flags=(True, True, True, True), dtype=np.float32)
def test_long_form_equals_numpy(sizes, flags, dtype):
    (ic, oc, group), (per_channel, per_ic, per_oc, transpose) = sizes, flags
    attr = {"src": Scale(), "weights": Scale(per_channel, dtype, (group, 1))}
    rows, columns = ic if per_channel and per_ic else 1, oc if per_channel and per_oc else 1
    weights = np.random.default_rng(0).uniform(0.1, 2, (-(-rows // group), 2 * columns)).astype(dtype)[:, ::2]
    expected = (np.float32(0.3) * weights.astype(np.float32))[np.arange(rows) // group] * np.float32(0.7)
    expected = (expected.T if transpose else expected).ravel()
    scratch = granted(attr, ic * oc + ic + oc)
    products = precompute_scales(scratch, 0.3, weights, ic, oc, per_ic, per_oc, attr, adjust=0.7, transpose=transpose)
    assert_array_equal(products, expected.repeat(16) if expected.size == 1 else expected, strict=True)


def test_weights_may_be_earlier_products():
    scratch = granted(BOTH, 6)
    first = precompute_scales(scratch, 1, [1, 2, 3, 4, 5, 6], 6, BOTH)
    assert precompute_scales(scratch, 1, first, 2, 3, True, True, BOTH, transpose=True).tolist() == [1, 4, 2, 5, 3, 6]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1, [1, 2], 3, BOTH), "weights scale has 2 values, and needs 3"),
        (([], [1, 2], 2, BOTH), "src scale has 0 values"),
        ((None, [1, 2], 2, BOTH), "src scale is missing"),
        ((1, np.ones(2), 2, BOTH), "float64, and its Scale says float32"),
        ((1, [1] * 17, 17, BOTH), "17 float32 products .* room for 16"),
        ((1, [1], -1, BOTH), "oc must be .* not -1"),
        ((1, [1], 1, 1, BOTH), "after weights come"),
        ((1, [1], 1, {"src": Scale(True)}), "not per channel"),
    ],
)
def test_bad_arguments_write_nothing(arguments, message):
    scratch = granted(BOTH, 3)
    with pytest.raises(InvalidArgument, match=message):
        precompute_scales(scratch, *arguments)
    assert not scratch.buffer.any()


def test_missing_scratch_memory():
    with pytest.raises(InvalidArgument, match="nothing was booked"):
        precompute_scales(granted({}, 0), None, None, 3, {}, adjust=2)
    with pytest.raises(InvalidArgument, match="not Scratchpad"):
        precompute_scales(Scratchpad(), None, None, 3, {})
