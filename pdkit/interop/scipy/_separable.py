"""One pass after another, each along one axis of an array of any rank.

Neighbouring passes run together in cache. A pass goes through ``conv`` instead if a user's implementation would take
it, or if it is long enough for the FFT.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pdkit._arrays.dtypes import FLOAT32, FLOAT64, DType, is_integer, name_of
from pdkit._arrays.intake import Array
from pdkit._framework.epilogue import real_kernels
from pdkit._native.entry import Arguments, Leeway
from pdkit.cpu.separable.passes import LONGEST_PASS, Pass, Wrapping, separable_entry
from pdkit.interop.scipy import _correlation, _numbers
from pdkit.interop.scipy._correlation import MOST_AXES, MOST_CHANNELS, Sliding
from pdkit.memory import Dims, dense_desc

# The types that the driver converts exactly, on its way in and out.
NATIVE_TYPES = ("float32", "float64", "uint8", "int8", "uint16", "int16")
# The sums up to which float32 keeps a fraction good enough to truncate.
TRUNCATED_IN_FLOAT32 = 2**19
# A few roundings of float32. Weights that sum to 1 are raised by this, or truncation would darken flat regions.
NUDGE = 1 + 2**-21
# The fewest values in a slab, which are enough for all threads.
SLAB_VALUES = 2**22


class Step(NamedTuple):
    axis: int
    filter: Pass


def working_type(x: DType, out: DType, weights: Array, fill: float) -> DType:
    """float32 where that is as good as the result's type needs."""
    sizes = np.abs(weights)
    # A weight that float32 rounds to 0 would turn infinity into NaN.
    gain, smallest = float(sizes.sum()), float(sizes.min(initial=1, where=sizes > 0))
    if not all(value == 0 or 1e-30 < value < 1e30 for value in (gain, smallest, abs(fill))):
        return FLOAT64
    if not is_integer(out):
        return FLOAT32 if out.itemsize == 4 and np.can_cast(x, FLOAT32) else FLOAT64
    if not is_integer(x):
        return FLOAT64
    bound = gain * max(2.0 ** (8 * max(x.itemsize, out.itemsize)), abs(fill))
    limit = _numbers.EXACT_IN_FLOAT32 if _numbers.are_whole(weights, fill) else TRUNCATED_IN_FLOAT32
    return FLOAT32 if bound <= limit else FLOAT64


def nudged(weights: Array, real: DType, out: DType) -> Array:
    is_truncated = real == FLOAT32 and is_integer(out) and not _numbers.are_whole(weights)
    return weights * NUDGE if is_truncated else weights


def _with_whole_weights(each: Pass) -> Pass:
    denominator = _numbers.binary_denominator(each.weights, each.constant)
    return each._replace(weights=each.weights * denominator, divisor=each.divisor * denominator)


def run_steps(x: Array, out: Array, steps: Sequence[Step]) -> None:
    """For real arrays that are not empty. Each pass rounds as if its result were stored in ``out``."""
    if is_integer(x.dtype) and is_integer(out.dtype):
        steps = [Step(axis, _with_whole_weights(each)) for axis, each in steps]
    real = max(working_type(x.dtype, out.dtype, step.filter.weights, step.filter.constant) for step in steps)
    steps = [Step(axis, each._replace(weights=nudged(each.weights, real, out.dtype))) for axis, each in steps]
    # A negative value wraps to one that float64 must round, so SciPy's results need each pass to be stored.
    are_apart = len(steps) > 1 and name_of(out.dtype) == "uint64"
    if not are_apart and _commute(steps, out.dtype):
        order = sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]) if x.shape[axis] > 1 else -math.inf)
        x, out = x.transpose(order), out.transpose(order)
        steps = sorted([Step(order.index(axis), each) for axis, each in steps], key=lambda step: step.axis)
    if np.may_share_memory(x, out):
        x = x.copy()

    chains = [[step] for step in steps] if are_apart else [steps]
    stages = [stage for chain in chains for stage in _stages(x.shape, chain, real)]
    for number, (stage, is_convolution) in enumerate(stages, 1):
        target = out if number == len(stages) else np.empty(x.shape, out.dtype)
        if is_convolution:
            _run_convolution(x, target, stage[0], real)
        else:
            _run_in_slabs(x, target, stage, real)
        x = target


def _commute(steps: Sequence[Step], out: DType) -> bool:
    """Whether another order gives the same, but for rounding."""
    filters = [step.filter for step in steps]
    if any(each.constant != 0 for each in filters):
        return len(steps) == 1
    is_exact = (
        all(each.divisor == 1 and _numbers.are_whole(each.weights) for each in filters) if is_integer(out) else True
    )
    return len(steps) == 1 or is_exact


def _as_correlation(rank: int, step: Step) -> tuple[Array, Sliding]:
    each = step.filter
    weights = each.weights.reshape([-1 if axis == step.axis else 1 for axis in range(rank)])
    return weights, Sliding({step.axis: (each.before, weights.size - 1 - each.before)}, each.mode, each.constant)


def _stages(shape: Dims, steps: Sequence[Step], real: DType) -> Iterator[tuple[list[Step], bool]]:
    """The steps that run together, and whether they are one that goes through ``conv``."""
    stand_in = np.empty(shape, real) if _correlation.has_registered_implementations() else None
    together: list[Step] = []
    for step in steps:
        is_convolution = len(step.filter.weights) > LONGEST_PASS
        if stand_in is not None and not is_convolution:
            weights, sliding = _as_correlation(len(shape), step)
            is_convolution = _correlation.goes_to_registered_implementation(stand_in, weights.astype(real), sliding)
        if together and (
            is_convolution or step.axis < together[-1].axis or len(_folded(shape, [*together, step])[1]) > MOST_AXES
        ):
            yield together, False
            together = []
        if is_convolution:
            yield [step], True
        else:
            together.append(step)
    if together:
        yield together, False


def _folded(shape: Dims, steps: Sequence[Step]) -> tuple[Dims, list[Pass | None]]:
    """The shape as (N, *spatial, C), with neighbouring axes that have no pass merged, and each spatial axis's pass."""
    first = end = steps[0].axis
    axes: list[tuple[int, Pass | None]] = []
    for axis, each in steps:
        if math.prod(shape[end:axis]) > 1:
            axes.append((math.prod(shape[end:axis]), None))
        axes.append((shape[axis], each))
        end = axis + 1
    images, channels = math.prod(shape[:first]), math.prod(shape[end:])
    if channels >= MOST_CHANNELS:
        axes, channels = [*axes, (channels, None)], 1
    if len(axes) == 1:  # so that a job can take many short lines
        axes, images = [(images, None), *axes], 1
    return (images, *(size for size, _ in axes), channels), [each for _, each in axes]


def _is_native(array: Array) -> bool:
    return name_of(array.dtype) in NATIVE_TYPES and array.dtype.isnative and array.flags.aligned


def _wrapping(dtype: DType) -> Wrapping:
    if not is_integer(dtype):
        return Wrapping()
    period = 2.0 ** (8 * dtype.itemsize)
    return Wrapping(-period / 2 * (dtype.kind == "i"), period if dtype.itemsize < 8 else math.inf)


def _run_in_slabs(x: Array, out: Array, steps: Sequence[Step], real: DType) -> None:
    """Types that the driver lacks are converted a slab at a time, since whole copies take several times the memory."""
    axis = int(np.argmax(x.shape))
    size, along = x.shape[axis], dict(steps).get(axis, Pass(np.ones(1), 0))
    taps, earlier_axes = len(along.weights), (slice(None),) * axis
    count = min(x.size // SLAB_VALUES, size // (2 * taps))
    if count < 2 or (_is_native(x) and _is_native(out)):
        _run_together(x, out, steps, real)
        return
    for start, end in itertools.pairwise(size * number // count for number in range(count + 1)):
        low, high = start - along.before, end + taps - 1 - along.before
        if along.mode == "circular" and (low < 0 or high > size):
            slab = x[(*earlier_axes, np.arange(low, high) % size)]
        else:  # a slab at an end has all that its border is made from
            low = max(low, 0)
            slab = x[(*earlier_axes, slice(low, high))]
        filtered = np.empty(slab.shape, out.dtype.newbyteorder("="))
        _run_together(slab, filtered, steps, real)
        out[(*earlier_axes, slice(start, end))] = filtered[(*earlier_axes, slice(start - low, end - low))]


def _run_together(x: Array, out: Array, steps: Sequence[Step], real: DType) -> None:
    shape, passes = _folded(x.shape, steps)
    source = (x if _is_native(x) else x.astype(real)).reshape(shape)
    result = None
    if _is_native(out):
        with contextlib.suppress(ValueError):
            result = out.reshape(shape, copy=False)
    stand_in = np.empty(shape, real) if result is None else result

    channels_second = 0, len(shape) - 1, *range(1, len(shape) - 1)
    arrays = {"src": source.transpose(channels_second), "dst": stand_in.transpose(channels_second)}
    arguments = Arguments(arrays, ())
    src, dst = (dense_desc(array.shape, array.dtype, "cpu") for array in arrays.values())
    taken = arguments.read("src", src, Leeway.STRIDED_VIEWS), arguments.write("dst", dst, Leeway.STRIDED_VIEWS)
    arguments.run(separable_entry(real_kernels(real), *taken, passes, _wrapping(out.dtype)), None)
    if result is None:
        _numbers.store(stand_in.reshape(out.shape), out)


def _run_convolution(x: Array, out: Array, step: Step, real: DType) -> None:
    weights, sliding = _as_correlation(x.ndim, step)
    if is_integer(x.dtype) and _numbers.are_whole(weights, sliding.fill):
        sums = _numbers.correlate_integers(x, weights, sliding, _numbers.largest_sum(x, weights, sliding.fill))
    else:
        sums = _correlation.correlate(x.astype(real, copy=False), weights.astype(real), sliding)
    if step.filter.divisor != 1:
        sums /= step.filter.divisor
    _numbers.store(sums, out)
