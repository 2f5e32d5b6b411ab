"""The drivers of the weight gradient. Each adds one box of pixels to one block of sums, as ``_gradient_driver.pyx`` asks."""

cimport cython
from libc.string cimport memcpy, memset

from pdkit._native.api cimport (
    PD_GRADIENT_TAPS, ceil_div, element, pd_correlation, pd_depthwise, pd_kernel_line, pd_tap, pd_tensor, pd_tile,
    round_up
)
from pdkit.cpu.convolution._gradient_driver cimport Block, Box, Call, GradientDriver
from pdkit.cpu.engine._staging cimport (
    Patch, Phase, Span, clipped_span, lay_out_patch, patch_offset, stage, stage_patch, window_of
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
        cdef const Phase *row = &self.phases[2]
        memcpy(self.patch_phases, self.phases, sizeof(self.phases))
        self.column_stride = row.stride if narrow and row.dilation == 1 and row.stride <= row.taps else 1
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

    cdef Py_ssize_t pitch, rows_at
    cdef bint src_in_place, diff_stays

    def __init__(self, problem, sweep, *arguments):
        super().__init__(problem, sweep, *arguments)
        self.pitch = self.block_inputs * self.unit
        self.pitch += 64 * (self.pitch % 128 == 0)  # an odd number of cache lines spreads pixels over the sets
        self.src_at = self.reserve(<object> self.plan_patch(self.pitch < 64) * self.pitch)
        self.diff_at = self.reserve(self.box_pixels * self.row_bytes)
        self.rows_at = self.reserve(self.box[1] * sizeof(pd_tap))
        # Copying is only worth it to pad, to convert, or to escape a stride that crowds a few of the cache's sets.
        self.src_in_place = (self.is_readable(&self.src) and self.taps == 1 and not sweep.meets_padding
                             and self.phases[2].origin == self.phases[1].origin == self.phases[0].origin == 0
                             and self.src.tensor.stride[4] % 512 != 0)
        self.diff_stays = (self.is_readable(&self.diff) and self.out_channels % self.lanes == 0
                           and self.diff.tensor.stride[4] <= 2 * self.row_bytes
                           and self.diff.tensor.stride[4] % 512 != 0)

    cdef void add_box(self, const Call *call, const Block *block, const Box *box) noexcept nogil:
        cdef Py_ssize_t width = self.vectors * self.lanes, panel, channel, channels, vectors, h
        cdef Py_ssize_t input = block.channel // self.out_channels * self.in_channels + block.input
        cdef pd_tensor src = call.src.tensor, diff
        cdef char *sums
        cdef pd_tile tile
        memset(&tile, 0, sizeof(tile))
        if self.src_in_place:
            src.data = element(&src, box.image, input, box.low[0], box.low[1], box.low[2])
            (<Py_ssize_t *> (block.workspace + self.offsets_at))[0] = 0
        else:
            src = self.stage_src(call, block, box, input, block.inputs, self.unit, self.pitch)
        self.prefetch_next_box(call, block, box, &tile)

        for panel in range(ceil_div(block.channels, width)):
            channel, channels = block.channel + panel * width, min(width, block.channels - panel * width)
            vectors, sums = ceil_div(channels, self.lanes), block.sums + panel * self.panel_bytes
            if self.diff_stays:
                diff = self.diff_in_place(call, box, channel)
            else:
                diff = self.stage_diff(call, block, box, channel, channels, self.unit, self.row_bytes)
            self.multiply(&tile, block, box, &src, &diff, sums, vectors)
            for h in range(box.counts[1] if call.bias.data and block.input == 0 else 0):
                self.add_rows(sums + self.panel_bytes - self.row_bytes, diff.data + h * diff.stride[3], vectors,
                              box.counts[2], diff.stride[4], 1, True)

    cdef void prefetch_next_box(self, const Call *call, const Block *block, const Box *box,
                                pd_tile *tile) noexcept nogil:
        """Have the tiles fetch what follows this box in the wider tensor, if the block takes all of its channels."""
        cdef bint src_is_wider = self.taps == 1 and self.in_channels > self.out_channels
        cdef const pd_tensor *wider = &call.src.tensor if src_is_wider else &call.diff.tensor
        cdef Py_ssize_t channels = block.inputs if src_is_wider else block.channels
        cdef Py_ssize_t tiles = ceil_div(block.inputs * self.taps, 8) * ceil_div(block.channels,
                                                                                 self.vectors * self.lanes)
        tile.prefetch = element(wider, box.image, 0, box.low[0], box.low[1] + box.counts[1] - 1,
                                box.low[2] + box.counts[2])
        if wider.stride[4] == channels * wider.stride[1]:
            tile.prefetch_step = min(ceil_div(wider.stride[4], tiles), 64)

    cdef void multiply(self, pd_tile *tile, const Block *block, const Box *box, const pd_tensor *src,
                       const pd_tensor *diff, char *sums, Py_ssize_t vectors) noexcept nogil:
        cdef const Py_ssize_t *offsets = <Py_ssize_t *> (block.workspace + self.offsets_at)
        cdef Py_ssize_t most = self.kernels.max_rows[vectors], input_bytes = self.taps * self.row_bytes
        cdef Py_ssize_t tap = 0, first, size, calls = ceil_div(block.inputs, most)
        cdef Py_ssize_t[8] neighbours = [0, 1, 2, 3, 4, 5, 6, 7]
        tile.a_step, tile.b, tile.b_step, tile.accumulate = src.stride[4], diff.data, diff.stride[4], True
        if block.inputs < min(most, self.taps):
            tile.repeats, tile.a_advance = block.inputs, self.unit
            tile.sums_step, tile.sums_advance = self.row_bytes, input_bytes
            while tap < self.taps:
                size = ceil_div(self.taps - tap, ceil_div(self.taps - tap, most))
                self.list_rows(tile, block, box, src, diff, offsets + tap, 1, size)
                tile.sums = sums + tap * self.row_bytes
                self.run_tile(tile, vectors, size)
                tap += size
            return
        self.list_rows(tile, block, box, src, diff, neighbours, self.unit, most)
        tile.sums_step = input_bytes
        for tap in range(self.taps):
            first, size = 0, ceil_div(block.inputs, calls)
            tile.repeats = block.inputs - (size - 1) * calls
            while first < block.inputs:
                tile.a_offset, tile.a_advance = offsets[tap] + first * self.unit, size * self.unit
                tile.sums, tile.sums_advance = sums + first * input_bytes + tap * self.row_bytes, size * input_bytes
                self.run_tile(tile, vectors, size)
                first, size, tile.repeats = first + size * tile.repeats, size - 1, calls - tile.repeats

    cdef inline void run_tile(self, pd_tile *tile, Py_ssize_t vectors, Py_ssize_t rows) noexcept nogil:
        self.kernels.tile[vectors][rows](tile)
        tile.prefetch += tile.prefetch_step * tile.depth * tile.tap_count * tile.repeats

    cdef void list_rows(self, pd_tile *tile, const Block *block, const Box *box, const pd_tensor *src,
                        const pd_tensor *diff, const Py_ssize_t *offsets, Py_ssize_t scale,
                        Py_ssize_t rows) noexcept nogil:
        """Each row of the box is an entry of the tile's list, unless they all follow on from each other."""
        cdef pd_tap *entries = <pd_tap *> (block.workspace + self.rows_at)
        cdef Py_ssize_t h, r
        tile.taps, tile.tap_count, tile.depth, tile.a_offset = entries, box.counts[1], box.counts[2], 0
        if src.stride[3] == tile.depth * src.stride[4] and diff.stride[3] == tile.depth * diff.stride[4]:
            tile.tap_count, tile.depth = 1, box.counts[1] * box.counts[2]
        for h in range(tile.tap_count):
            entries[h].b = h * diff.stride[3]
            for r in range(rows):
                entries[h].a[r] = src.data + h * src.stride[3] + offsets[r] * scale


@cython.final
@cython.auto_pickle(False)
cdef class PlanarGradientDriver(PatchDriver):
    """Few channels in a group, so pixels are in the lanes. A block has whole groups."""

    cdef Py_ssize_t src_plane, diff_plane

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.src_plane = round_up(self.plan_patch(False) * self.unit, 128) + 64
        self.diff_plane = round_up(self.box_pixels * self.unit, 128) + 64
        planes = <object> self.block_channels // self.out_channels * self.in_channels
        self.src_at = self.reserve(planes * self.src_plane)
        self.diff_at = self.reserve(self.block_channels * self.diff_plane)

    cdef void add_box(self, const Call *call, const Block *block, const Box *box) noexcept nogil:
        cdef pd_tensor src = self.stage_src(
            call, block, box, block.channel // self.out_channels * self.in_channels,
            block.channels // self.out_channels * self.in_channels, self.src_plane, self.unit)
        cdef pd_tensor diff = self.stage_diff(call, block, box, block.channel, block.channels, self.diff_plane,
                                              self.unit)
        cdef pd_correlation c
        cdef Py_ssize_t channel, index, tap
        cdef char *sums
        c.lines, c.columns, c.sums_step = box.counts[1], box.counts[2], self.row_bytes
        c.src_line_step, c.diff_line_step = src.stride[3], diff.stride[3]
        for channel in range(block.channels):
            sums = block.sums + channel // self.lanes * self.panel_bytes + channel % self.lanes * self.unit
            c.diff, c.total = diff.data + channel * self.diff_plane, sums + self.panel_bytes - self.row_bytes
            for index in range(self.in_channels):
                c.src, tap = src.data + (channel // self.out_channels * self.in_channels + index) * self.src_plane, 0
                while tap < self.taps:
                    c.taps = ceil_div(self.taps - tap, ceil_div(self.taps - tap, PD_GRADIENT_TAPS))
                    c.offsets = <Py_ssize_t *> (block.workspace + self.offsets_at) + tap
                    c.sums = sums + (index * self.taps + tap) * self.row_bytes
                    self.kernels.correlate(&c)
                    c.total, tap = NULL, tap + c.taps


@cython.final
@cython.auto_pickle(False)
cdef class DepthwiseGradientDriver(GradientDriver):
    """One filter for each channel, with channels in the lanes. A block is one panel."""

    cdef Py_ssize_t rows_at
    cdef bint streams

    def __init__(self, problem, *arguments):
        super().__init__(problem, *arguments)
        self.streams = is_streamed(problem.src) and self.is_readable(&self.src)
        cdef const Phase *phase
        nbytes = <object> self.row_bytes
        for axis in range(3):
            phase = &self.phases[axis]
            nbytes *= min((self.box[axis] - 1) * phase.stride + (phase.taps - 1) * phase.dilation + 1,
                          self.src.sizes[axis])
        self.src_at, self.diff_at = self.reserve(nbytes), self.reserve(self.box_pixels * self.row_bytes)
        self.rows_at = self.reserve(self.phases[0].taps * self.phases[1].taps * sizeof(pd_kernel_line))

    cdef void add_box(self, const Call *call, const Block *block, const Box *box) noexcept nogil:
        cdef const Phase *phases = &self.phases[0]
        cdef pd_tensor src = call.src.tensor, diff
        cdef pd_kernel_line *kernel_rows = <pd_kernel_line *> (block.workspace + self.rows_at)
        cdef Py_ssize_t h, kd, kh, y, z
        cdef pd_depthwise row
        # Less than a vector of channels is staged, and the kernel's other lanes are never written out.
        cdef bint whole = block.channels >= self.lanes
        src.data = element(&src, box.image, block.channel, 0, 0, 0)
        if not (whole and self.is_readable(&self.src)):
            src = self.stage_window(call, block, box)
        if whole and self.is_readable(&self.diff):
            diff = self.diff_in_place(call, box, block.channel)
        else:
            diff = self.stage_diff(call, block, box, block.channel, block.channels, self.unit, self.row_bytes)

        memset(&row, 0, sizeof(row))
        row.lines, row.taps, row.tap_step = kernel_rows, phases[2].taps, self.row_bytes
        row.width, row.column_step, row.out_step = self.src.sizes[2], src.stride[4], diff.stride[4]
        row.first_column, row.stride = phases[2].origin + box.low[2] * phases[2].stride, phases[2].stride
        row.dilation, row.pixels, row.channels = phases[2].dilation, box.counts[2], max(block.channels, self.lanes)
        row.total = block.sums + self.taps * self.row_bytes
        if self.streams:
            row.src_ahead, row.out_ahead = src.stride[3], diff.stride[3]
        for h in range(box.counts[1]):
            row.out, row.line_count = diff.data + h * diff.stride[3], 0
            for kd in range(phases[0].taps):
                for kh in range(phases[1].taps):
                    z = phases[0].origin + box.low[0] * phases[0].stride + kd * phases[0].dilation
                    y = phases[1].origin + (box.low[1] + h) * phases[1].stride + kh * phases[1].dilation
                    if 0 <= z < self.src.sizes[0] and 0 <= y < self.src.sizes[1]:
                        kernel_rows[row.line_count] = pd_kernel_line(
                            element(&src, 0, 0, z, y,
                                    0), block.sums + (kd * phases[1].taps + kh) * row.taps * self.row_bytes)
                        row.line_count += 1
            self.kernels.depthwise(&row)

    cdef pd_tensor stage_window(self, const Call *call, const Block *block, const Box *box) noexcept nogil:
        cdef Span spans[3]
        cdef int axis
        for axis in range(3):
            spans[axis] = clipped_span(&self.phases[axis], box.low[axis], box.counts[axis], self.src.sizes[axis])
        cdef pd_tensor view = window_of(block.workspace + self.src_at, self.real, self.row_bytes, spans)
        stage(&call.src, &view, box.image, block.channel, block.channels, spans)
        view.data = element(&view, 0, 0, -spans[0].first, -spans[1].first, -spans[2].first)
        return view
