"""One network in each float type, and in each form that ONNX Runtime's quantiser writes."""

import numpy as np
import pytest

from pdkit._native import table
from tests.interop.onnx.models import helper, normal, onnx, parsed, runtime, second_opinion, without_rewrites
from tests.support import FLOATS, assert_close, assert_same, using_isa, using_threads

pytestmark = pytest.mark.peers
X = normal(2, 3, 20, 20)
TEXT = """(TYPE[N,3,20,20] x) => (TYPE[N,10] y) {
    a = Conv<pads=[1,1,1,1]>(x, first, bias)  b = Relu(a)  c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
    d = Conv<pads=[1,1,1,1], group=32>(c, depthwise)  e = Sigmoid(d)  f = Mul(d, e)
    g = Conv<pads=[1,1,1,1]>(f, second, second_bias)  h = Add(g, c)  i = LeakyRelu<alpha=0.125>(h)
    j = Concat<axis=1>(i, c)  k = AveragePool<kernel_shape=[2,2]>(j)  l = GlobalAveragePool(k)  m = Flatten(l)
    n = Gemm<transB=1>(m, dense, dense_bias)  o = MatMul(n, last)  y = Softmax(o) }"""
WEIGHTS = {
    "first": normal(32, 3, 3, 3) / 5,
    "depthwise": normal(32, 1, 3, 3) / 3,
    "second": normal(32, 32, 3, 3) / 17,
    "dense": normal(32, 64) / 8,
    "last": normal(32, 10) / 6,
    **dict(zip(["bias", "second_bias", "dense_bias"], normal(3, 32) / 4, strict=True)),
}


def network(dtype, stored_as=None):
    name = onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(np.dtype(dtype))).lower()
    weights = {key: value.astype(stored_as or dtype).astype(dtype) for key, value in WEIGHTS.items()}
    model = parsed(TEXT.replace("TYPE", name), 22, **weights)
    del model.opset_import[1:]
    return model


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_float_network_keeps_its_type(dtype):
    (y,) = runtime.InferenceSession(network(dtype)).run(None, {"x": X.astype(dtype)})
    (wanted,) = second_opinion(network(np.float32, dtype), {"x": X.astype(dtype).astype(np.float32)})
    assert y.dtype == dtype
    assert_close(y, wanted, {"float16": 5e-3, "bfloat16": 4e-2}.get(dtype.name, 1e-5))


def test_float64_is_never_rounded_to_float32():
    text = """(double[1,8,9] x) => (y) { a = Conv(x, w)  b = BatchNormalization<epsilon=0.25>(a, s, s, s, s)
        c = Mul(b, third)  d = Tanh(c)  e = MatMul(d, v)  y = Softmax(e) }"""
    rng = np.random.default_rng(0)
    x, w, s, v = rng.normal(size=(1, 8, 9)), rng.normal(size=(8, 8, 1)), rng.random(8), rng.normal(size=(9, 4))
    (y,) = runtime.InferenceSession(parsed(text, w=w, s=s, v=v, third=1 / 3)).run(None, {"x": x})
    s = s[:, None]
    powers = np.exp(np.tanh(((w[..., 0] @ x - s) / np.sqrt(s + 0.25) * s + s) / 3) @ v)
    assert_close(y, powers / powers.sum(-1, keepdims=True), 1e-13)


def quantised(folder, form, activations, **options):
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        feeds = iter([{"x": X}])

        def get_next(self):
            return next(self.feeds, None)

    source, target = folder / "float.onnx", folder / "quantised.onnx"
    onnx.save(network(np.float32), source)
    element_type = quantization.QuantType[activations]
    if form == "dynamic":
        quantization.quantize_dynamic(source, target, weight_type=element_type, **options)
    else:
        settings = {"quant_format": quantization.QuantFormat[form], "activation_type": element_type}
        quantization.quantize_static(source, target, Samples(), per_channel=True, **settings, **options)
    return target


@pytest.mark.parametrize("activations", ["QUInt8", "QInt8"])
@pytest.mark.parametrize(
    ("form", "marks"),
    [
        ("QDQ", {"QuantizeLinear", "Conv", "Gemm"}),
        ("QOperator", {"QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearConcat", "QGemm"}),
        ("dynamic", {"ConvInteger", "MatMulInteger"}),
    ],
)
def test_a_quantised_network_gives_the_same_bits_everywhere(tmp_path, form, marks, activations):
    path = quantised(tmp_path, form, activations)
    model = onnx.load(path)
    assert marks <= {node.op_type for node in model.graph.node}
    (real,) = second_opinion(network(np.float32), {"x": X})
    for options in None, without_rewrites():
        session = runtime.InferenceSession(path, options)
        assert not any(step.fallback for step in session.explain({"x": X}))
        assert_close(session.run(None, {"x": X})[0], real, 0.08)

    # The softmax's few levels would hide a difference, so look at what it reads. A dynamic model runs its sigmoid in
    # floats, whose last digit depends on the CPU, so look before that.
    first_in_floats = "Sigmoid" if form == "dynamic" else "Softmax"
    seen = next(node.input[0] for node in model.graph.node if node.op_type.endswith(first_in_floats))
    model.graph.output[0].CopyFrom(helper.make_empty_tensor_value_info(seen))
    (first,) = runtime.InferenceSession(model).run(None, {"x": X})
    assert len(np.unique(first)) > 8
    for isa in table.SUPPORTED:
        with using_isa(isa), using_threads(1):
            assert_same(runtime.InferenceSession(model).run(None, {"x": X})[0], first, isa)


@pytest.mark.parametrize(
    "step",
    [
        *["Add(a, b)", "Sub(a, b)", "Mul(a, b)", "Div(a, b)", "LeakyRelu(a)", "HardSigmoid(a)", "HardSwish(a)"],
        *["BatchNormalization(a, each, each, each, each)", "GlobalAveragePool(a)", 'Resize<mode="linear">(a, "", up)'],
        "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)",
    ],
)
def test_the_usual_steps_between_8_bit_layers_give_the_same_floats_everywhere(step):
    """Quantising them again would hide all but the rare difference that falls on a tie."""
    text = f"""(uint8[2,20,7,9] p, uint8[2,20,7,9] q) => (y) {{
        a = DequantizeLinear(p, scale, zero)  b = DequantizeLinear(q, scale, below)  y = {step} }}"""
    constants = {"scale": np.float32(0.0313), "zero": np.uint8(120), "below": np.uint8(0), "each": abs(normal(20))}
    model = parsed(text, up=np.float32([1, 1, 3, 1.7]), **constants)
    feed = dict(zip("pq", np.random.default_rng(0).integers(1, 256, (2, 2, 20, 7, 9), np.uint8), strict=True))
    (first,) = runtime.InferenceSession(model).run(None, feed)
    for isa in table.SUPPORTED:
        with using_isa(isa):
            assert_same(runtime.InferenceSession(model).run(None, feed)[0], first, isa)


def test_signed_values_stay_signed_through_operators_that_have_no_zero_points():
    text = """(int8[2] x) => (y) { twice = com.microsoft.QLinearAdd(x, one, "", x, one, "", one)
        y = com.microsoft.QLinearAdd(twice, one, "", x, one, "", one) }"""
    (y,) = runtime.InferenceSession(parsed(text, one=np.float32(1))).run(None, {"x": np.int8([-5, 7])})
    assert_same(y, np.int8([-15, 21]))


def test_integer_sums_are_exact_where_16_bits_would_saturate(isa):
    x, w = np.full((1, 64, 5), 255, np.uint8), np.full((2, 64, 3), 127, np.int8)
    text = """(uint8[1,64,5] x, uint8 zero) => (y, z) {
        y = ConvInteger(x, w, zero)  rows = Transpose<perm=[0,2,1]>(x)  z = MatMulInteger(rows, v, zero) }"""
    session = runtime.InferenceSession(parsed(text, w=w, v=w[..., 0].T))
    for zero in 0, 3:
        y, z = session.run(None, {"x": x, "zero": np.uint8(zero)})
        assert_same(y, np.full((1, 2, 3), (255 - zero) * 127 * 64 * 3, np.int32))
        assert_same(z, np.full((1, 5, 2), (255 - zero) * 127 * 64, np.int32))
