"""Where the kit plants a NaN, and how far Winograd's transforms may carry it."""

from typing import Any

import numpy as np

from pdkit._arrays.dtypes import is_integer
from pdkit.primitives.convolution.base import Convolution

# Outputs along one axis of a tile. F(6, 3) is the largest whose error suits float32.
_LARGEST_TILE = 6


def with_nan(problem: Convolution, arguments: dict[str, Any], *, over_tile: bool = False) -> dict[str, Any]:
    """The arguments with one NaN in the source, or with one in each pixel of that channel that may share its tiles."""
    name = "diff_dst" if problem.direction == "backward_data" else "src"
    source = arguments[name].copy("K")
    if source.size == 0 or is_integer(source.dtype):
        return arguments
    pixels = []
    for axis, taps in enumerate(problem.kernel):
        middle = _middle(problem, axis)
        step = problem.stride[axis] * problem.dilation[axis]
        reach = (_LARGEST_TILE - 1) * step if over_tile and taps > 1 else 0
        pixels.append(slice(max(middle - reach, 0), middle + reach + 1))
    images, channels = source.shape[:2]
    source[images // 2, channels // 2][tuple(pixels)] = np.nan
    return arguments | {name: source}


def _middle(problem: Convolution, axis: int) -> int:
    """A position near the middle of the source that is read, which a stride might otherwise step over."""
    output = problem.invariant_dst.shape[2 + axis] // 2
    if problem.direction == "backward_data":
        return output
    size, tap = problem.invariant_src.shape[2 + axis], problem.kernel[axis] // 2
    position = output * problem.stride[axis] + tap * problem.dilation[axis] - problem.padding[axis][0]
    return position if 0 <= position < size else size // 2
