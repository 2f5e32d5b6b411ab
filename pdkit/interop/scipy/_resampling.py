"""``upfirdn`` as strided convolutions.

Outputs come in *frames*, after which the pattern of taps repeats. Each *phase* of a frame is an output channel, with a
filter of its own that moves over the input by a whole number of samples from one frame to the next.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pdkit._arrays.dtypes import DType
from pdkit._arrays.intake import Array
from pdkit._native import buffers
from pdkit.cpu.engine.blocking import ceil_div
from pdkit.errors import InvalidArgument
from pdkit.interop.scipy._correlation import is_finite
from pdkit.interop.scipy._numbers import by_parts
from pdkit.primitives.convolution.functions import conv

MODES = ("constant", "edge", "wrap", "symmetric", "reflect", "antisymmetric", "antireflect", "smooth", "line")
# Phases that share a call share a window, which is wider than each needs. But this many fill the vectors.
FEWEST_PHASES = 32


class Rates(NamedTuple):
    up: int
    down: int


def resampled(h: Array, x: Array, dtype: DType, rates: Rates, axis: int, mode: str, fill: Any) -> Array:
    count = ((x.shape[axis] - 1) * rates.up + h.size - 1) // rates.down + 1
    if count < 0:
        raise InvalidArgument(f"x has no samples along axis {axis}")
    lines, real = np.moveaxis(x, axis, -1), np.finfo(dtype).dtype
    if not x.size:
        return np.zeros((*x.shape[:axis], count, *x.shape[axis + 1 :]), dtype)

    def apply(samples: Array, taps: Array, its_fill: Any) -> Array:
        return _with_ends(taps.astype(real), samples.astype(real, copy=False), rates, count, mode, its_fill)

    flat = lines.reshape(-1, lines.shape[-1])
    flat = flat.astype(dtype) if np.imag(fill) else flat
    result = by_parts(apply, flat, h, fill if flat.dtype.kind == "c" else np.real(fill))
    return np.ascontiguousarray(np.moveaxis(result.reshape(*lines.shape[:-1], count), -1, axis))


def _with_ends(h: Array, lines: Array, rates: Rates, count: int, mode: str, fill: float) -> Array:
    result, size = _polyphase(h, lines, rates, 0, count), lines.shape[1]
    reach = (h.size - 1) // rates.up
    if not reach or (mode == "constant" and fill == 0):
        return result
    with np.errstate(all="ignore"):
        for first in (-reach, size):
            start = max(ceil_div(first * rates.up, rates.down), 0)
            end = min(((first + reach - 1) * rates.up + h.size - 1) // rates.down + 1, count)
            if start < end:
                beyond = _beyond_the_ends(lines, np.arange(first, first + reach), mode, fill).astype(lines.dtype)
                result[:, start:end] += _polyphase(h, beyond, rates, start * rates.down - first * rates.up, end - start)
    return result


def _polyphase(h: Array, lines: Array, rates: Rates, shift: int, count: int) -> Array:
    """Output m, for m < count, is the sum over i of ``lines[:, i] * h[m * down + shift - i * up]``."""
    (up, down), common = rates, math.gcd(*rates)
    phases = min(up // common, count)
    frames = ceil_div(count, phases)
    stride = down // common if frames > 1 else 1
    # A phase meets zeros in a shared window, through which NaN would spread.
    together = max(FEWEST_PHASES, 2 * h.size // down) if phases == 1 or is_finite(lines) else 1
    result = buffers.empty((len(lines), frames, phases), lines.dtype)
    for start in range(0, phases, together):
        out = result[:, :, start : start + together]
        times = np.arange(start, start + out.shape[2]) * down + shift
        first, last = ceil_div(int(times[0]) - h.size + 1, up), int(times[-1]) // up
        if first > last:
            out[...] = 0
            continue
        taps = times[:, None] - np.arange(first, last + 1) * up
        weights = np.where((taps >= 0) & (taps < h.size), h.take(taps, mode="clip"), 0)
        padding = -first, (frames - 1) * stride + last + 1 - lines.shape[1]
        conv(lines[:, :, None], weights[:, None], stride=stride, padding=[padding], channel_axis=-1, out=out)
    flat: Array = result.reshape(len(lines), -1)[:, :count]
    return flat


def _beyond_the_ends(lines: Array, positions: Array, mode: str, fill: float) -> Array:
    """The values at positions that all lie on one side."""
    size, is_before = lines.shape[1], positions[0] < 0
    first, last = lines[:, :1], lines[:, -1:]
    values: Array
    if mode == "constant":
        values = np.full((len(lines), len(positions)), fill)
    elif mode == "wrap":
        values = lines[:, positions % size]
    elif mode in ("symmetric", "antisymmetric"):
        turns, place = np.divmod(positions, size)
        values = lines[:, np.where(turns % 2, size - 1 - place, place)]
        values *= np.where(turns % 2 & (mode == "antisymmetric"), -1, 1)
    elif mode == "edge" or size == 1:
        values = lines[:, positions.clip(0, size - 1)]
    elif mode in ("reflect", "antireflect"):
        turns, place = np.divmod(positions, size - 1)
        values = lines[:, np.where(turns % 2, size - 1 - place, place)]
        if mode == "antireflect":  # each turn goes on from where the one before it ended
            values = np.where(turns % 2, 2 * last - values, values) + turns // 2 * 2 * (last - first)
    else:
        near = lines[:, :2] if is_before else lines[:, -2:]
        slope = (last - first) / (size - 1) if mode == "line" else np.diff(near)
        values = first + positions * slope if is_before else last + (positions - size + 1) * slope
    return values
