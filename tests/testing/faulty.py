"""A correct implementation, and subclasses of it that each have one fault."""

import ctypes
import time

import numpy as np

import pdkit
from pdkit.primitives.convolution.reference import ReferenceBackwardData, ReferenceBackwardWeights
from pdkit.primitives.reference_epilogue import apply_chain


class Windows(pdkit.ConvolutionForward):
    """A correct convolution along one axis."""

    def configure(self):
        self.require(len(self.kernel) == 1, f"kernel {self.kernel} is not 1-D")
        self.require(self.groups == 1, "there are groups")
        self.scratchpad.book("sums", self.dst.shape, self.accumulator_dtype)

    def pack(self, weights, zero_points):
        return weights.astype(self.accumulator_dtype) - np.reshape(
            0 if zero_points is None else zero_points, (-1, 1, 1)
        )

    def padded(self, ctx):
        src = ctx["src"].astype(self.accumulator_dtype) - np.reshape(ctx.zero_points.get("src", 0), (-1, 1))
        return np.pad(src, ((0, 0), (0, 0), self.padding[0]))

    def gap(self):
        return self.dilation[0]

    def products(self, ctx):
        places = np.arange(self.dst.shape[2])[:, None] * self.stride[0] + np.arange(self.kernel[0]) * self.gap()
        ctx.scratchpad["sums"][...] = np.einsum("nixk,oik->nox", self.padded(ctx)[..., places], ctx.packed)
        return ctx.scratchpad["sums"]

    def execute(self, ctx):
        ctx.finish(self.products(ctx))


class Quantized(Windows):
    supports = frozenset({"zero_points"})
    dtypes = ("uint8", "int8")


class DropsZeroPointAtBorder(Quantized):
    def padded(self, ctx):
        src = np.pad(ctx["src"].astype(np.int32), ((0, 0), (0, 0), self.padding[0]))
        return src - np.reshape(ctx.zero_points.get("src", 0), (-1, 1))


class SaturatesAt16Bits(Quantized):
    def products(self, ctx):
        return super().products(ctx).clip(-(2**15), 2**15 - 1)


class IgnoresDilation(Windows):
    def gap(self):
        return 1


class SkipsAnElement(Windows):
    dtypes = ("float32", "int8")

    def execute(self, ctx):
        old = ctx["dst"][-1:, -1, -1].copy()
        super().execute(ctx)
        ctx["dst"][-1:, -1, -1] = old


class ModifiesSource(Windows):
    def execute(self, ctx):
        super().execute(ctx)
        ctx["src"][..., :1] = 0


class WritesPastTheEnd(Windows):
    def execute(self, ctx):
        super().execute(ctx)
        flat = ctx["dst"].ravel("K")
        if flat.size:
            np.lib.stride_tricks.as_strided(flat, (flat.size + 1,), (flat.itemsize,))[-1] = 0


class TrustsScratchToBeClear(Windows):
    def products(self, ctx):
        return ctx.scratchpad["sums"] * 0 + super().products(ctx)


class AssumesChannelsFirst(Windows):
    def padded(self, ctx):
        return np.pad(ctx["src"].ravel("K").reshape(self.src.shape), ((0, 0), (0, 0), self.padding[0]))


class LosesNan(Windows):
    def padded(self, ctx):
        return np.nan_to_num(super().padded(ctx))


class RoundsToHalf(Windows):
    def padded(self, ctx):
        return super().padded(ctx).astype(np.float16)


class MixesNeighbours(Windows):
    """As a fast algorithm with no guard does: right but for rounding, which a neighbour's size decides."""

    def products(self, ctx):
        sums = super().products(ctx)
        neighbours = np.nan_to_num(np.roll(sums, 1, -1))
        return sums + neighbours - neighbours


class SpoilsPackedWeights(Windows):
    def execute(self, ctx):
        super().execute(ctx)
        ctx.packed[...] = 0


class ForgetsPackKey(Windows):
    def pack(self, weights, zero_points):
        return super().pack(weights, zero_points) * self.src.shape[2]

    def products(self, ctx):
        return super().products(ctx) / self.src.shape[2]


class SharesABuffer(Windows):
    def configure(self):
        super().configure()
        self.buffer = np.empty(self.dst.shape, np.float32)

    def execute(self, ctx):
        self.buffer[...] = self.products(ctx)
        time.sleep(0.005)  # lets the other threads in
        ctx.finish(self.buffer)


class KeepsFirstWeights(Windows):
    def configure(self):
        super().configure()
        self.kept = {}

    def pack(self, weights, zero_points):
        return self.kept.setdefault("weights", super().pack(weights, zero_points))


class IgnoresPostOps(Windows):
    supports = frozenset({"post_ops"})

    def configure(self):
        super().configure()
        self.require(self.bias is None and self.dst.dtype == np.float32, "there is more to do")

    def execute(self, ctx):
        ctx["dst"][...] = self.products(ctx)


class Crashes(Windows):
    def configure(self):
        super().configure()
        self.share = 1 // (self.stride[0] == 1)


class DeclinesAll(Windows):
    def configure(self):
        self.require(False, "not today")


class ForgetsBiasGradient(ReferenceBackwardWeights):
    dtypes = ("float32",)

    def execute(self, ctx):
        ctx.arrays.pop("diff_bias", None)
        super().execute(ctx)


class WritesBeforeTheStart(Windows):
    def execute(self, ctx):
        super().execute(ctx)
        if ctx["dst"].size:
            beside(ctx["dst"], -1)[...] = 0


class OverrunsScratch(Windows):
    def execute(self, ctx):
        super().execute(ctx)
        sums = ctx.scratchpad["sums"]
        if sums.size:  # just past the whole scratchpad, which has room to align what is booked
            beside(sums, self.scratchpad.nbytes // sums.itemsize + 1)[...] = 0


class ReadsPastTheEnd(Windows):
    def products(self, ctx):
        return super().products(ctx) + (0 * beside(ctx["src"], ctx["src"].size) if ctx["src"].size else 0)


class AddsToDestination(Windows):
    def products(self, ctx):
        return super().products(ctx) + (ctx["dst"] > 1) if self.dst.dtype == np.float32 else super().products(ctx)


class ModifiesWeights(Windows):
    def pack(self, weights, zero_points):
        packed = super().pack(weights, zero_points)
        beside(weights, 0)[...] = 0
        return packed


class ModifiesBias(Windows):
    def execute(self, ctx):
        super().execute(ctx)
        if self.bias is not None:
            beside(ctx["bias"], 0)[...] = 0


class ModifiesOperand(Windows):
    supports = frozenset({"post_ops"})

    def execute(self, ctx):
        super().execute(ctx)
        for operand in ctx.operands:
            beside(operand, 0)[...] = 0


class IgnoresBias(Windows):
    def execute(self, ctx):
        if self.bias is None:
            super().execute(ctx)
        else:
            ctx["dst"][...] = self.products(ctx)


class IgnoresScales(Windows):
    supports = frozenset({"scales"})
    dtypes = ("int8",)

    def execute(self, ctx):
        for key in ctx.scales.keys() & {"weights"}:
            ctx.scales = {**ctx.scales, key: np.ones_like(ctx.scales[key])}
        super().execute(ctx)


class Truncates(Windows):
    def products(self, ctx):
        sums = super().products(ctx)
        return np.trunc(sums) if self.dst.dtype.kind in "iu" else sums


class NarrowsFloat64(Windows):
    dtypes = ("float32", "float64")

    def padded(self, ctx):
        return super().padded(ctx).astype(np.float32)


class IgnoresStrides(Windows):
    """Reads a reversed source in the order of its memory."""

    def __call__(self, **arguments):
        src = arguments["src"]
        return super().__call__(**{**arguments, "src": src[..., ::-1] if src.strides[-1] < 0 else src})


class KeepsNan(Windows):
    def configure(self):
        super().configure()
        self.seen = np.zeros(1, np.float32)

    def products(self, ctx):
        sums = super().products(ctx)
        if np.isnan(sums).any():
            self.seen[...] = np.nan
            return sums
        return sums + self.seen


class FailsInPack(Windows):
    def pack(self, weights, zero_points):
        return {}["weights"]


class FailsOnEmptyInput(ReferenceBackwardWeights):
    dtypes = ("float32",)

    def execute(self, ctx):
        ctx["diff_dst"].max()
        super().execute(ctx)


class ForgetsToFlip(ReferenceBackwardData):
    dtypes = ("float32",)

    def pack(self, weights, zero_points):
        return weights[..., ::-1]


class PreOps(Windows):
    """Correct, for the pre-ops that the kit has."""

    supports = frozenset({"pre_ops", "post_ops"})

    def padded(self, ctx):
        src = apply_chain(self.attr.pre_ops, ctx["src"], iter(self.operands(ctx)))
        return np.pad(src, ((0, 0), (0, 0), self.padding[0]))

    def operands(self, ctx):
        return ctx.operands


class IgnoresPreOps(Windows):
    supports = frozenset({"pre_ops"})


class PadsBeforePreOps(PreOps):
    def padded(self, ctx):
        return apply_chain(self.attr.pre_ops, Windows.padded(self, ctx), iter(ctx.operands))


class GivesAllSamplesOneOperand(PreOps):
    def operands(self, ctx):
        return [operand[:1] for operand in ctx.operands]


class Slices(Windows):
    """Correct, since NumPy follows any strides."""

    supports = frozenset({"channel_slices"})


class IgnoresPitch(Slices):
    def padded(self, ctx):
        src = np.lib.stride_tricks.as_strided(ctx["src"], strides=self.src.strides)
        return np.pad(src, ((0, 0), (0, 0), self.padding[0]))


class WritesBesideASlice(Slices):
    def execute(self, ctx):
        super().execute(ctx)
        if ctx["dst"].size and self.dst.shape[2] > 1 and ctx["dst"].strides != self.dst.strides:
            beside(ctx["dst"], self.dst.shape[1])[...] = 0


class ScalesInPlace(Windows):
    supports = frozenset({"scales"})
    dtypes = ("int8",)

    def execute(self, ctx):
        super().execute(ctx)
        if "weights" in ctx.scales:
            beside(ctx.scales["weights"], 0)[...] *= 2


class DropsAZeroPoint(Quantized):
    def execute(self, ctx):
        super().execute(ctx)
        ctx.zero_points.pop("src", None)


class NegatesZeroPointsInPack(Quantized):
    def pack(self, weights, zero_points):
        packed = super().pack(weights, zero_points)
        if zero_points is not None:
            beside(zero_points, 0)[...] *= -1
        return packed


def beside(array, index):
    """The element at this index in a dense array's memory, which may be outside it. It is always writable."""
    address = array.ctypes.data + index * array.itemsize
    return np.frombuffer((ctypes.c_char * array.itemsize).from_address(address), array.dtype)
