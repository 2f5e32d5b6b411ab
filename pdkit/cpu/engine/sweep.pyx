"""A problem as drivers see it: three spatial axes, each a list of phases that all look like forward convolution."""

cimport cython

from pdkit.primitives.convolution.phases import Phase, backward_phases

cdef list ABSENT = [Phase(1)]


@cython.final
@cython.auto_pickle(False)
cdef class Sweep:
    # The arrays' axis for each of a `pd_tensor`'s five, or None.
    cdef readonly tuple axes
    cdef readonly tuple phases, kernel
    # The source's sizes, after taking only every `steps`-th position.
    cdef readonly tuple sizes, steps
    # The source's and the result's channels in one group.
    cdef readonly object groups, in_channels, out_channels
    cdef readonly bint meets_padding
    # What follows from those: the outputs of the longest phase, and the source pixels that there are for each.
    cdef readonly tuple counts
    cdef readonly object source_per_output, taps, phase_count

    def __init__(self, tuple axes, tuple phases, tuple sizes, tuple steps, tuple kernel, groups, in_channels,
                 out_channels, bint meets_padding):
        self.axes, self.phases, self.sizes, self.steps, self.kernel = axes, phases, sizes, steps, kernel
        self.groups, self.in_channels, self.out_channels = groups, in_channels, out_channels
        self.meets_padding = meets_padding
        depth, height, width = phases[0][0], phases[1][0], phases[2][0]
        self.counts = depth.outputs, height.outputs, width.outputs
        self.source_per_output = depth.stride * height.stride * width.stride
        self.taps = kernel[0] * kernel[1] * kernel[2]
        self.phase_count = <object> len(phases[0]) * len(phases[1]) * len(phases[2])

    def with_groups(self, groups, in_channels, out_channels):
        return Sweep(self.axes, self.phases, self.sizes, self.steps, self.kernel, groups, in_channels, out_channels,
                     self.meets_padding)

    def with_phases(self, phases):
        return Sweep(self.axes, phases, self.sizes, self.steps, self.kernel, self.groups, self.in_channels,
                     self.out_channels, self.meets_padding)

    def with_merged_lines(self):
        """The sweep in which each kernel line is one tap."""
        phases = self.phases[0], self.phases[1], [self.phases[2][0]._replace(taps=1)]
        return Sweep(self.axes, phases, self.sizes, self.steps, (self.kernel[0], self.kernel[1], 1), self.groups,
                     self.in_channels, self.out_channels, self.meets_padding)


cdef bint is_pointwise(problem) except -1:
    for taps, stride, padding in zip(problem.kernel, problem.stride, problem.padding):
        if taps != 1 or stride != 1 or padding != (0, 0):
            return False
    return True


cdef bint leaves_source(phase, size) except -1:
    outputs, stride, taps, origin, dilation = phase[:5]
    return origin < 0 or origin + (outputs - 1) * stride + (taps - 1) * dilation >= size


cdef inline tuple last_three(list values):
    return values[-3], values[-2], values[-1]


def make_sweep(problem, bint may_flatten):
    """`may_flatten` allows a pointwise problem to be seen as one long line, and axes of length 1 to be dropped."""
    cdef tuple src = problem.invariant_src.shape, dst = problem.invariant_dst.shape, kernel = problem.kernel
    cdef bint backward = problem.direction == "backward_data", meets_padding = False
    cdef int axis
    groups = problem.groups
    inputs, outputs = src[1] // groups, dst[1] // groups
    if backward:
        inputs, outputs = outputs, inputs
    if may_flatten and is_pointwise(problem):
        pixels = 1
        for size in src[2:]:
            pixels *= size
        return Sweep((0, 1, None, None, len(src) - 1), (ABSENT, ABSENT, [Phase(pixels)]), (1, 1, pixels), (1, 1, 1),
                     (1, 1, 1), groups, inputs, outputs, False)

    cdef list all_phases = [ABSENT] * 3, sizes = [1] * 3, steps = [1] * 3, axes = [None] * 3, lengths = [1] * 3
    for axis in range(len(kernel)):
        size, taps, step = src[2 + axis], kernel[axis], 1
        stride, dilation, before = problem.stride[axis], problem.dilation[axis], problem.padding[axis][0]
        if may_flatten and size == taps == dst[2 + axis] == 1 and before == 0:
            continue
        if backward:
            phases, size = backward_phases(size, taps, stride, dilation, before), dst[2 + axis]
        elif taps == 1 and before == 0:  # what the stride skips need never be staged
            phases, size, step = [Phase(dst[2 + axis])], (size + stride - 1) // stride, stride
        else:
            phases = [Phase(dst[2 + axis], stride, taps, -before, dilation)]
        for phase in phases:
            meets_padding = meets_padding or leaves_source(phase, size)
        all_phases.append(phases)
        sizes.append(size)
        steps.append(step)
        axes.append(2 + axis)
        lengths.append(taps)
    return Sweep((0, 1, axes[-3], axes[-2], axes[-1]), last_three(all_phases), last_three(sizes), last_three(steps),
                 last_three(lengths), groups, inputs, outputs, meets_padding)
