"""Blocking that only large problems reach, reached on small ones by shrinking the limits."""

import numpy as np
import pytest

import pdkit
from pdkit.cpu.convolution import depthwise, direct, fused, planar
from pdkit.cpu.convolution import weight_gradient as gradient
from pdkit.cpu.convolution.winograd import costs as winograd_costs
from pdkit.cpu.convolution.winograd import gradient as winograd_gradient
from pdkit.cpu.convolution.winograd import implementation as winograd
from pdkit.cpu.engine import blocking
from tests.fuzz import convolution as fuzz
from tests.support import assert_close, assert_same, in_layout, reference_conv, small_integers, using_threads

MODULES = blocking, depthwise, direct, fused, gradient, planar, winograd, winograd_costs, winograd_gradient
# Several boxes along each axis, chunks, strips, bands, blocks, splits and rounds, and prefetching everywhere.
SMALL_LIMITS = {
    "BAND_BYTES": 6 << 10,
    "BLOCK_BYTES": 8 << 10,
    "BLOCK_CHANNELS": 24,
    "BUFFER_BYTES": 2 << 10,
    "CACHED_BYTES": 4 << 10,
    "CHUNK_BYTES": 1 << 10,
    "FEWEST_TILES": 2,
    "JOB_WORK": 200,
    "LISTED_TAPS": 32,
    "LONGEST_JOB": 2000,
    "MOST_TILES": 5,
    "PANEL_BYTES": 2 << 10,
    "SPLIT_PIXELS": 4,
    "SPLIT_TILES": 2,
    "STAGED_CHANNELS": 16,
    "STREAMED_BYTES": 0,
    "STRIP_BYTES": 512,
    "STRIP_PIXELS": 14,
    "SUMS_BYTES": 1 << 10,
    "WORK_PER_THREAD": 10,
}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    for name, value in SMALL_LIMITS.items():
        users = [module for module in MODULES if hasattr(module, name)]
        assert users, f"{name} is no longer a limit"
        for module in users:
            monkeypatch.setattr(module, name, value)


def test_random_problems_equal_the_reference():
    for seed in range(50_000, 50_200):
        fuzz.check(seed)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize(("taps", "stride", "padding"), [(3, 1, 1), (3, 2, 1), (5, 1, 7), (2, 3, 0), (9, 2, 4)])
@pytest.mark.parametrize(("channels", "sizes"), [(200, (23, 9)), (70, (9, 450))], ids=["chunks", "wide"])
def test_fused_bands_equal_the_reference(channels, sizes, taps, stride, padding, dtype):
    rng = np.random.default_rng(0)
    x, w, filters = (
        small_integers(rng, shape, dtype) for shape in ((2, 3, *sizes), (channels, 3, 1, 1), (channels, 1, taps, taps))
    )
    scales = {"src": 200.0} if dtype == np.int8 else None
    entry = pdkit.Depthwise(filters, stride=stride, padding=padding, scales=scales)
    wanted = reference_conv(x, w, post_ops=[entry], dtype=np.float32)
    for threads, last in ((1, True), (3, False)):
        with using_threads(threads):
            got = pdkit.conv(
                in_layout(x, last), w, post_ops=[entry], dtype=np.float32, implementation=fused.FusedDepthwiseForward
            )
        assert_same(got, wanted)


@pytest.mark.parametrize("last", [False, True], ids=["first", "last"])
@pytest.mark.parametrize("groups", [1, 2])
def test_winograd_boxes_along_the_width_keep_a_nan_to_its_windows(groups, last):
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (2, 16 * groups, 9, 75)), small_integers(rng, (70 * groups, 16, 3, 3))
    x[1, 3, 4, ::19] = np.nan
    with using_threads(3):
        got = pdkit.conv(in_layout(x, last), w, padding=1, groups=groups, algorithm="winograd")
    assert_close(got, reference_conv(x, w, padding=1, groups=groups), 5e-5)
