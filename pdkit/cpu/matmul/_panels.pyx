"""Weights in the form that kernels read: all at once for a layer, or piece by piece as a job needs them.

A panel is some columns, row after row. All are as wide as the widest tile, except that the last has no more vectors
than it needs. *Narrow* panels keep 8-bit or 16-bit weights for floating-point data, and are always of full width.
The depth is cut into chunks. With bytes, each starts with a row of its own totals, as the tile product wants.
"""

cimport cython
cimport numpy as cnp
from libc.string cimport memset

from pdkit._native.api cimport PD_F32, PD_S8, PD_S32, PD_U8, ceil_div, pd_size, round_up
from pdkit._native.buffers cimport empty, vector_address
from pdkit._native.entry cimport type_of
from pdkit._native.parallel cimport run_jobs
from pdkit._native.table cimport Kernels

import numpy as np

cnp.import_array()

cdef enum:
    # Integers pass through a buffer of reals, with this many rows of the widest panel.
    BUFFER_ROWS = 64
    WIDEST_PANEL = 64
    BYTES_PER_THREAD = 1 << 16

cdef int TO_UNSIGNED = -128


cdef struct Packing:
    void *panels
    pd_matrix weights
    char *packed


cdef void pack_piece(void *context, Py_ssize_t job, int worker, Py_ssize_t previous) noexcept nogil:
    cdef const Packing *packing = <Packing *> context
    cdef Py_ssize_t chunks = (<Panels> packing.panels).chunks
    cdef Piece piece = (<Panels> packing.panels).piece(job // chunks, job % chunks)
    (<Panels> packing.panels).fill(packing.packed + (<Panels> packing.panels).offset(piece), packing.weights, piece)


@cython.final
@cython.auto_pickle(False)
cdef class Panels:
    """The layout of (depth, columns) weights. 8-bit ones have `zero_points`: a real for every lane of every panel."""

    def __init__(self, form, Py_ssize_t depth, Py_ssize_t columns, Py_ssize_t chunk_depth, zero_points):
        cdef Kernels kernels = form.kernels
        self.tiles, self.reals = kernels.build, kernels.reals
        self.family = <const pd_matmul_kernels *> kernels.family("matmul")
        self.stored, self.per_unit, self.is_narrow = type_of(form.stored), form.per_unit, form.is_narrow
        self.has_totals = kernels.has_weight_sums
        self.depth, self.columns, self.chunk_depth, self.width = depth, columns, chunk_depth, form.width
        assert self.width <= WIDEST_PANEL and chunk_depth > 0 and chunk_depth % self.per_unit == 0
        self.count, self.chunks = ceil_div(columns, self.width), max(ceil_div(depth, chunk_depth), 1)
        rows = <object> ceil_div(depth, self.per_unit) + self.has_totals * self.chunks
        self.panel_bytes = rows * self.row_bytes(self.width)
        self.nbytes = rows * (columns // self.width * self.row_bytes(self.width))
        if columns % self.width:
            self.nbytes += rows * self.row_bytes(columns % self.width)
        if self.per_unit > 1 or self.stored == PD_U8:
            self.zero_points = <const char *> vector_address(zero_points, self.count * self.width, kernels.unit_size)
            self.kept = zero_points

    def pack(self, cnp.ndarray weights not None):
        """All the panels of a matrix, which may have any strides."""
        assert (<object> weights).shape == (self.depth, self.columns)
        cdef cnp.ndarray packed = empty((self.nbytes,), np.dtype(np.uint8))
        cdef Packing packing
        packing.panels, packing.packed = <void *> self, <char *> cnp.PyArray_DATA(packed)
        packing.weights = pd_matrix(<char *> cnp.PyArray_DATA(weights), type_of(weights.dtype),
                                    cnp.PyArray_STRIDE(weights, 0), cnp.PyArray_STRIDE(weights, 1))
        run_jobs(pack_piece, &packing, self.count * self.chunks, min(self.nbytes // BYTES_PER_THREAD + 1, 1 << 16))
        return packed

    cdef Piece piece(self, Py_ssize_t panel, Py_ssize_t chunk) noexcept nogil:
        cdef Py_ssize_t first = chunk * self.chunk_depth, column = panel * self.width
        return Piece(panel=panel, chunk=chunk, first=first, depth=min(self.chunk_depth, self.depth - first),
                     column=column, columns=min(self.width, self.columns - column))

    cdef Py_ssize_t row_bytes(self, Py_ssize_t columns) noexcept nogil:
        return (self.width if self.is_narrow else round_up(columns, self.tiles.lanes)) * pd_size(self.stored)

    cdef Py_ssize_t offset(self, Piece piece) noexcept nogil:
        """Where a piece starts among packed weights."""
        cdef Py_ssize_t row = piece.first // self.per_unit + self.has_totals * piece.chunk
        return piece.panel * self.panel_bytes + row * self.row_bytes(piece.columns)

    cdef void fill(self, char *to, pd_matrix weights, Piece piece) noexcept nogil:
        """Write one piece of a whole matrix of weights. Narrow 8-bit ones become unsigned."""
        cdef Py_ssize_t row_bytes = self.row_bytes(piece.columns), size = pd_size(self.stored)
        cdef pd_matrix shift = pd_matrix(<char *> &TO_UNSIGNED, PD_S32, 0, 0)
        weights = part_of(weights, piece.first, piece.column)
        if self.per_unit > 1:
            self.fill_units(to, weights, piece)
            return
        if piece.columns * size < row_bytes:  # what idle lanes hold is never stored, but a subnormal would be slow
            memset(to, 0, piece.depth * row_bytes)
        if piece.depth:
            self.reals.copy(pd_matrix(to, self.stored, row_bytes, size), weights, piece.depth, piece.columns,
                            &shift if weights.type == PD_S8 else NULL)

    cdef void fill_units(self, char *to, pd_matrix weights, Piece piece) noexcept nogil:
        cdef float[BUFFER_ROWS * WIDEST_PANEL] buffer
        cdef pd_rows numbers = pd_rows(<char *> buffer, self.row_bytes(piece.columns), 0)
        cdef char *totals = to if self.has_totals else NULL
        cdef Py_ssize_t row = 0
        if self.has_totals:
            memset(totals, 0, numbers.step)
            to += numbers.step
        if piece.columns % self.tiles.lanes:
            memset(buffer, 0, BUFFER_ROWS * numbers.step)
        while row < piece.depth:
            numbers.count = min(BUFFER_ROWS, piece.depth - row)
            self.reals.copy(pd_matrix(<char *> buffer, PD_F32, numbers.step, sizeof(float)), part_of(weights, row, 0),
                            numbers.count, piece.columns, NULL)
            self.family.interleave(to + row // self.per_unit * numbers.step, totals, numbers,
                                   self.zero_points + piece.column * sizeof(float), self.per_unit)
            row += BUFFER_ROWS
