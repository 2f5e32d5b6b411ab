"""A correct implementation of each primitive but convolution, and subclasses that each have one fault."""

import numpy as np

import pdkit
from tests.testing.faulty import beside


class Product(pdkit.MatMul):
    supports = frozenset({"scales", "grouped_scales", "zero_points"})
    dtypes = ("float32", "int8")

    def pack(self, weights, zero_points):
        return weights.astype(self.accumulator_dtype) - self.offsets(zero_points)

    def offsets(self, zero_points):
        return 0 if zero_points is None else zero_points

    def group_scales(self, ctx):
        return ctx.scales["weights"].reshape(-1, self.columns).repeat(self.group, 0)

    def execute(self, ctx):
        weights = ctx.packed * self.group_scales(ctx) if self.group and self.columns else ctx.packed
        ctx.finish((ctx["src"].astype(self.accumulator_dtype) - ctx.zero_points.get("src", 0)) @ weights)


class UsesOneZeroPoint(Product):
    def offsets(self, zero_points):
        return 0 if zero_points is None else zero_points[:1]


class InterleavesGroups(Product):
    def group_scales(self, ctx):
        return np.tile(ctx.scales["weights"].reshape(-1, self.columns), (self.group, 1))


class UsesTheFirstMatrix(Product):
    def pack(self, weights, zero_points):
        first = weights[(slice(1),) * (weights.ndim - 2)]
        return super().pack(np.broadcast_to(first, weights.shape), zero_points)


class Pool(pdkit.Pooling):
    dtypes = ("float32", "uint8")

    def configure(self):
        self.require(len(self.kernel) == 1, "there are several axes")

    def execute(self, ctx):
        src, (before, after), size = ctx["src"].astype(np.float32), self.padding[0], self.src.shape[2]
        result = np.empty(self.dst.shape, np.float32)
        for at in range(self.dst.shape[2]):
            taps = at * self.stride[0] - before + np.arange(self.kernel[0]) * self.dilation[0]
            inside = src[..., taps[(taps >= 0) & (taps < size)]]
            count = self.counted(taps, size + after) if self.count_include_pad else inside.shape[-1]
            result[..., at] = self.maximum(inside) if self.mode == "max" else self.average(inside.sum(-1), count)
        ctx.finish(result)

    def counted(self, taps, end):
        return np.count_nonzero(taps < end)

    def maximum(self, inside):
        return inside.max(-1)

    def average(self, total, count):
        return total / np.float32(count)


class PadsWithZeros(Pool):
    def maximum(self, inside):
        return inside.max(-1, initial=0 if inside.shape[-1] < self.kernel[0] else -np.inf)


class MaximumLosesNan(Pool):
    def maximum(self, inside):
        return np.fmax.reduce(inside, -1)


class CountsTheOverhang(Pool):
    def counted(self, taps, end):
        return len(taps)


class RoundsTiesUp(Pool):
    def average(self, total, count):
        exact = super().average(total, count)
        return np.floor(exact + 0.5) if self.src.dtype == self.dst.dtype == np.uint8 else exact


class Resize(pdkit.Resampling):
    def execute(self, ctx):
        values = ctx["src"]
        for axis, positions in enumerate(map(self.table, self.positions), 2):
            below, above = (values.take(bound(positions).astype(int), axis) for bound in (np.floor, np.ceil))
            values = self.blend(below, above, (positions % 1).reshape(-1, *[1] * (values.ndim - axis - 1)))
        ctx.finish(values)

    def table(self, positions):
        return positions

    def blend(self, below, above, share):
        return np.where(share == 0, below, below * (1 - share) + above * share)


class AssumesSortedPositions(Resize):
    def table(self, positions):
        return np.sort(positions)


class SwapsShares(Resize):
    def blend(self, below, above, share):
        return super().blend(above, below, share)


class Norm(pdkit.Normalization):
    def configure(self):
        self.require(self.groups is None and self.src.size, "there are groups, or no values")

    def execute(self, ctx):
        x = ctx["src"]
        mean = 0 if self.rms else x.mean(self.axes, np.float64, keepdims=True).astype(np.float32)
        y = (x - mean) / self.deviation(x, mean)
        shape = [size if axis in self.axes else 1 for axis, size in enumerate(x.shape)]
        y = y * ctx["scale"].reshape(shape) if "scale" in ctx else y
        ctx.finish(y + ctx["shift"].reshape(shape) if "shift" in ctx else y)

    def deviation(self, x, mean):
        return np.sqrt(np.square(x - mean).mean(self.axes, keepdims=True) + self.eps)


class SubtractsSquares(Norm):
    def deviation(self, x, mean):
        return np.sqrt(np.square(x).mean(self.axes, keepdims=True) - np.square(mean) + self.eps)


class IgnoresEps(Norm):
    def deviation(self, x, mean):
        return np.sqrt(np.square(x - mean).mean(self.axes, keepdims=True) + 1e-5)


class Soft(pdkit.Softmax):
    def execute(self, ctx):
        lowered = ctx["src"] - self.largest(ctx["src"])
        total = self.exp(lowered).sum(self.axes, keepdims=True)
        ctx.finish(lowered - np.log(total) if self.log else self.exp(lowered) / total)

    def largest(self, x):
        return x.max(self.axes, keepdims=True, initial=-np.inf)

    def exp(self, x):
        return np.exp(x)


class Overflows(Soft):
    def largest(self, x):
        return 0


class MakesNanOfAMask(Soft):
    def exp(self, x):
        return np.exp(x) + (x - x)


class Reduce(pdkit.Reduction):
    lowest = -np.inf

    def execute(self, ctx):
        x, keywords = self.values(ctx), {"axis": self.axes, "keepdims": self.keepdims}
        if self.algorithm in ("max", "min"):
            sign = 1 if self.algorithm == "max" else -1
            ctx.finish(np.asarray(sign * np.max(sign * x, initial=self.lowest, **keywords)))
        else:
            count = np.prod([x.shape[axis] for axis in self.axes]) if self.algorithm == "mean" else 1
            ctx.finish(np.asarray(x.sum(**keywords) / count))

    def values(self, ctx):
        return ctx["src"]


class StartsFromZero(Reduce):
    lowest = 0


class ReadsChannelsLastAsFirst(Reduce):
    def values(self, ctx):
        return ctx["src"].ravel("K").reshape(self.src.shape)


class Chain(pdkit.Elementwise):
    supports = frozenset({"post_ops", "strided_views"})
    dtypes = ("float32", "int32", "int64")

    def execute(self, ctx):
        ctx.finish(self.values(ctx["src"]))

    def values(self, src):
        return src


class CopiesThroughFloats(Chain):
    def values(self, src):
        return src.astype(np.float64).astype(src.dtype)


class FollowsMemoryOrder(Chain):
    def values(self, src):
        return src.ravel("F").reshape(src.shape) if src.flags.f_contiguous else src


class FillsTheGaps(Chain):
    def execute(self, ctx):
        super().execute(ctx)
        if ctx["dst"].size > 1 and ctx["dst"].strides[-1] < 0:
            beside(ctx["dst"], -1)[...] = 0


class Lstm(pdkit.Recurrent):
    supports = frozenset({"scales", "zero_points"})
    dtypes = ("float32", "uint8", "int8")

    def configure(self):
        self.require(self.cell == "lstm", "is no LSTM")

    def execute(self, ctx):
        multiplier, shift = self.state_quantization(ctx) if self.is_quantized else (1, 0)
        weights = ctx.packed.T.astype(np.float32) * ctx.scales.get("weights", 1) / multiplier
        bias, states = ctx["bias"].sum(0) if "bias" in ctx else 0, np.empty(self.dst.shape, np.float32)
        hidden = ctx["hidden"] if "hidden" in ctx else np.full(self.dst.shape[1:], shift)
        memory = ctx["memory"] if "memory" in ctx else np.zeros_like(states, shape=hidden.shape)
        for step in self.steps():
            gates = np.split((np.hstack([ctx["src"][step], hidden], dtype="f4") - shift) @ weights + bias, 4, 1)
            admit, keep, _, emit = 1 / (1 + np.exp(np.negative(gates)))
            memory = keep * memory + admit * np.tanh(gates[2])
            hidden = emit * np.tanh(memory) * multiplier + shift
            hidden = self.rounded(hidden).clip(0, 255) if self.is_quantized else hidden
            states[step] = (hidden - shift) / multiplier
        ctx.finish(states)
        self.store(ctx, hidden, memory)

    def steps(self):
        return range(self.src.shape[0])[:: -1 if self.reverse else 1]

    def rounded(self, hidden):
        return np.rint(hidden)

    def store(self, ctx, hidden, memory):
        ctx["last_hidden"][...], ctx["last_memory"][...] = hidden, memory


class NeverReverses(Lstm):
    def steps(self):
        return range(self.src.shape[0])


class TruncatesStates(Lstm):
    def rounded(self, hidden):
        return np.floor(hidden)


class KeepsItsMemory(Lstm):
    def store(self, ctx, hidden, memory):
        ctx["last_hidden"][...] = hidden
