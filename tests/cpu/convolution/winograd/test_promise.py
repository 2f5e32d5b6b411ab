"""Under ``algorithm="auto"``, an output's error is bounded by the data in its own window."""

import numpy as np
import pytest

import pdkit
from pdkit.cpu.convolution.winograd.gradient import WinogradBackwardWeights
from pdkit.cpu.convolution.winograd.implementation import WinogradBackwardData, WinogradForward
from pdkit.testing import Case, check_implementation
from tests.cpu.convolution.winograd.schemes import each_scheme
from tests.support import assert_same

algorithms = pytest.mark.parametrize("algorithm", ["auto", "winograd"])


@algorithms
def test_an_impulse_leaves_the_other_windows_at_zero(isa, algorithm):
    x, w = np.zeros((1, 8, 32, 32), np.float32), np.ones((8, 8, 3, 3), np.float32)
    x[0, 0, 5, 5] = 1
    y = pdkit.conv(x, w, algorithm=algorithm)
    assert np.allclose(y[..., 3:6, 3:6], 1, atol=1e-5)
    y[..., 3:6, 3:6] = 0
    assert not y.any()


@algorithms
def test_a_no_data_value_spoils_only_its_windows(isa, algorithm):
    x, w = np.ones((1, 16, 64, 64), np.float32), np.ones((16, 16, 3, 3), np.float32)
    x[0, 3, 21, 30] = 1e30
    y = pdkit.conv(x, w, algorithm=algorithm)
    assert np.allclose(y[..., 19:22, 28:31], 1e30)
    y[..., 19:22, 28:31] = 144
    assert np.allclose(y, 144, rtol=1e-5)


@pytest.mark.parametrize("value", [1e30, np.nan])
@pytest.mark.parametrize(("taps", "stride"), [(3, 2), (9, 2), (11, 2), (11, 3), (11, 4), (13, 3), (15, 2), (31, 3)])
def test_an_outlier_at_every_place_where_strands_differ_in_length(monkeypatch, taps, stride, value):
    width = taps + 12 * stride
    x, w = np.ones((width, 8, width), np.float32), np.random.default_rng(0).random((8, 8, taps), np.float32)
    x[np.arange(width), 0, np.arange(width)] = value
    wanted = pdkit.conv(x, w, stride=stride, algorithm="direct")
    for _ in each_scheme(monkeypatch):
        np.testing.assert_allclose(pdkit.conv(x, w, stride=stride, algorithm="winograd"), wanted, rtol=1e-4)


@pytest.mark.parametrize("dtype", [np.int64, np.int16, np.bool_, np.int8])
def test_integers_give_exact_sums(dtype):
    x, w = np.ones((1, 32, 32, 32), dtype), np.ones((32, 32, 3, 3), dtype)
    assert (pdkit.conv(x, w) == 288).all()
    assert (pdkit.conv_transpose(x, w)[..., 2:-2, 2:-2] == 288).all()
    assert (pdkit.conv_backward_weights(x, x[..., 2:, 2:], w.shape)[0] == 900).all()


@pytest.mark.parametrize("call", ["sparse", "spiky", "wide"])
@pytest.mark.parametrize(
    ("direction", "implementation"),
    [
        ("forward", WinogradForward),
        ("backward_data", WinogradBackwardData),
        ("backward_weights", WinogradBackwardWeights),
    ],
)
def test_uneven_data_in_every_geometry(direction, implementation, call):
    geometries = [
        {"src": (2, 20, 21, 30), "weights": (18, 10, 3, 3), "groups": 2, "padding": 1},
        {"src": (1, 16, 30, 33), "weights": (16, 16, 5, 4), "stride": 2, "padding": 3, "channels_last": (True, True)},
        {"src": (1, 9, 300), "weights": (8, 9, 11), "dilation": 3, "bias": "float32"},
        {"src": (1, 16, 9, 10, 11), "weights": (3, 16, 3, 3, 3), "padding": 1, "channels_last": (True, False)},
    ]
    cases = [Case(direction, algorithm="winograd", call=call, **geometry) for geometry in geometries]
    assert len(check_implementation(implementation, cases).passed) >= 3


@pytest.mark.parametrize(("kernel", "channels"), [((3,), 8), ((5,), 400), ((3, 3), 256), ((5, 5), 64), ((3, 3, 3), 16)])
def test_quiet_windows_beside_loud_pixels_at_every_ratio(monkeypatch, kernel, channels):
    """Channels that are all alike let rounding errors add up, and some ratio lies just inside the guard's limit."""
    rng, rank = np.random.default_rng(0), len(kernel)
    sizes, ratios = [(0, 400, 26, 10)[rank]] * rank, np.float32(2.0 ** np.arange(3, 11, 0.5))
    is_quiet = np.zeros((len(ratios), 1, *sizes), bool)
    for image in is_quiet:
        for _ in range(6):
            corner = [rng.integers(size - taps + 1) for size, taps in zip(sizes, kernel, strict=True)]
            image[0][tuple(slice(at, at + taps) for at, taps in zip(corner, kernel, strict=True))] = True
    signs = rng.choice([-1, 1], is_quiet.shape) * rng.uniform(0.9, 1, is_quiet.shape)
    x = np.where(is_quiet, 1, signs * ratios.reshape(-1, *[1] * (rank + 1))).astype(np.float32).repeat(channels, 1)
    w = np.float32(rng.standard_normal((16, 1, *kernel)) ** 3).repeat(channels, 1)
    quiet = pdkit.conv(is_quiet.astype(np.int8), np.ones((1, 1, *kernel), np.int8))[:, 0] == np.prod(kernel)
    wanted, filters = (each.reshape(16, -1).sum(1, np.float64) for each in (w, np.abs(w)))
    for _ in each_scheme(monkeypatch):
        got = np.moveaxis(pdkit.conv(x, w, algorithm="winograd"), 1, -1)[quiet]
        assert (np.abs(got - wanted) / filters).max() < 1e-3


@pytest.mark.parametrize("value", [1e30, np.inf, np.nan])
@pytest.mark.parametrize("pixel", [(0, 0), (19, 7), (9, 9)], ids=["corner", "edge", "middle"])
def test_a_weight_gradient_keeps_an_outlier_to_the_taps_that_read_it(isa, pixel, value):
    rng = np.random.default_rng(0)
    x, diff = (rng.standard_normal((2, 20, 20, 20), np.float32) for _ in range(2))
    x[1, 17][pixel] = value
    got, wanted = (
        pdkit.conv_backward_weights(x, diff, (20, 20, 3, 3), padding=1, algorithm=algorithm)[0]
        for algorithm in ("winograd", "direct")
    )
    is_ordinary = np.abs(wanted) < 1e10
    assert np.abs(got[is_ordinary] - wanted[is_ordinary]).max() < 2e-3
    assert_same(np.isfinite(got), np.isfinite(wanted))
