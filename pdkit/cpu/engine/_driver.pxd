from libc.string cimport memset

from pdkit._native.api cimport pd_block, pd_channels, pd_epilogue, pd_kernels, pd_tensor, pd_type
from pdkit._native.entry cimport Booking, Entry, tensor_of
from pdkit._native.epilogue cimport BoundEpilogue
from pdkit.cpu.engine._staging cimport Patch, Phase, Source


# One call's addresses.
cdef struct Call:
    void *driver
    Source source
    char *weights
    char *workspaces
    bint stages_source
    pd_channels zero_points
    int padding_byte  # what padding holds in a kernel's view of the source
    pd_epilogue epilogue

# A box of one phase's outputs, for a range of `parts`: the driver's panels, channels or groups.
cdef struct Job:
    Py_ssize_t image
    Phase phases[3]
    Py_ssize_t low[3]
    Py_ssize_t counts[3]
    Py_ssize_t first_part, end_part
    char *workspace
    bint same_box  # the workspace was last used for this same box


cdef class Driver:
    cdef const pd_kernels *kernels
    cdef object problem_source, source_name, epilogue, pre_ops
    cdef Source source
    cdef tuple axes
    cdef Py_ssize_t source_steps[3]
    cdef object region
    cdef Phase *phases[3]
    cdef Py_ssize_t phase_counts[3]
    cdef Py_ssize_t kernel[3]
    cdef Py_ssize_t box[3]
    cdef Py_ssize_t boxes[3]
    cdef Py_ssize_t batch, groups, in_channels, out_channels, taps, unit, lanes
    cdef Py_ssize_t parts, parts_per_job, jobs_per_place, places
    cdef bint parts_outermost, linear, stores_itself, planar_result, has_plain_floats
    # Whether a tensor is too large to be in cache already, so that prefetching it repays the instructions.
    cdef bint streams_source, streams_result
    cdef int workers, source_shift
    cdef pd_type staged_type
    cdef bint stages_source  # or else kernels read it where it lies
    # The bytes between a staged window's pixels, and where the window is in a workspace.
    cdef Py_ssize_t staged_pitch, staged_at
    # With a kernel line merged into one tap: how many columns it covers. The window then includes its padding.
    cdef Py_ssize_t merged_columns
    cdef Py_ssize_t padding_at, padding_bytes, workspace_bytes
    cdef readonly Py_ssize_t weights_bytes

    cdef Py_ssize_t reserve(self, nbytes) except -1
    cdef int reserve_window(self, Py_ssize_t pitch) except -1
    cdef int reserve_padding(self, Py_ssize_t nbytes) except -1
    cdef Patch largest_patch(self) noexcept
    cdef bint find_job(self, Job *job, Py_ssize_t number, Py_ssize_t previous) noexcept nogil
    cdef pd_tensor window(self, const Call *call, const Job *job, Py_ssize_t channel,
                          Py_ssize_t channels) noexcept nogil
    cdef char *result_at(self, const Call *call, const Job *job, Py_ssize_t channel, Py_ssize_t d, Py_ssize_t h,
                         Py_ssize_t w) noexcept nogil
    cdef void deliver(self, const Call *call, const Job *job, pd_block block, Py_ssize_t first_pixel,
                      bint finished) noexcept nogil
    cdef void deliver_planes(self, const Call *call, const Job *job, pd_block block,
                             Py_ssize_t line_step) noexcept nogil
    cdef void start(self, const Call *call, char *workspace) noexcept nogil
    cdef void compute(self, const Call *call, const Job *job) noexcept nogil


cdef class DriverEntry(Entry):
    cdef Driver driver
    cdef Source source
    cdef int source_slot
    cdef bint stages_source
    cdef Booking workspaces
    cdef char *weights
    cdef pd_channels zero_points
    cdef int padding_byte
    cdef BoundEpilogue epilogue, pre_ops
    # The arrays that the pointers above lead into.
    cdef list kept

    cdef int bind_zero_points(self, zero_points) except -1
    cdef void load(self, Call *call, char **addresses, char *scratch) noexcept


cdef inline bint adds_on_registers(Driver driver, const Call *call) noexcept nogil:
    """Whether a kernel can add the call's residual as it stores."""
    return call.epilogue.is_residual and driver.has_plain_floats and not driver.planar_result


cdef inline pd_tensor tensor_along(desc, tuple axes) except *:
    """The type and strides of a description, along a sweep's axes."""
    cdef pd_tensor tensor = tensor_of(desc)
    cdef tuple strides = desc.strides
    cdef int index
    for index in range(2, 5):
        tensor.stride[index] = 0 if axes[index] is None else strides[axes[index]]
    return tensor


cdef inline Phase phase_of(tuple fields) except *:
    cdef Phase phase
    (phase.count, phase.stride, phase.taps, phase.origin, phase.dilation, phase.first_tap, phase.tap_step,
     phase.dst_origin, phase.dst_step) = fields
    return phase


cdef inline Py_ssize_t source_position(const Job *job, int axis, Py_ssize_t output, Py_ssize_t tap) noexcept nogil:
    """Where a tap of the box's output number `output` reads."""
    cdef const Phase *phase = &job.phases[axis]
    return phase.origin + (job.low[axis] + output) * phase.stride + tap * phase.dilation


cdef inline Py_ssize_t weights_tap(const Job *job, const Py_ssize_t *kernel, Py_ssize_t d, Py_ssize_t h,
                                   Py_ssize_t w) noexcept nogil:
    """A tap's place among the weights' taps."""
    cdef const Phase *phases = &job.phases[0]
    d, h = phases[0].first_tap + d * phases[0].tap_step, phases[1].first_tap + h * phases[1].tap_step
    return (d * kernel[1] + h) * kernel[2] + phases[2].first_tap + w * phases[2].tap_step


cdef inline pd_block block_of(char *sums, Py_ssize_t row_step, Py_ssize_t channel, Py_ssize_t channels,
                              Py_ssize_t pixels) noexcept nogil:
    cdef pd_block block
    memset(&block, 0, sizeof(block))
    block.sums = sums
    block.row_step, block.at[1], block.channels, block.pixels = row_step, channel, channels, pixels
    return block
