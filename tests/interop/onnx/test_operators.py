"""What ONNX's own tests leave out: old opsets, constants for inputs, and the corners of some operators."""

import numpy as np
import pytest

import pdkit
from tests.interop.onnx.models import (
    applied,
    assert_agrees,
    assert_node_agrees,
    assert_results,
    ints,
    normal,
    one_node,
    onnx,
    parsed,
    runtime,
)

pytestmark = pytest.mark.peers
X, LONGEST = normal(2, 3, 4, 5), 2**63 - 1
AS_TENSOR = onnx.numpy_helper.from_array


def test_softmax_before_opset_13_spans_all_the_later_axes():
    powers = np.exp(X)
    np.testing.assert_allclose(
        applied("Softmax", X, axis=1, opset=11), powers / powers.sum((1, 2, 3), keepdims=True), 1e-5
    )
    np.testing.assert_allclose(applied("Softmax", X, axis=1, opset=13), powers / powers.sum(1, keepdims=True), 1e-5)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("BatchNormalization", [X, *abs(normal(4, 3))], {"opset": 7}),
        ("BatchNormalization", [X, *abs(normal(4, 3, 4, 5))], {"opset": 7, "spatial": 0}),
        ("BatchNormalization", [normal(5, 3), *abs(normal(4, 3))], {}),
        ("Clip", [X], {"opset": 7, "min": -0.5}),
        ("Clip", [X, np.float32(1), np.float32(-1)], {}),
        ("Clip", [ints(-(2**60) - 1, 5, 2**60 + 1), np.int64(-(2**61)), np.int64(7)], {}),
        ("Div", [ints(-7, 7, -7, 2**62 + 1), ints(2, -2, -2, 1)], {}),
        ("Dropout", [X], {"opset": 7, "ratio": 0.3}),
        ("Einsum", [X, normal(5, 2)], {"equation": "b...k, kj -> ...jb"}),
        ("Expand", [normal(3, 1), ints(2, 1, 4)], {}),
        ("Expand", [np.float32(2), np.int64(3)], {}),
        ("Flatten", [X], {"axis": 4}),
        ("Gather", [X.transpose(0, 2, 1, 3), ints(-1, 0)], {"axis": -2}),
        ("GatherElements", [normal(4, 5), ints(1, -1, 0)[None]], {"axis": 1}),
        ("Gemm", [normal(4, 3), normal(5, 4), normal(3, 1)], {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0}),
        ("GlobalLpPool", [X], {"p": 3}),
        ("GlobalMaxPool", [normal(2, 3, 2, 3, 4)], {}),
        ("Hardmax", [X], {"opset": 11, "axis": 2}),
        ("InstanceNormalization", [normal(2, 3, 9), normal(3), normal(3, seed=1)], {}),
        ("LayerNormalization", [X, normal(4, 5), normal(5)], {"axis": 2, "outputs": 3}),
        ("LogSoftmax", [X], {"opset": 11}),
        ("LpNormalization", [X], {"axis": 1, "p": 1}),
        ("LRN", [normal(2, 8, 3, 3)], {"size": 5, "alpha": 0.5}),
        ("MatMul", [normal(5), normal(2, 5, 3)], {}),
        ("MatMul", [ints(2**40, 3)[None], ints(5, 7)], {}),
        ("Max", [X, normal(5), normal(4, 1)], {}),
        ("Mean", [X, normal(5), normal(4, 1)], {}),
        ("Pad", [X], {"opset": 7, "pads": [0, 0, 1, 2, 0, 0, 3, 0], "value": 1.5}),
        ("Pad", [X, ints(0, 0, -1, 2, 0, 0, 2, -1)], {"mode": "edge"}),
        ("Pad", [X, ints(2, 3), None, ints(-1)], {"mode": "reflect"}),
        ("Pow", [abs(X), ints(3)], {}),
        ("PRelu", [X, normal(3, 1, 1)], {"opset": 7}),
        ("Range", [np.float32(0.1), np.float32(2), np.float32(0.3)], {}),
        ("ReduceL2", [X], {"opset": 11, "axes": [-1, 1], "keepdims": 0}),
        ("ReduceL2", [np.float16([300, 400])], {"opset": 11}),
        ("ReduceLogSumExp", [100 * X], {"opset": 13, "axes": [1]}),
        ("ReduceMean", [X], {"opset": 11, "axes": [2, 3]}),
        ("ReduceProd", [ints(2, 3, 4)], {"opset": 13, "keepdims": 0}),
        ("ReduceSum", [X, ints()], {"noop_with_empty_axes": 1}),
        ("Reshape", [X, ints(0, -1, 0)], {}),
        ("Slice", [X], {"opset": 9, "starts": [1, -3], "ends": [LONGEST, -1], "axes": [1, 3]}),
        ("Slice", [X, ints(-1), ints(-LONGEST), ints(-1), ints(-2)], {}),
        ("Slice", [X, ints(-100), ints(-LONGEST), ints(2), ints(-1)], {}),
        ("Split", [X], {"opset": 11, "axis": -1, "split": [2, 0, 3], "outputs": 3}),
        ("Squeeze", [normal(1, 3, 1)], {"opset": 11, "axes": [-1]}),
        ("Squeeze", [normal(1, 3, 1)], {}),
        ("STFT", [normal(2, 64, 1), np.int64(5), normal(16)], {}),
        ("Sum", [X], {}),
        ("TopK", [X.round()], {"opset": 9, "k": 2, "axis": 1, "outputs": 2}),
        ("TopK", [ints(3, 3, 1, 1), ints(3)], {"largest": 0, "outputs": 2}),
        ("Unsqueeze", [X], {"opset": 11, "axes": [-1, 0]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_operator(op_type, inputs, attributes):
    assert_node_agrees(op_type, *inputs, **attributes)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("Attention", [X, normal(2, 1, 6, 5), normal(2, 1, 6, 7), normal(4, 6) > -1], {"scale": 0.3}),
        ("Attention", [X[0, ..., :4]] * 3, {"q_num_heads": 2, "kv_num_heads": 2, "is_causal": 1}),
        ("AffineGrid", [normal(2, 2, 3), ints(2, 1, 4, 5)], {}),
        ("MeanVarianceNormalization", [X], {}),
        ("ReverseSequence", [X, ints(1, 3)], {"batch_axis": 0, "time_axis": 1}),
        ("Shrink", [X], {"bias": 0.25}),
    ],
)
def test_rarer_operators_of_exported_networks_need_no_fallback(op_type, inputs, attributes):
    assert_node_agrees(op_type, *inputs, opset=23, **attributes)


@pytest.mark.parametrize("mask", ["LessOrEqual(keys, queries)", "ConstantOfShape(square)"])
def test_a_decoders_attention_needs_no_fallback_when_the_model_makes_the_mask(mask):
    text = f"""(float[1,2,4,8] x, int64[4] keys) => (y) {{ queries = Unsqueeze(keys, last)  mask = {mask}
        q = RotaryEmbedding(x, cos, sin)  y = Attention(q, q, x, mask) }}"""
    model = parsed(text, 23, last=ints(1), square=ints(4, 4), cos=normal(1, 4, 4), sin=normal(1, 4, 4, seed=1))
    assert_agrees(model, {"x": normal(1, 2, 4, 8), "keys": np.arange(4)})


def test_no_bin_of_a_steady_signal_is_rounded_to_zero():
    """Kokoro takes the phase of such frames as atan(imaginary / real), so a bin of 0 turns all its speech into NaN."""
    window = np.float32(np.hanning(21)[:-1])
    x = np.float32(np.linspace(0.01, 0.1, 200)).reshape(-1, 1, 1).repeat(20, 1)
    bins = applied("STFT", x, np.int64(5), window)
    assert (bins.dtype, bins.shape) == (np.float32, (200, 1, 11, 2))
    np.testing.assert_allclose(bins[:, 0, :, 0], x[:, 0] * np.fft.rfft(np.float64(window)).real, rtol=1e-5)


def test_an_even_lrn_window_reaches_further_up_than_down():
    x = np.float32([1, 2, 3]).reshape(1, 3, 1)
    y = applied("LRN", x, size=2, alpha=2.0, beta=1.0, bias=0.0)
    np.testing.assert_allclose(y.ravel(), [1 / 5, 2 / 13, 3 / 9], 1e-6)


def test_group_norm_of_opset_18_has_a_scale_for_each_group():
    x, scale, bias = normal(2, 6, 5), normal(3), normal(3, seed=1)
    wanted = applied("GroupNormalization", x, scale.repeat(2), bias.repeat(2), num_groups=3, opset=21)
    np.testing.assert_allclose(applied("GroupNormalization", x, scale, bias, num_groups=3, opset=18), wanted, atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_non_max_suppression(seed):
    boxes, scores = abs(normal(2, 60, 4, seed=seed)), normal(2, 3, 60, seed=seed)
    limits = ints(9), np.float32([0.3]), np.float32([-0.2])
    assert_node_agrees("NonMaxSuppression", boxes, scores, *limits, center_point_box=seed % 2)


GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, np.int32([6, 2, 4])], ids=["whole", "lengths"])
@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("RNN", {}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"clip": 0.5}),
        ("LSTM", {}),
        ("LSTM", {"input_forget": 1}),
        (
            "LSTM",
            {"activations": ["HardSigmoid", "Softsign", "Relu"], "activation_alpha": [0.3], "activation_beta": [0.4]},
        ),
    ],
)
def test_recurrent_layers(op_type, attributes, direction, lengths):
    count, rows = 1 + (direction == "bidirectional"), 5 * GATES[op_type]
    weights = normal(count, rows, 4) / 2, normal(count, rows, 5) / 2, normal(count, 2 * rows)
    states = normal(1 + (op_type == "LSTM"), count, 3, 5)
    attributes = {name: value * count if isinstance(value, list) else value for name, value in attributes.items()}
    attributes |= {"hidden_size": 5, "direction": direction, "outputs": 1 + len(states)}
    assert_node_agrees(op_type, normal(6, 3, 4), *weights, lengths, *states, **attributes)


def test_what_lies_past_a_sequences_end_changes_nothing():
    x, w, r, h = normal(6, 3, 4), normal(2, 20, 4), normal(2, 20, 5), normal(2, 3, 5)
    settings = {"hidden_size": 5, "direction": "bidirectional", "outputs": 2}
    x[2:, 1] = x[:, 2] = np.nan
    model, feed = one_node("LSTM", x, w, r, None, np.int32([6, 2, 0]), h, **settings)
    y, last = runtime.InferenceSession(model).run(None, feed)
    model, feed = one_node("LSTM", x[:2, 1:2], w, r, None, None, h[:, 1:2], **settings)
    assert_results([y[:2, :, 1:2], last[:, 1:2]], runtime.InferenceSession(model).run(None, feed))
    assert (y[2:, :, 1].any(), y[:, :, 2].any(), last[:, 2].tolist()) == (False, False, h[:, 2].tolist())
    with pytest.raises(pdkit.Error, match=r"3 lengths from 0 to 6, not \[7, 1, 1\]"):
        applied("LSTM", x, w, r, None, np.int32([7, 1, 1]), **settings)


@pytest.mark.parametrize(
    ("attributes", "wanted"),
    [
        ({"value_float": 0.5}, np.float32(0.5)),
        ({"value_ints": [1, 2]}, ints(1, 2)),
        ({"value_strings": ["a", "é"]}, np.array(["a", "é"], object)),
        ({"value": AS_TENSOR(normal(100, 100))}, normal(100, 100)),
        (
            {"sparse_value": onnx.helper.make_sparse_tensor(AS_TENSOR(ints(7, 8)), AS_TENSOR(ints(1, 2)), [2, 2])},
            ints(0, 7, 8, 0).reshape(2, 2),
        ),
    ],
)
def test_constants(attributes, wanted):
    np.testing.assert_array_equal(applied("Constant", **attributes), wanted, strict=True)


def test_strings_pass_through_index_operators():
    model, feed = one_node("Gather", np.array(["a", "bc"], object), np.int64(1))
    session = runtime.InferenceSession(model)
    for given in feed["in0"], np.array(["a", "bc"]), ["a", "bc"]:
        np.testing.assert_array_equal(session.run(None, {"in0": given})[0], np.array("bc", object), strict=True)


def test_empty_arrays_pass_through_a_network():
    assert_agrees(*one_node("Conv", normal(0, 3, 5), normal(2, 3, 3)))
    assert_agrees(*one_node("MatMul", normal(0, 3), normal(3, 2)))
    assert_agrees(*one_node("Softmax", normal(0, 3)))


def draws(op_type, *inputs, **attributes):
    model, feed = one_node(op_type, *inputs, fed=0, **attributes)
    session = runtime.InferenceSession(model)
    return np.array([session.run(None, feed)[0] for _ in range(2)])


def test_random_values_are_new_in_each_run_and_follow_a_seed():
    first, again = (draws("RandomNormal", shape=[5000], mean=3.0, scale=2.0, seed=1.5) for _ in range(2))
    np.testing.assert_array_equal(first, again)
    assert first.dtype == np.float32
    assert abs(np.corrcoef(first)[0, 1]) < 0.1
    np.testing.assert_allclose([first.mean(), first.std()], [3, 2], atol=0.1)

    unseeded = np.concatenate([draws("RandomUniformLike", np.zeros(50), low=2.0, high=3.0) for _ in range(2)])
    assert (unseeded.dtype, len(np.unique(unseeded))) == (np.float64, 200)
    assert 2 <= unseeded.min() < 2.5 < unseeded.max() <= 3
