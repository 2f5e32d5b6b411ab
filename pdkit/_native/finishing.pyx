"""The epilogue over a whole array, which is what ``ctx.finish`` and ``Elementwise`` do.

The array is cut into tiles of channels by width. A tile's *columns* are the one of these that the lanes run along.
"""

cimport cython
from libc.stdlib cimport labs
from libc.string cimport memcpy

from pdkit._native.api cimport (
    PD_ADD, PD_F32, PD_F64, PD_S32, ceil_div, element, pd_block, pd_epilogue, pd_kernels, pd_matrix, pd_size,
    pd_tensor, pd_type,
)
from pdkit._native.entry cimport MAX_ARGUMENTS, Argument, Entry
from pdkit._native.epilogue cimport BoundEpilogue
from pdkit._native.parallel cimport run_jobs
from pdkit._native.table cimport Kernels

import itertools

cdef enum:
    CHANNEL = 1
    WIDTH = 4
    # A tile that is staged or transposed stays in L1.
    SMALL_TILE = 4096
    # The side of a tile that is transposed: a few cache lines of any type.
    SIDE = 64
    JOB_ELEMENTS = 1 << 14
    # Elements whose copy repays waking a thread. A post-op counts as several copies.
    THREAD_ELEMENTS = 1 << 16
    # Rows under this length leave so many lanes idle that it is quicker to transpose them.
    SHORT_ROW = 8


cdef struct Call:
    const pd_kernels *kernels
    pd_tensor source
    pd_type sums_type
    bint only_stores, is_staged
    int row_axis, column_axis
    # For each axis: its size, that of a tile, and the number of tiles.
    Py_ssize_t sizes[5]
    Py_ssize_t tile[5]
    Py_ssize_t counts[5]
    # The axes in the order in which tiles follow each other.
    int fastest_first[5]
    Py_ssize_t tiles, tiles_per_job
    pd_epilogue epilogue


cdef inline pd_matrix tile_of(const Call *call, const pd_tensor *tensor, const Py_ssize_t *at) noexcept nogil:
    cdef char *corner = element(tensor, at[0], at[1], at[2], at[3], at[4])
    return pd_matrix(corner, tensor.type, tensor.stride[call.row_axis], tensor.stride[call.column_axis])


cdef void finish_tile(const Call *call, pd_block *block) noexcept nogil:
    """The block says only where the tile begins."""
    cdef double staged[SMALL_TILE]
    block.channels = min(call.tile[CHANNEL], call.sizes[CHANNEL] - block.at[CHANNEL])
    block.pixels = min(call.tile[WIDTH], call.sizes[WIDTH] - block.at[WIDTH])
    cdef Py_ssize_t rows = block.channels if block.planar else block.pixels
    cdef Py_ssize_t columns = block.pixels if block.planar else block.channels
    cdef Py_ssize_t size = pd_size(call.sums_type)
    cdef pd_matrix source = tile_of(call, &call.source, block.at), sums = source
    if call.only_stores:
        call.kernels.copy(tile_of(call, &call.epilogue.dst, block.at), source, rows, columns, NULL)
        return
    if call.is_staged:
        sums = pd_matrix(<char *> staged, call.sums_type, columns * size, size)
        call.kernels.copy(sums, source, rows, columns, NULL)
    block.sums, block.row_step = sums.data, sums.row_step
    call.kernels.finish(&call.epilogue, block)


cdef void finish_tiles(void *context, Py_ssize_t job, int worker, Py_ssize_t previous) noexcept nogil:
    cdef Call *call = <Call *> context
    cdef Py_ssize_t first = job * call.tiles_per_job, rest = first, _tile
    cdef pd_block block
    cdef int axis
    block.planar, block.pixel_step = call.column_axis == WIDTH, 1
    for axis in call.fastest_first:
        block.at[axis] = rest % call.counts[axis] * call.tile[axis]
        rest //= call.counts[axis]
    for _tile in range(min(call.tiles_per_job, call.tiles - first)):
        finish_tile(call, &block)
        for axis in call.fastest_first:
            block.at[axis] += call.tile[axis]
            if block.at[axis] < call.sizes[axis]:
                break
            block.at[axis] = 0


cdef void choose_columns(Call *call, const pd_tensor *dst) noexcept:
    """The result's faster axis, unless that is too short."""
    cdef int fast = CHANNEL if labs(dst.stride[CHANNEL]) < labs(dst.stride[WIDTH]) else WIDTH
    cdef int slow = CHANNEL + WIDTH - fast
    cdef bint is_short = call.sizes[fast] < (2 if call.only_stores else SHORT_ROW)
    if is_short and (call.sizes[fast] == 1 or call.sizes[slow] >= 2 * SHORT_ROW):
        fast, slow = slow, fast
    call.column_axis, call.row_axis = fast, slow
    call.fastest_first[:] = [fast, slow, 3, 2, 0]


cdef bint lies_across(const Call *call, const pd_tensor *tensor) noexcept:
    return 0 < labs(tensor.stride[call.row_axis]) < labs(tensor.stride[call.column_axis])


cdef void cut_into_tiles(Call *call, const pd_epilogue *epilogue) noexcept:
    cdef Py_ssize_t rows = max(call.sizes[call.row_axis], 1), columns = max(call.sizes[call.column_axis], 1)
    cdef bint transposes = lies_across(call, &call.source) or lies_across(call, &epilogue.dst)
    cdef int index
    for index in range(epilogue.step_count):
        transposes |= epilogue.steps[index].operation >= PD_ADD and lies_across(call, &epilogue.steps[index].operand)
    cdef Py_ssize_t most = SMALL_TILE if transposes or call.is_staged else JOB_ELEMENTS
    cdef Py_ssize_t fewest_rows = min(rows, SIDE) if transposes else 1
    columns = min(columns, most // fewest_rows // SIDE * SIDE)
    rows = min(rows, most // columns)
    if rows < call.sizes[call.row_axis] and rows > SIDE:
        rows -= rows % SIDE

    call.tile[:] = [1, 1, 1, 1, 1]
    call.tile[call.row_axis], call.tile[call.column_axis] = rows, columns
    call.tiles, call.tiles_per_job = 1, JOB_ELEMENTS // (rows * columns)
    for index in range(5):
        call.counts[index] = ceil_div(call.sizes[index], call.tile[index])
        call.tiles *= call.counts[index]


@cython.final
@cython.auto_pickle(False)
cdef class Finishing(Entry):
    """The source has any type and strides. `folded` is from `fold_axes`, and the epilogue is bound to its axes.

    An epilogue that `only_stores` is a copy, which keeps every bit of an integer.
    """

    cdef Call template
    cdef BoundEpilogue epilogue
    cdef Argument source
    cdef list outer
    cdef int workers

    def __init__(self, Kernels kernels not None, BoundEpilogue epilogue not None, Argument source not None, folded,
                 bint only_stores):
        cdef Call *call = &self.template
        cdef const pd_epilogue *fields = &epilogue.template
        cdef Py_ssize_t work = 1 + 3 * fields.step_count
        cdef int axis
        self.epilogue, self.source, self.outer = epilogue, source, folded.outer
        call.kernels, call.source, call.only_stores = kernels.reals, source.tensor(folded.axes), only_stores
        call.sums_type = PD_S32 if fields.integer_sums else PD_F64 if kernels.unit_size == sizeof(double) else PD_F32
        for axis in range(5):
            call.sizes[axis] = folded.sizes[axis]
            work *= call.sizes[axis]
        choose_columns(call, &fields.dst)
        cdef bint has_dense_rows = call.source.stride[call.column_axis] == kernels.unit_size
        call.is_staged = not only_stores and not (call.source.type == call.sums_type and has_dense_rows)
        cut_into_tiles(call, fields)
        self.workers = min(work // THREAD_ELEMENTS + 1, 1 << 16)

    cdef int run(self, char **addresses, char *scratch) except -1:
        cdef char *moved[MAX_ARGUMENTS]
        cdef Argument tensor
        if not self.outer:
            return self.run_once(addresses)
        for position in itertools.product(*[range(size) for _, size in self.outer]):
            memcpy(moved, addresses, sizeof(moved))
            for tensor in [self.source, *self.epilogue.tensors]:
                for index, (axis, _) in zip(position, self.outer):
                    if tensor.shape[axis] > 1:
                        moved[tensor.slot] += <Py_ssize_t> (index * tensor.strides[axis])
            self.run_once(moved)
        return 0

    cdef int run_once(self, char **addresses) except -1:
        cdef Call call = self.template
        call.source.data = addresses[self.source.slot]
        self.epilogue.load(&call.epilogue, addresses)
        return run_jobs(finish_tiles, &call, ceil_div(call.tiles, call.tiles_per_job), self.workers)
