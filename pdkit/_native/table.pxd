from pdkit._native.api cimport pd_kernels


cdef class Kernels:
    cdef const pd_kernels *build
    # The f32 or f64 build that does this one's copies and out-of-line epilogue.
    cdef const pd_kernels *reals
    cdef readonly str isa, arithmetic
    cdef readonly int lanes, unit_size, max_vectors, per_unit
    cdef readonly bint masks_lanes, has_weight_sums
    cdef readonly tuple max_rows

    cdef const void *family(self, const char *name) except NULL
