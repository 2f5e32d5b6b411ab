"""The door to native code.

An *entry* is a driver bound to packed weights, scales and the layouts of some arrays, so that a call brings it only
addresses. While it is being made it asks `Arguments` for each array, which checks the array against what the entry
will touch and gives it a *slot* in the table of addresses.
"""

cimport cython
cimport numpy as cnp

from pdkit._native.api cimport PD_BF16, PD_F16, PD_F32, PD_F64, PD_S8, PD_S16, PD_S32, PD_U8, PD_U16

from pdkit.errors import InvalidArgument

cnp.import_array()

cdef dict TYPES_BY_NAME = {
    "float32": PD_F32, "float64": PD_F64, "float16": PD_F16, "bfloat16": PD_BF16, "uint8": PD_U8, "int8": PD_S8,
    "uint16": PD_U16, "int16": PD_S16, "int32": PD_S32,
}
# NumPy takes microseconds to work out a type's name.
cdef dict known_types = {}
cdef dict SPATIAL_AXES = {3: (0, 1, None, None, 2), 4: (0, 1, None, 2, 3), 5: (0, 1, 2, 3, 4)}


cdef pd_type type_of(dtype) except *:
    code = known_types.get(dtype)
    if code is None:
        code = known_types[dtype] = TYPES_BY_NAME[dtype.name]
    return <pd_type> <int> code


cdef tuple spatial_axes(int rank):
    """For each axis of a `pd_tensor`, that of an (N, C, *spatial) array, or None where it has none."""
    return SPATIAL_AXES[rank]


cdef pd_tensor tensor_with(pd_type type, tuple strides, tuple axes) except *:
    cdef pd_tensor tensor
    cdef int index
    tensor.data, tensor.type = NULL, type
    for index in range(5):
        tensor.stride[index] = 0 if axes[index] is None else strides[axes[index]]
    return tensor


cdef pd_tensor tensor_of(desc) except *:
    """The type and strides of an (N, C, *spatial) description."""
    return tensor_with(type_of(desc.dtype), desc.strides, spatial_axes(desc.ndim))


cdef bint has_strides(cnp.ndarray array, strides) except -1:
    """Those of axes of size 1 mean nothing, and nor do any of an empty array."""
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(array)):
        if cnp.PyArray_DIM(array, axis) > 1 and cnp.PyArray_STRIDE(array, axis) != <Py_ssize_t> strides[axis]:
            return cnp.PyArray_SIZE(array) == 0
    return True


cdef tuple slice_strides(cnp.ndarray array, tuple dense):
    """The strides of a channel slice, or None if the array is not one or was described with channels first."""
    cdef int rank = cnp.PyArray_NDIM(array), axis
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array), pitch = 0
    if rank < 2 or (cnp.PyArray_DIM(array, 1) > 1 and dense[1] != size):
        return None
    cdef list strides = list(dense), fastest_first = [*range(rank - 1, 1, -1), 0]
    for axis in fastest_first:
        if cnp.PyArray_DIM(array, axis) > 1:
            pitch = cnp.PyArray_STRIDE(array, axis)
            break
    if pitch < cnp.PyArray_DIM(array, 1) * size:
        return None
    for axis in fastest_first:
        strides[axis] = pitch
        pitch *= cnp.PyArray_DIM(array, axis)
    return tuple(strides) if has_strides(array, strides) else None


cdef tuple usable_strides(array, desc, Leeway leeway):
    """The strides with which native code can use an array in place of a dense description, or None if it cannot."""
    cdef tuple shape = desc.shape, dense = desc.strides
    cdef int axis
    if not (cnp.PyArray_Check(array) and cnp.PyArray_NDIM(array) == len(shape) and cnp.PyArray_ISALIGNED(array)):
        return None
    for axis in range(len(shape)):
        if cnp.PyArray_DIM(array, axis) != <Py_ssize_t> shape[axis]:
            return None
    if (<cnp.ndarray> array).descr is not desc.dtype and (<cnp.ndarray> array).descr != desc.dtype:
        return None
    if has_strides(array, dense):
        return dense
    if leeway == STRIDED_VIEWS:
        return tuple([cnp.PyArray_STRIDE(array, axis) for axis in range(len(shape))])
    return slice_strides(array, dense) if leeway == CHANNEL_SLICES else None


@cython.final
@cython.auto_pickle(False)
cdef class Argument:
    """What an entry knows of one array: all but its address, which each call puts in `slot`."""

    cdef pd_tensor tensor(self, tuple axes) except *:
        """`axes` names the array's axis for each of the tensor's five, or None."""
        return tensor_with(self.type, self.strides, axes)


@cython.auto_pickle(False)
cdef class Entry:
    cdef int run(self, char **addresses, char *scratch) except -1:
        """Write the outputs. Many threads may call this at once."""
        raise NotImplementedError


@cython.final
@cython.auto_pickle(False)
cdef class Arguments:
    """One call's arrays, by name, and its operands, by number."""

    def __init__(self, arrays, operands):
        self.arrays, self.operands, self.keys, self.taken = arrays, operands, [], []

    cpdef Argument read(self, key, desc, Leeway leeway=DENSE):
        return self.take(key, desc, leeway, False)

    cpdef Argument write(self, key, desc, Leeway leeway=DENSE):
        return self.take(key, desc, leeway, True)

    cdef Argument take(self, key, desc, Leeway leeway, bint written):
        array = self.operands[key] if type(key) is int else self.arrays[key]
        cdef Argument argument = Argument.__new__(Argument)
        argument.slot, argument.type = len(self.keys), type_of(desc.dtype)
        argument.shape, argument.strides = desc.shape, usable_strides(array, desc, leeway)
        if argument.strides is None or (written and not cnp.PyArray_ISWRITEABLE(array)):
            name = f"operands[{key}]" if type(key) is int else key
            raise InvalidArgument(f"{name} must be {'a writable' if written else 'an'} array like {desc}")
        if argument.slot == MAX_ARGUMENTS:
            raise InvalidArgument(f"a call takes at most {MAX_ARGUMENTS} arrays")
        self.addresses[argument.slot] = <char *> cnp.PyArray_DATA(array)
        self.keys.append(key)
        self.taken.append(array)  # it must outlive the call, even if another thread changes the context
        return argument

    cdef Booking booking(self, region) except *:
        """Where the entry will find a scratchpad region."""
        cdef Py_ssize_t offset = region[0], nbytes = region[1], alignment = region[2]
        if nbytes:
            self.scratch_bytes = max(self.scratch_bytes, offset + nbytes + alignment)
        return Booking(offset, alignment)

    cdef char *scratch_in(self, buffer) except NULL:
        if not (cnp.PyArray_Check(buffer) and cnp.PyArray_ISCARRAY(buffer) and cnp.PyArray_ITEMSIZE(buffer) == 1
                and cnp.PyArray_SIZE(buffer) >= self.scratch_bytes):
            raise InvalidArgument("the scratchpad was not booked by this descriptor")
        return <char *> cnp.PyArray_DATA(buffer)

    cpdef run(self, Entry entry, buffer):
        """Run an entry that was made from these arguments, on these same arrays."""
        if entry is None:
            raise TypeError("make_entry() must return an Entry")
        entry.run(self.addresses, NULL if buffer is None and not self.scratch_bytes else self.scratch_in(buffer))
