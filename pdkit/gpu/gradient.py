"""The weight gradient. Each share of the pixels is summed apart and the shares are then added, with no atomics."""

# mypy: disable-error-code="import-untyped"

from typing import Any

import torch
from triton import cdiv

from pdkit._framework.context import Context
from pdkit.gpu.arrays import as_tensor
from pdkit.gpu.descriptors import GpuConvolutionBackwardWeights
from pdkit.gpu.kernels import gradient
from pdkit.gpu.walk import INDEX_LIMIT, block, element_steps, make_phases, require_indexable

# Enough programs to fill a large GPU. It is a constant so that the order of sums depends on the shapes alone.
PROGRAMS = 512
PIXELS_PER_STEP, FEWEST_STEPS = 64, 4


class GpuGradient(GpuConvolutionBackwardWeights):
    """What the two kernels share. A subclass supplies ``tiling``."""

    supports = frozenset({"tf32"})
    dtypes = ("float32", "float16", "bfloat16")

    def configure(self) -> None:
        require_indexable(self)
        (self.phase,) = make_phases(self)
        self.channels = self.diff_weights.shape[1], self.diff_weights.shape[0] // self.groups

    def tiling(self) -> tuple[Any, int, dict[str, Any]]:
        """The kernel, the number of its tiles over the weights, and its own arguments."""
        raise NotImplementedError

    def execute(self, ctx: Context) -> None:
        diff_dst, diff_weights = as_tensor(ctx["diff_dst"]), as_tensor(ctx["diff_weights"])
        kernel, tiles, arguments = self.tiling()
        arguments.update(self.phase.arguments(as_tensor(ctx["src"])), CHANNELS=(self.groups, *self.channels))
        steps, most = cdiv(arguments["pixels"], PIXELS_PER_STEP), INDEX_LIMIT // self.diff_weights.size
        share = max(cdiv(steps, min(cdiv(PROGRAMS, tiles), most)), FEWEST_STEPS)
        shape = cdiv(steps, share), diff_weights.shape[0], *self.kernel, self.channels[0]
        sums = torch.empty(shape, dtype=torch.float32, device=diff_dst.device)
        arguments.update(diff_dst=diff_dst, diff_dst_steps=element_steps(diff_dst), sums=sums, share=share)
        if steps:
            self.launch(kernel, tiles * len(sums), **arguments, STEP=PIXELS_PER_STEP, enable_fp_fusion=True)
        diff_weights.copy_(sums.sum(0).movedim(-1, 1))
        if "diff_bias" in ctx:
            as_tensor(ctx["diff_bias"]).copy_(diff_dst.sum((0, *range(2, diff_dst.ndim)), dtype=torch.float32))


class GpuGemmBackwardWeights(GpuGradient):
    """An implicit matrix product: result channels by pixels, times pixels by (taps, source channels)."""

    def tiling(self) -> tuple[Any, int, dict[str, Any]]:
        depth, outputs = self.channels[0] * self.phase.tap_count, self.channels[1]
        rows, columns = block(outputs, 16, 64), block(depth, 16, 256 // self.src.dtype.itemsize)
        precision = "tf32" if self.attr.extras.get("tf32") else "ieee"
        tiles = self.groups * cdiv(outputs, rows) * cdiv(depth, columns)
        return gradient.gemm, tiles, {"TILE": (rows, columns), "PRECISION": precision, "num_stages": 2}


class GpuDepthwiseBackwardWeights(GpuGradient):
    def configure(self) -> None:
        self.require(self.src.shape[1] == self.groups > 1, "is for several groups of one source channel each")
        super().configure()

    def tiling(self) -> tuple[Any, int, dict[str, Any]]:
        columns = block(self.diff_dst.shape[1], 1, 32)
        return gradient.depthwise, cdiv(self.diff_dst.shape[1], columns) * self.phase.tap_count, {"COLUMNS": columns}
