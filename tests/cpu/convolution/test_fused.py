"""The Depthwise post-op equals two calls."""

import numpy as np
import pytest

import pdkit
from pdkit import Binary, Depthwise, Eltwise, MemoryDesc, PRelu, Sum
from tests.pointwise import GeneralPointwise
from tests.support import (
    FLOATS,
    REFERENCES,
    assert_same,
    by_each_implementation,
    in_layout,
    reference_conv,
    small_integers,
    tracing_memory,
    using_threads,
)

shapes = pytest.mark.parametrize(
    ("channels", "sizes", "taps", "window"),
    [
        (64, (13, 11), 3, {"padding": 1}),
        (97, (9, 14), 3, {"stride": 2, "padding": "same"}),
        (70, (8, 9), 5, {"stride": (1, 3), "padding": ((6, 0), (-1, 2))}),
        (5, (6, 7), 2, {}),
    ],
)


def assert_every_way_gives(wanted, x, w, bias, old, **options):
    def run(cls):
        return pdkit.conv(x, w, bias, implementation=cls, out=None if old is None else old.copy("K"), **options)

    results = by_each_implementation(pdkit.ConvolutionForward, run)
    results["reference"] = run(REFERENCES[pdkit.ConvolutionForward])
    if x.dtype.name in GeneralPointwise.dtypes and w.shape[2:] == (1, 1):
        results["ctx.finish"] = run(GeneralPointwise)
    for name, got in results.items():
        assert_same(got, wanted, name)


@shapes
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floats_with_operands_on_both_sides(isa, dtype, channels, sizes, taps, window):
    rng, last = np.random.default_rng(0), channels % 2 == 0
    x, w, filters, bias, second_bias, residual, slope = (
        small_integers(rng, shape, dtype)
        for shape in [
            (2, 7, *sizes),
            (channels, 7, 1, 1),
            (channels, 1, taps, taps),
            channels,
            channels,
            (2, channels, *sizes),
            (channels, 1, 1),
        ]
    )
    before = [Binary("add", residual), Eltwise("clip", -6, 6)]
    middle = reference_conv(x, w, bias, post_ops=before)
    old, gate = small_integers(rng, (2, *reference_conv(middle, filters, groups=channels, **window).shape), dtype)
    after = [PRelu(slope), Sum(), Binary("mul", gate)]
    wanted = reference_conv(middle, filters, second_bias, groups=channels, post_ops=after, out=old.copy(), **window)
    chain = [*before, Depthwise(filters, second_bias, **window), *after]
    assert_every_way_gives(wanted, in_layout(x, last), w, bias, in_layout(old, last), post_ops=chain)

    layer = pdkit.Conv(w, bias, post_ops=[Binary("add"), *chain[1:-1], Binary("mul")])
    assert_same(layer(x, residual, gate, out=old), wanted)


@pytest.mark.parametrize(("dtype", "weights_type"), [("f4", "f4"), ("u1", "i1"), ("u1", "u1")])
def test_both_stages_agree_on_the_panels_for_every_number_of_vectors(isa, dtype, weights_type):
    rng = np.random.default_rng(0)
    for channels in range(8, 150, 8):
        x, w = small_integers(rng, (1, 4, 9, 10), dtype), small_integers(rng, (channels, 4, 1, 1), weights_type)
        filters = small_integers(rng, (channels, 1, 3, 3), weights_type)
        options = {"post_ops": [Depthwise(filters, padding=1, src_dtype=dtype)]}
        if dtype == "u1":
            options.update(scales={"src": 0.002}, dtype="f4")
        assert_every_way_gives(reference_conv(x, w, **options), x, w, None, None, **options)


@shapes
@pytest.mark.parametrize("middle_type", [None, np.int8])
def test_integers_are_really_quantised_in_between(isa, middle_type, channels, sizes, taps, window):
    rng = np.random.default_rng(0)
    x, w = (
        in_layout(small_integers(rng, (2, 7, *sizes), np.uint8), True),
        small_integers(rng, (channels, 7, 1, 1), np.int8),
    )
    filters, residual = small_integers(rng, (channels, 1, taps, taps), np.int8), small_integers(rng, sizes, np.uint8)
    bias, second_bias = rng.standard_normal(channels), rng.integers(-999, 999, channels)
    first_scale, second_scale = rng.uniform(0.001, 0.01, (2, channels))
    before, after = [Binary("add", residual, scale=0.01, zero_point=99)], [PRelu(rng.random((channels, 1, 1)))]
    scales, zero_points = {"src": 0.02, "weights": first_scale}, {"src": 120, "weights": 2}
    inner = {"scales": {"src": 0.05, "weights": second_scale}, "zero_points": {"src": 70, "weights": -1}}

    middle = reference_conv(
        x,
        w,
        bias,
        scales=scales | {"dst": 0.05},
        zero_points=zero_points | {"dst": 70},
        post_ops=before,
        dtype=middle_type,
    )
    second = {"scales": inner["scales"] | {"dst": 0.1}, "zero_points": inner["zero_points"] | {"dst": 30}}
    wanted = reference_conv(middle, filters, second_bias, groups=channels, post_ops=after, **second, **window)
    chain = [*before, Depthwise(filters, second_bias, src_dtype=middle_type, **inner, **window), *after]
    options = {"scales": scales | {"dst": 0.1}, "zero_points": zero_points | {"dst": 30}, "post_ops": chain}
    assert_every_way_gives(wanted, x, w, bias, None, **options)


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "filters_shape", "first"),
    [
        ((1, 4, 150, 90), (64, 4, 1, 1), (64, 1, 3, 3), {}),
        ((2, 4, 9, 9), (64, 4, 1, 1), (64, 1, 3, 3), {"stride": 2, "padding": 2}),
        ((2, 4, 9, 9), (64, 2, 3, 3), (64, 1, 3, 3), {"groups": 2, "padding": 1, "padding_mode": "reflect"}),
        ((1, 4, 9, 9), (64, 4, 1, 1), (128, 1, 3, 3), {}),
        ((4, 3000), (64, 4, 1), (64, 1, 7), {}),
        ((1, 4, 4, 5, 6), (64, 4, 1, 1, 1), (64, 1, 3, 3, 3), {}),
    ],
    ids=["many_bands", "strided", "any_first", "multiplier", "1d", "3d"],
)
def test_other_geometries(x_shape, w_shape, filters_shape, first):
    rng = np.random.default_rng(0)
    x, w, filters = (small_integers(rng, shape) for shape in (x_shape, w_shape, filters_shape))
    wanted = reference_conv(reference_conv(x, w, **first), filters, groups=64, padding=1)
    options = {"post_ops": [Depthwise(filters, padding=1)], "algorithm": "direct", **first}
    results = by_each_implementation(
        pdkit.ConvolutionForward, lambda cls: pdkit.conv(x, w, implementation=cls, **options)
    )
    for name, got in results.items():
        assert_same(got, wanted, name)


def test_src_dtype_rounds_a_float_intermediate():
    x, w, filters = (
        np.float32([[[1, 3, 5, 999]]]),
        np.full((64, 1, 1), 0.5, np.float32),
        np.ones((64, 1, 1), np.float32),
    )
    got = pdkit.conv(x, w, post_ops=[Depthwise(filters, src_dtype=np.uint8)])
    assert_same(got, np.tile(np.float32([0, 2, 2, 255]), (1, 64, 1)))


def test_a_descriptor_reports_the_final_dst_and_takes_the_values_with_the_call():
    rng = np.random.default_rng(0)
    x, w, filters = (small_integers(rng, shape) for shape in ((1, 3, 9, 9), (64, 3, 1, 1), (64, 1, 3, 3)))
    attr = pdkit.Attributes(post_ops=[Depthwise(MemoryDesc.of(filters), stride=2)])
    pd = pdkit.ConvolutionForward.create(src=MemoryDesc.of(x), weights=MemoryDesc.of(w), attr=attr)
    wanted = reference_conv(reference_conv(x, w), filters, stride=2, groups=64)
    assert pd.dst.shape == wanted.shape
    assert_same(pd(src=x, weights=w, depthwise=Depthwise(filters)), wanted)
    assert_same(pd(src=x, packed=pd.pack(w, None), depthwise=Depthwise(filters)), wanted)
    with pytest.raises(pdkit.InvalidArgument, match="depthwise="):
        pd(src=x, weights=w)


def test_the_intermediate_is_never_whole():
    x, w = in_layout(np.ones((1, 16, 224, 224), np.float32), True), np.ones((96, 16, 1, 1), np.float32)
    chain, out = (
        [Depthwise(np.ones((96, 1, 3, 3), np.float32), stride=2, padding=1)],
        in_layout(np.ones((1, 96, 112, 112), np.float32), True),
    )
    with using_threads(2), tracing_memory() as allocated:
        pdkit.conv(x, w, post_ops=chain, out=out)
        assert allocated()[1] < 96 * 224 * 224 * 4 // 4
