"""The gradient functions and transposed convolution are the adjoints of ``conv``."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pdkit
from pdkit import Binary, Eltwise, Sum
from tests.primitives.convolution.strategies import geometries, isas, rngs
from tests.support import (
    assert_all_equal_reference,
    assert_same,
    in_layout,
    poisoned,
    reference_conv,
    small_integers,
    using_isa,
)

modes = st.sampled_from(["zeros", "zeros", "reflect", "replicate", "circular", "symmetric"])


def inner(first, second):
    assert first.shape == second.shape
    return np.vdot(first.astype(np.float64), second.astype(np.float64))


@settings(max_examples=150)
@given(geometries(), rngs, isas, modes, st.sampled_from([np.float32, np.float64]), st.booleans())
def test_adjoint_identities(geometry, rng, isa, mode, dtype, last):
    x, w, g = (in_layout(array, last) for array in geometry.arrays(rng, dtype))
    bias, options = small_integers(rng, len(w), dtype), {**geometry.window, "padding_mode": mode, "algorithm": "direct"}
    with using_isa(isa):
        product = inner(pdkit.conv(x, w, **options), g)
        diff_w, diff_bias = pdkit.conv_backward_weights(x, g, w.shape, **options)
        assert inner(x, pdkit.conv_backward_data(g, w, x.shape, out=poisoned(x.shape, dtype), **options)) == product
        assert inner(w, diff_w) == product
        assert inner(bias, diff_bias) == inner(pdkit.conv(x, w, bias, **options), g) - product


@st.composite
def transposed_problems(draw):
    """The shapes of x and w, and the keywords."""
    geometry = draw(geometries(sizes=(20, 8, 4)))
    window = geometry.window
    extras = [draw(st.integers(0, max(steps) - 1)) for steps in zip(window["stride"], window["dilation"], strict=True)]
    padding = [draw(st.integers(0, (taps - 1) // 2)) for taps in geometry.weights[2:]]
    return geometry.dst, geometry.weights, {**window, "padding": padding, "output_padding": extras}


def spread_then_convolve(x, w, bias, stride, padding, output_padding, dilation, groups):
    """Transposed convolution the slow way: zeros between the inputs, and the kernel flipped."""
    spread = np.zeros((*x.shape[:2], *((np.array(x.shape[2:]) - 1) * stride + 1)), x.dtype)
    spread[(..., *(slice(None, None, step) for step in stride))] = x
    swapped = w.reshape(groups, -1, *w.shape[1:]).swapaxes(1, 2).reshape(-1, len(w) // groups, *w.shape[2:])
    before = (np.array(w.shape[2:]) - 1) * dilation - padding
    pairs, flipped = np.stack([before, before + output_padding], 1), np.flip(swapped, range(2, w.ndim))
    return reference_conv(spread, flipped, bias, padding=pairs, dilation=dilation, groups=groups)


@settings(max_examples=80)
@given(transposed_problems(), rngs, isas, st.booleans())
def test_transposed_convolution_and_its_gradients(problem, rng, isa, last):
    x_shape, w_shape, window = problem
    x, w = in_layout(small_integers(rng, x_shape), last), small_integers(rng, w_shape)
    bias, options = small_integers(rng, w_shape[1] * window["groups"]), {**window, "algorithm": "direct"}
    wanted = spread_then_convolve(x, w, bias, **window)
    g = small_integers(rng, wanted.shape)
    with using_isa(isa):
        assert_same(pdkit.conv_transpose(x, w, bias, out=poisoned(g.shape, np.float32), **options), wanted)
        assert_same(pdkit.ConvTranspose(w, bias, **options)(x), wanted)
        product = inner(pdkit.conv_transpose(x, w, **options), g)
        diff_w, diff_bias = pdkit.conv_transpose_backward_weights(x, g, w.shape, **options)
        assert inner(x, pdkit.conv_transpose_backward_data(g, w, x.shape, **options)) == product
        assert inner(w, diff_w) == product
        assert inner(bias, diff_bias) == inner(wanted, g) - product


@pytest.mark.parametrize(("taps", "stride"), [(4, 2), (3, 2), (5, 3), (1, 2), (3, 1)])
def test_transposed_same_padding_is_the_adjoint_of_same_padding(taps, stride):
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (1, 2, 5)), small_integers(rng, (2, 3, taps))
    wanted = pdkit.conv_backward_data(x, w, (1, 3, 5 * stride), stride=stride, padding="same")
    assert_same(pdkit.conv_transpose(x, w, stride=stride, padding="same"), wanted)


@pytest.mark.parametrize(("channels", "taps", "stride"), [(1, 64, 16), (1, 50, 16), (2, 9, 4), (20, 4, 2)])
def test_transposed_convolution_with_quantisation_and_post_ops(isa, channels, taps, stride):
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (2, 10, 11), np.uint8), small_integers(rng, (10, channels, taps), np.int8)
    bias, shape = rng.integers(-999, 999, channels), (2, channels, 10 * stride + taps - 6 + 1)
    old, residual = small_integers(rng, (2, *shape), np.uint8)
    options = {
        "scales": {"src": 0.02, "weights": rng.uniform(0.001, 0.01, channels), "dst": 0.2},
        "zero_points": {"src": 120, "weights": rng.integers(-5, 5, channels), "dst": 30},
        "post_ops": [Sum(0.05, 3), Binary("add", residual, scale=0.02, zero_point=128), Eltwise("relu", 0.1)],
    }
    options.update(stride=stride, padding=3, output_padding=1)
    assert_all_equal_reference(
        pdkit.ConvolutionBackwardData,
        lambda cls: pdkit.conv_transpose(x, w, bias, implementation=cls, out=old.copy(), **options),
    )


@pytest.mark.parametrize("mode", ["zeros", "reflect"])
def test_gradients_take_a_dtype(mode):
    rng = np.random.default_rng(0)
    x, w, g = (small_integers(rng, shape, np.float16) for shape in ((2, 3, 9), (4, 3, 3), (2, 4, 9)))
    for dtype in (None, np.float32):
        options = {"padding": 1, "padding_mode": mode, "dtype": dtype}
        results = (
            pdkit.conv_backward_data(g, w, x.shape, **options),
            *pdkit.conv_backward_weights(x, g, w.shape, **options),
        )
        assert {result.dtype for result in results} == {np.dtype(dtype or np.float16)}
