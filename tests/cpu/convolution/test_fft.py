"""The FFT: its geometry, the promise that an output's error follows its own window, and when it is chosen."""

import numpy as np
import pytest

import pdkit
from pdkit import Binary, Eltwise, MemoryDesc, Sum
from tests.guarded import guarded
from tests.support import REFERENCES, assert_close, assert_same, in_layout, poisoned, using_threads

directions = pytest.mark.parametrize("forward", [True, False], ids=["forward", "transposed"])


def convolve(forward, x, w, reference=False, **options):
    """With one group, ``w`` is (result channels, source channels, ...) in either direction."""
    base = pdkit.ConvolutionForward if forward else pdkit.ConvolutionBackwardData
    options.update({"implementation": REFERENCES[base]} if reference else {"algorithm": "fft"})
    return pdkit.conv(x, w, **options) if forward else pdkit.conv_transpose(x, w.swapaxes(0, 1), **options)


def real_of(build):
    return np.float64 if build.arithmetic == "f64" else np.float32


def test_random_geometries(float_build):
    rng, real = np.random.default_rng(0), real_of(float_build)
    for _ in range(40):
        rank, forward = rng.integers(1, 4), rng.integers(2)
        groups, inputs, outputs = rng.integers(1, 4, 3).tolist()
        kernel, stride, dilation = (rng.integers(1, top, rank) for top in ([40, 8, 4][rank - 1], 4, 3))
        sizes = (kernel - 1) * dilation + rng.integers(5, [900, 50, 14][rank - 1], rank)
        x = guarded(in_layout(rng.standard_normal((2, groups * inputs, *sizes), real), rng.integers(2)), True)
        w = rng.standard_normal(
            (groups * outputs, inputs, *kernel) if forward else (x.shape[1], outputs, *kernel), real
        )
        padding = rng.integers(-2, 3, (rank, 2)).tolist()
        options = {"stride": stride.tolist(), "dilation": dilation.tolist(), "padding": padding, "groups": groups}
        w = w if forward else w.swapaxes(0, 1)
        wanted = convolve(forward, x, w, reference=True, **options)
        out = guarded(poisoned(wanted.shape, real, rng.integers(2)), True)
        assert_close(convolve(forward, x, w, out=out, **options), wanted, 20 * np.finfo(real).eps)


def test_every_depth_of_transform(float_build):
    rng, real = np.random.default_rng(0), real_of(float_build)
    for taps in (3 * 2**power for power in range(15)):
        x, w = rng.standard_normal(taps + 40, real), rng.standard_normal(taps, real)
        wanted = np.correlate(x.astype(float), w.astype(float))
        assert_close(convolve(True, x[None], w[None, None])[0], wanted, 20 * np.finfo(real).eps)


def assert_keeps_promise(forward, x, w, **options):
    """Each error is within a share of the largest value in its window, times the magnitude of the filter."""
    got, wide = convolve(forward, x, w, **options), x.astype(np.float64)
    wanted = convolve(forward, wide, w, reference=True, **options)
    is_finite = np.isfinite(wanted)
    assert_same(got[~is_finite].astype(np.float64), wanted[~is_finite])

    # Filters of one tap each show what every window holds.
    sizes, taps = np.nan_to_num(np.abs(wide), posinf=0).max(1, keepdims=True), w[0, 0].size
    picks = np.eye(taps).reshape(taps, 1, *w.shape[2:])
    largest = convolve(forward, sizes, picks, reference=True, **options).max(1, keepdims=True)
    magnitudes = np.abs(w.astype(np.float64)).sum(tuple(range(1, w.ndim))).reshape(-1, *[1] * (w.ndim - 2))
    allowed = largest * magnitudes * (1e-3 if x.dtype == np.float32 else 1e-9)
    assert (np.abs(got[is_finite] - wanted[is_finite]) <= allowed[is_finite]).all()
    return got


@directions
@pytest.mark.parametrize(
    ("sizes", "kernel", "options"),
    [((1500,), (21,), {}), ((40, 50), (4, 5), {"padding": 3}), ((30, 33), (3, 4), {"stride": 2, "dilation": (2, 3)})],
    ids=["line", "image", "strided"],
)
def test_wild_data_spoils_only_its_own_windows(float_build, forward, sizes, kernel, options):
    rng, real = np.random.default_rng(1), real_of(float_build)
    x, w = rng.standard_normal((1, 2, *sizes), real), rng.standard_normal((3, 2, *kernel), real) / 100
    w[0, 0].flat[1] = 0
    by_pixel, huge = x.reshape(2, -1), np.finfo(real).max
    by_pixel[:, 100:450] = 0
    by_pixel[:, 600:900] *= np.logspace(0, np.log10(np.finfo(real).tiny) + 8, 300).astype(real)
    by_pixel[0, [5, 50, 60, 500, 550, 950, 970]] = np.nan, np.inf, -np.inf, 1e30, -huge, np.inf, np.nan
    got = assert_keeps_promise(forward, x, w, **options)
    assert np.isnan(got).any()
    assert np.isinf(got).any()
    assert (got == 0).any()


@pytest.mark.parametrize("gap", [2.0**power for power in range(5, 21)])
def test_quiet_data_beside_loud_noise(float_build, gap):
    """The worst case: noise as large as a grade allows, through a filter whose error does not average out."""
    x = np.random.default_rng(0).choice([-1.99, 1.99], (1, 1, 6000)).astype(real_of(float_build))
    x[..., 3000:3040] /= 1.99 * gap
    assert_keeps_promise(True, x, np.eye(1, 16, 3, x.dtype)[None])


@pytest.mark.parametrize(("data", "weights"), [(1e36, 1e-3), (1e-36, 1e30), (1e-3, 1e37), (1e30, 1e-38)])
def test_magnitudes_at_the_ends_of_the_range(data, weights):
    rng = np.random.default_rng(0)
    x, w = rng.random((1, 3000), np.float32) * data, rng.random((1, 1, 300), np.float32) * weights
    assert_close(convolve(True, x, w), convolve(True, x, w, reference=True), 2e-6)


@directions
def test_weights_that_are_not_finite_spoil_only_their_own_channel(forward):
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((1, 2, 20, 30), np.float32), rng.standard_normal((4, 2, 3, 4), np.float32)
    x[0, 0, 5, 5:8] = 0, np.inf, np.nan
    w[0, 1, 1, 1], w[1, 0, 0, 2], w[3, :, 2, 0] = np.nan, np.inf, -np.inf
    padding = 0 if forward else (2, 3)  # no window meets padding
    assert_close(convolve(forward, x, w, padding=padding), convolve(forward, x, w, True, padding=padding), 1e-6)


def test_each_output_goes_through_the_epilogue_once():
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((1, 2, 900), np.float32), rng.standard_normal((3, 2, 30), np.float32)
    x[0, :, 100:200], x[0, 0, 300], x[0, 1, 500] = 0, 1e4, np.nan
    before = rng.standard_normal((1, 3, 871), np.float32)
    options = {
        "bias": np.float32([1, 2, 3]),
        "pre_ops": [Eltwise("relu", 0.5)],
        "post_ops": [Sum(2), Binary("mul", before), Eltwise("clip", -50, 50)],
    }
    got, wanted = (convolve(True, x, w, reference, out=before.copy(), **options) for reference in (False, True))
    assert_close(got, wanted, 1e-3)


def test_bits_do_not_depend_on_the_threads():
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((2, 300, 300), np.float32), rng.standard_normal((2, 2, 20, 20), np.float32)
    x[0, 100, 100] = 1e30
    results = []
    for count in (1, 2, 7):
        with using_threads(count):
            results.append(convolve(True, x, w).tobytes())
    assert len(set(results)) == 1


def test_a_layer_keeps_spectra_for_each_size_of_input():
    rng = np.random.default_rng(0)
    w = rng.standard_normal((1, 1, 9, 9), np.float32)
    layer = pdkit.Conv(w, algorithm="fft")
    for shape in [(1, 20, 20), (1, 20, 31), (1, 31, 20), (1, 200, 150)]:
        x = rng.standard_normal(shape, np.float32)
        assert_close(layer(x), convolve(True, x, w, reference=True), 2e-6)


def chosen(src, weights, dtype=np.float32, **problem):
    descs = {"src": MemoryDesc(src, dtype), "weights": MemoryDesc(weights, dtype)}
    return pdkit.ConvolutionForward.create(**descs, **problem).algorithm


def test_it_is_chosen_for_long_kernels_only():
    assert chosen((1, 1, 480_000), (1, 1, 192_000)) == "fft"
    assert chosen((1, 1, 1024, 1024), (1, 1, 200, 200)) == "fft"
    assert chosen((1, 1, 64, 128, 128), (1, 1, 31, 31, 31), np.float64, padding="same") == "fft"
    assert chosen((4, 16, 16_000), (16, 16, 255)) == "fft"
    assert chosen((1, 1, 480_000), (1, 1, 192_000), algorithm="direct") == "direct"
    assert chosen((1, 1, 192_003), (1, 1, 192_000)) == "direct"
    assert chosen((1, 1, 1024, 1024), (1, 1, 5, 5)) == "direct"
    assert chosen((1, 1, 160_000), (257, 1, 512), stride=160) == "direct"


def test_spectra_that_would_not_fit_in_memory_are_refused():
    with pytest.raises(pdkit.Unimplemented, match="too much memory"):
        chosen((1, 1, 4, 4), (1, 1, 3, 3), dilation=10**6, padding=10**6, algorithm="fft")


def test_an_extra_of_the_same_name_is_not_taken_for_the_algorithm():
    with pytest.raises(pdkit.Unimplemented):
        chosen((1, 1, 100_000), (1, 1, 1000), attr=pdkit.Attributes(extras={"fft": 1}))
