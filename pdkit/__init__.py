"""Convolution primitives for NumPy, behind descriptors that you subclass in Python."""

import importlib as _importlib
from typing import TYPE_CHECKING

try:
    import pdkit._native.buffers  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "pdkit._native.buffers":
        raise
    raise ImportError(
        "this checkout of pdkit is not built: run `make build` in it, or `pip install .` and leave its folder"
    ) from None

from pdkit import _old_paths, broadcast, post_ops, rnn, scales
from pdkit._arrays import devices as _devices
from pdkit._framework.context import Context
from pdkit._framework.descriptor import PrimitiveDescriptor
from pdkit._framework.dispatch import add_built_in as _add_built_in
from pdkit._framework.dispatch import register, unregister
from pdkit._runtime.build_report import VERSION, show_config
from pdkit._runtime.threads import get_num_threads, set_num_threads
from pdkit.attributes import Attributes, Scale, ZeroPoint
from pdkit.cpu import implementations as _implementations
from pdkit.errors import Error, InvalidArgument, Unimplemented
from pdkit.memory import MemoryDesc
from pdkit.post_ops import Binary, Eltwise, PRelu, Sum
from pdkit.primitives.convolution.backward import ConvolutionBackwardData, ConvolutionBackwardWeights
from pdkit.primitives.convolution.base import Convolution
from pdkit.primitives.convolution.depthwise_entry import Depthwise
from pdkit.primitives.convolution.forward import ConvolutionForward
from pdkit.primitives.convolution.functions import conv, conv_transpose
from pdkit.primitives.convolution.gradients import (
    conv_backward_data,
    conv_backward_weights,
    conv_transpose_backward_data,
    conv_transpose_backward_weights,
)
from pdkit.primitives.convolution.layers import Conv, ConvTranspose
from pdkit.primitives.elementwise.descriptor import Elementwise
from pdkit.primitives.elementwise.functions import elementwise
from pdkit.primitives.matmul.descriptor import MatMul
from pdkit.primitives.matmul.functions import Linear, matmul
from pdkit.primitives.normalization.descriptor import Normalization
from pdkit.primitives.normalization.functions import group_norm, layer_norm, rms_norm
from pdkit.primitives.pooling.descriptor import Pooling
from pdkit.primitives.pooling.functions import avg_pool, max_pool
from pdkit.primitives.quantization import choose_quantization, dequantize, quantize
from pdkit.primitives.recurrent.descriptor import Recurrent
from pdkit.primitives.recurrent.layers import GRU, LSTM
from pdkit.primitives.reduction.descriptor import Reduction
from pdkit.primitives.reduction.functions import reduce
from pdkit.primitives.resampling.descriptor import Resampling
from pdkit.primitives.resampling.functions import resize
from pdkit.primitives.softmax.descriptor import Softmax
from pdkit.primitives.softmax.functions import softmax

__version__ = VERSION
__all__ = [
    "GRU", "LSTM", "Attributes", "Binary", "Context", "Conv", "ConvTranspose", "Convolution", "ConvolutionBackwardData",
    "ConvolutionBackwardWeights", "ConvolutionForward", "Depthwise", "Elementwise", "Eltwise", "Error",
    "InvalidArgument", "Linear", "MatMul", "MemoryDesc", "Normalization", "PRelu", "Pooling", "PrimitiveDescriptor",
    "Recurrent", "Reduction", "Resampling", "Scale", "Softmax", "Sum", "Unimplemented", "ZeroPoint", "avg_pool",
    "broadcast", "choose_quantization", "conv", "conv_backward_data", "conv_backward_weights", "conv_transpose",
    "conv_transpose_backward_data", "conv_transpose_backward_weights", "dequantize", "elementwise", "get_num_threads",
    "group_norm", "layer_norm", "matmul", "max_pool", "post_ops", "quantize", "reduce", "register", "resize",
    "rms_norm", "rnn", "scales", "set_num_threads", "show_config", "softmax", "unregister",
]  # fmt: skip

# Pickles and help() should name the public path, which will not change.
for _name in __all__:
    if callable(globals()[_name]):
        globals()[_name].__module__ = __name__

_add_built_in(*_implementations.IN_ORDER)
_devices.BACK_ENDS["cuda"] = "pdkit.gpu.back_end"
_old_paths.keep_alive()


if not TYPE_CHECKING:  # a type checker would take this to allow any name

    def __getattr__(name):
        if name != "gpu":
            raise AttributeError(f"module 'pdkit' has no attribute {name!r}")
        return _importlib.import_module("pdkit.gpu")
