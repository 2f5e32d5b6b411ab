"""The epilogue over a whole array of sums, which is what ``ctx.finish`` does."""

cimport cython
from libc.string cimport memcpy

from pdkit._native.api cimport ceil_div, element, pd_block, pd_epilogue, pd_kernels, pd_tensor, round_up
from pdkit._native.entry cimport MAX_ARGUMENTS, Argument, Entry
from pdkit._native.epilogue cimport BoundEpilogue
from pdkit._native.parallel cimport run_jobs
from pdkit._native.table cimport Kernels

import itertools

cdef enum:
    # About 20 microseconds of work, which is worth a thread.
    JOB_ELEMENTS = 1 << 16


cdef struct Call:
    const pd_kernels *kernels
    pd_tensor sums
    bint planar
    Py_ssize_t images, channels, depth, height, width
    Py_ssize_t job_pixels, jobs_per_line
    pd_epilogue epilogue


cdef void finish_pixels(void *context, Py_ssize_t job, int worker, Py_ssize_t previous) noexcept nogil:
    cdef Call *call = <Call *> context
    cdef Py_ssize_t line = job // call.jobs_per_line, w = job % call.jobs_per_line * call.job_pixels
    cdef Py_ssize_t image = line // call.height // call.depth, d = line // call.height % call.depth
    cdef Py_ssize_t h = line % call.height
    cdef pd_block block
    block.at[:] = [image, 0, d, h, w]
    block.sums = element(&call.sums, image, 0, d, h, w)
    block.planar, block.row_step = call.planar, call.sums.stride[1 if call.planar else 4]
    block.channels, block.pixels, block.pixel_step = call.channels, min(call.job_pixels, call.width - w), 1
    call.kernels.finish(&call.epilogue, &block)


@cython.final
@cython.auto_pickle(False)
cdef class Finishing(Entry):
    """Sums are contiguous along the channels or the width. `outer` has the (axis, size) of any axes beyond five."""

    cdef Call template
    cdef BoundEpilogue epilogue
    cdef Argument sums
    cdef list outer

    def __init__(self, Kernels kernels not None, BoundEpilogue epilogue not None, Argument sums not None, tuple axes,
                 tuple sizes, list outer):
        cdef Call *call = &self.template
        self.epilogue, self.sums, self.outer = epilogue, sums, outer
        call.kernels, call.sums = kernels.reals, sums.tensor(axes)
        call.images, call.channels, call.depth, call.height, call.width = sizes
        call.planar = call.sums.stride[4] == kernels.unit_size
        call.job_pixels = round_up(max(JOB_ELEMENTS // max(call.channels, 1), 1), 64)
        call.jobs_per_line = ceil_div(call.width, call.job_pixels)

    cdef int run(self, char **addresses, char *scratch) except -1:
        cdef char *moved[MAX_ARGUMENTS]
        cdef Argument tensor
        if not self.outer:
            return self.run_once(addresses)
        for position in itertools.product(*[range(size) for _, size in self.outer]):
            memcpy(moved, addresses, sizeof(moved))
            for tensor in [self.sums, *self.epilogue.tensors]:
                for index, (axis, _) in zip(position, self.outer):
                    if tensor.shape[axis] > 1:
                        moved[tensor.slot] += <Py_ssize_t> (index * tensor.strides[axis])
            self.run_once(moved)
        return 0

    cdef int run_once(self, char **addresses) except -1:
        cdef Call call = self.template
        cdef Py_ssize_t lines = call.images * call.depth * call.height
        cdef Py_ssize_t workers = min(lines * call.width * call.channels // JOB_ELEMENTS + 1, 1 << 16)
        call.sums.data = addresses[self.sums.slot]
        self.epilogue.load(&call.epilogue, addresses)
        return run_jobs(finish_pixels, &call, lines * call.jobs_per_line if call.channels else 0, workers)
