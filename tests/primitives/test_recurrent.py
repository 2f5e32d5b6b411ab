import pickle

import numpy as np
import pytest

import pdkit
from pdkit.primitives.recurrent.reference import ReferenceRecurrent
from tests.support import assert_close, assert_same, registered

BOTH = pytest.mark.parametrize("implementation", [None, ReferenceRecurrent])
RNG = np.random.default_rng(0)
W_IH, W_HH, BIAS = (RNG.normal(0, 0.5, shape).astype("f4") for shape in [(20, 3), (20, 5), (2, 20)])
X = RNG.uniform(-1, 1, (9, 2, 3)).astype("f4")
CODES = {"w_ih": np.ones((20, 3), "i1"), "w_hh": np.ones((20, 5), "i1"), "scales": {"src": 0.01, "weights": 0.01}}


def logistic(value):
    return 1 / (1 + np.exp(-value))


@BOTH
def test_the_gates_are_in_pytorchs_order(implementation):
    bias = [0.1, 0.2, 0.3, 0.4], None
    y, (h, c) = pdkit.LSTM([[1], [2], [3], [4]], [[-1]] * 4, bias, implementation=implementation)(
        [[[0.5]]], ([[1]], [[2]])
    )
    wanted = logistic(0.2) * 2 + logistic(-0.4) * np.tanh(0.8)
    assert_close([c, h, y[0]], [[[wanted]], *[[[logistic(1.4) * np.tanh(wanted)]]] * 2], 1e-14)

    bias = [0.1, 0.2, 0.3], [0, 0, 0.7]
    y, h = pdkit.GRU([[1], [2], [3]], [[-1]] * 3, bias, implementation=implementation)([[[0.5]]], [[1]])
    wanted = (1 - logistic(0.2)) * np.tanh(1.8 + logistic(-0.4) * -0.3) + logistic(0.2)
    assert_close([h, y[0]], [[[wanted]]] * 2, 1e-14)


def test_a_sequence_may_come_in_pieces_or_backwards():
    layer = pdkit.LSTM(W_IH, W_HH, BIAS)
    (whole, last), (first, state) = layer(X), layer(X[:4])
    assert_same(np.concatenate([first, layer(X[4:], state)[0]]), whole)
    assert_same(layer(X[4:], [each[None] for each in state])[1][1], last[1])
    assert_same(pdkit.LSTM(W_IH, W_HH, BIAS, reverse=True)(X[::-1])[0], whole[::-1])


def test_views_and_other_types_give_the_same():
    layer = pdkit.LSTM(W_IH, W_HH, BIAS)
    wanted, state = layer(X)
    for x in (X.transpose(1, 0, 2).copy().transpose(1, 0, 2), np.asfortranarray(X), X.astype(">f4")):
        assert_same(layer(x)[0], wanted)
    assert_same(
        layer(X, [np.asfortranarray(each) for each in state])[0], layer(X, [each.tolist() for each in state])[0]
    )
    assert_close(layer(X.tolist())[0], wanted, 1e-6)
    whole = np.zeros((2, 9, 12), "f4")
    out = whole.transpose(1, 0, 2)[..., 1:11:2]
    assert layer(X, out=out)[0] is out
    assert_same(out, wanted)
    assert not whole[..., ::2].any()


@BOTH
def test_post_ops_change_the_result_and_not_the_state(implementation):
    plain, (h, _) = pdkit.LSTM(W_IH, W_HH, implementation=implementation)(X)
    post_ops = [pdkit.Binary("mul", np.float32([[1], [-1]])), pdkit.Binary("add"), pdkit.Eltwise("relu")]
    layer = pdkit.LSTM(W_IH, W_HH, post_ops=post_ops, dtype="f2", implementation=implementation)
    y, state = layer(X, None, plain[::-1])
    assert_same(y, np.maximum(plain * np.float32([[1], [-1]]) + plain[::-1], 0).astype("f2"))
    assert_same(state[0], h)


def test_nan_spoils_only_its_sample_from_its_step_on(isa):
    x = X.copy()
    x[4, 1, 0], x[2, 0, 1] = np.nan, np.inf
    for layer in pdkit.LSTM(W_IH, W_HH), pdkit.GRU(W_IH[:15], W_HH[:15]):
        wanted = np.zeros((9, 2, 5), bool)
        wanted[4:, 1] = True
        assert_same(~np.isfinite(layer(x)[0]), wanted)


@BOTH
def test_empty_arrays(implementation):
    layer, state = pdkit.LSTM(W_IH, W_HH, implementation=implementation), RNG.random((2, 2, 5), "f4")
    y, last = layer(X[:0], state)
    assert y.shape == (0, 2, 5)
    assert_same(np.stack(last), state)
    assert layer(X[:, :0])[0].shape == (9, 0, 5)


@BOTH
def test_8_bit_states_follow_pdkit_rnn(implementation):
    scale, zero_point, w_scale = np.float32(1 / 100), 120, np.float32(1 / 64)
    x, weights = pdkit.quantize(X[:1], scale, zero_point), [pdkit.quantize(w, w_scale, 0, "i1") for w in (W_IH, W_HH)]
    keywords = {"scales": {"src": scale, "weights": w_scale}, "zero_points": {"src": zero_point}}
    y, (h, c) = pdkit.LSTM(*weights, BIAS, **keywords, implementation=implementation)(x)
    real, (_, real_c) = pdkit.LSTM(*[w * w_scale for w in weights], BIAS)(pdkit.dequantize(x, scale, zero_point))
    pdkit.rnn.quantize(real[0], 1 / scale, zero_point)
    assert_same(h, real[0].astype(np.uint8))
    pdkit.rnn.dequantize(real[0], 1 / scale, zero_point)
    assert_same(y, real)
    assert_close(c, real_c, 1e-6)


@pytest.mark.parametrize(
    ("keywords", "call", "message"),
    [
        ({"w_hh": W_HH[:, :4]}, {}, r"w_ih \(20, 3\) and w_hh \(20, 4\) must be"),
        ({"w_ih": W_IH[:, :0]}, {}, "not empty"),
        ({"bias": BIAS[0]}, {}, r"the pair \(b_ih, b_hh\)"),
        ({"bias": BIAS[:, :7]}, {}, r"b_ih has shape \(7,\), and the weights have 20 rows"),
        ({}, {"x": X[0]}, r"x has shape \(2, 3\), and w_ih needs \(steps, samples, 3\)"),
        ({}, {"state": np.ones((2, 5))}, r"the pair \(h, c\)"),
        ({}, {"state": (np.ones((3, 5)), None)}, r"hidden has shape \(3, 5\), and this problem needs \(2, 5\)"),
        ({}, {"x": X[:8]}, r"out has shape \(9, 2, 5\)"),
        ({"scales": {"src": 1, "weights": 1}}, {}, "are for int8 weights, and these are float"),
        (CODES | {"scales": None}, {"x": X.astype("u1")}, r"with scales for \[\]"),
        (CODES | {"zero_points": {"weights": 1}}, {"x": X.astype("u1")}, "no zero point"),
        (CODES | {"zero_points": {"src": 256}}, {"x": X.astype("u1")}, "from 0 to 255"),
        (CODES | {"scales": {"src": 1, "weights": [1, 2]}}, {"x": X.astype("u1")}, "or 20 values"),
        (CODES | {"bias": np.ones((2, 20), "i4")}, {"x": X.astype("u1")}, "a float bias"),
        (CODES, {"x": X.astype("u1"), "state": np.ones((2, 2, 5))}, "hidden is float64, and this problem needs uint8"),
        (CODES | {"w_ih": np.ones((20, 70000), "i1")}, {"x": np.ones((9, 2, 70000), "u1")}, "could overflow int32"),
    ],
)
def test_bad_input_is_refused_with_nothing_written(keywords, call, message):
    out = np.full((9, 2, 5), 7, "f4")
    with pytest.raises(pdkit.InvalidArgument, match=message):
        pdkit.LSTM(**{"w_ih": W_IH, "w_hh": W_HH} | keywords)(**{"x": X, "out": out} | call)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"scales": {"src": 1, "weights": -1}}, "positive and finite"),
        ({"scales": {"src": 1, "weights": [1, 2]}}, "or 20 values"),
        ({"scales": {"src": 1, "weights": 1, "dst": [1, 2]}}, "or 5 values"),
        ({"scales": {"weights": 1}}, r"with scales for \['weights'\]"),
        ({"zero_points": {"src": 256}}, "from 0 to 255"),
        ({"zero_points": {"weights": 1}}, "no zero point"),
        ({"dtype": "i8"}, "cannot be int64"),
    ],
)
def test_a_layer_that_could_never_run_is_refused_at_once(keywords, message):
    with pytest.raises(pdkit.InvalidArgument, match=message):
        pdkit.LSTM(**CODES | keywords)


def test_layers_own_their_weights_and_pickle():
    w_ih = W_IH.copy()
    layers = [pdkit.LSTM(w_ih, W_HH, BIAS, reverse=True), pdkit.GRU(w_ih[:15], W_HH[:15]), pdkit.LSTM(**CODES)]
    sources = X, X, np.abs(X * 100).astype("u1")
    wanted = [layer(x)[0] for layer, x in zip(layers, sources, strict=True)]
    w_ih[...] = 0
    assert_same(layers[0].w_ih, W_IH)
    assert repr(layers[0]) == "<pdkit.LSTM float32 features=3 units=5 reverse=True>"
    pickled = pickle.dumps(layers)
    assert b"pdkit." not in pickled
    for layer, x, y in zip(pickle.loads(pickled), sources, wanted, strict=True):
        assert_same(layer(x)[0], y)


def test_a_descriptor_takes_packed_weights():
    weights = np.hstack([W_IH, W_HH])
    descs = {name: pdkit.MemoryDesc.of(array) for name, array in {"src": X, "weights": weights, "bias": BIAS}.items()}
    lstm = pickle.loads(pickle.dumps(pdkit.Recurrent.create(cell="lstm", **descs)))
    y, _, _ = lstm(src=X, packed=lstm.pack(weights, None), bias=BIAS)
    assert_same(y, pdkit.LSTM(W_IH, W_HH, BIAS)(X)[0])
    with pytest.raises(pdkit.InvalidArgument, match="packed must come from pack"):
        lstm(src=X, packed=weights, bias=BIAS)


def test_a_registered_subclass_is_chosen_and_ends_in_the_epilogue():
    class Stuck(pdkit.Recurrent):
        supports = frozenset({"post_ops"})

        def execute(self, ctx):
            ctx["last_hidden"][...] = ctx["hidden"]
            ctx.finish(np.broadcast_to(ctx["hidden"], self.dst.shape))

    with registered(Stuck):
        y, h = pdkit.GRU(W_IH[:15], W_HH[:15], post_ops=[pdkit.Eltwise("square")])(X, np.full((2, 5), 3, "f4"))
    assert (y == 9).all()
    assert (h == 3).all()
