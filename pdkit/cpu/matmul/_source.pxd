from pdkit._native.api cimport pd_matrix, pd_type
from pdkit.cpu.matmul._panels cimport Panels, Piece, pd_rows


cdef class Staging:
    cdef Panels panels
    cdef pd_type type
    cdef pd_matrix shift
    cdef int shift_value
    # What the tile product takes off bytes.
    cdef int zero_point
    cdef object kept

    cdef pd_rows dense_rows(self, pd_matrix matrix, Py_ssize_t rows, Piece piece, char *room,
                            bint is_staged) noexcept nogil
