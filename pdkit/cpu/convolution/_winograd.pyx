"""The driver of Winograd convolution. A job transforms, multiplies and transforms back a few tiles, all in cache.

A Winograd tile is a small rectangle of outputs, and its patch is the source pixels under it. Transformed values lie in
planes, one for each position in the patch. In the products, each Winograd tile is one row.

Packed weights are [group][panel][plane][input channel][lane]. The planes are the transformed weights of each slice of
the kernel, and then the plain taps, for tiles that have to be computed directly.
"""

cimport cython
from libc.string cimport memset

from pdkit._native.api cimport (
    PD_MAX_PATCH, PD_MAX_ROWS, ceil_div, element, pd_block, pd_size, pd_tap, pd_tensor, pd_tile, pd_winograd,
    pd_winograd_output, round_up
)
from pdkit._native.buffers cimport vector_address
from pdkit._native.parallel cimport run_jobs
from pdkit.cpu.engine._driver cimport Call, Driver, Job, block_of, source_position
from pdkit.cpu.engine._tiling cimport (
    CACHE_LINE, LONGEST_PREFETCH_STEP, Cut, Upcoming, fetch_next, move_to_shorter_tiles, run_tile, taller_tiles
)

cdef enum:
    # Planes are read and written together, so this offset keeps them out of each other's cache sets.
    PLANE_GAP = 64
    KERNEL_WIDTH = 3
    # A job of the weights' transform takes this many vectors of each plane, and a thread at least this many bytes.
    VECTORS_PER_JOB = 256
    BYTES_PER_THREAD = 1 << 18


cdef struct Weights:
    const pd_winograd *transforms
    char *data
    Py_ssize_t slices, planes, plane_bytes, vectors, vector_bytes, jobs_per_panel


cdef void transform_weights(void *context, Py_ssize_t job, int worker, Py_ssize_t previous) noexcept nogil:
    cdef const Weights *weights = <Weights *> context
    cdef Py_ssize_t panel = job // weights.jobs_per_panel
    cdef Py_ssize_t first_vector = job % weights.jobs_per_panel * VECTORS_PER_JOB
    cdef Py_ssize_t vectors = min(VECTORS_PER_JOB, weights.vectors - first_vector)
    cdef Py_ssize_t positions = weights.transforms.patch_height * weights.transforms.patch_width
    cdef Py_ssize_t slice_taps = weights.planes // weights.slices - positions, _
    cdef char *planes = weights.data + panel * weights.planes * weights.plane_bytes
    planes += first_vector * weights.vector_bytes
    cdef char *plain_taps = planes + weights.slices * positions * weights.plane_bytes
    for _ in range(weights.slices):
        weights.transforms.weights(planes, plain_taps, weights.plane_bytes, vectors)
        planes += positions * weights.plane_bytes
        plain_taps += slice_taps * weights.plane_bytes


@cython.final
@cython.auto_pickle(False)
cdef class WinogradDriver(Driver):
    cdef const pd_winograd *transforms
    cdef Py_ssize_t vectors, panels, positions
    # One tile's row in a plane of inputs and of products, and a whole plane of each.
    cdef Py_ssize_t input_bytes, row_bytes, input_plane_bytes, product_plane_bytes
    cdef Py_ssize_t inputs_at, products_at, sums_at, taps_at
    cdef readonly Py_ssize_t planes, plane_bytes

    def __init__(self, problem, sweep, kernels, staged_type, blocking, int size, vectors, bint staged):
        super().__init__(problem, sweep, kernels, staged_type, blocking)
        self.transforms = <pd_winograd *> self.kernels.winograd + size
        self.vectors = vectors
        self.panels = self.parts // self.groups
        self.positions = self.transforms.patch_height * self.transforms.patch_width
        self.row_bytes = vectors * self.lanes * self.unit
        self.input_bytes = round_up(self.in_channels, self.lanes) * self.unit
        self.planes = self.kernel[0] * self.positions + self.taps
        self.plane_bytes = self.in_channels * self.row_bytes + PLANE_GAP
        self.weights_bytes = self.parts * self.planes * self.plane_bytes

        tiles = self.tiles_down(self.box) * self.tiles_across(self.box)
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
        cdef Weights weights
        weights.transforms = self.transforms
        weights.data = <char *> vector_address(packed, self.weights_bytes, 1)
        weights.slices, weights.planes, weights.plane_bytes = self.kernel[0], self.planes, self.plane_bytes
        weights.vectors = self.in_channels * self.vectors
        weights.vector_bytes = self.lanes * self.unit
        weights.jobs_per_panel = ceil_div(weights.vectors, VECTORS_PER_JOB)
        workers = min(self.weights_bytes // BYTES_PER_THREAD, 1 << 16) + 1
        run_jobs(transform_weights, &weights, self.parts * weights.jobs_per_panel, workers)

    cdef void compute(self, const Call *call, const Job *job) noexcept nogil:
        cdef pd_tensor window
        cdef Py_ssize_t panel, group
        cdef Upcoming upcoming = self.next_source(call, job)
        cdef bint inputs_are_ready = job.same_box and self.groups == 1
        for panel in range(job.first_part, job.end_part):
            if panel == job.first_part or panel % self.panels == 0:  # a group's panels share its inputs
                group = panel // self.panels
                window = self.window(call, job, group * self.in_channels, self.in_channels)
                if not inputs_are_ready:
                    self.transform_inputs(job, &window)
            self.multiply(call, job, panel, &upcoming)
            self.transform_outputs(call, job, &window, panel)

    cdef void transform_inputs(self, const Job *job, const pd_tensor *window) noexcept nogil:
        cdef const char *patch[PD_MAX_PATCH]
        cdef char *row
        cdef Py_ssize_t kd, down, across, vectors = ceil_div(self.in_channels, self.lanes)
        cdef Py_ssize_t height = self.transforms.height, width = self.transforms.width
        for kd in range(self.kernel[0]):
            if not self.has_slice(job, kd):
                continue
            row = self.inputs_of_slice(job, kd)
            for down in range(self.tiles_down(job.counts)):
                for across in range(self.tiles_across(job.counts)):
                    self.find_patch(job, window, kd, down * height, across * width, patch)
                    self.transforms.input(row, self.input_plane_bytes, patch, vectors)
                    row += self.input_bytes

    cdef void multiply(self, const Call *call, const Job *job, Py_ssize_t panel, Upcoming *upcoming) noexcept nogil:
        """For each position of the patch, every tile's inputs by that position's weights."""
        cdef Py_ssize_t rows = self.tiles_down(job.counts) * self.tiles_across(job.counts)
        cdef Py_ssize_t vectors = ceil_div(self.channels_of(panel), self.lanes), position
        cdef Cut first_cut = taller_tiles(rows, self.kernels.max_rows[vectors]), cut
        cdef const char *weights = self.weights_of(call, panel)
        cdef char *products
        cdef pd_tile tile
        memset(&tile, 0, sizeof(tile))
        self.list_slices(job, &tile)
        tile.depth, tile.a_step = self.in_channels, self.unit
        tile.b_step = tile.sums_step = self.row_bytes
        # Between them, one position's products fetch the weights of the next.
        tile.prefetch_step = min(ceil_div(self.row_bytes, first_cut.tiles * self.kernel[0]), LONGEST_PREFETCH_STEP)

        for position in range(self.positions):
            products = job.workspace + self.products_at + position * self.product_plane_bytes
            tile.b = weights + position * self.plane_bytes
            if position < self.positions - 1:
                tile.prefetch = tile.b + self.plane_bytes
            else:
                tile.prefetch = self.weights_of(call, panel + 1)
            fetch_next(upcoming)
            cut = first_cut
            while cut.first < rows:
                tile.repeats = cut.repeats
                tile.a_offset = position * self.input_plane_bytes + cut.first * self.input_bytes
                tile.a_advance = cut.rows * self.input_bytes
                tile.sums = products + cut.first * self.row_bytes
                tile.sums_advance = cut.rows * self.row_bytes
                run_tile(self.kernels, &tile, vectors, cut.rows)
                move_to_shorter_tiles(&cut)

    cdef inline void list_slices(self, const Job *job, pd_tile *tile) noexcept nogil:
        """Each slice of the kernel that meets the source is one tap of the products."""
        cdef pd_tap *tap = <pd_tap *> (job.workspace + self.taps_at)
        cdef Py_ssize_t kd, r
        tile.taps = tap
        for kd in range(self.kernel[0]):
            if self.has_slice(job, kd):
                tap.b = kd * self.positions * self.plane_bytes
                for r in range(PD_MAX_ROWS):
                    tap.a[r] = self.inputs_of_slice(job, kd) + r * self.input_bytes
                tap += 1
        tile.tap_count = tap - tile.taps

    cdef void transform_outputs(self, const Call *call, const Job *job, const pd_tensor *window,
                                Py_ssize_t panel) noexcept nogil:
        cdef Py_ssize_t channels = self.channels_of(panel), down, across, h, w
        cdef Py_ssize_t vectors = ceil_div(channels, self.lanes)
        cdef bint finishes = self.stores_itself and channels % self.lanes == 0
        cdef bint in_place = finishes and not self.planar_result
        cdef char *products = job.workspace + self.products_at
        cdef char *origin
        cdef pd_block block
        cdef pd_winograd_output output
        output.channel = panel // self.panels * self.out_channels + self.channel_in_group(panel)
        output.epilogue = &call.epilogue if finishes else NULL
        if in_place:
            origin = self.result_at(call, job, output.channel, 0, 0, 0)
            output.line_step, output.column_step = call.epilogue.dst.stride[3], call.epilogue.dst.stride[4]
        else:
            origin = job.workspace + self.sums_at
            output.line_step, output.column_step = job.counts[2] * self.row_bytes, self.row_bytes

        for down in range(self.tiles_down(job.counts)):
            h = down * self.transforms.height
            output.lines = min(self.transforms.height, job.counts[1] - h)
            for across in range(self.tiles_across(job.counts)):
                w = across * self.transforms.width
                output.columns = min(self.transforms.width, job.counts[2] - w)
                output.out = origin + h * output.line_step + w * output.column_step
                if self.transforms.output(&output, products, self.product_plane_bytes, vectors):  # it is not finite
                    self.recompute(call, job, window, panel, h, w, &output)
                products += self.row_bytes
        if not in_place:
            block = block_of(origin, self.row_bytes, output.channel, channels, job.counts[1] * job.counts[2])
            self.deliver(call, job, block, 0, finishes)

    cdef void recompute(self, const Call *call, const Job *job, const pd_tensor *window, Py_ssize_t panel, Py_ssize_t h,
                        Py_ssize_t w, const pd_winograd_output *output) noexcept nogil:
        """One tile by the direct algorithm, which keeps a NaN or infinity to the windows that hold it."""
        cdef char *dst[PD_MAX_ROWS]
        cdef pd_tap *taps = <pd_tap *> (job.workspace + self.taps_at)
        cdef Py_ssize_t y, x, vectors = ceil_div(self.channels_of(panel), self.lanes)
        cdef pd_tile tile
        memset(&tile, 0, sizeof(tile))
        tile.taps, tile.depth, tile.repeats = taps, self.in_channels, 1
        tile.a_step, tile.b_step, tile.sums_step = self.unit, self.row_bytes, output.column_step
        tile.b = tile.prefetch = self.weights_of(call, panel) + self.kernel[0] * self.positions * self.plane_bytes
        tile.epilogue, tile.channel, tile.dst = output.epilogue, output.channel, dst
        for y in range(output.lines):
            tile.tap_count = self.list_plain_taps(job, window, h, w, y, output.columns, taps)
            tile.sums = output.out + y * output.line_step
            for x in range(output.columns):
                dst[x] = tile.sums + x * output.column_step
            self.kernels.tile[vectors][output.columns](&tile)

    cdef Py_ssize_t list_plain_taps(self, const Job *job, const pd_tensor *window, Py_ssize_t h, Py_ssize_t w,
                                    Py_ssize_t y, Py_ssize_t columns, pd_tap *taps) noexcept nogil:
        """List the taps of line `y` of the tile at (h, w), and return how many there are."""
        cdef const char *patch[PD_MAX_PATCH]
        cdef Py_ssize_t kd, kh, kw, x, count = 0
        for kd in range(self.kernel[0]):
            if not self.has_slice(job, kd):
                continue
            self.find_patch(job, window, kd, h, w, patch)
            for kh in range(self.kernel[1]):
                for kw in range(KERNEL_WIDTH):
                    taps[count].b = ((kd * self.kernel[1] + kh) * KERNEL_WIDTH + kw) * self.plane_bytes
                    for x in range(columns):
                        taps[count].a[x] = patch[(y + kh) * self.transforms.patch_width + x + kw]
                    count += 1
        return count

    cdef void find_patch(self, const Job *job, const pd_tensor *window, Py_ssize_t kd, Py_ssize_t h, Py_ssize_t w,
                         const char **patch) noexcept nogil:
        """The pixels under the tile at (h, w) of the box. Those that only outputs outside the box need are padding."""
        cdef Py_ssize_t top = source_position(job, 1, h, 0), left = source_position(job, 2, w, 0), y, x
        cdef Py_ssize_t bottom = min(source_position(job, 1, job.counts[1] - 1, self.kernel[1]), self.source.sizes[1])
        cdef Py_ssize_t right = min(source_position(job, 2, job.counts[2] - 1, self.kernel[2]), self.source.sizes[2])
        cdef const char *padding = job.workspace + self.padding_at
        cdef const char *start = window.data + source_position(job, 0, 0, kd) * window.stride[2]
        cdef Py_ssize_t line_step = window.stride[3], column_step = window.stride[4]
        cdef Py_ssize_t height = self.transforms.patch_height, width = self.transforms.patch_width
        cdef size_t limit  # unsigned, so that a negative column is past it too
        for y in range(top, top + height):
            limit = max(right, 0) if 0 <= y < bottom else 0
            for x in range(left, left + width):
                patch[x - left] = start + y * line_step + x * column_step if <size_t> x < limit else padding
            patch += width

    cdef Upcoming next_source(self, const Call *call, const Job *job) noexcept nogil:
        """The source that the next box adds, which the input transform would otherwise have to wait for."""
        cdef const pd_tensor *source = &call.source.tensor
        cdef bint next_is_below = job.low[2] + job.counts[2] == job.phases[2].count
        cdef Py_ssize_t z = source_position(job, 0, 0, self.kernel[0] - 1)
        cdef Py_ssize_t top = source_position(job, 1, job.counts[1] if next_is_below else 0, self.kernel[1] - 1)
        cdef Py_ssize_t left = 0 if next_is_below else source_position(job, 2, job.counts[2], KERNEL_WIDTH - 1)
        cdef Py_ssize_t columns = min(self.box[2] + KERNEL_WIDTH - 1, self.source.sizes[2] - left)
        cdef Upcoming upcoming
        upcoming.line, upcoming.line_step = element(source, job.image, 0, z, top, left), source.stride[3]
        upcoming.lines = min(self.box[1], self.source.sizes[1] - top)
        upcoming.line_bytes = columns * source.stride[4]
        upcoming.offset = upcoming.cache_lines = 0

        cdef bint reads_whole_pixels = source.stride[1] == pd_size(source.type)
        reads_whole_pixels &= self.groups == self.jobs_per_place == 1
        cdef Py_ssize_t fetches = (job.end_part - job.first_part) * self.positions
        if reads_whole_pixels and upcoming.lines > 0 and upcoming.line_bytes > 0:
            upcoming.cache_lines = ceil_div(upcoming.lines * ceil_div(upcoming.line_bytes, CACHE_LINE), fetches)
        return upcoming

    cdef inline Py_ssize_t tiles_down(self, const Py_ssize_t *box) noexcept nogil:
        return ceil_div(box[1], self.transforms.height)

    cdef inline Py_ssize_t tiles_across(self, const Py_ssize_t *box) noexcept nogil:
        return ceil_div(box[2], self.transforms.width)

    cdef inline bint has_slice(self, const Job *job, Py_ssize_t kd) noexcept nogil:
        return 0 <= source_position(job, 0, 0, kd) < self.source.sizes[0]

    cdef inline char *inputs_of_slice(self, const Job *job, Py_ssize_t kd) noexcept nogil:
        return job.workspace + self.inputs_at + kd * self.positions * self.input_plane_bytes

    cdef inline const char *weights_of(self, const Call *call, Py_ssize_t panel) noexcept nogil:
        return call.weights + panel * self.planes * self.plane_bytes

    cdef inline Py_ssize_t channel_in_group(self, Py_ssize_t panel) noexcept nogil:
        return panel % self.panels * self.vectors * self.lanes

    cdef inline Py_ssize_t channels_of(self, Py_ssize_t panel) noexcept nogil:
        return min(self.out_channels - self.channel_in_group(panel), self.vectors * self.lanes)
