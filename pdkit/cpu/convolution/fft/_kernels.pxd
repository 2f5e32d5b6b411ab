# kernels/families/fourier.h, which has the contracts.

from libc.stdint cimport uint8_t


cdef extern from "kernels/families/fourier.h" nogil:
    enum:
        PD_LAST_FINITE_GRADE
        PD_INFINITE_GRADE
        PD_NAN_GRADE

    ctypedef struct pd_fourier:
        Py_ssize_t length, plane_bytes
        const char *roots
        const char *square_roots
        const char *lane_roots

    ctypedef struct pd_fourier_kernels:
        void (*forward)(const pd_fourier *, char *) noexcept nogil
        void (*inverse)(const pd_fourier *, char *, const char *, const char *, Py_ssize_t) noexcept nogil
        void (*raise_grades)(uint8_t *, const char *, Py_ssize_t) noexcept nogil
        void (*spread_grades)(uint8_t *, Py_ssize_t, Py_ssize_t) noexcept nogil
        void (*widen_range)(int *, const uint8_t *, Py_ssize_t) noexcept nogil
        int (*exponent_above)(int) noexcept nogil
        void (*rescale)(char *, Py_ssize_t, double, int) noexcept nogil
        void (*add_multiples)(char *, Py_ssize_t, const char *, Py_ssize_t, Py_ssize_t, double) noexcept nogil
        int tolerated_grades
