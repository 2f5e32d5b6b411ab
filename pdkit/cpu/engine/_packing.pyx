"""Rearranging weights into panels, with threads, since a plain call pays for it every time."""

cimport numpy as cnp
from libc.stdlib cimport labs
from libc.string cimport memset

from pdkit._native.api cimport ceil_div, pd_kernels, pd_matrix, pd_size, pd_type
from pdkit._native.epilogue cimport type_of
from pdkit._native.parallel cimport run_jobs
from pdkit._native.table cimport Kernels

cnp.import_array()

cdef enum:
    JOB_ROWS = 64
    BYTES_PER_THREAD = 1 << 16


cdef struct Array:
    char *data
    pd_type type
    const cnp.npy_intp *shape
    const cnp.npy_intp *strides

cdef struct Packing:
    const pd_kernels *kernels
    Array weights, packed
    Py_ssize_t row_blocks


cdef Array array_of(cnp.ndarray array) except *:
    return Array(<char *> cnp.PyArray_DATA(array), type_of(array.dtype), cnp.PyArray_DIMS(array),
                 cnp.PyArray_STRIDES(array))


cdef void pack_block(void *context, Py_ssize_t job, int worker, Py_ssize_t previous) noexcept nogil:
    cdef const Packing *packing = <Packing *> context
    cdef const cnp.npy_intp *shape = packing.packed.shape
    cdef const cnp.npy_intp *to = packing.packed.strides
    cdef const cnp.npy_intp *of = packing.weights.strides
    cdef Py_ssize_t row = job % packing.row_blocks * JOB_ROWS, rest = job // packing.row_blocks, tap, r
    cdef Py_ssize_t chunk = rest % shape[2], panel = rest // shape[2] % shape[1], group = rest // shape[2] // shape[1]
    cdef Py_ssize_t taps = shape[3], lanes = min(shape[5], packing.weights.shape[1] - panel * shape[5])
    cdef Py_ssize_t rows = min(JOB_ROWS, shape[4] - row, packing.weights.shape[2] - chunk * shape[4] - row)
    cdef Py_ssize_t size = pd_size(packing.packed.type)
    cdef char *target = packing.packed.data + group * to[0] + panel * to[1] + chunk * to[2] + row * to[4]
    cdef char *origin = packing.weights.data + group * of[0] + panel * shape[5] * of[1]
    origin += (chunk * shape[4] + row) * of[2]
    if rows <= 0:
        return
    # Copy along whichever axis lies closer in the weights, so that the copy can transpose whole vectors.
    if taps > 1 and labs(of[3]) < min(labs(of[2]), labs(of[1])):
        for r in range(rows):
            packing.kernels.copy(pd_matrix(target + r * to[4], packing.packed.type, to[3], size),
                                 pd_matrix(origin + r * of[2], packing.weights.type, of[3], of[1]), taps, lanes, NULL)
    else:
        for tap in range(taps):
            packing.kernels.copy(pd_matrix(target + tap * to[3], packing.packed.type, to[4], size),
                                 pd_matrix(origin + tap * of[3], packing.weights.type, of[2], of[1]), rows, lanes, NULL)
    for tap in range(taps if lanes < shape[5] else 0):
        for r in range(rows):
            memset(target + tap * to[3] + r * to[4] + lanes * size, 0, (shape[5] - lanes) * size)


def pack_panels(Kernels kernels not None, cnp.ndarray weights not None, cnp.ndarray packed not None):
    """Copy (groups, channels, rows, taps) into (groups, panels, chunks, taps, rows of a chunk, channels of a panel).

    Channels past the last are zeros, and rows past the last are left alone.
    """
    cdef Packing packing = Packing(kernels.reals, array_of(weights), array_of(packed), 0)
    groups, channels, rows, taps = (<object> weights).shape
    _, panels, chunks, _, chunk_rows, lanes = (<object> packed).shape
    assert (<object> packed).shape[:4] == (groups, ceil_div(channels, lanes), ceil_div(rows, chunk_rows), taps)
    assert lanes == 1 or packing.packed.strides[5] == pd_size(packing.packed.type)
    packing.row_blocks = ceil_div(chunk_rows, JOB_ROWS)
    workers = min(cnp.PyArray_NBYTES(packed) // BYTES_PER_THREAD + 1, 1 << 16)
    run_jobs(pack_block, &packing, groups * panels * chunks * packing.row_blocks, workers)
