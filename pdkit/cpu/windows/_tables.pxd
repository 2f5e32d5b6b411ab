from libc.stdint cimport int32_t

from pdkit._native.api cimport ceil_div


# Windows along one axis: a pooling's, or with `positions` a resampling's. `layout.Axis` has the meanings.
cdef struct Windows:
    Py_ssize_t size, count, kernel, stride, dilation, before, counted_from, counted_to
    const double *positions

# The windows of the results `start` to `start + count`, as in a `pd_pass`. They read `extent` positions from `origin`.
cdef struct Table:
    Py_ssize_t start, count, origin, extent
    int32_t *first
    int32_t *taps
    double *weights


cdef inline Py_ssize_t taps_before(const Windows *axis, Py_ssize_t corner, Py_ssize_t limit) noexcept nogil:
    """How many taps of the window that starts at `corner` come before a position."""
    cdef Py_ssize_t room = max(limit - corner, 0)
    return min(room if axis.dilation == 1 else ceil_div(room, axis.dilation), axis.kernel)


cdef inline void fill_border(Table *table, const Windows *axis, Py_ssize_t i, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t corner, skipped
    while i < stop:
        corner = (table.start + i) * axis.stride - axis.before
        skipped = taps_before(axis, corner, 0)
        table.taps[i] = taps_before(axis, corner, axis.size) - skipped
        table.first[i] = corner + skipped * axis.dilation - table.origin if table.taps[i] else 0
        table.weights[i] = taps_before(axis, corner, axis.counted_to) - taps_before(axis, corner, axis.counted_from)
        i += 1


cdef inline void fill_for_pooling(Table *table, const Windows *axis) noexcept nogil:
    cdef Py_ssize_t reach = (axis.kernel - 1) * axis.dilation + 1, corner = table.start * axis.stride - axis.before, i
    table.origin = min(max(corner, 0), axis.size)
    table.extent = max(min(corner + (table.count - 1) * axis.stride + reach, axis.size) - table.origin, 0)
    # The windows that are wholly inside.
    cdef Py_ssize_t begin = min(ceil_div(max(-corner, 0), axis.stride), table.count)
    cdef Py_ssize_t end = max(min(ceil_div(max(axis.size - reach - corner + 1, 0), axis.stride), table.count), begin)
    cdef int32_t first = corner + begin * axis.stride - table.origin, stride = axis.stride, kernel = axis.kernel
    fill_border(table, axis, 0, begin)
    for i in range(begin, end):
        table.first[i] = first
        table.taps[i] = kernel
        table.weights[i] = kernel
        first += stride
    fill_border(table, axis, end, table.count)


cdef inline void fill_for_resampling(Table *table, const Windows *axis) noexcept nogil:
    cdef const double *positions = axis.positions + table.start
    cdef int32_t low = axis.size, high = 0, below
    cdef Py_ssize_t i
    for i in range(table.count):
        below = <int32_t> positions[i]
        table.first[i] = below
        table.weights[i] = positions[i] - below
    for i in range(table.count):
        table.taps[i] = 1 + (table.weights[i] > 0)
        low, high = min(low, table.first[i]), max(high, table.first[i] + table.taps[i])
    for i in range(table.count):
        table.first[i] -= low
    table.origin, table.extent = low, high - low


cdef inline void fill_table(Table *table, const Windows *axis, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    table.start, table.count = start, count
    if axis.positions:
        fill_for_resampling(table, axis)
    else:
        fill_for_pooling(table, axis)
