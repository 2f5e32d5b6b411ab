"""The driver of the tile product with its roles swapped: pixels in the lanes, and output channels as rows.

Packed weights are [output channel][tap][input channel], one number to a unit.
"""

cimport cython
from libc.string cimport memset

from pdkit._native.api cimport PD_MAX_ROWS, ceil_div, pd_block, pd_tap, pd_tensor, pd_tile, round_up
from pdkit.cpu.engine._driver cimport Call, Driver, Job, block_of, weights_tap
from pdkit.cpu.engine._staging cimport Patch, Phase, lay_out_patch, patch_offset, stage_patch

cdef enum:
    # Every tap is done for about this many input channels before the next ones, while their planes are in L1.
    CHANNEL_RUN = 16


@cython.final
@cython.auto_pickle(False)
cdef class PlanarDriver(Driver):
    cdef Py_ssize_t vectors, channel_run, plane_bytes, sums_bytes, planes_at, taps_at, sums_at

    def __init__(self, problem, sweep, kernels, staged_type, blocking):
        super().__init__(problem, sweep, kernels, staged_type, blocking)
        cdef Patch patch
        cdef Phase phases[3]
        cdef Py_ssize_t axis, index
        self.vectors, self.channel_run = self.kernels.max_vectors, self.in_channels
        for index in range(CHANNEL_RUN // 2, CHANNEL_RUN + 1):
            if self.in_channels % index == 0:
                self.channel_run = index
        self.weights_bytes = self.groups * self.out_channels * self.taps * self.in_channels * self.unit
        for axis in range(3):  # the phase with the most taps has the largest patch
            phases[axis] = self.phases[axis][0]
            for index in range(self.phase_counts[axis]):
                if self.phases[axis][index].taps > phases[axis].taps:
                    phases[axis] = self.phases[axis][index]
        lay_out_patch(&patch, phases, self.box)
        # A tile may run past the end. An odd number of cache lines spreads the planes over the cache's sets.
        self.plane_bytes = round_up((patch.pixels + self.lanes) * self.unit, 128) + 64
        self.sums_bytes = round_up((self.box[1] * patch.step[1] + self.lanes) * self.unit, 128) + 64
        most_groups = self.parts - (self.chunks - 1) * self.parts_per_job
        self.planes_at = self.reserve(<object> most_groups * self.in_channels * self.plane_bytes)
        self.taps_at = self.reserve(<object> self.taps * (self.in_channels // self.channel_run) * sizeof(pd_tap))
        self.sums_at = self.reserve(<object> most_groups * self.out_channels * self.sums_bytes)

    cdef void compute(self, const Call *call, const Job *job) noexcept nogil:
        cdef Patch patch
        cdef pd_tensor planes
        cdef pd_tile tile
        cdef Py_ssize_t groups = job.end_part - job.first_part, width = job.counts[2], h
        lay_out_patch(&patch, job.phases, job.counts)
        planes.data, planes.type = job.workspace + self.planes_at, self.staged_type
        planes.stride[1], planes.stride[4] = self.plane_bytes, self.unit
        stage_patch(&call.source, &patch, job.phases, job.low, planes, job.image, job.first_part * self.in_channels,
                    groups * self.in_channels)
        self.list_taps(call, job, &patch, &tile)

        cdef Py_ssize_t pitch = patch.step[1]
        # Running straight through the gaps between rows wastes less than ending each row on a part of a tile.
        if pitch <= round_up(width, self.lanes * (self.vectors if self.out_channels < 3 else 1)):
            self.multiply(job, &tile, 0, (job.counts[1] - 1) * pitch + width)
        else:
            for h in range(job.counts[1]):
                self.multiply(job, &tile, h * pitch, width)

        cdef pd_block block = block_of(job.workspace + self.sums_at, self.sums_bytes,
                                       job.first_part * self.out_channels,
                                       groups * self.out_channels, width * job.counts[1] if pitch == width else width)
        block.planar = True
        for h in range(1 if pitch == width else job.counts[1]):
            self.deliver(call, job, block, h * width, False)
            block.sums += pitch * self.unit

    cdef void list_taps(self, const Call *call, const Job *job, const Patch *patch, pd_tile *tile) noexcept nogil:
        """The inner loop runs over input channels or, if a kernel row is longer, along that."""
        cdef const Phase *phases = &job.phases[0]
        cdef pd_tap *tap = <pd_tap *> (job.workspace + self.taps_at)
        cdef bint along_row = self.in_channels < phases[2].taps and phases[2].dilation % phases[2].stride == 0
        cdef Py_ssize_t kd, kh, kw, run, channel, r, tap_bytes = self.in_channels * self.unit
        memset(tile, 0, sizeof(pd_tile))
        tile.taps, tile.sums_step, tile.prefetch = tap, self.sums_bytes, job.workspace
        tile.depth, tile.a_step, tile.b_step = self.channel_run, self.unit, self.plane_bytes
        if along_row:
            tile.depth, tile.a_step = phases[2].taps, phases[2].tap_step * tap_bytes
            tile.b_step = patch_offset(patch, phases, 0, 0, 1) * self.unit
        for run in range(self.in_channels if along_row else self.in_channels // self.channel_run):
            channel = run if along_row else run * self.channel_run
            for kd in range(phases[0].taps):
                for kh in range(phases[1].taps):
                    for kw in range(1 if along_row else phases[2].taps):
                        tap.b = patch_offset(patch, phases, kd, kh, kw) * self.unit + channel * self.plane_bytes
                        tap.a[0] = (call.weights + weights_tap(job, self.kernel, kd, kh, kw) * tap_bytes
                                    + channel * self.unit)
                        for r in range(1, PD_MAX_ROWS):
                            tap.a[r] = tap.a[r - 1] + self.taps * tap_bytes
                        tap += 1
        tile.tap_count = tap - tile.taps

    cdef void multiply(self, const Job *job, pd_tile *tile, Py_ssize_t first, Py_ssize_t pixels) noexcept nogil:
        """A run of pixels, for every output channel of the job."""
        cdef Py_ssize_t vectors = ceil_div(pixels, self.lanes), most_rows = self.kernels.max_rows[self.vectors]
        cdef Py_ssize_t group, channel, rows, left, filter_bytes = self.taps * self.in_channels * self.unit
        tile.b_advance = tile.sums_advance = self.vectors * self.lanes * self.unit
        for group in range(job.end_part - job.first_part):
            channel = 0
            while channel < self.out_channels:
                left = self.out_channels - channel
                rows = ceil_div(left, ceil_div(left, most_rows))
                tile.a_offset = ((job.first_part + group) * self.out_channels + channel) * filter_bytes
                tile.b = (job.workspace + self.planes_at + group * self.in_channels * self.plane_bytes
                          + first * self.unit)
                tile.sums = (job.workspace + self.sums_at + (group * self.out_channels + channel) * self.sums_bytes
                             + first * self.unit)
                tile.repeats = vectors // self.vectors
                self.kernels.tile[self.vectors][rows](tile)
                if vectors % self.vectors:
                    tile.b += tile.repeats * tile.b_advance
                    tile.sums += tile.repeats * tile.sums_advance
                    tile.repeats = 1
                    self.kernels.tile[vectors % self.vectors][rows](tile)
                channel += rows
