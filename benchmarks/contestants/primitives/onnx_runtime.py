"""ONNX Runtime, with weights as constants. It has no channels-last floats, so it always gets channels first."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import pdkit

# The sessions share one pool, since the idle threads of a second would spin.
onnxruntime.set_global_thread_pool_sizes(pdkit.get_num_threads(), 1)
# The highest level converts pooling and resizing to a blocked layout and back, which a lone operator may lose by.
LEVELS = {
    "all": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
    "extended": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
}


class Graph:
    """A chain of operators, each of which reads the result of the one before."""

    def __init__(self, x):
        self.x, self.feed, self.constants, self.nodes = x, {}, [], []
        self.source = self.last = self.input(x)

    def input(self, array):
        name = f"input{len(self.feed)}"
        self.feed[name] = np.ascontiguousarray(array)
        return name

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def add(self, kind, *others, **attributes):
        result = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [self.last, *others], [result], **attributes))
        self.last = result

    def runner(self, level):
        inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, x.shape) for name, x in self.feed.items()]
        output = helper.make_tensor_value_info(self.last, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "benchmark", inputs, [output], self.constants)
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 23)])
        options = onnxruntime.SessionOptions()
        options.use_per_session_threads, options.graph_optimization_level = False, level
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return lambda: session.run(None, self.feed)[0]


def ways(workload):
    x, *others = workload.arrays()
    graph = Graph(x)
    globals()[workload.call](graph, *others, **workload.settings)
    names = LEVELS if workload.call in ("max_pool", "avg_pool", "resize") else ["all"]
    return {name: graph.runner(LEVELS[name]) for name in names}


def linear(graph, w, bias):
    graph.add("Gemm", graph.constant(w), graph.constant(bias), transB=1)


def matmul(graph, b, transposed):
    name = graph.input(b)
    if transposed:  # the optimiser folds this into the product
        graph.nodes.append(helper.make_node("Transpose", [name], ["transposed"], perm=[0, 1, 3, 2]))
    graph.add("MatMul", "transposed" if transposed else name)


def _window(graph, kernel, stride, padding):
    rank = graph.x.ndim - 2
    return {"kernel_shape": [kernel] * rank, "strides": [stride] * rank, "pads": [padding] * 2 * rank}


def max_pool(graph, **window):
    graph.add("MaxPool", **_window(graph, **window))


def avg_pool(graph, **window):
    graph.add("AveragePool", count_include_pad=1, **_window(graph, **window))


def resize(graph, size, mode):
    rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"} if mode == "nearest" else {}
    graph.add("Resize", "", "", graph.constant([*graph.x.shape[:2], *size]), mode=mode, **rule)


def layer_norm(graph, weight, bias):
    graph.add("LayerNormalization", graph.constant(weight), graph.constant(bias))


def rms_norm(graph, weight):
    graph.add("RMSNormalization", graph.constant(weight))


def group_norm(graph, weight, bias, groups):
    """As PyTorch exports it. ONNX Runtime has no kernel for GroupNormalization, and would expand it to more steps."""
    if groups == len(weight):
        graph.add("InstanceNormalization", graph.constant(weight), graph.constant(bias))
        return
    ones = np.ones(groups, np.float32)
    graph.add("Reshape", graph.constant([0, groups, -1]))
    graph.add("InstanceNormalization", graph.constant(ones), graph.constant(0 * ones))
    graph.add("Reshape", graph.constant(graph.x.shape))
    graph.add("Mul", graph.constant(weight[:, None, None]))
    graph.add("Add", graph.constant(bias[:, None, None]))


def softmax(graph, axis, log):
    graph.add("LogSoftmax" if log else "Softmax", axis=axis)


def reduce(graph, how, axis):
    graph.add(f"Reduce{how.title()}", graph.constant(axis))


def activation(graph, function):
    if function == "swish":  # the optimiser fuses the pair
        graph.add("Sigmoid")
        graph.add("Mul", graph.source)
    elif function == "leaky_relu":
        graph.add("LeakyRelu", alpha=0.1)
    else:
        graph.add({"gelu_erf": "Gelu", "tanh": "Tanh"}[function])


def add_relu(graph, other):
    graph.add("Add", graph.input(other))
    graph.add("Relu")


def multiply(graph, other):
    graph.add("Mul", graph.input(other))


def _recurrent(graph, kind, gate_order, parameters, **attributes):
    def reordered(array):
        gates = np.split(array, len(gate_order))
        return np.concatenate([gates[index] for index in gate_order])[None]

    w_ih, w_hh, b_ih, b_hh = map(reordered, parameters)
    constants = map(graph.constant, (w_ih, w_hh, np.concatenate([b_ih, b_hh], axis=1)))
    graph.add(kind, *constants, hidden_size=w_hh.shape[-1], **attributes)
    graph.add("Squeeze", graph.constant([1]))


def lstm(graph, *parameters):
    _recurrent(graph, "LSTM", (0, 3, 1, 2), parameters)


def gru(graph, *parameters):
    _recurrent(graph, "GRU", (1, 0, 2), parameters, linear_before_reset=1)
