"""Random calls of the primitives other than convolution."""

import math
from functools import partial

import numpy as np

import pdkit
from tests.fuzz.calls import STORED, Call, as_tuple, calling
from tests.fuzz.draws import CHANNELS
from tests.support import BYTES, FLOATS, small_integers

SIZES = [*CHANNELS, 2, 3, 6, 9, 13, 257, 700, 4099]


class AnyShape(Call):
    def shape(self, rank, limit=40_000):
        sizes = [self.pick(SIZES) for _ in range(rank)]
        while math.prod(sizes) > limit:
            axis = self.rng.integers(rank)
            sizes[axis] = -(-sizes[axis] // 3)
        return sizes

    def along_axes(self, may_be_empty=True):
        """A source, and some of its axes."""
        rank = self.pick([1, 2, 2, 3, 3, 4, 4, 5, 6])
        shape = self.shape(rank)
        if may_be_empty and self.chance(0.02):
            shape[self.rng.integers(rank)] = 0
        axes = self.rng.permutation(rank)[: self.pick([1, 1, 2, rank])] if self.chance(0.7) else [-1]
        return self.values(shape, self.floats_or_bytes(0), may_hold_nan=True), tuple(map(int, axes))

    def image(self, sizes):
        """A source with these spatial sizes, and the keyword that says where its channels are."""
        batch, channels = self.pick([1, 1, 2, 3]) * self.chance(0.99), self.pick(CHANNELS)
        channels = max(min(channels, 60_000 // math.prod(sizes)), 1)
        shape, axis = self.pick([((batch, channels, *sizes), 1), ((batch, *sizes, channels), -1)])
        return self.values(shape, self.floats_or_bytes(), may_hold_nan=True), {"channel_axis": axis}

    def spatial_sizes(self):
        rank = self.pick([1, 2, 2, 2, 3])
        return [int(size) for size in self.rng.integers(1, [0, 400, 70, 20][rank], rank)]


class MatMul(AnyShape):
    name, base = "matmul", pdkit.MatMul

    def draw(self):
        rows, depth, columns = (size * self.chance(0.99) for size in self.shape(3, 2_000_000))
        rows, dtype = self.pick([rows, rows, 1]), self.floats_or_bytes(0.3)
        weights_type = self.pick([BYTES[1], *BYTES]) if dtype in BYTES or self.chance(0.3) else dtype
        is_layer = self.chance(0.45)
        leading = [self.pick([1, 2, 3]) for _ in range(self.pick([0, 0, 1, 2]))]
        left, right = ([size if self.chance(0.8) else 1 for size in leading][self.pick([0, 0, 1]) :] for _ in "ab")
        a = self.values([depth] if self.chance(0.1) else [*left, rows, depth], dtype, may_hold_nan=True)
        bias = self.values([columns], self.pick([np.float32, np.int32]) if dtype in BYTES else dtype)
        keywords = {"bias": bias if self.chance(0.6) else None}
        if weights_type in BYTES and depth and columns:
            keywords |= self.quantize(dtype, weights_type, depth, columns)
        if is_layer:
            w = self.values([columns, depth], weights_type)
            return lambda **shared: partial(pdkit.Linear(w, **keywords, **shared), a)
        return calling(pdkit.matmul, a, self.values([*right, depth, columns], weights_type), **keywords)

    def quantize(self, dtype, weights_type, depth, columns):
        channels = {"src": depth, "weights": columns, "dst": columns} if dtype in BYTES else {"weights": columns}
        _, tables = self.quantization(channels, {"src": dtype, "weights": weights_type, "dst": BYTES[0]})
        if "dst" in tables["zero_points"]:  # it must suit any type of result
            tables["zero_points"]["dst"] //= 2
        groups = [count for count in range(2, depth + 1) if depth % count == 0]
        if dtype in FLOATS and groups and self.chance(0.5):  # powers of two keep the sums exact
            tables["scales"]["weights"] = 2.0 ** self.rng.integers(-6, -4, (columns, self.pick(groups)))
        self.scales, self.zero_points = tables.values()
        return tables


class Pooling(AnyShape):
    name, base = "pooling", pdkit.Pooling

    def draw(self):
        sizes, axes = self.spatial_sizes(), []
        usual = self.pick([None, None, (2, 2, 1), (3, 2, 1), (3, 1, 1)])
        for size in sizes:
            taps, stride, dilation = usual or (
                self.pick([1, 2, 3, 3, 4, 5, 7, size]),
                self.pick([1, 1, 2, 2, 3, 5]),
                self.pick([1, 1, 1, 2, 3]),
            )
            reach = (taps - 1) * dilation + 1
            before, after = (self.pick([0, 0, reach // 2, reach // 2, reach + 1]) for _ in range(2))
            axes.append((taps, stride, dilation, (before, max(after, reach - size - before))))
        kernel, stride, dilation, padding = zip(*axes, strict=True)
        x, keywords = self.image(sizes)
        keywords |= {"stride": stride, "dilation": dilation, "padding": padding, "ceil_mode": self.chance(0.3)}
        if self.chance(0.5):
            return calling(pdkit.max_pool, x, kernel, **keywords)
        self.exact = x.dtype in BYTES
        return calling(pdkit.avg_pool, x, kernel, count_include_pad=self.chance(0.5), **keywords)


class Resampling(AnyShape):
    name, base = "resampling", pdkit.Resampling

    def draw(self):
        sizes, mode = self.spatial_sizes(), self.pick(["nearest", "linear"])
        x, keywords = self.image([-(-size // 2) for size in sizes] if self.chance(0.3) else sizes[::-1])
        if self.chance(0.4):
            keywords["scale_factor"] = self.pick([1, 2, 2, 1.5, 3][: 8 - 2 * len(sizes)])
        else:
            keywords["size"] = [self.pick([size, size, 1, size // 3 + 1]) for size in sizes]
        self.exact = mode == "nearest"
        return calling(pdkit.resize, x, mode=mode, align_corners=not self.exact and self.chance(0.4), **keywords)


class Normalization(AnyShape):
    name, base, exact = "normalization", pdkit.Normalization, False

    def parameters(self, shape, dtype, count):
        return [self.values(shape, self.pick([dtype, FLOATS[0]])) if self.chance(0.7) else None for _ in range(count)]

    def draw(self):
        x, axes = self.along_axes()
        eps = self.pick([1e-5, 1e-5, 0.5])
        if x.ndim > 1 and x.size and self.chance(0.4):
            axis = self.pick([1, -1])
            channels = x.shape[axis]
            groups = self.pick([count for count in range(1, channels + 1) if channels % count == 0])
            parameters = self.parameters([channels], x.dtype, 2)
            return calling(pdkit.group_norm, x, groups, *parameters, eps=eps, channel_axis=axis)
        function, count = self.pick([(pdkit.layer_norm, 2), (pdkit.rms_norm, 1)])
        shape = [x.shape[axis] for axis in sorted(axes)]
        return calling(function, x, *self.parameters(shape, x.dtype, count), axis=axes, eps=eps)


class Softmax(AnyShape):
    name, base, exact = "softmax", pdkit.Softmax, False

    def draw(self):
        x, axes = self.along_axes()
        if self.chance(0.2):  # a mask
            x[self.rng.random(x.shape) < 0.3] = -np.inf
        return calling(pdkit.softmax, x, axes, log=self.chance(0.4))


class Reduction(AnyShape):
    name, base = "reduction", pdkit.Reduction

    def draw(self):
        name = self.pick(["sum", "mean", "max", "min"])
        x, axes = self.along_axes(may_be_empty=name in ("sum", "mean"))
        if x.size and name in ("max", "min"):  # small integers alone would give 3 or -3 whatever was missed
            x[...] += self.rng.integers(-120, 120, x.shape).astype(x.dtype)
        self.exact = name != "mean"
        return calling(pdkit.reduce, x, name, self.pick([axes] * 8 + [None, ()]), keepdims=self.chance(0.5))


class Elementwise(AnyShape):
    name, base = "elementwise", pdkit.Elementwise

    def draw(self):
        shape, dtype = self.shape(self.pick([0, 1, 2, 2, 3, 4, 4, 5, 7])), self.pick([FLOATS[0], *STORED, np.int32])
        x = self.values(shape, dtype, may_hold_nan=True)
        if shape and self.chance(0.1):
            x = np.broadcast_to(small_integers(self.rng, shape[-1], dtype), shape)
        return calling(pdkit.elementwise, x)


class Recurrent(Call):
    name, base, exact = "recurrent", pdkit.Recurrent, False

    def draw(self):
        steps, samples = (self.pick([1, 1, 2, 3, 7, 17]) * self.chance(0.98) for _ in range(2))
        features, units = self.pick(CHANNELS), self.pick(CHANNELS)
        (layer, gates), dtype = self.pick([(pdkit.LSTM, 4), (pdkit.GRU, 3)]), self.pick([BYTES[0], FLOATS[0], *FLOATS])
        real, rows, keywords = FLOATS[0] if dtype in BYTES else dtype, gates * units, {"reverse": self.chance(0.4)}
        if dtype in BYTES:
            weights = [self.values([rows, size], np.int8) for size in (features, units)]
            scale = self.rng.uniform(0.002, 0.004, self.pick([1, rows])) / (features + units) ** 0.5
            self.scales, self.zero_points = {"src": 1 / 100, "weights": scale}, {"src": self.pick([128, 111])}
            keywords |= {"scales": self.scales, "zero_points": self.zero_points}
            self.tolerance = 0.05  # a state may round the other way. The test kit avoids that, and is stricter
        else:
            weights = [self.values([rows, size], dtype) / dtype.type(2 * size**0.5) for size in (features, units)]
        bias = tuple(self.values([rows], real) for _ in range(2)) if self.chance(0.7) else None
        x, hidden = self.values([steps, samples, features], dtype, True), self.values([samples, units], dtype)
        state = self.pick([None, hidden if gates == 3 else (hidden, self.values([samples, units], real))])

        def run(made, out=None):
            y, last = made(x, state, out=out)
            return y, *as_tuple(last)

        return lambda **shared: partial(run, layer(*weights, bias, **keywords, **shared))


KINDS = [MatMul, Pooling, Resampling, Normalization, Softmax, Reduction, Elementwise, Recurrent]
