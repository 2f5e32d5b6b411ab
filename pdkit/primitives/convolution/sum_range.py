"""The guarantee that no integer convolution wraps around."""

import numpy as np

from pdkit._arrays.dtypes import DType
from pdkit._arrays.intake import Array
from pdkit.errors import InvalidArgument

LIMIT = 2**31
LARGEST_PRODUCT = 255 * 255


def by_result_channel(weights: Array, groups: int, transposed: bool) -> Array:
    """A view of the weights as (groups, result channels of a group, source channels of a group, *kernel)."""
    grouped = weights.reshape(groups, -1, *weights.shape[1:])
    return grouped.swapaxes(1, 2) if transposed else grouped


def centered(grouped: Array, zero_points: Array | None) -> Array:
    """Weights from ``by_result_channel``, less their zero points, as int16."""
    result = grouped.astype(np.int16)
    if zero_points is not None:
        shape = (1,) if zero_points.size == 1 else grouped.shape[:2] + (1,) * (grouped.ndim - 2)
        result -= zero_points.astype(np.int16).reshape(shape)
    return result


def magnitudes(centered_weights: Array) -> Array:
    """The sum of absolute values that each result channel multiplies by."""
    sums: Array = np.abs(centered_weights).sum(tuple(range(2, centered_weights.ndim)), np.int64)
    return sums.ravel()


def source_reach(dtype: DType, zero_points: Array | None) -> int:
    """The largest distance of a source value from its zero point."""
    low, high = (0, 0) if zero_points is None else (int(zero_points.min()), int(zero_points.max()))
    return max(np.iinfo(dtype).max - low, high - np.iinfo(dtype).min)


def check(weight_magnitudes: Array, reach: int, offsets: Array | int = 0) -> None:
    """Refuse weights for which some input could take a sum, with its integer ``offsets``, out of int32."""
    bounds = reach * weight_magnitudes + offsets
    channel = int(bounds.argmax())
    if bounds[channel] >= LIMIT:
        raise InvalidArgument(
            f"the sum of result channel {channel} could overflow int32: max|src - zero point| = {reach}, "
            f"times sum|weights - zero point| = {weight_magnitudes[channel]}, plus |integer bias|, "
            f"is {bounds[channel]}, which reaches 2**31"
        )
