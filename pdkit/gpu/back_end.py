"""What pdkit._arrays.devices needs in order to serve CUDA arrays."""

from pdkit.gpu import data_directions, gradient
from pdkit.gpu.arrays import adopt, allocate

__all__ = ["IMPLEMENTATIONS", "adopt", "allocate"]

# In order of preference, after any that are registered.
IMPLEMENTATIONS = (
    data_directions.GpuDepthwiseForward,
    data_directions.GpuGemmForward,
    data_directions.GpuDepthwiseBackwardData,
    data_directions.GpuGemmBackwardData,
    gradient.GpuDepthwiseBackwardWeights,
    gradient.GpuGemmBackwardWeights,
)
