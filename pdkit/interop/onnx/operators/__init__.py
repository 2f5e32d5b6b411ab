"""ONNX's operators, one short function each. Inputs are its positional parameters, and attributes its keywords."""

from pdkit.interop.onnx.operators import (  # noqa: F401
    contributed,
    control,
    elementwise,
    indexing,
    layers,
    makers,
    normalization,
    quantized,
    recurrent,
    reductions,
    resampling,
    sampling,
    sequences,
    shapes,
    signals,
    vision,
)
from pdkit.interop.onnx.operators.table import find

__all__ = ["find"]
