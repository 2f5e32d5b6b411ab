"""The driver of Winograd convolution. A job transforms, multiplies and transforms back a few tiles, all in cache."""

cimport cython
from libc.string cimport memset

from pdkit._native.api cimport PD_MAX_ROWS, ceil_div, element, pd_size, pd_tap, pd_tensor, pd_tile
from pdkit._native.buffers cimport vector_address
from pdkit._native.table cimport Kernels
from pdkit.cpu.convolution.winograd._filters cimport Filter, Filters, count_on, family_of, has_product
from pdkit.cpu.convolution.winograd._guard cimport Guard, Unsafe, recompute, transform_guarded
from pdkit.cpu.convolution.winograd._tiles cimport Target, Tiles, cut_into_tiles, transform_box, transform_outputs
from pdkit.cpu.engine._driver cimport Call, Driver, Job, adds_on_registers, block_of, source_position, weights_tap
from pdkit.cpu.engine._tiling cimport (
    CACHE_LINE, LONGEST_PREFETCH_STEP, Upcoming, aim_at_next, fetch_next, multiply_rows, odd_cache_lines
)

# Where data and weights stay below these, no transformed value or sum of them can overflow.
cdef double SAFE_SOURCE = 2.0**60, SAFE_WEIGHTS = 2.0**30
# Transformed weights up to this size share L2 with a job's tiles.
cdef Py_ssize_t CACHED_WEIGHTS = 640 << 10


# What packed weights end in. A product of over `longest_depth` units could overflow, and is made in parts.
cdef struct Limits:
    double safe_peak
    Py_ssize_t longest_depth


@cython.final
@cython.auto_pickle(False)
cdef class WinogradDriver(Driver):
    cdef Kernels lane_kernels
    cdef Filters filters
    # What all jobs share.
    cdef Tiles tiles
    cdef double widest_range
    cdef Py_ssize_t vectors, panels, depth, chunk_depth, positions
    cdef bint is_exact, weights_stay_cached
    # Of packed weights.
    cdef readonly Py_ssize_t plane_bytes
    cdef Py_ssize_t panel_bytes, buffer_bytes
    cdef Py_ssize_t buffers_at, inputs_at, products_at, sums_at, taps_at, unsafe_at, peaks_at, lines_at

    def __init__(self, problem, sweep, Kernels kernels, staged_type, blocking, scheme, layout):
        super().__init__(problem, sweep, kernels, staged_type, blocking)
        cdef Tiles *tiles = &self.tiles
        self.vectors, self.chunk_depth, tiles.input_vectors, tiles.input_run, tiles.output_run, tiles.is_plain = layout
        self.lane_kernels, self.filters = kernels, scheme.filters
        self.widest_range = scheme.widest_range(self.chunk_depth)
        self.is_exact, tiles.type, tiles.channels = problem.is_integer, self.staged_type, self.in_channels
        tiles.family, tiles.vector_bytes = family_of(kernels, self.is_exact), self.lanes * self.unit
        tiles.lanes = tiles.vector_bytes // pd_size(tiles.type)
        tiles.row_bytes = ceil_div(self.in_channels, tiles.lanes) * tiles.vector_bytes
        self.depth = ceil_div(self.in_channels * pd_size(tiles.type), self.unit)
        self.panels = self.parts // self.groups
        # The gap keeps planes, which are read and written together, out of each other's cache sets.
        self.plane_bytes = self.depth * self.vectors * tiles.vector_bytes + CACHE_LINE
        self.panel_bytes = <object> self.filters.planes * self.plane_bytes
        self.weights_bytes = <object> self.parts * self.panel_bytes + CACHE_LINE
        self.weights_stay_cached = self.parts * self.filters.transformed_planes * self.plane_bytes <= CACHED_WEIGHTS
        self.reserve_workspace(scheme.most_pieces)

    cdef int reserve_workspace(self, Py_ssize_t pieces) except -1:
        """Room for the largest of the kinds of phase."""
        cdef const Tiles *tiles = &self.tiles
        cdef const Filter *filter
        cdef Py_ssize_t axis, index, positions = 1, values = 1, pixels = 1, own_positions, own_values, extent
        cdef Py_ssize_t sum_bytes = self.vectors * tiles.vector_bytes, outputs = self.box[0] * self.box[1] * self.box[2]
        for axis in range(3):
            own_positions = own_values = extent = 0
            for index in range(self.filters.counts[axis]):
                filter = self.filters.filters[axis] + index
                own_positions = max(own_positions, filter.positions)
                own_values = max(own_values, filter.positions * ceil_div(self.box[axis], filter.outputs))
                extent = max(extent, filter.extent + (filter.outputs * (tiles.input_run - 1) if axis == 2 else 0))
            positions, values, pixels = positions * own_positions, values * own_values, pixels * extent

        self.positions = positions
        self.buffer_bytes = odd_cache_lines(
            max(pixels * tiles.input_vectors * tiles.vector_bytes, positions * tiles.output_run * sum_bytes)
        )
        self.buffers_at = self.reserve(3 * self.buffer_bytes)
        self.inputs_at = self.reserve(pieces * (<object> values * tiles.row_bytes + positions * 3 * CACHE_LINE))
        self.products_at = self.reserve(values * sum_bytes + positions * 3 * CACHE_LINE)
        self.sums_at = self.reserve(outputs * sum_bytes)
        self.taps_at = self.reserve(pieces * sizeof(pd_tap))
        self.unsafe_at = self.reserve(sizeof(Unsafe) + outputs * sizeof(Py_ssize_t))
        self.peaks_at = self.reserve(3 * pixels * sizeof(double))
        self.lines_at = self.reserve(<object> PD_MAX_ROWS * self.kernel[2] * tiles.row_bytes)
        return 0

    def transform(self, packed, Py_ssize_t longest_depth):
        """Complete packed weights that have their plain taps."""
        is_safe = self.filters.transform(self.lane_kernels, packed[:-CACHE_LINE], self.parts, self.plane_bytes,
                                         self.depth * self.vectors, SAFE_WEIGHTS)
        cdef Limits *limits = <Limits *> vector_address(packed[-CACHE_LINE:], CACHE_LINE, 1)
        limits.safe_peak, limits.longest_depth = SAFE_SOURCE if is_safe else -1, longest_depth

    cdef void compute(self, const Call *call, const Job *job) noexcept nogil:
        cdef Tiles tiles = self.tiles_of(call, job)
        cdef Upcoming upcoming[2]
        cdef Guard guard
        cdef const Limits *limits = <Limits *> (call.weights + self.weights_bytes - CACHE_LINE)
        cdef Py_ssize_t panel, first, end
        guard.safe_peak, guard.widest_range = limits.safe_peak, self.widest_range
        guard.unsafe = <Unsafe *> (job.workspace + self.unsafe_at)
        guard.peaks, guard.lines = <double *> (job.workspace + self.peaks_at), job.workspace + self.lines_at
        guard.sums = job.workspace + self.products_at  # which are no longer needed by then
        upcoming[0], upcoming[1] = self.own_results(call, job), self.next_source(call, job)
        for panel in range(job.first_part, job.end_part):
            if panel == job.first_part or panel % self.panels == 0:  # a group's panels share its inputs
                tiles.channel = panel // self.panels * self.in_channels
                if job.same_box and self.groups == 1:
                    pass
                elif self.is_exact:
                    transform_box(&tiles)
                else:
                    transform_guarded(&tiles, &guard)
            end = 0
            while end < self.depth:
                first, end = end, min(end + limits.longest_depth, self.depth)
                self.multiply(call, job, &tiles, panel, first, end, upcoming)
                self.store(call, job, &tiles, &guard, panel, first == 0, end == self.depth)

    cdef Tiles tiles_of(self, const Call *call, const Job *job) noexcept nogil:
        cdef Tiles tiles = self.tiles
        cdef int axis
        tiles.source, tiles.image = &call.source, job.image
        tiles.phases = &job.phases[0]
        for axis in range(3):
            tiles.filters[axis] = self.filters.of_phase(axis, &job.phases[axis])
            tiles.low[axis], tiles.outputs[axis] = job.low[axis], job.counts[axis]
        cut_into_tiles(&tiles, job.workspace + self.inputs_at, job.workspace + self.buffers_at, self.buffer_bytes)
        return tiles

    cdef void multiply(self, const Call *call, const Job *job, const Tiles *tiles, Py_ssize_t panel, Py_ssize_t first,
                       Py_ssize_t end, Upcoming *upcoming) noexcept nogil:
        """For each position, some units of every tile's inputs by its weights, added up over the pieces."""
        cdef Py_ssize_t vectors = ceil_div(self.channels_of(panel), self.lanes), index, unit
        cdef Py_ssize_t position[3]
        cdef Py_ssize_t positions[3]
        cdef Py_ssize_t tile_count = ceil_div(tiles.rows, self.kernels.max_rows[vectors])
        cdef const char *weights = call.weights + panel * self.panel_bytes
        cdef const char *start = weights + self.filters.first_plane(<const Filter **> tiles.filters) * self.plane_bytes
        cdef char *products = job.workspace + self.products_at
        cdef pd_tile tile
        memset(&tile, 0, sizeof(tile))
        tile.a_step, tile.b_step = self.unit, self.vectors * tiles.vector_bytes
        tile.sums_step = vectors * tiles.vector_bytes
        # Between them, one position's products fetch the weights of the next, unless those stay in cache.
        tile.prefetch_step = min(ceil_div(tile.b_step, tile_count), LONGEST_PREFETCH_STEP)
        if self.weights_stay_cached:
            tile.prefetch_step = LONGEST_PREFETCH_STEP
        for index in range(3):
            position[index], positions[index] = 0, tiles.filters[index].positions

        weights = start
        for index in range(tiles.positions):
            if position[2] == 0 or position[2] == positions[2] - 1:
                self.list_pieces(job, tiles, position, &tile)
            tile.prefetch = weights + tile.tap_count * self.plane_bytes
            if not count_on(position, positions):
                tile.prefetch = start + self.panel_bytes
            if not self.weights_stay_cached:
                fetch_next(&upcoming[1])
            unit = first
            while unit < end:
                tile.b, tile.depth = weights + unit * tile.b_step, min(self.chunk_depth, end - unit)
                tile.a_offset = index * tiles.plane_bytes + unit * self.unit
                tile.sums, tile.accumulate = products, unit > first
                if self.weights_stay_cached:
                    aim_at_next(&tile, tile_count, &upcoming[upcoming[0].lines <= 0])
                multiply_rows(self.kernels, &tile, vectors, tiles.rows, tiles.row_bytes, 0)
                unit += tile.depth
            weights += tile.tap_count * self.plane_bytes
            products += odd_cache_lines(tiles.rows * tile.sums_step)

    cdef inline void list_pieces(self, const Job *job, const Tiles *tiles, const Py_ssize_t *position,
                                 pd_tile *tile) noexcept nogil:
        """Each piece that has a product at this position is one tap of the tile product."""
        cdef pd_tap *tap = <pd_tap *> (job.workspace + self.taps_at)
        cdef const char *planes = tiles.inputs
        cdef Py_ssize_t z, y, x, r
        tile.taps = tap
        for z in range(tiles.filters[0].piece_count):
            for y in range(tiles.filters[1].piece_count):
                for x in range(tiles.filters[2].piece_count):
                    if (has_product(tiles.filters[0], z, position[0]) and has_product(tiles.filters[1], y, position[1])
                            and has_product(tiles.filters[2], x, position[2])):
                        tap.b = (tap - tile.taps) * self.plane_bytes
                        for r in range(PD_MAX_ROWS):
                            tap.a[r] = planes + r * tiles.row_bytes
                        tap += 1
                    planes += tiles.positions * tiles.plane_bytes
        tile.tap_count = tap - tile.taps

    cdef void store(self, const Call *call, const Job *job, const Tiles *tiles, const Guard *guard, Py_ssize_t panel,
                    bint is_first, bint is_last) noexcept nogil:
        """Turn a panel's products into sums, and after the last part of the depth, into results."""
        cdef Py_ssize_t channels = self.channels_of(panel), vectors = ceil_div(channels, self.lanes)
        cdef Py_ssize_t row_bytes = vectors * tiles.vector_bytes, pixels = 1, first_tap
        cdef Py_ssize_t tap_steps[3]
        # Unsafe outputs are stored twice, and the residual may lie where the result goes.
        cdef bint can_finish = self.stores_itself or (adds_on_registers(self, call) and not guard.unsafe.count)
        cdef bint finishes = can_finish and channels % self.lanes == 0 and is_first and is_last
        cdef bint in_place = finishes and not self.planar_result
        cdef const char *taps
        cdef Target target
        cdef int axis
        target.channel = panel // self.panels * self.out_channels + self.channel_in_group(panel)
        target.epilogue, target.adds = &call.epilogue if finishes else NULL, not is_first
        target.data = self.result_at(call, job, target.channel, 0, 0, 0) if in_place else job.workspace + self.sums_at
        for axis in range(2, -1, -1):
            target.steps[axis] = pixels * row_bytes
            if in_place:
                target.steps[axis] = call.epilogue.dst.stride[2 + axis] * job.phases[axis].dst_step
            pixels *= job.counts[axis]

        transform_outputs(tiles, job.workspace + self.products_at, odd_cache_lines(tiles.rows * row_bytes), vectors,
                          &target)
        if not self.is_exact and guard.unsafe.count:
            first_tap = weights_tap(job, self.kernel, 0, 0, 0)
            for axis in range(3):
                tap_steps[axis] = weights_tap(job, self.kernel, axis == 0, axis == 1, axis == 2) - first_tap
                tap_steps[axis] *= self.plane_bytes
            first_tap += self.filters.transformed_planes
            taps = call.weights + panel * self.panel_bytes + first_tap * self.plane_bytes
            recompute(tiles, guard, self.kernels, taps, tap_steps, self.vectors, vectors, &target)
        if is_last and not in_place:
            self.deliver(call, job, block_of(target.data, row_bytes, target.channel, channels, pixels), 0, finishes)

    cdef Upcoming own_results(self, const Call *call, const Job *job) noexcept nogil:
        """Where a box's first slice will be stored, if that is in whole pixels."""
        cdef const pd_tensor *dst = &call.epilogue.dst
        cdef bint is_whole = not self.planar_result and self.jobs_per_place == job.phases[2].dst_step == 1
        return Upcoming(self.result_at(call, job, 0, 0, 0, 0), dst.stride[3] * job.phases[1].dst_step,
                        job.counts[1] * is_whole, job.counts[2] * dst.stride[4], 0, 0)

    cdef Upcoming next_source(self, const Call *call, const Job *job) noexcept nogil:
        """The source that the next box adds, which the input transform would otherwise have to wait for."""
        cdef const pd_tensor *source = &call.source.tensor
        cdef bint next_is_below = job.low[2] + job.counts[2] == job.phases[2].count
        cdef Py_ssize_t z = source_position(job, 0, job.counts[0] - 1, job.phases[0].taps - 1)
        cdef Py_ssize_t top = source_position(job, 1, job.counts[1] if next_is_below else 0, job.phases[1].taps - 1)
        cdef Py_ssize_t left = 0 if next_is_below else source_position(job, 2, job.counts[2], job.phases[2].taps - 1)
        cdef Py_ssize_t columns = (self.box[2] + job.phases[2].taps - 1) * job.phases[2].stride
        cdef Upcoming upcoming
        upcoming.line, upcoming.line_step = element(source, job.image, 0, z, top, left), source.stride[3]
        upcoming.lines = min(self.box[1] * job.phases[1].stride, self.source.sizes[1] - top)
        upcoming.line_bytes = min(columns, self.source.sizes[2] - left) * source.stride[4]
        upcoming.offset = upcoming.cache_lines = 0

        cdef bint reads_whole_pixels = source.stride[1] == pd_size(source.type)
        reads_whole_pixels &= self.groups == self.jobs_per_place == 1
        # Other phases of the same box follow, and find the source in cache.
        cdef bint has_one_phase = self.phase_counts[0] == self.phase_counts[1] == self.phase_counts[2] == 1
        cdef Py_ssize_t fetches = (job.end_part - job.first_part) * self.positions
        if reads_whole_pixels and has_one_phase and upcoming.lines > 0 and upcoming.line_bytes > 0:
            upcoming.cache_lines = ceil_div(upcoming.lines * ceil_div(upcoming.line_bytes, CACHE_LINE), fetches)
        else:
            upcoming.lines = 0
        return upcoming

    cdef inline Py_ssize_t channel_in_group(self, Py_ssize_t panel) noexcept nogil:
        return panel % self.panels * self.vectors * self.lanes

    cdef inline Py_ssize_t channels_of(self, Py_ssize_t panel) noexcept nogil:
        return min(self.out_channels - self.channel_in_group(panel), self.vectors * self.lanes)
