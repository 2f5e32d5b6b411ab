from pdkit._native.api cimport pd_kernels
from pdkit.cpu.convolution.winograd._tiles cimport Target, Tiles


# The outputs of a box that have to be computed directly, numbered line by line.
cdef struct Unsafe:
    Py_ssize_t count
    Py_ssize_t outputs[1]

cdef struct Guard:
    # A tile's peak may be this large, and this many times a window's.
    double safe_peak, widest_range
    Unsafe *unsafe
    # Room for a run's pixels, outputs and tiles, and for a kernel line of each of a tile product's rows.
    double *peaks
    char *lines
    char *sums

cdef void transform_guarded(const Tiles *tiles, const Guard *guard) noexcept nogil
cdef void recompute(const Tiles *tiles, const Guard *guard, const pd_kernels *kernels, const char *taps,
                    const Py_ssize_t *tap_steps, Py_ssize_t panel_vectors, Py_ssize_t vectors,
                    const Target *target) noexcept nogil
