"""A problem as kernels see it: three spatial axes, and phases that all look like forward convolution."""

import itertools
import math
from typing import Any, NamedTuple

import torch

from pdkit.memory import Dims
from pdkit.primitives.convolution import phases
from pdkit.primitives.convolution.base import Convolution

# Kernels index with int32.
INDEX_LIMIT = 2**31 - 2**16


class Axis(NamedTuple):
    """Output j, with its t-th tap, reads position ``origin + j * stride + t * dilation`` of the source.

    It is written at ``start + j * step`` of the result. ``taps`` are positions in the weights.
    """

    outputs: int = 1
    taps: range = range(1)
    origin: int = 0
    stride: int = 1
    dilation: int = 1
    start: int = 0
    step: int = 1


class Phase(NamedTuple):
    """An ``Axis`` for each of three axes, field by field."""

    outputs: Dims
    taps: tuple[range, ...]
    origin: Dims
    stride: Dims
    dilation: Dims
    start: Dims
    step: Dims

    @property
    def tap_count(self) -> int:
        return math.prod(map(len, self.taps))

    def arguments(self, source: torch.Tensor) -> dict[str, Any]:
        """The geometry that every kernel takes. Sizes come at run time, so that a new one compiles nothing."""
        return {
            "source": source,
            "pixels": source.shape[0] * math.prod(self.outputs),
            "outputs": self.outputs,
            "origin": self.origin,
            "sizes": with_three_axes(source.shape)[2:],
            "source_steps": element_steps(source),
            "WINDOW": (tuple(map(len, self.taps)), self.stride, self.dilation),
        }


def with_three_axes(shape: Dims, filler: int = 1) -> Dims:
    return (*shape[:2], *(filler,) * (5 - len(shape)), *shape[2:])


def element_steps(tensor: torch.Tensor) -> Dims:
    """Strides in elements over five axes, and 0 along those that broadcast."""
    steps = [step * (size > 1) for size, step in zip(tensor.shape, tensor.stride(), strict=True)]
    return with_three_axes(tuple(steps), 0)


def _in_weights_order(phase: phases.Phase) -> Axis:
    """A backward phase goes through the source forwards. Slices of tensors cannot go backwards, so this turns it."""
    if not phase.taps:
        return Axis(phase.outputs, range(0), start=phase.dst_origin, step=phase.dst_step)
    taps = range(phase.first_tap + (phase.taps - 1) * phase.tap_step, phase.first_tap + 1, -phase.tap_step)
    origin = phase.origin + (phase.taps - 1) * phase.dilation
    return Axis(phase.outputs, taps, origin, 1, -phase.dilation, phase.dst_origin, phase.dst_step)


def make_phases(problem: Convolution) -> list[Phase]:
    src, dst = problem.invariant_src.shape[2:], problem.invariant_dst.shape[2:]
    axes = [[Axis()]] * (3 - len(src))
    for size, outputs, taps, stride, dilation, (before, _) in zip(
        src, dst, problem.kernel, problem.stride, problem.dilation, problem.padding, strict=True
    ):
        if problem.direction == "backward_data":
            backward = phases.backward_phases(size, taps, stride, dilation, before)
            axes.append([_in_weights_order(phase) for phase in backward if phase.outputs])
        else:
            axes.append([Axis(outputs, range(taps), -before, stride, dilation)])
    return [Phase._make(zip(*choice, strict=True)) for choice in itertools.product(*axes)]


def require_indexable(problem: Convolution) -> None:
    tensors = problem.invariant_src, problem.invariant_weights, problem.invariant_dst
    spans = (size + sum(map(abs, pair)) for size, pair in zip(tensors[0].shape[2:], problem.padding, strict=True))
    largest = max(*(desc.size for desc in tensors), *spans)
    problem.require(largest <= INDEX_LIMIT, f"{largest} elements are over the limit of {INDEX_LIMIT}")


def block(size: int, lowest: int, highest: int) -> int:
    """The power of two that covers ``size``, within bounds."""
    return min(max(1 << (size - 1).bit_length(), lowest), highest)
