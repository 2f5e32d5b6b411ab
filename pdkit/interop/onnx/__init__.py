"""Run ONNX models, under ONNX Runtime's names: ``import pdkit.interop.onnx as onnxruntime``."""

try:
    import onnx as _onnx  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}: pip install onnx", name=error.name) from error

from pdkit.interop.onnx.options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
)
from pdkit.interop.onnx.session import InferenceSession

__all__ = [
    "ExecutionMode", "GraphOptimizationLevel", "InferenceSession", "RunOptions", "SessionOptions",
    "get_available_providers", "get_device",
]  # fmt: skip

for _name in __all__:  # so that pickles name public paths
    globals()[_name].__module__ = __name__
