# kernels/families/fibres.h, which has the contracts.

cdef extern from "kernels/families/fibres.h" nogil:
    ctypedef enum pd_summary:
        PD_TOTAL, PD_LARGEST, PD_SMALLEST, PD_PEAK, PD_MOMENTS, PD_POWERS

    enum:
        PD_SUMMARIES

    ctypedef struct pd_totals:
        double *totals
        double *squares

    ctypedef struct pd_terms:
        char *centres
        char *offsets
        char *factors
        char *shifts

    ctypedef struct pd_piece:
        const char *src
        char *dst
        Py_ssize_t src_step, dst_step, src_ahead, dst_ahead, fibres, positions
        bint across
        pd_terms terms
        const char *weights
        const char *biases

    ctypedef void (*pd_summarize)(const pd_piece *, pd_totals) noexcept nogil

    ctypedef struct pd_fibre_kernels:
        pd_summarize summarize[PD_SUMMARIES]
        void (*transform)(const pd_piece *) noexcept nogil
        void (*divide)(char *, const double *, double, Py_ssize_t) noexcept nogil
        void (*softmax_terms)(pd_terms, const double *, Py_ssize_t, bint) noexcept nogil
        void (*standard_terms)(pd_terms, pd_totals, Py_ssize_t, double, double, bint) noexcept nogil
        bint (*recentre)(char *, pd_totals, Py_ssize_t, double) noexcept nogil
        void (*multiply)(char *, const char *, Py_ssize_t) noexcept nogil
