"""Whatever dispatch chooses equals the reference, over geometries, views and post-op chains."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pdkit
from pdkit import Binary, PRelu, Sum
from tests.primitives.convolution.strategies import VIEWS, WRITABLE_VIEWS, chains, geometries, isas, rngs
from tests.support import (
    BYTES,
    FLOATS,
    REFERENCES,
    assert_same,
    by_each_implementation,
    in_layout,
    poisoned,
    reference_conv,
    small_integers,
    using_isa,
)


@settings(max_examples=200)
@given(geometries(), rngs, isas, st.sampled_from(FLOATS + BYTES), st.booleans(), st.booleans())
def test_any_geometry_in_every_direction(geometry, rng, isa, dtype, source_last, result_last):
    x, w, g = geometry.arrays(rng, dtype)
    x, g = in_layout(x, source_last), in_layout(g, source_last)
    stored = np.int32 if dtype in BYTES else dtype
    bias, options = small_integers(rng, len(w), stored), {**geometry.window, "algorithm": "direct"}
    _, data_reference, weights_reference = REFERENCES.values()
    with using_isa(isa):
        got = pdkit.conv(x, w, bias, out=poisoned(g.shape, stored, result_last), **options)
        assert_same(got, reference_conv(x, w, bias, **options))
        got = pdkit.conv_backward_data(g, w, x.shape, out=poisoned(x.shape, stored, result_last), **options)
        assert_same(got, pdkit.conv_backward_data(g, w, x.shape, implementation=data_reference, **options))
        if dtype in FLOATS:
            wanted = pdkit.conv_backward_weights(x, g, w.shape, implementation=weights_reference, **options)
            got = pdkit.conv_backward_weights(x, in_layout(g, result_last), w.shape, **options)
            assert_same(got[0], wanted[0])
            assert_same(got[1], wanted[1])


@settings(max_examples=200)
@given(geometries(), rngs, isas, st.sampled_from(FLOATS + BYTES), st.booleans(), st.data())
def test_any_chain_of_post_ops(geometry, rng, isa, dtype, last, data):
    x, w, _ = geometry.arrays(rng, dtype)
    stored = data.draw(st.sampled_from([dtype, FLOATS[0], *BYTES]))
    options = {"post_ops": data.draw(chains(rng, geometry.dst, stored in BYTES)), "algorithm": "direct"}
    if dtype in BYTES:
        options["scales"] = {"src": 0.02, "weights": rng.uniform(0.001, 0.01, len(w)), "dst": 0.3}
        options["zero_points"] = {"src": 5, "dst": 9}
    x, old = in_layout(x, last), in_layout(small_integers(rng, geometry.dst, stored), data.draw(st.booleans()))
    bias = rng.standard_normal(len(w), np.float32)
    with using_isa(isa):
        got = pdkit.conv(x, w, bias, out=old.copy("K"), **geometry.window, **options)
    assert_same(got, reference_conv(x, w, bias, out=old, **geometry.window, **options))


@settings(max_examples=150)
@given(geometries(), rngs, isas, st.sampled_from(FLOATS), st.booleans())
def test_nan_and_infinity_reach_only_the_sums_that_hold_them(geometry, rng, isa, dtype, last):
    x, w, g = (in_layout(array, last) for array in geometry.arrays(rng, dtype))
    finite_g = g.copy("K")
    for array in (x, g):
        array.flat[rng.integers(array.size, size=2)] = np.nan, np.inf
    runs = (
        lambda cls: pdkit.conv(x, w, implementation=cls, **options),
        lambda cls: pdkit.conv_backward_data(g, w, x.shape, implementation=cls, **options),
        lambda cls: pdkit.conv_backward_weights(x, finite_g, w.shape, implementation=cls, **options)[0],
    )
    options = {**geometry.window, "algorithm": "direct"}
    with using_isa(isa):
        for (base, reference), run in zip(REFERENCES.items(), runs, strict=True):
            wanted = run(reference)
            for name, got in by_each_implementation(base, run).items():
                assert_same(got, wanted, name)


@settings(max_examples=150)
@given(geometries(channels=(1, 3, 8, 17, 70, 300)), rngs, isas, st.sampled_from(FLOATS), st.booleans())
def test_an_image_has_the_same_bits_alone_or_in_a_batch(geometry, rng, isa, dtype, last):
    x, w = (rng.standard_normal(shape).astype(dtype) for shape in ((3, *geometry.src[1:]), geometry.weights))
    x, options = in_layout(x, last), {**geometry.window, "algorithm": "direct"}
    with using_isa(isa):
        assert_same(pdkit.conv(x, w, **options)[1:2], pdkit.conv(x[1:2], w, **options))


def assert_views_act_as_copies(geometry, rng, dtype, views):
    """``views`` names the form of x, w, bias, an operand and out."""
    x, w, operand = geometry.arrays(rng, dtype)
    arrays = x, w, small_integers(rng, len(w), np.int32 if dtype in BYTES else dtype), operand
    arrays = [VIEWS[name](array) for name, array in zip(views, arrays, strict=False)]
    old = small_integers(rng, geometry.dst, dtype)
    x, w, bias, operand = copies = [np.array(array, array.dtype.newbyteorder("="), order="C") for array in arrays]
    options = {**geometry.window, "algorithm": "direct", "scales": {"src": 0.01} if dtype in BYTES else None}
    wanted = reference_conv(x, w, bias, post_ops=[PRelu(operand), Sum()], out=old.copy(), **options)

    x, w, bias, operand = arrays
    layer = pdkit.Conv(w, bias, post_ops=[PRelu(), Sum()], **options)
    for run in (
        lambda out: pdkit.conv(x, w, bias, post_ops=[PRelu(operand), Sum()], out=out, **options),
        lambda out: layer(x, operand, out=out),
    ):
        for _ in range(2):  # the second call takes what the first cached
            out = VIEWS[views[-1]](old)
            assert run(out) is out
            assert_same(out.astype(dtype), wanted)
    for array, copy in zip(arrays, copies, strict=True):
        np.testing.assert_array_equal(array, copy)


@settings(max_examples=100)
@given(
    geometries(),
    rngs,
    st.sampled_from(FLOATS[:3] + BYTES),
    st.tuples(*[st.sampled_from(list(VIEWS))] * 4, st.sampled_from(list(WRITABLE_VIEWS))),
)
def test_any_mixture_of_views(geometry, rng, dtype, views):
    assert_views_act_as_copies(geometry, rng, dtype, views)


@pytest.mark.parametrize("view", VIEWS)
@settings(max_examples=5)
@given(geometry=geometries(channels=(5, 16)), rng=rngs)
def test_each_view_of_every_argument(view, geometry, rng):
    out_view = view if view in WRITABLE_VIEWS else "contiguous"
    assert_views_act_as_copies(geometry, rng, FLOATS[0], [view] * 4 + [out_view])

    x, w, g = map(VIEWS[view], geometry.arrays(rng))
    plain_x, plain_w, plain_g = (np.array(array, np.float32, order="C") for array in (x, w, g))
    options = {**geometry.window, "algorithm": "direct"}
    got = pdkit.conv_backward_data(g, w, x.shape, out=VIEWS[out_view](poisoned(x.shape, np.float32)), **options)
    assert_same(got.astype(np.float32), pdkit.conv_backward_data(plain_g, plain_w, x.shape, **options))
    got = pdkit.conv_backward_weights(x, g, w.shape, **options)
    assert_same(got[0], pdkit.conv_backward_weights(plain_x, plain_g, w.shape, **options)[0])


def test_one_layer_tells_views_of_the_same_shape_apart():
    rng = np.random.default_rng(0)
    x, w, operand = (small_integers(rng, shape) for shape in ((2, 4, 5, 5), (4, 4, 1, 1), (2, 4, 5, 5)))
    layer = pdkit.Conv(w, post_ops=[Binary("add")])
    for view in [*VIEWS.values()] * 2:
        assert_same(layer(view(x), operand), reference_conv(view(x), w) + operand)
        assert_same(layer(x, view(operand)), reference_conv(x, w) + view(operand))


def test_a_slice_as_out_leaves_its_neighbours_alone():
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (2, 3, 6, 7)), small_integers(rng, (5, 3, 3, 3))
    for last in (False, True):
        whole, wanted = poisoned((2, 9, 4, 5), np.float32, last), poisoned((2, 9, 4, 5), np.float32)
        pdkit.conv(x, w, out=whole[:, 2:7])
        wanted[:, 2:7] = reference_conv(x, w)
        assert_same(whole, wanted)


def test_out_may_interleave_with_the_input():
    whole = small_integers(np.random.default_rng(0), (1, 6, 4, 4))
    w = np.ones((3, 3, 1, 1), np.float32)
    wanted = reference_conv(whole[:, ::2], w)
    assert_same(pdkit.conv(whole[:, ::2], w, out=whole[:, 1::2]), wanted)
