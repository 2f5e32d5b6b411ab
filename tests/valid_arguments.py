"""Arguments with which each public call succeeds."""

import importlib

import numpy as np

import pdkit
from pdkit import MemoryDesc
from pdkit._framework.scratchpad import Scratchpad
from pdkit.primitives.convolution.reference import ReferenceForward


def usual_arguments():
    """A good value for each name that parameters have."""
    x, w = np.ones((1, 2, 4), "f4"), np.ones((2, 2, 1), "f4")
    data = MemoryDesc.of(x)
    return {
        **dict.fromkeys(["x", "diff_dst", "data", "array"], x),
        **dict.fromkeys(["w", "weights"], w),
        **dict.fromkeys(["src_shape", "shape"], x.shape),
        **dict.fromkeys(["scale", "count", "multiplier", "shift"], 1),
        **dict.fromkeys(["dst", "rhs"], data),
        **dict.fromkeys(["post_ops", "strategies"], ()),
        **{key: {} for key in ["attr", "scales", "arguments"]},
        "weights_shape": w.shape,
        "dtype": "f4",
        "q": x.astype("u1"),
        "name": "add",
        "entry": pdkit.PRelu(data),
        "strategy": pdkit.broadcast.Strategy.SCALAR,
        "scratchpad": Scratchpad(),
        "implementation": ReferenceForward,
        "implementations": [ReferenceForward],
    }


def special_arguments(name):
    """What a call needs beyond the usual. An entry that its signature does not name goes to its ``**keywords``."""
    x, w, states = np.ones((1, 2, 4), "f4"), np.ones((2, 2, 1), "f4"), np.ones((2, 2), "f4")
    data, weights = MemoryDesc.of(x), MemoryDesc.of(w)
    geometry = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1, "algorithm": "auto", "attr": None}
    reading = {"weights": weights, "bias": None, "reuses_weights": False, **geometry}
    writing = {"diff_weights": weights, "diff_bias": None, **geometry}
    match name.removeprefix("pdkit.").removesuffix(".create").removesuffix(".explain"):
        case "ConvolutionForward":
            return {"src": data, "dst": data, **reading}
        case "ConvolutionBackwardData":
            return {"diff_src": data, "diff_dst": data, **reading}
        case "ConvolutionBackwardWeights":
            return {"src": data, "diff_dst": data, **writing}
        case "ConvolutionForward()":
            return {"src": x, "weights": w, "dst": x.copy(), "depthwise": None}
        case "ConvolutionBackwardData()":
            return {"diff_dst": x, "weights": w, "diff_src": x.copy()}
        case "ConvolutionBackwardWeights()":
            return {"src": x, "diff_dst": x, "diff_weights": w}
        case "conv in 8 bits" | "conv_transpose in 8 bits":
            return {"x": x.astype("u1"), "w": w.astype("i1")}
        case "Conv in 8 bits":
            return {"w": w.astype("i1")}
        case "Conv() in 8 bits":
            return {"x": x.astype("u1"), "operands": (x,)}
        case "ConvolutionForward() in 8 bits":
            arrays = {
                "src": x.astype("u1"),
                "weights": w.astype("i1"),
                "depthwise": pdkit.Depthwise(w[:, :1].astype("i1")),
            }
            return arrays | {"operands": [x], "scales": {"src": 1}, "zero_points": {"src": 1}}
        case "ConvolutionForward.pack":
            return {"weights": w.astype("i1"), "zero_points": None}
        case "Elementwise" | "Softmax":
            return {"src": data, "dst": data}
        case "Elementwise()" | "Softmax()" | "Normalization()":
            return {"src": x, "dst": x.copy()}
        case "Normalization":
            return {"src": data}
        case "Normalization in groups":
            return {"src": data, "groups": 2, "scale": MemoryDesc((2,), "f4")}
        case "group_norm":
            return {"groups": 2}
        case "Reduction":
            return {"src": data, "algorithm": "sum"}
        case "reduce":
            return {"name": "sum"}
        case "Pooling":
            return {"src": data, "mode": "avg", "kernel": 2}
        case "max_pool" | "avg_pool":
            return {"kernel": 2}
        case "Resampling":
            return {"src": data, "positions": [[0, 1.5]], "mode": "linear"}
        case "resize":
            return {"size": 3}
        case "resize by a factor":
            return {"scale_factor": 1.5, "mode": "linear"}
        case "Reduction()" | "Pooling()" | "Resampling()":
            return {"src": x, "dst": None}
        case "Recurrent":
            return {"cell": "lstm", "src": data, "weights": MemoryDesc((4, 5), "f4")}
        case "Recurrent()":
            return {"src": x, "weights": np.ones((4, 5), "f4"), "dst": None, "last_hidden": None}
        case "LSTM" | "GRU":
            rows = 4 if name.endswith("LSTM") else 3
            return {"w_ih": np.ones((rows, 4), "f4"), "w_hh": np.ones((rows, 1), "f4")}
        case "LSTM in 8 bits":
            return {"w_ih": np.ones((4, 4), "i1"), "w_hh": np.ones((4, 1), "i1"), "scales": {"src": 1, "weights": 1}}
        case "LSTM()" | "GRU()":
            return {"state": None}
        case "matmul in 8 bits":
            return {"a": states.astype("u1"), "b": states.astype("i1")}
        case "matmul in groups":
            return {"a": states, "b": states.astype("i1"), "scales": {"weights": states}}
        case "Linear in 8 bits":
            return {"w": states.astype("i1")}
        case "Linear in groups":
            return {"w": states.astype("i1"), "scales": {"weights": states}}
        case "Linear() in 8 bits":
            return {"x": states.astype("u1"), "operands": (states,)}
        case "matmul":
            return {"a": states, "b": states}
        case "Linear":
            return {"w": states}
        case "Linear()":
            return {"x": states}
        case "MatMul":
            return {"src": MemoryDesc.of(states), "weights": MemoryDesc.of(states), "bias": None, "attr": None}
        case "MatMul()":
            return {"src": states, "weights": states, "dst": states.copy()}
        case "Eltwise":
            return {"name": "relu"}
        case "post_ops.prepare_binary_args" | "post_ops.extract_strategies" | "post_ops.strategies_present":
            return {"post_ops": [pdkit.PRelu(data)]}
        case "rnn.copy":
            return {"src": states, "dst": states.copy()}
        case "rnn.quantize" | "rnn.dequantize":
            return {"data": states}
        case "scales.precompute_scales":
            return {"scratchpad": Scratchpad().grant(np.empty(0, "u1")), "src": 1, "form": (1, {})}
        case "unregister":
            return {"implementation": pdkit.register(ReferenceForward)}
        case "testing.Case":
            return {"direction": "forward", "src": x.shape, "weights": w.shape}
        case "testing.PrimitiveCase":
            return {"descriptor": pdkit.Softmax, "arguments": {"src": data}}
        case "testing.check_implementation":
            case = importlib.import_module("pdkit.testing").Case("forward", x.shape, w.shape)
            return {"cases": [case], "raise_on_failure": False}
        case "interop.onnx.InferenceSession":
            parsed = importlib.import_module("tests.interop.onnx.models").parsed
            return {"model": parsed("(float[2, 2] src) => (float[2, 2] y) { y = Relu(src) }")}
        case "a session's run":
            return {"output_names": None, "input_feed": {"src": states}}
        case "a session's explain":
            return {"input_feed": {"src": states}}
        case "interop.torch.convert":
            return {"model": importlib.import_module("torch").nn.Conv1d(1, 1, 1)}
        case "interop.dask.apply":
            layer = pdkit.Conv(w, post_ops=[pdkit.Binary("add")])
            return {"layer": layer, "x": importlib.import_module("dask.array").from_array(x), "operands": (x,)}
    return {}
