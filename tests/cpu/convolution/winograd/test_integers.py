"""Winograd on 8-bit integers gives the direct algorithm's bits."""

import numpy as np
import pytest

import pdkit
from pdkit import Eltwise, MemoryDesc
from tests.cpu.convolution.winograd.schemes import each_scheme
from tests.support import assert_same, in_layout


def assert_as_direct(function, *arrays, **options):
    assert_same(function(*arrays, algorithm="winograd", **options), function(*arrays, algorithm="direct", **options))


@pytest.mark.parametrize(
    ("kernel", "stride"), [((3, 3), 1), ((5, 5), 1), ((4, 4), 2), ((3, 3), 2), ((9,), 1), ((3, 3, 3), 1)], ids=str
)
def test_extremes_of_every_sign_in_every_scheme(isa, monkeypatch, kernel, stride):
    """Random signs soon meet the patterns that take a transformed value to its bound."""
    rng, rank = np.random.default_rng(0), len(kernel)
    x = rng.choice(np.uint8([0, 255]), (1, 66, *[(0, 200, 30, 10)[rank]] * rank))
    w = rng.choice(np.int8([-128, 127]), (20, 66, *kernel))
    x[:, :, :8], w[:4] = 255, 127  # and these take a sum to its own
    for _ in each_scheme(monkeypatch):
        assert_as_direct(pdkit.conv, x, w, stride=stride, padding=1, zero_points={"src": 0, "weights": -128})


@pytest.mark.parametrize("channels", [114, 115, 116, 117, 1001])
def test_sums_around_and_far_past_the_bound_of_one_part(isa, channels):
    x, w = np.full((1, channels, 30, 30), 255, np.uint8), np.full((16, channels, 3, 3), -127, np.int8)
    assert (pdkit.conv(x, w, algorithm="winograd") == -255 * 127 * 9 * channels).all()


@pytest.mark.parametrize("last", [False, True], ids=["first", "last"])
@pytest.mark.parametrize("post_ops", [[], [Eltwise("relu")], [Eltwise("abs")]], ids=["plain", "relu", "abs"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.float32])
def test_quantized_layers(isa, dtype, post_ops, last):
    rng = np.random.default_rng(0)
    x = in_layout(rng.integers(-128, 128, (2, 33, 17, 22), np.int8), last)
    w, bias = rng.integers(-128, 128, (80, 33, 3, 3), np.int8), rng.integers(-9999, 9999, 80, np.int32)
    options = {"scales": {"src": 0.02, "weights": rng.uniform(0.01, 0.02, 80), "dst": 0.7}, "dtype": dtype}
    options["zero_points"] = {"src": rng.integers(-128, 128, 33)} | ({} if dtype == np.float32 else {"dst": 9})
    assert_as_direct(pdkit.conv, x, w, bias, padding=1, post_ops=post_ops, **options)
    assert_as_direct(pdkit.conv_transpose, x, w.swapaxes(0, 1), bias, stride=2, post_ops=post_ops, **options)


def test_auto_takes_it_for_a_large_layer(isa):
    src, weights = MemoryDesc((1, 128, 64, 64), np.uint8), MemoryDesc((128, 128, 3, 3), np.int8)
    assert pdkit.ConvolutionForward.create(src=src, weights=weights, reuses_weights=True).algorithm == "winograd"
