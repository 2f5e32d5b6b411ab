import pickle

import numpy as np
import pytest

import pdkit
from tests.support import FLOATS, assert_same, by_each_implementation, in_layout, registered, small_integers

# Channels in and out, groups, kernel and stride: something for each implementation.
LAYERS = [(20, 24, 1, 3, 1), (20, 24, 1, 1, 1), (32, 32, 32, 3, 2), (2, 1, 1, 3, 1), (3, 20, 1, 4, 2), (6, 2, 1, 4, 4)]


def chain(rng, channels, dtype=np.float32):
    """Pre-ops that do not keep zero, so that padding which passed through them would show, and their meaning."""
    gate, shift = small_integers(rng, (2, channels, 1, 1), dtype), np.full((channels, 1, 1), 1, dtype)
    slope = small_integers(rng, (channels, 1, 1), dtype)
    entries = [pdkit.Eltwise("abs"), pdkit.Binary("mul", gate), pdkit.PRelu(slope), pdkit.Binary("add", shift)]

    def meaning(x):
        gated = np.abs(x) * gate
        return (np.where(gated > 0, gated, gated * slope) + shift).astype(dtype)

    return entries, meaning


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("inputs", "outputs", "groups", "taps", "stride"), LAYERS)
def test_each_implementation_applies_them_before_padding(inputs, outputs, groups, taps, stride, transposed, last):
    rng = np.random.default_rng(0)
    x = in_layout(small_integers(rng, (2, inputs, 9, 21)), last)
    channels = (inputs, outputs // groups) if transposed else (outputs, inputs // groups)
    w, (entries, meaning), before = small_integers(rng, (*channels, taps, taps)), chain(rng, inputs), x.copy()
    function = pdkit.conv_transpose if transposed else pdkit.conv
    geometry = {"stride": stride, "padding": 1, "groups": groups}

    wanted = function(meaning(x), w, algorithm="direct", **geometry)
    results = by_each_implementation(
        pdkit.ConvolutionBackwardData if transposed else pdkit.ConvolutionForward,
        lambda implementation: function(x, w, pre_ops=entries, implementation=implementation, **geometry),
    )
    for name, got in results.items():
        assert_same(np.rint(got), wanted, name)
    assert_same(x, before)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("mode", ["zeros", "reflect"])
def test_any_float_type_and_padding_mode(dtype, mode):
    rng = np.random.default_rng(1)
    x, w = small_integers(rng, (2, 3, 5, 6), dtype), small_integers(rng, (4, 3, 3, 3), dtype)
    entries, meaning = chain(rng, 3, dtype)
    got = pdkit.conv(x, w, padding=1, padding_mode=mode, pre_ops=entries)
    assert_same(got, pdkit.conv(meaning(x), w, padding=1, padding_mode=mode))


def test_their_operands_come_before_those_of_the_post_ops():
    x, w = np.float32([[[1, 2, 3]]]), np.ones((1, 1, 2), "f4")
    layer = pdkit.Conv(w, pre_ops=[pdkit.Binary("mul")], post_ops=[pdkit.Binary("add")])
    for each in (layer, layer, pickle.loads(pickle.dumps(layer))):
        assert each(x, np.float32([[10]]), np.float32([[1]])).tolist() == [[[31, 51]]]
    with pytest.raises(pdkit.InvalidArgument, match="pre-ops and post-ops take 2 operands"):
        layer(x, np.float32([[10]]))


@pytest.mark.parametrize(("supports", "first_seen"), [((), 4), (("pre_ops",), -2)])
def test_a_subclass_sees_them_only_if_it_asks(supports, first_seen):
    class Peeking(pdkit.ConvolutionForward):
        def execute(self, ctx):
            assert len(self.attr.pre_ops) == len(supports)
            ctx["dst"][...] = ctx["src"][0, 0, 0]

    Peeking.supports = frozenset(supports)
    with registered(Peeking):
        got = pdkit.conv(np.float32([[[-2, 1]]]), np.ones((1, 1, 2), "f4"), pre_ops=[pdkit.Eltwise("square")])
    assert got.tolist() == [[[first_seen]]]


@pytest.mark.parametrize(
    ("entry", "dtype", "message"),
    [
        (pdkit.Binary("add", np.ones(4, "f4")), "f4", "only with the sample and the channel"),
        (pdkit.Binary("add", np.ones((3, 1), "f4")), "f4", r"pre_ops\[0\] has shape \(3, 1\)"),
        (pdkit.Sum(), "f4", "Sum"),
        (pdkit.Eltwise("abs"), "i1", "for floating-point convolutions"),
    ],
)
def test_refusals(entry, dtype, message):
    with pytest.raises(pdkit.InvalidArgument, match=message):
        pdkit.conv(np.ones((1, 2, 4), dtype), np.ones((1, 2, 2), dtype), pre_ops=[entry])
