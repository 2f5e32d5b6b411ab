"""Rows of the first factor in the form that kernels read."""

cimport cython

from pdkit._native.api cimport PD_S8, PD_S32, PD_U8, pd_size
from pdkit._native.buffers cimport vector_address
from pdkit._native.entry cimport type_of
from pdkit.cpu.engine._tiling cimport odd_cache_lines
from pdkit.cpu.matmul._panels cimport part_of

cdef enum:
    # A transposed matrix is read at this many places at once, which the hardware can still follow.
    STREAMS = 16


@cython.final
@cython.auto_pickle(False)
cdef class Staging:
    """Bytes become unsigned, and leave their zero point to the tile product. Words have room for the difference."""

    def __init__(self, Panels panels not None, source_type, staged_type, zero_points):
        cdef bint varies = zero_points is not None and len(zero_points) != 1
        cdef int zero_point = 0 if zero_points is None or varies else zero_points[0]
        self.panels, self.type, self.kept = panels, type_of(staged_type), zero_points
        if self.type == PD_U8:
            self.shift_value = -128 if type_of(source_type) == PD_S8 else 0
            self.zero_point = zero_point - self.shift_value
        else:
            self.shift_value = zero_point
        if varies:
            self.shift = pd_matrix(NULL, PD_S32, 0, sizeof(int))
            self.shift.data = <char *> vector_address(zero_points, panels.depth, sizeof(int))
        elif self.shift_value:
            self.shift = pd_matrix(<char *> &self.shift_value, PD_S32, 0, 0)

    cdef pd_rows dense_rows(self, pd_matrix matrix, Py_ssize_t rows, Piece piece, char *room,
                            bint is_staged) noexcept nogil:
        """A piece's depth of some rows: where they lie if that will do, and else in `room`."""
        cdef Py_ssize_t size = pd_size(self.type), step = odd_cache_lines(piece.depth * size)
        cdef pd_matrix shift
        matrix = part_of(matrix, 0, piece.first)
        if matrix.type == self.type and matrix.column_step == size and piece.depth % self.panels.per_unit == 0:
            return pd_rows(matrix.data, matrix.row_step, rows)
        cdef Py_ssize_t at_once = piece.depth if matrix.column_step == pd_size(matrix.type) else STREAMS, first = 0
        while first < piece.depth and not is_staged:  # what follows in the last unit meets zero weights
            shift = part_of(self.shift, 0, piece.first + first)
            self.panels.reals.copy(pd_matrix(room + first * size, self.type, step, size), part_of(matrix, 0, first),
                                   rows, min(at_once, piece.depth - first), &shift if self.shift.data else NULL)
            first += at_once
        return pd_rows(room, step, rows)
