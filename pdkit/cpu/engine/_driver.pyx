"""What the drivers of forward and backward data share: cutting a problem into jobs, and moving data in and out."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memset

from pdkit._native.api cimport PD_BF16, PD_S8, PD_S32, PD_U8, ceil_div, element, pd_matrix, pd_size
from pdkit._native.buffers cimport vector_address
from pdkit._native.entry cimport Argument, Arguments, Leeway, booked, type_of
from pdkit._native.epilogue cimport zeros
from pdkit._native.parallel cimport run_jobs
from pdkit._native.table cimport Kernels
from pdkit.cpu.engine._borders cimport Mode
from pdkit.cpu.engine._staging cimport Border, Span, clipped_span, is_inside, lay_out_patch, stage, window_of

from pdkit.cpu.engine.blocking import is_streamed
from pdkit.primitives.convolution import padding_modes

cdef enum:
    CACHE_LINE = 64
    # Kernels read whole units, so the last pixel's may reach a little past its end.
    WINDOW_SLACK = 64


cdef void run_job(void *context, Py_ssize_t number, int worker, Py_ssize_t previous) noexcept nogil:
    cdef const Call *call = <Call *> context
    cdef Job job
    job.workspace = call.workspaces + worker * (<Driver> call.driver).workspace_bytes
    if previous < 0:
        (<Driver> call.driver).start(call, job.workspace)
    if (<Driver> call.driver).find_job(&job, number, previous):
        (<Driver> call.driver).compute(call, &job)


@cython.auto_pickle(False)
cdef class Driver:
    """The jobs of one problem. A subclass reserves each thread's workspace, and computes one job."""

    def __init__(self, problem, sweep, Kernels kernels, staged_type, blocking):
        cdef int axis
        cdef Py_ssize_t index, longest
        self.kernels, self.epilogue = kernels.build, problem.epilogue
        self.unit, self.lanes, self.staged_type = kernels.unit_size, kernels.lanes, type_of(staged_type)
        self.source_name, self.pre_ops = problem.source_name, problem.pre_ops
        source = self.problem_source = problem.inputs[self.source_name]
        self.source.kernels, self.source.tensor = kernels.reals, tensor_along(source, sweep.axes)
        self.axes = sweep.axes
        self.batch, self.groups = source.shape[0], sweep.groups
        self.in_channels, self.out_channels = sweep.in_channels, sweep.out_channels
        box, self.parts, self.parts_per_job = blocking.box, blocking.parts, blocking.parts_per_job
        self.parts_outermost, self.workers = blocking.parts_outermost, blocking.workers
        self.jobs_per_place, self.places, self.taps = max(self.parts // self.parts_per_job, 1), self.batch, 1

        for axis in range(3):
            phases, longest = sweep.phases[axis], 0
            self.phases[axis] = <Phase *> PyMem_Malloc(len(phases) * sizeof(Phase))
            if not self.phases[axis]:
                raise MemoryError
            for index in range(len(phases)):
                self.phases[axis][index] = phase_of(tuple(phases[index]))
                longest = max(longest, self.phases[axis][index].count)
            self.source.sizes[axis], self.kernel[axis] = sweep.sizes[axis], sweep.kernel[axis]
            self.source_steps[axis] = sweep.steps[axis]
            self.phase_counts[axis], self.box[axis] = len(phases), box[axis]
            self.boxes[axis] = ceil_div(longest, self.box[axis])
            self.places *= self.boxes[axis] * len(phases)
            self.taps *= self.kernel[axis]
        if problem.border is not None:
            self.source.mode = <Mode> <int> padding_modes.PADDING_MODES.index(problem.border.mode)
            for axis in range(3):
                own_axis, self.source_steps[axis] = self.axes[2 + axis], 1
                self.source.borders[axis] = Border(0, 1, 1) if own_axis is None else Border(
                    problem.border.filled[own_axis - 2][0], sweep.steps[axis], source.shape[own_axis])

        result = problem.result
        cdef pd_type stored = type_of(result.dtype)
        self.linear, self.planar_result = self.epilogue.lines_follow_on, result.strides[1] != pd_size(stored)
        if self.epilogue.is_integer:
            self.stores_itself = stored == PD_U8 or stored == PD_S8
        else:
            own = PD_BF16 if kernels.arithmetic == "bf16" else type_of(problem.accumulator_dtype)
            self.stores_itself = stored == own
        self.stores_itself &= <bint> self.epilogue.fits_registers
        self.has_plain_floats = self.kernels == kernels.reals
        self.streams_source, self.streams_result = is_streamed(source), is_streamed(result)
        self.source_shift = -128 if self.source.tensor.type == PD_S8 and self.staged_type == PD_U8 else 0

    def __dealloc__(self):
        for axis in range(3):
            PyMem_Free(self.phases[axis])

    cdef Py_ssize_t reserve(self, nbytes) except -1:
        """Add to each thread's workspace, and return where."""
        cdef Py_ssize_t start = self.workspace_bytes
        self.workspace_bytes = start + (nbytes + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE
        return start

    cdef int reserve_window(self, Py_ssize_t pitch) except -1:
        """Make `window` stage the source, with its pixels `pitch` bytes apart."""
        cdef const Phase *phase
        cdef Py_ssize_t longest, index
        nbytes = <object> pitch
        for axis in range(3):
            longest = 0
            for index in range(self.phase_counts[axis]):
                phase = &self.phases[axis][index]
                longest = max(longest, (self.box[axis] - 1) * phase.stride + (phase.taps - 1) * phase.dilation + 1)
            merged = axis == 2 and self.merged_columns
            nbytes *= longest + self.merged_columns - 1 if merged else min(longest, self.source.sizes[axis])
        self.staged_pitch, self.staged_at = pitch, self.reserve(nbytes + WINDOW_SLACK)
        return 0

    cdef int reserve_padding(self, Py_ssize_t nbytes) except -1:
        """Give each thread a pixel of padding, which stands in for any that lies outside the source."""
        self.padding_at, self.padding_bytes = self.reserve(nbytes + WINDOW_SLACK), nbytes + WINDOW_SLACK
        return 0

    cdef Patch largest_patch(self) noexcept:
        """That of the phase with the most taps along each axis."""
        cdef Patch patch
        cdef Phase phases[3]
        cdef Py_ssize_t axis, index
        for axis in range(3):
            phases[axis] = self.phases[axis][0]
            for index in range(self.phase_counts[axis]):
                if self.phases[axis][index].taps > phases[axis].taps:
                    phases[axis] = self.phases[axis][index]
        lay_out_patch(&patch, phases, self.box)
        return patch

    def book(self, scratchpad, name):
        scratchpad.book(name, (self.workers, self.workspace_bytes or CACHE_LINE))
        self.region = scratchpad.region(name)

    cdef bint find_job(self, Job *job, Py_ssize_t number, Py_ssize_t previous) noexcept nogil:
        """Fill in a job from its number. False if its box is past the end of a short phase."""
        cdef Py_ssize_t part_range, place, previous_place
        cdef int axis
        if self.parts_outermost:
            part_range, place, previous_place = number // self.places, number % self.places, previous % self.places
        else:
            part_range, place = number % self.jobs_per_place, number // self.jobs_per_place
            previous_place = previous // self.jobs_per_place
        job.same_box = previous >= 0 and place == previous_place
        # The last range of parts takes the remainder, so that none is smaller than a kernel can do.
        job.first_part = part_range * self.parts_per_job
        job.end_part = self.parts if part_range == self.jobs_per_place - 1 else job.first_part + self.parts_per_job
        for axis in range(2, -1, -1):
            job.phases[axis] = self.phases[axis][0]
            if self.phase_counts[axis] > 1:
                job.phases[axis] = self.phases[axis][place % self.phase_counts[axis]]
                place //= self.phase_counts[axis]
        for axis in range(2, -1, -1):
            job.low[axis] = 0
            if self.boxes[axis] > 1:
                job.low[axis] = place % self.boxes[axis] * self.box[axis]
                place //= self.boxes[axis]
            job.counts[axis] = min(self.box[axis], job.phases[axis].count - job.low[axis])
        job.image = place
        return min(job.counts[0], job.counts[1], job.counts[2]) > 0

    cdef pd_tensor window(self, const Call *call, const Job *job, Py_ssize_t channel,
                          Py_ssize_t channels) noexcept nogil:
        """The source as kernels want it, valid for what the job reads of these channels, with image and channel 0."""
        cdef pd_tensor view = call.source.tensor
        cdef Span spans[3]
        cdef int axis
        if not call.stages_source:
            view.data = element(&view, job.image, channel, 0, 0, 0)
            return view
        for axis in range(3):
            spans[axis] = clipped_span(&job.phases[axis], job.low[axis], job.counts[axis], self.source.sizes[axis])
        if self.merged_columns:
            spans[2] = Span(source_position(job, 2, 0, 0), 1,
                            (job.counts[2] - 1) * job.phases[2].stride + self.merged_columns)
        view = window_of(job.workspace + self.staged_at, self.staged_type, self.staged_pitch, spans)
        if not (job.same_box and self.groups == 1):
            # The idle half of a bfloat16 pair meets a zero weight, and must not be NaN.
            if not is_inside(&call.source, spans) or (self.staged_type == PD_BF16 and channels % 2):
                memset(view.data, call.padding_byte, spans[0].count * view.stride[2])
            stage(&call.source, &view, job.image, channel, channels, spans)
        view.data = element(&view, 0, 0, -spans[0].first, -spans[1].first, -spans[2].first)
        return view

    cdef char *result_at(self, const Call *call, const Job *job, Py_ssize_t channel, Py_ssize_t d, Py_ssize_t h,
                         Py_ssize_t w) noexcept nogil:
        return element(&call.epilogue.dst, job.image, channel, result_position(job, 0, d), result_position(job, 1, h),
                       result_position(job, 2, w))

    cdef void deliver(self, const Call *call, const Job *job, pd_block block, Py_ssize_t first_pixel,
                      bint finished) noexcept nogil:
        """Store a block of the box's pixels, counted line by line. It holds sums, or `finished` values to copy."""
        cdef const pd_tensor *dst = &call.epilogue.dst
        cdef Py_ssize_t pixel = first_pixel, end = first_pixel + block.pixels, line, column
        cdef Py_ssize_t height = job.counts[1], width = job.counts[2], size = pd_size(dst.type)
        block.at[0], block.pixel_step = job.image, job.phases[2].dst_step
        cdef bint lines_follow_on = (self.linear and width == job.phases[2].count
                                     and block.pixel_step == job.phases[1].dst_step == 1)
        while pixel < end:
            line, column = pixel // width, pixel % width
            block.at[2], block.at[3] = result_position(job, 0, line // height), result_position(job, 1, line % height)
            block.at[4] = result_position(job, 2, column)
            block.pixels = min(end - pixel, (height - line % height if lines_follow_on else 1) * width - column)
            if finished:
                self.source.kernels.copy(
                    pd_matrix(element(dst, job.image, block.at[1], block.at[2], block.at[3], block.at[4]), dst.type,
                              dst.stride[4] * block.pixel_step, dst.stride[1]),
                    pd_matrix(<char *> block.sums, dst.type, block.row_step, size), block.pixels, block.channels, NULL)
            else:
                self.source.kernels.finish(&call.epilogue, &block)
            block.sums += block.pixels * (self.unit if block.planar else block.row_step)
            pixel += block.pixels

    cdef void deliver_planes(self, const Call *call, const Job *job, pd_block block,
                             Py_ssize_t line_step) noexcept nogil:
        """Store a box's sums, which have a plane for each channel. Their lines lie `line_step` pixels apart."""
        cdef Py_ssize_t height = job.counts[1], width = job.counts[2], h
        block.planar = True
        if line_step == width:
            block.pixels = height * width
            self.deliver(call, job, block, 0, False)
            return
        for h in range(height):
            self.deliver(call, job, block, h * width, False)
            block.sums += line_step * self.unit

    cdef void start(self, const Call *call, char *workspace) noexcept nogil:
        """Before a thread's first job."""
        memset(workspace + self.padding_at, call.padding_byte, self.padding_bytes)

    cdef void compute(self, const Call *call, const Job *job) noexcept nogil:
        pass


@cython.final
@cython.auto_pickle(False)
cdef class DriverEntry(Entry):
    """A driver with its packed weights. Of two fused drivers, one only `reads` and the other only `stores`."""

    def __init__(self, Driver driver not None, Arguments arguments not None, constants, weights, int first_operand=0,
                 bint reads=True, bint stores=True):
        cdef tuple axes = driver.axes
        cdef Argument source
        cdef int axis
        self.driver, self.source, self.source_slot, self.kept = driver, driver.source, -1, [weights]
        self.stages_source, self.workspaces = driver.stages_source, arguments.booking(driver.region)
        self.weights = <char *> vector_address(weights, driver.weights_bytes, 1)
        if reads:
            source = arguments.read(driver.source_name, driver.problem_source, Leeway.CHANNEL_SLICES)
            self.source_slot, self.source.tensor = source.slot, source.tensor(axes)
            self.stages_source |= driver.merged_columns and source.strides != driver.problem_source.strides
        for axis in range(3):
            self.source.tensor.stride[2 + axis] *= driver.source_steps[axis]
        if driver.pre_ops is not None:
            self.pre_ops = BoundEpilogue(driver.pre_ops, arguments, constants, axes, first_operand, False)
            first_operand += len(self.pre_ops.tensors)
        self.epilogue = BoundEpilogue(driver.epilogue, arguments, constants, axes, first_operand, stores)
        self.bind_zero_points(constants.zero_points.get("src") if driver.epilogue.is_integer else None)

    cdef int bind_zero_points(self, zero_points) except -1:
        cdef Driver driver = self.driver
        cdef bint per_channel = zero_points is not None and len(zero_points) != 1
        cdef Py_ssize_t count = driver.groups * driver.in_channels if per_channel else 1
        self.zero_points = zeros()
        if zero_points is not None:
            self.zero_points = pd_channels(vector_address(zero_points, count, sizeof(int)), per_channel)
            self.kept.append(zero_points)
            if driver.staged_type != PD_U8:  # a wider type has room for the difference
                self.source.shift = pd_matrix(<char *> self.zero_points.values, PD_S32, 0, sizeof(int) * per_channel)
        if driver.staged_type == PD_U8:
            self.padding_byte = (<const int *> self.zero_points.values)[0] - driver.source_shift
        if driver.source_shift:
            self.source.shift = pd_matrix(<char *> &driver.source_shift, PD_S32, 0, 0)
        return 0

    cdef void load(self, Call *call, char **addresses, char *scratch) noexcept:
        call.driver, call.source, call.stages_source = <void *> self.driver, self.source, self.stages_source
        call.weights, call.workspaces = self.weights, booked(self.workspaces, scratch)
        call.zero_points, call.padding_byte = self.zero_points, self.padding_byte
        if self.source_slot >= 0:
            call.source.tensor.data = addresses[self.source_slot]
        self.epilogue.load(&call.epilogue, addresses)

    cdef int run(self, char **addresses, char *scratch) except -1:
        cdef Call call
        cdef pd_epilogue pre_ops
        self.load(&call, addresses, scratch)
        if self.pre_ops is not None:
            self.pre_ops.load(&pre_ops, addresses)
            call.source.pre_ops = &pre_ops
        return run_jobs(run_job, &call, self.driver.places * self.driver.jobs_per_place, self.driver.workers)


cdef inline Py_ssize_t result_position(const Job *job, int axis, Py_ssize_t output) noexcept nogil:
    return job.phases[axis].dst_origin + (job.low[axis] + output) * job.phases[axis].dst_step
