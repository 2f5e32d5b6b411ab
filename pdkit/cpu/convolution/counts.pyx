"""The facts about a convolution from which each implementation estimates its own cost.

A cost is in cycles of one core, where a vector multiplication in a full tile counts about 0.55. It counts the steps
that a driver takes, and weighs each. The weights were fitted to the times of problems from benchmarks/cases.py.
An implementation that would decline a problem says that it costs infinitely much.
No cost depends on the thread count, since the implementation decides the order of sums.
"""

cimport cython
from libc.math cimport ceil

from pdkit._native.api cimport ceil_div

from pdkit._native import table

cdef enum:
    # With "direct", an image must have the same bits in any batch. So its costs are those of a batch of this.
    TYPICAL_BATCH = 16
    SAMPLES = 8


cdef double count_pairs(Py_ssize_t size, Py_ssize_t outputs, Py_ssize_t stride, Py_ssize_t taps, Py_ssize_t dilation,
                        Py_ssize_t padding) noexcept:
    """How many (output, tap) of a forward convolution meet the source: exactly, unless there are many of both."""
    if padding <= 0 and (outputs - 1) * stride + (taps - 1) * dilation - padding < size:
        return <double> outputs * taps
    if outputs < taps:
        outputs, stride, taps, dilation = taps, dilation, outputs, stride
    cdef Py_ssize_t samples = min(taps, SAMPLES), sample, start, low, high
    cdef double total = 0
    for sample in range(samples):
        start = (2 * sample + 1) * taps // (2 * samples) * dilation - padding
        low, high = ceil_div(max(-start, 0), stride), min(ceil_div(max(size - start, 0), stride), outputs)
        total += max(high - low, 0)
    return total * taps / samples


@cython.final
@cython.auto_pickle(False)
cdef class Swept:
    """An axis of a `Sweep`: the outputs of a phase, the taps of all phases together, and the source's size."""

    cdef readonly double outputs, taps, phases, stride, dilation, size


cdef Swept swept(double outputs, double taps, double phases, double stride, double dilation, double size):
    cdef Swept axis = Swept.__new__(Swept)
    axis.outputs, axis.size = max(outputs, 1), max(size, 1)
    axis.taps, axis.phases, axis.stride, axis.dilation = taps, max(phases, 1), stride, dilation
    return axis


cdef Swept ABSENT = swept(1, 1, 1, 1, 1, 1)


@cython.final
@cython.auto_pickle(False)
cdef class Counts:
    """Totals over the whole batch, for one channel. A weight gradient has those of its forward convolution."""

    cdef readonly object problem, source_type
    # The spatial axes, dropped and merged as `make_sweep` does.
    cdef readonly Swept slice, line, column
    # `inputs` and `outputs` are the source's and the result's channels in one group.
    cdef readonly double lanes, batch, groups, inputs, outputs, taps, phases
    # Of the result. `products` include those with padding, and `pairs` do not.
    cdef readonly double slices, lines, pixels, products, pairs
    # The source's lines that are needed, and those in the windows around them, and their width.
    cdef readonly double source_lines, window_lines, source_width
    cdef readonly bint channels_last, is_integer, packs_weights, keeps_bits, masks_lanes

    def __init__(self, problem):
        cdef tuple src = problem.invariant_src.shape, dst = problem.invariant_dst.shape
        cdef bint is_gradient = problem.direction == "backward_weights"
        cdef bint backward = problem.direction == "backward_data"
        source = problem.src if is_gradient else problem.source
        self.problem, self.source_type, self.channels_last = problem, source.dtype, source.channels_last
        self.is_integer = problem.accumulator_dtype.kind == "i"
        reals = table.kernels("f64" if problem.accumulator_dtype.itemsize == 8 else "f32")
        self.lanes, self.masks_lanes = reals.lanes, reals.masks_lanes
        self.keeps_bits = not is_gradient and problem.algorithm == "direct"
        self.packs_weights = not (is_gradient or self.keeps_bits or problem.reuses_weights)
        self.batch, self.groups = TYPICAL_BATCH if self.keeps_bits else max(src[0], 1), problem.groups
        self.inputs, self.outputs = max(<double> src[1] / self.groups, 1), max(<double> dst[1] / self.groups, 1)
        if backward:
            self.inputs, self.outputs = self.outputs, self.inputs
        self.take_axes(src, dst, backward)
        self.add_up()

    cdef int take_axes(self, tuple src, tuple dst, bint backward) except -1:
        cdef tuple kernel = self.problem.kernel, strides = self.problem.stride
        cdef tuple dilations = self.problem.dilation, paddings = self.problem.padding
        cdef Py_ssize_t index, size, outputs, taps, stride, dilation
        cdef bint is_pointwise = True
        self.slice = self.line = self.column = ABSENT
        self.pixels = self.pairs = self.batch
        for index in range(len(kernel)):
            size, outputs, taps = src[2 + index], dst[2 + index], kernel[index]
            stride, dilation = strides[index], dilations[index]
            self.pairs *= count_pairs(size, outputs, stride, taps, dilation, paddings[index][0])
            self.pixels *= max(size if backward else outputs, 1)
            if max(size, outputs, taps) > 1:
                self.slice, self.line = self.line, self.column
                if backward:
                    self.column = swept(ceil_div(size, stride), taps, min(stride, size), 1, dilation, outputs)
                else:
                    self.column = swept(outputs, taps, 1, stride, dilation, size)
                is_pointwise &= taps == stride == 1 and outputs == size
        if is_pointwise:
            self.column = swept(self.pixels / self.batch, 1, 1, 1, 1, self.pixels / self.batch)
            self.slice = self.line = ABSENT
        return 0

    cdef void add_up(self) noexcept:
        cdef Swept slice = self.slice, line = self.line, column = self.column
        self.taps, self.phases = slice.taps * line.taps * column.taps, slice.phases * line.phases * column.phases
        self.slices = self.batch * self.phases * slice.outputs
        self.lines = self.slices * line.outputs
        self.products = self.lines * column.outputs * self.taps / self.phases
        cdef double source_slices = self.slices * min(ceil(slice.taps / slice.phases), slice.size)
        self.window_lines = source_slices * (line.size if line.taps > 1 else line.outputs)
        self.source_lines = source_slices * min(line.size, line.outputs * min(line.stride, line.taps) + line.taps - 1)
        self.source_width = column.size if column.taps > 1 else column.outputs

    def with_phases_as_channels(self):
        """The counts of a channels-last problem in which each phase of the last axis is some more result channels."""
        cdef Counts folded = Counts(self.problem)
        cdef Swept column = self.column
        folded.column = swept(column.outputs, column.taps / column.phases, 1, 1, 1, column.size)
        folded.outputs, folded.channels_last = self.outputs * column.phases, True
        folded.pixels, folded.pairs = self.pixels / column.phases, self.pairs / column.phases
        folded.add_up()
        return folded

    def vectors(self, double numbers):
        """How many vectors hold them."""
        return ceil(numbers / self.lanes)

    @property
    def packed_taps(self):
        """The weights that each call packs, for one result channel of every group."""
        return self.groups * self.inputs * self.taps * self.packs_weights

    @property
    def patch_pixels(self):
        """The pixels in all the patches of one channel. Each phase of a stride has columns of its own."""
        cdef Swept line = self.line, column = self.column
        cdef double height = line.outputs * min(line.stride, line.taps) + (line.taps - 1) * line.dilation / line.phases
        cdef double width = column.outputs + column.taps / (column.stride * column.phases)
        cdef double slices = self.slices * ceil(self.slice.taps / self.slice.phases)
        return slices * height * min(column.stride, column.taps) * width

    def transposing_cycles(self, double result_vectors):
        """What channels first add to a driver that has channels in its lanes, and this many vectors in a pixel."""
        if self.channels_last:
            return 0.0
        cdef double staged = self.window_lines * self.source_width * self.groups * self.inputs
        cdef double stores = (self.lines if self.phases > 1 else self.slices) * result_vectors
        cdef double on_the_way_out = 1.06 * self.pixels * result_vectors * self.lanes + 110 * stores
        return 1.1 * staged * (self.groups * self.inputs > 1) + on_the_way_out * (self.groups * self.outputs > 1)
