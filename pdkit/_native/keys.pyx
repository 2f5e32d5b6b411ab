"""Keys for the caches of descriptors and plans. Every call makes one, so they must cost next to nothing."""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize

cnp.import_array()

cdef enum:
    MAX_DEPTH = 6
    LAYOUT_WORDS = 512

# Types whose equal values mean the same to every argument. Not float: 1.0 equals 1, and may be refused where 1 is not.
cdef set PLAIN_TYPES = {int, bool, str, type(None), type}
# For some kinds of post-op: the names of their plain attributes, and whether they also have an `operand`.
cdef dict ENTRY_TYPES = {}
# A key is flat, which makes it quick to build and to compare. These mark where its sequences begin and end.
cdef object BEGIN = object(), END = object()
cdef tuple NOTHING = ()


def add_plain_types(*kinds):
    """Let the values of these immutable types serve in keys as they are."""
    PLAIN_TYPES.update(kinds)


def add_entry_type(kind, *names, has_operand=False):
    """Let an immutable post-op stand in keys by these attributes, with no call of its own `__hash__`."""
    ENTRY_TYPES[kind] = names, has_operand


cdef bint all_plain(values, int depth) except -1:
    for value in values:
        if type(value) not in PLAIN_TYPES and not (type(value) is tuple and depth and all_plain(value, depth - 1)):
            return False
    return True


def is_plain(values):
    """Whether some values serve as a key as they are."""
    return all_plain(values, MAX_DEPTH)


cdef bint extend_key(list key, list operands, value, int depth) except -1:
    """Returns whether the value can be part of a key."""
    kind = type(value)
    if value is None or kind is int or kind is bool or kind is str or value is NOTHING:
        key.append(value)
    elif kind is float or isinstance(value, cnp.dtype):
        key.append(kind)
        key.append(value)
    elif depth and (isinstance(value, tuple) or kind is list):
        key.append(BEGIN)
        for item in value:
            if not extend_key(key, operands, item, depth - 1):
                return False
        key.append(END)
    elif kind in ENTRY_TYPES:
        names, has_operand = ENTRY_TYPES[kind]
        key.append(kind)
        for name in names:
            key.append(getattr(value, name))
        if has_operand:
            operands.append(value.operand)
    elif kind in PLAIN_TYPES:
        key.append(value)
    else:
        return False
    return True


def call_key(kind, settings, options):
    """A key for a function's unchecked arguments, and the operands of its pre-ops and post-ops, which are not in it.

    Lists count as tuples. The key is None if the arguments hold any other arrays or objects.
    """
    cdef list key = [kind], operands = []
    if not extend_key(key, operands, settings, MAX_DEPTH):
        return None, ()
    for option in options[::-1]:  # the pre-ops are the last option, and their operands come first
        if not extend_key(key, operands, option, MAX_DEPTH):
            return None, ()
    return tuple(key), tuple(operands)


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
