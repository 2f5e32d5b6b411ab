"""Small ONNX models, and ONNX Runtime's opinion of them."""

import numpy as np
import pytest

from tests.support import assert_close, assert_same

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("pdkit.interop.onnx")
helper = onnx.helper


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def ints(*values):
    return np.array(values, np.int64)


def parsed(text, opset=17, **constants):
    """A model from ONNX's text for a graph, and any functions after it. ``constants`` become its initializers."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1, "com.microsoft": 1]> model '
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items())
    return model


def one_node(op_type, *inputs, opset=19, outputs=1, fed=1, **attributes):
    """A model and its feed. The first ``fed`` inputs are fed, the others are constants, and None is left out."""
    arrays = {f"in{index}": np.asarray(array) for index, array in enumerate(inputs) if array is not None}
    names = [f"in{index}" if array is not None else "" for index, array in enumerate(inputs)]
    feed = {name: array for name, array in arrays.items() if name in names[:fed]}
    node = helper.make_node(op_type, names, [f"out{index}" for index in range(outputs)], "tested", **attributes)
    types = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in feed.items()}
    graph = helper.make_graph(
        [node],
        "model",
        [helper.make_tensor_value_info(name, element_type, None) for name, element_type in types.items()],
        [helper.make_empty_tensor_value_info(name) for name in node.output],
        [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items() if name not in feed],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]), feed


def applied(op_type, *inputs, **attributes):
    """One operator's result."""
    model, feed = one_node(op_type, *inputs, **attributes)
    return runtime.InferenceSession(model).run(None, feed)[0]


def without_rewrites(module=runtime):
    options = module.SessionOptions()
    options.graph_optimization_level = module.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def second_opinion(model, feed):
    """What ONNX Runtime gives with no rewrites of its own."""
    import onnxruntime

    options = without_rewrites(onnxruntime)
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options).run(None, feed)


def assert_results(results, wanted, tolerance=2e-5):
    assert len(results) == len(wanted)
    for got, right in zip(results, wanted, strict=True):
        assert got.dtype == right.dtype
        assert_close(got, right, tolerance if right.dtype.kind not in "biu" else 0)


def assert_agrees(model, feed, tolerance=2e-5):
    """With ONNX Runtime, with the rewrites on and off, and with no fallback."""
    wanted = second_opinion(model, feed)
    for options in None, without_rewrites():
        session = runtime.InferenceSession(model, options)
        assert_results(session.run(None, feed), wanted, tolerance)
        assert [step.op_types for step in session.explain(feed) if step.fallback] == []


def assert_node_agrees(op_type, *inputs, tolerance=2e-5, **attributes):
    """With its other inputs as constants, and as values that arrive with the call."""
    for fed in {1, len(inputs)}:
        assert_agrees(*one_node(op_type, *inputs, fed=fed, **attributes), tolerance)


def network():
    text = """(float[batch,8,?,12] x) => (float[batch,16,?,12] y, float[batch,16,1,1] mean) {
        [wide] a = Conv<pads=[1,1,1,1]>(x, w)  [rectify] b = Relu(a)  [mix] c = Conv(b, v)  y = Add(c, b)
        mean = GlobalAveragePool(y) }"""
    return parsed(text, w=normal(16, 8, 3, 3), v=normal(16, 16, 1, 1))


def feed(height=10, seed=0):
    return {"x": normal(2, 8, height, 12, seed=seed)}


def assert_identical(results, wanted):
    for got, right in zip(results, wanted, strict=True):
        assert_same(got, right)
