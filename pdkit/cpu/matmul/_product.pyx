"""The driver of the matrix product.

A job is some rows of one matrix of the stack, by some panels. It takes the depth chunk by chunk, so that what it stages
and the sums that it keeps are bounded, whatever the shapes.
"""

cimport cython

from pdkit._native.api cimport (
    PD_MAX_ROWS, PD_S8, PD_U8, ceil_div, pd_block, pd_epilogue, pd_matrix, pd_size, pd_tap, pd_tile, pd_type,
)
from pdkit._native.buffers cimport vector_address
from pdkit._native.entry cimport Argument, Arguments, Booking, Entry, Leeway, booked, type_of
from pdkit._native.epilogue cimport BoundEpilogue, copy_epilogue
from pdkit._native.parallel cimport run_jobs
from pdkit.cpu.engine._tiling cimport multiply_rows
from pdkit.cpu.matmul._panels cimport PD_FEW_ROWS, Panels, Piece, part_of, pd_panel, pd_rows
from pdkit.cpu.matmul._source cimport Staging

from array import array

from pdkit._framework.description import epilogue_of

FEW_ROWS = PD_FEW_ROWS

cdef enum:
    # The arrays that move from one matrix of the stack to the next. The operands follow the result.
    SOURCE, WEIGHTS, RESULT
cdef enum:
    # Few tiles cannot fetch every cache line of the next piece. The hardware fills in gaps of one.
    LONGEST_PREFETCH_STEP = 128


cdef struct Call:
    void *product
    char *source
    char *weights
    char *workspaces
    pd_epilogue epilogue

cdef struct Job:
    Py_ssize_t row, rows, first_panel, end_panel
    pd_matrix source, weights
    char *workspace
    bint has_weights  # staged, from the thread's last job
    pd_epilogue epilogue


cdef Py_ssize_t step_along(Argument tensor, axis) except? -1:
    """The stride of an axis that counts from the end, or 0 if the array is the same all along it."""
    if tensor is None or axis is None or -axis > len(tensor.shape) or tensor.shape[axis] == 1:
        return 0
    return tensor.strides[axis]


cdef inline pd_matrix turned(pd_matrix matrix) noexcept nogil:
    return pd_matrix(matrix.data, matrix.type, matrix.column_step, matrix.row_step)


cdef void run_job(void *context, Py_ssize_t number, int worker, Py_ssize_t previous) noexcept nogil:
    (<Product> (<Call *> context).product).compute(<Call *> context, number, worker, previous)


@cython.final
@cython.auto_pickle(False)
cdef class Product(Entry):
    """Without `packed` weights, it reads them where each call has them."""

    cdef Panels panels
    cdef Staging staging
    cdef BoundEpilogue epilogue
    cdef Booking workspaces
    cdef list kept
    cdef pd_matrix source, weights
    cdef int source_slot, weights_slot, bias_slot
    cdef pd_type real_type
    cdef const char *scales
    cdef Py_ssize_t group
    # For each axis of the stack, from the fastest: its size, and then a stride for each array.
    cdef Py_ssize_t *stack
    cdef Py_ssize_t stack_axes, arrays, matrices
    cdef Py_ssize_t rows, job_rows, row_blocks, job_panels, panel_ranges, strip_rows, workers
    cdef bint by_dots, streams, reads_in_place, panels_outermost, stores_itself
    cdef Py_ssize_t sums_step, piece_step, source_at, piece_at, wide_at, sums_at, workspace_bytes

    def __init__(self, ctx, Arguments arguments not None, form, Panels panels not None, stack, blocking, packed):
        problem, epilogue = ctx.descriptor, epilogue_of(ctx.descriptor)
        cdef Argument source = arguments.read("src", problem.src, Leeway.STRIDED_VIEWS), weights = None
        self.panels, self.kept = panels, [packed]
        self.source = pd_matrix(NULL, source.type, step_along(source, stack.row_axis), source.strides[-1])
        if packed is None:
            weights = arguments.read("weights", problem.weights, Leeway.STRIDED_VIEWS)
            self.weights = pd_matrix(NULL, weights.type, weights.strides[-2], weights.strides[-1])
        else:
            self.weights.data = <char *> vector_address(packed, panels.nbytes, 1)
        axes = None, -1, None, None, stack.row_axis
        if stack.is_turned:
            source, weights, self.source, self.weights = weights, source, turned(self.weights), turned(self.source)
            axes = None, stack.row_axis, None, None, None
        self.source_slot, self.weights_slot = source.slot, -1 if weights is None else weights.slot
        self.bias_slot = -1 if problem.bias is None else arguments.read("bias", problem.bias).slot
        self.epilogue = BoundEpilogue(epilogue, arguments, ctx, axes, leeway=Leeway.STRIDED_VIEWS)
        self.list_stack(stack, [source, weights, *self.epilogue.tensors])

        self.staging = Staging(panels, problem.src.dtype, form.staged, ctx.zero_points.get("src"))
        self.real_type = type_of(epilogue.real)
        if problem.group is not None:
            self.kept.append(ctx.scales["weights"])
            self.group = problem.group
            self.scales = <char *> vector_address(self.kept[-1], panels.depth // self.group * panels.columns, 4)

        cdef pd_type stored = self.epilogue.template.dst.type
        self.stores_itself = stored in (PD_U8, PD_S8) if epilogue.is_integer else stored == self.real_type
        self.stores_itself &= epilogue.fits_registers or self.epilogue.template.is_residual
        self.stores_itself &= self.epilogue.template.dst.stride[1] == pd_size(stored)
        self.take_blocking(blocking)
        region = problem.scratchpad.region("workspaces")
        assert self.workers * self.workspace_bytes <= region.nbytes
        self.workspaces = arguments.booking(region)

    cdef int take_blocking(self, blocking) except -1:
        self.by_dots, self.streams = blocking.method == "dots", blocking.method == "stream"
        self.reads_in_place = blocking.in_place
        self.job_rows, self.job_panels, self.strip_rows = blocking.rows, blocking.panels, blocking.strip_rows
        self.panels_outermost, self.workers = blocking.panels_outermost, blocking.workers
        self.row_blocks = ceil_div(self.rows, self.job_rows)
        self.panel_ranges = ceil_div(self.panels.count, self.job_panels)
        self.piece_step, self.sums_step = blocking.piece_step, self.panels.width * self.panels.tiles.unit_size
        self.source_at, self.piece_at, self.wide_at, self.sums_at, self.workspace_bytes = blocking.room.offsets()
        return 0

    cdef int list_stack(self, stack, list tensors) except -1:
        table = array("q")
        for axis, size in stack.axes:
            table.extend([size, *[step_along(tensor, axis) for tensor in tensors]])
        self.kept.append(table)
        self.stack, self.stack_axes = <Py_ssize_t *> <size_t> table.buffer_info()[0], len(stack.axes)
        self.arrays, self.matrices, self.rows = len(tensors), stack.matrices, stack.rows
        return 0

    cdef int run(self, char **addresses, char *scratch) except -1:
        cdef Call call
        call.product, call.source = <void *> self, addresses[self.source_slot]
        call.weights = self.weights.data if self.weights_slot < 0 else addresses[self.weights_slot]
        call.workspaces = booked(self.workspaces, scratch)
        self.epilogue.load(&call.epilogue, addresses)
        if call.epilogue.has_sum_bias:
            call.epilogue.sum_bias.values = addresses[self.bias_slot]
        elif self.bias_slot >= 0:
            call.epilogue.bias.values = addresses[self.bias_slot]
        return run_jobs(run_job, &call, self.matrices * self.row_blocks * self.panel_ranges, self.workers)

    cdef void move_to_matrix(self, Job *job, Py_ssize_t matrix) noexcept nogil:
        cdef const Py_ssize_t *strides
        cdef Py_ssize_t axis, index, step, operand
        for axis in range(self.stack_axes):
            strides = self.stack + axis * (self.arrays + 1) + 1
            index, matrix = matrix % strides[-1], matrix // strides[-1]
            job.source.data += index * strides[<int> SOURCE]
            job.weights.data += index * strides[<int> WEIGHTS]
            job.epilogue.dst.data += index * strides[<int> RESULT]
            for step in range(job.epilogue.step_count):
                if self.epilogue.operand_slots[step] >= 0:  # their slots follow on from the result's
                    operand = self.epilogue.operand_slots[step] - self.epilogue.dst_slot
                    job.epilogue.steps[step].operand.data += index * strides[RESULT + operand]

    cdef void compute(self, const Call *call, Py_ssize_t number, int worker, Py_ssize_t previous) noexcept nogil:
        cdef Job job
        cdef Py_ssize_t per_matrix = self.row_blocks * self.panel_ranges, within = number % per_matrix, chunk, panel
        cdef Py_ssize_t block = within % self.row_blocks if self.panels_outermost else within // self.panel_ranges
        cdef Py_ssize_t panels = within // self.row_blocks if self.panels_outermost else within % self.panel_ranges
        job.row, job.rows = block * self.job_rows, min(self.job_rows, self.rows - block * self.job_rows)
        job.first_panel = panels * self.job_panels
        job.end_panel = min(job.first_panel + self.job_panels, self.panels.count)
        job.source, job.weights = self.source, self.weights
        job.source.data, job.weights.data = call.source + job.row * self.source.row_step, call.weights
        job.workspace = call.workspaces + worker * self.workspace_bytes
        copy_epilogue(&job.epilogue, &call.epilogue)
        self.move_to_matrix(&job, number // per_matrix)

        # What the last job staged still serves if the two differ only in the inner of rows and panels.
        cdef Py_ssize_t inner = self.row_blocks if self.panels_outermost else self.panel_ranges
        cdef bint follows_on = previous >= 0 and self.panels.chunks == 1 and previous // inner == number // inner
        job.has_weights = follows_on and self.panels_outermost and self.piece_step > 0
        cdef pd_rows source
        for chunk in range(self.panels.chunks):
            source = self.staging.dense_rows(job.source, job.rows, self.panels.piece(0, chunk),
                                             job.workspace + self.source_at, follows_on and not self.panels_outermost)
            for panel in range(job.first_panel, job.end_panel):
                self.multiply(&job, source, self.panels.piece(panel, chunk))

    cdef void multiply(self, Job *job, pd_rows source, Piece piece) noexcept nogil:
        """The job's rows by one piece of the weights."""
        cdef char *sums = job.workspace + self.sums_at
        cdef pd_panel stored
        if self.panels.chunks > 1:
            sums += (piece.panel - job.first_panel) * job.rows * self.sums_step
        if self.by_dots:
            self.multiply_by_dots(job, source, piece, sums)
        elif self.streams and (self.panels.is_narrow or piece.columns == self.panels.width):
            stored = self.stored_piece(job, piece)
            self.panels.family.stream(sums, piece.chunk > 0, source, &stored)
        else:
            self.multiply_by_tiles(job, source, piece, sums)
            return
        if piece.chunk == self.panels.chunks - 1:
            self.finish(job, sums, 0, job.rows, piece)

    cdef void finish(self, const Job *job, const char *sums, Py_ssize_t row, Py_ssize_t rows,
                     Piece piece) noexcept nogil:
        cdef pd_block block
        block.sums, block.row_step, block.planar = sums, self.sums_step, False
        block.at[:] = [0, piece.column, 0, 0, job.row + row]
        block.channels, block.pixels, block.pixel_step = piece.columns, rows, 1
        self.panels.reals.finish(&job.epilogue, &block)

    cdef pd_panel stored_piece(self, const Job *job, Piece piece) noexcept nogil:
        """A piece of the weights: packed, as it lies, or else staged."""
        cdef char *room = job.workspace + self.piece_at + (piece.panel - job.first_panel) * self.piece_step
        cdef pd_panel stored = pd_panel(
            values=room, type=self.panels.stored, step=self.panels.row_bytes(piece.columns), first=piece.first,
            depth=piece.depth, columns=piece.columns, zero_points=NULL, scales=NULL,
            scales_step=self.panels.columns * sizeof(float), group=self.group)
        if self.weights_slot < 0:
            stored.values = job.weights.data + self.panels.offset(piece)
        elif self.reads_in_place and piece.columns * self.weights.column_step == stored.step:
            stored.values, stored.step = part_of(job.weights, piece.first, piece.column).data, self.weights.row_step
        elif not job.has_weights:
            self.panels.fill(room, job.weights, piece)
        if self.panels.zero_points:
            stored.zero_points = self.panels.zero_points + piece.column * self.panels.tiles.unit_size
        if self.scales:
            stored.scales = self.scales + piece.column * sizeof(float)
        return stored

    cdef void multiply_by_dots(self, const Job *job, pd_rows source, Piece piece, char *sums) noexcept nogil:
        cdef pd_rows columns = self.staging.dense_rows(turned(part_of(job.weights, 0, piece.column)), piece.columns,
                                                       piece, job.workspace + self.piece_at, False)
        cdef pd_matrix totals = pd_matrix(sums, self.real_type, self.sums_step, pd_size(self.real_type))
        if self.rows > PD_FEW_ROWS:
            source, columns, totals = columns, source, turned(totals)
        self.panels.family.dots(totals, piece.chunk > 0, source, columns, piece.depth)

    cdef void aim_at_weights(self, pd_tile *tile, const Job *job, Piece piece) noexcept nogil:
        """Make a piece ready for the tile product. Between them, its tiles fetch the next, unless it is staged."""
        cdef pd_panel stored = self.stored_piece(job, piece)
        cdef Py_ssize_t tiles = ceil_div(job.rows, self.panels.tiles.max_rows[self.panels.tiles.max_vectors])
        tile.b, tile.b_step = stored.values + self.panels.has_totals * stored.step, stored.step
        tile.prefetch, tile.prefetch_step = tile.b, 0
        if self.reads_in_place:
            tile.prefetch, tile.prefetch_step = tile.b + 2 * self.sums_step, tile.b_step
        elif self.weights_slot < 0:
            tile.prefetch = job.weights.data + self.panels.offset(self.next_piece(job, piece))
            tile.prefetch_step = min(ceil_div(tile.b_step, tiles), LONGEST_PREFETCH_STEP)
        if self.panels.is_narrow:
            self.panels.family.widen(job.workspace + self.wide_at, &stored)
            tile.b, tile.b_step = job.workspace + self.wide_at, self.sums_step

    cdef Piece next_piece(self, const Job *job, Piece piece) noexcept nogil:
        """The one that this thread most likely needs next."""
        if piece.panel + 1 < job.end_panel:
            return self.panels.piece(piece.panel + 1, piece.chunk)
        if piece.chunk + 1 < self.panels.chunks:
            return self.panels.piece(job.first_panel, piece.chunk + 1)
        return self.panels.piece(job.end_panel % self.panels.count, 0)

    cdef void multiply_by_tiles(self, Job *job, pd_rows source, Piece piece, char *sums) noexcept nogil:
        """In strips of rows, whose sums are still in the first-level cache when they are finished."""
        cdef Py_ssize_t vectors = ceil_div(piece.columns, self.panels.tiles.lanes), row = 0, rows, r
        cdef Py_ssize_t dst_step = job.epilogue.dst.stride[4]
        cdef bint is_last = piece.chunk == self.panels.chunks - 1
        cdef char *dst[PD_MAX_ROWS]
        cdef pd_tile tile
        cdef pd_tap tap
        self.aim_at_weights(&tile, job, piece)
        tap.b = 0
        for r in range(PD_MAX_ROWS):
            tap.a[r] = source.data + r * source.step
            dst[r] = job.epilogue.dst.data + (job.row + r) * dst_step + piece.column * job.epilogue.dst.stride[1]
        tile.taps, tile.tap_count, tile.depth = &tap, 1, ceil_div(piece.depth, self.panels.per_unit)
        tile.a_step, tile.b_advance, tile.sums_step = self.panels.tiles.unit_size, 0, self.sums_step
        tile.accumulate, tile.zero_point, tile.epilogue = piece.chunk > 0, self.staging.zero_point, NULL
        tile.dst, tile.channel = dst, piece.column
        tile.missing_lanes = vectors * self.panels.tiles.lanes - piece.columns
        if is_last and self.stores_itself and (self.panels.tiles.masks_lanes or not tile.missing_lanes):
            tile.epilogue = &job.epilogue

        while row < job.rows:
            rows = min(self.strip_rows, job.rows - row)
            tile.a_offset, tile.dst_offset, tile.sums = row * source.step, row * dst_step, sums
            multiply_rows(self.panels.tiles, &tile, vectors, rows, source.step, dst_step)
            if is_last and not tile.epilogue:
                self.finish(job, sums, row, rows, piece)
            if self.panels.chunks > 1:
                sums += rows * self.sums_step
            row += rows
