"""Convolution on NVIDIA GPUs: kernels written in Triton, on memory that PyTorch manages."""

# mypy: disable-error-code="import-untyped"

try:
    import ml_dtypes  # noqa: F401
    import torch  # noqa: F401
    import triton  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(f"GPU arrays need {error.name}: pip install torch triton ml_dtypes") from error

from pdkit.gpu.arrays import as_tensor
from pdkit.gpu.descriptors import GpuConvolutionBackwardData, GpuConvolutionBackwardWeights, GpuConvolutionForward

__all__ = ["GpuConvolutionBackwardData", "GpuConvolutionBackwardWeights", "GpuConvolutionForward", "as_tensor"]
