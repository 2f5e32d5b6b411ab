"""Files in which a rewrite is tempting and wrong."""

import numpy as np
import pytest

from tests.interop.onnx.models import assert_agrees, ints, normal, parsed, runtime

pytestmark = pytest.mark.peers
X = normal(2, 8, 7, 7)
CONSTANTS = {
    "w": normal(8, 8, 3, 3) / 8,
    "b": normal(8),
    **dict(zip(["scale", "shift", "mean", "other"], normal(4, 8), strict=True)),
    "variance": np.float32(np.arange(1, 9) / 4),
    "around": ints(0, 0, 1, 1, 0, 0, 1, 1),
    "cropping": ints(0, 0, -2, 1, 0, 0, 1, -1),
    "channels": ints(0, -1, 1, 1, 0, 1, 1, 1),
    "five": np.float32(5),
}
CONV = "Conv<pads=[1,1,1,1]>"
NORM = "scale, shift, mean, variance"
# Each has the input x and the output y, and some have the output z too.
NETWORKS = {
    "norm after relu": f"c = {CONV}(x, w, b)  r = Relu(c)  y = BatchNormalization(r, {NORM})",
    "norm after residual": f"c = {CONV}(x, w, b)  r = Add(c, x)  y = BatchNormalization(r, {NORM})",
    "norm before padding": f"n = BatchNormalization(x, {NORM})  y = {CONV}(n, w, b)",
    "norm after transposed": f"c = ConvTranspose<strides=[2,2]>(x, w)  y = BatchNormalization(c, {NORM})",
    "pad before max pool": "a = Abs(x)  n = Neg(a)  p = Pad(n, around)  y = MaxPool<kernel_shape=[3,3]>(p)",
    "pad before average": "p = Pad(x, around)  y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(p)",
    "negative pad": f"p = Pad(x, cropping)  y = {CONV}(p, w)",
    "pad of channels": "p = Pad(x, channels)  y = Conv(p, w)",
    "pad with a value": "p = Pad(x, around, five)  y = Conv(p, w)",
    "pad by reflection": 'p = Pad<mode="reflect">(x, around)  y = Conv(p, w)',
    "pad before auto_pad": 'p = Pad(x, around)  y = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(p, w)',
    "shared weights": f"""c = {CONV}(x, w, b)  y = BatchNormalization(c, {NORM})
        d = {CONV}(y, w, b)  z = BatchNormalization(d, other, shift, mean, variance)""",
    "weights that are an output": f"c = {CONV}(x, w, b)  y = BatchNormalization(c, {NORM})  z = Identity(w)",
    "intermediate that is an output": f"z = {CONV}(x, w, b)  r = Add(z, x)  y = Relu(r)",
    "residual that is an output": f"z = {CONV}(x, w)  c = {CONV}(z, w, b)  r = Add(c, z)  y = Relu(r)",
    "second reader": f"c = {CONV}(x, w, b)  r = Add(c, x)  y = Relu(r)  z = Mul(c, y)",
    "residual read later": f"s = {CONV}(x, w)  c = {CONV}(x, w, b)  r = Add(c, s)  y = Relu(r)  z = Sub(s, y)",
    "residual that is the source": f"s = Relu(x)  c = {CONV}(s, w, b)  y = Add(c, s)",
}


@pytest.mark.parametrize("name", NETWORKS)
def test_the_result_is_as_unfused(name):
    outputs = "y, z" if "z =" in NETWORKS[name] else "y"
    assert_agrees(parsed(f"(float[N,8,H,W] x) => ({outputs}) {{ {NETWORKS[name]} }}", **CONSTANTS), {"x": X})


@pytest.mark.parametrize("op_type", ["Conv", "Gemm<transB=1>"])
def test_a_quantised_bias_keeps_its_own_scale(op_type):
    rng, extra = np.random.default_rng(0), (1,) if op_type == "Conv" else ()
    x, w = rng.integers(0, 20, (3, 16, *extra), np.uint8), rng.integers(-5, 6, (4, 16, *extra), np.int8)
    b = np.int32([300, -200, 50, 7])
    scales = {
        "x_scale": np.float32(0.5),
        "w_scale": np.float32(0.25),
        "b_scale": np.float32(1),
        "y_scale": np.float32(4),
    }
    text = f"""(uint8[3,16{",1" * len(extra)}] x) => (y) {{
        xf = DequantizeLinear(x, x_scale)  wf = DequantizeLinear(w, w_scale)  bf = DequantizeLinear(b, b_scale)
        yf = {op_type}(xf, wf, bf)  y = QuantizeLinear(yf, y_scale, zero) }}"""
    (y,) = runtime.InferenceSession(parsed(text, w=w, b=b, zero=np.uint8(128), **scales)).run(None, {"x": x})
    real = x.reshape(3, 16).astype(int) @ w.reshape(4, 16).T / 8 + b
    assert y.reshape(3, 4).tolist() == (np.rint(real / 4) + 128).tolist()
