"""Integers of over 8 bits are summed in float64. This warns in each call where that may drop bits."""

import inspect
import math
import warnings
from collections.abc import Callable

import numpy as np

from pdkit._arrays.dtypes import FLOAT64, DType, is_integer
from pdkit._arrays.intake import Array
from pdkit._framework.layouts import conformed
from pdkit._framework.operation import Route
from pdkit.memory import Dims

# float64 holds every integer up to this.
EXACT = 2**53

Check = Callable[[dict[str, Array]], None]


def could_round(first: DType, second: DType, terms: int, has_integer_bias: bool = False) -> bool:
    """Whether these are integer types, of which some values make a sum of so many products too large."""
    largest = terms << 8 * (first.itemsize + second.itemsize)
    return is_integer(first) and is_integer(second) and (has_integer_bias or largest > EXACT)


def with_check(route: Route, name: str, check: Check) -> Route:
    """The route, with a look at each call's arrays while the source, which is called ``name``, is still integers."""
    desc = route.descriptor.inputs[name]
    if desc.dtype != FLOAT64 or desc.device != "cpu":
        return route

    def prepare(arrays: dict[str, Array], operands: tuple[Array, ...]) -> tuple[Array, ...]:
        check(arrays)
        if route.prepare is not None:
            return route.prepare(arrays, operands)
        arrays[name] = conformed(arrays[name], desc)
        return operands

    return route._replace(prepare=prepare)


def check_filters(name: str, groups: int, is_forward: bool, has_integer_bias: bool, arrays: dict[str, Array]) -> None:
    """For the directions that apply weights to a source."""
    weights = arrays["weights"]
    grouped = weights.reshape(groups, weights.shape[0] // groups, weights.shape[1], -1)
    filters = _largest_sum(grouped, (2 if is_forward else 1, 3))
    added = _largest_sum(arrays["bias"], ()) if has_integer_bias else 0
    _warn_if_over(_largest(arrays[name]) * filters + added)


def check_gradients(arrays: dict[str, Array]) -> None:
    """For the weights' gradient, and the bias's, which is that of a source of ones."""
    _warn_if_over(max(_largest(arrays["src"]), 1) * _largest_channel_sum(arrays["diff_dst"]))


def check_channel_sums(array: Array) -> None:
    if isinstance(array, np.ndarray) and is_integer(array.dtype):
        _warn_if_over(_largest_channel_sum(array))


def check_folding(fold: Callable[[Array], Array], gradient: Array) -> None:
    """For the sums of integers that a padding mode's gradient adds up afterwards."""
    _warn_if_over(_largest_sum(fold(np.abs(gradient)), ()))


def _largest(integers: Array) -> int:
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0)))


def _largest_channel_sum(array: Array) -> int:
    return _largest_sum(array, (0, *range(2, array.ndim)))


def _largest_sum(array: Array, axes: Dims) -> int:
    """The largest sum of magnitudes along some axes. One at the limit may be rounded down, so it counts as over."""
    total = int(np.abs(array, dtype=FLOAT64).sum(axes).max(initial=0))
    return total + (total == EXACT)


def _warn_if_over(bound: int) -> None:
    if bound <= EXACT:
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("pdkit."):
        frame, level = frame.f_back, level + 1
    warnings.warn(
        f"these integers are summed in float64, which drops bits beyond 2**53, and a sum could reach "
        f"2**{math.log2(bound):.1f}; convert them to float64 first to accept that",
        RuntimeWarning,
        stacklevel=level,
    )
