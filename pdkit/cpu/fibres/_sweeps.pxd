from pdkit._native.api cimport pd_epilogue, pd_kernels
from pdkit._native.entry cimport Booking, Entry
from pdkit._native.epilogue cimport BoundEpilogue
from pdkit.cpu.fibres._flat cimport Flat
from pdkit.cpu.fibres._kernels cimport pd_fibre_kernels, pd_summary, pd_terms, pd_totals


# As in cutting.py.
cdef struct Cut:
    bint across, is_shared
    Py_ssize_t slabs, fibres, length, group, repeats
    Py_ssize_t bundle_fibres, piece_fibres, piece_length, part_length, parts, bundles_per_job

# Where a bundle's latest values are.
cdef enum Home:
    IN_SOURCE
    IN_BUFFER
    IN_RESULT

cdef struct Bundle:
    const Call *call
    Py_ssize_t slab, first, count
    int worker
    Home home
    bint has_powers
    pd_totals totals
    pd_terms terms

# Turns one bundle into its share of the result. Only one that threads share can be interrupted.
ctypedef int (*Recipe)(Bundle *bundle) except -1 nogil

cdef struct Call:
    const pd_kernels *kernels
    const pd_fibre_kernels *family
    Cut cut
    Recipe recipe
    const void *settings
    Flat source, result
    # Null, or a real for each position.
    const char *weights
    const char *biases
    int workers
    Py_ssize_t bundles_per_slab, room
    # Each worker's memory, and the totals of each part of a shared bundle.
    char *areas
    Py_ssize_t area_bytes
    double *partials
    pd_epilogue epilogue


cdef class FibreEntry(Entry):
    cdef Call template
    cdef BoundEpilogue epilogue
    cdef int source_slot
    cdef Booking areas, partials

    cdef int run_call(self, Call *call, char **addresses, char *scratch) except -1


cdef int summarize(Bundle *bundle, pd_summary kind, bint keeps_powers) except -1 nogil
cdef int transform(Bundle *bundle, bint of_powers) except -1 nogil
