"""Random graphs give the same results with the rewrites on and off, recorded and replayed, at several sizes."""

import numpy as np
import pytest

from pdkit._graph import Late
from tests.graph.sketch import Sketch, assert_close


class RandomGraph:
    """Every value in ``pool`` is (N, channels, H, W) with the input's N, H and W, so any two can be combined."""

    def __init__(self, seed):
        self.g = g = Sketch(seed, np.float64 if seed % 4 == 3 else np.float32)
        self.rng, self.weights = g.rng, {}
        self.pool = [(g.input(None), 8)]
        makers = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        makers += [self.add_conv, self.add_concat, self.add_binary, self.add_residual] * 2
        for _ in range(self.rng.integers(3, 25)):
            x, channels = self.pool[-1] if self.rng.random() < 0.7 else self.choose(self.pool)
            self.pool.append(self.choose(makers)(g, x, channels))
        self.outputs = [name for name, _ in self.pool if self.rng.random() < 0.15] + [self.pool[-1][0]]

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def shared_weights(self, *shape):
        if shape not in self.weights or self.rng.random() < 0.5:
            self.weights[shape] = self.g.constant(self.g.normal(*shape) / float(np.sqrt(np.prod(shape[1:]))))
        return self.weights[shape]

    def add_conv(self, g, x, channels):
        size, groups = self.choose([1, 3]), self.choose([1, 1, 1, channels])
        outputs, padding = self.choose([4, 8, 16, 20]) if groups == 1 else channels, size // 2
        if self.rng.random() < 0.3:
            widths = (0, 0), (0, 0), (padding, padding), (padding, padding)
            x, padding = (
                g.pad(x, widths=widths, mode=self.choose(["constant", "constant", "reflect", "edge", "wrap"])),
                0,
            )
        w, bias = self.shared_weights(outputs, channels // groups, size, size), self.choose([None, g.normal(outputs)])
        return g.conv(x, w, bias, padding=padding, groups=groups), outputs

    def add_transposed(self, g, x, channels):
        larger = g.conv_transpose(x, self.shared_weights(channels, 8, 2, 2), stride=2)
        return g.pool(larger, name=self.choose(["max", "avg"]), kernel=(2, 2), stride=2), 8

    def add_resize(self, g, x, channels):
        mode = self.choose(["nearest", "linear"])

        def positions(shape):
            return None, None, None, np.arange(shape[3]) // 2 if mode == "nearest" else np.arange(shape[3]) / 3

        return g.resize(x, mode=mode, positions=Late(positions, shapes=(x,))), channels

    def add_norm(self, g, x, channels):
        if self.rng.random() < 0.3:
            return g.group_norm(x, g.normal(channels), g.normal(channels), groups=1, eps=0.1), channels
        return g.batch_norm(
            x, g.normal(channels), g.normal(channels), g.normal(channels), g.positive(channels)
        ), channels

    def add_activation(self, g, x, channels):
        formulas = [
            lambda: g.relu(x, alpha=self.choose([0, 0.2])),
            lambda: g.min(g.max(x, -1), 1),
            lambda: g.mul(x, g.logistic(x)),
            lambda: g.mul(g.mul(x, g.add(g.erf(g.div(x, 2**0.5)), 1)), 0.5),
            lambda: g.prelu(x, g.normal(channels, 1, 1)),
            lambda: g.softmax(x, axis=self.choose([1, -1])),
            lambda: g.neg(x),
        ]
        return self.choose(formulas)(), channels

    def add_binary(self, g, x, channels):
        other = self.choose([name for name, size in self.pool if size == channels])
        others = [other, other, g.normal(), g.normal(channels, 1, 1)]
        others.append(
            g.reduce(other, name=self.choose(["mean", "max"]), axes=self.choose([(2, 3), (1,)]), keepdims=True)
        )
        pair = [x, self.choose(others)][:: self.choose([1, -1])]
        return g.binary(*pair, name=self.choose(["add", "add", "sub", "mul", "max"])), channels

    def add_residual(self, g, x, channels):
        source, size = self.choose(self.pool)
        return g.add(g.conv(source, self.shared_weights(channels, size, 3, 3), padding=1), x), channels

    def add_concat(self, g, x, channels):
        parts = [self.choose(self.pool) for _ in range(self.rng.integers(1, 3))] + [(x, channels)]
        return g.concat(*[name for name, _ in parts], axis=1), sum(size for _, size in parts)

    def add_split(self, g, x, channels):
        if channels < 4:
            return x, channels
        sizes = channels // 2, channels - channels // 2
        parts = g.split(x, axis=1, sizes=sizes, results=2)
        self.pool += zip(parts, sizes, strict=True)
        inner, size = self.add_conv(g, parts[1], sizes[1])
        return g.concat(*parts[:: self.choose([1, 1, -1])], inner, axis=1), channels + size

    def add_dense(self, g, x, channels):
        last = g.layer_norm(g.transpose(x, axes=(0, 2, 3, 1)), eps=0.1)
        y = g.add(g.matmul(last, g.normal(channels, 8) / channels**0.5), g.normal(8))
        return g.transpose(y, axes=(0, 3, 1, 2)), 8

    def add_reshape(self, g, x, channels):
        flat = g.tanh(g.reshape(x, shape=self.choose([(-1,), (None, None, -1)])))
        return g.reshape(flat, shape=Late(tuple, values=(g.shape(x),))), channels


@pytest.mark.parametrize("seed", range(150))
def test_rewrites_change_no_result(seed):
    graph = RandomGraph(seed)
    g, outputs = graph.g, graph.outputs
    rewritten, plain = g.program(*outputs), g.program(*outputs, rewrite=False)
    first, second = (1, 8, 3, 5), (2, 8, *g.rng.integers(2, 24, 2))
    for shape in (first, first, second, first, second):
        inputs = [g.normal(*shape)]
        inputs[0].flags.writeable = False
        expected = g.expected(*outputs, inputs=inputs)
        assert_close(plain.run(inputs), expected)
        assert_close(rewritten.run(inputs), expected)
