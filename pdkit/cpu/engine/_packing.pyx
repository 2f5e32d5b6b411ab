"""Rearranging weights into panels, with threads, since a plain call pays for it every time."""

cimport numpy as cnp
from libc.stdlib cimport labs
from libc.string cimport memset

from pdkit._native.api cimport ceil_div, pd_kernels, pd_matrix, pd_size, pd_type
from pdkit._native.entry cimport type_of
from pdkit._native.parallel cimport run_jobs
from pdkit._native.table cimport Kernels

cnp.import_array()

cdef enum:
    JOB_DEPTH = 64
    BYTES_PER_THREAD = 1 << 16

# The axes of the weights, and of the packed weights.
cdef enum:
    FROM_GROUP, FROM_CHANNEL, FROM_DEPTH, FROM_TAP
cdef enum:
    TO_GROUP, TO_PANEL, TO_CHUNK, TO_TAP, TO_DEPTH, TO_LANE


cdef struct Array:
    char *data
    pd_type type
    const cnp.npy_intp *shape
    const cnp.npy_intp *strides

cdef struct Packing:
    const pd_kernels *kernels
    Array weights, packed
    Py_ssize_t jobs_per_chunk


cdef Array array_of(cnp.ndarray array) except *:
    return Array(<char *> cnp.PyArray_DATA(array), type_of(array.dtype), cnp.PyArray_DIMS(array),
                 cnp.PyArray_STRIDES(array))


cdef void pack_job(void *context, Py_ssize_t job, int worker, Py_ssize_t previous) noexcept nogil:
    """Up to JOB_DEPTH of one chunk of one panel."""
    cdef const Packing *packing = <Packing *> context
    cdef const Array *weights = &packing.weights
    cdef const Array *packed = &packing.packed
    cdef Py_ssize_t chunk_depth = packed.shape[TO_DEPTH], panel_lanes = packed.shape[TO_LANE]

    cdef Py_ssize_t depth_in_chunk = job % packing.jobs_per_chunk * JOB_DEPTH
    job //= packing.jobs_per_chunk
    cdef Py_ssize_t chunk = job % packed.shape[TO_CHUNK]
    job //= packed.shape[TO_CHUNK]
    cdef Py_ssize_t panel = job % packed.shape[TO_PANEL], group = job // packed.shape[TO_PANEL]

    cdef Py_ssize_t first_channel = panel * panel_lanes, first_depth = chunk * chunk_depth + depth_in_chunk
    cdef Py_ssize_t lanes = min(panel_lanes, weights.shape[FROM_CHANNEL] - first_channel)
    cdef Py_ssize_t depth = min(JOB_DEPTH, chunk_depth - depth_in_chunk, weights.shape[FROM_DEPTH] - first_depth)
    if depth <= 0:
        return
    cdef char *origin = weights.data + group * weights.strides[FROM_GROUP]
    origin += first_channel * weights.strides[FROM_CHANNEL] + first_depth * weights.strides[FROM_DEPTH]
    cdef char *target = packed.data + group * packed.strides[TO_GROUP] + panel * packed.strides[TO_PANEL]
    target += chunk * packed.strides[TO_CHUNK] + depth_in_chunk * packed.strides[TO_DEPTH]
    copy_lanes(packing, target, origin, depth, lanes)
    if lanes < panel_lanes:
        clear_other_lanes(packed, target, depth, lanes)


cdef void copy_lanes(const Packing *packing, char *target, char *origin, Py_ssize_t depth,
                     Py_ssize_t lanes) noexcept nogil:
    """A matrix's rows run along taps or depth, whichever lies closer in the weights, so whole vectors transpose."""
    cdef const cnp.npy_intp *from_step = packing.weights.strides
    cdef const cnp.npy_intp *to_step = packing.packed.strides
    cdef Py_ssize_t taps = packing.packed.shape[TO_TAP], _
    cdef pd_matrix source = pd_matrix(origin, packing.weights.type, from_step[FROM_DEPTH], from_step[FROM_CHANNEL])
    cdef pd_matrix to = pd_matrix(target, packing.packed.type, to_step[TO_DEPTH], pd_size(packing.packed.type))
    if taps > 1 and labs(from_step[FROM_TAP]) < min(labs(from_step[FROM_DEPTH]), labs(from_step[FROM_CHANNEL])):
        source.row_step, to.row_step = from_step[FROM_TAP], to_step[TO_TAP]
        for _ in range(depth):
            packing.kernels.copy(to, source, taps, lanes, NULL)
            source.data += from_step[FROM_DEPTH]
            to.data += to_step[TO_DEPTH]
    else:
        for _ in range(taps):
            packing.kernels.copy(to, source, depth, lanes, NULL)
            source.data += from_step[FROM_TAP]
            to.data += to_step[TO_TAP]


cdef void clear_other_lanes(const Array *packed, char *target, Py_ssize_t depth, Py_ssize_t lanes) noexcept nogil:
    cdef Py_ssize_t size = pd_size(packed.type), tap, k
    cdef char *first_lane
    for tap in range(packed.shape[TO_TAP]):
        for k in range(depth):
            first_lane = target + tap * packed.strides[TO_TAP] + k * packed.strides[TO_DEPTH]
            memset(first_lane + lanes * size, 0, (packed.shape[TO_LANE] - lanes) * size)


def pack_panels(Kernels kernels not None, cnp.ndarray weights not None, cnp.ndarray packed not None):
    """Copy (groups, channels, depth, taps) into (groups, panels, chunks, taps, depth of a chunk, channels of a panel).

    Channels past the last are zeros, and depth past the last is left alone.
    """
    cdef Packing packing = Packing(kernels.reals, array_of(weights), array_of(packed), 0)
    groups, channels, depth, taps = (<object> weights).shape
    _, panels, chunks, _, chunk_depth, lanes = (<object> packed).shape
    assert (<object> packed).shape[:4] == (groups, ceil_div(channels, lanes), ceil_div(depth, chunk_depth), taps)
    assert lanes == 1 or packing.packed.strides[TO_LANE] == pd_size(packing.packed.type)
    packing.jobs_per_chunk = ceil_div(chunk_depth, JOB_DEPTH)
    workers = min(cnp.PyArray_NBYTES(packed) // BYTES_PER_THREAD + 1, 1 << 16)
    run_jobs(pack_job, &packing, groups * panels * chunks * packing.jobs_per_chunk, workers)
