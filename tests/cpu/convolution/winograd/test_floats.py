"""Winograd's error, its treatment of NaN and infinity, and when it is chosen."""

import numpy as np
import pytest

import pdkit
from pdkit import Binary, Eltwise, MemoryDesc, Sum
from pdkit._native import table
from tests.cpu.convolution.winograd.schemes import each_scheme
from tests.support import (
    BFLOAT16,
    REFERENCES,
    assert_close,
    in_layout,
    poisoned,
    reference_conv,
    small_integers,
    using_isa,
)

TOLERANCE = 2e-5
directions = pytest.mark.parametrize("forward", [True, False], ids=["forward", "transposed"])


def convolve(forward, x, w, reference=False, **options):
    """``w`` is (result channels, source channels, ...) in either direction."""
    base = pdkit.ConvolutionForward if forward else pdkit.ConvolutionBackwardData
    options.update(implementation=REFERENCES[base] if reference else None, padding=1)
    return pdkit.conv(x, w, **options) if forward else pdkit.conv_transpose(x, w.swapaxes(0, 1), **options)


@directions
@pytest.mark.parametrize(
    ("x_shape", "outputs"),
    [((1, 512, 32, 32), 16), ((1, 512, 7, 7), 32), ((2, 3, 30, 41), 17), ((2, 64, 203), 65), ((1, 24, 4, 13, 14), 20)],
    ids=str,
)
def test_error_on_normal_data(record_property, forward, x_shape, outputs):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(x_shape, np.float32)
    w = rng.standard_normal((outputs, x_shape[1], *[3] * (x.ndim - 2)), np.float32)
    wanted, errors = convolve(forward, x.astype(np.float64), w, reference=True), []
    for isa in table.SUPPORTED:
        with using_isa(isa):
            got = convolve(forward, x, w, algorithm="winograd")
            errors.append(np.abs(got - wanted).max() / np.abs(wanted).max())
            assert_close(convolve(forward, x.astype(np.float64), w, algorithm="winograd"), wanted, 1e-13)
    record_property("worst_error", max(errors))
    assert np.max(errors) <= TOLERANCE


@pytest.mark.parametrize("algorithm", ["auto", "winograd"])
def test_backward_data_into_an_empty_image(algorithm):
    diff_dst, w = np.ones((1, 16, 6, 2), np.float32), np.ones((16, 16, 3, 3), np.float32)
    assert pdkit.conv_backward_data(diff_dst, w, (1, 16, 4, 0), padding=2, algorithm=algorithm).shape == (1, 16, 4, 0)


@directions
def test_every_remainder_of_a_tile(isa, forward):
    rng = np.random.default_rng(0)
    for height, width in [(1, 1), (2, 3), (4, 5), (15, 16), (16, 17), (17, 18), (18, 15)]:
        last = bool(rng.integers(2))
        x, w = (
            in_layout(small_integers(rng, (2, height + 1, height, width)), last),
            small_integers(rng, (width, height + 1, 3, 3)),
        )
        options = {"bias": small_integers(rng, width), "post_ops": [Binary("add", x[:, :1]), Eltwise("relu", 0.5)]}
        wanted = convolve(forward, x, w, reference=True, **options)
        got = convolve(forward, x, w, algorithm="winograd", out=poisoned(wanted.shape, np.float32, last), **options)
        assert_close(got, wanted, TOLERANCE)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 2**-10), (BFLOAT16, 2**-7)], ids=["float16", "bfloat16"])
def test_half_types_round_only_once(isa, dtype, tolerance):
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((1, 32, 17, 18)).astype(dtype), rng.standard_normal((48, 16, 3, 3)).astype(dtype)
    for stored, allowed in ((dtype, tolerance), (np.float32, TOLERANCE)):
        options = {"groups": 2, "dtype": stored}
        assert_close(pdkit.conv(x, w, algorithm="winograd", **options), reference_conv(x, w, **options), allowed)


@directions
@pytest.mark.parametrize("sizes", [(70,), (5, 6), (21, 22), (3, 10, 13)], ids=str)
@pytest.mark.parametrize("chain", [[], [Sum()], [Sum(0.5), Eltwise("clip", -20, 20)]], ids=["plain", "sum", "sum_clip"])
def test_nan_and_infinity_land_where_direct_puts_them(isa, forward, sizes, chain):
    rng = np.random.default_rng(0)
    x, w = (
        rng.standard_normal((3, 17, *sizes), np.float32),
        rng.standard_normal((35, 17, *[3] * len(sizes)), np.float32),
    )
    old = rng.standard_normal((3, 35, *sizes), np.float32)
    x[0].flat[[0, -1]], x[1].flat[x[1].size // 2], old[2].flat[[5, -9]] = (np.inf, -np.inf), np.nan, (np.nan, np.inf)
    for last in (False, True):
        direct, winograd = (
            convolve(
                forward, in_layout(x, last), w, algorithm=algorithm, post_ops=chain, out=in_layout(old.copy(), last)
            )
            for algorithm in ("direct", "winograd")
        )
        assert 0 < np.isnan(direct).mean() < 0.5
        assert_close(winograd, direct, 10 * TOLERANCE if len(chain) == 2 else TOLERANCE)


def test_values_that_overflow_only_in_the_transforms(isa):
    rng = np.random.default_rng(0)
    x, w = 1e38 * small_integers(rng, (1, 16, 20, 20)), 1e-10 * small_integers(rng, (16, 16, 3, 3))
    assert_close(pdkit.conv(x, w, algorithm="winograd"), reference_conv(x, w), TOLERANCE)


def test_a_non_finite_weight_spoils_only_its_own_channel(isa):
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((1, 16, 20, 20), np.float32), rng.standard_normal((35, 16, 3, 3), np.float32)
    w[3, 2, 0, 0], w[34, 15, 2, 1] = np.inf, np.nan
    assert_close(pdkit.conv(x, w, algorithm="winograd"), pdkit.conv(x, w, algorithm="direct"), TOLERANCE)


def create(dtype=np.float32, taps=3, **options):
    src, weights = MemoryDesc((1, 128, 128, 128), dtype), MemoryDesc((128, 128, taps, taps), dtype)
    return pdkit.ConvolutionForward.create(src=src, weights=weights, **options)


def test_auto_takes_winograd_for_a_large_dense_layer_and_direct_never_does(isa):
    chosen = [create(algorithm=algorithm).algorithm for algorithm in ("auto", "direct", "winograd")]
    assert chosen == ["winograd", "direct", "winograd"]


@pytest.mark.parametrize("options", [{"dilation": 2}, {"taps": 5}, {"taps": 4, "stride": 2}], ids=str)
def test_auto_takes_winograd_beyond_3_by_3(options):
    assert create(reuses_weights=True, **options).algorithm == "winograd"


@pytest.mark.parametrize("options", [{"stride": 3}, {"taps": 1}, {"taps": 33}], ids=str)
def test_insisting_on_winograd_where_it_does_not_apply_is_an_error(options):
    assert create(**options).algorithm != "winograd"
    with pytest.raises(pdkit.Unimplemented):
        create(algorithm="winograd", **options)


@directions
@pytest.mark.parametrize(
    ("kernel", "stride", "dilation"),
    [((3, 3), 1, 1), ((5, 5), 1, 1), ((4, 4), 2, 1), ((3, 3), 2, 3), ((7, 1), 1, 1), ((11,), 3, 2), ((3, 3, 3), 1, 1)],
    ids=str,
)
def test_every_scheme_keeps_the_usual_error(monkeypatch, forward, kernel, stride, dilation):
    rng = np.random.default_rng(0)
    x = np.maximum(rng.standard_normal((1, 96, *[(0, 90, 23, 9)[len(kernel)]] * len(kernel)), np.float32), 0)
    w = rng.standard_normal((16, 96, *kernel), np.float32)
    geometry = {"stride": stride, "dilation": dilation}
    wanted = convolve(forward, x.astype(np.float64), w, algorithm="direct", **geometry)
    for _ in each_scheme(monkeypatch):
        assert_close(convolve(forward, x, w, algorithm="winograd", **geometry), wanted, TOLERANCE)


def test_a_layer_along_one_axis_packs_one_scheme_for_every_length():
    problem = {"weights": pdkit.MemoryDesc((384, 192, 5), "f4"), "algorithm": "winograd", "reuses_weights": True}
    sources = [pdkit.MemoryDesc((1, 192, length), "f4") for length in (*range(6, 200, 7), 5000)]
    assert len({pdkit.ConvolutionForward.create(src=src, **problem).pack_key for src in sources}) == 1
