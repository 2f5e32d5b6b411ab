"""The driver of float filters that have one channel on each side, with pixels in the lanes.

The tile product would have one row there, and so too few sums. This kernel takes several output lines at once instead,
which also share their loads. Packed weights are [group][tap].
"""

cimport cython

from pdkit._native.api cimport pd_tensor
from pdkit._native.table cimport Kernels
from pdkit.cpu.engine._driver cimport Call, Driver, Job, block_of, weights_tap
from pdkit.cpu.engine._staging cimport Patch, Phase, lay_out_patch, patch_offset, stage_patch
from pdkit.cpu.engine._tiling cimport odd_cache_lines
from pdkit.cpu.separable._kernels cimport PD_PASS_OUTPUTS, pd_filter_pass, pd_separable_kernels

cdef enum:
    # Lines of fewer vectors than this are taken as one long one, with the gaps between them.
    SHORT_LINE = 4


@cython.final
@cython.auto_pickle(False)
cdef class SingleDriver(Driver):
    cdef const pd_separable_kernels *family
    # Whether the sums are the result, which then needs no epilogue.
    cdef bint stores_sums
    # One channel's staged patch, and one channel's sums.
    cdef Py_ssize_t plane_bytes, sums_bytes
    cdef Py_ssize_t planes_at, sums_at, filter_at, rows_at, shifts_at

    def __init__(self, problem, sweep, Kernels kernels, staged_type, blocking):
        super().__init__(problem, sweep, kernels, staged_type, blocking)
        self.family = <const pd_separable_kernels *> kernels.family("separable")
        self.weights_bytes = self.groups * self.taps * self.unit
        self.stores_sums = self.stores_itself and problem.bias is None and not problem.attr.post_ops

        cdef Patch patch = self.largest_patch()
        self.plane_bytes = odd_cache_lines(patch.pixels * self.unit)
        self.sums_bytes = odd_cache_lines(self.box[1] * patch.step[1] * self.unit)
        most_groups = self.parts - (self.jobs_per_place - 1) * self.parts_per_job  # the last job takes the rest
        self.planes_at = self.reserve(<object> most_groups * self.plane_bytes)
        self.sums_at = self.reserve(<object> most_groups * self.sums_bytes)
        self.filter_at = self.reserve(self.taps * self.unit)
        self.rows_at = self.reserve((self.kernel[0] * self.kernel[1] + PD_PASS_OUTPUTS) * sizeof(char *))
        self.shifts_at = self.reserve(self.kernel[2] * sizeof(Py_ssize_t))

    cdef void compute(self, const Call *call, const Job *job) noexcept nogil:
        cdef Py_ssize_t groups = job.end_part - job.first_part, height = job.counts[1], width = job.counts[2], group
        cdef Patch patch
        cdef pd_tensor planes
        cdef pd_filter_pass filter
        lay_out_patch(&patch, job.phases, job.counts)
        planes.data, planes.type = job.workspace + self.planes_at, self.staged_type
        planes.stride[1], planes.stride[4] = self.plane_bytes, self.unit
        stage_patch(&call.source, &patch, job.phases, job.low, planes, job.image, job.first_part, groups)
        self.list_taps(job, &patch, &filter)

        cdef const pd_tensor *dst = &call.epilogue.dst
        cdef bint is_short = height > 1 and width < SHORT_LINE * self.lanes and patch.step[1] <= 2 * width
        cdef bint in_place = self.stores_sums and not is_short and dst.stride[4] * job.phases[2].dst_step == self.unit
        filter.columns = (height - 1) * patch.step[1] + width if is_short else width
        filter.out_step = dst.stride[3] * job.phases[1].dst_step if in_place else patch.step[1] * self.unit
        for group in range(groups):
            self.gather_weights(call, job, job.first_part + group)
            filter.offset, filter.out = group * self.plane_bytes, job.workspace + self.sums_at + group * self.sums_bytes
            if in_place:
                filter.out = self.result_at(call, job, job.first_part + group, 0, 0, 0)
            self.filter_lines(job, filter, 1 if is_short else height, patch.step[1] * self.unit)
        if not in_place:
            self.deliver_planes(call, job, block_of(job.workspace + self.sums_at, self.sums_bytes, job.first_part,
                                                    groups, width), patch.step[1])

    cdef void list_taps(self, const Job *job, const Patch *patch, pd_filter_pass *filter) noexcept nogil:
        """A row for each kernel line, and after those, the rows that later output lines add."""
        cdef const Phase *phases = &job.phases[0]
        cdef const char **rows = <const char **> (job.workspace + self.rows_at)
        cdef Py_ssize_t *shifts = <Py_ssize_t *> (job.workspace + self.shifts_at)
        cdef Py_ssize_t index, kd, kh
        filter.rows, filter.weights, filter.taps = rows, job.workspace + self.filter_at, phases[0].taps * phases[1].taps
        for index in range(filter.taps):
            kd, kh = index // phases[1].taps, index % phases[1].taps
            rows[index] = job.workspace + self.planes_at + patch_offset(patch, phases, kd, kh, 0) * self.unit
        for index in range(filter.taps, filter.taps + PD_PASS_OUTPUTS - 1 if filter.taps else 0):
            rows[index] = rows[index - 1] + patch.step[1] * self.unit
        for index in range(phases[2].taps):
            shifts[index] = patch_offset(patch, phases, 0, 0, index) * self.unit

    cdef void gather_weights(self, const Call *call, const Job *job, Py_ssize_t group) noexcept nogil:
        """Those of the job's phase, in the order in which they are used."""
        cdef char *to = job.workspace + self.filter_at
        cdef const char *weights = call.weights + group * self.taps * self.unit
        cdef Py_ssize_t kd, kh, kw, tap
        for kd in range(job.phases[0].taps):
            for kh in range(job.phases[1].taps):
                for kw in range(job.phases[2].taps):
                    tap = weights_tap(job, self.kernel, kd, kh, kw)
                    if self.unit == sizeof(float):
                        (<float *> to)[0] = (<const float *> weights)[tap]
                    else:
                        (<double *> to)[0] = (<const double *> weights)[tap]
                    to += self.unit

    cdef void filter_lines(self, const Job *job, pd_filter_pass filter, Py_ssize_t lines,
                           Py_ssize_t line_bytes) noexcept nogil:
        cdef const Phase *phases = &job.phases[0]
        # Output lines share rows if each starts one row after the last.
        cdef bint shares_rows = phases[0].taps == 1 and phases[1].taps > 0 and phases[1].stride == phases[1].dilation
        while lines:
            filter.outputs = min(lines, <Py_ssize_t> PD_PASS_OUTPUTS if shares_rows else 1)
            self.family.run_dense(&filter, <Py_ssize_t *> (job.workspace + self.shifts_at), phases[2].taps)
            filter.offset += filter.outputs * line_bytes
            filter.out += filter.outputs * filter.out_step
            lines -= filter.outputs
