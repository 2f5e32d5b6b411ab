"""The driver of the tile product with its roles swapped: pixels in the lanes, and output channels as rows.

Packed weights are [output channel][tap][input channel], one number to a unit.
"""

cimport cython
from libc.string cimport memset

from pdkit._native.api cimport PD_MAX_ROWS, ceil_div, pd_tap, pd_tensor, pd_tile, round_up
from pdkit.cpu.engine._driver cimport Call, Driver, Job, block_of, weights_tap
from pdkit.cpu.engine._staging cimport Patch, Phase, lay_out_patch, patch_offset, stage_patch
from pdkit.cpu.engine._tiling cimport even_share, odd_cache_lines

from pdkit.cpu.engine.blocking import sum_block

cdef enum:
    # Every tap is done for about this many input channels before the next ones, while their planes are in L1.
    CHANNEL_RUN = 16


@cython.final
@cython.auto_pickle(False)
cdef class PlanarDriver(Driver):
    cdef Py_ssize_t vectors, channel_run, filter_bytes, sum_block
    # One channel's staged patch, and one channel's sums.
    cdef Py_ssize_t plane_bytes, sums_bytes
    cdef Py_ssize_t planes_at, taps_at, sums_at

    def __init__(self, problem, sweep, kernels, staged_type, blocking):
        super().__init__(problem, sweep, kernels, staged_type, blocking)
        self.vectors = self.kernels.max_vectors
        self.channel_run = self.in_channels
        for run in range(CHANNEL_RUN // 2, CHANNEL_RUN + 1):
            if self.in_channels % run == 0:
                self.channel_run = run
        self.sum_block = sum_block(self.taps * self.in_channels)
        self.filter_bytes = self.taps * self.in_channels * self.unit
        self.weights_bytes = self.groups * self.out_channels * self.filter_bytes

        cdef Patch patch = self.largest_patch()
        # A tile may run a vector past the end.
        self.plane_bytes = odd_cache_lines((patch.pixels + self.lanes) * self.unit)
        self.sums_bytes = odd_cache_lines((self.box[1] * patch.step[1] + self.lanes) * self.unit)
        most_groups = self.parts - (self.jobs_per_place - 1) * self.parts_per_job  # the last job takes the rest
        self.planes_at = self.reserve(<object> most_groups * self.in_channels * self.plane_bytes)
        self.taps_at = self.reserve(<object> self.taps * (self.in_channels // self.channel_run) * sizeof(pd_tap))
        self.sums_at = self.reserve(<object> most_groups * self.out_channels * self.sums_bytes)

    cdef void compute(self, const Call *call, const Job *job) noexcept nogil:
        cdef Patch patch
        cdef pd_tile tile
        lay_out_patch(&patch, job.phases, job.counts)
        self.stage_planes(call, job, &patch)
        self.list_taps(call, job, &patch, &tile)

        cdef Py_ssize_t height = job.counts[1], width = job.counts[2], line_step = patch.step[1], h
        cdef Py_ssize_t grain = self.lanes * (self.vectors if self.out_channels < 3 else 1)
        # Running straight through the gaps between lines wastes less than ending each line on a fraction of a tile.
        if line_step <= round_up(width, grain):
            self.multiply(job, &tile, 0, (height - 1) * line_step + width)
        else:
            for h in range(height):
                self.multiply(job, &tile, h * line_step, width)
        cdef Py_ssize_t channel = job.first_part * self.out_channels, end = job.end_part * self.out_channels
        self.deliver_planes(call, job, block_of(job.workspace + self.sums_at, self.sums_bytes, channel, end - channel,
                                                width), line_step)

    cdef inline void stage_planes(self, const Call *call, const Job *job, const Patch *patch) noexcept nogil:
        cdef Py_ssize_t channel = job.first_part * self.in_channels
        cdef Py_ssize_t channels = (job.end_part - job.first_part) * self.in_channels
        cdef pd_tensor planes
        planes.data, planes.type = job.workspace + self.planes_at, self.staged_type
        planes.stride[1], planes.stride[4] = self.plane_bytes, self.unit
        stage_patch(&call.source, patch, job.phases, job.low, planes, job.image, channel, channels)
        # Idle lanes read on past a plane. Stale bytes there may be subnormal, which slows some CPUs many times over.
        for channel in range(channels):
            memset(planes.data + channel * self.plane_bytes + patch.pixels * self.unit, 0, self.lanes * self.unit)

    cdef void list_taps(self, const Call *call, const Job *job, const Patch *patch, pd_tile *tile) noexcept nogil:
        """The tile's depth runs over input channels or, if a kernel line is longer, along that."""
        cdef const Phase *phases = &job.phases[0]
        cdef pd_tap *tap = <pd_tap *> (job.workspace + self.taps_at)
        cdef bint along_line = self.in_channels < phases[2].taps and phases[2].dilation % phases[2].stride == 0
        cdef Py_ssize_t channels_per_tap = 1 if along_line else self.channel_run
        cdef Py_ssize_t taps_per_line = 1 if along_line else phases[2].taps
        cdef Py_ssize_t kd, kh, kw, r, channel = 0, tap_bytes = self.in_channels * self.unit
        cdef const char *weights
        memset(tile, 0, sizeof(pd_tile))
        tile.taps, tile.sums_step, tile.prefetch = tap, self.sums_bytes, job.workspace
        if along_line:
            tile.depth, tile.a_step = phases[2].taps, phases[2].tap_step * tap_bytes
            tile.b_step = patch_offset(patch, phases, 0, 0, 1) * self.unit
        else:
            tile.depth, tile.a_step, tile.b_step = self.channel_run, self.unit, self.plane_bytes
        while channel < self.in_channels:
            weights = call.weights + channel * self.unit
            for kd in range(phases[0].taps):
                for kh in range(phases[1].taps):
                    for kw in range(taps_per_line):
                        tap.b = channel * self.plane_bytes + patch_offset(patch, phases, kd, kh, kw) * self.unit
                        tap.a[0] = weights + weights_tap(job, self.kernel, kd, kh, kw) * tap_bytes
                        for r in range(1, PD_MAX_ROWS):
                            tap.a[r] = tap.a[r - 1] + self.filter_bytes
                        tap += 1
            channel += channels_per_tap
        tile.tap_count = tap - tile.taps

    cdef void multiply(self, const Job *job, pd_tile *tile, Py_ssize_t first, Py_ssize_t pixels) noexcept nogil:
        """A run of pixels, for every output channel of the job."""
        cdef Py_ssize_t vectors = ceil_div(pixels, self.lanes), most_rows = self.kernels.max_rows[self.vectors]
        cdef Py_ssize_t whole_tiles = vectors // self.vectors, last_vectors = vectors % self.vectors
        cdef char *planes = job.workspace + self.planes_at + first * self.unit
        cdef char *sums = job.workspace + self.sums_at + first * self.unit
        cdef Py_ssize_t group, channel, rows
        tile.b_advance = tile.sums_advance = self.vectors * self.lanes * self.unit
        for group in range(job.first_part, job.end_part):
            channel = 0
            while channel < self.out_channels:
                rows = even_share(self.out_channels - channel, most_rows)
                tile.a_offset = (group * self.out_channels + channel) * self.filter_bytes
                tile.b, tile.sums, tile.repeats = planes, sums, whole_tiles
                self.run_tiles(tile, self.vectors, rows)
                if last_vectors:
                    tile.b += whole_tiles * tile.b_advance
                    tile.sums += whole_tiles * tile.sums_advance
                    tile.repeats = 1
                    self.run_tiles(tile, last_vectors, rows)
                channel += rows
                sums += rows * self.sums_bytes
            planes += self.in_channels * self.plane_bytes

    cdef inline void run_tiles(self, const pd_tile *tile, Py_ssize_t vectors, Py_ssize_t rows) noexcept nogil:
        """Take a long sum in blocks: of several taps, or of part of one tap's depth."""
        if tile.tap_count * tile.depth <= self.sum_block:
            self.kernels.tile[vectors][rows](tile)
            return
        cdef pd_tile block = tile[0]
        cdef Py_ssize_t most_taps = max(self.sum_block // tile.depth, 1), done
        while block.taps < tile.taps + tile.tap_count:
            block.tap_count, done = min(most_taps, tile.taps + tile.tap_count - block.taps), 0
            while done < tile.depth:
                block.depth = min(self.sum_block, tile.depth - done)
                block.a_offset, block.b = tile.a_offset + done * tile.a_step, tile.b + done * tile.b_step
                self.kernels.tile[vectors][rows](&block)
                block.accumulate = True
                done += block.depth
            block.taps += block.tap_count
