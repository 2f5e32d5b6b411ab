"""Integers of over 8 bits are computed in float64. This warns in each call where that may drop bits."""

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
    """The route, with a look at each call's arrays before the source, which is called ``name``, is converted."""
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


def watching_source(route: Route, x: Array, summed_axes: Dims = ()) -> Route:
    """For a primitive with one source, whose values must fit, and so must their sums along some axes."""
    if not is_integer(x.dtype) or math.prod(x.shape[axis] for axis in summed_axes) << 8 * x.itemsize <= EXACT:
        return route

    def check(arrays: dict[str, Array]) -> None:
        warn_if_over(largest_sum(arrays["src"], summed_axes) if summed_axes else largest(arrays["src"]))

    return with_check(route, "src", check)


def largest(integers: Array) -> int:
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0)))


def largest_sum(array: Array, axes: Dims) -> int:
    """The largest sum of magnitudes along some axes. One at the limit may be rounded down, so it counts as over."""
    total = int(np.abs(array, dtype=FLOAT64).sum(axes).max(initial=0))
    return total + (total == EXACT)


def warn_if_over(bound: int) -> None:
    if bound <= EXACT:
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("pdkit."):
        frame, level = frame.f_back, level + 1
    warnings.warn(
        f"these integers are computed in float64, which drops bits beyond 2**53, and a value could reach "
        f"2**{math.log2(bound):.1f}; convert them to float64 first to accept that",
        RuntimeWarning,
        stacklevel=level,
    )
