"""Inputs that broke other convolution libraries."""

import numpy as np
import pytest

import pdkit
from pdkit import Attributes, Eltwise, MemoryDesc, ZeroPoint
from tests.support import (
    BFLOAT16,
    REFERENCES,
    assert_close,
    assert_same,
    in_layout,
    poisoned,
    reference_conv,
    small_integers,
)

pytestmark = pytest.mark.usefixtures("isa")
both_layouts = pytest.mark.parametrize("last", [False, True], ids=["first", "last"])


@both_layouts
@pytest.mark.parametrize(("channels", "wanted"), [(16, 518160), (521, 16872585)])
def test_sums_neither_saturate_in_16_bits_nor_round_in_float32(last, channels, wanted):
    x = in_layout(np.full((1, channels, 5, 9), 255, np.uint8), last)
    for outputs in (1, 20):
        got = pdkit.conv(x, np.full((outputs, channels, 1, 1), 127, np.int8))
        assert_same(got, np.full((1, outputs, 5, 9), wanted, np.int32))


@both_layouts
def test_signed_source(last):
    got = pdkit.conv(in_layout(np.ones((1, 3, 64, 64), np.int8), last), np.ones((8, 3, 5, 5), np.int8))
    assert_same(got, np.full((1, 8, 60, 60), 75, np.int32))


def test_weight_zero_points():
    x, w = np.full((1, 1, 3, 3), 130, np.uint8), np.full((2, 1, 2, 2), 100, np.uint8)
    scales, zero_points = {"src": 0.05, "weights": 0.02, "dst": 0.1}, {"src": 128, "weights": [5, 90], "dst": 128}
    got = pdkit.conv(x, w, scales=scales, zero_points=zero_points)
    assert_same(got, np.uint8([136, 129]).repeat(4).reshape(1, 2, 2, 2))


def test_multiplier_above_one():
    x, w = np.int8([[[-128, -100, -1, 0, 10, 100, 127]]]), np.ones((1, 1, 1), np.int8)
    got = pdkit.conv(x, w, scales={"src": 0.052, "weights": 2.39, "dst": 0.112})
    assert_same(got, np.int8([[[-128, -111, -1, 0, 11, 111, 127]]]))


@both_layouts
def test_uneven_padding_stands_for_real_zero(last):
    rng = np.random.default_rng(0)
    x, w = in_layout(small_integers(rng, (1, 2, 16), np.int8), last), small_integers(rng, (3, 2, 4), np.int8)
    wanted = reference_conv(np.pad(x + 37.0, ((0, 0), (0, 0), (1, 2))), w).astype(np.int32)
    assert_same(pdkit.conv(x, w, padding="same", zero_points={"src": -37}), wanted)


@both_layouts
def test_a_stride_that_does_not_tile_leaves_zeros(last):
    g, w = in_layout(np.ones((1, 3, 10, 10), np.float32), last), np.ones((3, 9, 5, 5), np.float32)
    out = poisoned((1, 9, 32, 32), np.float32, last)
    pdkit.conv_backward_data(g, w, out.shape, stride=3, padding=1, out=out)
    windows = np.float32([sum(0 <= place + 1 - 3 * o < 5 for o in range(10)) for place in range(32)])
    assert windows[31] == 0
    assert_same(out, np.broadcast_to(3 * np.outer(windows, windows), out.shape))


def test_tiny_bfloat16():
    ones = np.ones((1, 1, 2, 2), BFLOAT16)
    assert_same(pdkit.conv(ones, ones), np.full((1, 1, 1, 1), 4, BFLOAT16))


@both_layouts
def test_negative_padding(last):
    x = in_layout(np.random.default_rng(0).standard_normal((1, 8, 15, 6), np.float32), last)
    got = pdkit.conv(x, np.eye(8, dtype=np.float32)[..., None, None], padding=(0, (-5, 1)))
    assert_same(got, np.stack([x[..., -1], np.zeros_like(x[..., -1])], -1))


@pytest.mark.parametrize(
    ("size", "options"), [(2, {}), (2, {"stride": 2}), (3, {"stride": 0}), (3, {"groups": 0})], ids=str
)
def test_impossible_geometry(size, options):
    with pytest.raises(pdkit.InvalidArgument):
        pdkit.conv(np.ones((1, 1, size, size)), np.ones((1, 1, 3, 3)), **options)


def test_weights_that_are_a_strided_view():
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((1, 4, 9, 9), np.float32), rng.standard_normal((5, 4, 6, 6), np.float32)[..., ::2, ::2]
    assert_same(pdkit.conv(x, w), pdkit.conv(x, w.copy()))
    assert_close(pdkit.Conv(w)(x), reference_conv(x, w.copy()), 5e-5)


@both_layouts
@pytest.mark.parametrize(("outputs", "groups"), [(1, 1), (20, 1), (20, 20)])
def test_relu_keeps_nan(last, outputs, groups):
    x = in_layout(np.tile(np.float32([np.nan, 1.5, -3, np.inf]), (1, groups, 1)), last)
    got = pdkit.conv(x, np.ones((outputs, 1, 1), np.float32), groups=groups, post_ops=[Eltwise("relu")])
    assert_same(got, np.tile(np.float32([np.nan, 1.5, 0, np.inf]), (1, outputs, 1)))


@both_layouts
@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16], ids=["float32", "bfloat16"])
@pytest.mark.parametrize(("inputs", "outputs", "groups"), [(1, 1, 1), (3, 20, 1), (17, 33, 1), (20, 20, 20), (9, 6, 3)])
def test_nan_reaches_only_the_windows_that_hold_it(last, dtype, inputs, outputs, groups):
    x, w = np.ones((2, inputs, 9, 21), dtype), np.ones((outputs, inputs // groups, 3, 3), dtype)
    g = np.ones((2, outputs, 9, 21), dtype)
    x[0, 0, 4, 7] = x[0, -1, 8, 20] = g[0, 0, 4, 7] = np.nan
    x, g, options = in_layout(x, last), in_layout(g, last), {"padding": 1, "groups": groups}
    _, data_reference, weights_reference = REFERENCES.values()
    for run, reference in (
        (lambda **how: pdkit.conv(x, w, **how, **options), REFERENCES[pdkit.ConvolutionForward]),
        (lambda **how: pdkit.conv_backward_data(g, w, x.shape, **how, **options), data_reference),
        (
            lambda **how: pdkit.conv_backward_weights(x, np.ones_like(g), w.shape, **how, **options)[0],
            weights_reference,
        ),
    ):
        np.testing.assert_array_equal(np.isnan(run()), np.isnan(run(implementation=reference)))


def test_empty_batch():
    x, w = np.ones((0, 5, 6, 8), np.float32), np.ones((3, 5, 5, 6), np.float32)
    g = pdkit.conv(x, w)
    assert g.shape == (0, 3, 2, 3)
    assert pdkit.conv_backward_data(g, w, x.shape).shape == x.shape
    gradient = pdkit.ConvolutionBackwardWeights.create(
        src=MemoryDesc.of(x), diff_dst=MemoryDesc.of(g), diff_weights=MemoryDesc.of(w), diff_bias=MemoryDesc((3,), "f4")
    )
    written = gradient(src=x, diff_dst=g, diff_weights=poisoned(w.shape, "f4"), diff_bias=poisoned(3, "f4"))
    for diff_w, diff_bias in (written, pdkit.conv_backward_weights(x, g, w.shape)):
        assert_same(diff_w, np.zeros_like(w))
        assert_same(diff_bias, np.zeros(3, np.float32))


@both_layouts
@pytest.mark.parametrize(
    ("x_shape", "w_shape"),
    [
        ((2, 4, 8, 6), (3, 4, 3, 3)),
        ((5, 300, 3, 3), (70, 300, 1, 1)),
        ((9, 24, 1, 2), (3, 24, 1, 1)),
        ((3, 130, 7, 7), (40, 130, 3, 3)),
        ((3, 32, 9, 9), (32, 1, 3, 3)),
    ],
    ids=str,
)
def test_the_same_bits_alone_or_in_a_batch(last, x_shape, w_shape):
    rng = np.random.default_rng(0)
    x, w = in_layout(rng.standard_normal(x_shape, np.float32), last), rng.standard_normal(w_shape, np.float32)
    bias, options = rng.standard_normal(len(w), np.float32), {"algorithm": "direct", "groups": x.shape[1] // w.shape[1]}
    alone = np.stack([pdkit.conv(image, w, bias, **options) for image in x])
    assert_same(pdkit.conv(x, w, bias, **options), alone)


def test_subnormal_weights_are_not_flushed():
    # Multiples of the smallest subnormal add exactly, so the sums can be had from integers.
    rng, unit = np.random.default_rng(0), 2.0**-149
    x, multiples = small_integers(rng, (1, 64, 1000, 15)), rng.integers(600, 800, (2, 64))
    got = pdkit.conv(x, (multiples * unit).astype(np.float32)[..., None, None])
    assert_same(got, (np.einsum("nihw,oi->nohw", x, multiples) * unit).astype(np.float32))


@both_layouts
@pytest.mark.parametrize(
    ("dtype", "w_shape", "options"),
    [
        (np.int8, (32, 32, 3, 3), {}),
        (np.int8, (32, 1, 3, 3), {"groups": 32, "dilation": 2}),
        (np.int8, (64, 1, 3, 3), {"groups": 32}),
        (np.uint8, (32, 32, 3, 3), {"attr": Attributes(zero_points={"weights": ZeroPoint(per_channel=True)})}),
        (BFLOAT16, (32, 32, 3, 3), {}),
        (BFLOAT16, (32, 1, 3, 3), {"groups": 32}),
    ],
)
def test_no_silent_slow_path(last, dtype, w_shape, options):
    src = MemoryDesc.of(in_layout(np.empty((1, 32, 14, 14), dtype), last))
    chosen = pdkit.ConvolutionForward.create(src=src, weights=MemoryDesc(w_shape, dtype), **options)
    assert type(chosen).__module__.startswith("pdkit.cpu.")
