"""The drivers of the weight gradient. Each adds a box of pixels to a block of sums; see ``_gradient_driver.pyx``."""

cimport cython
from libc.string cimport memcpy, memset

from pdkit._native.api cimport (
    PD_GRADIENT_TAPS, PD_MAX_ROWS, ceil_div, element, pd_correlation, pd_depthwise, pd_kernel_line, pd_tap, pd_tensor,
    pd_tile
)
from pdkit.cpu.convolution._gradient_driver cimport Block, Box, Call, GradientDriver
from pdkit.cpu.engine._staging cimport (
    Patch, Phase, Span, clipped_span, lay_out_patch, patch_offset, stage, stage_patch, window_of
)
from pdkit.cpu.engine._tiling cimport (
    CACHE_LINE, CROWDED_PITCH, Cut, even_share, move_to_shorter_tiles, odd_cache_lines, run_tile, taller_tiles
)

from pdkit.cpu.engine.blocking import is_streamed


@cython.auto_pickle(False)
cdef class PatchDriver(GradientDriver):
    """Stages the source with its padding, so that each tap is one offset for the whole box."""

    cdef Phase patch_phases[3]
    # Above 1, the patch keeps its columns in order and kernels step over them: they are too narrow to move singly.
    cdef Py_ssize_t column_stride
    cdef Py_ssize_t offsets_at

    cdef Py_ssize_t plan_patch(self, bint narrow) except -1:
        """Returns the most pixels that a patch can have."""
        cdef Patch patch
        cdef const Phase *along = &self.phases[2]
        memcpy(self.patch_phases, self.phases, sizeof(self.phases))
        self.column_stride = along.stride if narrow and along.dilation == 1 and along.stride <= along.taps else 1
        self.patch_phases[2].stride //= self.column_stride
        self.offsets_at = self.reserve(self.taps * sizeof(Py_ssize_t))
        self.lay_out(&patch, self.box)
        return patch.pixels

    cdef void lay_out(self, Patch *patch, const Py_ssize_t *box) noexcept nogil:
        cdef Py_ssize_t[3] counts = [box[0], box[1], (box[2] - 1) * self.column_stride + 1]
        lay_out_patch(patch, self.patch_phases, counts)

    cdef pd_tensor stage_src(self, const Call *call, const Block *block, const Box *box, Py_ssize_t channel,
                             Py_ssize_t channels, Py_ssize_t channel_step, Py_ssize_t pixel_step) noexcept nogil:
        """Stage the box's patch and list each tap's offset in it. The result has the strides between outputs."""
        cdef pd_tensor to
        cdef Patch patch
        cdef Py_ssize_t *offsets = <Py_ssize_t *> (block.workspace + self.offsets_at)
        cdef Py_ssize_t[3] low = [box.low[0], box.low[1], box.low[2] * self.column_stride]
        cdef Py_ssize_t kd, kh, kw
        self.lay_out(&patch, box.counts)
        to.data, to.type = block.workspace + self.src_at, self.real
        to.stride[1], to.stride[4] = channel_step, pixel_step
        to.stride[0], to.stride[2], to.stride[3] = 0, 0, patch.step[1] * pixel_step
        stage_patch(&call.src, &patch, self.patch_phases, low, to, box.image, channel, channels)
        for kd in range(self.phases[0].taps):
            for kh in range(self.phases[1].taps):
                for kw in range(self.phases[2].taps):
                    offsets[0] = patch_offset(&patch, self.patch_phases, kd, kh, kw) * pixel_step
                    offsets += 1
        to.stride[4] *= self.column_stride
        return to


@cython.final
@cython.auto_pickle(False)
cdef class TileGradientDriver(PatchDriver):
    """The tile product, summed over pixels. Its rows are input channels or, if those are too few, taps."""

    cdef Py_ssize_t pitch, lines_at
    cdef bint src_in_place, diff_stays

    def __init__(self, problem, sweep, kernels, plan, splits, rounds, workers):
        super().__init__(problem, sweep, kernels, plan, splits, rounds, workers)
        self.pitch = self.block_inputs * self.unit
        if self.pitch % (2 * CACHE_LINE) == 0:
            self.pitch = odd_cache_lines(self.pitch)
        self.src_at = self.reserve(<object> self.plan_patch(self.pitch < CACHE_LINE) * self.pitch)
        self.diff_at = self.reserve(self.box_pixels * self.row_bytes)
        self.lines_at = self.reserve(self.box[1] * sizeof(pd_tap))

        # Copying is only worth it to pad, to convert, or to escape a crowded pitch.
        src_pitch, diff_pitch = self.src.tensor.stride[4], self.diff.tensor.stride[4]
        starts_at_origin = self.phases[0].origin == self.phases[1].origin == self.phases[2].origin == 0
        pointwise = self.taps == 1 and starts_at_origin and not sweep.meets_padding
        self.src_in_place = self.is_readable(&self.src) and pointwise and src_pitch % CROWDED_PITCH != 0
        fills_panels = self.out_channels % self.lanes == 0 and diff_pitch <= 2 * self.row_bytes
        self.diff_stays = self.is_readable(&self.diff) and fills_panels and diff_pitch % CROWDED_PITCH != 0

    cdef void add_box(self, const Call *call, const Block *block, const Box *box) noexcept nogil:
        cdef Py_ssize_t width = self.vectors * self.lanes, panel, channel, channels, vectors
        cdef Py_ssize_t input = block.channel // self.out_channels * self.in_channels + block.input
        cdef pd_tensor src = call.src.tensor, diff
        cdef char *sums
        cdef pd_tile tile
        memset(&tile, 0, sizeof(tile))
        tile.accumulate = True
        if self.src_in_place:
            src.data = element(&src, box.image, input, box.low[0], box.low[1], box.low[2])
            (<Py_ssize_t *> (block.workspace + self.offsets_at))[0] = 0
        else:
            src = self.stage_src(call, block, box, input, block.inputs, self.unit, self.pitch)
        self.prefetch_next_box(call, block, box, &tile)

        for panel in range(ceil_div(block.channels, width)):
            channel = block.channel + panel * width
            channels = min(width, block.channels - panel * width)
            vectors = ceil_div(channels, self.lanes)
            sums = block.sums + panel * self.panel_bytes
            if self.diff_stays:
                diff = self.diff_in_place(call, box, channel)
            else:
                diff = self.stage_diff(call, block, box, channel, channels, self.unit, self.row_bytes)
            tile.a_step, tile.b, tile.b_step = src.stride[4], diff.data, diff.stride[4]
            if block.inputs < min(self.kernels.max_rows[vectors], self.taps):
                self.multiply_taps(&tile, block, box, &src, &diff, sums, vectors)
            else:
                self.multiply_inputs(&tile, block, box, &src, &diff, sums, vectors)
            if call.bias.data and block.input == 0:
                self.add_to_bias(box, &diff, sums, vectors)

    cdef inline void add_to_bias(self, const Box *box, const pd_tensor *diff, char *sums,
                                 Py_ssize_t vectors) noexcept nogil:
        cdef char *bias_sums = sums + self.panel_bytes - self.row_bytes
        cdef Py_ssize_t h
        for h in range(box.counts[1]):
            self.add_rows(bias_sums, diff.data + h * diff.stride[3], vectors, box.counts[2], diff.stride[4], 1, True)

    cdef void prefetch_next_box(self, const Call *call, const Block *block, const Box *box,
                                pd_tile *tile) noexcept nogil:
        """Have the tiles fetch what follows this box in the wider tensor, if the block takes all of its channels."""
        cdef bint src_is_wider = self.taps == 1 and self.in_channels > self.out_channels
        cdef const pd_tensor *wider = &call.src.tensor if src_is_wider else &call.diff.tensor
        cdef Py_ssize_t channels = block.inputs if src_is_wider else block.channels
        cdef Py_ssize_t panels = ceil_div(block.channels, self.vectors * self.lanes)
        cdef Py_ssize_t tiles = panels * ceil_div(block.inputs * self.taps, PD_MAX_ROWS)
        cdef Py_ssize_t last_line = box.low[1] + box.counts[1] - 1, next_column = box.low[2] + box.counts[2]
        tile.prefetch = element(wider, box.image, 0, box.low[0], last_line, next_column)
        if wider.stride[4] == channels * wider.stride[1]:
            tile.prefetch_step = min(ceil_div(wider.stride[4], tiles), CACHE_LINE)

    cdef void multiply_taps(self, pd_tile *tile, const Block *block, const Box *box, const pd_tensor *src,
                            const pd_tensor *diff, char *sums, Py_ssize_t vectors) noexcept nogil:
        """With taps as rows, and a repeat for each input channel."""
        cdef const Py_ssize_t *offsets = <Py_ssize_t *> (block.workspace + self.offsets_at)
        cdef Py_ssize_t tap = 0, rows
        tile.repeats, tile.a_advance = block.inputs, self.unit
        tile.sums_step, tile.sums_advance = self.row_bytes, self.taps * self.row_bytes
        while tap < self.taps:
            rows = even_share(self.taps - tap, self.kernels.max_rows[vectors])
            self.list_lines(tile, block, box, src, diff, offsets + tap, rows)
            tile.sums = sums + tap * self.row_bytes
            run_tile(self.kernels, tile, vectors, rows)
            tap += rows

    cdef void multiply_inputs(self, pd_tile *tile, const Block *block, const Box *box, const pd_tensor *src,
                              const pd_tensor *diff, char *sums, Py_ssize_t vectors) noexcept nogil:
        """With input channels as rows, one tap at a time."""
        cdef const Py_ssize_t *tap_offsets = <Py_ssize_t *> (block.workspace + self.offsets_at)
        cdef Py_ssize_t most_rows = self.kernels.max_rows[vectors], input_bytes = self.taps * self.row_bytes, tap, r
        cdef Py_ssize_t channel_offsets[PD_MAX_ROWS]
        cdef Cut first_cut = taller_tiles(block.inputs, most_rows), cut
        for r in range(PD_MAX_ROWS):
            channel_offsets[r] = r * self.unit
        self.list_lines(tile, block, box, src, diff, channel_offsets, most_rows)
        tile.sums_step = input_bytes
        for tap in range(self.taps):
            cut = first_cut
            while cut.first < block.inputs:
                tile.repeats = cut.repeats
                tile.a_offset = tap_offsets[tap] + cut.first * self.unit
                tile.a_advance = cut.rows * self.unit
                tile.sums = sums + cut.first * input_bytes + tap * self.row_bytes
                tile.sums_advance = cut.rows * input_bytes
                run_tile(self.kernels, tile, vectors, cut.rows)
                move_to_shorter_tiles(&cut)

    cdef void list_lines(self, pd_tile *tile, const Block *block, const Box *box, const pd_tensor *src,
                         const pd_tensor *diff, const Py_ssize_t *row_offsets, Py_ssize_t rows) noexcept nogil:
        """Each line of the box is an entry of the tile's list, unless they all follow on from each other."""
        cdef pd_tap *entries = <pd_tap *> (block.workspace + self.lines_at)
        cdef Py_ssize_t h, r
        tile.taps, tile.tap_count, tile.depth, tile.a_offset = entries, box.counts[1], box.counts[2], 0
        if src.stride[3] == tile.depth * src.stride[4] and diff.stride[3] == tile.depth * diff.stride[4]:
            tile.tap_count, tile.depth = 1, box.counts[1] * box.counts[2]
        for h in range(tile.tap_count):
            entries[h].b = h * diff.stride[3]
            for r in range(rows):
                entries[h].a[r] = src.data + h * src.stride[3] + row_offsets[r]


@cython.final
@cython.auto_pickle(False)
cdef class PlanarGradientDriver(PatchDriver):
    """Few channels in a group, so pixels are in the lanes. A block has whole groups."""

    cdef Py_ssize_t src_plane, diff_plane

    def __init__(self, problem, sweep, kernels, plan, splits, rounds, workers):
        super().__init__(problem, sweep, kernels, plan, splits, rounds, workers)
        self.src_plane = odd_cache_lines(self.plan_patch(False) * self.unit)
        self.diff_plane = odd_cache_lines(self.box_pixels * self.unit)
        planes = <object> self.block_channels // self.out_channels * self.in_channels
        self.src_at = self.reserve(planes * self.src_plane)
        self.diff_at = self.reserve(self.block_channels * self.diff_plane)

    cdef void add_box(self, const Call *call, const Block *block, const Box *box) noexcept nogil:
        cdef Py_ssize_t first_input = block.channel // self.out_channels * self.in_channels
        cdef Py_ssize_t inputs = block.channels // self.out_channels * self.in_channels
        cdef pd_tensor src, diff
        src = self.stage_src(call, block, box, first_input, inputs, self.src_plane, self.unit)
        diff = self.stage_diff(call, block, box, block.channel, block.channels, self.diff_plane, self.unit)

        cdef pd_correlation pair
        cdef Py_ssize_t channel, group, input
        cdef char *sums
        pair.lines, pair.columns, pair.sums_step = box.counts[1], box.counts[2], self.row_bytes
        pair.src_line_step, pair.diff_line_step = src.stride[3], diff.stride[3]
        for channel in range(block.channels):
            group = channel // self.out_channels
            sums = block.sums + channel // self.lanes * self.panel_bytes + channel % self.lanes * self.unit
            pair.diff = diff.data + channel * self.diff_plane
            pair.total = sums + self.panel_bytes - self.row_bytes
            for input in range(self.in_channels):
                pair.src = src.data + (group * self.in_channels + input) * self.src_plane
                self.correlate(&pair, block, sums + input * self.taps * self.row_bytes)

    cdef inline void correlate(self, pd_correlation *pair, const Block *block, char *sums) noexcept nogil:
        """Every tap of one pair of channels."""
        cdef const Py_ssize_t *offsets = <Py_ssize_t *> (block.workspace + self.offsets_at)
        cdef Py_ssize_t tap = 0
        while tap < self.taps:
            pair.taps = even_share(self.taps - tap, PD_GRADIENT_TAPS)
            pair.offsets, pair.sums = offsets + tap, sums + tap * self.row_bytes
            self.kernels.correlate(pair)
            pair.total = NULL  # the bias takes each output channel once
            tap += pair.taps


@cython.final
@cython.auto_pickle(False)
cdef class DepthwiseGradientDriver(GradientDriver):
    """One filter for each channel, with channels in the lanes. A block is one panel."""

    cdef Py_ssize_t lines_at
    cdef bint streams

    def __init__(self, problem, sweep, kernels, plan, splits, rounds, workers):
        super().__init__(problem, sweep, kernels, plan, splits, rounds, workers)
        self.streams = is_streamed(problem.src) and self.is_readable(&self.src)
        cdef const Phase *phase
        nbytes = <object> self.row_bytes
        for axis in range(3):
            phase = &self.phases[axis]
            reach = (self.box[axis] - 1) * phase.stride + (phase.taps - 1) * phase.dilation + 1
            nbytes *= min(reach, self.src.sizes[axis])
        self.src_at = self.reserve(nbytes)
        self.diff_at = self.reserve(self.box_pixels * self.row_bytes)
        self.lines_at = self.reserve(self.phases[0].taps * self.phases[1].taps * sizeof(pd_kernel_line))

    cdef void add_box(self, const Call *call, const Block *block, const Box *box) noexcept nogil:
        cdef const Phase *along = &self.phases[2]
        cdef pd_tensor src = call.src.tensor, diff
        cdef pd_kernel_line *kernel_lines = <pd_kernel_line *> (block.workspace + self.lines_at)
        cdef Py_ssize_t h
        cdef pd_depthwise line
        # Less than a vector of channels is staged, and the kernel's other lanes are never written out.
        cdef bint whole = block.channels >= self.lanes
        src.data = element(&src, box.image, block.channel, 0, 0, 0)
        if not (whole and self.is_readable(&self.src)):
            src = self.stage_window(call, block, box)
        if whole and self.is_readable(&self.diff):
            diff = self.diff_in_place(call, box, block.channel)
        else:
            diff = self.stage_diff(call, block, box, block.channel, block.channels, self.unit, self.row_bytes)

        memset(&line, 0, sizeof(line))
        line.lines, line.taps, line.tap_step = kernel_lines, along.taps, self.row_bytes
        line.width, line.column_step, line.out_step = self.src.sizes[2], src.stride[4], diff.stride[4]
        line.first_column, line.pixels = along.origin + box.low[2] * along.stride, box.counts[2]
        line.stride, line.dilation = along.stride, along.dilation
        line.channels = max(block.channels, self.lanes)
        line.total = block.sums + self.taps * self.row_bytes
        if self.streams:
            line.src_ahead, line.out_ahead = src.stride[3], diff.stride[3]
        for h in range(box.counts[1]):
            line.out = diff.data + h * diff.stride[3]
            line.line_count = self.list_kernel_lines(block, &src, box.low[0], box.low[1] + h, kernel_lines)
            self.kernels.depthwise(&line)

    cdef inline Py_ssize_t list_kernel_lines(self, const Block *block, const pd_tensor *src, Py_ssize_t d, Py_ssize_t h,
                                             pd_kernel_line *lines) noexcept nogil:
        """List the kernel lines that meet the source for output line (d, h), and return how many there are."""
        cdef const Phase *phases = &self.phases[0]
        cdef Py_ssize_t kd, kh, z, y, count = 0, line_bytes = phases[2].taps * self.row_bytes
        for kd in range(phases[0].taps):
            for kh in range(phases[1].taps):
                z = phases[0].origin + d * phases[0].stride + kd * phases[0].dilation
                y = phases[1].origin + h * phases[1].stride + kh * phases[1].dilation
                if 0 <= z < self.src.sizes[0] and 0 <= y < self.src.sizes[1]:
                    lines[count].src = element(src, 0, 0, z, y, 0)
                    lines[count].weights = block.sums + (kd * phases[1].taps + kh) * line_bytes
                    count += 1
        return count

    cdef pd_tensor stage_window(self, const Call *call, const Block *block, const Box *box) noexcept nogil:
        cdef Span spans[3]
        cdef int axis
        for axis in range(3):
            spans[axis] = clipped_span(&self.phases[axis], box.low[axis], box.counts[axis], self.src.sizes[axis])
        cdef pd_tensor view = window_of(block.workspace + self.src_at, self.real, self.row_bytes, spans)
        stage(&call.src, &view, box.image, block.channel, block.channels, spans)
        view.data = element(&view, 0, 0, -spans[0].first, -spans[1].first, -spans[2].first)
        return view
