"""Copies of the part of a source that one job reads, in the type and layout that its kernel wants.

They are small enough to stay in cache, so one kernel serves every type and memory order.
"""

from libc.string cimport memset

from pdkit._native.api cimport ceil_div, element, pd_block
from pdkit._native.epilogue cimport copy_epilogue
from pdkit.cpu.engine._borders cimport border_source


cdef bint is_inside(const Source *source, const Span *spans) noexcept nogil:
    cdef int axis
    for axis in range(3):
        if not 0 <= spans[axis].first < source.sizes[axis] - (spans[axis].count - 1) * spans[axis].step:
            return False
    return True


cdef void copy_through_pre_ops(const Source *source, pd_matrix target, pd_matrix origin, Py_ssize_t image,
                               Py_ssize_t channel, Py_ssize_t pixels, Py_ssize_t channels) noexcept nogil:
    """The pre-ops are an epilogue, with the source for its sums and the staged copy for its dst."""
    cdef pd_epilogue pre_ops
    cdef pd_block block
    cdef Py_ssize_t size = pd_size(target.type)
    block.planar = target.column_step != size
    if origin.type != target.type or (origin.row_step if block.planar else origin.column_step) != size:
        source.kernels.copy(target, origin, pixels, channels, NULL)
        origin = target
    block.sums, block.row_step = origin.data, origin.column_step if block.planar else origin.row_step
    block.at[:] = [image, channel, 0, 0, 0]
    block.channels, block.pixels, block.pixel_step = channels, pixels, 1
    copy_epilogue(&pre_ops, source.pre_ops)
    pre_ops.dst.data = target.data - channel * target.column_step
    pre_ops.dst.stride[:] = [0, target.column_step, 0, 0, target.row_step]
    source.kernels.finish(&pre_ops, &block)


cdef void copy_box(const Source *source, const pd_tensor *to, Py_ssize_t image, Py_ssize_t channel, Py_ssize_t channels,
                   const Span *spans) noexcept nogil:
    """As `stage`, for spans that lie in the array. Their steps may be negative, or 0."""
    cdef const pd_tensor *tensor = &source.tensor
    cdef pd_matrix target = pd_matrix(NULL, to.type, to.stride[4], to.stride[1]), shift = source.shift
    cdef pd_matrix origin = pd_matrix(NULL, tensor.type, tensor.stride[4] * spans[2].step, tensor.stride[1])
    cdef Py_ssize_t d, h, pixels = spans[2].count, lines = spans[1].count
    shift.data += channel * shift.column_step
    if to.stride[3] == pixels * target.row_step and tensor.stride[3] * spans[1].step == pixels * origin.row_step:
        pixels, lines = pixels * lines, 1
    for d in range(spans[0].count):
        for h in range(lines):
            target.data = element(to, 0, 0, d, h, 0)
            origin.data = element(tensor, image, channel, spans[0].first + d * spans[0].step,
                                  spans[1].first + h * spans[1].step, spans[2].first)
            if source.pre_ops:
                copy_through_pre_ops(source, target, origin, image, channel, pixels, channels)
            else:
                source.kernels.copy(target, origin, pixels, channels, &shift if source.shift.data else NULL)


cdef Span first_run(Mode mode, Border border, Span span) noexcept nogil:
    """The positions in the array of as many of a span's first ones as lie evenly apart there."""
    cdef Py_ssize_t first = span.first * border.step - border.before, step = span.step * border.step
    if 0 <= first < border.size:
        return Span(first, step, min(span.count, ceil_div(border.size - first, step)))
    cdef Span run = Span(border_source(mode, first, border.size), 0, 1)
    run.step = border_source(mode, first + step, border.size) - run.first
    while run.count < span.count and not 0 <= first + run.count * step < border.size:
        if border_source(mode, first + run.count * step, border.size) != run.first + run.count * run.step:
            break
        run.count += 1
    return run


cdef void copy_runs(const Source *source, pd_tensor to, Py_ssize_t image, Py_ssize_t channel, Py_ssize_t channels,
                    Span *spans, int axis) noexcept nogil:
    """As `copy_box`, where the spans from this axis on still count the borders."""
    cdef Span whole = spans[axis], rest = whole
    while rest.count:
        spans[axis] = first_run(source.mode, source.borders[axis], rest)
        if axis == 2:
            copy_box(source, &to, image, channel, channels, spans)
        else:
            copy_runs(source, to, image, channel, channels, spans, axis + 1)
        to.data += spans[axis].count * to.stride[2 + axis]
        rest = Span(rest.first + spans[axis].count * rest.step, rest.step, rest.count - spans[axis].count)
    spans[axis] = whole


cdef void stage(const Source *source, const pd_tensor *to, Py_ssize_t image, Py_ssize_t channel, Py_ssize_t channels,
                const Span *spans) noexcept nogil:
    """Copy the positions of three spans to the start of `to`. What lies outside the source is left as it is."""
    cdef pd_tensor target = to[0]
    cdef Span inside[3]
    cdef Py_ssize_t low, high
    cdef int axis
    for axis in range(3):
        low = ceil_div(max(-spans[axis].first, 0), spans[axis].step)
        high = min(spans[axis].count, ceil_div(max(source.sizes[axis] - spans[axis].first, 0), spans[axis].step))
        if low >= high:
            return
        inside[axis] = Span(spans[axis].first + low * spans[axis].step, spans[axis].step, high - low)
        target.data += low * target.stride[2 + axis]
    if source.mode == Mode.ZEROS:
        copy_box(source, &target, image, channel, channels, inside)
    else:
        copy_runs(source, target, image, channel, channels, inside, 0)


cdef Py_ssize_t greatest_common_divisor(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return greatest_common_divisor(b, a % b) if b else a


cdef void lay_out_patch(Patch *patch, const Phase *phases, const Py_ssize_t *box) noexcept nogil:
    """Taps a whole number of strides apart share a piece, unless they are so far apart that one each is smaller."""
    cdef const Phase *phase
    cdef Py_ssize_t pieces, reach
    cdef int axis
    patch.pixels = 1
    for axis in range(2, -1, -1):
        phase = &phases[axis]
        pieces = max(min(phase.taps, phase.stride // greatest_common_divisor(phase.stride, phase.dilation)), 1)
        reach = max(phase.taps - 1, 0) // pieces * pieces * phase.dilation // phase.stride
        if reach and pieces * (box[axis] + reach) > phase.taps * box[axis]:
            pieces, reach = phase.taps, 0
        patch.pieces[axis], patch.counts[axis], patch.step[axis] = pieces, box[axis] + reach, patch.pixels
        patch.pixels *= patch.counts[axis]
    for axis in range(2, -1, -1):
        patch.piece_step[axis] = patch.pixels
        patch.pixels *= patch.pieces[axis]


cdef inline Py_ssize_t axis_offset(const Patch *patch, const Phase *phases, int axis, Py_ssize_t tap) noexcept nogil:
    cdef Py_ssize_t piece = tap % patch.pieces[axis]
    cdef Py_ssize_t position = (tap - piece) * phases[axis].dilation // phases[axis].stride
    return piece * patch.piece_step[axis] + position * patch.step[axis]


cdef Py_ssize_t patch_offset(const Patch *patch, const Phase *phases, Py_ssize_t d, Py_ssize_t h,
                             Py_ssize_t w) noexcept nogil:
    """The pixel of a patch that this tap of its first output reads."""
    return axis_offset(patch, phases, 0, d) + axis_offset(patch, phases, 1, h) + axis_offset(patch, phases, 2, w)


cdef void stage_patch(const Source *source, const Patch *patch, const Phase *phases, const Py_ssize_t *low,
                      pd_tensor to, Py_ssize_t image, Py_ssize_t channel, Py_ssize_t channels) noexcept nogil:
    """Fill the patch of the box that starts at output `low`. `to` gives the type, and the channel and pixel strides."""
    cdef Span spans[3]
    cdef Py_ssize_t piece, c, size = pd_size(to.type)
    cdef int axis
    to.stride[2], to.stride[3] = patch.step[0] * to.stride[4], patch.step[1] * to.stride[4]
    for piece in range(patch.pixels // patch.piece_step[2]):
        for axis in range(3):
            spans[axis].first = (phases[axis].origin + low[axis] * phases[axis].stride + phases[axis].dilation
                                 * (piece * patch.piece_step[2] // patch.piece_step[axis] % patch.pieces[axis]))
            spans[axis].step, spans[axis].count = phases[axis].stride, patch.counts[axis]
        if not is_inside(source, spans):
            for c in range(1 if to.stride[1] == size else channels):
                memset(to.data + c * to.stride[1], 0, patch.piece_step[2] * to.stride[4])
        stage(source, &to, image, channel, channels, spans)
        to.data += patch.piece_step[2] * to.stride[4]
