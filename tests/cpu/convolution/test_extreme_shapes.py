"""Shapes whose time once had nothing to do with their arithmetic, and sums long enough to lose digits."""

import numpy as np
import pytest

import pdkit
from tests.support import assert_close, assert_same, in_layout, registered, small_integers, using_threads


def ones(*shape):
    return np.ones(shape, np.float32)


def full_convolution(small, large):
    result = np.zeros(np.add(small.shape, large.shape) - 1)
    for corner, value in np.ndenumerate(small):
        result[tuple(map(slice, corner, np.add(corner, large.shape)))] += float(value) * large
    return result


def uniform(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


@pytest.mark.parametrize("kernel", [(10**6,), (1000, 1000)])
def test_a_kernel_much_larger_than_the_data(kernel):
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (10,) * len(kernel)), small_integers(rng, kernel)
    wanted = full_convolution(x, w).astype(np.float32)
    assert_same(pdkit.conv_transpose(x[None], w[None, None])[0], wanted)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_windows_that_lie_mostly_in_padding(dtype):
    x, w = np.arange(1, 11).astype(dtype)[None], small_integers(np.random.default_rng(0), (400, 400)).astype(dtype)
    got = pdkit.conv(x[None], w[None, None], padding=399)[0]
    np.testing.assert_array_equal(got, full_convolution(x, np.flip(w)))


def test_a_huge_stride():
    got = pdkit.conv_transpose(ones(1, 2, 2), ones(1, 1, 3, 3), ones(1), stride=3000)[0]
    near = [0, 1, 2, 3000, 3001, 3002]
    assert (got[np.ix_(near, near)] == 2).all()
    assert np.count_nonzero(got == 1) == 3003**2 - 36


@pytest.mark.parametrize("algorithm", ["auto", "direct"])
def test_the_long_axis_is_not_the_last(algorithm):
    x = (np.arange(10**6) % 1000).astype(np.float32)
    got = pdkit.conv(x.reshape(1, 1, -1, 1, 1), ones(1, 1, 3, 1, 1), algorithm=algorithm)
    assert_same(got.ravel(), x[:-2] + x[1:-1] + x[2:])
    assert_same(pdkit.conv(x.reshape(-1, 1, 1, 1), 2 * ones(1, 1, 1, 1), algorithm=algorithm).ravel(), 2 * x)


@pytest.mark.parametrize(
    ("src", "weights", "padding"),
    [((1, 1, 10), (1, 1, 10**6), 10**6 - 1), ((1, 1, 1, 10), (1, 1, 400, 400), 399), ((10**7, 1, 1), (1, 1, 1), 0)],
)
@pytest.mark.parametrize("algorithm", ["auto", "direct"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i1"])
def test_the_contraction_takes_them(isa, src, weights, padding, algorithm, dtype):
    problem = {"src": pdkit.MemoryDesc(src, dtype), "weights": pdkit.MemoryDesc(weights, dtype), "padding": padding}
    assert pdkit.ConvolutionForward.create(algorithm=algorithm, **problem).name == "ContractionForward"


def test_a_registered_class_still_gets_the_problem_as_it_was_given():
    class Seen(pdkit.ConvolutionForward):
        def execute(self, ctx):
            ctx["dst"][...] = ctx["src"].shape[2] + self.kernel[0]

    with registered(Seen):
        assert (pdkit.conv(ones(1, 1, 500, 1, 1), ones(1, 1, 3, 1, 1)) == 503).all()


@pytest.mark.parametrize(
    ("image", "weights", "groups"),
    [((3, 2, 1), (2, 3, 3, 3), 1), ((8, 5, 4), (16, 1, 3, 3), 8), ((90, 2), (2, 90, 3), 1)],
)
def test_with_direct_a_small_image_has_the_same_bits_in_any_batch(image, weights, groups):
    x, w, options = uniform(200, *image), uniform(*weights), {"padding": 1, "groups": groups, "algorithm": "direct"}
    together = pdkit.conv(x, w, **options)
    for images in 1, 3, 40:
        assert_same(pdkit.conv(x[:images], w, **options), together[:images])


@pytest.mark.parametrize(
    ("src", "weights", "groups", "last"),
    [
        ((1, 1, 40, 48, 48), (1, 1, 31, 31, 31), 1, False),
        ((1, 1, 200_100), (1, 1, 200_000), 1, False),
        ((1, 1, 50_008), (32, 1, 50_000), 1, True),
        ((1, 20, 44, 44), (32, 20, 41, 41), 1, True),
        ((1, 30_000, 3, 3), (16, 30_000, 1, 1), 1, True),
        ((1, 16, 130, 130), (16, 1, 128, 128), 16, True),
    ],
)
def test_long_float32_sums(src, weights, groups, last):
    x, w = in_layout(uniform(*src), last), uniform(*weights)
    results = []
    for threads in 1, 3:
        with using_threads(threads):
            results.append(pdkit.conv(x, w, groups=groups, algorithm="direct"))
    assert_same(*results)
    assert_close(results[0], pdkit.conv(x.astype(float), w.astype(float), groups=groups, algorithm="direct"), 2e-6)


@pytest.mark.parametrize(("weights", "groups"), [((16, 1, 1), 16), ((16, 16, 1), 1)])
def test_long_float32_sums_in_a_weight_gradient(weights, groups):
    x = in_layout(uniform(4, 16, 100_000), True)
    got, bias = pdkit.conv_backward_weights(x, x, weights, groups=groups)
    pixels = np.moveaxis(x, 1, -1).reshape(-1, 16).astype(float)
    products = pixels.T @ pixels
    assert_close(got.squeeze(), products.diagonal() if groups > 1 else products, 2e-6)
    assert_close(bias, pixels.sum(0), 2e-6)
