"""Convolutions of unusual shapes: a list of hard kinds, and a seeded draw from all kinds."""

import math
from typing import NamedTuple

import numpy as np

from benchmarks.measure import random
from pdkit.primitives.convolution.geometry import make_window

DIRECTIONS = ("forward", "data", "weights")
# A drawn case has this many products, padding included, and no array of more elements than this.
FEWEST_PRODUCTS, MOST_PRODUCTS, MOST_ELEMENTS = 10**5, 5 * 10**8, 4 * 10**6
LONGEST_SIDE = {1: 16384, 2: 256, 3: 64}


class Case(NamedTuple):
    """A forward convolution, and the direction in which to run it. "data" is also the transposed convolution."""

    direction: str
    src_shape: tuple[int, ...]
    weights_shape: tuple[int, ...]
    stride: int | tuple[int, ...] = 1
    padding: int | tuple[int, ...] = 0
    dilation: int | tuple[int, ...] = 1
    groups: int = 1
    channels_last: bool = False

    @property
    def geometry(self):
        return {name: getattr(self, name) for name in ("stride", "padding", "dilation", "groups")}

    @property
    def dst_shape(self):
        window = make_window(self.weights_shape, **self.geometry)
        return (self.src_shape[0], self.weights_shape[0], *window.output_sizes(self.src_shape[2:]))

    def __str__(self):
        plain = {"stride": {1}, "padding": {0}, "dilation": {1}, "groups": {1}}
        words = [self.direction, _crossed(self.src_shape), "by", _crossed(self.weights_shape)]
        words += [
            f"{key} {_crossed(value)}" for key, value in self.geometry.items() if {*np.ravel(value)} != plain[key]
        ]
        return " ".join(words) + " last" * self.channels_last + " "

    def arrays(self, dtype=np.float32):
        """The two that this direction reads, in the order of pdkit's arguments."""
        rng = np.random.default_rng(0)
        data_shapes = {
            "forward": [self.src_shape],
            "data": [self.dst_shape],
            "weights": [self.src_shape, self.dst_shape],
        }
        data = [random(rng, shape, dtype, self.channels_last) for shape in data_shapes[self.direction]]
        return data if self.direction == "weights" else [*data, random(rng, self.weights_shape, dtype)]


def _crossed(numbers):
    return "x".join(map(str, np.ravel(numbers)))


# One channel each. Their time should follow the useful arithmetic, or the size of the arrays.
EXTREME = [
    # A kernel much larger than the data
    Case("data", (1, 1, 10**6 + 9), (1, 1, 10**6)),
    Case("data", (1, 1, 1009, 1009), (1, 1, 1000, 1000)),
    # Windows that lie mostly in padding
    Case("forward", (1, 1, 1, 10), (1, 1, 400, 400), padding=399),
    # A huge stride
    Case("data", (1, 1, 3003, 3003), (1, 1, 3, 3), stride=3000),
    # The long axis is not the last
    Case("forward", (1, 1, 10**7, 1, 1), (1, 1, 3, 1, 1)),
    Case("forward", (10**7, 1, 1, 1), (1, 1, 1, 1)),
]
# Narrow groups, which fill a vector in none of the usual ways.
NARROW = [
    Case("weights", (256, 1024, 2, 2), (4096, 1, 3, 3), stride=2, padding=1, groups=1024, channels_last=True),
    Case("data", (1, 256, 80, 80, 80), (256, 8, 5, 5, 5), stride=5, groups=32),
    Case("data", (1, 256, 8010), (256, 1, 12), stride=2, groups=256),
    Case("data", (1, 256, 8010), (256, 1, 12), stride=2, groups=256, channels_last=True),
]


def _up_to(rng, most):
    """From 1 to ``most``, with every order of magnitude as likely."""
    return int((most + 1) ** rng.random())


def _count(rng, most):
    """The same, but half are powers of two, as in real models."""
    count = _up_to(rng, most)
    return 1 << count.bit_length() - 1 if rng.random() < 0.5 else count


def _channels(rng):
    """The groups, and the source's and the result's channels in each."""
    kind = rng.choice(["dense", "grouped", "depthwise", "multiplied"], p=[0.4, 0.25, 0.25, 0.1])
    if kind == "dense":
        return 1, _count(rng, 1024), _count(rng, 1024)
    if kind == "grouped":
        return 2 * _count(rng, 32), _count(rng, 64), _count(rng, 64)
    return 2 * _count(rng, 512), 1, 1 if kind == "depthwise" else 2 * _count(rng, 4)


def _sizes(rng, rank):
    if rng.random() < 0.3:  # one long axis, anywhere, or none
        sizes = [_up_to(rng, 4) for _ in range(rank)]
        sizes[rng.integers(rank)] = _up_to(rng, 100_000)
        return sizes
    sizes = [_up_to(rng, LONGEST_SIDE[rank]) for _ in range(rank)]
    return sizes[:1] * rank if rng.random() < 0.5 else sizes


def _axis(rng):
    """A kernel's length, stride, padding and dilation."""
    taps = _up_to(rng, 128) if rng.random() < 0.15 else int(rng.choice([1, 1, 2, 3, 3, 3, 4, 5, 7]))
    stride = int(rng.choice([1, 2, 3, 4, 5, 8, 16], p=[0.55, 0.25, 0.05, 0.06, 0.03, 0.03, 0.03]))
    dilation = int(rng.choice([1, 2, 3, 8], p=[0.8, 0.1, 0.05, 0.05]))
    padding = int((taps - 1) * dilation * rng.choice([0, 0.5, 1], p=[0.35, 0.55, 0.1]))
    return taps, stride, padding, dilation


def drawn(seed, number):
    """One of a seed's cases. Directions and ranks take turns, so that refusing a draw favours none."""
    rng, direction, rank = np.random.default_rng([seed, number]), DIRECTIONS[number % 3], number // 3 % 3 + 1
    while True:
        groups, inputs, outputs = _channels(rng)
        batch, sizes = 1 if rng.random() < 0.4 else _count(rng, 512), _sizes(rng, rank)
        axes = [_axis(rng)] * rank if rng.random() < 0.5 else [_axis(rng) for _ in range(rank)]
        if any(size + 2 * pad <= (taps - 1) * gap for size, (taps, _, pad, gap) in zip(sizes, axes, strict=True)):
            continue
        kernel, stride, padding, dilation = zip(*axes, strict=True)
        src, weights = (batch, groups * inputs, *sizes), (groups * outputs, inputs, *kernel)
        padding = padding[0] if rank == 1 else padding
        case = Case(direction, src, weights, stride, padding, dilation, groups, bool(rng.integers(2)))
        products = math.prod(case.dst_shape) * math.prod(weights[1:])
        elements = max(map(math.prod, (src, weights, case.dst_shape)))
        if FEWEST_PRODUCTS <= products <= MOST_PRODUCTS and elements <= MOST_ELEMENTS:
            return case


def _layer_channels(rng):
    """As ``_channels``, with the widths that networks have."""
    widths = [16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512]
    inputs, outputs = map(int, rng.choice(widths, 2))
    few = int(rng.choice([1, 2, 3, 4, 8]))
    kinds = [(1, inputs, inputs), (1, inputs, outputs), (1, few, outputs), (1, inputs, few), (1, few, few)]
    kinds += [(inputs, 1, 1), (int(rng.choice([2, 4, 32])), 4 * few, 4 * few)]
    return kinds[rng.choice(len(kinds), p=[0.35, 0.25, 0.08, 0.08, 0.08, 0.08, 0.08])]


def drawn_layer(seed, number):
    """One of a seed's cases that are like the layers of networks and filters. Half of them are forward."""
    rng, direction = np.random.default_rng([seed, number]), ("forward", *DIRECTIONS)[number % 4]
    rank = int(rng.choice([1, 2, 3], p=[0.25, 0.6, 0.15]))
    while True:
        groups, inputs, outputs = _layer_channels(rng)
        taps = int(rng.choice([2, 3, 3, 3, 3, 4, 5, 7, 9, 11, 15, 31, 127]))
        stride, dilation = [(1, 1), (2, 1), (1, 2), (1, 4), (4, 1)][rng.choice(5, p=[0.55, 0.25, 0.08, 0.07, 0.05])]
        size, padding = 6 + _up_to(rng, LONGEST_SIDE[rank]), (taps - 1) * dilation // 2
        src = (int(rng.choice([1, 1, 2, 8])), groups * inputs, *[size] * rank)
        weights = (groups * outputs, inputs, *[taps] * rank)
        case = Case(direction, src, weights, stride, padding, dilation, groups, bool(rng.random() < 0.7))
        products = math.prod(case.dst_shape) * math.prod(weights[1:])
        elements = max(map(math.prod, (src, weights, case.dst_shape)))
        if (
            stride <= taps < size
            and 50 * FEWEST_PRODUCTS <= products <= 4 * MOST_PRODUCTS
            and elements <= MOST_ELEMENTS
        ):
            return case
