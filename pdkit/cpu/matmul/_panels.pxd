from pdkit._native.api cimport pd_kernels, pd_matrix, pd_type


# kernels/families/matmul.h, which has the contracts.
cdef extern from "kernels/families/matmul.h" nogil:
    enum:
        PD_FEW_ROWS

    ctypedef struct pd_panel:
        const char *values
        pd_type type
        Py_ssize_t step, first, depth, columns
        const char *zero_points
        const char *scales
        Py_ssize_t scales_step, group

    ctypedef struct pd_rows:
        const char *data
        Py_ssize_t step, count

    ctypedef struct pd_matmul_kernels:
        void (*widen)(char *, const pd_panel *) noexcept nogil
        void (*stream)(char *, bint, pd_rows, const pd_panel *) noexcept nogil
        void (*dots)(pd_matrix, bint, pd_rows, pd_rows, Py_ssize_t) noexcept nogil
        void (*interleave)(char *, char *, pd_rows, const char *, int) noexcept nogil


# Some of the depth of one panel: which those are, and the weights that it covers.
cdef struct Piece:
    Py_ssize_t panel, chunk, first, depth, column, columns


cdef class Panels:
    cdef const pd_kernels *tiles
    cdef const pd_kernels *reals
    cdef const pd_matmul_kernels *family
    cdef pd_type stored
    cdef bint is_narrow, has_totals
    cdef int per_unit
    cdef Py_ssize_t depth, columns, width, count, chunk_depth, chunks, panel_bytes
    cdef readonly Py_ssize_t nbytes
    cdef object kept
    cdef const char *zero_points

    cdef Piece piece(self, Py_ssize_t panel, Py_ssize_t chunk) noexcept nogil
    cdef Py_ssize_t row_bytes(self, Py_ssize_t columns) noexcept nogil
    cdef Py_ssize_t offset(self, Piece piece) noexcept nogil
    cdef void fill(self, char *to, pd_matrix weights, Piece piece) noexcept nogil
    cdef void fill_units(self, char *to, pd_matrix weights, Piece piece) noexcept nogil


cdef inline pd_matrix part_of(pd_matrix matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    matrix.data += row * matrix.row_step + column * matrix.column_step
    return matrix
