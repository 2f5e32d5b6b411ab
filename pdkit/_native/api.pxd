# kernels/api.h, which has the contracts.

cdef extern from "kernels/api.h" nogil:
    enum:
        PD_MAX_ROWS
        PD_MAX_VECTORS
        PD_MAX_STEPS
        PD_GRADIENT_TAPS
        PD_MAX_ISAS

    ctypedef enum pd_type:
        PD_F32, PD_F64, PD_F16, PD_BF16, PD_U8, PD_S8, PD_U16, PD_S16, PD_S32

    ctypedef enum pd_operation:
        PD_CLIP, PD_ADD, PD_PRELU

    Py_ssize_t pd_size(pd_type type)

    ctypedef struct pd_matrix:
        char *data
        pd_type type
        Py_ssize_t row_step, column_step

    ctypedef struct pd_tensor:
        char *data
        pd_type type
        Py_ssize_t stride[5]

    ctypedef struct pd_channels:
        const void *values
        bint per_channel

    ctypedef struct pd_step:
        pd_operation operation
        double alpha, beta
        pd_tensor operand

    ctypedef struct pd_uniform:
        float dst_scale, dst_zero_point, low, high

    ctypedef struct pd_epilogue:
        pd_tensor dst
        bint integer_sums, quantized, exact, has_sum_bias, is_residual
        int step_count
        pd_channels sum_bias, scale, bias, dst_scale, dst_zero_point
        double low, high
        pd_uniform uniform
        pd_step steps[PD_MAX_STEPS]

    ctypedef struct pd_block:
        const char *sums
        Py_ssize_t row_step
        bint planar
        Py_ssize_t at[5]
        Py_ssize_t channels, pixels, pixel_step

    ctypedef struct pd_tap:
        Py_ssize_t b
        const char *a[PD_MAX_ROWS]

    ctypedef struct pd_tile:
        const pd_tap *taps
        Py_ssize_t tap_count, depth, repeats
        Py_ssize_t a_offset, a_step, a_advance
        const char *b
        Py_ssize_t b_step, b_advance
        char *sums
        Py_ssize_t sums_step, sums_advance
        bint accumulate
        int zero_point
        const pd_epilogue *epilogue
        char **dst
        Py_ssize_t dst_offset, dst_advance, dst_ahead, channel, missing_lanes
        const char *prefetch
        Py_ssize_t prefetch_step

    ctypedef struct pd_kernel_line:
        const char *src
        char *weights

    ctypedef struct pd_depthwise:
        const pd_kernel_line *lines
        Py_ssize_t line_count, taps, tap_step
        Py_ssize_t width, column_step, first_column, stride, dilation
        Py_ssize_t pixels, channel, channels
        pd_channels zero_point
        int zero_point_shift
        const pd_epilogue *epilogue
        char *out
        char *total
        Py_ssize_t out_step, src_ahead, out_ahead

    ctypedef struct pd_correlation:
        const char *src
        const char *diff
        const Py_ssize_t *offsets
        Py_ssize_t taps, lines, columns, src_line_step, diff_line_step
        char *sums
        char *total
        Py_ssize_t sums_step

    ctypedef void (*pd_tile_kernel)(const pd_tile *) noexcept nogil

    ctypedef struct pd_kernels:
        const char *isa
        const char *arithmetic
        int lanes, unit_size, max_vectors, masks_lanes, per_unit, has_weight_sums
        int max_rows[PD_MAX_VECTORS + 1]
        pd_tile_kernel tile[PD_MAX_VECTORS + 1][PD_MAX_ROWS + 1]
        void (*depthwise)(const pd_depthwise *) noexcept nogil
        void (*copy)(pd_matrix, pd_matrix, Py_ssize_t, Py_ssize_t, const pd_matrix *) noexcept nogil
        void (*finish)(const pd_epilogue *, const pd_block *) noexcept nogil
        void (*correlate)(const pd_correlation *) noexcept nogil

    ctypedef struct pd_isa:
        const char *name
        const char *parent
        bint supported

    int pd_list_isas(pd_isa *isas)


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """For a >= 0 and b > 0."""
    return (a + b - 1) // b


cdef inline Py_ssize_t round_up(Py_ssize_t a, Py_ssize_t multiple) noexcept nogil:
    return ceil_div(a, multiple) * multiple


cdef inline char *element(const pd_tensor *tensor, Py_ssize_t image, Py_ssize_t channel, Py_ssize_t d, Py_ssize_t h,
                          Py_ssize_t w) noexcept nogil:
    return (tensor.data + image * tensor.stride[0] + channel * tensor.stride[1] + d * tensor.stride[2]
            + h * tensor.stride[3] + w * tensor.stride[4])
