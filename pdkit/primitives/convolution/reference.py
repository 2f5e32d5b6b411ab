"""The three directions in plain NumPy, one tap at a time. They share no arithmetic with the kernels.

Floats are summed in float64 and integers in int64, so these are the answers that the others are held to.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOATS, INT32
from pdkit._arrays.intake import Array
from pdkit._framework.context import Context
from pdkit.primitives.convolution.backward import ConvolutionBackwardData, ConvolutionBackwardWeights
from pdkit.primitives.convolution.base import Convolution
from pdkit.primitives.convolution.data_directions import DataConvolution
from pdkit.primitives.convolution.forward import ConvolutionForward, run_stages
from pdkit.primitives.reference_epilogue import apply_chain, finish

Index = tuple[Any, ...]


def _taps(problem: Convolution, dst_sizes: tuple[int, ...]) -> Iterator[tuple[Index, Index, Index]]:
    """For each tap: its index in the weights, the part of src that it meets, and the part of dst that this feeds."""
    axes = []
    for axis, size in enumerate(problem.invariant_src.shape[2:]):
        stride, taps = problem.stride[axis], []
        for tap in range(problem.kernel[axis]):
            shift = tap * problem.dilation[axis] - problem.padding[axis][0]
            first, stop = max(-(shift // stride), 0), min((size - 1 - shift) // stride + 1, dst_sizes[axis])
            if first < stop:
                taps.append(
                    (tap, slice(first * stride + shift, (stop - 1) * stride + shift + 1, stride), slice(first, stop))
                )
        axes.append(taps)
    for combination in itertools.product(*axes):
        tap_index, src_part, dst_part = zip(*combination, strict=True)
        yield (..., *tap_index), (..., *src_part), (..., *dst_part)


def _grouped(data: Array, groups: int) -> Array:
    return data.reshape(data.shape[0], groups, data.shape[1] // groups, *data.shape[2:])


def _run(problem: DataConvolution, ctx: Context, source: Array, result: Array) -> None:
    forward, groups, spatial = problem.direction == "forward", problem.groups, (1,) * len(problem.kernel)
    wide = np.int64 if problem.accumulator_dtype == INT32 else np.float64
    with np.errstate(all="ignore"):
        if problem.attr.pre_ops:
            values = source.astype(problem.accumulator_dtype)
            source = apply_chain(problem.attr.pre_ops, values, iter(ctx.operands)).astype(source.dtype)
    source = source.astype(wide) - np.reshape(ctx.zero_points.get("src", 0), (-1, *spatial))
    weights = np.asarray(ctx.packed).astype(wide).reshape(groups, -1, *problem.weights.shape[1:])
    weights = weights if forward else weights.swapaxes(1, 2)
    zero_points = np.broadcast_to(ctx.zero_points.get("weights", 0), result.shape[1])
    weights = weights - zero_points.reshape(groups, -1, 1, *spatial)

    sums = np.zeros(result.shape, wide)
    with np.errstate(all="ignore"):
        for tap, src_part, dst_part in _taps(problem, problem.invariant_dst.shape[2:]):
            read, written = (src_part, dst_part) if forward else (dst_part, src_part)
            products = np.einsum("ngi...,goi->ngo...", _grouped(source, groups)[read], weights[tap])
            _grouped(sums, groups)[written] += products
        finish(ctx, sums)


class ReferenceForward(ConvolutionForward):
    supports = frozenset({"scales", "zero_points", "pre_ops", "post_ops", "depthwise"})
    dtypes = FLOATS + BYTES

    def configure(self) -> None:
        self._parts = tuple(ReferenceForward(**stage) for stage in self.stages)

    def execute(self, ctx: Context) -> None:
        if self._parts:
            run_stages(self, ctx, self._parts, (ctx.packed, None))
        else:
            _run(self, ctx, ctx["src"], ctx["dst"])


class ReferenceBackwardData(ConvolutionBackwardData):
    supports = frozenset({"scales", "zero_points", "pre_ops", "post_ops"})
    dtypes = FLOATS + BYTES

    def execute(self, ctx: Context) -> None:
        _run(self, ctx, ctx["diff_dst"], ctx["diff_src"])


class ReferenceBackwardWeights(ConvolutionBackwardWeights):
    dtypes = FLOATS

    def execute(self, ctx: Context) -> None:
        src, diff_dst = (_grouped(ctx[name].astype(np.float64), self.groups) for name in ("src", "diff_dst"))
        sums = np.zeros((self.groups, diff_dst.shape[2], *self.diff_weights.shape[1:]))
        spatial = "dhw"[: len(self.kernel)]
        with np.errstate(all="ignore"):
            for tap, src_part, dst_part in _taps(self, self.diff_dst.shape[2:]):
                sums[tap] = np.einsum(f"ngi{spatial},ngo{spatial}->goi", src[src_part], diff_dst[dst_part])
            ctx["diff_weights"][...] = sums.reshape(self.diff_weights.shape)
            if "diff_bias" in ctx:
                ctx["diff_bias"][...] = np.einsum(f"ngo{spatial}->go", diff_dst).ravel()
