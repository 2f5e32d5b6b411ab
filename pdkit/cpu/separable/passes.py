"""A separable filter as its driver takes it, and how its work is cut into jobs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pdkit._arrays.dtypes import DType
from pdkit._arrays.intake import Array
from pdkit._native.entry import Argument
from pdkit._native.table import Kernels
from pdkit.cpu.engine.blocking import CACHED_BYTES, JOB_WORK, even_share, round_up, workers_for
from pdkit.cpu.separable._driver import PASS_OUTPUTS, SeparableEntry
from pdkit.memory import Dims
from pdkit.primitives.convolution.padding_modes import PADDING_MODES

# A box is at least this many times as long as the overlap that its neighbour works out again.
OVERLAPS = 4
# The values of a line: enough to repay a pass's set-up, and few enough that several lines stay in L1.
SHORTEST_LINE, LONGEST_LINE = 256, 2048
FEWEST_LINES = 64
# With more taps, the FFT is quicker.
LONGEST_PASS = 300


class Pass(NamedTuple):
    """Output i is the sum of ``weights[t] * source[i + t - before]``, over the ``divisor``.

    ``mode`` is a padding mode, of which "zeros" pads with the ``constant``. A pass that ``is_stored`` has its outputs
    made integers, if the filter has a ``Wrapping``.
    """

    weights: Array
    before: int
    mode: str = "zeros"
    constant: float = 0
    divisor: float = 1
    is_stored: bool = True

    @property
    def mode_number(self) -> int:
        return PADDING_MODES.index(self.mode)


class Wrapping(NamedTuple):
    """The integers from ``low`` on that a type holds. A ``period`` of 0 leaves floats as they are."""

    low: float = 0
    period: float = 0


class Layout(NamedTuple):
    box: Dims
    line_channels: int
    workers: int


def _layout(kernels: Kernels, source: Argument, result: Argument, taps: Dims, has_depth: bool) -> Layout:
    channels, (depth, height, width) = source.shape[1], (1, 1, *result.shape[2:])[-3:]
    are_interleaved = 1 < channels <= LONGEST_LINE and source.strides[-1] == channels * source.strides[1]
    line_channels, slices = (channels if are_interleaved else 1), (PASS_OUTPUTS if has_depth else 1)

    # The rows under the pass along the height should stay in cache, from one line to the next.
    cached = 2 * CACHED_BYTES // (slices * (taps[1] + PASS_OUTPUTS) * kernels.unit_size)
    values = min(max(cached, SHORTEST_LINE), LONGEST_LINE if height > 1 else 4 * LONGEST_LINE)
    pixels = even_share(width, max(values // line_channels, OVERLAPS * (taps[2] - 1)))
    pixels = min(round_up(pixels, 8 * kernels.lanes // math.gcd(line_channels, 8 * kernels.lanes)), width)
    pixel_work = line_channels * (sum(taps) + 8) / kernels.lanes
    lines = max(FEWEST_LINES, OVERLAPS * (taps[1] - 1) * has_depth, int(JOB_WORK / (max(pixels, 1) * pixel_work)))
    box = min(slices, depth), round_up(even_share(height, lines), PASS_OUTPUTS), pixels
    workers = workers_for(math.prod(result.shape) / line_channels * pixel_work)
    return Layout(tuple([max(size, 1) for size in box]), line_channels, workers)


def _rounded(weights: Array, real: DType) -> Array:
    """The weights in the type of the sums. They keep their total, or a blur would shift the brightness of an image."""
    rounded = np.array(weights, real)
    lost = float((weights - rounded).sum()) if weights.dtype != real else 0
    if abs(lost) > 0:
        # The smallest tap that is still far larger has the digits to hold what was lost.
        sizes = np.abs(rounded)
        rounded[np.where(sizes > 1024 * abs(lost), sizes, np.inf).argmin()] += lost
    return rounded


def separable_entry(
    kernels: Kernels, source: Argument, result: Argument, passes: Sequence[Pass | None], wrapping: Wrapping
) -> SeparableEntry:
    """For arrays of (N, C, *spatial), with a pass or None for each spatial axis. They run from the first axis on."""
    real: DType = np.dtype(f"f{kernels.unit_size}")
    depth, height, width = (None, None, *passes)[-3:]
    height = height or Pass(np.ones(1), 0, is_stored=False)  # this copies the source's rows into lines
    typed = [each and each._replace(weights=_rounded(each.weights, real)) for each in (depth, height, width)]
    taps = tuple([len(each.weights) if each else 1 for each in typed])
    layout = _layout(kernels, source, result, taps, depth is not None)
    return SeparableEntry(kernels, real, source, result, typed, wrapping, layout)
