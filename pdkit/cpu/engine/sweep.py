"""A problem as drivers see it: three spatial axes, each a list of phases that all look like forward convolution."""

import math
from typing import NamedTuple

from pdkit.memory import Dims
from pdkit.primitives.convolution.base import Convolution
from pdkit.primitives.convolution.phases import Phase, backward_phases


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


def make_sweep(problem: Convolution, may_flatten: bool) -> Sweep:
    """``may_flatten`` allows a pointwise problem to be seen as one long line."""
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
            phases, size = backward_phases(size, taps, stride, dilation, before), outputs
        elif taps == 1 and before == 0:  # what the stride skips need never be staged
            phases, size, step = [Phase(outputs)], -(-size // stride), stride
        else:
            phases = [Phase(outputs, stride, taps, -before, dilation)]
        meets_padding = meets_padding or any(phase.origin < 0 or phase.last_position >= size for phase in phases)
        axes.append((phases, size, step, phases[0].outputs))
    all_phases, all_sizes, steps, counts = zip(*axes, strict=True)
    return Sweep(all_phases, all_sizes, steps, (1,) * missing + kernel, counts, *widths, meets_padding)
