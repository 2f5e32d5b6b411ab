"""The driver of depthwise convolution with channels in the lanes. Packed weights are [tap][channel]."""

cimport cython

from pdkit._native.api cimport pd_depthwise, pd_kernel_line, pd_size, pd_tensor
from pdkit.cpu.engine._driver cimport Call, Driver, Job, block_of, source_position, weights_tap


@cython.final
@cython.auto_pickle(False)
cdef class DepthwiseDriver(Driver):
    cdef Py_ssize_t rows_at, sums_at, sums_step, weight_size
    cdef bint stores_in_place

    def __init__(self, problem, sweep, kernels, staged_type, blocking, bint staged):
        super().__init__(problem, sweep, kernels, staged_type, blocking)
        most_channels = self.parts - (self.chunks - 1) * self.parts_per_job
        self.weight_size = 1 if kernels.arithmetic == "bytes" else self.unit
        self.weights_bytes, self.sums_step = self.taps * self.groups * self.weight_size, most_channels * self.unit
        self.stores_in_place = self.stores_itself and not self.planar_result
        self.stages_source = staged
        if staged:
            self.reserve_window(most_channels * pd_size(self.staged_type))
        self.rows_at = self.reserve(self.kernel[0] * self.kernel[1] * sizeof(pd_kernel_line))
        if not self.stores_in_place:
            self.sums_at = self.reserve(self.box[1] * self.box[2] * self.sums_step)

    cdef void compute(self, const Call *call, const Job *job) noexcept nogil:
        cdef pd_depthwise row
        row.channel, row.channels = job.first_part, job.end_part - job.first_part
        cdef pd_tensor window = self.window(call, job, row.channel, row.channels)
        cdef pd_kernel_line *kernel_rows = <pd_kernel_line *> (job.workspace + self.rows_at)
        cdef char *sums = job.workspace + self.sums_at
        cdef Py_ssize_t d, h, kd, kh, y, z, tap_bytes = self.groups * self.weight_size
        cdef Py_ssize_t plane = job.counts[1] * job.counts[2]
        cdef char *weights = call.weights + row.channel * self.weight_size
        row.lines, row.taps, row.tap_step = kernel_rows, job.phases[2].taps, job.phases[2].tap_step * tap_bytes
        row.width, row.column_step = self.source.sizes[2], window.stride[4]
        row.first_column = source_position(job, 2, 0, 0)
        row.stride, row.dilation, row.pixels = job.phases[2].stride, job.phases[2].dilation, job.counts[2]
        row.zero_point, row.zero_point_shift, row.total = call.zero_points, -self.source_shift, NULL
        row.epilogue = &call.epilogue if self.stores_itself else NULL
        row.out_step = call.epilogue.dst.stride[4] * job.phases[2].dst_step if self.stores_in_place else self.sums_step
        row.src_ahead = row.out_ahead = 0
        if self.streams_source and not call.stages_source:
            row.src_ahead = window.stride[3]
            row.out_ahead = call.epilogue.dst.stride[3] * job.phases[1].dst_step * self.stores_in_place

        for d in range(job.counts[0]):
            for h in range(job.counts[1]):
                row.line_count = 0
                for kd in range(job.phases[0].taps):
                    for kh in range(job.phases[1].taps):
                        z, y = source_position(job, 0, d, kd), source_position(job, 1, h, kh)
                        if 0 <= z < self.source.sizes[0] and 0 <= y < self.source.sizes[1]:
                            kernel_rows[row.line_count] = pd_kernel_line(
                                window.data + z * window.stride[2] + y * window.stride[3],
                                weights + weights_tap(job, self.kernel, kd, kh, 0) * tap_bytes)
                            row.line_count += 1
                row.out = (self.result_at(call, job, row.channel, d, h, 0) if self.stores_in_place
                           else sums + h * row.pixels * self.sums_step)
                self.kernels.depthwise(&row)
            if not self.stores_in_place:
                self.deliver(call, job, block_of(sums, self.sums_step, row.channel, row.channels, plane), d * plane,
                             self.stores_itself)
