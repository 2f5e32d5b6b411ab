from pdkit._native.api cimport pd_type


cdef extern from "kernels/families/separable.h" nogil:
    enum:
        PD_PASS_OUTPUTS

    ctypedef struct pd_filter_pass:
        const char **rows
        pd_type type
        Py_ssize_t offset, step
        const char *weights
        Py_ssize_t taps
        double constant, divisor, low, period
        char *out
        Py_ssize_t out_step, outputs, columns

    ctypedef struct pd_separable_kernels:
        void (*run)(const pd_filter_pass *) noexcept nogil
        void (*run_dense)(const pd_filter_pass *, const Py_ssize_t *shifts, Py_ssize_t width) noexcept nogil
