"""The driver of the tile product with output channels in the lanes.

Packed weights are [group][panel][chunk][tap][depth][lane] units. A panel is a tile's width of output channels. Depth
is input channels in units, and a chunk is a range of it. In some builds, a tap starts with its weights' sums.
"""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX

from pdkit._native.api cimport PD_MAX_ROWS, ceil_div, element, pd_block, pd_size, pd_tap, pd_tensor, pd_tile
from pdkit.cpu.engine._driver cimport Call, Driver, Job, adds_on_registers, block_of, source_position, weights_tap
from pdkit.cpu.engine._staging cimport Phase
from pdkit.cpu.engine._tiling cimport LONGEST_PREFETCH_STEP, Cut, even_share, run_tile, taller_tiles

from pdkit.cpu.engine.blocking import stays_cached, sum_block

cdef enum:
    # A line of this many tiles gains more from sharing lists than from tiles that run on into the next line.
    LONG_LINE = 4
    PIXELS_AHEAD = 16
    NOT_LISTED = -1


# Tiles that one list of taps describes, because each lies the same distance on from the one before.
cdef struct Run:
    pd_tap *taps
    Py_ssize_t tap_count, first_pixel, rows, repeats, a_offset
    char *dst[PD_MAX_ROWS]

# Some of a box's pixels, counted line by line, and how many runs they were cut into.
cdef struct Strip:
    Py_ssize_t first, pixels, runs


@cython.final
@cython.auto_pickle(False)
cdef class DirectDriver(Driver):
    cdef Py_ssize_t vectors, rows, panels, depth, chunk_depth, chunk_count, longest_strip
    # A row of sums is as wide as a panel, so `row_bytes` is also one step of the weights' depth.
    cdef Py_ssize_t row_bytes, weight_sums_bytes, tap_bytes, chunk_bytes
    # Unless 0, a chunk's sums are too long for floats, and take this many bytes of its taps at a time.
    cdef Py_ssize_t block_bytes
    cdef bint prefetches_source
    cdef Py_ssize_t runs_at, taps_at, sums_at

    def __init__(self, problem, sweep, kernels, staged_type, blocking, layout, Py_ssize_t strip, bint staged):
        super().__init__(problem, sweep, kernels, staged_type, blocking)
        self.vectors, self.panels, self.depth = layout.vectors, layout.panels, layout.depth
        self.chunk_depth, self.merged_columns = layout.chunk_depth, layout.merged_columns
        self.rows = self.kernels.max_rows[self.vectors]
        self.longest_strip = strip
        self.chunk_count = ceil_div(self.depth, self.chunk_depth)
        self.row_bytes = self.vectors * self.lanes * self.unit
        self.weight_sums_bytes = self.row_bytes if kernels.has_weight_sums else 0
        self.tap_bytes = self.weight_sums_bytes + self.chunk_depth * self.row_bytes
        self.chunk_bytes = self.taps * self.tap_bytes
        self.weights_bytes = self.groups * self.panels * self.chunk_count * self.chunk_bytes
        cdef Py_ssize_t block_taps = max(<Py_ssize_t> sum_block(self.depth * self.taps) // self.chunk_depth, 1)
        if block_taps < self.taps and not self.epilogue.is_integer:
            self.block_bytes = even_share(self.taps, block_taps) * self.tap_bytes

        self.prefetches_source = self.streams_source and not staged and stays_cached(self.weights_bytes)

        most_panels = 2 * self.parts_per_job - 1  # the last job takes what is left over
        most_groups = min((most_panels - 1) // self.panels + 2, self.groups)
        pitch = ((most_groups - 1) * self.in_channels + layout.channels) * pd_size(self.staged_type)
        self.stages_source = staged
        if staged or self.merged_columns:  # a merged tap cannot step over the gaps in a channel slice
            self.reserve_window(pitch)
        if sweep.meets_padding:
            self.reserve_padding(pitch + self.depth * self.unit)
        tiles = ceil_div(strip, self.rows) + strip // (LONG_LINE * self.rows) + 2
        self.runs_at = self.reserve(tiles * sizeof(Run))
        # The shared list comes first, and then any tile may need its own.
        self.taps_at = self.reserve(<object> (tiles + 1) * self.taps * sizeof(pd_tap))
        self.sums_at = self.reserve(strip * self.row_bytes)

    cdef void compute(self, const Call *call, const Job *job) noexcept nogil:
        cdef Py_ssize_t first_group = job.first_part // self.panels, panel
        cdef Py_ssize_t groups = (job.end_part - 1) // self.panels + 1 - first_group
        cdef pd_tensor window = self.window(call, job, first_group * self.in_channels, groups * self.in_channels)
        cdef Py_ssize_t width = job.counts[2], pixels = job.counts[0] * job.counts[1] * width
        # A strip takes long lines whole.
        cdef Py_ssize_t grain = width if LONG_LINE * self.rows <= width <= self.longest_strip else 1
        cdef Strip strip = Strip(first=0, pixels=0, runs=0)
        (<pd_tap *> (job.workspace + self.taps_at)).b = NOT_LISTED
        while strip.first < pixels:
            strip.pixels = even_share((pixels - strip.first) // grain, self.longest_strip // grain) * grain
            strip.runs = self.list_runs(call, job, &window, strip.first, strip.pixels)
            for panel in range(job.first_part, job.end_part):
                self.multiply(call, job, &window, panel, first_group, &strip)
            strip.first += strip.pixels

    cdef Py_ssize_t list_runs(self, const Call *call, const Job *job, const pd_tensor *window, Py_ssize_t first,
                              Py_ssize_t pixels) noexcept nogil:
        """Cut a strip of the box's pixels into tiles, list their taps, and return the number of runs."""
        cdef Run *runs = <Run *> (job.workspace + self.runs_at)
        cdef Run *run = runs
        cdef pd_tap *free_taps = <pd_tap *> (job.workspace + self.taps_at) + self.taps
        cdef Py_ssize_t height = job.counts[1], width = job.counts[2], inner_end = self.inner_end(job)
        cdef Py_ssize_t d = first // width // height, h = first // width % height, w = first % width
        cdef Py_ssize_t dst_step = call.epilogue.dst.stride[4] * job.phases[2].dst_step
        cdef char *dst_line = self.result_at(call, job, 0, d, h, 0)
        cdef Py_ssize_t origins[PD_MAX_ROWS][3]  # where each row's first tap reads
        cdef Py_ssize_t pixel = 0, r, remaining, room
        while pixel < pixels:
            remaining = pixels - pixel
            if width >= LONG_LINE * self.rows:
                remaining = min(remaining, width - w)
            room = 0  # the pixels from here on that meet no padding at either end of the line
            if self.merged_columns or source_position(job, 2, w, 0) >= 0:
                room = min(width, inner_end) - w
            run.first_pixel = pixel
            self.choose_tiles(run, remaining, room)

            for r in range(run.rows):
                origins[r][0] = source_position(job, 0, d, 0)
                origins[r][1] = source_position(job, 1, h, 0)
                origins[r][2] = source_position(job, 2, w, 0)
                if self.planar_result:
                    run.dst[r] = job.workspace + self.sums_at + (pixel + r) * self.row_bytes
                else:
                    run.dst[r] = dst_line + w * dst_step
                w += 1
                if r == run.rows - 1:  # step over the run's other tiles
                    w += (run.repeats - 1) * run.rows
                if w == width:
                    w, h = 0, h + 1
                    if h == height:
                        h, d = 0, d + 1
                    dst_line = self.result_at(call, job, 0, d, h, 0)

            if room >= run.rows and self.is_inside(job, 0, origins[0][0]) and self.is_inside(job, 1, origins[0][1]):
                run.taps = self.inner_taps(job, window)
                run.tap_count = job.phases[0].taps * job.phases[1].taps * job.phases[2].taps
                run.a_offset = element(window, 0, 0, origins[0][0], origins[0][1], origins[0][2]) - window.data
            else:
                run.taps, run.a_offset = free_taps, 0
                run.tap_count = self.list_taps(job, window, origins, run.rows, free_taps)
                free_taps += run.tap_count
            pixel += run.rows * run.repeats
            run += 1
        return run - runs

    cdef inline void choose_tiles(self, Run *run, Py_ssize_t pixels, Py_ssize_t room) noexcept nogil:
        """Take the first of the near-equal tiles that cover `pixels`, and as many more like it as fit in `room`."""
        cdef Cut cut = taller_tiles(pixels, self.rows)
        run.rows = cut.rows
        run.repeats = min(room // cut.rows, cut.repeats) if room >= 2 * cut.rows else 1

    cdef inline Py_ssize_t tap_offset(self, const Job *job, Py_ssize_t kd, Py_ssize_t kh, Py_ssize_t kw) noexcept nogil:
        """Where a tap's weights start in a chunk."""
        return weights_tap(job, self.kernel, kd, kh, kw) * self.tap_bytes + self.weight_sums_bytes

    cdef inline bint is_inside(self, const Job *job, int axis, Py_ssize_t origin) noexcept nogil:
        return 0 <= origin < self.source.sizes[axis] - (job.phases[axis].taps - 1) * job.phases[axis].dilation

    cdef pd_tap *inner_taps(self, const Job *job, const pd_tensor *window) noexcept nogil:
        """The list that all tiles share if they lie in one line and meet no padding. Each job makes it on first use."""
        cdef pd_tap *taps = <pd_tap *> (job.workspace + self.taps_at)
        cdef pd_tap *tap = taps
        cdef const Phase *phases = &job.phases[0]
        cdef Py_ssize_t kd, kh, kw, r
        if taps.b != NOT_LISTED:
            return taps
        for kd in range(phases[0].taps):
            for kh in range(phases[1].taps):
                for kw in range(phases[2].taps):
                    tap.b = self.tap_offset(job, kd, kh, kw)
                    tap.a[0] = element(window, 0, 0, kd * phases[0].dilation, kh * phases[1].dilation,
                                       kw * phases[2].dilation)
                    for r in range(1, PD_MAX_ROWS):
                        tap.a[r] = tap.a[r - 1] + phases[2].stride * window.stride[4]
                    tap += 1
        return taps

    cdef inline Py_ssize_t inner_end(self, const Job *job) noexcept nogil:
        """The first of the box's columns whose taps reach past the end of a source line."""
        if self.merged_columns:
            return job.counts[2]
        cdef Py_ssize_t spare = self.source.sizes[2] - source_position(job, 2, 0, job.phases[2].taps - 1)
        return ceil_div(max(spare, 0), job.phases[2].stride)

    cdef Py_ssize_t list_taps(self, const Job *job, const pd_tensor *window, Py_ssize_t origins[][3], Py_ssize_t rows,
                              pd_tap *taps) noexcept nogil:
        """List a tile's taps, leaving out those that meet only padding, and return how many there are."""
        cdef const char *padding = job.workspace + self.padding_at
        cdef const char *starts[PD_MAX_ROWS]
        # These are unsigned, so that one comparison also refuses a negative position.
        cdef size_t limits[PD_MAX_ROWS]
        cdef size_t slices = self.source.sizes[0], height = self.source.sizes[1], y, z
        cdef size_t width = <size_t> -1 if self.merged_columns else self.source.sizes[2]
        cdef Py_ssize_t kd, kh, kw, r, gap, count = 0
        cdef bint meets_source
        # Merged taps find their padding in the window, so no column is out of range.
        cdef Py_ssize_t skew = PY_SSIZE_T_MAX // 2 if self.merged_columns else 0
        for kd in range(job.phases[0].taps):
            for kh in range(job.phases[1].taps):
                for r in range(rows):
                    z = origins[r][0] + kd * job.phases[0].dilation
                    y = origins[r][1] + kh * job.phases[1].dilation
                    limits[r] = width if z < slices and y < height else 0
                    starts[r] = element(window, 0, 0, <Py_ssize_t> z, <Py_ssize_t> y, origins[r][2])
                for kw in range(job.phases[2].taps):
                    gap = kw * job.phases[2].dilation
                    meets_source = False
                    for r in range(rows):
                        if <size_t> (origins[r][2] + gap + skew) < limits[r]:
                            taps[count].a[r] = starts[r] + gap * window.stride[4]
                            meets_source = True
                        else:
                            taps[count].a[r] = padding
                    taps[count].b = self.tap_offset(job, kd, kh, kw)
                    count += meets_source
        return count

    cdef void multiply(self, const Call *call, const Job *job, const pd_tensor *window, Py_ssize_t panel,
                       Py_ssize_t first_group, const Strip *strip) noexcept nogil:
        """One strip by one panel."""
        cdef Py_ssize_t group = panel // self.panels, panel_width = self.vectors * self.lanes
        cdef Py_ssize_t channel_in_group = panel % self.panels * panel_width
        cdef Py_ssize_t channels = min(self.out_channels - channel_in_group, panel_width)
        cdef Py_ssize_t vectors = ceil_div(channels, self.lanes), chunk, a_offset
        cdef Py_ssize_t group_offset = (group - first_group) * self.in_channels * window.stride[1]
        cdef Py_ssize_t source_step = job.phases[2].stride * window.stride[4], dst_step
        cdef bint finishes = ((self.stores_itself or adds_on_registers(self, call))
                              and (self.kernels.masks_lanes or channels % self.lanes == 0))
        cdef char *sums = job.workspace + self.sums_at
        cdef Run *runs = <Run *> (job.workspace + self.runs_at)
        cdef Run *run
        cdef pd_block block
        cdef pd_tile tile
        tile.a_step, tile.b_step, tile.b_advance, tile.sums_step = self.unit, self.row_bytes, 0, self.row_bytes
        tile.zero_point = call.padding_byte
        tile.channel = group * self.out_channels + channel_in_group
        tile.missing_lanes = vectors * self.lanes - channels
        if self.planar_result:  # finished values go back among the sums, to be transposed from there
            dst_step = self.row_bytes
            tile.dst_offset = tile.dst_ahead = 0
        else:
            dst_step = call.epilogue.dst.stride[4] * job.phases[2].dst_step
            tile.dst_offset = tile.channel * call.epilogue.dst.stride[1]
            tile.dst_ahead = PIXELS_AHEAD * dst_step if self.streams_result else 0

        for chunk in range(self.chunk_count):
            tile.b = call.weights + (panel * self.chunk_count + chunk) * self.chunk_bytes
            tile.depth = min(self.chunk_depth, self.depth - chunk * self.chunk_depth)
            tile.accumulate = chunk > 0
            tile.epilogue = &call.epilogue if finishes and chunk == self.chunk_count - 1 else NULL
            self.aim_prefetch(&tile, job, panel, strip, source_step)
            a_offset = group_offset + chunk * self.chunk_depth * self.unit
            run = runs
            while run < runs + strip.runs:
                tile.taps, tile.tap_count, tile.repeats = run.taps, run.tap_count, run.repeats
                tile.a_offset, tile.a_advance = a_offset + run.a_offset, run.rows * source_step
                tile.sums, tile.sums_advance = sums + run.first_pixel * self.row_bytes, run.rows * self.row_bytes
                tile.dst, tile.dst_advance = run.dst, run.rows * dst_step
                if self.block_bytes:
                    self.run_in_blocks(&tile, vectors, run.rows)
                else:
                    run_tile(self.kernels, &tile, vectors, run.rows)
                run += 1
        if self.planar_result or not finishes:
            block = block_of(sums, self.row_bytes, tile.channel, channels, strip.pixels)
            self.deliver(call, job, block, strip.first, finishes)

    cdef void run_in_blocks(self, pd_tile *tile, Py_ssize_t vectors, Py_ssize_t rows) noexcept nogil:
        """Blocks go by the taps' places in the kernel, since which taps a list leaves out depends on the threads."""
        cdef pd_tile block = tile[0]
        cdef const pd_tap *end = tile.taps + tile.tap_count
        cdef size_t start, size = self.block_bytes  # unsigned, since backward data lists its taps from the last
        while True:
            block.tap_count, start = 0, block.taps.b // size * size if block.taps < end else 0
            while block.taps + block.tap_count < end and block.taps[block.tap_count].b - start < size:
                block.tap_count += 1
            block.epilogue = tile.epilogue if block.taps + block.tap_count == end else NULL
            run_tile(self.kernels, &block, vectors, rows)
            block.taps, block.accumulate = block.taps + block.tap_count, True
            if block.taps == end:
                break
        tile.prefetch = block.prefetch

    cdef inline void aim_prefetch(self, pd_tile *tile, const Job *job, Py_ssize_t panel, const Strip *strip,
                                  Py_ssize_t source_step) noexcept nogil:
        """Between them, the tiles fetch the next chunk of weights or, if those stay in cache, the next strip."""
        cdef const Run *first_run = <Run *> (job.workspace + self.runs_at)
        cdef Py_ssize_t tiles = ceil_div(strip.pixels, self.rows), strip_bytes = strip.pixels * source_step
        cdef Py_ssize_t step, share
        if self.prefetches_source:
            share = strip_bytes // (job.end_part - job.first_part)  # each panel fetches its own
            tile.prefetch = first_run.taps.a[0] + first_run.a_offset + strip_bytes + (panel - job.first_part) * share
            step = ceil_div(share, tiles * self.depth * self.taps)
        else:
            tile.prefetch = tile.b + self.chunk_bytes
            step = ceil_div(self.row_bytes, tiles)
        tile.prefetch_step = min(step, LONGEST_PREFETCH_STEP)
