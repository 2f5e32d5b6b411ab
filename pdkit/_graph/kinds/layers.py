"""Kinds with weights or windows. Images are (N, C, *spatial), whatever their order in memory.

``stride``, ``dilation`` and ``output_padding`` are an int, or a tuple with one for each spatial axis. ``padding`` is an
int, or a tuple with a (before, after) pair for each.
"""

import itertools
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import DType, is_integer
from pdkit._arrays.intake import Array
from pdkit._graph.kinds.arithmetic import logistic, lowest_and_highest, widened
from pdkit._graph.room import check_room
from pdkit.errors import InvalidArgument
from pdkit.primitives.convolution import functions


def conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    """As ``pdkit.conv``."""
    return functions.conv(x, w, bias, stride=stride, padding=padding, dilation=dilation, groups=groups)


def conv_transpose(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    """As ``pdkit.conv_transpose``."""
    geometry = {"stride": stride, "padding": padding, "output_padding": output_padding, "dilation": dilation}
    return functions.conv_transpose(x, w, bias, groups=groups, **geometry)


def matmul(a: Array, b: Array, bias: Array | None = None) -> Array:
    """NumPy's ``a @ b``, plus a ``bias`` that broadcasts against it."""
    product = widened(a) @ widened(b)
    return np.asarray(product if bias is None else product + widened(bias), a.dtype)


def for_each_axis(value: Any, rank: int) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,) * rank


def padding_pairs(padding: Any, rank: int) -> tuple[tuple[int, int], ...]:
    return tuple(for_each_axis(pair, 2) for pair in for_each_axis(padding, rank))


def _rounded(values: Array, dtype: DType) -> Array:
    return np.asarray(np.rint(values) if is_integer(dtype) and not is_integer(values.dtype) else values, dtype)


def pool(
    x: Array,
    *,
    name: str,
    kernel: tuple[int, ...],
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> Array:
    """The "max" or "avg" of each window.

    ``ceil_mode`` adds a last window that overhangs, unless it would start in the padding. The overhang never counts.
    """
    rank = len(kernel)
    pairs = padding_pairs(padding, rank)
    check_room([*x.shape[:2], *(size + sum(pair) for size, pair in zip(x.shape[2:], pairs, strict=True))], x.itemsize)
    axes = zip(x.shape[2:], kernel, for_each_axis(stride, rank), for_each_axis(dilation, rank), pairs, strict=True)
    taps, overhangs = [], []
    for size, length, step, gap, (before, after) in axes:
        room = before + size + after - (length - 1) * gap - 1
        count = (-(-room // step) if ceil_mode else room // step) + 1
        if ceil_mode and (count - 1) * step >= before + size:
            count -= 1
        if count < 1:
            raise InvalidArgument(f"a window of {kernel} does not fit in an input of shape {x.shape}")
        taps.append([slice(tap * gap, tap * gap + (count - 1) * step + 1, step) for tap in range(length)])
        overhangs.append((0, max((count - 1) * step - room, 0)))

    def combined(image: Array, combine: Any, in_padding: Any, beyond: Any) -> Any:
        image = np.pad(image, [(0, 0), (0, 0), *pairs], constant_values=in_padding)
        image = np.pad(image, [(0, 0), (0, 0), *overhangs], constant_values=beyond)
        result = None
        for tap in itertools.product(*taps):
            part = image[(slice(None), slice(None), *tap)]
            result = part if result is None else combine(result, part)
        return result

    if name == "max":
        lowest = lowest_and_highest(x.dtype)[0]
        return np.asarray(combined(widened(x), np.maximum, lowest, lowest), x.dtype)
    counts = combined(np.ones((1, 1, *x.shape[2:]), np.float32), np.add, count_include_pad, 0)
    return _rounded(combined(x.astype(np.result_type(widened(x), np.float32)), np.add, 0, 0) / counts, x.dtype)


def resize(x: Array, *, mode: str, positions: tuple[Array | None, ...]) -> Array:
    """``positions`` has, for every axis, where each result lies in ``x``, or None to leave the axis alone.

    They lie within 0 … size − 1. They are integers for the mode "nearest", and float64 for "linear".
    """
    y = x if mode == "nearest" else widened(x)
    for axis, places in enumerate(positions):
        if places is not None and mode == "nearest":
            y = y.take(places, axis)
        elif places is not None:
            below, above = np.floor(places).astype(np.intp), np.ceil(places).astype(np.intp)
            share = (places - below).reshape((-1,) + (1,) * (x.ndim - axis - 1))
            y = y.take(below, axis) * (1 - share) + y.take(above, axis) * share
    return _rounded(y, x.dtype)


def lstm(
    x: Array,
    w_ih: Array,
    w_hh: Array,
    b_ih: Array | None = None,
    b_hh: Array | None = None,
    h: Array | None = None,
    c: Array | None = None,
    *,
    reverse: bool = False,
) -> tuple[Array, Array, Array]:
    """One direction over (T, N, in), with PyTorch's gates i, f, g, o. Gives (T, N, hidden), then the last h and c.

    The weights are (4 hidden, in) and (4 hidden, hidden), and the states (N, hidden).
    """
    y = np.empty((*x.shape[:2], w_hh.shape[1]), x.dtype)
    h, c = (np.zeros(y.shape[1:], x.dtype) if state is None else state for state in (h, c))
    from_input = matmul(x, w_ih.T, b_ih)
    for time in range(len(x))[:: -1 if reverse else 1]:
        i, f, g, o = np.split(widened(from_input[time]) + matmul(h, w_hh.T, b_hh), 4, -1)
        c = logistic(f) * c + logistic(i) * np.tanh(g)
        h = y[time] = logistic(o) * np.tanh(c)
    return y, h.astype(x.dtype), c.astype(x.dtype)


def gru(
    x: Array,
    w_ih: Array,
    w_hh: Array,
    b_ih: Array | None = None,
    b_hh: Array | None = None,
    h: Array | None = None,
    *,
    reverse: bool = False,
) -> tuple[Array, Array]:
    """As ``lstm``, with PyTorch's gates r, z, n. The reset gate applies after the product with ``w_hh``."""
    y = np.empty((*x.shape[:2], w_hh.shape[1]), x.dtype)
    h = np.zeros(y.shape[1:], x.dtype) if h is None else h
    from_input = matmul(x, w_ih.T, b_ih)
    for time in range(len(x))[:: -1 if reverse else 1]:
        input_r, input_z, input_n = np.split(widened(from_input[time]), 3, -1)
        state_r, state_z, state_n = np.split(matmul(h, w_hh.T, b_hh), 3, -1)
        keep = logistic(input_z + state_z)
        h = y[time] = (1 - keep) * np.tanh(input_n + logistic(input_r + state_r) * state_n) + keep * h
    return y, h.astype(x.dtype)
