"""The driver of the tile product with output channels in the lanes.

Packed weights are [group][panel][chunk][tap][row][lane] units. A panel is a tile's width of output channels, and
a chunk is a range of rows: input channels, in units. With bytes, a row of sums comes before each tap's rows.
"""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX

from pdkit._native.api cimport PD_MAX_ROWS, ceil_div, element, pd_size, pd_tap, pd_tensor, pd_tile
from pdkit.cpu.engine._driver cimport Call, Driver, Job, block_of, source_position, weights_tap
from pdkit.cpu.engine._staging cimport Phase

from pdkit.cpu.engine.blocking import stays_cached

cdef enum:
    # A row of this many tiles gains more from sharing lists than from tiles that run on into the next row.
    LONG_ROW = 4
    PIXELS_AHEAD = 16


# Tiles that one list of taps describes, because each lies the same distance on from the one before.
cdef struct Run:
    pd_tap *taps
    Py_ssize_t tap_count, first_pixel, rows, repeats, a_offset
    char *dst[PD_MAX_ROWS]


@cython.final
@cython.auto_pickle(False)
cdef class DirectDriver(Driver):
    cdef Py_ssize_t vectors, rows, panels, depth, chunk_depth, chunk_count, strip
    cdef Py_ssize_t row_bytes, sums_row_bytes, tap_bytes, chunk_bytes
    cdef bint prefetches_source
    cdef Py_ssize_t runs_at, taps_at, sums_at

    def __init__(self, problem, sweep, kernels, staged_type, blocking, layout, Py_ssize_t strip, bint staged):
        super().__init__(problem, sweep, kernels, staged_type, blocking)
        self.vectors, self.panels, self.depth = layout.vectors, layout.panels, layout.depth
        self.chunk_depth, self.merged_columns = layout.chunk_depth, layout.merged_columns
        self.rows, self.strip = self.kernels.max_rows[self.vectors], strip
        self.chunk_count, self.row_bytes = ceil_div(self.depth, self.chunk_depth), self.vectors * self.lanes * self.unit
        self.sums_row_bytes = self.row_bytes * (kernels.arithmetic == "bytes")
        self.tap_bytes = self.sums_row_bytes + self.chunk_depth * self.row_bytes
        self.chunk_bytes = self.taps * self.tap_bytes
        self.weights_bytes = self.groups * self.panels * self.chunk_count * self.chunk_bytes

        self.prefetches_source = self.streams_source and not staged and stays_cached(self.weights_bytes)

        most_groups = min((2 * self.parts_per_job - 2) // self.panels + 2, self.groups)
        pitch = ((most_groups - 1) * self.in_channels + layout.channels) * pd_size(self.staged_type)
        self.stages_source = staged
        if staged or self.merged_columns:  # a merged tap cannot step over the gaps in a channel slice
            self.reserve_window(pitch)
        if sweep.meets_padding:
            self.reserve_padding(pitch + self.depth * self.unit)
        tiles = ceil_div(strip, self.rows) + strip // (LONG_ROW * self.rows) + 2
        self.runs_at = self.reserve(tiles * sizeof(Run))
        self.taps_at = self.reserve(<object> (tiles + 1) * self.taps * sizeof(pd_tap))
        self.sums_at = self.reserve(strip * self.row_bytes)

    cdef void compute(self, const Call *call, const Job *job) noexcept nogil:
        cdef Py_ssize_t first_group = job.first_part // self.panels, panel, runs, first = 0, pixels
        cdef Py_ssize_t groups = (job.end_part - 1) // self.panels + 1 - first_group
        cdef pd_tensor window = self.window(call, job, first_group * self.in_channels, groups * self.in_channels)
        cdef Py_ssize_t width = job.counts[2], total = job.counts[0] * job.counts[1] * width
        cdef Py_ssize_t grain = width if LONG_ROW * self.rows <= width <= self.strip else 1
        (<pd_tap *> (job.workspace + self.taps_at)).b = -1
        while first < total:
            pixels = even_share((total - first) // grain, self.strip // grain) * grain
            runs = self.list_runs(call, job, &window, first, pixels)
            for panel in range(job.first_part, job.end_part):
                self.multiply(call, job, &window, panel, first_group, runs, first, pixels)
            first += pixels

    cdef Py_ssize_t list_runs(self, const Call *call, const Job *job, const pd_tensor *window, Py_ssize_t first,
                              Py_ssize_t pixels) noexcept nogil:
        """Cut a strip of the box's pixels into tiles, list their taps, and return the number of runs."""
        cdef Run *run = <Run *> (job.workspace + self.runs_at)
        cdef pd_tap *taps = <pd_tap *> (job.workspace + self.taps_at) + self.taps
        cdef Py_ssize_t height = job.counts[1], width = job.counts[2], pixel = 0, inner_end = self.inner_end(job)
        cdef Py_ssize_t d = first // width // height, h = first // width % height, w = first % width
        cdef Py_ssize_t r, room, left, tiles, dst_step = call.epilogue.dst.stride[4] * job.phases[2].dst_step
        cdef Py_ssize_t origins[PD_MAX_ROWS][3]
        cdef char *dst = self.result_at(call, job, 0, d, h, 0)
        while pixel < pixels:
            left = min(pixels - pixel, width - w) if width >= LONG_ROW * self.rows else pixels - pixel
            tiles = ceil_div(left, self.rows)
            run.first_pixel, run.rows, run.repeats = pixel, ceil_div(left, tiles), 1
            room = min(width, inner_end) - w if self.merged_columns or source_position(job, 2, w, 0) >= 0 else 0
            if room >= 2 * run.rows:
                run.repeats = min(room // run.rows, left - (run.rows - 1) * tiles)
            for r in range(run.rows):
                origins[r][0], origins[r][1] = source_position(job, 0, d, 0), source_position(job, 1, h, 0)
                origins[r][2] = source_position(job, 2, w, 0)
                run.dst[r] = dst + w * dst_step
                if self.planar_result:
                    run.dst[r] = job.workspace + self.sums_at + (pixel + r) * self.row_bytes
                w += 1 if r < run.rows - 1 else 1 + (run.repeats - 1) * run.rows
                if w == width:
                    w, h = 0, h + 1
                    if h == height:
                        h, d = 0, d + 1
                    dst = self.result_at(call, job, 0, d, h, 0)
            if room >= run.rows and self.is_inside(job, 0, origins[0][0]) and self.is_inside(job, 1, origins[0][1]):
                run.taps = self.inner_taps(job, window)
                run.tap_count = job.phases[0].taps * job.phases[1].taps * job.phases[2].taps
                run.a_offset = element(window, 0, 0, origins[0][0], origins[0][1], origins[0][2]) - window.data
            else:
                run.taps, run.tap_count, run.a_offset = taps, self.list_taps(job, window, origins, run.rows, taps), 0
                taps += run.tap_count
            pixel += run.rows * run.repeats
            run += 1
        return run - <Run *> (job.workspace + self.runs_at)

    cdef inline bint is_inside(self, const Job *job, int axis, Py_ssize_t origin) noexcept nogil:
        return 0 <= origin < self.source.sizes[axis] - (job.phases[axis].taps - 1) * job.phases[axis].dilation

    cdef pd_tap *inner_taps(self, const Job *job, const pd_tensor *window) noexcept nogil:
        """The list that all tiles share if they lie in one row and meet no padding. Each job makes it on first use."""
        cdef pd_tap *taps = <pd_tap *> (job.workspace + self.taps_at)
        cdef pd_tap *tap = taps
        cdef const Phase *phases = &job.phases[0]
        cdef Py_ssize_t kd, kh, kw, r
        for kd in range(phases[0].taps if taps.b < 0 else 0):
            for kh in range(phases[1].taps):
                for kw in range(phases[2].taps):
                    tap.b = weights_tap(job, self.kernel, kd, kh, kw) * self.tap_bytes + self.sums_row_bytes
                    tap.a[0] = element(window, 0, 0, kd * phases[0].dilation, kh * phases[1].dilation,
                                       kw * phases[2].dilation)
                    for r in range(1, PD_MAX_ROWS):
                        tap.a[r] = tap.a[r - 1] + phases[2].stride * window.stride[4]
                    tap += 1
        return taps

    cdef inline Py_ssize_t inner_end(self, const Job *job) noexcept nogil:
        """The first of the box's columns whose taps reach past the end of a source row."""
        if self.merged_columns:
            return job.counts[2]
        cdef Py_ssize_t spare = self.source.sizes[2] - source_position(job, 2, 0, job.phases[2].taps - 1)
        return ceil_div(max(spare, 0), job.phases[2].stride)

    cdef Py_ssize_t list_taps(self, const Job *job, const pd_tensor *window, Py_ssize_t origins[][3], Py_ssize_t rows,
                              pd_tap *taps) noexcept nogil:
        """List a tile's taps, leaving out those that meet only padding, and return how many there are."""
        cdef const char *padding = job.workspace + self.padding_at
        cdef const char *starts[PD_MAX_ROWS]
        cdef size_t limits[PD_MAX_ROWS]
        cdef size_t depth = self.source.sizes[0], height = self.source.sizes[1], y, z
        cdef size_t width = <size_t> -1 if self.merged_columns else self.source.sizes[2]
        cdef Py_ssize_t kd, kh, kw, r, gap, count = 0, inside
        # Merged taps find their padding in the window, so no column is out of range.
        cdef Py_ssize_t skew = PY_SSIZE_T_MAX // 2 if self.merged_columns else 0
        for kd in range(job.phases[0].taps):
            for kh in range(job.phases[1].taps):
                for r in range(rows):
                    z, y = origins[r][0] + kd * job.phases[0].dilation, origins[r][1] + kh * job.phases[1].dilation
                    limits[r] = width if z < depth and y < height else 0
                    starts[r] = (window.data + <Py_ssize_t> z * window.stride[2] + <Py_ssize_t> y * window.stride[3]
                                 + origins[r][2] * window.stride[4])
                for kw in range(job.phases[2].taps):
                    gap, inside = kw * job.phases[2].dilation, 0
                    for r in range(rows):
                        if <size_t> (origins[r][2] + gap + skew) < limits[r]:
                            taps[count].a[r], inside = starts[r] + gap * window.stride[4], 1
                        else:
                            taps[count].a[r] = padding
                    taps[count].b = weights_tap(job, self.kernel, kd, kh, kw) * self.tap_bytes + self.sums_row_bytes
                    count += inside
        return count

    cdef void multiply(self, const Call *call, const Job *job, const pd_tensor *window, Py_ssize_t panel,
                       Py_ssize_t first_group, Py_ssize_t runs, Py_ssize_t first, Py_ssize_t pixels) noexcept nogil:
        """One strip by one panel."""
        cdef Py_ssize_t group = panel // self.panels, within = panel % self.panels * self.vectors * self.lanes
        cdef Py_ssize_t channels = min(self.out_channels - within, self.vectors * self.lanes), chunk, a_offset
        cdef Py_ssize_t strip_bytes = pixels * job.phases[2].stride * window.stride[4]
        cdef Py_ssize_t share = strip_bytes // (job.end_part - job.first_part)
        cdef Py_ssize_t vectors = ceil_div(channels, self.lanes), tiles = ceil_div(pixels, self.rows)
        cdef bint finishes = self.stores_itself and (self.kernels.masks_lanes or channels % self.lanes == 0)
        cdef Py_ssize_t dst_step = call.epilogue.dst.stride[4] * job.phases[2].dst_step
        cdef char *sums = job.workspace + self.sums_at
        cdef Run *all_runs = <Run *> (job.workspace + self.runs_at)
        cdef Run *run
        cdef pd_tile tile
        tile.a_step, tile.b_step, tile.b_advance, tile.sums_step = self.unit, self.row_bytes, 0, self.row_bytes
        tile.zero_point, tile.channel = call.padding_byte, group * self.out_channels + within
        tile.dst_offset = tile.channel * call.epilogue.dst.stride[1]
        tile.missing_lanes = vectors * self.lanes - channels
        if self.planar_result:
            tile.dst_offset, dst_step = 0, self.row_bytes
        tile.dst_ahead = PIXELS_AHEAD * dst_step if self.streams_result and not self.planar_result else 0
        # Between them, the tiles fetch the next chunk of weights or, if those stay in cache, the next strip.
        tile.prefetch_step = min(ceil_div(self.row_bytes, tiles), 32)

        for chunk in range(self.chunk_count):
            tile.b = call.weights + (panel * self.chunk_count + chunk) * self.chunk_bytes
            tile.prefetch = tile.b + self.chunk_bytes
            if self.prefetches_source:
                tile.prefetch = all_runs.taps.a[0] + all_runs.a_offset + strip_bytes + (panel - job.first_part) * share
                tile.prefetch_step = min(ceil_div(share, tiles * self.depth * self.taps), 32)
            tile.depth, tile.accumulate = min(self.chunk_depth, self.depth - chunk * self.chunk_depth), chunk > 0
            a_offset = (group - first_group) * self.in_channels * window.stride[1]
            a_offset += chunk * self.chunk_depth * self.unit
            tile.epilogue = &call.epilogue if finishes and chunk == self.chunk_count - 1 else NULL
            run = all_runs
            while run < all_runs + runs:
                tile.taps, tile.tap_count, tile.repeats, tile.dst = run.taps, run.tap_count, run.repeats, run.dst
                tile.sums, tile.sums_advance = sums + run.first_pixel * self.row_bytes, run.rows * self.row_bytes
                tile.a_advance = run.rows * job.phases[2].stride * window.stride[4]
                tile.dst_advance = run.rows * dst_step
                tile.a_offset = a_offset + run.a_offset
                self.kernels.tile[vectors][run.rows](&tile)
                tile.prefetch += tile.prefetch_step * tile.depth * run.tap_count * run.repeats
                run += 1
        if self.planar_result or not finishes:
            self.deliver(call, job, block_of(sums, self.row_bytes, tile.channel, channels, pixels), first, finishes)


cdef inline Py_ssize_t even_share(Py_ssize_t total, Py_ssize_t most) noexcept nogil:
    return ceil_div(total, ceil_div(total, most))
