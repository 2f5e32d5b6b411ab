"""``reduce``, ``softmax`` and the normalisations, as a user meets them."""

import pickle
from functools import partial

import numpy as np
import pytest

import pdkit
from pdkit import Binary, Eltwise, InvalidArgument, MemoryDesc, group_norm, layer_norm, reduce, rms_norm, softmax
from tests.support import FLOATS, assert_close, assert_same, channels_last, registered

FUNCTIONS = {
    "reduce": partial(reduce, name="mean", axis=-1, keepdims=True),
    "softmax": softmax,
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "group_norm": partial(group_norm, groups=2),
}
functions = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
X = np.random.default_rng(0).integers(0, 9, (2, 4, 3, 5)).astype(np.float32)


@functions
def test_the_result_keeps_the_type_and_the_memory_order(function):
    for dtype in FLOATS:
        y = function(channels_last(X.astype(dtype)))
        assert (y.dtype, y.strides[1]) == (dtype, dtype.itemsize)


@functions
def test_any_array_gives_what_a_clean_one_does(function):
    wanted, spaced = function(X.astype("f8")), np.repeat(X.astype("f8"), 2, -1)[..., ::2]
    spaced.flags.writeable = False
    for x in X.tolist(), X.astype("u1"), X.astype("i8"), X.astype(">f8"), spaced:
        assert_same(function(x), wanted)
    assert_same(function(X, dtype="f8"), wanted)
    assert_close(function(np.asfortranarray(X, "f8"), out=np.zeros(wanted.shape[::-1]).T), wanted, 1e-15)


@functions
@pytest.mark.parametrize("shape", [(0, 2, 3), (2, 0, 3), (2**40, 0, 1)])
def test_no_elements(function, shape):
    assert function(np.ones(shape, "f4")).shape[:2] == shape[:2]


def test_no_values_along_the_axis():
    x = np.ones((2, 0), "f4")
    assert_same(reduce(x, "sum", 1, post_ops=[Binary("add", 1)]), np.float32([1, 1]))
    assert np.isnan(reduce(x.T, "mean", 0)).tolist() == [True, True]
    assert softmax(x).shape == layer_norm(x, np.ones(0)).shape == (2, 0)


def test_reductions_take_axes_as_numpy_does():
    for axis in None, (), -1, (3, 0), np.array([1, 2]), np.int64(1):
        for name in "sum", "max", "min":
            wanted = getattr(X, name)(tuple(axis) if np.ndim(axis) else axis)
            assert_same(reduce(X, name, axis), np.asarray(wanted))


def test_long_sums_lose_nothing():
    x = np.full(3_000_000, 0.1, np.float32)
    for shape in (-1,), (-1, 3), (-1, 100):
        np.testing.assert_allclose(reduce(x.reshape(shape), "mean", 0), np.float32(0.1), 2e-6)
    assert reduce(np.ones(70_000, "f2"), "sum", dtype="f4") == 70_000


def test_infinities(isa):
    x = np.float32([[-np.inf, 3e38, -3e38, 3e38], [-np.inf] * 4, [np.inf, 0, 0, 0]])
    assert_same(softmax(x), np.float32([[0, 0.5, 0, 0.5], [np.nan] * 4, [np.nan] * 4]))
    assert softmax(np.float32([0, -200, -np.inf]), log=True).tolist() == [0, -200, -np.inf]
    assert_same(reduce(x, "max", 1), x.max(1))
    assert_same(reduce(x, "min", 0), x.min(0))
    assert np.isnan(layer_norm(x)).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_small_shares_of_a_softmax_are_accurate(isa, dtype):
    info = np.finfo(dtype)
    x = np.linspace(0, np.log(info.tiny) + 4, 2000).astype(dtype)
    powers = np.exp(x.astype(np.longdouble))
    np.testing.assert_allclose(softmax(x), powers / powers.sum(), 5 * info.eps)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("mean", [0, 2.5, 1e4, -1e6])
def test_a_large_mean_costs_no_accuracy(isa, axis, mean):
    x = np.random.default_rng(0).normal(mean, 1, (200, 300)).astype("f4")
    exact = x.astype("f8")
    wanted = (exact - exact.mean(axis, keepdims=True)) / exact.std(axis, keepdims=True)
    assert_close(layer_norm(x, axis=axis, eps=0), wanted, 2e-6)


@pytest.mark.parametrize("value", [0, 0.1, -12345.678, 1e30])
def test_a_constant_fibre_gives_exactly_the_bias(isa, value):
    bias = np.arange(49, dtype="f4")
    assert_same(layer_norm(np.full((2, 49), value, "f4"), bias=bias), np.stack([bias, bias]))


def test_group_norm_with_channels_last():
    weight, operand = np.arange(4.0), np.arange(4.0)
    wanted = group_norm(X, 2, weight, post_ops=[Binary("add", operand[:, None, None])])
    got = group_norm(np.moveaxis(X, 1, -1).copy(), 2, weight, channel_axis=-1, post_ops=[Binary("add", operand)])
    assert got.flags.c_contiguous
    assert_close(got, np.moveaxis(wanted, 1, -1), 1e-6)


def test_later_calls_see_new_weights():
    weight = np.ones(5, "f2")
    first = rms_norm(X, weight)
    weight *= 2
    assert_same(rms_norm(X, weight), 2 * first)


@pytest.mark.parametrize(
    ("function", "keywords", "message"),
    [
        (softmax, {"axis": 4}, r"axis 4 is out of range for shape \(2, 4, 3, 5\)"),
        (softmax, {"axis": 1.0}, "axis must be an integer, not 1.0"),
        (layer_norm, {"axis": (1, -3)}, "twice"),
        (layer_norm, {"axis": None}, "axis must be an integer, not None"),
        (layer_norm, {"weight": np.ones(3)}, r"weight has shape \(3,\), and axes \(3,\) of shape .* need \(5,\)"),
        (rms_norm, {"eps": -1}, "eps must be .* not -1"),
        (group_norm, {"groups": 3}, "4 channels cannot be split into 3 groups"),
        (group_norm, {"groups": 0}, "4 channels cannot be split into 0 groups"),
        (group_norm, {"groups": None}, "groups must be an integer"),
        (group_norm, {"groups": 2, "bias": np.ones(2)}, r"bias has shape \(2,\), and 4 channels need \(4,\)"),
        (group_norm, {"groups": 2, "channel_axis": 2}, "channel_axis must be 1"),
        (group_norm, {"x": np.ones(4), "groups": 2}, r"batch and the channels, not shape \(4,\)"),
        (reduce, {"name": "prod"}, "unknown reduction 'prod'; choose from sum, mean, max, min"),
        (reduce, {"name": "sum", "axis": 0}, r"this call gives \(4, 3, 5\)"),
        (reduce, {"x": np.ones((*X.shape, 0)), "name": "max", "axis": -1}, "no values to take the max of"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(function, keywords, message):
    out = np.zeros_like(X)
    with pytest.raises(InvalidArgument, match=message):
        function(**{"x": X, "out": out} | keywords)
    assert not out.any()


@pytest.mark.parametrize(
    ("kind", "name"), [(pdkit.Reduction, "reduce"), (pdkit.Softmax, "softmax"), (pdkit.Normalization, "group_norm")]
)
def test_a_registered_subclass_is_chosen_and_can_finish(kind, name):
    class Sevens(kind):
        supports = frozenset({"post_ops"})

        def execute(self, ctx):
            ctx.finish(np.full(self.dst.shape, 7))

    with registered(Sevens):
        assert (FUNCTIONS[name](X, post_ops=[Eltwise("square")]) == 49).all()


def test_descriptors_pickle():
    src, scale = MemoryDesc.of(X), np.arange(5, dtype="f4")
    for descriptor, arrays, wanted in [
        (pdkit.Reduction.create(src=src, algorithm="max", axis=1), {}, X.max(1)),
        (pdkit.Softmax.create(src=src, log=True), {}, softmax(X, log=True)),
        (pdkit.Normalization.create(src=src, scale=MemoryDesc.of(scale)), {"scale": scale}, layer_norm(X, scale)),
    ]:
        assert_same(pickle.loads(pickle.dumps(descriptor))(src=X, **arrays), wanted)
