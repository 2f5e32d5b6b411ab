from pdkit._native.api cimport pd_kernels, pd_type
from pdkit._native.table cimport Kernels


# An axis of a copy, with its steps in the source, in the target and among the zero points.
cdef struct Extent:
    Py_ssize_t size, source, target, shift


cdef class Side:
    cdef const pd_kernels *kernels
    cdef tuple arguments
    cdef pd_type type, real
    cdef readonly bint is_staged
    cdef readonly Py_ssize_t nbytes
    # The bytes that the kernel moves by for each role. FIRST and SECOND both stand for the side's own axis.
    cdef Py_ssize_t steps[5]
    cdef Extent extents[4]
    cdef Py_ssize_t rows, columns, pieces, pieces_per_job
    # The lanes in each plane of a copy, or 0 if it is not in planes, and the zeros that follow its last lane.
    cdef Py_ssize_t plane_lanes, cleared_bytes

    cdef int lay_out_copy(self, list extents, Kernels kernels, lanes) except -1
    cdef Side with_strides(self, tuple strides)
    cdef int cut_into_pieces(self, list extents) except -1
    cdef int stage(self, char *target, const char *source, const void *zero_points) except -1
