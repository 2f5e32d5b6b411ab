"""A job takes one box of the result: it makes a pass along each axis in turn, between two buffers of its own.

The first pass reads the source where it lies and the last writes the result, unless those need converting.
"""

cimport cython
from libc.stdint cimport int32_t

from pdkit._native.api cimport PD_S8, ceil_div, pd_block, pd_epilogue, pd_kernels, pd_size, pd_tensor, pd_type
from pdkit._native.buffers cimport vector_address
from pdkit._native.entry cimport Argument, Arguments, Booking, Entry, Leeway, booked, type_of
from pdkit._native.epilogue cimport BoundEpilogue
from pdkit._native.parallel cimport run_jobs
from pdkit._native.table cimport Kernels
from pdkit.cpu.windows._passes cimport (
    CHANNEL, DEPTH, HEIGHT, PD_MAXIMUM_S8, PD_MAXIMUM_U8, PD_SUM, PD_TABLE_SLACK, PLANE, WIDTH, Box, copy_box,
    has_dense_lines, pd_combination, pd_pass, pd_pass_kernel, pd_windows_kernels, place_densely, run_pass,
)
from pdkit.cpu.windows._tables cimport Table, Windows, fill_table

TABLE_SLACK = PD_TABLE_SLACK

# The order of jobs. The width changes seldom, as its table is the longest.
cdef int[5] FASTEST_FIRST = [CHANNEL, HEIGHT, WIDTH, DEPTH, PLANE]

# Each worker's scratch memory.
cdef enum:
    TABLES, FIRST_BUFFER, SECOND_BUFFER, SPARE, REGIONS

cdef struct Pass:
    int axis
    pd_pass_kernel kernel
    Py_ssize_t block

cdef struct Call:
    const pd_kernels *kernels
    pd_combination combination
    pd_type working_type
    double empty
    bint planar, stages_source, writes_directly, only_stores, lines_follow_on, picks_lines
    Py_ssize_t image_channels
    Box source, result
    Windows windows[4]  # with none for the planes
    int pass_count
    Pass passes[3]
    # The sizes of a job's box, and how many boxes there are. The channels come last.
    Py_ssize_t box[5]
    Py_ssize_t counts[5]
    Py_ssize_t source_bytes, worker_bytes
    Py_ssize_t offsets[REGIONS + 1]
    char *scratch
    pd_epilogue epilogue

# What a worker keeps from one job to the next. The tables' entries follow it.
cdef struct Tables:
    Table axes[4]
    double *line_weights


cdef void set_out_tables(const Call *call, Tables *tables) noexcept nogil:
    cdef double *free = <double *> (tables + 1)
    cdef Py_ssize_t length
    cdef int axis
    for axis in range(DEPTH, WIDTH + 1):
        length = call.box[axis] + PD_TABLE_SLACK
        tables.axes[axis] = Table(-1, 0, 0, 0, <int32_t *> free, <int32_t *> free + length, free + length)
        free += 2 * length
    tables.line_weights = free


cdef const double *line_weights(Tables *tables, Py_ssize_t planes) noexcept nogil:
    """The share of an average's divisor that each line of a box has from its depth and its height."""
    cdef const Table *depth = &tables.axes[DEPTH]
    cdef const Table *height = &tables.axes[HEIGHT]
    cdef Py_ssize_t d, h, line, lines = depth.count * height.count
    for d in range(depth.count):
        for h in range(height.count):
            tables.line_weights[d * height.count + h] = depth.weights[d] * height.weights[h]
    for line in range(lines, planes * lines):
        tables.line_weights[line] = tables.line_weights[line - lines]
    return tables.line_weights


cdef void finish_box(const Call *call, const Box *sums, const Py_ssize_t *at) noexcept nogil:
    """A block is some pixels of one image. It has all the box's lines in one slice if those follow on."""
    cdef bint joins_lines = call.lines_follow_on and sums.sizes[WIDTH] == call.result.sizes[WIDTH]
    cdef Py_ssize_t lines = sums.sizes[HEIGHT] if joins_lines else 1, plane = 0, planes = 1, d, h
    cdef pd_block block
    block.planar, block.row_step = call.planar, sums.steps[PLANE if call.planar else WIDTH]
    block.pixels, block.pixel_step = lines * sums.sizes[WIDTH], 1
    while plane < sums.sizes[PLANE]:
        block.at[0], block.at[1], block.channels = at[PLANE] + plane, at[CHANNEL], sums.channels
        if call.planar:
            block.at[0], block.at[1] = block.at[0] // call.image_channels, block.at[0] % call.image_channels
            block.channels = planes = min(sums.sizes[PLANE] - plane, call.image_channels - block.at[1])
        for d in range(sums.sizes[DEPTH]):
            for h in range(sums.sizes[HEIGHT] // lines):
                block.at[2], block.at[3], block.at[4] = at[DEPTH] + d, at[HEIGHT] + h, at[WIDTH]
                block.sums = sums.data + plane * sums.steps[PLANE] + d * sums.steps[DEPTH] + h * sums.steps[HEIGHT]
                call.kernels.finish(&call.epilogue, &block)
        plane += planes


cdef inline void move_to_buffer(const Call *call, Box *box, char *memory, int region) noexcept nogil:
    box.type = call.working_type
    place_densely(box, memory + call.offsets[region], call.offsets[region + 1] - call.offsets[region])


cdef void find_boxes(const Call *call, Py_ssize_t job, Tables *tables, Py_ssize_t *at, Box *source,
                     Box *result) noexcept nogil:
    """A job's corner, its windows, and what it covers of the two arrays."""
    cdef Table *table
    cdef int axis
    for axis in FASTEST_FIRST:
        at[axis] = 0
        if call.counts[axis] > 1:
            at[axis], job = job % call.counts[axis] * call.box[axis], job // call.counts[axis]
    source.channels = result.channels = min(call.box[CHANNEL], result.channels - at[CHANNEL])
    source.sizes[PLANE] = result.sizes[PLANE] = min(call.box[PLANE], result.sizes[PLANE] - at[PLANE])
    source.data += at[PLANE] * source.steps[PLANE] + at[CHANNEL] * pd_size(source.type)
    result.data += at[PLANE] * result.steps[PLANE] + at[CHANNEL] * pd_size(result.type)
    for axis in range(DEPTH, WIDTH + 1):
        table = &tables.axes[axis]
        if table.start != at[axis]:
            fill_table(table, &call.windows[axis], at[axis], min(call.box[axis], result.sizes[axis] - at[axis]))
        source.sizes[axis], result.sizes[axis] = table.extent, table.count
        source.data += table.origin * source.steps[axis]
        result.data += table.start * result.steps[axis]


cdef void pick_lines(pd_pass_kernel kernel, pd_pass *work, const Tables *tables, Box to, Box source) noexcept nogil:
    """The pass along the width, with each line read from the nearest one. It needs no other passes."""
    cdef char *corner = to.data
    cdef char *origin = source.data
    cdef Py_ssize_t depth = to.sizes[DEPTH], height = to.sizes[HEIGHT], d, h
    to.sizes[DEPTH] = to.sizes[HEIGHT] = 1
    for d in range(depth):
        for h in range(height):
            to.data = corner + d * to.steps[DEPTH] + h * to.steps[HEIGHT]
            source.data = origin + tables.axes[DEPTH].first[d] * source.steps[DEPTH]
            source.data += tables.axes[HEIGHT].first[h] * source.steps[HEIGHT]
            run_pass(kernel, work, &to, &source, WIDTH)


cdef void run_box(void *context, Py_ssize_t job, int worker, Py_ssize_t previous) noexcept nogil:
    cdef const Call *call = <Call *> context
    cdef char *memory = call.scratch + worker * call.worker_bytes
    cdef Tables *tables = <Tables *> memory
    cdef Box current = call.source, result = call.result, following
    cdef Py_ssize_t at[5]
    cdef pd_pass work
    cdef const Pass *step
    cdef const Table *table
    cdef int index
    if previous < 0:
        set_out_tables(call, tables)
    find_boxes(call, job, tables, at, &current, &result)
    if call.stages_source:
        following = current
        move_to_buffer(call, &following, memory, SECOND_BUFFER)
        copy_box(call.kernels, &following, &current)
        current = following

    work.combination, work.empty, work.spare = call.combination, call.empty, memory + call.offsets[SPARE]
    for index in range(call.pass_count):
        step = &call.passes[index]
        table = &tables.axes[step.axis]
        work.count, work.extent, work.first, work.taps = table.count, table.extent, table.first, table.taps
        work.weights, work.dilation, work.block = table.weights, call.windows[step.axis].dilation, step.block
        work.row_weights = NULL
        if call.combination == PD_SUM and step.axis == WIDTH:  # an average's last pass
            work.row_weights = line_weights(tables, current.sizes[PLANE])
        if index == call.pass_count - 1 and call.writes_directly:
            following = result
        else:
            following = result if call.picks_lines else current
            following.sizes[step.axis] = table.count
            move_to_buffer(call, &following, memory, FIRST_BUFFER + index % 2)
        if call.picks_lines:
            pick_lines(step.kernel, &work, tables, following, current)
        else:
            run_pass(step.kernel, &work, &following, &current, step.axis)
        current = following

    if not call.only_stores:
        finish_box(call, &current, at)
    elif not call.writes_directly:
        copy_box(call.kernels, &result, &current)


cdef Box whole_box(const pd_tensor *tensor, tuple shape, tuple sizes, bint planar) except *:
    """With channels first, each channel of each image is a plane."""
    cdef Box box
    box.type, box.channels = tensor.type, 1 if planar else shape[1]
    box.sizes[:] = [shape[0] * shape[1] if planar else shape[0], sizes[0], sizes[1], sizes[2]]
    box.steps[:] = [tensor.stride[planar and shape[1] > 1], tensor.stride[2], tensor.stride[3], tensor.stride[4]]
    return box


@cython.final
@cython.auto_pickle(False)
cdef class WindowsEntry(Entry):
    """`layout` is a `layout.Layout`, and `region` has its scratch memory."""

    cdef Call template
    cdef BoundEpilogue epilogue
    cdef Booking booking
    cdef int source_slot, workers
    cdef Py_ssize_t jobs
    cdef object layout  # it owns the tables of positions

    def __init__(self, layout, Arguments arguments not None, epilogue, constants, region):
        cdef Call *call = &self.template
        cdef Kernels kernels = <Kernels?> layout.kernels
        cdef Argument source = arguments.read("src", layout.src, Leeway.CHANNEL_SLICES)
        cdef pd_tensor tensor = source.tensor(layout.tensor_axes)
        self.layout, self.source_slot, self.workers = layout, source.slot, layout.workers
        self.epilogue = BoundEpilogue(epilogue, arguments, constants, layout.tensor_axes)
        self.booking = arguments.booking(region)
        call.kernels, call.planar, call.image_channels = kernels.reals, layout.planar, source.shape[1]
        call.working_type, call.empty = type_of(layout.working_type), layout.empty
        call.combination = <pd_combination> <int> layout.combination
        if pd_size(call.working_type) < 4:  # 16-bit values are only moved, which any maximum of one tap does
            call.combination = PD_MAXIMUM_S8 if call.working_type == PD_S8 else PD_MAXIMUM_U8
        call.source = whole_box(&tensor, source.shape, tuple([axis.size for axis in layout.axes]), call.planar)
        counts = tuple([axis.results for axis in layout.axes])
        call.result = whole_box(&self.epilogue.template.dst, source.shape, counts, call.planar)
        call.source_bytes = layout.src.size * pd_size(tensor.type)
        call.picks_lines = layout.picks_lines
        call.lines_follow_on, call.only_stores = epilogue.lines_follow_on, layout.only_stores
        if call.planar and self.epilogue.template.dst.stride[0] != call.image_channels * call.result.steps[PLANE]:
            call.only_stores = False  # single pixels with a pitch, which are not evenly spaced planes
        call.stages_source = layout.stages_source or (layout.needs_dense_lines and not has_dense_lines(&call.source))
        call.writes_directly = (call.only_stores and call.result.type == call.working_type
                                and (has_dense_lines(&call.result) or not layout.needs_dense_lines))
        self.set_passes(layout, <const pd_windows_kernels *> kernels.family("windows"))
        self.set_jobs(layout)

    cdef int set_passes(self, layout, const pd_windows_kernels *family) except -1:
        cdef Call *call = &self.template
        cdef Windows *windows
        for index, axis in enumerate(layout.axes, DEPTH):
            windows = &call.windows[<int> index]
            windows.size, windows.count, windows.kernel = axis.size, axis.results, axis.kernel
            windows.stride, windows.dilation, windows.before = axis.stride, axis.dilation, axis.before
            windows.counted_from, windows.counted_to = axis.counted
            if axis.positions is not None:
                windows.positions = <double *> vector_address(axis.positions, axis.results, sizeof(double))
        for axis, form, block in layout.passes:
            call.passes[call.pass_count] = Pass(DEPTH + axis, family.forms[<int> form], block)
            call.pass_count += 1
        return 0

    cdef int set_jobs(self, layout) except -1:
        cdef Call *call = &self.template
        cdef int index
        self.jobs = 1
        for index in range(5):
            call.box[index] = layout.box[index]
            call.counts[index] = ceil_div(call.result.sizes[index] if index < CHANNEL else call.result.channels,
                                          call.box[index])
            self.jobs *= call.counts[index]
        for index in range(REGIONS):
            call.offsets[index + 1] = call.offsets[index] + layout.region_bytes[index]
        call.worker_bytes = call.offsets[REGIONS]
        return 0

    cdef int run(self, char **addresses, char *scratch) except -1:
        cdef Call call = self.template
        self.epilogue.load(&call.epilogue, addresses)
        call.source.data, call.result.data = addresses[self.source_slot], call.epilogue.dst.data
        call.source.end = call.source.data + call.source_bytes
        call.scratch = booked(self.booking, scratch)
        return run_jobs(run_box, &call, self.jobs, self.workers)
