"""8-bit convolution is exact: the same bits everywhere, and no silent wrap-around."""

import itertools

import numpy as np
import pytest

import pdkit
from pdkit import Eltwise
from pdkit.primitives.convolution.reference import ReferenceForward
from tests.support import (
    BFLOAT16,
    BYTES,
    assert_all_equal_reference,
    assert_same,
    by_each_implementation,
    in_layout,
    poisoned,
    reference_conv,
    small_integers,
)

FORWARD = pdkit.ConvolutionForward
type_pairs = pytest.mark.parametrize(("src_type", "weights_type"), list(itertools.product(BYTES, BYTES)), ids=str)
# Source channels, result channels and groups: dense, depthwise, and very few channels.
SHAPES = [(19, 35, 1), (20, 20, 20), (2, 1, 1)]


def limits(dtype):
    return np.iinfo(dtype).min, np.iinfo(dtype).max


@type_pairs
def test_extreme_values_against_extreme_zero_points(isa, src_type, weights_type):
    taps_inside = np.int32([2, *[3] * 31, 2])
    for (inputs, outputs, groups), src, weight, opposite in itertools.product(
        SHAPES, limits(src_type), limits(weights_type), [False, True]
    ):
        x, w = np.full((1, inputs, 33), src, src_type), np.full((outputs, inputs // groups, 3), weight, weights_type)
        zero_points = {"src": sum(limits(src_type)) - src, "weights": sum(limits(weights_type)) - weight}
        product = (src - opposite * zero_points["src"]) * (weight - opposite * zero_points["weights"])
        got = pdkit.conv(x, w, padding=1, groups=groups, zero_points=zero_points if opposite else None)
        assert_same(got, np.broadcast_to(product * (inputs // groups) * taps_inside, (1, outputs, 33)))


@type_pairs
@pytest.mark.parametrize(("inputs", "outputs", "groups"), SHAPES)
def test_every_result_type_with_parameters_per_tensor_and_per_channel(
    isa, src_type, weights_type, inputs, outputs, groups
):
    rng = np.random.default_rng(0)
    x = small_integers(rng, (2, inputs, 5, 18), src_type)
    w = small_integers(rng, (outputs, inputs // groups, 3, 2), weights_type)
    for stored in [*BYTES, np.int32, np.float32, BFLOAT16]:
        counts = [channels if rng.random() < 0.5 else 1 for channels in (outputs, outputs, inputs, outputs, outputs)]
        options = {"padding": ((1, 2), (1, 0)), "dilation": (2, 1), "groups": groups}
        options["scales"] = {"src": 0.013, "weights": rng.uniform(0.001, 0.005, counts[0])}
        options["scales"]["dst"] = rng.uniform(0.05, 0.2, counts[1])
        options["zero_points"] = {
            "src": rng.integers(-9, 9, counts[2]) + 128 * (src_type == np.uint8),
            "weights": rng.integers(-9, 9, counts[3]) + 128 * (weights_type == np.uint8),
            "dst": rng.integers(20, 60, counts[4]),
        }
        bias = rng.standard_normal(outputs) if rng.random() < 0.5 else rng.integers(-9999, 9999, outputs)
        wanted = reference_conv(x, w, bias, dtype=stored, **options)
        for last in (False, True):
            got = pdkit.conv(in_layout(x, last), w, bias, out=poisoned(wanted.shape, stored, last), **options)
            assert_same(got, wanted)


@pytest.mark.parametrize(("outputs", "groups"), [(1, 1), (20, 1), (20, 20)])
@pytest.mark.parametrize("zero_point", [0, 1])
def test_ties_go_to_even_after_the_zero_point_is_added(isa, outputs, groups, zero_point):
    values = np.arange(-128, 128)
    x, w = in_layout(np.tile(values, (1, groups, 1)).astype(np.int8), True), np.ones((outputs, 1, 1), np.int8)
    got = pdkit.conv(x, w, groups=groups, scales={"dst": 2}, zero_points={"dst": zero_point})
    assert_same(got, np.tile([round(value / 2 + zero_point) for value in values], (1, outputs, 1)).astype(np.int8))


@pytest.mark.parametrize(("outputs", "groups"), [(1, 1), (20, 1), (20, 20)])
def test_each_step_rounds_to_float32_with_no_fused_multiply_add(isa, outputs, groups):
    rng, values = np.random.default_rng(0), np.arange(256, dtype=np.float32)
    x, w = in_layout(np.tile(values, (1, groups, 1)).astype(np.uint8), True), np.full((outputs, 1, 1), 113, np.int8)
    weights_scale, dst_scale, bias = rng.uniform(0.1, 3, (3, outputs, 1)).astype(np.float32)
    scales = {"src": np.float32(0.0137), "weights": weights_scale.ravel(), "dst": dst_scale.ravel()}
    got = pdkit.conv(x, w, bias.ravel(), groups=groups, scales=scales, zero_points={"dst": 3}, dtype=np.float32)
    assert_same(got[0], (values * 113 * (scales["src"] * weights_scale) + bias) * (1 / dst_scale) + 3)


def test_an_integer_bias_joins_the_sum_and_a_float_bias_is_real(isa):
    x, w = np.full((1, 1, 1), 10, np.uint8), np.full((1, 1, 1), 3, np.int8)
    assert pdkit.conv(x, w, np.int32([6]), scales={"src": 0.25}).item() == 9
    assert pdkit.conv(x, w, np.float32([6]), scales={"src": 0.25}).item() == 13.5
    assert pdkit.conv(x, w, np.int32([2**30 + 1])).item() == 2**30 + 31


def test_an_int32_result_saturates_once_it_has_been_a_float(isa):
    x, w = np.int8([[[-100, 100, 0]]]), np.full((1, 1, 1), 100, np.int8)
    assert pdkit.conv(x, w, scales={"src": 1e9}, dtype=np.int32).tolist() == [[[-(2**31), 2147483520, 0]]]


@pytest.mark.parametrize("name", ["tanh", "gelu_erf", "swish"])
def test_a_transcendental_post_op_stays_within_one_step(isa, name):
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (1, 8, 200), np.int8), small_integers(rng, (20, 8, 3), np.int8)
    options = {"scales": {"src": 0.01, "weights": 0.004, "dst": 0.01}, "post_ops": [Eltwise(name)]}
    assert np.abs(pdkit.conv(x, w, **options).astype(int) - reference_conv(x, w, **options)).max() <= 1


def test_sums_just_inside_int32_are_exact(isa):
    channels = 2**31 // (255 * 255)
    x, w = np.full((1, channels, 2), 127, np.int8), np.zeros((3, channels, 1), np.uint8)
    bias = np.full(3, channels * 255 * 255 - (2**31 - 1), np.int32)
    options = {"zero_points": {"src": -128, "weights": 255}}
    for got in by_each_implementation(
        FORWARD, lambda cls: pdkit.conv(x, w, bias, implementation=cls, **options)
    ).values():
        assert_same(got, np.full((1, 3, 2), 1 - 2**31, np.int32))


def test_intermediate_sums_may_wrap(isa):
    # Before the zero point is taken out, these sums are nearly 2**32.
    x, w = np.full((1, 130_000, 2), 255, np.uint8), np.full((2, 130_000, 1), 127, np.int8)
    assert_all_equal_reference(FORWARD, lambda cls: pdkit.conv(x, w, zero_points={"src": 128}, implementation=cls))


@pytest.mark.parametrize("run", [pdkit.conv, reference_conv, lambda x, w, bias, out: pdkit.Conv(w, bias)(x, out=out)])
def test_a_sum_that_could_reach_the_limit_is_refused(run):
    x, w = np.zeros((1, 4, 2), np.uint8), np.int8([[1] * 4, [-100] * 4])[..., None]
    out, room = poisoned((1, 2, 2), np.int32), 2**31 - 255 * 400
    with pytest.raises(pdkit.InvalidArgument, match=r"channel 1 could overflow.*255.*400.*2147483648"):
        run(x, w, np.int32([0, -room]), out=out)
    assert_same(out, poisoned(out.shape, np.int32))
    assert run(x, w, np.int32([0, 1 - room]), out=out)[0, 1, 0] == 1 - room


def test_overflow_is_judged_with_each_call_s_zero_point():
    x, w = np.full((1, 70_000, 1), 255, np.uint8), np.full((1, 70_000, 1), 127, np.int8)
    layer = pdkit.Conv(w, zero_points={"src": 128})
    assert layer(x).item() == 70_000 * 127 * 127
    for run in (
        lambda: layer(x, zero_points={"src": 0}),
        lambda: pdkit.conv(x, w),
        lambda: pdkit.conv_transpose(x, w.swapaxes(0, 1)),
    ):
        with pytest.raises(pdkit.InvalidArgument, match="overflow"):
            run()


@pytest.mark.parametrize(("taps", "stride"), [(1, 1), (8, 4)])
def test_overflow_is_refused_with_weights_packed_by_hand(taps, stride):
    x, w = np.zeros((1, 4, 3), np.uint8), np.full((4, 1, taps), 100, np.int8)
    bias, out = np.int32([2**31 - 1000]), poisoned((1, 1, 2 * stride + taps), np.int32)
    arrays = {"diff_dst": x, "weights": w, "bias": bias, "diff_src": out}
    problem = {name: pdkit.MemoryDesc.of(array) for name, array in arrays.items()}
    descriptor = pdkit.ConvolutionBackwardData.create(**problem, stride=stride)
    with pytest.raises(pdkit.InvalidArgument, match="overflow"):
        descriptor(diff_dst=x, packed=descriptor.pack(w, None), bias=bias, diff_src=out)


def test_overflow_is_refused_when_the_packed_weights_are_the_plain_ones():
    x, w = np.full((1, 70_000, 1), 255, np.uint8), np.full((1, 70_000, 1), 127, np.int8)
    descriptor = ReferenceForward(src=pdkit.MemoryDesc.of(x), weights=pdkit.MemoryDesc.of(w))
    with pytest.raises(pdkit.InvalidArgument, match="overflow"):
        descriptor(src=x, packed=descriptor.pack(w, None))


@pytest.mark.parametrize("scales", [{"dst": 1e-42}, {"src": 1e30, "weights": 1e30}])
def test_scales_that_combine_to_infinity_are_refused(scales):
    with pytest.raises(pdkit.InvalidArgument, match="infinite in float32"):
        pdkit.conv(np.zeros((1, 1, 4), np.uint8), np.ones((1, 1, 1), np.int8), scales=scales)
