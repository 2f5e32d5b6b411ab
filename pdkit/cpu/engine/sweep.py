"""A problem as drivers see it: three spatial axes, each a list of phases that all look like forward convolution."""

import math
from typing import NamedTuple

from pdkit.memory import Dims
from pdkit.primitives.convolution.base import Convolution


class Phase(NamedTuple):
    """The struct of the same name in ``_staging.pxd``, which explains it."""

    outputs: int
    stride: int = 1
    taps: int = 1
    origin: int = 0
    dilation: int = 1
    first_tap: int = 0
    tap_step: int = 1
    dst_origin: int = 0
    dst_step: int = 1

    @property
    def last_position(self) -> int:
        return self.origin + (self.outputs - 1) * self.stride + (self.taps - 1) * self.dilation


class Sweep(NamedTuple):
    phases: tuple[list[Phase], ...]
    sizes: Dims  # of the source, after taking only every `steps`-th position
    steps: Dims
    kernel: Dims
    counts: Dims  # outputs of the longest phase
    groups: int
    in_channels: int  # of the source, in one group
    out_channels: int
    meets_padding: bool

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def phase_count(self) -> int:
        return math.prod(map(len, self.phases))

    @property
    def source_per_output(self) -> int:
        """How many source pixels there are for each output."""
        return math.prod([phases[0].stride for phases in self.phases])


_ABSENT = [Phase(1)]


def _backward_phases(size: int, taps: int, stride: int, dilation: int, padding: int) -> list[Phase]:
    """Outputs a stride apart meet the same taps, so each such set is a dense convolution that multiplies no zeros."""
    common = math.gcd(stride, dilation)
    period = stride // common
    inverse, phases = pow(dilation // common, -1, period), []
    for start in range(max(min(stride, size), 1)):
        reached = (start + padding) % common == 0
        mine = range((start + padding) // common * inverse % period, taps if reached else 0, period)
        last = mine[-1] if mine else 0
        origin = (start + padding - last * dilation) // stride
        outputs = len(range(start, size, stride))
        phases.append(Phase(outputs, 1, len(mine), origin, dilation // common, last, -period, start, stride))
    return phases


def make_sweep(problem: Convolution, may_flatten: bool) -> Sweep:
    """``may_flatten`` allows a pointwise problem to be seen as one long row."""
    src, dst, weights = problem.invariant_src.shape, problem.invariant_dst.shape, problem.invariant_weights.shape
    backward, kernel = problem.direction == "backward_data", problem.kernel
    channels = weights[1], weights[0] // problem.groups
    widths = problem.groups, *(channels[::-1] if backward else channels)
    if may_flatten and src[2:] == dst[2:] and max(*kernel, *problem.stride) == 1 and not any(map(any, problem.padding)):
        sizes = 1, 1, math.prod(src[2:])
        return Sweep((_ABSENT, _ABSENT, [Phase(sizes[2])]), sizes, (1, 1, 1), (1, 1, 1), sizes, *widths, False)

    missing = 3 - len(kernel)
    axes, meets_padding = [(_ABSENT, 1, 1, 1)] * missing, False
    for size, outputs, taps, stride, dilation, (before, _) in zip(
        src[2:], dst[2:], kernel, problem.stride, problem.dilation, problem.padding, strict=True
    ):
        step = 1
        if backward:
            phases, size = _backward_phases(size, taps, stride, dilation, before), outputs
        elif taps == 1 and before == 0:  # what the stride skips need never be staged
            phases, size, step = [Phase(outputs)], -(-size // stride), stride
        else:
            phases = [Phase(outputs, stride, taps, -before, dilation)]
        meets_padding = meets_padding or any(phase.origin < 0 or phase.last_position >= size for phase in phases)
        axes.append((phases, size, step, phases[0].outputs))
    all_phases, all_sizes, steps, counts = zip(*axes, strict=True)
    return Sweep(all_phases, all_sizes, steps, (1,) * missing + kernel, counts, *widths, meets_padding)
