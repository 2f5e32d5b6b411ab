"""Keys for the caches of descriptors and plans. Every call makes one, so they must cost next to nothing."""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize

cnp.import_array()

cdef enum:
    MAX_DEPTH = 6
    LAYOUT_WORDS = 512

# Types whose equal values mean the same to every argument. Not float: 1.0 equals 1, and may be refused where 1 is not.
cdef set PLAIN_TYPES = {int, bool, str, type(None), type}
cdef object NO_KEY = object()


def add_plain_types(*kinds):
    """Let the values of these immutable types serve in keys as they are."""
    PLAIN_TYPES.update(kinds)


cdef bint all_plain(values, int depth) except -1:
    for value in values:
        if type(value) not in PLAIN_TYPES and not (type(value) is tuple and depth and all_plain(value, depth - 1)):
            return False
    return True


def is_plain(values):
    """Whether some values serve as a key as they are."""
    return all_plain(values, MAX_DEPTH)


cdef object key_of(value, int depth):
    cdef list keys
    if value is None or type(value) is int or type(value) in PLAIN_TYPES:
        return value
    if type(value) is float or isinstance(value, cnp.dtype):
        return type(value), value
    if depth == 0 or not (isinstance(value, tuple) or type(value) is list):
        return NO_KEY
    keys = []
    for item in value:
        key = key_of(item, depth - 1)
        if key is NO_KEY:
            return NO_KEY
        keys.append(key)
    return tuple(keys)


def plain_key(value):
    """A key for unchecked arguments, in which lists count as tuples. None if they hold arrays or other objects."""
    key = key_of(value, MAX_DEPTH)
    return None if key is NO_KEY else key


cdef object plain_layouts(tuple arrays):
    """`layouts`, or None unless each array is a plain NumPy array or None."""
    cdef Py_ssize_t words[LAYOUT_WORDS]
    cdef int used = 0, axis, rank
    for array in arrays:
        rank = cnp.PyArray_NDIM(array) if cnp.PyArray_CheckExact(array) else 0
        if used + 2 * rank + 1 > LAYOUT_WORDS or not (array is None or cnp.PyArray_CheckExact(array)):
            return None
        if array is None:
            words[used] = -1
        else:
            words[used] = (cnp.PyArray_TYPE(array) << 16 | rank << 8 | cnp.PyArray_ISNOTSWAPPED(array) << 1
                           | cnp.PyArray_ISALIGNED(array))
        for axis in range(rank):
            words[used + 1 + 2 * axis] = cnp.PyArray_DIM(array, axis)
            words[used + 2 + 2 * axis] = cnp.PyArray_STRIDE(array, axis)
        used += 2 * rank + 1
    return PyBytes_FromStringAndSize(<char *> words, used * sizeof(Py_ssize_t))


cpdef object layouts(tuple arrays):
    """Everything about some arrays but their data, as a key. They may be on any device, or None."""
    key = plain_layouts(arrays)
    if key is not None:
        return key
    return tuple([None if array is None else (array.device, array.shape, array.strides, array.dtype,
                                              array.flags.aligned) for array in arrays])
