import itertools
import pickle

import numpy as np
import pytest

import pdkit
from pdkit.primitives.pooling.reference import ReferencePooling
from tests.support import BYTES, FLOATS, assert_close, assert_same, channels_last, registered, small_integers

BOTH = pytest.mark.parametrize("implementation", [None, ReferencePooling])


def line(*values, dtype=np.float32):
    return np.array([[values]], dtype)


@BOTH
def test_ceil_mode_drops_a_window_that_would_start_in_the_padding(implementation):
    keywords = {"ceil_mode": True, "implementation": implementation}
    assert_same(pdkit.max_pool(line(1, 2, 3, 4, 5), 2, **keywords), line(2, 4, 5))
    assert_same(pdkit.max_pool(line(1, 2, 3, 4, 5), 2, padding=1, **keywords), line(1, 3, 5))
    assert_same(pdkit.max_pool(line(1, 2), 3, stride=2, **keywords), line(2))


@BOTH
def test_the_divisor_counts_padding_but_not_the_overhang(implementation):
    keywords = {"stride": 2, "padding": 1, "ceil_mode": True, "implementation": implementation}
    assert_same(pdkit.avg_pool(line(6, 6, 6, 6), 3, **keywords), line(4, 6, 3))
    assert_same(pdkit.avg_pool(line(6, 6, 6, 6), 3, count_include_pad=False, **keywords), line(6, 6, 6))


@BOTH
def test_padding_may_be_asymmetric_and_never_wins(implementation):
    x = line(-3, -2, -1)
    assert_same(pdkit.max_pool(x, 2, stride=1, padding=(1, 0), implementation=implementation), line(-3, -2, -1))
    assert_same(pdkit.max_pool(x, 2, stride=1, padding="same", implementation=implementation), line(-2, -1, -1))
    assert_same(pdkit.max_pool(x, 2, padding=(2, 1), implementation=implementation), line(-np.inf, -2, -1))
    got = pdkit.max_pool(x.astype(np.int8), 2, padding=(2, 1), implementation=implementation)
    assert_same(got, line(-128, -2, -1, dtype=np.int8))


@pytest.mark.parametrize("function", [pdkit.max_pool, pdkit.avg_pool])
@pytest.mark.parametrize("kernel", [3, 201])
def test_nan_spoils_just_its_own_windows(isa, function, kernel):
    x = np.ones((1, 20, 1000), np.float32)
    x[0, 7, 500] = np.nan
    wanted = np.ones((1, 20, 1001 - kernel), np.float32)
    wanted[0, 7, 501 - kernel : 501] = np.nan
    for source in (x, channels_last(x)):
        assert_same(function(source, kernel, stride=1), wanted)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("taps", [2, 6, 65534, 70000, 400002])
def test_8_bit_averages_round_as_exact_ones(dtype, taps):
    """Each is a tie, or as near to one as it can be."""
    top = np.iinfo(dtype).max
    x = np.full((1, 6, taps), top - 2, dtype)
    for channel, (start, extra) in enumerate(itertools.product((0, 1), (-1, 0, 1))):
        x[0, channel] += start
        x[0, channel, : taps // 2 + extra] += 1
    wanted = np.rint(x.sum(-1, np.int64, keepdims=True) / taps).astype(dtype)
    assert_same(pdkit.avg_pool(x, taps), wanted)
    assert_same(pdkit.avg_pool(channels_last(x), taps), wanted)


@pytest.mark.parametrize("keywords", [{}, {"stride": 1, "padding": (0, 50)}])
@pytest.mark.parametrize("last", [False, True])
def test_long_sums_stay_accurate(keywords, last):
    x = np.random.default_rng(0).random((1, 2, 1_000_000), np.float32)
    got = pdkit.avg_pool(channels_last(x) if last else x, 1_000_000, **keywords)
    assert_close(got[..., 0], x.mean(-1, np.float64), 1e-6)


def test_a_window_may_be_far_larger_than_the_data():
    x = np.arange(12, dtype=np.float32).reshape(1, 1, 3, 4)
    keywords = {"kernel": 2**31 - 1, "stride": 1, "padding": 2**30 - 1}
    assert_same(pdkit.max_pool(x, **keywords), np.full_like(x, 11))
    assert_same(pdkit.avg_pool(x, **keywords, count_include_pad=False), np.full_like(x, 5.5))
    assert_close(pdkit.avg_pool(x, **keywords), np.full(x.shape, 66 / 2**62), 1e-6)


@pytest.mark.parametrize("dtype", [*FLOATS, *BYTES, np.dtype(np.int32), np.dtype(bool)])
def test_types_views_and_channel_axis(dtype):
    x = small_integers(np.random.default_rng(0), (2, 3, 6, 8), dtype)
    wanted = x.reshape(2, 3, 3, 2, 4, 2).astype(np.float64).max((3, 5))
    wanted = wanted.astype(dtype if dtype in FLOATS + BYTES else np.float64)
    assert_same(pdkit.max_pool(x, 2), wanted)
    assert_same(pdkit.max_pool(x[..., ::-1], np.array([2, 2])), wanted[..., ::-1])
    assert_same(pdkit.max_pool(np.moveaxis(x, 1, -1).copy(), 2, channel_axis=-1), np.moveaxis(wanted, 1, -1))
    assert pdkit.MemoryDesc.of(pdkit.max_pool(channels_last(x), 2)).channels_last
    if dtype.kind != "V":
        assert_same(pdkit.max_pool(x.astype(dtype.newbyteorder(">")), 2), wanted)


@BOTH
def test_empty_arrays(implementation):
    for shape in [(0, 3, 4, 4), (2, 0, 4, 4)]:
        assert pdkit.avg_pool(np.ones(shape), 2, implementation=implementation).shape == (*shape[:2], 2, 2)
    got = pdkit.avg_pool(np.ones((2, 3, 0, 4), "f2"), 2, padding=[1, 0], implementation=implementation)
    assert_same(got, np.zeros((2, 3, 1, 2), "f2"))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"x": np.ones((4, 4))}, r"shape \(4, 4\).*x\[None, None\]"),
        ({"kernel": 5}, r"kernel \(5, 5\).*does not fit the input \(4, 4\)"),
        ({"kernel": 7, "stride": 2, "ceil_mode": True}, "leaves no window"),
        ({"kernel": 0}, "kernel must be from 1"),
        ({"kernel": 2.0}, "kernel must be an integer"),
        ({"kernel": (2, 2, 2)}, "3 entries for 2 spatial axes"),
        ({"stride": 0}, "stride must be from 1"),
        ({"padding": -1}, "cannot be negative"),
        ({"padding": "full"}, "'same', 'valid' or numbers"),
        ({"channel_axis": 2}, "channel_axis must be"),
        ({"kernel": 1}, r"out has shape \(1, 1, 2, 2\), and this call gives \(1, 1, 4, 4\)"),
    ],
)
def test_bad_input_is_refused_with_nothing_written(keywords, message):
    out = np.full((1, 1, 2, 2), 7.0)
    with pytest.raises(pdkit.InvalidArgument, match=message):
        pdkit.max_pool(**{"x": np.ones((1, 1, 4, 4)), "kernel": 2, "out": out} | keywords)
    assert (out == 7).all()


def test_a_registered_subclass_is_chosen_and_ends_in_the_epilogue():
    class Pairs(pdkit.Pooling):
        supports = frozenset({"post_ops"})

        def configure(self):
            self.require((self.mode, self.kernel, self.stride) == ("max", (2,), (2,)), "only pairs")

        def execute(self, ctx):
            ctx.finish(np.maximum(ctx["src"][..., ::2], ctx["src"][..., 1::2]) + 100)

    with registered(Pairs):
        assert_same(pdkit.max_pool(line(1, 2, 4, 3), 2, post_ops=[pdkit.Eltwise("linear", 2, 0)]), line(204, 208))
        assert_same(pdkit.avg_pool(line(1, 2, 4, 3), 2), line(1.5, 3.5))


def test_a_descriptor_pickles():
    pooling = pdkit.Pooling.create(src=pdkit.MemoryDesc((1, 1, 4), "f4"), mode="avg", kernel=2)
    assert_same(pickle.loads(pickle.dumps(pooling))(src=line(1, 2, 4, 3)), line(1.5, 3.5))
    with pytest.raises(pdkit.InvalidArgument, match="mode must be 'max' or 'avg'"):
        pdkit.Pooling.create(src=pooling.src, mode="min", kernel=2)
