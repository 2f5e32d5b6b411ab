"""Moves 8-bit values from one scale and zero point to another in a single step."""

import functools
from typing import NamedTuple

import numpy as np

from pdkit._arrays.dtypes import DType
from pdkit._graph.kinds.integers import dequantize, quantize

# More than float32 can lose in a product and a sum, relative to the larger of them.
_ROUNDING = 3e-7


class Grid(NamedTuple):
    """The real values that some integers stand for."""

    scale: float
    zero: int
    dtype: DType


@functools.lru_cache(256)
def line_between(old: Grid, new: Grid) -> tuple[float, float] | None:
    """α and β such that αq + β rounds to just what dequantising and quantising give, for each of the 256 values of q.

    None if any lies too near a tie to be sure.
    """
    values = np.arange(np.iinfo(old.dtype).min, np.iinfo(old.dtype).max + 1).astype(old.dtype)
    reals = dequantize(values, np.array(old.scale, np.float32), np.array(old.zero, old.dtype))
    wanted = quantize(reals, np.array(new.scale, np.float32), np.array(new.zero, new.dtype))
    alpha = old.scale / new.scale
    beta = new.zero - alpha * old.zero
    line, margin = alpha * values + beta, _ROUNDING * (np.abs(alpha * values) + abs(beta))
    limits = np.iinfo(new.dtype)
    ends = np.clip(np.rint([line - margin, line + margin]), limits.min, limits.max)
    return (alpha, beta) if (ends == wanted).all() else None
