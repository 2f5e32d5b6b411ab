"""Correlation of arrays of any rank, as a call of ``conv``."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from pdkit._arrays.intake import Array
from pdkit._framework import dispatch
from pdkit._framework.options import Options
from pdkit.cpu.convolution.fft.descriptors import FEWEST_TAPS
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims
from pdkit.primitives.convolution.forward import ConvolutionForward
from pdkit.primitives.convolution.functions import conv
from pdkit.primitives.convolution.operations import ForwardOperation, Settings
from pdkit.primitives.convolution.padding_modes import NUMPY_MODES

MOST_AXES = 3
# The last axes are taken for channels, such as colours, if they hold fewer values than this.
MOST_CHANNELS = 64


class Sliding(NamedTuple):
    """Weights of the same rank as the data slide along the axes of ``padding``, and broadcast along the others.

    ``mode`` is a padding mode, of which "zeros" pads with ``fill``.
    """

    padding: Mapping[int, tuple[int, int]]
    mode: str = "zeros"
    fill: Any = 0

    def result_shape(self, data: Dims, weights: Dims) -> Dims:
        return tuple(
            size + sum(self.padding[axis]) - taps + 1 if axis in self.padding else max(size, taps)
            for axis, (size, taps) in enumerate(zip(data, weights, strict=True))
        )

    def padded(self, x: Array) -> Array:
        """A copy of the data with its padding."""
        pairs = [self.padding.get(axis, (0, 0)) for axis in range(x.ndim)]
        fill = np.asarray(self.fill, x.dtype)  # or Python's integers would be padded with NumPy's, which overflow
        how: Any = {"constant_values": fill} if self.mode == "zeros" else {"mode": NUMPY_MODES[self.mode]}
        whole: Array = np.pad(x, [(max(before, 0), max(after, 0)) for before, after in pairs], **how)
        return whole[tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in pairs)]


class Call(NamedTuple):
    """The arguments of ``conv``. Its result has the caller's axes in this ``order``, with some of them merged."""

    x: Array
    w: Array
    settings: Settings
    order: list[int]


def _as_call(x: Array, w: Array, sliding: Sliding, algorithm: str) -> Call:
    spatial = sorted(axis for axis, pair in sliding.padding.items() if w.shape[axis] > 1 or any(pair))
    if len(spatial) > MOST_AXES:
        raise InvalidArgument(f"a kernel may extend along at most {MOST_AXES} axes, and this one has shape {w.shape}")
    rest = [axis for axis in range(x.ndim) if axis not in spatial]
    groups = [axis for axis in rest if w.shape[axis] > 1 and x.shape[axis] > 1]
    filters = [axis for axis in rest if w.shape[axis] > 1 and x.shape[axis] == 1]
    if spatial and not groups and not filters:  # the other axes stay where they are if they can, which saves two copies
        last = [axis for axis in rest if axis > spatial[-1]]
        groups = last if math.prod(x.shape[spatial[-1] + 1 :]) < MOST_CHANNELS else []
        inner = range(spatial[0], x.ndim - len(groups))
        spatial = list(inner) if len(inner) <= MOST_AXES else spatial
        w = np.broadcast_to(w, [x.shape[axis] if axis in groups else taps for axis, taps in enumerate(w.shape)])
    order = [axis for axis in range(x.ndim) if axis not in (*groups, *filters, *spatial)] + groups + filters + spatial

    count = math.prod([x.shape[axis] for axis in groups])
    sizes, kernel = ([array.shape[axis] for axis in spatial] or [1] for array in (x, w))
    padding = tuple([sliding.padding.get(axis, (0, 0)) for axis in spatial]) or 0
    settings = Settings(padding=padding, groups=count, padding_mode=sliding.mode, algorithm=algorithm)
    return Call(
        x.transpose(order).reshape(-1, count, *sizes), w.transpose(order).reshape(-1, 1, *kernel), settings, order
    )


def has_registered_implementations() -> bool:
    return not all(map(dispatch.is_built_in, dispatch.candidates(ConvolutionForward)))


def goes_to_registered_implementation(x: Array, w: Array, sliding: Sliding) -> bool:
    """Whether a user's class would be chosen. Only the shapes and types matter."""
    call = _as_call(x, w, sliding, "auto")
    route = ForwardOperation(call.settings, Options(), (call.w, None)).route((call.x,), (), (None,), False)
    return not dispatch.is_built_in(type(route.descriptor))


def correlate(x: Array, w: Array, sliding: Sliding, algorithm: str = "auto") -> Array:
    """For data and weights that are not empty, and are both float32 or both float64. The result is C-contiguous."""
    data, weights, settings, order = _as_call(x, w, sliding, algorithm)
    keywords = {name: getattr(settings, name) for name in ("padding", "groups", "padding_mode", "algorithm")}
    shape = sliding.result_shape(x.shape, w.shape)
    sums = conv(data, np.ascontiguousarray(weights), **keywords).reshape([shape[axis] for axis in order])
    result: Array = np.asarray(sums.transpose([order.index(axis) for axis in range(x.ndim)]), order="C")
    if sliding.mode == "zeros" and sliding.fill != 0:
        add_fill(result, x.shape, w, sliding, lambda padded, valid: correlate(padded, w, valid, algorithm))
    return result


def add_fill(result: Array, shape: Dims, w: Array, sliding: Sliding, apply: Callable[[Array, Sliding], Array]) -> None:
    """Add what the fill gives to the edges of a result that was padded with zeros.

    All outputs whose windows lie inside the data along an axis get the same, so data as small as the kernel stands in.
    """
    small = [min(size, taps) for size, taps in zip(shape, w.shape, strict=True)]
    padded = sliding.padded(np.zeros(small, w.dtype))
    added = apply(padded, Sliding(dict.fromkeys(sliding.padding, (0, 0))))
    stretches = []  # for each axis, those of the result and of `added` that go together
    for axis, size in enumerate(shape):
        middle, extra = sliding.padding.get(axis, (0, 0))[0], size - small[axis]
        before, after = (slice(middle), slice(middle)), (slice(middle + extra + 1, None), slice(middle + 1, None))
        stretches.append([(slice(middle, middle + extra + 1), slice(middle, middle + 1)), before, after])
    regions = itertools.product(*stretches)
    if all(size >= taps for size, taps in zip(shape, w.shape, strict=True)):
        next(regions)  # the first meets no padding
    with np.errstate(all="ignore"):
        for region in regions:
            target, source = zip(*region, strict=True)
            result[target] += added[source]


def is_finite(x: Array) -> bool:
    """False also for values so large that their sum overflows."""
    with np.errstate(all="ignore"):
        return x.dtype.kind not in "fc" or bool(np.isfinite(x.sum()))


def _with_exact_zeros(x: Array, w: Array, sliding: Sliding) -> Array:
    """An FFT leaves noise over a kernel's whole box, which would put squares in ``convolve(mask, disc) > 0``."""
    result = correlate(x, w, sliding)
    # Too few zeros cannot fill a window, even where a corner mirrors them along every axis.
    if w.size >= FEWEST_TAPS and np.count_nonzero(x == 0) * 2**MOST_AXES >= np.count_nonzero(w):
        marks = sliding._replace(fill=float(sliding.fill != 0))
        result[correlate((x != 0).astype(x.dtype), (w != 0).astype(x.dtype), marks) < 0.5] = 0
    return result


def correlate_nonzero_taps(x: Array, w: Array, sliding: Sliding) -> Array:
    """As ``correlate``, but under a weight of 0, NaN and infinity have no effect, and no value breaks a silence."""
    if w.all():
        return correlate(x, w, sliding)
    if is_finite(x) and math.isfinite(sliding.fill):
        return _with_exact_zeros(x, w, sliding)

    def meets(is_wild: Callable[[Any], Any], taps: Array) -> Array:
        marks = sliding._replace(fill=float(is_wild(sliding.fill)))
        return correlate(is_wild(x).astype(x.dtype), taps.astype(x.dtype), marks) > 0.5

    tame = sliding._replace(fill=sliding.fill if math.isfinite(sliding.fill) else 0)
    result = _with_exact_zeros(np.where(np.isfinite(x), x, 0), w, tame)
    if np.isinf(x).any() or math.isinf(sliding.fill):
        with np.errstate(invalid="ignore"):
            result[meets(np.isposinf, w > 0) | meets(np.isneginf, w < 0)] += np.inf
            result[meets(np.isposinf, w < 0) | meets(np.isneginf, w > 0)] -= np.inf
    result[meets(np.isnan, w != 0)] = np.nan
    return result


def correlate_tap_by_tap(x: Array, w: Array, sliding: Sliding) -> Array:
    """In NumPy and the arrays' own type, for those that float64 cannot stand in for."""
    padded, shape = sliding.padded(x), sliding.result_shape(x.shape, w.shape)
    result = np.zeros(shape, x.dtype)
    for taps in np.ndindex(*[w.shape[axis] for axis in sliding.padding]):
        window, tap = [slice(None)] * x.ndim, [slice(None)] * x.ndim
        for axis, index in zip(sliding.padding, taps, strict=True):
            window[axis], tap[axis] = slice(index, index + shape[axis]), slice(index, index + 1)
        result += padded[tuple(window)] * w[tuple(tap)]
    return result
