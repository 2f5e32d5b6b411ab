"""What the drivers of the weight gradient share.

The weights are cut into blocks, and the pixels into a fixed number of splits; a job sums one split for one block.
A block's sums are [panel][row][lane], where lanes are output channels, and rows are (input channel, tap) and then
the bias. Splits are added in order at the end, so the result does not depend on which thread ran what.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memset

from pdkit._native.api cimport ceil_div, element, pd_size, pd_tap, pd_tile, round_up
from pdkit._native.entry cimport Argument, Arguments, Booking, Entry, Leeway, booked, type_of
from pdkit._native.parallel cimport run_jobs
from pdkit._native.table cimport Kernels
from pdkit.cpu.engine._driver cimport phase_of, tensor_along
from pdkit.cpu.engine._staging cimport Span, stage

from pdkit.cpu.engine.blocking import sum_block

cdef enum:
    # A kernel adds to a sum in memory after this many pixels, if not more.
    PIXELS_PER_ADDITION = 8


cdef void sum_split(void *context, Py_ssize_t job, int worker, Py_ssize_t previous) noexcept nogil:
    (<GradientDriver> (<Call *> context).driver).sum_split(<Call *> context, job, worker, previous)


cdef void add_splits(void *context, Py_ssize_t job, int worker, Py_ssize_t previous) noexcept nogil:
    (<GradientDriver> (<Call *> context).driver).add_splits(<Call *> context, job, worker)


@cython.auto_pickle(False)
cdef class GradientDriver:
    """A subclass adds one box of pixels to one block."""

    def __init__(self, problem, sweep, Kernels kernels, plan, splits, rounds, workers, rows_per_input=None):
        self.kernels, self.unit, self.lanes = kernels.build, kernels.unit_size, kernels.lanes
        self.descs = {**problem.inputs, **problem.outputs}
        self.src.kernels = self.diff.kernels = kernels.build
        self.axes, self.src.tensor = sweep.axes, tensor_along(problem.src, sweep.axes)
        self.diff.tensor = tensor_along(problem.diff_dst, sweep.axes)
        self.groups, self.in_channels, self.out_channels = problem.groups, sweep.in_channels, sweep.out_channels
        self.real, self.taps = type_of(problem.accumulator_dtype), 1
        self.images = self.box_count = problem.src.shape[0]
        if self.unit == sizeof(float):
            (<float *> &self.one)[0] = 1
        else:
            self.one = 1
        for axis in range(3):
            self.phases[axis], self.box[axis] = phase_of(tuple(sweep.phases[axis][0])), plan.box[axis]
            self.src.sizes[axis], self.diff.sizes[axis] = sweep.sizes[axis], self.phases[axis].count
            self.src_steps[axis] = sweep.steps[axis]
            self.src.tensor.stride[2 + axis] *= self.src_steps[axis]
            self.boxes[axis] = ceil_div(self.phases[axis].count, self.box[axis])
            self.box_count *= self.boxes[axis]
            self.taps *= self.phases[axis].taps
        self.box_pixels = self.box[1] * self.box[2]
        additions = ceil_div(self.box_pixels, PIXELS_PER_ADDITION)
        self.boxes_at_a_time = max(sum_block(self.box_count * additions) // additions, 1)

        self.span, self.block_channels = plan.span, plan.channels
        self.block_inputs, self.vectors = plan.inputs, plan.vectors
        self.splits, self.rounds, self.workers = splits, rounds, workers
        self.channel_blocks = ceil_div(self.span, self.block_channels)
        self.input_blocks = ceil_div(self.in_channels, self.block_inputs)
        self.blocks = self.groups * self.out_channels // self.span * self.channel_blocks * self.input_blocks
        self.row_bytes = self.vectors * self.lanes * self.unit
        self.panel_bytes = (self.block_inputs * (rows_per_input or self.taps) + 1) * self.row_bytes
        self.block_bytes = round_up(ceil_div(self.block_channels, self.vectors * self.lanes) * self.panel_bytes,
                                    self.kernels.max_vectors * self.lanes * self.unit)
        self.own_sums_at = self.reserve(self.block_bytes)

    cdef Py_ssize_t reserve(self, nbytes) except -1:
        cdef Py_ssize_t start = self.workspace_bytes
        self.workspace_bytes = start + (nbytes | 63) + 1
        return start

    def book(self, scratchpad, most_splits, most_workers, prefix=""):
        """Book for the most that any batch would need, so that the size does not depend on it."""
        workspaces, sums = prefix + "workspaces", prefix + "partial_sums"
        scratchpad.book(workspaces, (most_workers, self.workspace_bytes))
        scratchpad.book(sums, (most_splits, self.blocks, self.block_bytes))
        self.workspace_region, self.sums_region = scratchpad.region(workspaces), scratchpad.region(sums)
        self.workers = min(self.workers, most_workers)

    cdef Block find_block(self, const Call *call, Py_ssize_t index) noexcept nogil:
        cdef Block block
        cdef Py_ssize_t rest = index // self.input_blocks, within = rest % self.channel_blocks * self.block_channels
        block.channel = rest // self.channel_blocks * self.span + within
        block.channels = min(self.block_channels, self.span - within)
        block.input = index % self.input_blocks * self.block_inputs
        block.inputs = min(self.block_inputs, self.in_channels - block.input)
        block.sums, block.workspace = call.partial_sums + index * self.block_bytes, NULL
        return block

    cdef void sum_split(self, const Call *call, Py_ssize_t job, int worker, Py_ssize_t previous) noexcept nogil:
        cdef Block block = self.find_block(call, job % self.blocks)
        cdef Py_ssize_t split = job // self.blocks, shares = self.splits * self.rounds
        cdef Py_ssize_t share = split * self.rounds + call.round
        cdef Py_ssize_t first = self.box_count * share // shares, end = self.box_count * (share + 1) // shares
        cdef bint is_long = end - first > self.boxes_at_a_time
        cdef Block some
        block.workspace = call.workspaces + worker * self.workspace_bytes
        block.sums += split * self.blocks * self.block_bytes
        if shares == 1 and not is_long:  # nothing outlives the job, so reuse memory that is in cache
            block.sums = block.workspace + self.own_sums_at
        if previous < 0 and self.span % self.lanes:
            # Idle lanes multiply whatever lies in the workspace, and subnormal leftovers would slow them many times.
            memset(block.workspace + self.block_bytes, 0, self.workspace_bytes - self.block_bytes)
        if call.round == 0:
            memset(block.sums, 0, self.block_bytes)
        if is_long:
            some = block
            some.sums = block.workspace + self.own_sums_at
            while first < end:
                memset(some.sums, 0, self.block_bytes)
                self.add_boxes(call, &some, first, min(first + self.boxes_at_a_time, end))
                self.add_blocks(block.sums, some.sums, 1, True)
                first += self.boxes_at_a_time
        else:
            self.add_boxes(call, &block, first, end)
        if shares == 1:
            self.write(call, &block)

    cdef void add_boxes(self, const Call *call, const Block *block, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        cdef Py_ssize_t index, rest, axis
        cdef Box box
        for index in range(first, end):
            rest = index
            for axis in range(2, -1, -1):
                box.low[axis] = rest % self.boxes[axis] * self.box[axis]
                box.counts[axis] = min(self.box[axis], self.phases[axis].count - box.low[axis])
                rest //= self.boxes[axis]
            box.image = rest
            self.add_box(call, block, &box)

    cdef void add_splits(self, const Call *call, Py_ssize_t index, int worker) noexcept nogil:
        cdef Block block = self.find_block(call, index)
        block.workspace = call.workspaces + worker * self.workspace_bytes
        self.add_blocks(block.sums, block.sums, self.splits, False)
        self.write(call, &block)

    cdef void add_blocks(self, char *sums, const char *blocks, Py_ssize_t count, bint accumulate) noexcept nogil:
        """The sum of one block's sums in `count` splits."""
        self.add_rows(sums, blocks, self.kernels.max_vectors, count, self.blocks * self.block_bytes,
                      self.block_bytes // (self.kernels.max_vectors * self.lanes * self.unit), accumulate)

    cdef void add_rows(self, char *sums, const char *rows, Py_ssize_t vectors, Py_ssize_t count, Py_ssize_t step,
                       Py_ssize_t repeats, bint accumulate) noexcept nogil:
        """The sum of `count` rows, as a tile product with ones. Each repeat moves that many vectors on."""
        cdef pd_tap tap
        cdef pd_tile tile
        memset(&tile, 0, sizeof(tile))
        tap.b, tap.a[0] = 0, <const char *> &self.one
        tile.taps, tile.tap_count, tile.depth, tile.repeats, tile.accumulate = &tap, 1, count, repeats, accumulate
        tile.b, tile.prefetch, tile.b_step, tile.sums = rows, rows, step, sums
        tile.b_advance = tile.sums_advance = vectors * self.lanes * self.unit
        self.kernels.tile[vectors][1](&tile)

    cdef void write(self, const Call *call, const Block *block) noexcept nogil:
        cdef Py_ssize_t width = self.vectors * self.lanes, panel, channel, channels
        cdef pd_matrix to, sums = pd_matrix(NULL, self.real, self.row_bytes, self.unit)
        for panel in range(ceil_div(block.channels, width)):
            channel, channels = block.channel + panel * width, min(width, block.channels - panel * width)
            sums.data, to = block.sums + panel * self.panel_bytes, call.weights
            to.data += channel * to.column_step + block.input * self.taps * to.row_step
            self.write_taps(call, block, to, sums.data, channels)
            if call.bias.data and block.input == 0:
                sums.data, to = sums.data + self.panel_bytes - self.row_bytes, call.bias
                to.data += channel * to.column_step
                self.kernels.copy(to, sums, 1, channels, NULL)

    cdef void write_taps(self, const Call *call, const Block *block, pd_matrix to, char *sums,
                         Py_ssize_t channels) noexcept nogil:
        """From one panel."""
        self.kernels.copy(to, pd_matrix(sums, self.real, self.row_bytes, self.unit), block.inputs * self.taps, channels,
                          NULL)

    cdef bint is_readable(self, const Source *source) noexcept nogil:
        """Whether a kernel that wants channels in its lanes can read this where it lies."""
        return source.tensor.type == self.real and source.tensor.stride[1] == self.unit

    cdef pd_tensor diff_in_place(self, const Call *call, const Box *box, Py_ssize_t channel) noexcept nogil:
        cdef pd_tensor view = call.diff.tensor
        view.data = element(&view, box.image, channel, box.low[0], box.low[1], box.low[2])
        return view

    cdef pd_tensor stage_diff(self, const Call *call, const Block *block, const Box *box, Py_ssize_t channel,
                              Py_ssize_t channels, Py_ssize_t channel_step, Py_ssize_t pixel_step) noexcept nogil:
        cdef pd_tensor to
        cdef Span spans[3]
        cdef int axis
        for axis in range(3):
            spans[axis] = Span(box.low[axis], 1, box.counts[axis])
        to.data, to.type = block.workspace + self.diff_at, self.real
        to.stride[1], to.stride[4] = channel_step, pixel_step
        to.stride[0], to.stride[2], to.stride[3] = 0, 0, box.counts[2] * pixel_step
        stage(&call.diff, &to, box.image, channel, channels, spans)
        return to

    cdef void add_box(self, const Call *call, const Block *block, const Box *box) noexcept nogil:
        pass


cdef pd_matrix by_output_channel(Argument gradient) except *:
    """The gradient of the weights or the bias, with a column for each output channel."""
    return pd_matrix(NULL, gradient.type, pd_size(gradient.type), gradient.strides[0])


@cython.final
@cython.auto_pickle(False)
cdef class GradientEntry(Entry):
    cdef GradientDriver driver
    cdef GradientEntry fallback
    cdef Call template
    cdef Argument src, diff_dst, diff_weights, diff_bias
    cdef Booking workspaces, partial_sums

    def __init__(self, GradientDriver driver not None, Arguments arguments not None, GradientEntry fallback=None):
        cdef Call *call = &self.template
        cdef int axis
        descs, axes = driver.descs, driver.axes
        self.driver, self.fallback = driver, fallback
        self.src = arguments.read("src", descs["src"], Leeway.CHANNEL_SLICES)
        self.diff_dst = arguments.read("diff_dst", descs["diff_dst"], Leeway.CHANNEL_SLICES)
        self.diff_weights = arguments.write("diff_weights", descs["diff_weights"])
        self.workspaces = arguments.booking(driver.workspace_region)
        self.partial_sums = arguments.booking(driver.sums_region)
        call.driver, call.src, call.diff = <void *> driver, driver.src, driver.diff
        call.src.tensor, call.diff.tensor = self.src.tensor(axes), self.diff_dst.tensor(axes)
        for axis in range(3):
            call.src.tensor.stride[2 + axis] *= driver.src_steps[axis]
        call.weights = by_output_channel(self.diff_weights)
        if "diff_bias" in descs:
            self.diff_bias = arguments.write("diff_bias", descs["diff_bias"])
            call.bias = by_output_channel(self.diff_bias)

    cdef int run(self, char **addresses, char *scratch) except -1:
        cdef GradientDriver driver = self.driver
        cdef Call call = self.template
        cdef bint is_unsafe = False
        call.is_unsafe = &is_unsafe
        call.src.tensor.data, call.diff.tensor.data = addresses[self.src.slot], addresses[self.diff_dst.slot]
        call.weights.data = addresses[self.diff_weights.slot]
        if self.diff_bias is not None:
            call.bias.data = addresses[self.diff_bias.slot]
        call.workspaces, call.partial_sums = booked(self.workspaces, scratch), booked(self.partial_sums, scratch)
        for index in range(driver.rounds):
            call.round = index
            run_jobs(sum_split, &call, driver.splits * driver.blocks, driver.workers)
            PyErr_CheckSignals()  # run_jobs looks only while it has jobs left
        if driver.splits * driver.rounds > 1:
            run_jobs(add_splits, &call, driver.blocks, driver.workers)
        return self.fallback.run(addresses, scratch) if is_unsafe else 0
