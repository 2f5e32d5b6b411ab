"""The reference is what everything else is held to, so it is held to the definition."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import pdkit
from pdkit import Binary, Eltwise, PRelu, Sum
from pdkit.primitives.convolution.reference import ReferenceBackwardData, ReferenceBackwardWeights
from tests.primitives.convolution import definition
from tests.primitives.convolution.strategies import geometries, rngs
from tests.support import BYTES, assert_same, reference_conv, small_integers

tiny = geometries(channels=(1, 2, 3), groups=(1, 2), sizes=(9, 5, 3))


def per_channel(values, shape):
    return values.reshape(-1, *[1] * (len(shape) - 2))


@settings(max_examples=60)
@given(tiny, rngs)
def test_each_direction_equals_nested_loops(geometry, rng):
    (x, w, g), window = geometry.arrays(rng, np.float64), geometry.window
    bias = small_integers(rng, len(w), np.float64)
    wanted = definition.forward(x, w, g.shape, **window) + per_channel(bias, g.shape)
    assert_same(reference_conv(x, w, bias, **window), wanted)

    diff_src = pdkit.conv_backward_data(g, w, x.shape, implementation=ReferenceBackwardData, **window)
    assert_same(diff_src, definition.backward_data(g, w, x.shape, **window))

    diff_w, diff_bias = pdkit.conv_backward_weights(x, g, w.shape, implementation=ReferenceBackwardWeights, **window)
    assert_same(diff_w, definition.backward_weights(x, g, w.shape, **window))
    assert_same(diff_bias, g.sum((0, *range(2, g.ndim))))


@settings(max_examples=60)
@given(tiny, rngs, st.booleans(), st.sampled_from(BYTES), st.sampled_from(BYTES))
def test_integer_steps_follow_the_data_in_both_directions(geometry, rng, forward, src_type, weights_type):
    source, result = (geometry.src, geometry.dst) if forward else (geometry.dst, geometry.src)
    x, w = small_integers(rng, source, src_type), small_integers(rng, geometry.weights, weights_type)
    old, residual = small_integers(rng, (2, *result), np.uint8)
    bias, slope = rng.standard_normal((2, result[1]), np.float32)
    scales = {"src": np.float32(0.031), "weights": rng.uniform(0.001, 0.01, result[1]).astype(np.float32)}
    scales["dst"] = rng.uniform(0.1, 0.3, result[1]).astype(np.float32)
    zero_points = {"src": small_integers(rng, source[1], src_type), "dst": rng.integers(90, 160, result[1])}
    zero_points["weights"] = small_integers(rng, result[1], weights_type)

    # A channel's sum is linear in its weights, so their zero point comes out as a second convolution.
    loops = definition.forward if forward else definition.backward_data
    centered = x.astype(int) - per_channel(zero_points["src"], source)
    sums, totals = (loops(centered, weights, result, **geometry.window) for weights in (w, np.ones(w.shape)))
    v = (sums - totals * per_channel(zero_points["weights"], result)).astype(np.float32)
    v = v * per_channel(scales["src"] * scales["weights"], result) + per_channel(bias, result)
    v = v + np.float32(0.07) * (old.astype(np.float32) - 120)
    v = np.where(v >= 0, v, per_channel(slope, result) * v)
    v = np.minimum(v - np.float32(0.05) * (residual.astype(np.float32) - 7), 20)
    v = v * per_channel(1 / scales["dst"], result) + per_channel(zero_points["dst"].astype(np.float32), result)

    chain = [Sum(0.07, 120), PRelu(per_channel(slope, result)), Binary("sub", residual, scale=0.05, zero_point=7)]
    options = {"scales": scales, "zero_points": zero_points, "post_ops": [*chain, Eltwise("clip", beta=20)]}
    if forward:
        got = reference_conv(x, w, bias, out=old, **geometry.window, **options)
    else:
        options["post_ops"].insert(0, Binary("add", per_channel(bias, result)))
        got = pdkit.conv_backward_data(
            x, w, result, out=old, implementation=ReferenceBackwardData, **geometry.window, **options
        )
    assert_same(got, np.rint(v.clip(0, 255)).astype(np.uint8))
