"""A scheme's filters as native code reads them, and the transform of the weights.

Packed weights are [group][panel][plane][input channel][lane]. Each kind of phase has a range of planes, ordered by
position and then by piece. The plain taps come last, for outputs that have to be computed directly.
"""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc

from pdkit._native.api cimport ceil_div
from pdkit._native.buffers cimport vector_address
from pdkit._native.parallel cimport run_jobs

import numpy as np

from pdkit._native import table

cnp.import_array()

cdef enum:
    # A job takes this many vectors of each plane, and a thread at least this many bytes.
    VECTORS_PER_JOB = 64
    BYTES_PER_THREAD = 1 << 18
    MAX_TERMS = PD_MAX_POSITIONS * PD_MAX_POSITIONS * PD_MAX_POSITIONS


def listed_transforms(bint is_exact):
    """The outputs, positive points and scales of each transform that the kernels have."""
    cdef const pd_transform *each = family_of(table.kernels("f32"), is_exact).transforms
    listed = []
    while each.outputs:
        points = [each.points[pair] for pair in range((each.positions - 1) // 2)]
        listed.append((each.outputs, points, [each.scales[position] for position in range(each.positions)]))
        each += 1
    return listed


cdef struct Weights:
    void *filters
    const pd_winograd *family
    char *data
    Py_ssize_t plane_bytes, vectors, vector_bytes, jobs_per_panel
    double safe_peak
    bint is_safe, is_gradient


@cython.final
@cython.auto_pickle(False)
cdef class Filters:
    def __init__(self, axes, kernel):
        cdef Filter *filter
        self.kept, self.transformed_planes = [], 1
        for axis in range(3):
            self.counts[axis], self.kernel[axis] = len(axes[axis]), kernel[axis]
            self.filters[axis] = filter = <Filter *> PyMem_Malloc(self.counts[axis] * sizeof(Filter))
            if not filter:
                raise MemoryError
            for each in axes[axis]:
                transform, pieces = each.transform, np.array(each.pieces, np.intp)
                self.kept += [transform.weights, pieces]
                filter.taps, filter.period, filter.first_tap, filter.tap_step = each.taps
                filter.transform, filter.outputs, filter.positions = transform[:3]
                filter.longest, filter.weights = transform.taps, <double *> cnp.PyArray_DATA(transform.weights)
                filter.shift = (transform.multiple & -transform.multiple).bit_length() - 1
                filter.inverse = pow(transform.multiple >> filter.shift, -1, 1 << 32)
                filter.pieces, filter.piece_count = <Piece *> cnp.PyArray_DATA(pieces), len(pieces)
                filter.strands = min(filter.period, filter.taps)
                filter.extent = max([piece.first for piece in each.pieces], default=0) + filter.positions
                filter.products, filter.products_before = each.products, self.products[axis]
                self.products[axis] += filter.products
                filter += 1
            self.transformed_planes *= self.products[axis]
        self.planes = self.transformed_planes + self.kernel[0] * self.kernel[1] * self.kernel[2]

    def __dealloc__(self):
        for axis in range(3):
            PyMem_Free(self.filters[axis])

    cdef const Filter *of_phase(self, int axis, const Phase *phase) noexcept nogil:
        cdef const Filter *filter = self.filters[axis]
        while filter.taps != phase.taps or filter.first_tap != phase.first_tap:
            filter += 1
        return filter

    cdef Py_ssize_t first_plane(self, const Filter **filters) noexcept nogil:
        cdef Py_ssize_t in_line = filters[1].products * filters[2].products_before
        cdef Py_ssize_t in_slice = filters[1].products_before * self.products[2] + in_line
        return filters[0].products_before * self.products[1] * self.products[2] + filters[0].products * in_slice

    cdef void add_to_taps(self, const pd_winograd *family, char *taps, char *planes, Py_ssize_t plane_bytes,
                          Py_ssize_t vectors) noexcept nogil:
        """From the gradient of the transformed planes to that of the taps, where there is one kind of phase."""
        cdef Weights weights
        weights.filters, weights.family = <void *> self, family
        weights.plane_bytes, weights.is_gradient = plane_bytes, True
        transform_kind(&weights, <const Filter **> self.filters, planes, taps, vectors)

    def transform(self, Kernels kernels not None, packed, Py_ssize_t panels, Py_ssize_t plane_bytes,
                  Py_ssize_t vectors, double safe_peak):
        """Fill in the first `vectors` of each transformed plane. False if a real is NaN or over `safe_peak`."""
        cdef Py_ssize_t nbytes = panels * self.planes * plane_bytes
        cdef Weights weights = Weights(
            filters=<void *> self, family=family_of(kernels, kernels.arithmetic == "words"),
            data=<char *> vector_address(packed, nbytes, 1), plane_bytes=plane_bytes, vectors=vectors,
            vector_bytes=kernels.lanes * kernels.unit_size, jobs_per_panel=ceil_div(vectors, VECTORS_PER_JOB),
            safe_peak=safe_peak, is_safe=True, is_gradient=False
        )
        run_jobs(transform_job, &weights, panels * weights.jobs_per_panel, min(nbytes // BYTES_PER_THREAD, 1 << 16) + 1)
        return weights.is_safe


cdef void transform_job(void *context, Py_ssize_t job, int worker, Py_ssize_t previous) noexcept nogil:
    cdef Weights *weights = <Weights *> context
    cdef Py_ssize_t panel = job // weights.jobs_per_panel, first_vector = job % weights.jobs_per_panel * VECTORS_PER_JOB
    cdef Py_ssize_t vectors = min(VECTORS_PER_JOB, weights.vectors - first_vector), plane
    cdef Py_ssize_t planes = (<Filters> weights.filters).planes
    cdef Py_ssize_t transformed = (<Filters> weights.filters).transformed_planes
    cdef char *to = weights.data + panel * planes * weights.plane_bytes + first_vector * weights.vector_bytes
    cdef const char *taps = to + transformed * weights.plane_bytes
    cdef const char *tap
    for plane in range(planes - transformed if weights.family.smallest_peak else 0):
        tap = taps + plane * weights.plane_bytes
        if weights.family.smallest_peak(&tap, 1, vectors) > weights.safe_peak:
            weights.is_safe = False

    cdef Py_ssize_t kind[3]
    cdef const Filter *filters[3]
    cdef int axis
    kind[:] = [0, 0, 0]
    while True:
        for axis in range(3):
            filters[axis] = (<Filters> weights.filters).filters[axis] + kind[axis]
        to = transform_kind(weights, filters, to, taps, vectors)
        if not count_on(kind, (<Filters> weights.filters).counts):
            return


cdef char *transform_kind(const Weights *weights, const Filter **filters, char *to, const char *taps,
                          Py_ssize_t vectors) noexcept nogil:
    """Write the planes of one kind of phase, or add their gradient to the taps', and return where they end."""
    cdef pd_term terms[MAX_TERMS]
    cdef pd_term pair[2]
    cdef Py_ssize_t position[3]
    cdef Py_ssize_t positions[3]
    cdef Py_ssize_t piece[3]
    cdef Py_ssize_t pieces[3]
    cdef Py_ssize_t count, index
    cdef int axis
    for axis in range(3):
        positions[axis], pieces[axis] = filters[axis].positions, filters[axis].piece_count
        position[axis] = piece[axis] = 0
        if pieces[axis] == 0:
            return to
    while True:
        if (has_product(filters[0], piece[0], position[0]) and has_product(filters[1], piece[1], position[1])
                and has_product(filters[2], piece[2], position[2])):
            count = list_terms(weights, filters, position, piece, taps, terms)
            if weights.is_gradient:
                for index in range(count):
                    pair[0], pair[1] = pd_term(terms[index].source, 1), pd_term(to, terms[index].factor)
                    weights.family.weighted_sum(<char *> terms[index].source, pair, 2, vectors)
            else:
                weights.family.weighted_sum(to, terms, count, vectors)
            to += weights.plane_bytes
        if not count_on(piece, pieces) and not count_on(position, positions):
            return to


cdef Py_ssize_t list_terms(const Weights *weights, const Filter **filters, const Py_ssize_t *position,
                           const Py_ssize_t *piece, const char *taps, pd_term *terms) noexcept nogil:
    """A piece's taps with their factors for one position, less those whose factor is 0. Returns how many there are."""
    cdef Py_ssize_t index[3]
    cdef Py_ssize_t lengths[3]
    cdef Py_ssize_t count = 0, plane, tap
    cdef const Filter *filter
    cdef double factor
    cdef int axis
    for axis in range(3):
        index[axis], lengths[axis] = 0, filters[axis].pieces[piece[axis]].taps
    while True:
        plane, factor = 0, 1
        for axis in range(3):
            filter = filters[axis]
            tap = filter.pieces[piece[axis]].strand + (filter.pieces[piece[axis]].first + index[axis]) * filter.period
            plane = plane * (<Filters> weights.filters).kernel[axis] + filter.first_tap + tap * filter.tap_step
            factor *= filter.weights[position[axis] * filter.longest + index[axis]]
        terms[count].source, terms[count].factor = taps + plane * weights.plane_bytes, factor
        count += factor != 0
        if not count_on(index, lengths):
            return count
