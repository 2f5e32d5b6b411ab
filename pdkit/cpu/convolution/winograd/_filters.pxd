from libc.stdint cimport uint32_t

from pdkit._native.api cimport pd_epilogue
from pdkit._native.table cimport Kernels
from pdkit.cpu.engine._staging cimport Phase


# kernels/families/winograd.h, which has the contracts.
cdef extern from "kernels/families/winograd.h" nogil:
    enum:
        PD_MAX_POSITIONS

    ctypedef struct pd_pass:
        const char *source "from"
        char *to
        Py_ssize_t from_step, to_step
        Py_ssize_t counts[2]
        Py_ssize_t from_steps[2]
        Py_ssize_t to_steps[2]
        Py_ssize_t vectors

    ctypedef struct pd_ending:
        Py_ssize_t last_outputs, channel
        const pd_epilogue *epilogue
        uint32_t inverse
        int shift, adds

    ctypedef double (*pd_input_pass)(const pd_pass *, Py_ssize_t, Py_ssize_t, bint) noexcept nogil

    ctypedef struct pd_transform:
        int outputs, positions
        const double *points
        const double *scales
        pd_input_pass input, gradient
        void (*output)(const pd_pass *, const pd_ending *) noexcept nogil

    ctypedef struct pd_term:
        const char *source "from"
        double factor

    ctypedef struct pd_winograd:
        const pd_transform *transforms
        void (*weighted_sum)(char *, const pd_term *, Py_ssize_t, Py_ssize_t) noexcept nogil
        double (*smallest_peak)(const char **, Py_ssize_t, Py_ssize_t) noexcept nogil
        void (*raise_peaks)(char *, const char *, Py_ssize_t, Py_ssize_t) noexcept nogil


# These two are the classes of schemes.py.
cdef struct Piece:
    Py_ssize_t strand, first, taps

cdef struct Filter:
    Py_ssize_t taps, period, first_tap, tap_step
    Py_ssize_t transform, outputs, positions, longest
    const double *weights
    # These undo the multiple that an exact transform leaves.
    uint32_t inverse
    int shift
    const Piece *pieces
    Py_ssize_t piece_count, strands, products
    # The pixels of a strand that its pieces' patches cover together.
    Py_ssize_t extent
    # The products of this axis's earlier filters.
    Py_ssize_t products_before


cdef class Filters:
    cdef Filter *filters[3]
    cdef Py_ssize_t counts[3]
    cdef Py_ssize_t kernel[3]
    cdef Py_ssize_t products[3]
    # Of packed weights: the transformed ones, and after those the plain taps.
    cdef readonly Py_ssize_t transformed_planes, planes
    cdef list kept

    cdef const Filter *of_phase(self, int axis, const Phase *phase) noexcept nogil
    cdef Py_ssize_t first_plane(self, const Filter **filters) noexcept nogil
    cdef void add_to_taps(self, const pd_winograd *family, char *taps, char *planes, Py_ssize_t plane_bytes,
                          Py_ssize_t vectors) noexcept nogil


cdef inline const pd_winograd *family_of(Kernels kernels, bint is_exact) except NULL:
    return <pd_winograd *> (kernels.family("exact_winograd") if is_exact else kernels.family("winograd"))


cdef inline bint has_product(const Filter *filter, Py_ssize_t piece, Py_ssize_t position) noexcept nogil:
    return position < filter.positions - 1 or filter.pieces[piece].taps == filter.longest


cdef inline bint count_on(Py_ssize_t *index, const Py_ssize_t *counts) noexcept nogil:
    """Step to the next index of three nested loops. After the last, return to the first and say False."""
    cdef int axis
    for axis in range(2, -1, -1):
        index[axis] += 1
        if index[axis] < counts[axis]:
            return True
        index[axis] = 0
    return False
