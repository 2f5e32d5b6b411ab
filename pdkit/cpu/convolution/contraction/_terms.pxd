# What the lanes can run along. The first four also index sizes and steps.
cpdef enum Role:
    GROUP, FIRST, SECOND, DEPTH, POSITION

# One spatial axis. Result i pairs position i * stride + q * dilation - padding of side 0 with position q of side 1.
# If `transposed`, it pairs p with q wherever p * stride + q * dilation - padding is i.
cdef struct Axis:
    Py_ssize_t results, stride, dilation, padding
    Py_ssize_t sizes[2]
    bint transposed
    double pairs  # about how many all its results have together


cdef class Terms:
    cdef Py_ssize_t sizes[4]
    cdef Axis axes[3]
    cdef readonly bint is_gradient
    cdef readonly int run_axis
    cdef readonly double positions, pairs

    cpdef bint first_is_line(self, double firsts) noexcept
    cpdef bint has_planar_sums(self, Role role, double firsts, double lanes, bint channels_last) noexcept
