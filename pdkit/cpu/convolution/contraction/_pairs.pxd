# Listing the pairs that each result sums along one axis. No pair lies in padding, or between the steps of a stride.

from pdkit._native.api cimport ceil_div
from pdkit.cpu.convolution.contraction._terms cimport Axis

cdef enum:
    # Fewer positions than this are not worth taking as a run.
    SHORTEST_RUN = 3


cdef extern from "kernels/families/contraction.h" nogil:
    ctypedef struct pd_pairs:
        Py_ssize_t count, sums_offset
        Py_ssize_t offsets[2]

    ctypedef struct pd_side:
        const char *data
        bint is_vector
        Py_ssize_t count, step, sums_step
        Py_ssize_t loop_steps[4]

    ctypedef struct pd_contraction:
        pd_side sides[2]
        const pd_pairs *lists[3]
        Py_ssize_t lengths[3]
        int loop_of[3]
        Py_ssize_t depth, block, lanes, lane_step
        char *sums
        bint adds_lanes

    ctypedef struct pd_contraction_kernels:
        void (*contract)(const pd_contraction *) noexcept nogil


# The positions of each side from one pair to the next are `steps`. A transposed axis also needs the greatest
# `common` divisor of its stride and dilation, and the `inverse` of -steps[0] modulo steps[1].
cdef struct Pairing:
    Axis axis
    Py_ssize_t steps[2]
    Py_ssize_t common, inverse


cdef inline Py_ssize_t steps_to_cover(Py_ssize_t distance, Py_ssize_t step) noexcept nogil:
    return 0 if distance <= 0 else distance if step == 1 else ceil_div(distance, step)


cdef inline pd_pairs unclipped_pairs(const Pairing *pairing, Py_ssize_t result) noexcept nogil:
    """A result's pairs if side 0 had no ends, with positions for offsets."""
    cdef const Axis *axis = &pairing.axis
    cdef Py_ssize_t place = result + axis.padding, period = pairing.steps[1]
    cdef pd_pairs pairs
    if not axis.transposed:
        pairs.count, pairs.offsets[0], pairs.offsets[1] = axis.sizes[1], result * axis.stride - axis.padding, 0
        return pairs
    pairs.offsets[1] = (place // pairing.common % period + period) * pairing.inverse % period
    pairs.offsets[0] = (place - pairs.offsets[1] * axis.dilation) // axis.stride
    pairs.count = 0 if place % pairing.common else steps_to_cover(axis.sizes[1] - pairs.offsets[1], period)
    return pairs


cdef inline Py_ssize_t list_pairs(pd_pairs *entries, const Pairing *pairing, Py_ssize_t first, Py_ssize_t results,
                                  const Py_ssize_t *byte_steps, Py_ssize_t sums_step) noexcept nogil:
    """List those of some results that have any pairs, and return how many do. `byte_steps` are each side's."""
    cdef const Axis *axis = &pairing.axis
    # Results a `period` apart differ only by a move along side 0, so they are listed together. But where side 1 is
    # the longer, it is neighbours that differ only by a move along that.
    cdef Py_ssize_t period = axis.stride if axis.transposed else 1, move = 1 if axis.transposed else axis.stride
    cdef Py_ssize_t step = max(pairing.steps[0], -pairing.steps[0]), length = 0, start, result, place, low, high
    cdef pd_pairs pairs
    if period > 1 and axis.sizes[1] > axis.sizes[0] * period:
        period = results
    for start in range(min(period, results)):
        pairs, result = unclipped_pairs(pairing, first + start), start
        while result < results and pairs.count:
            # A transposed axis walks side 0 backwards, so it counts from the far end.
            place = axis.sizes[0] - 1 - pairs.offsets[0] if axis.transposed else pairs.offsets[0]
            low, high = steps_to_cover(-place, step), pairs.count
            if place + (high - 1) * step >= axis.sizes[0]:
                high = steps_to_cover(axis.sizes[0] - place, step)
            if low < high:
                entries[length].count, entries[length].sums_offset = high - low, result * sums_step
                entries[length].offsets[0] = (pairs.offsets[0] + low * pairing.steps[0]) * byte_steps[0]
                entries[length].offsets[1] = (pairs.offsets[1] + low * pairing.steps[1]) * byte_steps[1]
                length += 1
            pairs.offsets[0] += move
            result += period
    return length


cdef inline bint moves_one_side(const pd_pairs *entry) noexcept nogil:
    return (entry[1].offsets[0] == entry.offsets[0]) != (entry[1].offsets[1] == entry.offsets[1])


cdef inline bint moves_alike(const pd_pairs *first, const pd_pairs *later) noexcept nogil:
    """Whether the entry after `later` is to it as the one after `first` is to that."""
    return (later[1].count == first.count
            and later[1].offsets[0] - later.offsets[0] == first[1].offsets[0] - first.offsets[0]
            and later[1].offsets[1] - later.offsets[1] == first[1].offsets[1] - first.offsets[1]
            and later[1].sums_offset - later.sums_offset == first[1].sums_offset - first.sums_offset)


cdef inline void find_runs(Py_ssize_t *runs, const pd_pairs *entries, Py_ssize_t length) noexcept nogil:
    """A run is entries that differ only by even moves along one side. `runs` gets the length of each at its start."""
    cdef Py_ssize_t first = 0, last
    cdef const pd_pairs *entry
    while first < length:
        entry, last = entries + first, first
        if first + 1 < length and moves_one_side(entry):
            while last + 1 < length and moves_alike(entry, entries + last):
                last += 1
        runs[first] = last + 1 - first
        first = last + 1
