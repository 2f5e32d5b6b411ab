"""The packed weights of built-in implementations, and the guarantee that no integer sum wraps around."""

from collections.abc import Container, Hashable, Mapping
from typing import Any

import numpy as np

from pdkit._arrays.devices import to_host
from pdkit._arrays.dtypes import INT32, DType
from pdkit._arrays.intake import Array, as_data
from pdkit._arrays.parameters import checked_zero_points
from pdkit._framework.description import Description, epilogue_of, quantization_of
from pdkit._framework.layouts import described_as
from pdkit.errors import InvalidArgument

SUM_LIMIT = 2**31
LARGEST_PRODUCT = 255 * 255


class PackedWeights:
    """``data`` is in the order that ``key`` stands for.

    For integers, ``magnitudes`` has each result channel's sum of |weights - zero point|, so that a call can be
    checked for overflow without the plain weights.
    """

    __slots__ = ("_magnitudes", "data", "key")

    def __init__(self, key: Hashable, data: Any, magnitudes: Array | None = None) -> None:
        self.key, self.data, self._magnitudes = key, data, magnitudes

    @property
    def magnitudes(self) -> Array | None:
        return self._magnitudes


def own_packed(descriptor: Description, packed: Any, keys: Container[Hashable]) -> Any:
    """``packed``, which a caller may have passed by hand, and whose key must be among the descriptor's."""
    if not (isinstance(packed, PackedWeights) and packed.key in keys):
        raise InvalidArgument(f"packed must come from pack() of a {descriptor.name} with the same pack_key")
    return packed


def checked_weights(descriptor: Description, weights: Any) -> Array:
    """The first argument of ``pack``, which a caller may have passed by hand, aligned and in native byte order."""
    desc = descriptor.inputs["weights"]
    if type(weights) is np.ndarray and (weights.shape, weights.dtype, "cpu") == (desc.shape, desc.dtype, desc.device):
        return weights if weights.flags.aligned else weights.copy()
    return described_as(as_data(weights, "weights"), desc, "weights").astype(desc.dtype, copy=False)


def checked_weights_zero_points(descriptor: Description, zero_points: Any) -> Array | None:
    """The same for the second."""
    if (zero_points is None) == ("weights" in descriptor.attr.zero_points):
        raise InvalidArgument("pack takes zero points if, and only if, the attributes have some for the weights")
    if zero_points is None:
        return None
    return checked_zero_points(zero_points, "zero_points", *quantization_of(descriptor, "weights"))


def source_reach(dtype: DType, zero_points: Array | None) -> int:
    """The largest distance of a source value from its zero point."""
    low, high = (0, 0) if zero_points is None else (int(zero_points.min()), int(zero_points.max()))
    return max(np.iinfo(dtype).max - low, high - np.iinfo(dtype).min)


def sum_offsets(problem: Description, bias: Array | None, zero_points: Mapping[str, Array]) -> Array:
    """The size of what is added to each channel's integer sum before it becomes a float, if it ever does."""
    offsets = np.zeros(1, np.int64)
    if bias is not None and bias.dtype == INT32:
        offsets = np.abs(to_host(bias).astype(np.int64))
    if epilogue_of(problem).is_exact and "dst" in zero_points:
        offsets = offsets + np.abs(zero_points["dst"].astype(np.int64))
    return offsets


def could_overflow(products: int, offsets: Array) -> bool:
    """Whether a sum has enough 8-bit products for ``check_overflow`` to be needed."""
    return bool(products * LARGEST_PRODUCT + offsets.max() >= SUM_LIMIT)


def check_overflow(magnitudes: Array, reach: int, offsets: Array | int = 0) -> None:
    """Refuse weights for which some input could take a sum, with its integer ``offsets``, out of int32."""
    bounds = reach * magnitudes + offsets
    channel = int(bounds.argmax())
    if bounds[channel] >= SUM_LIMIT:
        raise InvalidArgument(
            f"the sum of result channel {channel} could overflow int32: max|src - zero point| = {reach}, "
            f"times sum|weights - zero point| = {magnitudes[channel]}, plus |integer bias|, "
            f"is {bounds[channel]}, which reaches 2**31"
        )
