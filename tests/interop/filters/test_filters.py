"""What the filters promise beyond SciPy's values. These tests need no SciPy."""

import numpy as np
import pytest

import pdkit
from pdkit.interop.scipy import _separable, ndimage, signal
from pdkit.primitives.convolution.reference import ReferenceForward
from tests.guarded import guarded
from tests.support import assert_close, assert_same, registered, succeeds, tracing_memory, using_threads

NUMPY_MODES = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap", "constant": "constant"}


def box_means(x, sizes, origins, modes, cval, dtype):
    """``uniform_filter`` by its definition, which stores each pass."""
    for axis, (size, origin, mode) in enumerate(zip(sizes, origins, modes, strict=True)):
        widths = [
            (size // 2 + origin, (size - 1) // 2 - origin) if other == axis else (0, 0) for other in range(x.ndim)
        ]
        padded = np.pad(
            x.astype(float), widths, NUMPY_MODES[mode], **{"constant_values": cval} if mode == "constant" else {}
        )
        x = (np.lib.stride_tricks.sliding_window_view(padded, size, axis).sum(-1) / size).astype(dtype)
    return x


@pytest.mark.parametrize(
    "shape", [(20_001,), (7, 4500), (150, 131), (9, 140, 35), (5, 6, 2100), (70, 300, 3), (3, 9, 2, 10, 70)], ids=str
)
def test_passes_over_every_kind_of_box(isa, shape):
    rng = np.random.default_rng(len(shape))
    for dtype in ("f4", "f8", "u1", "i1", "u2", "i2", "i4"):
        x = guarded(rng.integers(0 if dtype[0] == "u" else -100, 100, shape).astype(dtype), True)
        x = x[..., ::-1] if rng.integers(4) == 0 else x
        sizes = rng.choice([1, 2, 5, 12], len(shape)).tolist()
        origins = [int(rng.integers(-(size // 2), (size + 1) // 2)) for size in sizes]
        modes, out = rng.choice(list(NUMPY_MODES), len(shape)).tolist(), guarded(np.empty(shape, dtype), True)
        got = ndimage.uniform_filter(x, sizes, out, modes, 7, origins)
        assert_close(got, box_means(x, sizes, origins, modes, 7, dtype), 1e-6 if dtype[0] == "f" else 0)


def test_integers_wrap_around(isa):
    x = np.random.default_rng(0).integers(0, 256, (40, 70), np.uint8)
    assert_same(ndimage.sobel(x), ndimage.sobel(x.astype(np.int64)).astype(np.uint8))
    assert_same(ndimage.sobel(x, output=np.int8), ndimage.sobel(x.astype(np.int64)).astype(np.int8))
    assert_same(ndimage.correlate(x, [[-3, 5]]), (5 * x - 3 * np.pad(x, ((0, 0), (1, 0)), "edge")[:, :-1]))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16])
@pytest.mark.parametrize("sigma", [0.5, 1, 2, 5])
def test_a_flat_image_of_integers_stays_flat(isa, dtype, sigma):
    levels = np.linspace(np.iinfo(dtype).min, np.iinfo(dtype).max, 256).astype(dtype)
    x = np.broadcast_to(levels[:, None, None], (256, 3, 3))
    assert_same(ndimage.gaussian_filter(x, sigma, axes=(1, 2)), x)


@pytest.mark.parametrize("bits", [4, 15, 21, 30])
def test_long_convolutions_of_integers_are_exact(bits):
    a, b = (np.random.default_rng(0).integers(-(2**bits), 2**bits, size) for size in (5000, 1000))
    assert_same(signal.convolve(a, b), np.convolve(a, b))


def test_nan_and_silence_keep_to_their_windows_in_a_reverb():
    rng = np.random.default_rng(0)
    sound, room = rng.standard_normal(480_000, np.float32), rng.standard_normal(192_000, np.float32)
    sound[10_000], sound[210_000:430_000] = np.nan, 0
    result = signal.fftconvolve(sound, room)
    assert_same(np.flatnonzero(np.isnan(result)), np.arange(10_000, 202_000))
    assert not result[401_999:430_000].any()
    assert_close(result[429_990:430_100], np.convolve(sound[429_990:430_100], room[:110])[:110], 1e-4)


def test_nan_in_the_shorter_array_keeps_to_its_windows_too():
    a, b = np.arange(300.0), np.ones(100)
    b[50] = np.nan
    assert_close(signal.convolve(a, b), np.convolve(a, b), 1e-12)


def test_a_weight_of_zero_hides_nan_and_infinity():
    x, cross = np.ones((9, 9)), np.array([[0, 1, 0], [-1, 1, 1], [0, 1, 0]])
    x[2, 2], x[6, 5], x[6, 7] = np.nan, np.inf, np.inf
    padded = np.pad(x, 1, "symmetric")
    with np.errstate(invalid="ignore"):
        wanted = sum(cross[row, column] * padded[row:, column:][:9, :9] for row, column in np.argwhere(cross))
    assert_same(ndimage.correlate(x, cross), wanted)


def test_resampling_keeps_nan_to_its_windows():
    x, h = np.ones(200), np.ones(30)
    x[100] = np.nan
    spaced = np.zeros(199 * 7 + 1)
    spaced[::7] = x
    assert_close(signal.upfirdn(h, x, 7, 5), np.convolve(spaced, h)[::5], 1e-12)


def test_the_output_may_be_the_input():
    x = np.random.default_rng(0).random((200, 90))
    for function, arguments in (ndimage.gaussian_filter, [3]), (ndimage.laplace, []), (ndimage.correlate, [x[:3, :4]]):
        both = x.copy()
        assert function(both, *arguments, output=both) is both
        assert_same(both, function(x, *arguments))


@pytest.mark.parametrize("keywords", [{"mode": ["wrap", "spam"]}, {"cval": "a"}, {"axes": (0, 0)}])
@pytest.mark.parametrize("function", [ndimage.gaussian_filter, ndimage.gaussian_laplace, ndimage.uniform_filter])
def test_a_refused_call_writes_nothing(function, keywords):
    out = np.zeros((5, 5))
    with pytest.raises((RuntimeError, TypeError, ValueError)):
        function(np.ones((5, 5)), 3, output=out, **keywords)
    assert not out.any()


def test_a_kernel_along_four_axes_is_refused():
    with pytest.raises(pdkit.InvalidArgument, match="at most 3 axes"):
        ndimage.convolve(np.ones((3,) * 4), np.ones((2,) * 4))


def test_bits_do_not_depend_on_the_threads():
    x, results = np.random.default_rng(0).random((20, 200, 300), np.float32), set()
    for count in (1, 2, 5):
        with using_threads(count):
            results.add(ndimage.gaussian_filter(x, (1, 2, 3)).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize(
    ("call", "kernels"),
    [
        (lambda x: ndimage.gaussian_filter(x, (1, 2), mode="constant", cval=0), [9, 17]),
        (lambda x: ndimage.gaussian_filter(x, (1, 3)), [9]),
        (lambda x: ndimage.uniform_filter(x.astype(np.uint8), 3), [3, 3]),
        (lambda x: ndimage.convolve(x, x[:2, :3]), [6]),
        (lambda x: signal.fftconvolve(x, x[:4, :4]), [16]),
        (lambda x: signal.upfirdn(x[0, :5], x, down=2), [5]),
    ],
)
def test_a_registered_implementation_is_chosen_where_it_accepts(call, kernels):
    seen = []

    class Short(ReferenceForward):
        def configure(self):
            self.require(np.prod(self.kernel) < 20, "too long")
            super().configure()

        def execute(self, ctx):
            seen.append(np.prod(self.kernel))
            super().execute(ctx)

    x = np.random.default_rng(0).random((30, 40)) * 200
    with registered(Short):
        got = call(x)
    assert seen == kernels
    assert_close(got, call(x), 1e-12)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
def test_a_mapped_volume_is_filtered_with_no_copy(tmp_path, dtype, order):
    x = (np.random.default_rng(0).random((100, 200, 200), np.float32) * 1000).astype(dtype, order)
    np.save(tmp_path / "volume.npy", x)
    mapped = np.load(tmp_path / "volume.npy", mmap_mode="r")
    with using_threads(2), tracing_memory() as traced:
        got = ndimage.gaussian_filter(mapped, 2)
        assert traced()[1] < 1.2 * x.nbytes
    assert_close(got, ndimage.gaussian_filter(np.ascontiguousarray(x), 2), 1e-6)


def test_numbers_may_come_in_any_type_that_scipy_takes():
    x = np.arange(30.0).reshape(5, 6) ** 2
    assert_same(ndimage.gaussian_filter(x, 1, order=np.zeros(2)), ndimage.gaussian_filter(x, 1))
    assert_same(ndimage.uniform_filter1d(x, np.uint8(4)), ndimage.uniform_filter1d(x, 4))
    assert_same(signal.fftconvolve(x.astype(object), x), signal.fftconvolve(x, x))
    assert signal.convolve([2**70, 1], [3, 2**65]).tolist() == [3 * 2**70, 2**135 + 3, 2**65]


@pytest.mark.parametrize(("dtype", "method"), [(bool, "auto"), (bool, "direct"), (np.float16, "direct")])
def test_types_that_scipy_convolves_only_as_lines(dtype, method):
    x = np.ones((3, 3), dtype)
    assert signal.convolve(x[0], x[0], method=method).all()
    assert signal.convolve(x, x, method="fft").all()
    with pytest.raises(pdkit.InvalidArgument, match="need method='fft'"):
        signal.convolve(x, x, method=method)


@pytest.mark.parametrize("mode", ["full", "same"])
@pytest.mark.parametrize("size", [2, 5])
def test_either_array_may_be_the_one_with_few_axes(mode, size):
    many, few = np.arange(size**4).reshape((size,) * 4), np.arange(81).reshape(9, 9, 1, 1)
    full = np.zeros((size + 8, size + 8, size, size), int)
    for row, column in np.ndindex(9, 9):
        full[row : row + size, column : column + size] += many * few[row, column]
    for a, b in (many, few), (few, many):
        middle = tuple(slice((taps - 1) // 2, (taps - 1) // 2 + n) for n, taps in zip(a.shape, b.shape, strict=True))
        assert_same(signal.convolve(a, b, mode), full if mode == "full" else full[middle])


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4"])
@pytest.mark.parametrize("numerators", [[-512, 0, 512], [-256, 1536, -256], [1] * 1024], ids=len)
def test_binary_fractions_of_integers_are_exact(dtype, numerators):
    x = np.r_[np.random.default_rng(0).integers(0, 256, 9000), np.full(9000, 200)].astype(dtype)
    wanted = (np.correlate(x.astype(int), numerators, "same") / 1024).astype(np.int16)
    for function in ndimage.correlate, ndimage.correlate1d:
        assert_same(function(x, np.divide(numerators, 1024), output=np.int16, mode="constant"), wanted)


def test_tiny_weights_keep_infinity():
    x = np.ones(30, np.float32)
    x[15] = np.inf
    assert np.isposinf(ndimage.gaussian_filter(x, 0.3, radius=6)[9:22]).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("radius", [1, 2, 3, 15])
@pytest.mark.parametrize("keywords", [{}, {"mode": "constant", "cval": 1}])
def test_a_disc_dilates_a_mask_to_discs(dtype, radius, keywords):
    rows, columns = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    disc, mask = rows**2 + columns**2 <= radius**2, np.random.default_rng(0).random((400, 400)) < 0.0005
    counts = ndimage.convolve(mask, disc, output=int, **keywords)
    assert_same(ndimage.convolve(mask.astype(dtype), disc / disc.sum(), **keywords) != 0, counts != 0)


@pytest.mark.parametrize("mode", NUMPY_MODES)
@pytest.mark.parametrize("dtype", ["i4", ">u2", ">f4", bool])
def test_slabs_join_up(monkeypatch, mode, dtype):
    x = np.random.default_rng(0).integers(0, 100, (9, 101, 8)).astype(dtype)
    calls = [((3, 6, 2), (0, -3, 0)), ((3, 6, 2), (1, 2, 0)), ((3, 1, 2), 0)]
    whole = [ndimage.uniform_filter(x, sizes, None, mode, 7, origins) for sizes, origins in calls]
    monkeypatch.setattr(_separable, "SLAB_VALUES", 1)
    for (sizes, origins), wanted in zip(calls, whole, strict=True):
        assert_same(ndimage.uniform_filter(x, sizes, None, mode, 7, origins), wanted)


@pytest.mark.parametrize("dtype", ["i4", ">f4"])
def test_other_types_are_never_converted_whole(monkeypatch, dtype):
    monkeypatch.setattr(_separable, "SLAB_VALUES", 2**14)
    x = np.ones((40, 2000, 50), dtype)
    with using_threads(2), tracing_memory() as traced:
        ndimage.gaussian_filter(x, 1)
        assert traced()[1] < 1.2 * x.nbytes


def test_scipy_is_never_imported():
    call = "from pdkit.interop.scipy import ndimage, signal; ndimage.laplace([1.0]); signal.convolve([1], [2])"
    assert succeeds(f"import sys; {call}; print('scipy' in sys.modules)").strip() == "False"
