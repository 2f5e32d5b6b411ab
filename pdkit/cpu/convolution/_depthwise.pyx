"""The driver of depthwise convolution with channels in the lanes. Packed weights are [tap][channel]."""

cimport cython

from pdkit._native.api cimport pd_block, pd_depthwise, pd_kernel_line, pd_size, pd_tensor
from pdkit.cpu.engine._driver cimport Call, Driver, Job, block_of, source_position, weights_tap
from pdkit.cpu.engine._staging cimport Phase


@cython.final
@cython.auto_pickle(False)
cdef class DepthwiseDriver(Driver):
    cdef Py_ssize_t lines_at, sums_at, sums_step, weight_size, tap_bytes
    cdef bint stores_in_place

    def __init__(self, problem, sweep, kernels, staged_type, blocking, bint staged):
        super().__init__(problem, sweep, kernels, staged_type, blocking)
        most_channels = self.parts - (self.jobs_per_place - 1) * self.parts_per_job  # the last job takes the rest
        self.weight_size = 1 if kernels.arithmetic == "bytes" else self.unit
        self.tap_bytes = self.groups * self.weight_size
        self.weights_bytes = self.taps * self.tap_bytes
        self.sums_step = most_channels * self.unit
        self.stores_in_place = self.stores_itself and not self.planar_result
        self.stages_source = staged
        if staged:
            self.reserve_window(most_channels * pd_size(self.staged_type))
        self.lines_at = self.reserve(self.kernel[0] * self.kernel[1] * sizeof(pd_kernel_line))
        if not self.stores_in_place:
            self.sums_at = self.reserve(self.box[1] * self.box[2] * self.sums_step)

    cdef void compute(self, const Call *call, const Job *job) noexcept nogil:
        cdef Py_ssize_t channel = job.first_part, channels = job.end_part - job.first_part
        cdef Py_ssize_t d, h, slice_pixels = job.counts[1] * job.counts[2]
        cdef pd_tensor window = self.window(call, job, channel, channels)
        cdef char *sums = job.workspace + self.sums_at
        cdef pd_block block
        cdef pd_depthwise line
        self.describe_line(call, job, &window, &line)
        for d in range(job.counts[0]):
            for h in range(job.counts[1]):
                line.line_count = self.list_kernel_lines(call, job, &window, d, h)
                if self.stores_in_place:
                    line.out = self.result_at(call, job, channel, d, h, 0)
                else:
                    line.out = sums + h * line.pixels * self.sums_step
                self.kernels.depthwise(&line)
            if not self.stores_in_place:
                block = block_of(sums, self.sums_step, channel, channels, slice_pixels)
                self.deliver(call, job, block, d * slice_pixels, self.stores_itself)

    cdef inline void describe_line(self, const Call *call, const Job *job, const pd_tensor *window,
                                   pd_depthwise *line) noexcept nogil:
        """Fill in what all of the box's output lines have in common."""
        cdef const Phase *along = &job.phases[2]
        cdef const pd_tensor *dst = &call.epilogue.dst
        line.channel, line.channels = job.first_part, job.end_part - job.first_part
        line.lines = <pd_kernel_line *> (job.workspace + self.lines_at)
        line.taps, line.tap_step = along.taps, along.tap_step * self.tap_bytes
        line.width, line.column_step = self.source.sizes[2], window.stride[4]
        line.first_column, line.pixels = source_position(job, 2, 0, 0), job.counts[2]
        line.stride, line.dilation = along.stride, along.dilation
        line.zero_point, line.zero_point_shift = call.zero_points, -self.source_shift
        line.total = NULL
        line.epilogue = &call.epilogue if self.stores_itself else NULL
        line.out_step = dst.stride[4] * along.dst_step if self.stores_in_place else self.sums_step
        line.src_ahead = line.out_ahead = 0
        if self.streams_source and not call.stages_source:
            line.src_ahead = window.stride[3]
            if self.stores_in_place:
                line.out_ahead = dst.stride[3] * job.phases[1].dst_step

    cdef inline Py_ssize_t list_kernel_lines(self, const Call *call, const Job *job, const pd_tensor *window,
                                             Py_ssize_t d, Py_ssize_t h) noexcept nogil:
        """List the kernel lines that meet the source for output line (d, h), and return how many there are."""
        cdef pd_kernel_line *lines = <pd_kernel_line *> (job.workspace + self.lines_at)
        cdef char *weights = call.weights + job.first_part * self.weight_size
        cdef Py_ssize_t kd, kh, z, y, count = 0
        for kd in range(job.phases[0].taps):
            for kh in range(job.phases[1].taps):
                z, y = source_position(job, 0, d, kd), source_position(job, 1, h, kh)
                if 0 <= z < self.source.sizes[0] and 0 <= y < self.source.sizes[1]:
                    lines[count].src = window.data + z * window.stride[2] + y * window.stride[3]
                    lines[count].weights = weights + weights_tap(job, self.kernel, kd, kh, 0) * self.tap_bytes
                    count += 1
        return count
