from pdkit._native.api cimport PD_MAX_STEPS, pd_channels, pd_epilogue
from pdkit._native.entry cimport Argument, Arguments, Leeway


cdef class BoundEpilogue:
    cdef pd_epilogue template
    # Slots in the table of addresses, or -1.
    cdef int dst_slot
    cdef int operand_slots[PD_MAX_STEPS]
    # The result, and then the operands.
    cdef readonly list tensors
    cdef Py_ssize_t channels
    # The arrays that the template points into.
    cdef list kept

    cdef int bind_steps(self, epilogue, Arguments arguments, tuple axes, int first_operand, Leeway leeway) except -1
    cdef int bind_values(self, epilogue, constants) except -1
    cdef pd_channels channel_values(self, array, Py_ssize_t itemsize) except *
    cdef void load(self, pd_epilogue *epilogue, char **addresses) noexcept


cdef void copy_epilogue(pd_epilogue *to, const pd_epilogue *epilogue) noexcept nogil
cdef pd_channels zeros() noexcept
