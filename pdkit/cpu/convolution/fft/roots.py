"""The roots of unity that a transform of some length needs. ``kernels/families/fourier.h`` defines them."""

import functools

import numpy as np

from pdkit._arrays.dtypes import DType
from pdkit._arrays.intake import Array


def _reversed_fractions(count: int) -> Array:
    """For each number under a power of two, the fraction that has its binary digits in reverse."""
    fractions = np.zeros(1)
    while len(fractions) < count:
        fractions = np.concatenate([fractions, fractions + 0.5 / len(fractions)])
    return fractions


def _roots(fractions: Array, real: DType, parts_axis: int = -1) -> Array:
    return np.stack([np.cos(np.pi * fractions), np.sin(np.pi * fractions)], parts_axis).astype(real)


@functools.lru_cache(16)
def root_tables(length: int, lanes: int, real: DType) -> tuple[Array, Array, Array]:
    """The ``roots``, ``square_roots`` and ``lane_roots``."""
    widths = [1 << level for level in range(lanes.bit_length() - 1)]
    of_squares = _reversed_fractions(length // lanes**2)[:, None] / (lanes * np.array(widths))
    by_lane = [_reversed_fractions(lanes * width).reshape(lanes, width).T for width in widths]
    of_lanes = np.concatenate([np.zeros((1, lanes)), *by_lane])
    tables = _roots(_reversed_fractions(length // lanes), real), _roots(of_squares, real), _roots(of_lanes, real, 1)
    return np.ascontiguousarray(tables[0]), np.ascontiguousarray(tables[1]), np.ascontiguousarray(tables[2])
