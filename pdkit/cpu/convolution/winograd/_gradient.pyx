"""Winograd's weight gradient at stride 1. A block sums that of the transformed weights, as [plane][input][lane].

Every tap reads the *core* of the source, and only some read its *border*. The transforms spread the errors of both over
all taps, so the result is unsafe if a channel's peak is far higher in the border. So is one that is not finite.
"""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memset

from pdkit._native.api cimport PD_MAX_ROWS, ceil_div, pd_matrix, pd_tap, pd_tensor, pd_tile
from pdkit._native.table cimport Kernels
from pdkit.cpu.convolution._gradient_driver cimport Block, Box, Call, GradientDriver
from pdkit.cpu.convolution.winograd._filters cimport Filter, Filters, Piece, count_on, family_of, has_product
from pdkit.cpu.convolution.winograd._tiles cimport (
    Run, Tiles, View, cut_into_tiles, next_run, transform_box, transform_inputs, view_of
)
from pdkit.cpu.engine._staging cimport Phase, Span, stage, window_of
from pdkit.cpu.engine._tiling cimport CACHE_LINE, multiply_rows, odd_cache_lines

cdef enum:
    # At a time: the inputs whose planes become taps, and the pixels that are searched for peaks.
    WRITTEN_INPUTS = 8
    SEARCHED_PIXELS = 64

cdef Piece WHOLE = Piece(0, 0, 0)


@cython.final
@cython.auto_pickle(False)
cdef class WinogradGradientDriver(GradientDriver):
    cdef Filters filters
    # What all boxes share, for the source and for diff_dst, which is one piece as long as a tile.
    cdef Tiles src_tiles, diff_tiles
    cdef Filter diff_filters[3]
    cdef double widest_range
    cdef Py_ssize_t plane_bytes, buffer_bytes, buffers_at, taps_at, peaks_at

    def __init__(self, problem, sweep, Kernels kernels, plan, splits, rounds, workers, scheme, runs):
        super().__init__(problem, sweep, kernels, plan, splits, rounds, workers, scheme.planes)
        cdef Tiles *src = &self.src_tiles
        cdef Tiles *diff = &self.diff_tiles
        cdef const Filter *filter
        cdef Py_ssize_t positions = 1, rows = 1, pixels = 1
        self.filters, self.plane_bytes = scheme.filters, self.block_inputs * self.row_bytes
        src.family, src.type = family_of(kernels, False), self.real
        src.lanes, src.vector_bytes = self.lanes, self.lanes * self.unit
        src.input_vectors, src.input_run, diff_run = runs
        src.row_bytes = odd_cache_lines(ceil_div(self.block_inputs, self.lanes) * src.vector_bytes)
        diff[0] = src[0]
        diff.is_gradient, diff.row_bytes = True, self.row_bytes
        diff.input_vectors, diff.input_run = self.vectors, diff_run
        for axis in range(3):
            src.filters[axis] = filter = self.filters.filters[axis]
            diff.filters[axis], self.diff_filters[axis] = &self.diff_filters[axis], filter[0]
            self.diff_filters[axis].pieces, self.diff_filters[axis].piece_count = &WHOLE, 1
            self.diff_filters[axis].extent = filter.outputs
            positions *= filter.positions
            rows *= ceil_div(ceil_div(self.box[axis], self.phases[axis].dilation), filter.outputs)
            pixels *= filter.extent + (filter.outputs * (max(src.input_run, diff_run) - 1) if axis == 2 else 0)

        self.widest_range = scheme.widest_range(rows)
        self.buffer_bytes = odd_cache_lines(pixels * max(src.input_vectors, self.vectors) * src.vector_bytes)
        self.buffers_at = self.reserve(3 * self.buffer_bytes)
        self.src_at = self.reserve(scheme.most_pieces * positions * odd_cache_lines(rows * src.row_bytes))
        self.diff_at = self.reserve(positions * odd_cache_lines(rows * diff.row_bytes))
        self.taps_at = self.reserve(self.taps * self.plane_bytes)
        self.peaks_at = self.reserve((2 + SEARCHED_PIXELS) * src.row_bytes)

    cdef void add_box(self, const Call *call, const Block *block, const Box *box) noexcept nogil:
        """Outputs that are a dilation apart make a dense phase."""
        cdef Tiles src = self.src_tiles, diff = self.diff_tiles
        cdef Phase src_phases[3]
        cdef Phase diff_phases[3]
        cdef Py_ssize_t start[3]
        cdef Py_ssize_t starts[3]
        cdef Py_ssize_t step
        cdef int axis
        src.source, src.phases, src.is_plain = &call.src, src_phases, self.is_readable(&call.src)
        diff.source, diff.phases, diff.is_plain = &call.diff, diff_phases, self.is_readable(&call.diff)
        src.image = diff.image = box.image
        src.channel, src.channels = self.first_input(block), block.inputs
        for axis in range(3):
            start[axis], starts[axis] = 0, min(self.phases[axis].dilation, box.counts[axis])
        while True:
            for axis in range(3):
                step = self.phases[axis].dilation
                diff_phases[axis].origin = box.low[axis] + start[axis]
                diff_phases[axis].stride = diff_phases[axis].dilation = step
                src_phases[axis] = diff_phases[axis]
                src_phases[axis].origin += self.phases[axis].origin
                src.outputs[axis] = diff.outputs[axis] = ceil_div(box.counts[axis] - start[axis], step)
            cut_into_tiles(&src, block.workspace + self.src_at, block.workspace + self.buffers_at, self.buffer_bytes)
            cut_into_tiles(&diff, block.workspace + self.diff_at, block.workspace + self.buffers_at, self.buffer_bytes)
            transform_box(&src)
            self.add_phase(call, block, &src, &diff)
            if not count_on(start, starts):
                return

    cdef void add_phase(self, const Call *call, const Block *block, const Tiles *src, Tiles *diff) noexcept nogil:
        cdef Py_ssize_t width = self.vectors * self.lanes, panel
        cdef Py_ssize_t[3] strand = [0, 0, 0]
        cdef char *sums
        cdef View view
        cdef Run run
        for panel in range(ceil_div(block.channels, width)):
            diff.channel, diff.channels = block.channel + panel * width, min(width, block.channels - panel * width)
            sums = block.sums + panel * self.panel_bytes
            memset(&run, 0, sizeof(run))
            while next_run(diff, &run, diff.input_run):
                view = view_of(diff, &run, strand, 0)
                if call.bias.data and block.input == 0:
                    self.add_to_bias(&view, sums + self.panel_bytes - self.row_bytes)
                transform_inputs(diff, &run, strand, 0, &view)
            self.multiply(src, diff, sums)

    cdef inline void add_to_bias(self, const View *view, char *sums) noexcept nogil:
        cdef Py_ssize_t z, y
        for z in range(view.high[0]):
            for y in range(view.high[1]):
                self.add_rows(sums, view.data + z * view.steps[0] + y * view.steps[1], view.vectors, view.high[2],
                              view.steps[2], 1, True)

    cdef void multiply(self, const Tiles *src, const Tiles *diff, char *sums) noexcept nogil:
        """For each plane, the products of both sides' transforms, added up over the tiles."""
        cdef Py_ssize_t vectors = ceil_div(diff.channels, self.lanes), position_number, piece_number, r
        cdef Py_ssize_t position[3]
        cdef Py_ssize_t positions[3]
        cdef Py_ssize_t piece[3]
        cdef Py_ssize_t pieces[3]
        cdef pd_tap tap
        cdef pd_tile tile
        memset(&tile, 0, sizeof(tile))
        tile.taps, tile.tap_count, tile.depth, tile.accumulate = &tap, 1, src.rows, True
        tile.a_step, tile.b_step, tile.sums_step = src.row_bytes, diff.row_bytes, self.row_bytes
        # One plane's products fetch the sums of the next.
        tile.prefetch_step = min(ceil_div(self.kernels.max_rows[vectors] * self.row_bytes, src.rows), CACHE_LINE)
        tap.b = 0
        for r in range(PD_MAX_ROWS):
            tap.a[r] = src.inputs + r * self.unit
        for r in range(3):
            position[r] = piece[r] = 0
            positions[r], pieces[r] = src.filters[r].positions, src.filters[r].piece_count

        for position_number in range(src.positions):
            tile.b = diff.inputs + position_number * diff.plane_bytes
            for piece_number in range(pieces[0] * pieces[1] * pieces[2]):
                if (has_product(src.filters[0], piece[0], position[0])
                        and has_product(src.filters[1], piece[1], position[1])
                        and has_product(src.filters[2], piece[2], position[2])):
                    tile.a_offset = (piece_number * src.positions + position_number) * src.plane_bytes
                    tile.sums, tile.prefetch = sums, sums + self.plane_bytes
                    multiply_rows(self.kernels, &tile, vectors, src.channels, self.unit, 0)
                    sums += self.plane_bytes
                count_on(piece, pieces)
            count_on(position, positions)

    cdef void write_taps(self, const Call *call, const Block *block, pd_matrix to, char *sums,
                         Py_ssize_t channels) noexcept nogil:
        cdef const char *tap
        cdef char *taps = block.workspace + self.taps_at
        cdef Py_ssize_t first = 0, inputs, index
        while first < block.inputs:
            inputs = min(WRITTEN_INPUTS, block.inputs - first)
            for index in range(self.taps):
                memset(taps + index * self.plane_bytes, 0, inputs * self.row_bytes)
            self.filters.add_to_taps(self.src_tiles.family, taps, sums + first * self.row_bytes, self.plane_bytes,
                                     inputs * self.vectors)
            for index in range(self.taps):
                tap = taps + index * self.plane_bytes
                if self.src_tiles.family.smallest_peak(&tap, 1, inputs * self.vectors) == INFINITY:
                    call.is_unsafe[0] = True
            for index in range(inputs):
                self.kernels.copy(to, pd_matrix(taps + index * self.row_bytes, self.real, self.plane_bytes, self.unit),
                                  self.taps, channels, NULL)
                to.data += self.taps * to.row_step
            first += inputs

    cdef void write(self, const Call *call, const Block *block) noexcept nogil:
        GradientDriver.write(self, call, block)
        if block.channel % self.out_channels == 0 and not self.has_tame_border(call, block):
            call.is_unsafe[0] = True

    cdef bint has_tame_border(self, const Call *call, const Block *block) noexcept nogil:
        cdef char *of_border = block.workspace + self.peaks_at
        cdef char *of_core = of_border + self.src_tiles.row_bytes
        cdef const Phase *phase
        cdef Span core[3]
        cdef Span side[3]
        cdef Py_ssize_t first, end, image
        cdef int axis
        memset(of_border, 0, (2 + SEARCHED_PIXELS) * self.src_tiles.row_bytes)
        for axis in range(3):
            phase = &self.phases[axis]
            end = max(min(phase.origin + phase.count, self.src.sizes[axis]), 0)
            first = min(max(phase.origin + (phase.taps - 1) * phase.dilation, 0), end)
            core[axis], side[axis] = Span(first, 1, end - first), Span(0, 1, self.src.sizes[axis])
        for axis in range(3):
            end = core[axis].first + core[axis].count
            for image in range(self.images):
                side[axis] = Span(0, 1, core[axis].first)
                self.search(call, block, image, side, of_border)
                side[axis] = Span(end, 1, self.src.sizes[axis] - end)
                self.search(call, block, image, side, of_border)
            side[axis] = core[axis]
        for image in range(self.images):
            if self.search(call, block, image, core, of_core, of_border):
                return True
        return self.covers(block, of_core, of_border)

    cdef bint search(self, const Call *call, const Block *block, Py_ssize_t image, const Span *region, char *peaks,
                     const char *wanted=NULL) noexcept nogil:
        """Raise each input's peak to that of a region. If some are `wanted`, stop with True once they are covered."""
        cdef Py_ssize_t vectors = ceil_div(block.inputs, self.lanes)
        cdef Py_ssize_t longest[3]
        cdef Py_ssize_t part[3]
        cdef Py_ssize_t parts[3]
        cdef Span spans[3]
        cdef pd_tensor pixels
        cdef int axis
        if min(region[0].count, region[1].count, region[2].count) == 0:
            return False
        longest[0], longest[2] = 1, min(region[2].count, SEARCHED_PIXELS)
        longest[1] = SEARCHED_PIXELS // longest[2]
        for axis in range(3):
            part[axis], parts[axis] = 0, ceil_div(region[axis].count, longest[axis])
        while True:
            for axis in range(3):
                spans[axis] = Span(region[axis].first + part[axis] * longest[axis], 1,
                                   min(longest[axis], region[axis].count - part[axis] * longest[axis]))
            pixels = window_of(block.workspace + self.peaks_at + 2 * self.src_tiles.row_bytes, self.real,
                               vectors * self.src_tiles.vector_bytes, spans)
            stage(&call.src, &pixels, image, self.first_input(block), block.inputs, spans)
            self.src_tiles.family.raise_peaks(peaks, pixels.data, spans[1].count * spans[2].count, vectors)
            if wanted and self.covers(block, peaks, wanted):
                return True
            if not count_on(part, parts):
                return False

    cdef bint covers(self, const Block *block, const char *peaks, const char *wanted) noexcept nogil:
        cdef Py_ssize_t input
        for input in range(block.inputs):
            if self.widest_range * self.real_at(peaks, input) < self.real_at(wanted, input):
                return False
        return True

    cdef inline double real_at(self, const char *reals, Py_ssize_t index) noexcept nogil:
        return (<const float *> reals)[index] if self.unit == sizeof(float) else (<const double *> reals)[index]

    cdef inline Py_ssize_t first_input(self, const Block *block) noexcept nogil:
        return block.channel // self.out_channels * self.in_channels + block.input
