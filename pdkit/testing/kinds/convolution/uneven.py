"""Data whose size varies from pixel to pixel, and the error that ``algorithm="auto"`` promises on it."""

import math
from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit.memory import MemoryDesc
from pdkit.primitives.convolution.base import Convolution
from pdkit.primitives.convolution.reference import ReferenceBackwardData, ReferenceForward
from pdkit.primitives.convolution.weights import by_result_channel

# Of the largest magnitude in an output's window, times the sum of the magnitudes in its filter.
PROMISED_ERROR = 1e-3
NO_DATA = 1e30


def with_uneven_source(problem: Convolution, arguments: dict[str, Any], call: str) -> dict[str, Any]:
    """A "sparse" source is mostly zeros, a "spiky" one has no-data values, and a "wide" one spans twelve decades."""
    name, rng = _source_name(problem), np.random.default_rng(0)
    source = arguments[name].copy("K")
    pixels = (len(source), 1, *source.shape[2:])
    # About a quarter of the windows hold one. The weight gradient's windows differ only at the border.
    chosen = rng.random(pixels) < 0.25 / math.prod(problem.kernel)
    if problem.direction == "backward_weights":
        chosen[...] = False
    chosen.flat[:1] = True
    if call == "sparse":
        source *= chosen
    elif call == "spiky":
        source[:, :1][chosen] = NO_DATA
    else:
        source *= 10 ** (12 * chosen * rng.random(pixels) - 6)
    return arguments | {name: source}


def promised_errors(problem: Convolution, arguments: dict[str, Any]) -> dict[str, Array]:
    """For each element of the result."""
    source, groups = np.abs(arguments[_source_name(problem)], dtype=np.float64), problem.groups
    name, result = next(iter(problem.outputs.items()))
    if source.size == 0 or result.size == 0:
        return {name: np.zeros(result.shape)}
    images, channels, *sizes = source.shape
    if problem.direction == "backward_weights":
        peaks = _under_taps(problem, source.max(0)).reshape(groups, 1, *result.shape[1:], -1).max(-1)
        filters = np.abs(arguments["diff_dst"], dtype=np.float64).sum((0, *range(2, source.ndim)))
    else:
        by_group = source.reshape(images * groups, channels // groups, *sizes).max(1)
        peaks = _under_taps(problem, by_group).max(1).reshape(images, groups, 1, *result.shape[2:])
        weights = by_result_channel(arguments["weights"], groups, problem.direction == "backward_data")
        filters = np.abs(weights, dtype=np.float64).sum((2, 3))
    filters = filters.reshape(groups, -1, *[1] * (len(sizes) + (problem.direction == "backward_weights")))
    return {name: (PROMISED_ERROR * peaks * filters).reshape(result.shape)}


def _source_name(problem: Convolution) -> str:
    return "diff_dst" if problem.direction == "backward_data" else "src"


def _under_taps(problem: Convolution, images: Array) -> Array:
    """What each tap of each output reads, as (images, taps, *outputs)."""
    taps, source = math.prod(problem.kernel), np.ascontiguousarray(images[:, None])
    geometry: dict[str, Any] = {"stride": problem.stride, "padding": problem.padding, "dilation": problem.dilation}
    if problem.direction == "backward_data":
        weights = np.eye(taps).reshape(1, taps, *problem.kernel)
        result = MemoryDesc((len(images), taps, *problem.invariant_src.shape[2:]), np.float64)
        backward = ReferenceBackwardData(
            diff_dst=MemoryDesc.of(source), weights=MemoryDesc.of(weights), diff_src=result, **geometry
        )
        return np.asarray(backward(diff_dst=source, weights=weights))
    weights = np.eye(taps).reshape(taps, 1, *problem.kernel)
    forward = ReferenceForward(src=MemoryDesc.of(source), weights=MemoryDesc.of(weights), **geometry)
    return np.asarray(forward(src=source, weights=weights))
