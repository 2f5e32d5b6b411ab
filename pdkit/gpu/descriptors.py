"""The descriptors that GPU implementations derive from."""

# mypy: disable-error-code="import-untyped"

from typing import Any

import torch
import triton

from pdkit.gpu.arrays import entered
from pdkit.primitives.convolution.backward import ConvolutionBackwardData, ConvolutionBackwardWeights
from pdkit.primitives.convolution.base import Convolution
from pdkit.primitives.convolution.forward import ConvolutionForward

# Triton's interpreter runs kernels on the CPU's memory. It is chosen before Triton is imported.
INTERPRETED: bool = triton.knobs.runtime.interpret


class GpuConvolution(Convolution):
    devices = ("cuda", "cpu") if INTERPRETED else ("cuda",)

    def _capability(self) -> int | None:
        """The compute capability that Triton compiles for on the arrays' GPU, such as 80. None without a GPU."""
        try:
            with entered(self.invariant_src.device):
                return None if INTERPRETED else int(triton.runtime.driver.active.get_current_target().arch)
        except RuntimeError:  # a descriptor can be made for a device that this machine lacks
            return None

    def launch(self, kernel: Any, programs: int, *arguments: Any, **options: Any) -> None:
        """Queue a Triton kernel on PyTorch's current stream for the arrays' device."""
        with entered(self.invariant_src.device) as stream:
            # Cached tensors may come from another stream, which would otherwise reuse their memory once they are freed.
            for argument in *arguments, *options.values():
                if stream is not None and isinstance(argument, torch.Tensor):
                    argument.record_stream(stream)
            kernel[(programs,)](*arguments, **options)


class GpuConvolutionForward(GpuConvolution, ConvolutionForward):
    """Forward convolution on a GPU. A subclass's ``configure`` begins by calling this one.

    Parameters
    ----------
    src, weights, bias, dst, stride, padding, dilation, groups, algorithm, reuses_weights, attr
        As in ``ConvolutionForward``, with descriptions whose ``device`` is a GPU.

    Examples
    --------
    >>> desc = pdkit.MemoryDesc((4, 4, 3), "f4", device="cuda:0")
    >>> pdkit.gpu.GpuConvolutionForward.create(src=desc, weights=desc).dst.device
    'cuda:0'
    """

    def configure(self) -> None:
        self.require(self.zero_points_ok(), "the weights take one zero point, not one per channel")


class GpuConvolutionBackwardData(GpuConvolution, ConvolutionBackwardData):
    """Backward data and transposed convolution on a GPU. A subclass's ``configure`` begins by calling this one.

    Parameters
    ----------
    diff_src, weights, bias, diff_dst, stride, padding, dilation, groups, algorithm, reuses_weights, attr
        As in ``ConvolutionBackwardData``, with descriptions whose ``device`` is a GPU.

    Examples
    --------
    >>> desc = pdkit.MemoryDesc((4, 4, 3), "f4", device="cuda:0")
    >>> pdkit.gpu.GpuConvolutionBackwardData.create(diff_src=desc, weights=desc, diff_dst=desc, padding=1).result.device
    'cuda:0'
    """

    def configure(self) -> None:
        self.require(self.zero_points_ok(), "backward data takes no zero point for the weights")
        self.require(self.post_ops_ok(), "backward data takes at most a Sum with no zero point, then one Eltwise")


class GpuConvolutionBackwardWeights(GpuConvolution, ConvolutionBackwardWeights):
    """The gradients of the weights and the bias on a GPU.

    Parameters
    ----------
    src, diff_weights, diff_bias, diff_dst, stride, padding, dilation, groups, algorithm, attr
        As in ``ConvolutionBackwardWeights``, with descriptions whose ``device`` is a GPU.

    Examples
    --------
    >>> desc = pdkit.MemoryDesc((4, 4, 3), "f4", device="cuda:0")
    >>> pdkit.gpu.GpuConvolutionBackwardWeights.create(src=desc, diff_weights=desc, diff_dst=desc, padding=1).kernel
    (3,)
    """
