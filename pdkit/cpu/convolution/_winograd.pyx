"""The driver of Winograd convolution. A job transforms, multiplies and transforms back a few tiles, all in cache.

Packed weights are [group][panel][plane][input channel][lane]. The planes are each depth tap's transformed weights,
and then the plain taps, for tiles that have to be computed directly.
"""

cimport cython
from libc.string cimport memset

from pdkit._native.api cimport (
    PD_MAX_PATCH, PD_MAX_ROWS, ceil_div, element, pd_size, pd_tap, pd_tensor, pd_tile, pd_winograd_output, pd_winograd,
    round_up
)
from pdkit._native.buffers cimport vector_address
from pdkit._native.parallel cimport run_jobs
from pdkit.cpu.engine._driver cimport Call, Driver, Job, block_of, source_position

cdef enum:
    # Planes are read and written together, so this offset keeps them out of each other's cache sets.
    PLANE_GAP = 64
    CACHE_LINE = 64
    TRANSFORM_VECTORS = 256


cdef extern from *:
    void __builtin_prefetch(const void *address, int for_writing, int locality) nogil


# Rows of memory to fetch into cache, some `lines` at a time.
cdef struct Upcoming:
    const char *row
    Py_ssize_t row_step, rows, offset, length, lines


cdef inline void fetch_next(Upcoming *upcoming) noexcept nogil:
    cdef Py_ssize_t _line
    for _line in range(upcoming.lines if upcoming.rows > 0 else 0):
        __builtin_prefetch(upcoming.row + upcoming.offset, 0, 2)
        upcoming.offset += CACHE_LINE
        if upcoming.offset >= upcoming.length:
            upcoming.row, upcoming.rows, upcoming.offset = upcoming.row + upcoming.row_step, upcoming.rows - 1, 0


cdef struct Weights:
    const pd_winograd *transforms
    char *data
    Py_ssize_t depth_taps, planes, plane_bytes, vectors, vector_bytes, blocks


cdef void transform_weights(void *context, Py_ssize_t job, int worker, Py_ssize_t previous) noexcept nogil:
    cdef const Weights *w = <Weights *> context
    cdef Py_ssize_t first = job % w.blocks * TRANSFORM_VECTORS, kd
    cdef Py_ssize_t positions = w.transforms.patch_height * w.transforms.patch_width
    cdef Py_ssize_t taps = w.planes // w.depth_taps - positions
    cdef char *panel = w.data + job // w.blocks * w.planes * w.plane_bytes + first * w.vector_bytes
    for kd in range(w.depth_taps):
        w.transforms.weights(panel + kd * positions * w.plane_bytes,
                             panel + (w.depth_taps * positions + kd * taps) * w.plane_bytes, w.plane_bytes,
                             min(TRANSFORM_VECTORS, w.vectors - first))


@cython.final
@cython.auto_pickle(False)
cdef class WinogradDriver(Driver):
    cdef const pd_winograd *transforms
    cdef Py_ssize_t vectors, panels, positions, row_bytes, input_bytes, input_plane_bytes, product_plane_bytes
    cdef Py_ssize_t inputs_at, products_at, sums_at, taps_at
    cdef readonly Py_ssize_t planes, plane_bytes

    def __init__(self, problem, sweep, kernels, staged_type, blocking, int size, vectors, bint staged):
        super().__init__(problem, sweep, kernels, staged_type, blocking)
        self.transforms = <pd_winograd *> self.kernels.winograd + size
        self.vectors, self.panels = vectors, self.parts // self.groups
        self.positions = self.transforms.patch_height * self.transforms.patch_width
        self.row_bytes = vectors * self.lanes * self.unit
        self.input_bytes = round_up(self.in_channels, self.lanes) * self.unit
        self.planes = self.kernel[0] * self.positions + self.taps
        self.plane_bytes = self.in_channels * self.row_bytes + PLANE_GAP
        self.weights_bytes = self.parts * self.planes * self.plane_bytes

        tiles = ceil_div(self.box[1], self.transforms.height) * ceil_div(self.box[2], self.transforms.width)
        self.input_plane_bytes = tiles * self.input_bytes | PLANE_GAP
        self.product_plane_bytes = tiles * self.row_bytes | PLANE_GAP
        self.stages_source = staged
        if staged:
            self.reserve_window(self.input_bytes)
        self.reserve_padding(self.input_bytes)
        self.inputs_at = self.reserve(<object> self.kernel[0] * self.positions * self.input_plane_bytes)
        self.products_at = self.reserve(self.positions * self.product_plane_bytes)
        self.sums_at = self.reserve(self.box[1] * self.box[2] * self.row_bytes)
        self.taps_at = self.reserve(self.taps * sizeof(pd_tap))

    def transform(self, packed):
        """Fill in the transformed planes of packed weights from their plain taps."""
        cdef Py_ssize_t vectors = self.in_channels * self.vectors
        cdef Weights weights = Weights(
            self.transforms, <char *> vector_address(packed, self.weights_bytes, 1), self.kernel[0], self.planes,
            self.plane_bytes, vectors, self.lanes * self.unit, ceil_div(vectors, TRANSFORM_VECTORS))
        run_jobs(transform_weights, &weights, self.parts * weights.blocks, min(self.weights_bytes >> 18, 1 << 16) + 1)

    cdef void compute(self, const Call *call, const Job *job) noexcept nogil:
        cdef pd_tensor window
        cdef Py_ssize_t panel
        cdef Upcoming upcoming = self.next_source(call, job)
        for panel in range(job.first_part, job.end_part):
            if panel == job.first_part or panel % self.panels == 0:
                window = self.window(call, job, panel // self.panels * self.in_channels, self.in_channels)
                if not (job.same_box and self.groups == 1):
                    self.transform_inputs(job, &window)
            self.multiply(call, job, panel, &upcoming)
            self.transform_outputs(call, job, &window, panel)

    cdef Upcoming next_source(self, const Call *call, const Job *job) noexcept nogil:
        """The source that the next box adds, which the input transform would otherwise have to wait for."""
        cdef const pd_tensor *source = &call.source.tensor
        cdef bint wraps = job.low[2] + job.counts[2] == job.phases[2].count
        cdef Py_ssize_t top = source_position(job, 1, job.counts[1] * wraps, self.kernel[1] - 1)
        cdef Py_ssize_t size = pd_size(source.type)
        cdef Py_ssize_t left = 0 if wraps else source_position(job, 2, job.counts[2], 2)
        cdef Py_ssize_t slots = (job.end_part - job.first_part) * self.positions
        cdef Upcoming upcoming = Upcoming(
            element(source, job.image, 0, source_position(job, 0, 0, self.kernel[0] - 1), top, left),
            source.stride[3], min(self.box[1], self.source.sizes[1] - top), 0,
            min(self.box[2] + 2, self.source.sizes[2] - left) * source.stride[4], 0)
        if source.stride[1] == size and self.groups == self.chunks == 1 and min(upcoming.rows, upcoming.length) > 0:
            upcoming.lines = ceil_div(upcoming.rows * ceil_div(upcoming.length, CACHE_LINE), slots)
        return upcoming

    cdef inline bint has_slice(self, const Job *job, Py_ssize_t kd) noexcept nogil:
        return 0 <= source_position(job, 0, 0, kd) < self.source.sizes[0]

    cdef void find_patch(self, const Job *job, const pd_tensor *window, Py_ssize_t kd, Py_ssize_t h, Py_ssize_t w,
                         const char **patch) noexcept nogil:
        """The pixels under the tile at (h, w) of the box. Those that only outputs outside the box need are padding."""
        cdef Py_ssize_t top = source_position(job, 1, h, 0), left = source_position(job, 2, w, 0), y, x
        cdef Py_ssize_t bottom = min(source_position(job, 1, job.counts[1] - 1, self.kernel[1]), self.source.sizes[1])
        cdef Py_ssize_t right = min(source_position(job, 2, job.counts[2] - 1, self.kernel[2]), self.source.sizes[2])
        cdef const char *padding = job.workspace + self.padding_at
        cdef const char *start = window.data + source_position(job, 0, 0, kd) * window.stride[2]
        cdef Py_ssize_t row_step = window.stride[3], column_step = window.stride[4]
        cdef Py_ssize_t height = self.transforms.patch_height, width = self.transforms.patch_width
        cdef size_t limit
        for y in range(top, top + height):
            limit = max(right, 0) if 0 <= y < bottom else 0
            for x in range(left, left + width):
                patch[x - left] = start + y * row_step + x * column_step if <size_t> x < limit else padding
            patch += width

    cdef void transform_inputs(self, const Job *job, const pd_tensor *window) noexcept nogil:
        cdef const char *patch[PD_MAX_PATCH]
        cdef char *planes
        cdef Py_ssize_t kd, down, across, vectors = ceil_div(self.in_channels, self.lanes)
        for kd in range(self.kernel[0]):
            planes = job.workspace + self.inputs_at + kd * self.positions * self.input_plane_bytes
            for down in range(ceil_div(job.counts[1], self.transforms.height) if self.has_slice(job, kd) else 0):
                for across in range(ceil_div(job.counts[2], self.transforms.width)):
                    self.find_patch(job, window, kd, down * self.transforms.height, across * self.transforms.width,
                                    patch)
                    self.transforms.input(planes, self.input_plane_bytes, patch, vectors)
                    planes += self.input_bytes

    cdef inline Py_ssize_t channels_of(self, Py_ssize_t panel) noexcept nogil:
        return min(self.out_channels - panel % self.panels * self.vectors * self.lanes, self.vectors * self.lanes)

    cdef void multiply(self, const Call *call, const Job *job, Py_ssize_t panel, Upcoming *upcoming) noexcept nogil:
        """For each position of the patch, every tile's inputs by that position's weights."""
        cdef Py_ssize_t tiles = ceil_div(job.counts[1], self.transforms.height) * ceil_div(job.counts[2],
                                                                                           self.transforms.width)
        cdef Py_ssize_t vectors = ceil_div(self.channels_of(panel), self.lanes), kd, r, position, first, size
        cdef Py_ssize_t calls = ceil_div(tiles, self.kernels.max_rows[vectors]), rows = ceil_div(tiles, calls)
        cdef Py_ssize_t taller = tiles - (rows - 1) * calls
        cdef pd_tap *taps = <pd_tap *> (job.workspace + self.taps_at)
        cdef pd_tile tile
        memset(&tile, 0, sizeof(tile))
        for kd in range(self.kernel[0]):
            if self.has_slice(job, kd):
                taps[tile.tap_count].b = kd * self.positions * self.plane_bytes
                for r in range(PD_MAX_ROWS):
                    taps[tile.tap_count].a[r] = (job.workspace + self.inputs_at + r * self.input_bytes
                                                 + kd * self.positions * self.input_plane_bytes)
                tile.tap_count += 1
        tile.taps, tile.depth, tile.a_step = taps, self.in_channels, self.unit
        tile.b_step = tile.sums_step = self.row_bytes
        tile.prefetch_step = min(ceil_div(self.row_bytes, calls * self.kernel[0]), 32)

        for position in range(self.positions):
            tile.b = call.weights + (panel * self.planes + position) * self.plane_bytes
            tile.prefetch = tile.b + (1 if position < self.positions - 1 else self.planes - position) * self.plane_bytes
            first, size, tile.repeats = 0, rows, taller
            fetch_next(upcoming)
            while first < tiles:
                tile.a_offset = position * self.input_plane_bytes + first * self.input_bytes
                tile.a_advance = size * self.input_bytes
                tile.sums = job.workspace + self.products_at + position * self.product_plane_bytes
                tile.sums += first * self.row_bytes
                tile.sums_advance = size * self.row_bytes
                self.kernels.tile[vectors][size](&tile)
                tile.prefetch += tile.prefetch_step * tile.depth * tile.tap_count * tile.repeats
                first, size, tile.repeats = first + size * tile.repeats, size - 1, calls - taller

    cdef void transform_outputs(self, const Call *call, const Job *job, const pd_tensor *window,
                                Py_ssize_t panel) noexcept nogil:
        cdef Py_ssize_t channels = self.channels_of(panel), vectors = ceil_div(channels, self.lanes), down, across, h, w
        cdef bint finishes = self.stores_itself and channels % self.lanes == 0
        cdef bint in_place = finishes and not self.planar_result
        cdef char *products = job.workspace + self.products_at
        cdef char *sums = job.workspace + self.sums_at
        cdef pd_winograd_output output
        output.channel = panel // self.panels * self.out_channels + panel % self.panels * self.vectors * self.lanes
        output.epilogue = &call.epilogue if finishes else NULL
        output.line_step, output.column_step = job.counts[2] * self.row_bytes, self.row_bytes
        if in_place:
            output.line_step, output.column_step = call.epilogue.dst.stride[3], call.epilogue.dst.stride[4]
        cdef char *origin = self.result_at(call, job, output.channel, 0, 0, 0) if in_place else sums

        for down in range(ceil_div(job.counts[1], self.transforms.height)):
            h = down * self.transforms.height
            output.lines = min(self.transforms.height, job.counts[1] - h)
            for across in range(ceil_div(job.counts[2], self.transforms.width)):
                w = across * self.transforms.width
                output.out = origin + h * output.line_step + w * output.column_step
                output.columns = min(self.transforms.width, job.counts[2] - w)
                if self.transforms.output(&output, products, self.product_plane_bytes, vectors):
                    self.recompute(call, job, window, panel, h, w, &output)
                products += self.row_bytes
        if not in_place:
            self.deliver(call, job,
                         block_of(sums, self.row_bytes, output.channel, channels, job.counts[1] * job.counts[2]),
                         0, finishes)

    cdef void recompute(self, const Call *call, const Job *job, const pd_tensor *window, Py_ssize_t panel, Py_ssize_t h,
                        Py_ssize_t w, const pd_winograd_output *output) noexcept nogil:
        """One tile by the direct algorithm, which keeps a NaN or infinity to the windows that hold it."""
        cdef const char *patch[PD_MAX_PATCH]
        cdef char *dst[PD_MAX_ROWS]
        cdef pd_tap *taps = <pd_tap *> (job.workspace + self.taps_at)
        cdef Py_ssize_t y, x, kd, tap, slice_taps = self.kernel[1] * self.kernel[2]
        cdef pd_tile tile
        memset(&tile, 0, sizeof(tile))
        tile.taps, tile.depth, tile.repeats = taps, self.in_channels, 1
        tile.a_step, tile.b_step = self.unit, self.row_bytes
        tile.b = tile.prefetch = call.weights + ((panel + 1) * self.planes - self.taps) * self.plane_bytes
        tile.epilogue, tile.channel, tile.dst, tile.sums_step = output.epilogue, output.channel, dst, output.column_step
        for y in range(output.lines):
            tile.tap_count, tile.sums = 0, output.out + y * output.line_step
            for kd in range(self.kernel[0]):
                self.find_patch(job, window, kd, h, w, patch)
                for tap in range(slice_taps if self.has_slice(job, kd) else 0):
                    taps[tile.tap_count].b = (kd * slice_taps + tap) * self.plane_bytes
                    for x in range(output.columns):
                        taps[tile.tap_count].a[x] = patch[(y + tap // 3) * self.transforms.patch_width + x + tap % 3]
                    tile.tap_count += 1
            for x in range(output.columns):
                dst[x] = tile.sums + x * output.column_step
            self.kernels.tile[ceil_div(self.channels_of(panel), self.lanes)][output.columns](&tile)
