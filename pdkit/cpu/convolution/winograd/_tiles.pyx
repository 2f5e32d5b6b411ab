"""The transforms of a box's tiles, as one pass along each axis: first the depth, then the height, then the width."""

from libc.string cimport memset

from pdkit._native.api cimport ceil_div, element, pd_tensor
from pdkit.cpu.convolution.winograd._filters cimport count_on, pd_ending, pd_input_pass, pd_pass, pd_transform
from pdkit.cpu.engine._staging cimport Span, is_inside, stage, window_of
from pdkit.cpu.engine._tiling cimport even_share, odd_cache_lines


cdef void cut_into_tiles(Tiles *tiles, char *inputs, char *buffers, Py_ssize_t buffer_bytes) noexcept nogil:
    """Work out what follows from the filters and the box's outputs."""
    cdef int axis
    tiles.rows = tiles.positions = 1
    for axis in range(3):
        tiles.counts[axis] = ceil_div(tiles.outputs[axis], tiles.filters[axis].outputs)
        tiles.rows *= tiles.counts[axis]
        tiles.positions *= tiles.filters[axis].positions
        tiles.buffers[axis] = buffers + axis * buffer_bytes
    tiles.inputs, tiles.plane_bytes = inputs, odd_cache_lines(tiles.rows * tiles.row_bytes)


cdef bint next_run(const Tiles *tiles, Run *run, Py_ssize_t longest) noexcept nogil:
    """Move on from a run, which starts as all zeros. False after the last."""
    run.row += run.tiles
    run.first[2] += run.tiles
    if run.first[2] == tiles.counts[2]:
        run.first[2], run.first[1] = 0, run.first[1] + 1
    if run.first[1] == tiles.counts[1]:
        run.first[1], run.first[0] = 0, run.first[0] + 1
    run.tiles = even_share(tiles.counts[2] - run.first[2], longest)
    return run.row < tiles.rows


cdef View view_of(const Tiles *tiles, const Run *run, const Py_ssize_t *strand, Py_ssize_t channel) noexcept nogil:
    """The source itself or else, if passes cannot read it as it is, a copy in the first buffer."""
    cdef Py_ssize_t channels = min(tiles.channels - channel, tiles.input_vectors * tiles.lanes), size
    cdef const pd_tensor *source = &tiles.source.tensor
    cdef const Phase *phase
    cdef Span spans[3]
    cdef View view
    cdef int axis
    view.vectors = ceil_div(channels, tiles.lanes)
    for axis in range(3):
        phase, size = &tiles.phases[axis], tiles.filters[axis].outputs
        spans[axis].first = phase.origin + (tiles.low[axis] + run.first[axis] * size) * phase.stride
        spans[axis].first += strand[axis] * phase.dilation
        spans[axis].step = phase.stride
        spans[axis].count = tiles.filters[axis].extent + (size * (run.tiles - 1) if axis == 2 else 0)
        view.low[axis], view.high[axis], view.counts[axis] = 0, spans[axis].count, spans[axis].count

    cdef bint has_padding = not is_inside(tiles.source, spans), fills_vectors = channels == view.vectors * tiles.lanes
    for axis in range(3 * has_padding):
        size = max(tiles.source.sizes[axis] - spans[axis].first, 0)
        view.high[axis] = min(view.high[axis], ceil_div(size, spans[axis].step))
        view.low[axis] = min(ceil_div(max(-spans[axis].first, 0), spans[axis].step), view.high[axis])
    # A pass into a buffer can supply the padding. The one along the width cannot.
    cdef bint has_buffered_pass = tiles.positions > tiles.filters[2].positions
    view.has_zeros = not (tiles.is_plain and fills_vectors and (has_buffered_pass or not has_padding))
    if not view.has_zeros:
        view.data = element(source, tiles.image, tiles.channel + channel, spans[0].first, spans[1].first,
                            spans[2].first)
        for axis in range(3):
            view.steps[axis] = source.stride[2 + axis] * spans[axis].step
        return view

    cdef pd_tensor copy = window_of(tiles.buffers[0], tiles.type, view.vectors * tiles.vector_bytes, spans)
    if has_padding or not fills_vectors:
        memset(copy.data, 0, spans[0].count * copy.stride[2])
    stage(tiles.source, &copy, tiles.image, tiles.channel + channel, channels, spans)
    view.data = copy.data
    for axis in range(3):
        view.steps[axis] = copy.stride[2 + axis]
    return view


cdef inline const pd_transform *transform_of(const Tiles *tiles, int axis) noexcept nogil:
    return &tiles.family.transforms[tiles.filters[axis].transform]


cdef inline pd_input_pass input_pass_of(const Tiles *tiles, int axis) noexcept nogil:
    return transform_of(tiles, axis).gradient if tiles.is_gradient else transform_of(tiles, axis).input


cdef inline View part_of(const View *view, int axis, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef View part = view[0]
    part.data += first * view.steps[axis]
    part.counts[axis] = count
    part.low[axis] = min(max(view.low[axis] - first, 0), count)
    part.high[axis] = min(max(view.high[axis] - first, 0), count)
    return part


cdef inline View after_input_pass(const Tiles *tiles, const View *view, int axis, bint measures,
                                  double *peak) noexcept nogil:
    """Transform a patch along the depth or the height, into that axis's buffer. Other axes keep their padding."""
    cdef View result = view[0]
    cdef int other = 1 - axis
    if view.counts[axis] == 1:
        return result
    result.data, result.has_zeros = tiles.buffers[1 + axis], False
    result.low[axis], result.high[axis] = 0, view.counts[axis]
    result.steps[2] = view.vectors * tiles.vector_bytes
    result.steps[1] = view.counts[2] * result.steps[2]
    result.steps[0] = view.counts[1] * result.steps[1]

    cdef pd_pass each
    each.source = view.data + view.low[other] * view.steps[other] + view.low[2] * view.steps[2]
    each.to = tiles.buffers[1 + axis] + view.low[other] * result.steps[other] + view.low[2] * result.steps[2]
    each.from_step, each.to_step, each.vectors = view.steps[axis], result.steps[axis], view.vectors
    each.counts[:] = [view.high[other] - view.low[other], view.high[2] - view.low[2]]
    each.from_steps[:] = [view.steps[other], view.steps[2]]
    each.to_steps[:] = [result.steps[other], result.steps[2]]
    peak[0] = max(peak[0], input_pass_of(tiles, axis)(&each, view.low[axis], view.high[axis], measures))
    return result


cdef inline void write_zeros(const View *lines, int axis) noexcept nogil:
    """Put the padding into a buffer that holds lines along the width, one after another along `axis`."""
    cdef char *line = <char *> lines.data
    cdef Py_ssize_t low = lines.low[2] * lines.steps[2], high = lines.high[2] * lines.steps[2], _
    cdef Py_ssize_t end = lines.counts[2] * lines.steps[2]
    if lines.low[0] == lines.high[0] or lines.low[1] == lines.high[1]:
        low = high = end
    for _ in range(lines.counts[0] * lines.counts[1] if low > 0 or high < end else 0):
        memset(line, 0, low)
        memset(line + high, 0, end - high)
        line += lines.steps[axis]


cdef double transform_inputs(const Tiles *tiles, const Run *run, const Py_ssize_t *strand, Py_ssize_t channel,
                             const View *view) noexcept nogil:
    """Write the planes of a strand's pieces, and return the largest magnitude under them."""
    cdef const Filter *depth = tiles.filters[0]
    cdef const Filter *height = tiles.filters[1]
    cdef const Filter *width = tiles.filters[2]
    cdef Py_ssize_t z, y, x, piece
    cdef View slices, lines
    cdef double peak = 0
    cdef pd_pass along
    cdef char *planes = tiles.inputs + run.row * tiles.row_bytes + channel // tiles.lanes * tiles.vector_bytes
    along.to_step, along.vectors = tiles.plane_bytes, view.vectors
    along.counts[:] = [depth.positions * height.positions, run.tiles]
    along.to_steps[:] = [width.positions * tiles.plane_bytes, tiles.row_bytes]
    for z in range(depth.piece_count):
        if depth.pieces[z].strand != strand[0]:
            continue
        slices = part_of(view, 0, depth.pieces[z].first, depth.positions)
        slices = after_input_pass(tiles, &slices, 0, True, &peak)
        for y in range(height.piece_count):
            if height.pieces[y].strand != strand[1]:
                continue
            lines = part_of(&slices, 1, height.pieces[y].first, height.positions)
            lines = after_input_pass(tiles, &lines, 1, depth.positions == 1, &peak)
            if not lines.has_zeros:
                write_zeros(&lines, height.positions > 1)
            along.from_step = lines.steps[2]
            along.from_steps[:] = [lines.steps[height.positions > 1], width.outputs * lines.steps[2]]
            for x in range(width.piece_count):
                if width.pieces[x].strand != strand[2]:
                    continue
                piece = (z * height.piece_count + y) * width.piece_count + x
                along.source = lines.data + width.pieces[x].first * lines.steps[2]
                along.to = planes + piece * tiles.positions * tiles.plane_bytes
                peak = max(peak, input_pass_of(tiles, 2)(&along, 0, width.positions, along.counts[0] == 1))
    return peak


cdef void transform_box(const Tiles *tiles) noexcept nogil:
    """Write all the planes, for sums that need no guard."""
    cdef Py_ssize_t strand[3]
    cdef Py_ssize_t strands[3]
    cdef Py_ssize_t channel
    cdef View view
    cdef Run run
    memset(&run, 0, sizeof(run))
    while first_strand(tiles, strand, strands) and next_run(tiles, &run, tiles.input_run):
        channel = 0
        while channel < tiles.channels:
            view = view_of(tiles, &run, strand, channel)
            transform_inputs(tiles, &run, strand, channel, &view)
            if not count_on(strand, strands):
                channel += view.vectors * tiles.lanes


cdef void transform_outputs(const Tiles *tiles, const char *products, Py_ssize_t plane_bytes, Py_ssize_t vectors,
                            const Target *target) noexcept nogil:
    """`products` are [position][row][vector]."""
    cdef Py_ssize_t row_bytes = vectors * tiles.vector_bytes, step, z
    cdef const Filter *depth = tiles.filters[0]
    cdef const Filter *height = tiles.filters[1]
    cdef const Filter *width = tiles.filters[2]
    cdef const char *values
    cdef pd_ending ending = pd_ending(
        last_outputs=0, channel=target.channel, epilogue=target.epilogue, adds=target.adds,
        inverse=depth.inverse * height.inverse * width.inverse, shift=depth.shift + height.shift + width.shift
    )
    cdef pd_pass along
    cdef Run run
    memset(&run, 0, sizeof(run))
    along.to_step, along.vectors = target.steps[2], vectors
    along.to_steps[:] = [target.steps[1], width.outputs * target.steps[2]]
    while next_run(tiles, &run, tiles.output_run):
        # Until the last pass, a run's values lie in planes that are `step` apart, in the order of the three axes.
        values, step = products + run.row * row_bytes, plane_bytes
        if depth.positions > 1:
            output_pass(tiles, 0, values, step, 1, height.positions * width.positions, run.tiles * vectors)
            values, step = tiles.buffers[1], run.tiles * row_bytes
        if height.positions > 1:
            output_pass(tiles, 1, values, step, outputs_of(tiles, &run, 0), width.positions, run.tiles * vectors)
            values, step = tiles.buffers[2], run.tiles * row_bytes

        along.from_step = step
        along.counts[:] = [outputs_of(tiles, &run, 1), run.tiles]
        along.from_steps[:] = [width.positions * step, row_bytes]
        ending.last_outputs = outputs_of(tiles, &run, 2) - (run.tiles - 1) * width.outputs
        for z in range(outputs_of(tiles, &run, 0)):
            along.source = values + z * height.outputs * width.positions * step
            along.to = target.data + (run.first[0] * depth.outputs + z) * target.steps[0]
            along.to += run.first[1] * height.outputs * target.steps[1] + run.first[2] * along.to_steps[1]
            transform_of(tiles, 2).output(&along, &ending)


cdef inline void output_pass(const Tiles *tiles, int axis, const char *values, Py_ssize_t step, Py_ssize_t before,
                             Py_ssize_t after, Py_ssize_t vectors) noexcept nogil:
    """From planes in the order [before][position][after] to the axis's buffer, as [before][output][after]."""
    cdef const Filter *filter = tiles.filters[axis]
    cdef Py_ssize_t to_step = vectors * tiles.vector_bytes
    cdef pd_pass each
    each.source, each.to, each.vectors = values, tiles.buffers[1 + axis], vectors
    each.from_step, each.to_step = after * step, after * to_step
    each.counts[:] = [before, after]
    each.from_steps[:] = [filter.positions * each.from_step, step]
    each.to_steps[:] = [filter.outputs * each.to_step, to_step]
    transform_of(tiles, axis).output(&each, NULL)
