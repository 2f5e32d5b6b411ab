"""A convolution of any direction, in the terms of a contraction."""

cimport cython

from pdkit.cpu.convolution.counts cimport count_pairs

cdef enum:
    # An axis with this many results is long enough to put in the lanes.
    LONG_AXIS = 16
    # A call of the epilogue should have this many pixels, and this many sums.
    FEWEST_PIXELS = 4
    FEWEST_SUMS = 64


@cython.final
@cython.auto_pickle(False)
cdef class Terms:
    """`positions` and `pairs` are those of one group, first and second. Lanes of positions run along `run_axis`."""

    def __init__(self, problem):
        cdef tuple src = problem.invariant_src.shape, dst = problem.invariant_dst.shape, kernel = problem.kernel
        cdef tuple strides = problem.stride, dilations = problem.dilation, paddings = problem.padding
        cdef Py_ssize_t groups = problem.groups, batch = src[0], size, outputs, taps
        cdef Py_ssize_t in_channels = <Py_ssize_t> src[1] // groups, out_channels = <Py_ssize_t> dst[1] // groups
        cdef int index, missing = 3 - len(kernel)
        cdef Axis *axis
        direction = problem.direction
        cdef bint transposed = direction == "backward_data"
        self.is_gradient = direction == "backward_weights"
        if self.is_gradient:
            self.sizes[:] = [groups, in_channels, out_channels, batch]
        elif transposed:
            self.sizes[:] = [groups, batch, in_channels, out_channels]
        else:
            self.sizes[:] = [groups, batch, out_channels, in_channels]

        self.positions = self.pairs = 1
        for index in range(3):
            axis = &self.axes[index]
            size = outputs = taps = axis.stride = axis.dilation = 1
            if index >= missing:
                size, outputs, taps = src[2 + index - missing], dst[2 + index - missing], kernel[index - missing]
                axis.stride, axis.dilation = strides[index - missing], dilations[index - missing]
                axis.padding = paddings[index - missing][0]
            axis.pairs = count_pairs(size, outputs, axis.stride, taps, axis.dilation, axis.padding)
            axis.transposed = transposed
            if self.is_gradient:  # diff_dst is the kernel, and its taps lie a stride apart
                axis.results, axis.sizes[0], axis.sizes[1] = taps, size, outputs
                axis.stride, axis.dilation = axis.dilation, axis.stride
            elif transposed:
                axis.results, axis.sizes[0], axis.sizes[1] = size, outputs, taps
            else:
                axis.results, axis.sizes[0], axis.sizes[1] = outputs, size, taps
            if axis.results >= min(self.axes[self.run_axis].results, LONG_AXIS):
                self.run_axis = index
            self.positions *= axis.results
            self.pairs *= axis.pairs

    cpdef bint first_is_line(self, double firsts) noexcept:
        """Whether there are so few positions that the epilogue's pixels should run along `first` instead."""
        cdef double sums = self.positions * self.sizes[<int> GROUP] * self.sizes[<int> SECOND]
        return firsts > self.positions and (self.positions < FEWEST_PIXELS or sums < FEWEST_SUMS)

    cpdef bint has_planar_sums(self, Role role, double firsts, double lanes, bint channels_last) noexcept:
        """Whether those pixels should be innermost among a job's sums, to suit the lanes or else the result."""
        if role == SECOND or (role == GROUP and self.sizes[<int> SECOND] == 1):
            return False
        if role == POSITION or (role == FIRST and self.first_is_line(firsts)):
            return True
        cdef bint channels_are_dense = (channels_last and not self.is_gradient) or self.positions == 1 == firsts
        return 2 * self.sizes[<int> GROUP] * self.sizes[<int> SECOND] < lanes or not channels_are_dense

    @property
    def result_sizes(self):
        """Groups, first, second, and the three spatial axes."""
        return [*[self.sizes[role] for role in range(3)], *[self.axes[axis].results for axis in range(3)]]

    @property
    def loop_lengths(self):
        """How many products a sum usually has along each spatial axis, and along the depth."""
        spatial = [max(self.axes[axis].pairs / self.axes[axis].results, 1) for axis in range(3)]
        return [*spatial, self.sizes[<int> DEPTH]]
