# kernels/families/windows.h, which has the contracts, and the boxes of arrays that passes go between.

from libc.stdint cimport int32_t

from pdkit._native.api cimport pd_kernels, pd_matrix, pd_size, pd_type


cdef extern from "kernels/families/windows.h" nogil:
    ctypedef enum pd_combination:
        PD_MAXIMUM, PD_SUM, PD_BLEND, PD_MAXIMUM_U8, PD_MAXIMUM_S8

    enum:
        PD_TABLE_SLACK
        PD_FORMS

    ctypedef struct pd_steps:
        Py_ssize_t row, position, piece

    ctypedef struct pd_pass:
        pd_combination combination
        char *to
        const char *source "from"
        pd_steps to_steps, from_steps
        Py_ssize_t rows, count, extent, pieces, run
        const int32_t *first
        const int32_t *taps
        const double *weights
        const double *row_weights
        Py_ssize_t dilation, block
        double empty
        const char *from_end
        char *spare

    ctypedef void (*pd_pass_kernel)(const pd_pass *) noexcept nogil

    ctypedef struct pd_windows_kernels:
        pd_pass_kernel forms[PD_FORMS]

cdef enum:
    PLANE, DEPTH, HEIGHT, WIDTH, CHANNEL

# Planes by depth by height by width, with a run of adjacent channels at each. `end` is that of its whole array.
cdef struct Box:
    char *data
    const char *end
    pd_type type
    Py_ssize_t channels
    Py_ssize_t sizes[4]
    Py_ssize_t steps[4]

# Three nested loops over two boxes, the innermost first.
cdef struct Loops:
    Py_ssize_t counts[3]
    Py_ssize_t to_steps[3]
    Py_ssize_t from_steps[3]


cdef inline void place_densely(Box *box, char *buffer, Py_ssize_t buffer_bytes) noexcept nogil:
    cdef int axis
    box.data, box.end, box.steps[WIDTH] = buffer, buffer + buffer_bytes, box.channels * pd_size(box.type)
    for axis in range(WIDTH, PLANE, -1):
        box.steps[axis - 1] = box.steps[axis] * box.sizes[axis]


cdef inline Loops loops_over(const Box *to, const Box *source, int left_out) noexcept nogil:
    """The axes before the width, but for one, with as much as possible merged into the innermost loop."""
    cdef Loops loops
    cdef int axis, level = 0
    loops.counts[:] = [1, 1, 1]
    loops.to_steps[:] = [0, 0, 0]
    loops.from_steps[:] = [0, 0, 0]
    for axis in range(HEIGHT, -1, -1):
        if axis == left_out or to.sizes[axis] == 1:
            continue
        if (to.steps[axis] == loops.counts[level] * loops.to_steps[level] and loops.counts[level] > 1
                and source.steps[axis] == loops.counts[level] * loops.from_steps[level]):
            loops.counts[level] *= to.sizes[axis]
            continue
        level += loops.counts[level] != 1
        loops.counts[level], loops.to_steps[level] = to.sizes[axis], to.steps[axis]
        loops.from_steps[level] = source.steps[axis]
    return loops


cdef inline bint has_dense_lines(const Box *box) noexcept nogil:
    return box.sizes[WIDTH] == 1 or box.steps[WIDTH] == box.channels * pd_size(box.type)


cdef inline void run_pass(pd_pass_kernel kernel, pd_pass *work, const Box *to, const Box *source,
                          int axis) noexcept nogil:
    """`work` has the combination and the windows. Its `row_weights` have the order of the box's lines."""
    cdef Loops loops = loops_over(to, source, axis)
    cdef Py_ssize_t outer, middle
    work.rows, work.pieces, work.run = loops.counts[0], 1, to.channels * pd_size(to.type)
    work.to_steps = pd_steps(loops.to_steps[0], to.steps[axis], to.steps[WIDTH])
    work.from_steps = pd_steps(loops.from_steps[0], source.steps[axis], source.steps[WIDTH])
    work.from_end = source.end
    if axis != WIDTH and has_dense_lines(to) and has_dense_lines(source):
        work.run *= to.sizes[WIDTH]
    elif axis != WIDTH:
        work.pieces = to.sizes[WIDTH]
    for outer in range(loops.counts[2]):
        for middle in range(loops.counts[1]):
            work.to = to.data + outer * loops.to_steps[2] + middle * loops.to_steps[1]
            work.source = source.data + outer * loops.from_steps[2] + middle * loops.from_steps[1]
            kernel(work)
            if work.row_weights:
                work.row_weights += work.rows


cdef inline void copy_box(const pd_kernels *kernels, const Box *to, const Box *source) noexcept nogil:
    """Converts as the epilogue stores."""
    cdef Loops loops = loops_over(to, source, WIDTH)
    cdef pd_matrix target = pd_matrix(NULL, to.type, to.steps[WIDTH], pd_size(to.type))
    cdef pd_matrix origin = pd_matrix(NULL, source.type, source.steps[WIDTH], pd_size(source.type))
    cdef Py_ssize_t rows = to.sizes[WIDTH], columns = to.channels, outer, middle, _line
    if has_dense_lines(to) and has_dense_lines(source):  # then a row of the matrix is a whole line
        rows, columns, loops.counts[0] = loops.counts[0], rows * columns, 1
        target.row_step, origin.row_step = loops.to_steps[0], loops.from_steps[0]
    for outer in range(loops.counts[2] if columns else 0):
        for middle in range(loops.counts[1]):
            target.data = to.data + outer * loops.to_steps[2] + middle * loops.to_steps[1]
            origin.data = source.data + outer * loops.from_steps[2] + middle * loops.from_steps[1]
            for _line in range(loops.counts[0]):
                kernels.copy(target, origin, rows, columns, NULL)
                target.data += loops.to_steps[0]
                origin.data += loops.from_steps[0]
