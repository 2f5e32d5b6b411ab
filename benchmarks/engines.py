"""An engine of ONNX models, in its own process. That imports no other engine, so its memory is its own."""

import importlib
import time
from functools import partial

from benchmarks.measure import megabytes, once

MODULES = {"pdkit": "pdkit.interop.onnx", "ONNX Runtime": "onnxruntime", "OpenVINO": "openvino"}


def _session(module, path, threads):
    options = module.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return partial(module.InferenceSession(path, options, ["CPUExecutionProvider"]).run, None)


def _openvino_request(module, path, threads):
    # Left alone, it computes in bfloat16 where the CPU has that.
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = module.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda feed: request.infer(feed, share_inputs=True).to_tuple()


class Engine:
    def __init__(self, module):
        self._module = importlib.import_module(module)
        self._load = _openvino_request if module == "openvino" else _session

    def load(self, path, threads, feed):
        """The seconds until the first results, and those. If it cannot run the model, None and the reason."""
        start = time.perf_counter()
        try:
            self._run = self._load(self._module, path, threads)
            results = self._run(feed)
        except Exception as error:  # the engines' errors share no other base
            return None, " ".join(str(error).split())[:300]
        return time.perf_counter() - start, results

    def times(self, feeds):
        return [once(partial(self._run, feed)) for feed in feeds]

    def peak(self):
        return megabytes("VmHWM")
