"""Memory for results and scratch work, and quick looks at where NumPy arrays lie."""

cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uintptr_t

from pdkit.errors import InvalidArgument

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    object PyArray_NewFromDescr(PyTypeObject *kind, cnp.dtype dtype, int rank, cnp.npy_intp *dims,
                                cnp.npy_intp *strides, void *data, int flags, PyObject *parent)

cdef enum:
    CACHE_LINE = 64
    MAX_AXES = 64
    # Fresh memory costs a page fault every 4 kB, so scratch buffers up to this size are kept for later calls.
    KEPT_BYTES = 32 << 20
    KEPT_BUFFERS = 16

cdef list spare_buffers = []


cdef void *address(object array, tuple shape, tuple strides, Py_ssize_t itemsize, bint written) except? NULL:
    """The data of an array that must have exactly this layout."""
    cdef int axis
    cdef bint fits = cnp.PyArray_Check(array) and cnp.PyArray_NDIM(array) == len(shape)
    fits = fits and cnp.PyArray_ITEMSIZE(array) == itemsize and cnp.PyArray_ISALIGNED(array)
    fits = fits and not cnp.PyArray_ISOBJECT(array) and (cnp.PyArray_ISWRITEABLE(array) or not written)
    for axis in range(len(shape) if fits else 0):
        if cnp.PyArray_DIM(array, axis) != <Py_ssize_t> shape[axis]:
            fits = False
        elif cnp.PyArray_DIM(array, axis) > 1 and cnp.PyArray_STRIDE(array, axis) != <Py_ssize_t> strides[axis]:
            fits = fits and cnp.PyArray_SIZE(array) == 0
    if not fits:
        raise InvalidArgument(f"expected an array of shape {shape} with strides {strides} and {itemsize}-byte elements")
    return cnp.PyArray_DATA(array)


cdef void *vector_address(object array, Py_ssize_t count, Py_ssize_t itemsize) except? NULL:
    """The data of a contiguous array that must have `count` elements."""
    if not (cnp.PyArray_Check(array) and cnp.PyArray_ISCARRAY_RO(array)
            and cnp.PyArray_SIZE(array) == count and cnp.PyArray_ITEMSIZE(array) == itemsize):
        raise InvalidArgument(f"expected a contiguous array of {count} {itemsize}-byte elements")
    return cnp.PyArray_DATA(array)


cpdef object empty(tuple shape, cnp.dtype dtype, tuple strides=None):
    """An uninitialised array that starts on a cache line, where vector stores do not straddle two.

    `strides` must be those of a dense array.
    """
    cdef cnp.npy_intp dims[MAX_AXES]
    cdef cnp.npy_intp steps[MAX_AXES]
    cdef int axis, rank = len(shape)
    if rank > MAX_AXES:
        raise InvalidArgument(f"NumPy arrays cannot have {rank} axes")
    size = dtype.itemsize
    for axis in range(rank):
        size *= shape[axis]
        dims[axis] = shape[axis]
        steps[axis] = 0 if strides is None else strides[axis]
    cdef cnp.npy_intp nbytes = size + CACHE_LINE
    block = cnp.PyArray_EMPTY(1, &nbytes, cnp.NPY_UINT8, False)
    cdef uintptr_t start = (<uintptr_t> cnp.PyArray_DATA(block) + CACHE_LINE - 1) & ~<uintptr_t> (CACHE_LINE - 1)
    Py_INCREF(dtype)
    array = PyArray_NewFromDescr(&PyArray_Type, dtype, rank, dims, NULL if strides is None else &steps[0],
                                 <void *> start, cnp.NPY_ARRAY_WRITEABLE, NULL)
    cnp.set_array_base(array, block)
    return array


cdef (char *, char *) bounds(cnp.ndarray array) noexcept:
    cdef char *low = <char *> cnp.PyArray_DATA(array)
    cdef char *high = low + cnp.PyArray_ITEMSIZE(array)
    cdef Py_ssize_t reach
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(array)):
        reach = (cnp.PyArray_DIM(array, axis) - 1) * cnp.PyArray_STRIDE(array, axis)
        if reach < 0:
            low += reach
        else:
            high += reach
    return low, high


cdef Py_ssize_t common_divisor(Py_ssize_t a, Py_ssize_t b) noexcept:
    return common_divisor(b, a % b) if b else a


cdef (Py_ssize_t, Py_ssize_t) pixels_of(cnp.ndarray array) noexcept:
    """The bytes of the contiguous axis, and a number that divides every other stride."""
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array), length = size, pitch = 0
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(array)):
        if cnp.PyArray_STRIDE(array, axis) == size and length == size:
            length *= cnp.PyArray_DIM(array, axis)
        elif cnp.PyArray_DIM(array, axis) > 1:
            pitch = common_divisor(abs(cnp.PyArray_STRIDE(array, axis)), pitch)
    return length, pitch


cdef bint interleave(cnp.ndarray first, cnp.ndarray second) noexcept:
    """Whether each keeps to its own part of every pixel, as two channel slices of one array do."""
    cdef Py_ssize_t first_length, first_pitch, second_length, second_pitch
    first_length, first_pitch = pixels_of(first)
    second_length, second_pitch = pixels_of(second)
    cdef Py_ssize_t pitch = common_divisor(first_pitch, second_pitch)
    if pitch == 0:
        return False
    cdef Py_ssize_t distance = (<char *> cnp.PyArray_DATA(second) - <char *> cnp.PyArray_DATA(first)) % pitch
    if distance < 0:
        distance += pitch
    return first_length <= distance <= pitch - second_length


cpdef bint may_overlap(cnp.ndarray output, inputs) except -1:
    """False if a quick look shows that `output` shares no memory with any array among `inputs`."""
    cdef char *low
    cdef char *high
    cdef char *other_low
    cdef char *other_high
    low, high = bounds(output)
    for array in inputs:
        if cnp.PyArray_Check(array):
            other_low, other_high = bounds(array)
            if low < other_high and other_low < high and not interleave(output, array):
                return True
    return False


cpdef cnp.ndarray borrow(Py_ssize_t nbytes):
    """Scratch memory that no other call is using."""
    cdef cnp.ndarray buffer
    if spare_buffers:
        buffer = spare_buffers.pop()
        if cnp.PyArray_DIM(buffer, 0) >= nbytes:
            return buffer
    return cnp.PyArray_EMPTY(1, <cnp.npy_intp *> &nbytes, cnp.NPY_UINT8, False)


cpdef give_back(cnp.ndarray buffer):
    if cnp.PyArray_DIM(buffer, 0) <= KEPT_BYTES and len(spare_buffers) < KEPT_BUFFERS:
        spare_buffers.append(buffer)
