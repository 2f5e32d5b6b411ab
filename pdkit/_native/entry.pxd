from pdkit._native.api cimport pd_tensor, pd_type

cdef enum:
    # Room for a primitive's own arrays, and for an operand of every pre-op and post-op.
    MAX_ARGUMENTS = 80

# How far an array's strides may be from the dense ones that were described.
cpdef enum Leeway:
    DENSE
    CHANNEL_SLICES  # with channels last, pixels may lie any distance apart
    STRIDED_VIEWS  # any strides

# Where a scratchpad region lies in a call's buffer.
cdef struct Booking:
    size_t offset, alignment


cdef class Argument:
    cdef readonly int slot
    cdef readonly tuple shape, strides
    cdef pd_type type

    cdef pd_tensor tensor(self, tuple axes) except *


cdef class Entry:
    cdef int run(self, char **addresses, char *scratch) except -1


cdef class Arguments:
    cdef object arrays, operands
    cdef list keys, taken
    cdef char *addresses[MAX_ARGUMENTS]
    cdef Py_ssize_t scratch_bytes

    cpdef Argument read(self, key, desc, Leeway leeway=*)
    cpdef Argument write(self, key, desc, Leeway leeway=*)
    cdef Argument take(self, key, desc, Leeway leeway, bint written)
    cdef Booking booking(self, region) except *
    cdef char *scratch_in(self, buffer) except NULL
    cpdef run(self, Entry entry, buffer)


cdef pd_type type_of(dtype) except *
cdef tuple spatial_axes(int rank)
cdef pd_tensor tensor_of(desc) except *
cdef tuple usable_strides(array, desc, Leeway leeway)


cdef inline char *booked(Booking booking, char *scratch) noexcept nogil:
    return <char *> ((<size_t> scratch + booking.offset + booking.alignment - 1) & ~(booking.alignment - 1))
