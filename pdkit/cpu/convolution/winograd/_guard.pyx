"""Keeps each output's error in proportion to the data in its own window.

The transforms spread rounding errors, and NaN, over a whole tile. So an output is *unsafe* if its tile's peak is far
above its window's, or is near overflow, and it is then computed directly. That depends on the data alone, never on
where boxes and runs were cut.
"""

from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from pdkit._native.api cimport PD_MAX_ROWS, ceil_div, pd_tap, pd_tensor, pd_tile
from pdkit.cpu.convolution.winograd._filters cimport Filter, count_on
from pdkit.cpu.convolution.winograd._tiles cimport (
    Run, View, first_strand, next_run, outputs_of, transform_inputs, view_of
)
from pdkit.cpu.engine._staging cimport Phase, Span, is_inside, stage, window_of

cdef enum:
    LISTED_PIXELS = 64


cdef void transform_guarded(const Tiles *tiles, const Guard *guard) noexcept nogil:
    """Transform the source under a box, and list its unsafe outputs."""
    cdef Py_ssize_t strand[3]
    cdef Py_ssize_t strands[3]
    cdef Py_ssize_t channel
    cdef double peak, floor
    cdef View view
    cdef Run run
    guard.unsafe.count = 0
    memset(&run, 0, sizeof(run))
    while first_strand(tiles, strand, strands) and next_run(tiles, &run, tiles.input_run):
        peak, floor, channel = 0, -1, 0
        while channel < tiles.channels:
            view = view_of(tiles, &run, strand, channel)
            peak = max(peak, transform_inputs(tiles, &run, strand, channel, &view))
            if floor < 0:
                floor = floor_of_windows(tiles, &run, &view)
            if not count_on(strand, strands):
                channel += view.vectors * tiles.lanes
        if not is_safe(guard, peak, floor):
            list_unsafe(tiles, guard, &run, strands)


cdef inline bint is_safe(const Guard *guard, double tile_peak, double window_peak) noexcept nogil:
    return tile_peak <= guard.safe_peak and tile_peak <= guard.widest_range * window_peak


cdef inline Py_ssize_t strand_taps(const Filter *filter, Py_ssize_t strand) noexcept nogil:
    return filter.taps if filter.period == 1 else ceil_div(filter.taps - strand, filter.period)


cdef double floor_of_windows(const Tiles *tiles, const Run *run, const View *view) noexcept nogil:
    """A quick bound below the peak of every window in a run, from a grid of pixels of which each window holds one."""
    cdef const char *pixels[LISTED_PIXELS]
    cdef const char *line
    cdef Py_ssize_t taps[3]
    cdef Py_ssize_t ends[3]
    cdef Py_ssize_t z, y, x, count = 0
    cdef double floor = INFINITY
    cdef int axis
    for axis in range(3):
        taps[axis] = strand_taps(tiles.filters[axis], 0)
        ends[axis] = outputs_of(tiles, run, axis) + taps[axis] - 1
        if view.low[axis] >= min(taps[axis], view.high[axis]) or view.high[axis] < outputs_of(tiles, run, axis):
            return 0  # a window lies in the padding
    z = taps[0] - 1
    while z < ends[0]:
        y = taps[1] - 1
        while y < ends[1]:
            line = view.data + min(z, view.high[0] - 1) * view.steps[0] + min(y, view.high[1] - 1) * view.steps[1]
            x = taps[2] - 1
            while x < ends[2]:
                pixels[count] = line + min(x, view.high[2] - 1) * view.steps[2]
                count += 1
                if count == LISTED_PIXELS:
                    floor, count = min(floor, tiles.family.smallest_peak(pixels, count, view.vectors)), 0
                x += taps[2]
            y += taps[1]
        z += taps[0]
    return min(floor, tiles.family.smallest_peak(pixels, count, view.vectors))


cdef void list_unsafe(const Tiles *tiles, const Guard *guard, const Run *run, const Py_ssize_t *strands) noexcept nogil:
    """Compare the peak of each of a run's windows with its tile's."""
    cdef Py_ssize_t strand[3]
    cdef Py_ssize_t output[3]
    cdef Py_ssize_t outputs[3]
    cdef Py_ssize_t taps[3]
    cdef Py_ssize_t patch[3]
    cdef Py_ssize_t pixels[3]
    cdef Py_ssize_t size = tiles.filters[2].outputs, index, number
    cdef int axis
    for axis in range(3):
        strand[axis], output[axis], outputs[axis] = 0, 0, outputs_of(tiles, run, axis)
    cdef Py_ssize_t count = outputs[0] * outputs[1] * outputs[2]
    cdef double *of_windows = guard.peaks
    cdef double *of_tiles = of_windows + count
    cdef double *of_pixels = of_tiles + run.tiles
    memset(of_windows, 0, (count + run.tiles) * sizeof(double))

    while True:
        measure_pixels(tiles, run, strand, of_pixels, pixels)
        for axis in range(3):
            taps[axis] = strand_taps(tiles.filters[axis], strand[axis])
            patch[axis] = taps[axis] + tiles.filters[axis].outputs - 1
        for index in range(run.tiles):
            of_tiles[index] = max(of_tiles[index], largest(of_pixels + index * size, pixels, patch))
        for index in range(count):
            number = (output[0] * pixels[1] + output[1]) * pixels[2] + output[2]
            of_windows[index] = max(of_windows[index], largest(of_pixels + number, pixels, taps))
            count_on(output, outputs)
        if not count_on(strand, strands):
            break

    for index in range(count):
        if not is_safe(guard, of_tiles[output[2] // size], of_windows[index]):
            number = 0
            for axis in range(3):
                number = number * tiles.outputs[axis] + run.first[axis] * tiles.filters[axis].outputs + output[axis]
            guard.unsafe.outputs[guard.unsafe.count] = number
            guard.unsafe.count += 1
        count_on(output, outputs)


cdef void measure_pixels(const Tiles *tiles, const Run *run, const Py_ssize_t *strand, double *peaks,
                         Py_ssize_t *counts) noexcept nogil:
    """Write the peak of each of a strand's pixels under a run, and their `counts` along each axis."""
    cdef Py_ssize_t at[3]
    cdef Py_ssize_t channel = 0, index
    cdef const char *pixel
    cdef View view
    at[:] = [0, 0, 0]
    while channel < tiles.channels:
        view = view_of(tiles, run, strand, channel)
        for index in range(view.counts[0] * view.counts[1] * view.counts[2]):
            pixel = view.data + at[0] * view.steps[0] + at[1] * view.steps[1] + at[2] * view.steps[2]
            if channel == 0:
                peaks[index] = 0
            if (view.low[0] <= at[0] < view.high[0] and view.low[1] <= at[1] < view.high[1]
                    and view.low[2] <= at[2] < view.high[2]):
                peaks[index] = max(peaks[index], tiles.family.smallest_peak(&pixel, 1, view.vectors))
            count_on(at, view.counts)
        channel += view.vectors * tiles.lanes
    memcpy(counts, view.counts, sizeof(view.counts))


cdef inline double largest(const double *values, const Py_ssize_t *shape, const Py_ssize_t *part) noexcept nogil:
    """Within the `part` that starts at `values` of an array of this shape."""
    cdef Py_ssize_t z, y, x
    cdef double found = 0
    for z in range(part[0]):
        for y in range(part[1]):
            for x in range(part[2]):
                found = max(found, values[(z * shape[1] + y) * shape[2] + x])
    return found


cdef void recompute(const Tiles *tiles, const Guard *guard, const pd_kernels *kernels, const char *taps,
                    const Py_ssize_t *tap_steps, Py_ssize_t panel_vectors, Py_ssize_t vectors,
                    const Target *target) noexcept nogil:
    """Overwrite the unsafe outputs of one panel. The phase's plain taps start at `taps`, and lie `tap_steps` apart."""
    cdef const Phase *phases = tiles.phases
    cdef Py_ssize_t at[PD_MAX_ROWS][3]
    cdef char *dst[PD_MAX_ROWS]
    cdef Py_ssize_t first = 0, rows, number, r, kd, kh, kw, row_bytes = vectors * tiles.vector_bytes
    cdef int axis
    cdef pd_tap tap
    cdef pd_tile tile
    memset(&tile, 0, sizeof(tile))
    tile.taps, tile.tap_count, tile.depth, tile.repeats = &tap, 1, tiles.channels, 1
    tile.a_step, tile.b_step = kernels.unit_size, panel_vectors * tiles.vector_bytes
    tile.b = tile.prefetch = taps
    tile.sums, tile.sums_step, tile.channel, tile.dst = guard.sums, row_bytes, target.channel, dst
    for r in range(PD_MAX_ROWS):
        tap.a[r] = guard.lines + r * phases[2].taps * tiles.row_bytes

    while first < guard.unsafe.count:
        rows = min(guard.unsafe.count - first, kernels.max_rows[vectors])
        for r in range(rows):
            number, dst[r] = guard.unsafe.outputs[first + r], target.data
            for axis in range(2, -1, -1):
                at[r][axis] = number % tiles.outputs[axis]
                number //= tiles.outputs[axis]
                dst[r] += at[r][axis] * target.steps[axis]
        for kd in range(phases[0].taps):
            for kh in range(phases[1].taps):
                for r in range(rows):
                    stage_line(tiles, at[r], kd, kh, <char *> tap.a[r])
                for kw in range(phases[2].taps):
                    tile.accumulate = kd + kh + kw > 0
                    tile.epilogue = NULL
                    if kd + kh + kw == phases[0].taps + phases[1].taps + phases[2].taps - 3:
                        tile.epilogue = target.epilogue
                    tile.a_offset = kw * tiles.row_bytes
                    tap.b = kd * tap_steps[0] + kh * tap_steps[1] + kw * tap_steps[2]
                    kernels.tile[vectors][rows](&tile)
        for r in range(0 if target.epilogue else rows):
            memcpy(dst[r], guard.sums + r * row_bytes, row_bytes)
        first += rows


cdef inline void stage_line(const Tiles *tiles, const Py_ssize_t *output, Py_ssize_t kd, Py_ssize_t kh,
                            char *to) noexcept nogil:
    """The pixels that one kernel line of an output's window reads."""
    cdef const Phase *phase
    cdef Span spans[3]
    cdef int axis
    for axis in range(3):
        phase = &tiles.phases[axis]
        spans[axis] = Span(phase.origin + (tiles.low[axis] + output[axis]) * phase.stride, phase.dilation, 1)
    spans[0].first += kd * spans[0].step
    spans[1].first += kh * spans[1].step
    spans[2].count = tiles.phases[2].taps
    cdef pd_tensor line = window_of(to, tiles.type, tiles.row_bytes, spans)
    if not is_inside(tiles.source, spans):
        memset(to, 0, line.stride[3])
    stage(tiles.source, &line, tiles.image, tiles.channel, tiles.channels, spans)
