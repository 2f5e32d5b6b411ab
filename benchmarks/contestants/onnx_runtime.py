"""ONNX Runtime with every graph optimisation. It takes channels first, so its own layout conversions count."""

import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import pdkit
from benchmarks import graphs


def _graph(x, step):
    geometry = step.geometry
    window = {"strides": geometry["stride"], "dilations": geometry["dilation"], "group": geometry["groups"]}
    pads = [pair[end] for end in (0, 1) for pair in geometry["padding"]]
    constants = {name: array for name, array in (("w", step.weights), ("bias", step.bias)) if array is not None}
    nodes = [helper.make_node("Conv", ["input", *constants], ["sums"], pads=pads, **window)]
    nodes += [helper.make_node("Relu", ["sums"], ["rectified"])] * step.relu
    return helper.make_graph(
        nodes,
        "benchmark",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )


def layer(problem, dtype):
    if dtype != "float32":  # its CPU provider convolves no float64
        return {}
    x, step = graphs.layer(problem, dtype)
    model = helper.make_model_gen_version(_graph(x, step), opset_imports=[helper.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = pdkit.get_num_threads()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return {"first": lambda: session.run(None, {"input": x})[0]}
