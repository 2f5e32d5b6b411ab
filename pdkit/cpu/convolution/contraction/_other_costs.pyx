"""Roughly how long the implementation that comes after the contraction would take. See `_estimate.pxd`."""

from libc.math cimport INFINITY, sqrt

from pdkit.cpu.convolution.contraction._estimate cimport setting_of, shares
from pdkit.cpu.convolution.contraction._terms cimport DEPTH, FIRST, GROUP, SECOND, Axis

from pdkit.cpu.engine.blocking import LONGEST_PLAIN_SUM

cdef double longest_plain_sum = LONGEST_PLAIN_SUM
# To transpose a square of vectors on the way in and another on the way out, as measured on Ice Lake.
cdef double TRANSPOSE_CYCLES = 300


# An axis of a Sweep: the outputs of a phase, the taps of all phases together, and the source's size.
cdef struct Swept:
    double outputs, taps, phases, stride, dilation, size

# The counts that all the estimates use, over the whole batch. `products` include padding, and `pairs` do not.
cdef struct Counts:
    Swept slice, line, column
    double lanes, groups, inputs, outputs, taps, phases
    double slices, lines, pixels, products, pairs
    double source_lines, window_lines, source_width, packed_taps
    bint channels_last


cdef Swept swept(const Axis *axis, bint is_gradient) noexcept:
    if is_gradient:
        return Swept(axis.sizes[1], axis.results, 1, axis.dilation, axis.stride, axis.sizes[0])
    if axis.transposed:
        phases = min(axis.stride, axis.results)
        return Swept(shares(axis.results, axis.stride), axis.sizes[1], phases, 1, axis.dilation, axis.sizes[0])
    return Swept(axis.results, axis.sizes[1], 1, axis.stride, axis.dilation, axis.sizes[0])


cdef Counts counts_of(Terms terms, const Setting *setting) noexcept:
    """With axes dropped and merged as `make_sweep` does."""
    cdef Counts c
    cdef Swept axis, absent = Swept(1, 1, 1, 1, 1, 1)
    cdef bint is_pointwise = True
    cdef int index
    c.slice = c.line = c.column = absent
    for index in range(3):
        axis = swept(&terms.axes[index], terms.is_gradient)
        if max(axis.outputs, axis.taps, axis.phases, axis.size) > 1:
            c.slice, c.line, c.column = c.line, c.column, axis
            is_pointwise &= axis.taps == axis.stride == axis.phases == 1 and axis.outputs == axis.size
    if is_pointwise:
        c.column.outputs = c.column.size = c.slice.size * c.line.size * c.column.size
        c.slice = c.line = absent

    cdef double batch = setting.sizes[<int> (DEPTH if terms.is_gradient else FIRST)]
    c.lanes, c.channels_last, c.groups = setting.lanes, setting.channels_last, setting.sizes[<int> GROUP]
    c.inputs, c.outputs = setting.sizes[<int> (FIRST if terms.is_gradient else DEPTH)], setting.sizes[<int> SECOND]
    c.taps, c.phases = c.slice.taps * c.line.taps * c.column.taps, c.slice.phases * c.line.phases * c.column.phases
    c.slices = batch * c.phases * c.slice.outputs
    c.lines = c.slices * c.line.outputs
    c.pixels = c.lines * c.column.outputs if terms.is_gradient else batch * terms.positions
    c.products, c.pairs = c.lines * c.column.outputs * c.taps / c.phases, batch * terms.pairs
    c.source_lines = c.slices * min(shares(c.slice.taps, c.slice.phases), c.slice.size)
    # A window has all the lines between those that it needs.
    c.window_lines = c.source_lines * (c.line.size if c.line.taps > 1 else c.line.outputs)
    c.source_lines *= min(c.line.size, c.line.outputs * min(c.line.stride, c.line.taps) + c.line.taps - 1)
    c.source_width = c.column.size if c.column.taps > 1 else c.column.outputs
    c.packed_taps = c.groups * c.inputs * c.taps * setting.packs_weights
    if terms.axes[0].transposed and c.taps == 1:  # then packing is a plain copy
        c.packed_taps /= 3
    return c


cdef double idle_share(const Counts *c, double rows) noexcept:
    """How many times over a tile of so few rows waits for its own sums."""
    return max(8 / (min(rows, 8) * min(shares(c.outputs, c.lanes), 4)), 1)


cdef double transposing(const Counts *c, double result_vectors) noexcept:
    """What channels first add to a driver that has channels in its lanes."""
    if c.channels_last:
        return 0
    cdef double staged = c.window_lines * c.source_width * c.groups * c.inputs
    cdef double stores = (c.lines if c.phases > 1 else c.slices) * result_vectors
    return (0.55 * staged * (c.groups * c.inputs > 1)
            + (0.53 * c.pixels * result_vectors * c.lanes + 55 * stores) * (c.groups * c.outputs > 1))


cdef double direct(const Counts *c, double per_unit) noexcept:
    cdef double vectors = c.groups * shares(c.outputs, c.lanes), panels = c.groups * shares(c.outputs, 4 * c.lanes)
    # A tile skips a tap only if all of its rows can.
    cdef double steps = sqrt(min(c.products, 8 * c.pairs) * c.pairs) * shares(c.inputs, per_unit)
    cdef double listed = min(4 * (1 - c.pairs / c.products) + (8 / c.column.outputs) * (c.column.outputs < 32), 1)
    return (steps * (0.19 * vectors * idle_share(c, c.line.outputs * c.column.outputs) + 0.4 * panels)
            + 2.4 * listed * c.products + 5.2 * c.pixels * vectors + c.slices * (100 + 25 * panels)
            + 1.2 * c.packed_taps * shares(c.outputs, c.lanes) * c.lanes + transposing(c, vectors))


cdef double subpixel(Counts c, double per_unit) noexcept:
    """The last axis's phases are channels, and Python joins the parts."""
    cdef double phases = c.column.phases
    c.outputs, c.phases, c.channels_last = c.outputs * phases, c.phases / phases, True
    c.slices, c.lines, c.pixels = c.slices / phases, c.lines / phases, c.pixels / phases
    c.products, c.pairs, c.packed_taps = c.products / phases, c.pairs / phases, c.packed_taps / phases
    return direct(&c, per_unit) + c.pixels * c.outputs + 60_000


cdef double depthwise(const Counts *c) noexcept:
    cdef double vectors = shares(c.groups, c.lanes), jobs_per_line = 1 if c.channels_last else vectors
    cdef double kernel_lines = c.slice.taps * c.line.taps / (c.slice.phases * c.line.phases)
    cdef double staged_slices = c.source_lines / c.line.size * vectors * (not c.channels_last)
    cdef double scattered = c.pixels * c.groups * (c.column.phases > 1 and not c.channels_last)
    return (0.79 * c.pairs * vectors + c.lines * jobs_per_line * (61 + 2.6 * kernel_lines) + 1.4 * c.packed_taps
            + 0.07 * c.source_lines * c.source_width * c.groups + 0.36 * c.pixels * c.groups * c.channels_last
            + transposing(c, vectors) + 78 * staged_slices + 0.87 * scattered)


cdef double patch_pixels(const Counts *c) noexcept:
    """Of all the patches that a planar driver stages, for one channel."""
    cdef double lines = c.line.outputs * min(c.line.stride, c.line.taps)
    lines += (c.line.taps - 1) * c.line.dilation / c.line.phases
    cdef double width = c.column.outputs + c.column.taps / (c.column.stride * c.column.phases)
    return c.slices * shares(c.slice.taps, c.slice.phases) * lines * min(c.column.stride, c.column.taps) * width


cdef double planar(const Counts *c) noexcept:
    cdef double height = c.line.outputs, width = c.column.outputs, line_vectors = shares(width, c.lanes)
    cdef double inputs = c.groups * c.inputs, outputs = c.groups * c.outputs, taps = c.slices / c.phases * c.taps
    cdef double pitch = width + (c.column.taps - 1) * c.column.dilation / (c.column.stride * c.column.phases)
    cdef double vectors = min(height * line_vectors, shares(pitch * height, c.lanes))
    cdef double time = (taps * (vectors * inputs * (0.41 + 0.38 * c.outputs) + 22 * shares(c.inputs, 16))
                        + 0.25 * patch_pixels(c) * inputs + 470 * c.slices + 3.3 * c.packed_taps * c.outputs
                        + c.lines * (17 + 8.3 * outputs * line_vectors))
    if c.channels_last and inputs > 1:
        time += 38 * c.source_lines * min(c.column.stride, c.column.taps) * line_vectors * shares(inputs, c.lanes)
    else:
        time += 0.47 * c.source_lines * c.source_width * inputs * (c.column.stride > 1)
    if c.channels_last and outputs > 1:
        return time + 51 * c.lines * line_vectors * shares(outputs, c.lanes)
    return time + 1.1 * c.pixels * outputs * (c.column.phases > 1)


cdef double direct_gradient(const Counts *c) noexcept:
    cdef double vectors = c.groups * shares(c.outputs, c.lanes), panels = c.groups * shares(c.outputs, 4 * c.lanes)
    cdef double blocks = c.slices * c.groups * shares(c.outputs, 256) * shares(c.inputs, 256)
    cdef double pixels = c.line.outputs * c.column.outputs
    cdef double time = (c.products * c.inputs * (0.17 * vectors * idle_share(c, max(c.inputs, c.taps)) + 0.49 * panels)
                        + vectors * c.inputs * c.taps * (6.8 + 1.9 * c.slices * shares(pixels, 112))
                        + blocks * (190 + 18 * c.taps) + 4.8 * c.pixels * vectors
                        + 19 * c.source_lines * c.groups * min(c.column.stride, c.column.taps))
    if c.channels_last:
        return time
    cdef double gathered = c.source_lines * c.source_width * c.groups * c.inputs * (c.column.stride > 1)
    return time + 0.8 * gathered + 45 * c.slices * shares(pixels, c.lanes) * vectors


cdef double depthwise_gradient(const Counts *c) noexcept:
    cdef double vectors = shares(c.groups, c.lanes), source = c.source_lines * c.source_width * c.groups
    cdef double time = (vectors * (0.78 * c.pairs + c.lines * shares(c.column.outputs, 8) * (8.8 + 0.73 * c.taps))
                        + 3.9 * vectors * c.taps + 71 * c.slices + 0.24 * source)
    if c.channels_last:
        return time
    return time + 0.2 * source + 0.6 * c.pixels * c.groups + 100 * c.source_lines / c.line.size * vectors


cdef double planar_gradient(const Counts *c) noexcept:
    cdef double inputs = c.groups * c.inputs, vectors = c.lines * shares(c.column.outputs, c.lanes)
    cdef double gathered = c.source_lines * c.source_width * inputs * (c.column.stride > 1 and not c.channels_last)
    return ((vectors + 9.7 * c.slices) * c.taps * inputs * c.outputs + 0.37 * patch_pixels(c) * inputs + 0.31 * gathered
            + 5.5 * vectors * c.groups * c.outputs + 380 * c.slices
            + 23 * c.source_lines * min(c.column.stride, c.column.taps) + 4000)


cdef double ordinary_share(const Counts *c, double channels) noexcept:
    """The drivers are tuned for layers that fill their lanes and tiles, so leaving them must promise much more."""
    cdef bint fills_tiles = channels >= c.lanes and c.line.outputs * c.column.outputs >= 48 and c.column.outputs >= 6
    return 0.6 if fills_tiles and c.pairs > 0.6 * c.products else 1


cdef double time_of_others(Terms terms, const Setting *setting) except -1:
    """It follows the implementations' own rules for what they accept."""
    cdef Counts c = counts_of(terms, setting)
    cdef const Axis *last = &terms.axes[2]
    cdef double per_unit = 4 if setting.is_integer else 1, width = c.column.outputs
    cdef double bundle = max(min(c.lanes // c.outputs, c.groups), 1) if setting.is_integer else 1
    if terms.is_gradient:
        if c.inputs == c.outputs == 1 and 2 * c.groups >= c.lanes:
            return depthwise_gradient(&c)
        if 2 * c.outputs <= width / shares(width, c.lanes) and c.inputs <= 256:
            return planar_gradient(&c)
        return direct_gradient(&c)
    if c.inputs == c.outputs == 1 and c.groups >= c.lanes:
        if terms.pairs > longest_plain_sum * terms.positions and not setting.is_integer:
            return INFINITY  # its kernel cannot take a sum in blocks
        return depthwise(&c) * ordinary_share(&c, c.groups)
    if last.transposed and c.groups == last.dilation == 1 and last.sizes[1] >= last.stride >= 4 and c.outputs < 16:
        return subpixel(c, per_unit)
    if c.outputs < c.lanes and planar_is_cheaper(&c, per_unit, bundle):
        return planar(&c)
    return direct(&c, per_unit) / bundle * ordinary_share(&c, c.outputs)


cdef double source_step(const Swept *axis) noexcept:
    return axis.stride if axis.taps > 1 else 1


cdef bint planar_is_cheaper(const Counts *c, double per_unit, double bundle) noexcept:
    """Compare rough cycles for one pixel of one group. The batch plays no part, so it cannot change the bits."""
    cdef double height = c.line.outputs, width = c.column.outputs, taps = c.taps / c.phases, lanes = c.lanes
    cdef double pitch = width + (c.column.taps - 1) * (height > 1)
    cdef double vectors = min(shares(width, lanes) * height, shares(pitch * height, lanes))
    cdef double idle = vectors * lanes / max(width * height, 1)
    cdef double source = c.inputs * source_step(&c.slice) * source_step(&c.line) * source_step(&c.column)
    cdef double moves = source * (5 if c.channels_last else 2) + c.outputs * 5
    cdef double cycles = (taps * c.inputs * max(c.outputs * 0.7, 1.4) * idle + moves) / lanes
    if c.channels_last and c.inputs > 1:  # a short line is transposed as slowly as a whole vector
        cycles += TRANSPOSE_CYCLES * max(lanes - width, 0) / (lanes * max(width, 1) * c.groups)
    return cycles * bundle < taps * (shares(c.inputs * bundle, per_unit) * 0.55 + 0.2) + 4


def prefers_planar(Terms terms not None, double lanes, bint channels_last, double per_unit, double bundle):
    """Whether pixels in the lanes cost less than channels do, with this many numbers in a unit and groups bundled."""
    cdef Setting setting = setting_of(terms, lanes, channels_last)
    cdef Counts c = counts_of(terms, &setting)
    return planar_is_cheaper(&c, per_unit, bundle)
