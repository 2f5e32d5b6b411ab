from pdkit._native.api cimport pd_epilogue, pd_kernels, pd_matrix, pd_size, pd_tensor, pd_type
from pdkit.cpu.engine._borders cimport Mode


# One spatial axis of one phase of a convolution. Output i, for i < count, goes to dst_origin + i * dst_step. Its
# tap t, for t < taps, reads the source at origin + i * stride + t * dilation and the weights at
# first_tap + t * tap_step. A forward convolution has one phase; backward data has one for each place in a stride.
cdef struct Phase:
    Py_ssize_t count, stride, taps, origin, dilation, first_tap, tap_step, dst_origin, dst_step

# Along one axis, position i of a padded source is position i * step - before of the array, which has `size`.
cdef struct Border:
    Py_ssize_t before, step, size

# An array to stage from. Each value has `shift` taken off, unless its data is null; its columns are channels.
# Unless `pre_ops` is null, each then goes through that, and must be staged as a real.
# Unless its `mode` is ZEROS, the source is the array with `borders` around it, and `sizes` include those.
cdef struct Source:
    const pd_kernels *kernels
    pd_tensor tensor
    Py_ssize_t sizes[3]
    pd_matrix shift
    const pd_epilogue *pre_ops
    Mode mode
    Border borders[3]

# Positions first + i * step, for i < count.
cdef struct Span:
    Py_ssize_t first, step, count

# A copy of all that a box of outputs reads, padding included, arranged so that neighbouring outputs read
# neighbouring pixels whatever the stride. Along each axis, tap t lies in piece t % pieces.
cdef struct Patch:
    Py_ssize_t pieces[3]
    Py_ssize_t counts[3]
    Py_ssize_t piece_step[3]
    Py_ssize_t step[3]
    Py_ssize_t pixels

cdef bint is_inside(const Source *source, const Span *spans) noexcept nogil
cdef void stage(const Source *source, const pd_tensor *to, Py_ssize_t image, Py_ssize_t channel, Py_ssize_t channels,
                const Span *spans) noexcept nogil
cdef Py_ssize_t greatest_common_divisor(Py_ssize_t a, Py_ssize_t b) noexcept nogil
cdef void lay_out_patch(Patch *patch, const Phase *phases, const Py_ssize_t *box) noexcept nogil
cdef Py_ssize_t patch_offset(const Patch *patch, const Phase *phases, Py_ssize_t d, Py_ssize_t h,
                             Py_ssize_t w) noexcept nogil
cdef void stage_patch(const Source *source, const Patch *patch, const Phase *phases, const Py_ssize_t *low,
                      pd_tensor to, Py_ssize_t image, Py_ssize_t channel, Py_ssize_t channels) noexcept nogil


cdef inline Span clipped_span(const Phase *phase, Py_ssize_t first, Py_ssize_t outputs, Py_ssize_t size) noexcept nogil:
    """What some outputs read of a source of this size."""
    cdef Py_ssize_t start = max(phase.origin + first * phase.stride, 0)
    cdef Py_ssize_t last = phase.origin + (first + outputs - 1) * phase.stride + (phase.taps - 1) * phase.dilation
    return Span(start, 1, max(min(last + 1, size) - start, 0))


cdef inline pd_tensor window_of(char *data, pd_type type, Py_ssize_t pitch, const Span *spans) noexcept nogil:
    """A buffer for three spans, with channels last and its pixels `pitch` bytes apart."""
    cdef pd_tensor view
    view.data, view.type, view.stride[0], view.stride[1], view.stride[4] = data, type, 0, pd_size(type), pitch
    view.stride[3] = spans[2].count * pitch
    view.stride[2] = spans[1].count * view.stride[3]
    return view
