"""Layers own their weights, pack them once, and pickle."""

import copy
import gc
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest

import pdkit
from pdkit import Binary, Depthwise, Eltwise, PRelu, Sum
from tests.support import (
    BFLOAT16,
    TUNED,
    assert_same,
    channels_last,
    poisoned,
    reference_conv,
    small_integers,
    using_isa,
)

# Layers from `stored_layers` in format 1. Never regenerate it: users have such files.
VERSION_1 = Path(__file__).with_name("layers_v1.pickle")


@pytest.fixture
def packings(monkeypatch):
    """The weights of each call of a tuned implementation's ``pack``."""
    seen = []
    for cls, pack in [(cls, cls.pack) for cls in TUNED]:
        monkeypatch.setattr(cls, "pack", lambda self, w, *rest, pack=pack: seen.append(w) or pack(self, w, *rest))
    return seen


def test_a_layer_keeps_its_own_copy_of_every_array():
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (1, 3, 9), np.uint8), small_integers(rng, (4, 3, 3), np.int8)
    bias, scale, zero_point, operand = rng.integers(1, 5, (4, 4)).astype(np.float32)
    filters = small_integers(rng, (4, 1, 3), np.int8)
    options = {"scales": {"weights": scale}, "zero_points": {"weights": zero_point}}
    options["post_ops"] = [Binary("add", operand[:, None]), Depthwise(filters, bias)]
    wanted, layer = pdkit.conv(x, w, bias, **options), pdkit.Conv(w, bias, **options)
    for array in (w, bias, scale, zero_point, operand, filters):
        array[...] = 1
    options["post_ops"].clear()
    options["scales"].clear()
    assert_same(layer(x), wanted)


def test_one_layer_takes_any_size_layout_and_type():
    rng = np.random.default_rng(0)
    w, bias = small_integers(rng, (18, 5, 3, 3), np.int8), small_integers(rng, 18)
    layer = pdkit.Conv(w, bias, padding=1, algorithm="direct")
    for dtype in (np.uint8, np.float32, np.int8, np.float64, BFLOAT16, np.float16, np.uint8):
        for shape in ((2, 5, 9, 40), (5, 1, 1), (1, 5, 30, 2), (0, 5, 3, 3)):
            x = small_integers(rng, shape, dtype)
            wanted = reference_conv(x, w, bias, padding=1)
            assert_same(layer(x), wanted)
            assert_same(layer(channels_last(x) if x.ndim == 4 else x), wanted)


def test_a_layer_follows_a_change_of_instruction_set(isa):
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (1, 9, 20), np.uint8), small_integers(rng, (35, 9, 3), np.int8)
    layer, wanted = pdkit.Conv(w), reference_conv(x, w)
    with using_isa("generic"):
        assert_same(layer(x), wanted)
    assert_same(layer(x), wanted)


def test_operands_left_out_are_passed_in_chain_order():
    rng = np.random.default_rng(0)
    x, w, first, own, slope = (small_integers(rng, shape) for shape in ((2, 3, 9), (4, 3, 1), (2, 4, 9), 9, (4, 1)))
    layer = pdkit.Conv(w, post_ops=[Binary("sub"), Binary("mul", own), PRelu()])
    for _ in range(2):
        v = (reference_conv(x, w) - first) * own
        assert_same(layer(x, first, slope), np.where(v >= 0, v, slope * v))
        first, slope = first + 1, slope - 1


def test_results_do_not_share_memory():
    layer, x = pdkit.Conv(np.ones((1, 1, 1))), np.ones((1, 1, 4))
    assert [result.max() for result in [layer(x * factor) for factor in (1, 2, 3)]] == [1, 2, 3]


@pytest.mark.parametrize(
    ("layer_type", "function"), [(pdkit.Conv, pdkit.conv), (pdkit.ConvTranspose, pdkit.conv_transpose)]
)
@pytest.mark.parametrize("groups", [1, 20])
def test_a_call_overrides_src_and_dst_without_repacking(isa, packings, layer_type, function, groups):
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (1, 20, 6, 7), np.uint8), small_integers(rng, (20, 20 // groups, 3, 3), np.int8)
    bias, options = rng.standard_normal(20), {"padding": 1, "groups": groups}
    scales = {"src": 0.02, "weights": rng.uniform(0.001, 0.01, 20), "dst": 0.3}
    zero_points = {"src": 128, "dst": 100}
    calls = [
        ({}, {}),
        ({"src": 0.01}, {"src": 99}),
        ({"src": 0.03, "dst": 0.5}, {"src": 140, "dst": 7}),
        ({"dst": rng.uniform(0.2, 0.5, 20)}, {"dst": rng.integers(90, 150, 20)}),
        ({}, {}),
    ]
    layer = layer_type(w, bias, scales=scales, zero_points=zero_points, **options)
    results = [layer(x, scales=own_scales, zero_points=own_points) for own_scales, own_points in calls]
    assert len(packings) == 1
    for got, (own_scales, own_points) in zip(results, calls, strict=True):
        assert_same(
            got, function(x, w, bias, scales=scales | own_scales, zero_points=zero_points | own_points, **options)
        )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"scales": {"weights": 1}}, "'weights'"),
        ({"zero_points": {"weights": 1}}, "'weights'"),
        ({"scales": {"src": 0.25}}, "integer bias"),
        ({"scales": {"dst": 0}}, r"scales\['dst'\]"),
        ({"zero_points": {"src": 256}}, r"zero_points\['src'\]"),
    ],
)
def test_bad_overrides(overrides, message):
    x, out = np.ones((1, 1, 3), np.uint8), poisoned((1, 1, 3), np.uint8)
    layer = pdkit.Conv(
        np.ones((1, 1, 1), np.int8), np.int32([1]), scales={"src": 0.5, "dst": 1}, zero_points={"src": 0}
    )
    layer(x, out=out.copy())
    with pytest.raises(pdkit.InvalidArgument, match=message):
        layer(x, out=out, **overrides)
    assert_same(out, poisoned(out.shape, np.uint8))


@pytest.mark.parametrize("dtype", [bool, np.int64])
def test_a_result_type_that_no_input_could_have_is_refused_at_once(dtype):
    with pytest.raises(pdkit.InvalidArgument, match=f"result cannot be {np.dtype(dtype)}"):
        pdkit.Conv(np.ones((1, 1, 1)), dtype=dtype)


def test_similar_sizes_share_one_packing(packings):
    layer = pdkit.Conv(np.ones((64, 16, 3, 3), np.float32), algorithm="direct")
    for height in range(20, 40):
        layer(np.ones((1, 16, height, 20), np.float32))
    assert len(packings) == 1


def test_no_cache_keeps_a_caller_s_arrays():
    shapes = (1, 3, 9), (3, 3, 1), 3, (1, 3, 9), (3, 1, 1), (1, 3, 9)
    x, w, bias, operand, filters, out = arrays = [np.ones(shape, np.float32) for shape in shapes]
    pdkit.conv(x, w, bias, post_ops=[Binary("add", operand), Depthwise(filters, bias)], out=out)
    pdkit.conv_transpose(x, w, bias, post_ops=[PRelu(operand)], out=out)
    pdkit.conv_backward_weights(x, operand, w.shape)
    layer = pdkit.Conv(w, bias, post_ops=[Binary("add")])
    layer(x, operand, out=out)
    alive = list(map(weakref.ref, arrays))
    del x, w, bias, operand, filters, out, arrays
    gc.collect()
    assert [reference() is None for reference in alive] == [True] * 6


def ramp(shape, dtype):
    return (np.arange(np.prod(shape)) * 7 % 5).reshape(shape).astype(dtype)


def stored_layers():
    """Layers that use every setting between them, each with an input."""
    chain = [Eltwise("clip", -3, 500), Binary("sub", ramp(4, "f4"), scale=0.5, zero_point=2), PRelu(ramp(1, "f4") + 2)]
    geometry = {"stride": (2, 1), "padding": ((1, 2), (0, 1)), "dilation": (1, 2), "groups": 2}
    options = {"padding_mode": "reflect", "channel_axis": -1, "dtype": np.float64, "algorithm": "direct"}
    fused = Depthwise(
        ramp((4, 1, 3), "i1"), ramp(4, "i4"), stride=2, padding=1, scales={"src": 0.3, "weights": 0.1},
        zero_points={"src": 3}, src_dtype=np.uint8,
    )  # fmt: skip
    quantization = {"scales": {"src": 0.5, "weights": [0.1, 0.2, 0.3, 0.4], "dst": 0.25}, "zero_points": {"src": 1}}
    return [
        (
            pdkit.Conv(ramp((4, 3, 3, 2), "f4"), ramp(4, "f4"), post_ops=chain, **geometry, **options),
            ramp((7, 8, 6), "f4"),
        ),
        (pdkit.Conv(ramp((4, 3, 1), "i1"), post_ops=[fused], **quantization), ramp((2, 3, 9), "u1")),
        (
            pdkit.ConvTranspose(ramp((3, 2, 4), "f8"), stride=3, output_padding=2, padding=1, post_ops=[Sum(0.5)]),
            ramp((1, 3, 5), "f8"),
        ),
    ]


def assert_behave_as_stored_layers(layers):
    for layer, (original, x) in zip(layers, stored_layers(), strict=True):
        assert type(layer) is type(original)
        out = ramp((1, 2, 16), "f8") if type(layer) is pdkit.ConvTranspose else None
        assert_same(layer(x, out=copy.copy(out)), original(x, out=out))


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_layers_copy_and_pickle(clone):
    assert_behave_as_stored_layers([clone(layer) for layer, _ in stored_layers()])


def test_pickles_of_version_1_still_load():
    assert_behave_as_stored_layers(pickle.loads(VERSION_1.read_bytes()))


def test_a_pickle_holds_nothing_of_the_cpu_that_ran_it(isa):
    layer, x = stored_layers()[0]
    before = len(pickle.dumps(layer))
    layer(x)
    assert len(pickle.dumps(layer)) == before


def test_a_pickle_from_a_later_version_is_refused():
    layer = pdkit.Conv(np.ones((1, 1, 1)))
    with pytest.raises(pdkit.InvalidArgument, match="format 999"):
        layer.__setstate__({**layer.__getstate__(), "version": 999})
