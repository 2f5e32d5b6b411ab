# What lies beyond the ends of an axis, in the order of PADDING_MODES. With `ZEROS`, it is no part of the source.
cdef enum Mode:
    ZEROS
    REFLECT  # c b | a b c
    REPLICATE  # a a | a b c
    CIRCULAR  # b c | a b c
    SYMMETRIC  # b a | a b c


cdef inline Py_ssize_t border_source(Mode mode, Py_ssize_t position, Py_ssize_t size) noexcept nogil:
    """The position, in an axis of this size, whose value another one holds. It is -1 where there is none."""
    if 0 <= position < size:
        return position
    if mode == ZEROS:
        return -1
    if mode == REPLICATE or size == 1:
        return 0 if position < 0 else size - 1
    cdef Py_ssize_t period = size if mode == CIRCULAR else 2 * size if mode == SYMMETRIC else 2 * size - 2
    position = (position % period + period) % period
    return position if position < size else period - position - (mode == SYMMETRIC)
