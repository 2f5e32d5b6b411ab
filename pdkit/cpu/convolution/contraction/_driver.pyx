"""The driver of a contraction. A job is a block of the result, which it sums in cache and then finishes."""

cimport cython
from libc.string cimport memset

from pdkit._native.api cimport (
    PD_F32, PD_F64, ceil_div, pd_block, pd_epilogue, pd_kernels, pd_matrix, pd_type, round_up
)
from pdkit._native.buffers cimport vector_address
from pdkit._native.entry cimport Argument, Arguments, Booking, Entry, Leeway, booked
from pdkit._native.epilogue cimport BoundEpilogue
from pdkit._native.parallel cimport run_jobs
from pdkit._native.table cimport Kernels
from pdkit.cpu.convolution.contraction._pairs cimport (
    SHORTEST_RUN, Pairing, find_runs, list_pairs, pd_contraction, pd_contraction_kernels, pd_pairs, pd_side
)
from pdkit.cpu.convolution.contraction._sides cimport Side
from pdkit.cpu.convolution.contraction._terms cimport DEPTH, FIRST, GROUP, POSITION, SECOND, Terms
from pdkit.cpu.engine._driver cimport block_of
from pdkit.cpu.engine._tiling cimport CACHE_LINE

import math

from pdkit.cpu.engine.blocking import sum_block

cdef enum:
    # A block's axes are GROUP, FIRST, SECOND, and then the three spatial ones.
    SPATIAL = 3
    AXES = 6

cdef float[16] FLOAT_ONES = [1] * 16
cdef double[8] DOUBLE_ONES = [1] * 8


cdef struct Call:
    void *driver
    const char *data[2]
    Py_ssize_t steps[2][5]
    char *workspaces
    pd_matrix diff_bias
    pd_epilogue epilogue

cdef struct Job:
    Py_ssize_t low[AXES]
    Py_ssize_t counts[AXES]
    char *sums

# The start of a workspace: the first result that each axis's list was last made for, and its length.
cdef struct Listed:
    Py_ssize_t low[3]
    Py_ssize_t lengths[3]


cdef void run_job(void *context, Py_ssize_t number, int worker, Py_ssize_t previous) noexcept nogil:
    (<ContractionDriver> (<Call *> context).driver).compute(<Call *> context, number, worker, previous)


@cython.final
@cython.auto_pickle(False)
cdef class ContractionDriver:
    """`layout` is a `Layout`, and `order` has the axes of `Terms.loop_lengths` from the outermost loop inwards."""

    cdef const pd_kernels *reals
    cdef const pd_kernels *finishing
    cdef const pd_contraction_kernels *kernels
    cdef Terms terms
    cdef Pairing pairings[3]
    cdef Py_ssize_t sizes[AXES]
    cdef Py_ssize_t blocks[AXES]
    cdef Py_ssize_t sums_steps[AXES]
    # The positions of each side from one index of a spatial axis to the next.
    cdef Py_ssize_t position_steps[3][2]
    cdef int loop_of[4]
    cdef int lanes_role, workers
    cdef bint first_is_line, planar, lines_follow_on, is_integer
    cdef Py_ssize_t lanes, unit, jobs, bias_jobs, sum_block, sums_bytes, runs_at, sums_at, integers_at
    cdef Py_ssize_t lists_at[3]
    cdef readonly Py_ssize_t workspace_bytes

    def __init__(self, Terms terms not None, Kernels reals not None, Kernels finishing not None, epilogue, layout,
                 order):
        cdef int axis
        self.terms, self.reals, self.finishing = terms, reals.build, finishing.reals
        self.kernels = <const pd_contraction_kernels *> reals.family("contraction")
        self.lanes, self.unit = reals.lanes, reals.unit_size
        self.sum_block = sum_block(math.prod(terms.loop_lengths))
        self.lanes_role, self.workers = layout.lanes, layout.workers
        self.first_is_line, self.planar = layout.first_is_line, layout.planar
        self.lines_follow_on, self.is_integer = epilogue.lines_follow_on, epilogue.is_integer
        self.sizes, self.blocks, self.sums_steps = terms.result_sizes, layout.blocks, layout.sums_steps
        self.loop_of = [order.index(axis) for axis in range(4)]
        self.jobs = 1
        for axis in range(AXES):
            self.jobs *= ceil_div(self.sizes[axis], self.blocks[axis])
        self.bias_jobs = ceil_div(self.sizes[0], self.blocks[0]) * ceil_div(self.sizes[2], self.blocks[2])

        self.workspace_bytes = sizeof(Listed)
        for axis in range(2, -1, -1):
            self.pair_axis(axis)
            self.lists_at[axis] = self.workspace_bytes
            self.workspace_bytes += self.blocks[SPATIAL + axis] * sizeof(pd_pairs)
        self.runs_at = self.workspace_bytes
        self.workspace_bytes += self.blocks[SPATIAL + terms.run_axis] * sizeof(Py_ssize_t)
        self.sums_at, self.sums_bytes = round_up(self.workspace_bytes, CACHE_LINE), layout.sums_bytes
        self.integers_at = self.sums_at + round_up(self.sums_bytes, CACHE_LINE)
        self.workspace_bytes = self.integers_at + round_up(self.sums_bytes // 2 * self.is_integer, CACHE_LINE)

    cdef int pair_axis(self, int axis) except -1:
        cdef Pairing *pairing = &self.pairings[axis]
        cdef int side
        pairing.axis = self.terms.axes[axis]
        pairing.steps[:] = [pairing.axis.dilation, 1]
        if pairing.axis.transposed:
            pairing.common = math.gcd(pairing.axis.stride, pairing.axis.dilation)
            pairing.steps[:] = [-pairing.axis.dilation // pairing.common, pairing.axis.stride // pairing.common]
            pairing.inverse = pow(<object> -pairing.steps[0], -1, <object> pairing.steps[1])
        for side in range(2):
            self.position_steps[axis][side] = 1
            if axis < 2:
                self.position_steps[axis][side] = self.position_steps[axis + 1][side]
                self.position_steps[axis][side] *= self.terms.axes[axis + 1].sizes[side]
        return 0

    cdef void compute(self, const Call *call, Py_ssize_t number, int worker, Py_ssize_t previous) noexcept nogil:
        """The jobs after the last block sum diff_dst alone, for the gradient of the bias."""
        cdef char *workspace = call.workspaces + worker * self.workspace_bytes
        cdef bint is_bias = number >= self.jobs
        cdef Job job
        cdef pd_contraction product
        self.find_job(&job, number - self.jobs * is_bias, is_bias)
        job.sums = workspace + self.sums_at
        if previous < 0:
            memset(workspace, -1, sizeof(Listed))
        self.describe(call, &job, &product)
        if is_bias:
            self.sum_bias(call, &job, &product)
            return
        if not self.list_positions(call, &job, workspace, &product) or (self.is_integer and previous < 0):
            memset(job.sums, 0, self.sums_bytes)
        if product.lengths[0] and product.lengths[1] and product.lengths[2]:
            self.multiply_by_runs(call, &job, &product, <Py_ssize_t *> (workspace + self.runs_at))
        self.deliver(call, &job, workspace)

    cdef inline void find_job(self, Job *job, Py_ssize_t number, bint is_bias) noexcept nogil:
        cdef Py_ssize_t count
        cdef int index, axis
        for index in range(AXES - 1, -1, -1):
            # Neighbouring jobs share their lists or, in a gradient, the long stretch of data that they read.
            axis = index if self.terms.is_gradient else (index + SPATIAL) % AXES
            job.low[axis], job.counts[axis] = 0, 1
            if not is_bias or axis == GROUP or axis == SECOND:
                count = ceil_div(self.sizes[axis], self.blocks[axis])
                job.low[axis], number = number % count * self.blocks[axis], number // count
                job.counts[axis] = min(self.blocks[axis], self.sizes[axis] - job.low[axis])

    cdef inline void describe(self, const Call *call, const Job *job, pd_contraction *product) noexcept nogil:
        """All but the lists, for the job's first group."""
        cdef int role = self.lanes_role, index, own, axis
        cdef const Py_ssize_t *steps
        cdef Py_ssize_t step
        cdef pd_side *side
        product.sums, product.block, product.adds_lanes = job.sums, self.sum_block, role == DEPTH
        product.depth = ceil_div(self.terms.sizes[<int> DEPTH], self.lanes if role == DEPTH else 1)
        product.lanes, product.lane_step = self.lanes, 0
        if role < DEPTH:
            product.lanes, product.lane_step = min(self.lanes, self.sizes[role]), self.sums_steps[role]
        for index in range(2):
            side, own = &product.sides[index], <int> FIRST + index
            steps = call.steps[index]
            side.data = call.data[index] + job.low[0] * steps[0] + job.low[own] * steps[own]
            side.is_vector = role == GROUP or role == DEPTH or role == own
            side.count, side.step, side.sums_step = job.counts[own], steps[own], self.sums_steps[own]
            if role == own:
                side.count = ceil_div(side.count, self.lanes)
                side.step, side.sums_step = side.step * self.lanes, side.sums_step * self.lanes
            side.loop_steps[self.loop_of[3]] = steps[<int> DEPTH] * (self.lanes if role == DEPTH else 1)
            for axis in range(3):
                product.loop_of[axis] = self.loop_of[axis]
                step = self.pairings[axis].steps[index] * self.byte_step(call, axis, index)
                side.loop_steps[self.loop_of[axis]] = step

    cdef inline Py_ssize_t byte_step(self, const Call *call, int axis, int side) noexcept nogil:
        return self.position_steps[axis][side] * call.steps[side][<int> POSITION]

    cdef inline bint list_positions(self, const Call *call, const Job *job, char *workspace,
                                    pd_contraction *product) noexcept nogil:
        """Make the lists that this thread's last job did not leave. Returns whether every position has a pair."""
        cdef Listed *listed = <Listed *> workspace
        cdef pd_pairs *entries
        cdef Py_ssize_t *counts = <Py_ssize_t *> job.counts + SPATIAL
        cdef Py_ssize_t byte_steps[2]
        cdef bint is_complete = True
        cdef int axis
        for axis in range(3):
            entries = <pd_pairs *> (workspace + self.lists_at[axis])
            if listed.low[axis] != job.low[SPATIAL + axis]:
                byte_steps[:] = [self.byte_step(call, axis, 0), self.byte_step(call, axis, 1)]
                listed.low[axis] = job.low[SPATIAL + axis]
                listed.lengths[axis] = list_pairs(entries, &self.pairings[axis], listed.low[axis], counts[axis],
                                                  byte_steps, self.sums_steps[SPATIAL + axis])
                if axis == self.terms.run_axis:
                    find_runs(<Py_ssize_t *> (workspace + self.runs_at), entries, listed.lengths[axis])
            product.lists[axis], product.lengths[axis] = entries, listed.lengths[axis]
            is_complete &= listed.lengths[axis] == counts[axis]
        return is_complete

    cdef void multiply_by_runs(self, const Call *call, const Job *job, const pd_contraction *product,
                               const Py_ssize_t *runs) noexcept nogil:
        """Take each run by itself if that makes larger tiles, and the entries between them as they are."""
        cdef int axis = self.terms.run_axis, moving
        cdef const pd_pairs *entries = product.lists[axis]
        cdef Py_ssize_t length = product.lengths[axis], first = 0, index = 0, run, items
        cdef pd_contraction part = product[0]
        while index < length:
            run = runs[index]
            if run >= SHORTEST_RUN:
                moving = entries[index + 1].offsets[0] == entries[index].offsets[0]
                items = product.sides[moving].count
                if items < SHORTEST_RUN or (self.lanes_role == POSITION and run >= self.lanes):
                    part.lists[axis], part.lengths[axis] = entries + first, index - first
                    if index > first:
                        self.contract(call, job, part)
                    self.multiply_run(call, job, part, entries + index, run, moving)
                    first = index + run
            index += run
        part.lists[axis], part.lengths[axis] = entries + first, length - first
        if length > first:
            self.contract(call, job, part)

    cdef void multiply_run(self, const Call *call, const Job *job, pd_contraction product, const pd_pairs *entries,
                           Py_ssize_t run, int moving) noexcept nogil:
        """The run's positions are the items of the side that moves. The other acts as the kernel, whichever it is."""
        cdef int axis = self.terms.run_axis
        cdef pd_side *side = &product.sides[moving]
        cdef pd_side own = side[0]
        cdef Py_ssize_t step = entries[1].offsets[moving] - entries[0].offsets[moving], width = 1, item
        cdef Py_ssize_t sums_step = entries[1].sums_offset - entries[0].sums_offset, direction = 1 if step > 0 else -1
        cdef char *sums = product.sums
        if direction < 0:
            entries, step, sums_step = entries + run - 1, -step, -sums_step
        if self.lanes_role == POSITION and step == self.unit and run >= self.lanes:
            side.is_vector, width, product.lane_step = True, self.lanes, sums_step
        side.step, side.sums_step, product.lengths[axis] = width * step, width * sums_step, 1
        # From the last, since its spare lanes fall on the next group's first item.
        for item in range(own.count - 1, -1, -1):
            side.data, product.sums = own.data + item * own.step, sums + item * own.sums_step
            product.lists[axis], side.count = entries, run // width
            self.contract(call, job, product)
            if run % width:  # a last vector overlaps the one before
                product.lists[axis], side.count = entries + direction * (run - width), 1
                self.contract(call, job, product)

    cdef inline void contract(self, const Call *call, const Job *job, pd_contraction product) noexcept nogil:
        """Run the kernel for each group, or vector of groups."""
        cdef Py_ssize_t groups = self.lanes if self.lanes_role == GROUP else 1, _
        for _ in range(ceil_div(job.counts[0], groups)):
            self.kernels.contract(&product)
            product.sums += groups * self.sums_steps[0]
            product.sides[0].data += groups * call.steps[0][0]
            product.sides[1].data += groups * call.steps[1][0]

    cdef void sum_bias(self, const Call *call, const Job *job, pd_contraction *product) noexcept nogil:
        """One position that pairs all of diff_dst with ones."""
        cdef Call with_ones
        cdef pd_pairs entries[3]
        cdef pd_matrix to = call.diff_bias
        cdef pd_type real = PD_F32 if self.unit == sizeof(float) else PD_F64
        cdef int axis
        with_ones.steps[0][0], with_ones.steps[1][0] = 0, call.steps[1][0]
        memset(entries, 0, sizeof(entries))
        memset(product.sides[0].loop_steps, 0, sizeof(product.sides[0].loop_steps))
        product.sides[0].data = <char *> FLOAT_ONES if real == PD_F32 else <char *> DOUBLE_ONES
        for axis in range(3):
            entries[axis].count = self.pairings[axis].axis.sizes[1]
            product.lists[axis], product.lengths[axis] = &entries[axis], 1
        self.contract(&with_ones, job, product[0])
        to.data += (job.low[0] * self.sizes[2] + job.low[2]) * to.column_step
        cdef pd_matrix sums = pd_matrix(job.sums, real, 0, self.sums_steps[2])
        self.reals.copy(to, sums, 1, job.counts[0] * job.counts[2], NULL)

    cdef void deliver(self, const Call *call, const Job *job, char *workspace) noexcept nogil:
        """Send the sums through the epilogue, in lines that run along the positions or else along `first`."""
        cdef const char *sums = job.sums
        cdef Py_ssize_t shrink = 1, index, first, position, line
        if self.is_integer:  # they were summed exactly, as doubles
            sums, shrink = workspace + self.integers_at, sizeof(double) // sizeof(int)
            for index in range(self.sums_bytes // <Py_ssize_t> sizeof(double)):
                (<int *> sums)[index] = <int> <long long> (<double *> job.sums)[index]
        cdef Py_ssize_t first_step = self.sums_steps[1] // shrink, position_step = self.sums_steps[5] // shrink
        cdef Py_ssize_t height = self.sizes[4], width = self.sizes[5]
        cdef Py_ssize_t start = (job.low[3] * height + job.low[4]) * width + job.low[5]
        cdef Py_ssize_t positions = job.counts[3] * job.counts[4] * job.counts[5]
        cdef Py_ssize_t channel = job.low[0] * self.sizes[2] + job.low[2], channels = job.counts[0] * job.counts[2]
        cdef Py_ssize_t pixel_step = first_step if self.first_is_line else position_step
        cdef pd_block block = block_of(NULL, 0, channel, channels, 0)
        block.planar, block.pixel_step = self.planar, 1
        block.row_step = self.sums_steps[2] // shrink if self.planar else pixel_step
        line = 1 if self.first_is_line else positions if self.lines_follow_on else job.counts[5]
        block.pixels = job.counts[1] if self.first_is_line else line
        for index in range(positions // line):
            position = start + index * line
            block.at[2], block.at[3] = position // width // height, position // width % height
            block.at[0 if self.first_is_line else 4] = position % width
            for first in range(1 if self.first_is_line else job.counts[1]):
                block.at[4 if self.first_is_line else 0] = job.low[1] + first
                block.sums = sums + index * line * position_step + first * first_step
                self.finishing.finish(&call.epilogue, &block)


@cython.final
@cython.auto_pickle(False)
cdef class ContractionEntry(Entry):
    """`sides` has (name, description, `Side`, scratch region) for both, or for the first if the other is `packed`."""

    cdef ContractionDriver driver
    cdef BoundEpilogue epilogue
    cdef list sides
    cdef int slots[2]
    cdef Booking copies[2]
    cdef Booking workspaces
    cdef const char *weights
    cdef const void *zero_points
    cdef Argument diff_bias
    cdef tuple kept

    def __init__(self, ContractionDriver driver not None, Arguments arguments not None, BoundEpilogue epilogue not None,
                 region, sides, Side packed_side=None, packed=None, zero_points=None, Py_ssize_t zero_point_count=1,
                 diff_bias=None):
        cdef Argument argument
        self.driver, self.epilogue, self.sides, self.kept = driver, epilogue, [], (packed, zero_points)
        self.workspaces, self.slots = arguments.booking(region), [-1, -1]
        for index, (name, desc, side, copy) in enumerate(sides):
            argument = arguments.read(name, desc, Leeway.CHANNEL_SLICES)
            self.sides.append((<Side?> side).with_strides(argument.strides))
            self.slots[index], self.copies[index] = argument.slot, arguments.booking(copy)
        if packed_side is not None:
            self.sides.append(packed_side)
            self.weights = <char *> vector_address(packed, packed_side.nbytes, 1)
        if zero_points is not None:
            self.zero_points = vector_address(zero_points, zero_point_count, sizeof(int))
        if diff_bias is not None:
            self.diff_bias = arguments.write("diff_bias", diff_bias)

    cdef int run(self, char **addresses, char *scratch) except -1:
        cdef Call call
        cdef Side side
        cdef Py_ssize_t jobs = self.driver.jobs
        cdef int index
        call.driver, call.workspaces = <void *> self.driver, booked(self.workspaces, scratch)
        self.epilogue.load(&call.epilogue, addresses)
        for index in range(2):
            side = self.sides[index]
            call.steps[index] = side.steps
            call.data[index] = self.weights if self.slots[index] < 0 else addresses[self.slots[index]]
            if side.is_staged and self.slots[index] >= 0:
                side.stage(booked(self.copies[index], scratch), call.data[index], self.zero_points)
                call.data[index] = booked(self.copies[index], scratch)
        if self.diff_bias is not None:
            bias = self.diff_bias
            call.diff_bias = pd_matrix(addresses[bias.slot], bias.type, 0, bias.strides[0])
            jobs += self.driver.bias_jobs
        return run_jobs(run_job, &call, jobs, self.driver.workers)
