"""What pdkit._arrays.devices needs in order to serve CUDA arrays."""

from collections.abc import Sequence
from typing import Any

from pdkit._arrays.intake import as_data
from pdkit.attributes import Attributes
from pdkit.gpu import data_directions, gradient
from pdkit.gpu.arrays import adopt, allocate
from pdkit.memory import MemoryDesc

__all__ = ["IMPLEMENTATIONS", "adopt", "allocate", "apply_post_ops"]

# In order of preference, after any that are registered.
IMPLEMENTATIONS = (
    data_directions.GpuDepthwiseForward,
    data_directions.GpuGemmForward,
    data_directions.GpuDepthwiseBackwardData,
    data_directions.GpuGemmBackwardData,
    gradient.GpuDepthwiseBackwardWeights,
    gradient.GpuGemmBackwardWeights,
)


def apply_post_ops(values: Any, attr: Attributes, operands: Sequence[Any]) -> Any:
    """Only convolutions have an epilogue here, so this runs one that multiplies each channel by 1."""
    channels = values.shape[1]
    shape = (channels, 1, *[1] * (values.ndim - 2))
    ones = allocate(shape, values.dtype, (values.itemsize,) * values.ndim, values.device)
    ones[...] = 1
    kind = data_directions.GpuDepthwiseForward if channels > 1 else data_directions.GpuGemmForward
    identity = kind.create(src=MemoryDesc.of(values), weights=MemoryDesc.of(ones), groups=channels, attr=attr)
    return as_data(identity(src=values, weights=ones, operands=list(operands)), "x")
