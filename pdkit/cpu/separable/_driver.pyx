"""The passes of a separable filter, along the depth, the height and the width, with nothing between them but cache.

A pass adds up *rows*, which it gets as a list of pointers. So the first pass reads the source where it lies, and a
border is only a pointer to another row. The pass along the depth fills a ring with the rows that the pass along the
height is about to need. That fills a few *lines*, whose ends then get their borders, and the rows of the last pass are
one line at each shift. Where channels come last, a line holds them all.
"""

cimport cython
cimport numpy as cnp

from pdkit._native.api cimport ceil_div, element, pd_kernels, pd_matrix, pd_tensor, pd_type, round_up
from pdkit._native.buffers cimport borrow, give_back, vector_address
from pdkit._native.entry cimport Argument, Booking, Entry, booked, spatial_axes, type_of
from pdkit._native.parallel cimport run_jobs
from pdkit._native.table cimport Kernels
from pdkit.cpu.engine._borders cimport Mode, border_source
from pdkit.cpu.engine._tiling cimport CACHE_LINE, odd_cache_lines
from pdkit.cpu.separable._kernels cimport PD_PASS_OUTPUTS, pd_filter_pass, pd_separable_kernels

cnp.import_array()

PASS_OUTPUTS = PD_PASS_OUTPUTS


# Tap t of output i reads position i + t - before.
cdef struct Axis:
    pd_filter_pass filter
    Mode mode
    Py_ssize_t before, size, outputs, box, boxes

# Pixels of the source that go to a line, from `place` on.
cdef struct Run:
    Py_ssize_t place, column, pixels

# A pixel of a line's border that repeats another of that line, or else holds the constant.
cdef struct Repeat:
    Py_ssize_t place, origin

cdef struct Call:
    void *entry
    pd_tensor source, result
    char *workspaces

cdef struct Job:
    const Call *call
    Py_ssize_t image, channel
    Py_ssize_t low[3]
    Py_ssize_t counts[3]
    char *workspace
    const char **rows
    Run *runs
    Repeat *repeats
    Py_ssize_t run_count, repeat_count


cdef void run_job(void *context, Py_ssize_t number, int worker, Py_ssize_t _previous) noexcept nogil:
    (<SeparableEntry> (<Call *> context).entry).compute(<Call *> context, number, worker)


@cython.final
@cython.auto_pickle(False)
cdef class SeparableEntry(Entry):
    """`passes` has one for each of three axes. None is no pass, which only the first and the last may be."""

    cdef const pd_kernels *kernels
    cdef const pd_separable_kernels *family
    cdef object passes
    cdef Axis axes[3]
    cdef pd_tensor source, result
    cdef int source_slot, result_slot, workers
    cdef pd_type real
    # A line holds all channels, or else one, and jobs take the others.
    cdef Py_ssize_t images, channels, line_channels, unit
    cdef bint stores_itself
    cdef Py_ssize_t ring_rows, line_bytes
    cdef Py_ssize_t ring_at, lines_at, finished_at, rows_at, runs_at, repeats_at, workspace_bytes

    def __init__(self, Kernels kernels not None, real, Argument source not None, Argument result not None, passes,
                 wrapping, layout):
        cdef tuple names = spatial_axes(len(source.shape))
        self.kernels, self.family = kernels.build, <const pd_separable_kernels *> kernels.family("separable")
        self.passes, self.real, self.unit = passes, type_of(real), kernels.unit_size
        self.source, self.source_slot = source.tensor(names), source.slot
        self.result, self.result_slot = result.tensor(names), result.slot
        self.images, self.channels = source.shape[:2]
        self.line_channels, self.workers = layout.line_channels, layout.workers
        for index in range(3):
            self.set_axis(&self.axes[index], passes[index], wrapping)
            self.axes[index].size = 1 if names[2 + index] is None else source.shape[names[2 + index]]
            self.axes[index].outputs = 1 if names[2 + index] is None else result.shape[names[2 + index]]
            self.axes[index].box = layout.box[index]
            self.axes[index].boxes = ceil_div(self.axes[index].outputs, self.axes[index].box)
        self.stores_itself = (self.result.type == self.real and self.result.stride[4] == self.line_channels * self.unit
                              and (self.line_channels == 1 or self.result.stride[1] == self.unit))
        self.lay_out_workspace()

    cdef int set_axis(self, Axis *axis, description, wrapping) except -1:
        axis.filter.taps, axis.filter.type, axis.filter.step = 1, self.real, self.unit
        if description is not None:
            axis.filter.taps = len(description.weights)
            axis.filter.weights = <const char *> vector_address(description.weights, axis.filter.taps, self.unit)
            axis.filter.constant, axis.filter.divisor = description.constant, description.divisor
            axis.before, axis.mode = description.before, <Mode> <int> description.mode_number
            if description.is_stored:
                axis.filter.low, axis.filter.period = wrapping
        return 0

    cdef int lay_out_workspace(self) except -1:
        cdef Py_ssize_t along = self.axes[2].filter.taps
        cdef Py_ssize_t most_taps = max(self.axes[0].filter.taps, self.axes[1].filter.taps, along)
        self.line_bytes = odd_cache_lines((self.axes[2].box + along - 1) * self.line_channels * self.unit)
        self.ring_rows = self.axes[1].filter.taps + PD_PASS_OUTPUTS - 1 if self.axes[0].filter.weights else 0
        self.ring_at = self.reserve(self.axes[0].box * self.ring_rows * self.line_bytes)
        self.lines_at = self.reserve(PD_PASS_OUTPUTS * self.line_bytes)
        self.finished_at = self.reserve(self.line_bytes)
        self.rows_at = self.reserve((most_taps + PD_PASS_OUTPUTS) * sizeof(char *))
        self.runs_at = self.reserve(self.reach() * sizeof(Run))
        self.repeats_at = self.reserve(self.reach() * sizeof(Repeat))
        return 0

    cdef Py_ssize_t reach(self) noexcept:
        """More than the pixels of any line that lie outside the source."""
        cdef const Axis *axis = &self.axes[2]
        cdef Py_ssize_t after = axis.outputs + axis.filter.taps - 1 - axis.before - axis.size
        return min(max(axis.before, 0) + max(after, 0), axis.box + axis.filter.taps) + 1

    cdef Py_ssize_t reserve(self, Py_ssize_t nbytes) noexcept:
        cdef Py_ssize_t start = self.workspace_bytes
        self.workspace_bytes += round_up(nbytes, CACHE_LINE)
        return start

    cdef int run(self, char **addresses, char *_scratch) except -1:
        # What a line holds depends on the arrays' strides, which are not known when a descriptor books its scratch.
        cdef cnp.ndarray buffer = borrow(self.workers * self.workspace_bytes + CACHE_LINE)
        cdef Call call
        call.entry, call.source, call.result = <void *> self, self.source, self.result
        call.workspaces = booked(Booking(0, CACHE_LINE), <char *> cnp.PyArray_DATA(buffer))
        cdef Py_ssize_t boxes = self.axes[0].boxes * self.axes[1].boxes * self.axes[2].boxes
        call.source.data, call.result.data = addresses[self.source_slot], addresses[self.result_slot]
        run_jobs(run_job, &call, self.images * (self.channels // self.line_channels) * boxes, self.workers)
        give_back(buffer)
        return 0

    cdef void compute(self, const Call *call, Py_ssize_t number, int worker) noexcept nogil:
        cdef Job job
        cdef Py_ssize_t line = 0, lines, slice_, filled = 0
        self.find_job(&job, number)
        job.call, job.workspace = call, call.workspaces + worker * self.workspace_bytes
        job.rows = <const char **> (job.workspace + self.rows_at)
        self.list_columns(&job)
        while line < job.counts[1]:
            lines = min(<Py_ssize_t> PD_PASS_OUTPUTS, job.counts[1] - line)
            while self.ring_rows and filled < line + lines + self.axes[1].filter.taps - 1:
                self.filter_depth(&job, filled)
                filled += 1
            for slice_ in range(job.counts[0]):
                self.filter_height(&job, slice_, line, lines)
            line += lines

    cdef void find_job(self, Job *job, Py_ssize_t number) noexcept nogil:
        """Jobs that follow each other read mostly the same rows."""
        cdef int turn, index
        for turn in range(3):
            index = turn if self.ring_rows else (turn + 1) % 3
            job.low[index] = number % self.axes[index].boxes * self.axes[index].box
            job.counts[index] = min(self.axes[index].box, self.axes[index].outputs - job.low[index])
            number //= self.axes[index].boxes
        job.channel = number % (self.channels // self.line_channels)
        job.image = number // (self.channels // self.line_channels)

    cdef void list_columns(self, Job *job) noexcept nogil:
        """Find where each pixel of the job's lines comes from."""
        cdef const Axis *axis = &self.axes[2]
        cdef Py_ssize_t start = job.low[2] - axis.before, pixels = job.counts[2] + axis.filter.taps - 1
        cdef Py_ssize_t first = max(start, 0), end = min(start + pixels, axis.size), place = 0, column
        cdef Run *run = <Run *> (job.workspace + self.runs_at)
        job.runs, job.repeats, job.repeat_count = run, <Repeat *> (job.workspace + self.repeats_at), 0
        run[0] = Run(first - start, first, end - first) if first < end else Run(0, 0, 0)
        while place < pixels:
            if first <= start + place < end:
                place = end - start
                continue
            column = border_source(axis.mode, start + place, axis.size)
            if column < 0 or first <= column < end:
                job.repeats[job.repeat_count] = Repeat(place, -1 if column < 0 else column - start)
                job.repeat_count += 1
            elif place == run.place + run.pixels and column == run.column + run.pixels:
                run.pixels += 1
            else:
                run += 1
                run[0] = Run(place, column, 1)
            place += 1
        job.run_count = run - job.runs + 1

    cdef inline Py_ssize_t source_of(self, const Job *job, int index, Py_ssize_t row) noexcept nogil:
        """Where a row of those that the job needs along an axis lies in the source, or -1."""
        cdef const Axis *axis = &self.axes[index]
        return border_source(axis.mode, job.low[index] + row - axis.before, axis.size)

    cdef inline char *ring_row(self, const Job *job, Py_ssize_t slice_, Py_ssize_t row) noexcept nogil:
        return job.workspace + self.ring_at + (slice_ * self.ring_rows + row % self.ring_rows) * self.line_bytes

    cdef void run_pass(self, const Job *job, int index, bint reads_source, char *out, Py_ssize_t out_step,
                       Py_ssize_t outputs) noexcept nogil:
        """Along the depth or the height, from the job's list of rows to each run of some lines."""
        cdef pd_filter_pass filter = self.axes[index].filter
        cdef Py_ssize_t pixel_bytes = self.line_channels * self.unit, number
        cdef const Run *run
        filter.rows, filter.out_step, filter.outputs = job.rows, out_step, outputs
        if reads_source:
            filter.type, filter.step = self.source.type, self.source.stride[4] // self.line_channels
        for number in range(job.run_count):
            run = &job.runs[number]
            filter.offset = run.column * self.source.stride[4] if reads_source else run.place * pixel_bytes
            filter.out, filter.columns = out + run.place * pixel_bytes, run.pixels * self.line_channels
            self.family.run(&filter)

    cdef void filter_depth(self, const Job *job, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t h = self.source_of(job, 1, row), number, d
        if h < 0:
            return
        for number in range(job.counts[0] + self.axes[0].filter.taps - 1):
            d = self.source_of(job, 0, number)
            job.rows[number] = NULL if d < 0 else element(&job.call.source, job.image, job.channel, d, h, 0)
        self.run_pass(job, 0, True, self.ring_row(job, 0, row), self.ring_rows * self.line_bytes, job.counts[0])

    cdef void filter_height(self, const Job *job, Py_ssize_t slice_, Py_ssize_t line, Py_ssize_t lines) noexcept nogil:
        """Then go on to the result."""
        cdef Py_ssize_t d = job.low[0] + slice_, number, h
        cdef char *result = element(&job.call.result, job.image, job.channel, d, job.low[1] + line, job.low[2])
        cdef char *buffer = job.workspace + self.lines_at
        for number in range(lines + self.axes[1].filter.taps - 1):
            h = self.source_of(job, 1, line + number)
            if h < 0:
                job.rows[number] = NULL
            elif self.ring_rows:
                job.rows[number] = self.ring_row(job, slice_, line + number)
            else:
                job.rows[number] = element(&job.call.source, job.image, job.channel, d, h, 0)
        if self.stores_itself and not self.axes[2].filter.weights:
            self.run_pass(job, 1, not self.ring_rows, result, self.result.stride[3], lines)
            return
        self.run_pass(job, 1, not self.ring_rows, buffer, self.line_bytes, lines)
        self.filter_width(job, buffer, result, lines)

    cdef void filter_width(self, const Job *job, char *buffer, char *result, Py_ssize_t lines) noexcept nogil:
        cdef pd_filter_pass filter = self.axes[2].filter
        cdef Py_ssize_t pixel_bytes = self.line_channels * self.unit, line, tap
        filter.rows, filter.outputs, filter.columns = job.rows, 1, job.counts[2] * self.line_channels
        for tap in range(filter.taps):
            job.rows[tap] = buffer + tap * pixel_bytes
        for line in range(lines):
            self.fill_border(job, buffer + line * self.line_bytes)
        for line in range(lines):
            filter.offset, filter.out = line * self.line_bytes, buffer + line * self.line_bytes
            if filter.weights:
                filter.out = result if self.stores_itself else job.workspace + self.finished_at
                self.family.run(&filter)
            if not self.stores_itself:
                self.kernels.copy(pd_matrix(result, self.result.type, self.result.stride[4], self.result.stride[1]),
                                  pd_matrix(filter.out, self.real, pixel_bytes, self.unit),
                                  job.counts[2], self.line_channels, NULL)
            result += self.result.stride[3]

    cdef inline void fill_border(self, const Job *job, char *line) noexcept nogil:
        if self.unit == sizeof(double):
            repeat_pixels(job, <double *> line, self.line_channels, self.axes[2].filter.constant)
        else:
            repeat_pixels(job, <float *> line, self.line_channels, <float> self.axes[2].filter.constant)


cdef inline void repeat_pixels(const Job *job, cython.floating *line, Py_ssize_t channels,
                               cython.floating constant) noexcept nogil:
    cdef Py_ssize_t channel, number
    cdef Repeat repeat
    for channel in range(channels):
        for number in range(job.repeat_count):
            repeat = job.repeats[number]
            line[repeat.place * channels + channel] = (constant if repeat.origin < 0
                                                       else line[repeat.origin * channels + channel])
