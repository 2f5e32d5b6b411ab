"""The kernels against the reference, through the functions."""

import functools

import numpy as np
import pytest

import pdkit
from pdkit._arrays.dtypes import STORED
from pdkit.post_ops import BINARY, ELTWISE
from pdkit.primitives.reference_epilogue import _TRANSCENDENTAL
from tests.gpu.helpers import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD, check, host
from tests.support import BFLOAT16, assert_close, assert_same, in_layout, small_integers

# The interpreter computes in NumPy, which warns of infinities in lanes that are then discarded.
pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore::RuntimeWarning:triton")]

# The shapes of x and w, and the keywords.
GEOMETRIES = {
    "1-D": ((2, 5, 37), (7, 5, 4), {"stride": 3, "padding": (2, 5)}),
    "2-D": ((2, 3, 9, 10), (20, 3, 3, 3), {"padding": 1}),
    "3-D": ((1, 4, 5, 4, 6), (3, 4, 2, 3, 2), {"stride": (2, 1, 2), "dilation": (1, 1, 3), "padding": (1, 1, 0)}),
    "many tiles": ((3, 70, 7, 7), (131, 70, 1, 2), {}),
    "many shares": ((2, 2, 20, 21), (3, 2, 2, 1), {}),
    "groups": ((2, 6, 7, 8), (9, 2, 3, 2), {"groups": 3, "stride": 2, "dilation": (2, 1), "padding": "same"}),
    "skipped pixels": ((1, 4, 7, 6), (5, 4, 1, 1), {"stride": 2}),
    "cropped": ((1, 2, 9, 9), (2, 2, 2, 3), {"stride": (4, 1), "dilation": (6, 1), "padding": ((-1, 4), (5, -2))}),
    "one element": ((1, 1, 1), (1, 1, 1), {}),
    "depthwise": ((2, 67, 9, 8), (67, 1, 3, 3), {"groups": 67, "stride": (2, 1), "padding": 1}),
    "depthwise shares": ((1, 2, 700), (2, 1, 2), {"groups": 2, "stride": 2, "dilation": 2}),
    "multiplier": ((1, 3, 4, 5, 6), (6, 1, 2, 2, 3), {"groups": 3, "padding": 1}),
}
geometries = pytest.mark.parametrize(("x_shape", "w_shape", "keywords"), GEOMETRIES.values(), ids=GEOMETRIES)


def dst_shape(x_shape, w_shape, keywords):
    return pdkit.conv(np.zeros(x_shape), np.zeros(w_shape), implementation=FORWARD, **keywords).shape


@geometries
@pytest.mark.parametrize(("dtype", "last"), [(np.float32, False), (np.float16, True), (BFLOAT16, True)])
def test_floats_in_every_direction(cuda, rng, x_shape, w_shape, keywords, dtype, last):
    shapes = x_shape, w_shape, dst_shape(x_shape, w_shape, keywords)
    half = np.array(0.5, dtype)  # sums stay exact, and no element is 0
    x, w, diff_dst = (in_layout(small_integers(rng, shape, dtype) + half, last) for shape in shapes)
    check(cuda, pdkit.conv, FORWARD, x, w, small_integers(rng, w_shape[0]), **keywords)
    check(cuda, pdkit.conv_backward_data, BACKWARD_DATA, diff_dst, w, x_shape, **keywords)
    check(cuda, pdkit.conv_backward_weights, BACKWARD_WEIGHTS, x, diff_dst, w_shape, **keywords)


@geometries
@pytest.mark.parametrize(("x_type", "w_type"), [(np.uint8, np.int8), (np.int8, np.uint8)])
def test_integer_sums_with_zero_points(cuda, rng, x_shape, w_shape, keywords, x_type, w_type):
    x, w = small_integers(rng, x_shape, x_type), small_integers(rng, w_shape, w_type)
    diff_dst = small_integers(rng, dst_shape(x_shape, w_shape, keywords), x_type)
    bias = rng.integers(-(2**30), 2**30, w_shape[0], np.int32)
    zero_points = {"src": small_integers(rng, x_shape[1], x_type), "weights": 7, "dst": -3}
    check(cuda, pdkit.conv, FORWARD, x, w, bias, zero_points=zero_points, **keywords)
    zero_points = {"src": small_integers(rng, w_shape[0], x_type)}
    check(cuda, pdkit.conv_backward_data, BACKWARD_DATA, diff_dst, w, x_shape, zero_points=zero_points, **keywords)


@pytest.mark.parametrize("groups", [1, 8])
@pytest.mark.parametrize("x_type", [np.uint8, np.int8])
@pytest.mark.parametrize("zero_points", [{}, {"src": 5}, {"weights": -128}])
def test_each_zero_point_alone(cuda, rng, groups, x_type, zero_points):
    x, w = small_integers(rng, (1, 8, 6, 5), x_type), small_integers(rng, (8, 8 // groups, 3, 3), np.int8)
    check(cuda, pdkit.conv, FORWARD, x, w, padding=2, groups=groups, zero_points=zero_points)


@pytest.mark.parametrize("dtype", STORED)
@pytest.mark.parametrize("groups", [1, 6])
def test_the_whole_integer_epilogue_has_the_bits_of_the_cpu(cuda, rng, dtype, groups):
    x, w = small_integers(rng, (2, 6, 9, 9), np.uint8), small_integers(rng, (12, 6 // groups, 3, 3), np.int8)
    out = small_integers(rng, (2, 12, 9, 9), dtype)
    post_ops = [
        pdkit.Binary("add", small_integers(rng, out.shape, np.uint8), scale=0.013, zero_point=120),
        pdkit.Eltwise("hardswish"),
        pdkit.Sum(0.011, 2 * (out.dtype.kind in "iu")),
        pdkit.PRelu(rng.random((12, 1, 1), np.float32)),
        pdkit.Binary("div", rng.uniform(0.5, 3, 9).astype(np.float32)),
    ]
    scales = {"src": 0.021, "weights": rng.uniform(0.001, 0.003, 12), "dst": rng.uniform(0.01, 0.03, 12)}
    zero_points = {"src": 131, "weights": -2, "dst": rng.integers(0, 50, 12)}
    keywords = {"scales": scales, "zero_points": zero_points, "post_ops": post_ops, "padding": 1, "groups": groups}
    for cpu in FORWARD, None:
        check(cuda, pdkit.conv, cpu, x, w, np.linspace(-1, 1, 12, dtype=np.float32), out=out.copy(), **keywords)


def test_quantised_transposed_convolution(cuda, rng):
    x, w = small_integers(rng, (2, 6, 5, 4), np.uint8), small_integers(rng, (6, 4, 3, 4), np.int8)
    keywords = {"stride": (2, 5), "padding": 1, "output_padding": (1, 0), "groups": 2}
    keywords["scales"] = {"src": 0.02, "weights": rng.uniform(0.001, 0.003, 8), "dst": 0.02}
    keywords.update(zero_points={"src": 100, "dst": 9}, post_ops=[pdkit.Sum(0.01), pdkit.Eltwise("relu", 0.1)])
    bias, out = rng.integers(-9999, 9999, 8), small_integers(rng, (2, 8, 10, 17), np.uint8)
    check(cuda, pdkit.conv_transpose, BACKWARD_DATA, x, w, bias, out=out, **keywords)


SPECIAL = [np.nan, np.inf, -np.inf, 0, 1e-6, -1e-6, 0.5, 1, -1, 1.5, 2.5, -2.5, 80, -80, 2**23 + 1, 3e9, -3e9]
VALUES = np.array([*SPECIAL, *np.linspace(-6, 6, 101)], np.float32)[None]
ONE = np.ones((1, 1, 1), np.float32)
ENTRIES = [pdkit.Eltwise(name) for name in ELTWISE]
ENTRIES += [pdkit.Eltwise(name, -0.3, 0.7) for name in ELTWISE if ELTWISE[name] != (0, 0) or name == "relu"]
ENTRIES += [pdkit.Eltwise("pow", 2, beta) for beta in (0, 0.5, -1, 3, 17, -1.5)]


@pytest.mark.parametrize("entry", ENTRIES, ids=str)
def test_eltwise(cuda, entry):
    close = functools.partial(np.testing.assert_allclose, rtol=2e-5, atol=1e-6 * (entry.name == "gelu_erf") + 1e-30)
    compare = close if entry.name in _TRANSCENDENTAL else assert_same
    check(cuda, pdkit.conv, FORWARD, VALUES, ONE, post_ops=[entry], compare=compare)


@pytest.mark.parametrize("name", BINARY)
def test_binary(cuda, name):
    x = np.broadcast_to(VALUES, (len(SPECIAL), *VALUES.shape))
    check(cuda, pdkit.conv, FORWARD, x, ONE, post_ops=[pdkit.Binary(name, VALUES[0, : len(SPECIAL), None, None])])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16, np.float16, BFLOAT16])
def test_stores_round_to_even_and_saturate(cuda, dtype):
    x = np.append(VALUES, np.float32([[257, 259, 2049, 2051]]), 1)
    check(cuda, pdkit.conv, FORWARD, x, ONE, dtype=dtype)


@pytest.mark.parametrize("last", [False, True])
def test_pre_ops(cuda, rng, last):
    x, w, shift = (small_integers(rng, shape) for shape in [(2, 3, 5, 6), (4, 3, 3, 3), (2, 3, 1, 1)])
    pre_ops = [pdkit.Eltwise("abs"), pdkit.Binary("add", shift)]
    check(cuda, pdkit.conv, FORWARD, in_layout(x, last), w, padding=1, pre_ops=pre_ops)


def test_float32_keeps_its_precision(cuda, rng):
    x, w = rng.standard_normal((1, 32, 6, 6), np.float32), rng.standard_normal((16, 32, 3, 3), np.float32)
    check(cuda, pdkit.conv, FORWARD, x, w, compare=functools.partial(assert_close, tolerance=2e-6))
    assert_close(host(pdkit.conv(cuda(x), cuda(w), extras={"tf32": True})), pdkit.conv(x, w), 5e-3)


def test_empty_arrays(cuda):
    x, w = np.ones((0, 2, 5), np.float32), np.ones((3, 2, 2), np.float32)
    check(cuda, pdkit.conv, FORWARD, x, w)
    check(cuda, pdkit.conv_backward_data, BACKWARD_DATA, np.ones((0, 3, 4), np.float32), w, x.shape)
    check(cuda, pdkit.conv, FORWARD, np.ones((1, 2, 0), np.float32), w, np.ones(3), padding=2)
    for gradient in pdkit.conv_backward_weights(cuda(x), cuda(np.ones((0, 3, 4), np.float32)), w.shape):
        assert gradient.shape[0] == 3
        assert not gradient.any()
