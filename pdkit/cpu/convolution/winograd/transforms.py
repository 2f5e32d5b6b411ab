"""The one-axis transforms of kernels/families/winograd.h as matrices, and how much each lets values grow."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from pdkit._arrays.intake import Array
from pdkit.cpu.convolution.winograd._filters import listed_transforms


class Growth(NamedTuple):
    """What a transform multiplies things by. Those of several axes multiply."""

    # An output's rounding error: at worst, and typically on random data.
    worst_error: float
    usual_error: float
    # The largest input, and the largest weight.
    inputs: float
    weights: float
    # An exact output, leaving out odd factors, which cost no bits.
    outputs: float


class Transform(NamedTuple):
    """F(outputs, taps), which is entry ``number`` of the kernels' table."""

    number: int
    outputs: int
    positions: int
    # Row p weights a filter's taps for position p. For these to be whole, exact outputs come times a ``multiple``.
    weights: Array
    multiple: int
    growth: Growth

    @property
    def taps(self) -> int:
        return self.positions - self.outputs + 1


def _transform(number: int, outputs: int, pairs: list[float], scales: list[float], is_exact: bool) -> Transform:
    positions = len(scales)
    points = [0.0] * (positions % 2 == 0) + [sign * point for point in pairs for sign in (1, -1)]
    taps = positions - outputs + 1
    inputs, weights, results = (np.zeros((positions, size)) for size in (positions, taps, outputs))
    for position, point in enumerate(points):
        others = [other for other in points if other != point]
        inputs[position, :-1] = np.atleast_1d(np.poly(others))[::-1]
        weights[position] = point ** np.arange(taps) / math.prod(point - other for other in others)
        results[position] = point ** np.arange(outputs)
    inputs[-1] = np.atleast_1d(np.poly(points))[::-1]
    weights[-1, -1] = results[-1, -1] = 1
    worst = (np.abs(results).T * np.abs(inputs).sum(1)) @ np.abs(weights)
    usual = np.square(results).T @ (np.square(inputs).sum(1) * np.square(weights).mean(1))

    weights, multiple = weights / np.array(scales)[:, None], 1
    if is_exact:
        multiple = next(n for n in itertools.count(1) if np.abs(n * weights - np.rint(n * weights)).max() < 1e-9)
        weights = np.rint(multiple * weights)
    largest_input, largest_weight = (float(np.abs(matrix).sum(1).max()) for matrix in (inputs, weights))
    growth = Growth(float(worst.max()), math.sqrt(usual.max()), largest_input, largest_weight, multiple & -multiple)
    return Transform(number, outputs, positions, weights, multiple, growth)


@functools.cache
def transforms(is_exact: bool) -> tuple[Transform, ...]:
    """The identity comes first."""
    return tuple([_transform(number, *fields, is_exact) for number, fields in enumerate(listed_transforms(is_exact))])
