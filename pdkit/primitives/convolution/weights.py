"""A convolution's weights, seen by result channel."""

import numpy as np

from pdkit._arrays.intake import Array


def by_result_channel(weights: Array, groups: int, transposed: bool) -> Array:
    """The weights as (groups, result channels of a group, source channels of a group, taps)."""
    shape = weights.shape
    grouped = weights.reshape(groups, shape[0] // groups, shape[1], -1)
    return grouped.swapaxes(1, 2) if transposed else grouped


def centered(grouped: Array, zero_points: Array | None) -> Array:
    """Weights from ``by_result_channel``, less their zero points, as int16."""
    result = grouped.astype(np.int16)
    if zero_points is not None:
        shape = (1,) if zero_points.size == 1 else (*grouped.shape[:2], 1, 1)
        result -= zero_points.astype(np.int16).reshape(shape)
    return result


def magnitudes(centered_weights: Array) -> Array:
    """The sum of absolute values that each result channel multiplies by."""
    sums: Array = np.abs(centered_weights).sum((2, 3), np.int64)
    return sums.ravel()
