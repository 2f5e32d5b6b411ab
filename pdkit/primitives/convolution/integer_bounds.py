"""How large a convolution's sums of wide integers could be, for the warning of ``wide_integers``."""

from collections.abc import Callable

import numpy as np

from pdkit._arrays.dtypes import is_integer
from pdkit._arrays.intake import Array
from pdkit.primitives.wide_integers import largest, largest_sum, warn_if_over


def check_filters(name: str, groups: int, is_forward: bool, has_integer_bias: bool, arrays: dict[str, Array]) -> None:
    """For the directions that apply weights to a source."""
    weights = arrays["weights"]
    grouped = weights.reshape(groups, weights.shape[0] // groups, weights.shape[1], -1)
    filters = largest_sum(grouped, (2 if is_forward else 1, 3))
    added = largest_sum(arrays["bias"], ()) if has_integer_bias else 0
    warn_if_over(largest(arrays[name]) * filters + added)


def check_gradients(arrays: dict[str, Array]) -> None:
    """For the weights' gradient, and the bias's, which is that of a source of ones."""
    warn_if_over(max(largest(arrays["src"]), 1) * _largest_channel_sum(arrays["diff_dst"]))


def check_channel_sums(array: Array) -> None:
    if isinstance(array, np.ndarray) and is_integer(array.dtype):
        warn_if_over(_largest_channel_sum(array))


def check_folding(fold: Callable[[Array], Array], gradient: Array) -> None:
    """For the sums of integers that a padding mode's gradient adds up afterwards."""
    warn_if_over(largest_sum(fold(np.abs(gradient)), ()))


def _largest_channel_sum(array: Array) -> int:
    return largest_sum(array, (0, *range(2, array.ndim)))
