"""One side of a contraction. It is read where it lies if it can be, and otherwise from a whole copy."""

cimport cython
from libc.string cimport memset

from pdkit._native.api cimport PD_F32, PD_F64, PD_S32, ceil_div, pd_matrix, pd_size, round_up
from pdkit._native.buffers cimport vector_address
from pdkit._native.entry cimport type_of
from pdkit._native.parallel cimport run_jobs
from pdkit._native.table cimport Kernels
from pdkit.cpu.convolution.contraction._terms cimport DEPTH, FIRST, GROUP, POSITION, SECOND
from pdkit.cpu.engine._tiling cimport CACHE_LINE, CROWDED_PITCH, even_share, odd_cache_lines

import math

cdef enum:
    JOB_ELEMENTS = 1 << 14
    # A matrix with fewer elements than this does not repay a call to copy it.
    SMALL_MATRIX = 48


cdef struct Staging:
    void *side
    char *target
    char *source
    char *zero_points


cdef void stage_job(void *context, Py_ssize_t job, int worker, Py_ssize_t previous) noexcept nogil:
    stage_pieces(<Side> (<Staging *> context).side, <Staging *> context, job)


cdef inline void stage_pieces(Side side, const Staging *staging, Py_ssize_t job) noexcept nogil:
    cdef Py_ssize_t[4] lengths = [1, 1, side.rows, side.columns]
    cdef Py_ssize_t at[4]
    cdef Py_ssize_t first = job * side.pieces_per_job, rest = first, count, _
    cdef int index
    for index in range(3, -1, -1):
        count = ceil_div(side.extents[index].size, lengths[index])
        at[index], rest = rest % count * lengths[index], rest // count
    for _ in range(min(side.pieces_per_job, side.pieces - first)):
        stage_piece(side, staging, at)
        for index in range(3, -1, -1):
            at[index] += lengths[index]
            if at[index] < side.extents[index].size:
                break
            at[index] = 0


cdef inline void stage_piece(Side side, const Staging *staging, const Py_ssize_t *at) noexcept nogil:
    """A piece is a matrix along the last two extents."""
    cdef const Extent *extents = side.extents
    cdef pd_matrix target = pd_matrix(staging.target, side.real, extents[2].target, pd_size(side.real))
    cdef pd_matrix source = pd_matrix(staging.source, side.type, extents[2].source, extents[3].source)
    cdef pd_matrix shift = pd_matrix(staging.zero_points, PD_S32, extents[2].shift, extents[3].shift)
    cdef Py_ssize_t index
    for index in range(4):
        target.data += at[index] * extents[index].target
        source.data += at[index] * extents[index].source
        shift.data += at[index] * extents[index].shift
    cdef Py_ssize_t rows = min(side.rows, extents[2].size - at[2]), columns = min(side.columns, extents[3].size - at[3])
    side.kernels.copy(target, source, rows, columns, &shift if staging.zero_points else NULL)
    if side.cleared_bytes and at[3] + columns == extents[3].size:
        for index in range(rows):
            memset(target.data + index * target.row_step + columns * target.column_step, 0, side.cleared_bytes)


cdef list merged(list extents, bint keeps_last):
    """The fewest extents that cover the same elements in the same order."""
    cdef list result = [extents[-1]]
    for extent in extents[-2::-1]:
        size, *steps = result[0]
        if [size * step for step in steps] == extent[1:] and not (keeps_last and len(result) == 1):
            result[0] = [size * extent[0], *steps]
        elif extent[0] > 1:
            result.insert(0, extent)
    return result


@cython.final
@cython.auto_pickle(False)
cdef class Side:
    """An array of shape (a, b, *spatial). `grouped_axis` includes the groups, and `depth_axis` is summed over.

    `lanes` is the role that kernels take whole vectors of, or None. A copy has that innermost, and the others in the
    array's own order. `must_stage` asks for one even where the array would do.
    """

    def __init__(self, Kernels kernels not None, tuple shape, tuple strides, dtype, groups, int grouped_axis,
                 int depth_axis, lanes, bint must_stage=False, bint shifts_by_channel=False):
        cdef Py_ssize_t unit = kernels.unit_size
        self.arguments = (kernels, shape, strides, dtype, groups, grouped_axis, depth_axis, lanes, must_stage,
                          shifts_by_channel)
        self.kernels, self.type, self.real = kernels.build, type_of(dtype), PD_F32 if unit == 4 else PD_F64

        # Each is [size, source step, target step, zero point step], as in an Extent.
        leading = [[shape[0], strides[0], 0, 0], [shape[1], strides[1], 0, sizeof(int) * shifts_by_channel]]
        leading[grouped_axis][0] //= groups
        by_role = {
            GROUP: [groups, *[leading[grouped_axis][0] * each for each in leading[grouped_axis][1:]]],
            FIRST: leading[1 - depth_axis],
            DEPTH: leading[depth_axis],
            POSITION: [math.prod(shape[2:]), strides[len(strides) - 1], 0, 0],
        }
        inner = by_role.get(FIRST if lanes == SECOND else lanes)
        extents = sorted(by_role.values(), key=lambda extent: (extent is inner, extent[0] > 1, -extent[1]))
        fits_lanes = inner is None or (inner[1] == unit and inner[0] % kernels.lanes == 0)
        self.is_staged = must_stage or self.type != self.real or not fits_lanes

        self.lay_out_copy(extents, kernels, lanes)
        for role in range(5):
            self.steps[role] = by_role[FIRST if role == SECOND else role][2 if self.is_staged else 1]
        self.cut_into_pieces(merged(extents, self.cleared_bytes or self.plane_lanes))

    cdef int lay_out_copy(self, list extents, Kernels kernels, lanes) except -1:
        """Fill in the extents' target steps.

        Each vector of lanes has a plane of its own, unless they are added together. Spare lanes are zeros, but if
        there is less than one vector they just read on into the next row.
        """
        cdef Py_ssize_t unit = kernels.unit_size, width = extents[3][0], step = width * unit
        if lanes == DEPTH:
            step = round_up(width, kernels.lanes) * unit
            step += CACHE_LINE * (step % CROWDED_PITCH == 0)
        elif lanes is not None and width > kernels.lanes:
            self.plane_lanes, step = kernels.lanes, kernels.lanes * unit
        if lanes == DEPTH or self.plane_lanes:
            self.cleared_bytes = (round_up(width, kernels.lanes) - width) * unit
        for extent in extents[2::-1]:
            extent[2] = step
            step *= extent[0]
        extents[3][2] = unit
        if self.plane_lanes:  # so a lane's step holds only from one whole vector to the next
            extents[3][2] = odd_cache_lines(step) // kernels.lanes
            step = odd_cache_lines(step) * ceil_div(width, kernels.lanes)
        self.nbytes = step + CACHE_LINE if self.is_staged else 0
        return 0

    cdef Side with_strides(self, tuple strides):
        if strides == self.arguments[2]:
            return self
        return Side(*self.arguments[:2], strides, *self.arguments[3:])

    cdef int cut_into_pieces(self, list extents) except -1:
        extents = [[1, 0, 0, 0]] * (4 - len(extents)) + extents
        if extents[2][0] * (self.plane_lanes or extents[3][0]) < SMALL_MATRIX:
            extents[:3] = sorted(extents[:3])
        for index in range(4):
            self.extents[index] = Extent(extents[index][0], extents[index][1], extents[index][2], extents[index][3])
        cdef Py_ssize_t height = self.extents[2].size, width = self.extents[3].size
        self.columns = min(width, JOB_ELEMENTS // min(height, 64) // 16 * 16)
        self.rows = min(height, round_up(even_share(height, JOB_ELEMENTS // self.columns), 16))
        if self.plane_lanes:
            self.columns = self.plane_lanes
            if self.extents[2].source < self.extents[3].source:  # read each row of the source for as long as possible
                self.rows = min(height, JOB_ELEMENTS // self.columns)
        self.pieces = ceil_div(height, self.rows) * ceil_div(width, self.columns)
        self.pieces *= self.extents[0].size * self.extents[1].size
        self.pieces_per_job = max(JOB_ELEMENTS // (self.rows * self.columns + SMALL_MATRIX), 1)
        return 0

    cdef int stage(self, char *target, const char *source, const void *zero_points) except -1:
        cdef Staging staging = Staging(<void *> self, target, <char *> source, <char *> zero_points)
        cdef Py_ssize_t jobs = ceil_div(self.pieces, self.pieces_per_job)
        memset(target + self.nbytes - CACHE_LINE, 0, CACHE_LINE)
        return run_jobs(stage_job, &staging, jobs, min(jobs, 1 << 16))

    def pack(self, packed, weights):
        """Stage weights, which come flat and in C order."""
        _, shape, _, dtype = self.arguments[:4]
        source = vector_address(weights, math.prod(shape), dtype.itemsize)
        self.stage(<char *> vector_address(packed, self.nbytes, 1), <char *> source, NULL)
