from pdkit._native.api cimport pd_kernels, pd_matrix, pd_tensor, pd_type
from pdkit.cpu.engine._staging cimport Phase, Source


cdef struct Call:
    void *driver
    Source src, diff
    pd_matrix weights, bias
    char *workspaces
    char *partial_sums
    Py_ssize_t round
    bint *is_unsafe  # a driver sets this to have its fallback do the work again

cdef struct Block:
    Py_ssize_t channel, channels  # output channels
    Py_ssize_t input, inputs  # input channels within a group
    char *sums
    char *workspace

cdef struct Box:
    Py_ssize_t image
    Py_ssize_t low[3]
    Py_ssize_t counts[3]


cdef class GradientDriver:
    cdef const pd_kernels *kernels
    cdef Source src, diff
    cdef Phase phases[3]
    cdef Py_ssize_t box[3]
    cdef Py_ssize_t boxes[3]
    cdef pd_type real
    cdef tuple axes
    cdef dict descs
    cdef Py_ssize_t src_steps[3]
    cdef object workspace_region, sums_region
    cdef Py_ssize_t images, groups, in_channels, out_channels, taps, unit, lanes, box_count, box_pixels
    # Blocks never straddle a multiple of `span` output channels.
    cdef Py_ssize_t span, block_channels, block_inputs, channel_blocks, input_blocks, blocks
    cdef Py_ssize_t vectors, row_bytes, panel_bytes, block_bytes, splits, rounds
    # A split with more boxes than this sums so many at a time.
    cdef Py_ssize_t boxes_at_a_time
    cdef Py_ssize_t workspace_bytes, own_sums_at, src_at, diff_at
    cdef int workers
    cdef double one  # as a real

    cdef Py_ssize_t reserve(self, nbytes) except -1
    cdef Block find_block(self, const Call *call, Py_ssize_t index) noexcept nogil
    cdef void sum_split(self, const Call *call, Py_ssize_t job, int worker, Py_ssize_t previous) noexcept nogil
    cdef void add_boxes(self, const Call *call, const Block *block, Py_ssize_t first, Py_ssize_t end) noexcept nogil
    cdef void add_blocks(self, char *sums, const char *blocks, Py_ssize_t count, bint accumulate) noexcept nogil
    cdef void add_splits(self, const Call *call, Py_ssize_t index, int worker) noexcept nogil
    cdef void add_rows(self, char *sums, const char *rows, Py_ssize_t vectors, Py_ssize_t count, Py_ssize_t step,
                       Py_ssize_t repeats, bint accumulate) noexcept nogil
    cdef void write(self, const Call *call, const Block *block) noexcept nogil
    cdef void write_taps(self, const Call *call, const Block *block, pd_matrix to, char *sums,
                         Py_ssize_t channels) noexcept nogil
    cdef bint is_readable(self, const Source *source) noexcept nogil
    cdef pd_tensor diff_in_place(self, const Call *call, const Box *box, Py_ssize_t channel) noexcept nogil
    cdef pd_tensor stage_diff(self, const Call *call, const Block *block, const Box *box, Py_ssize_t channel,
                              Py_ssize_t channels, Py_ssize_t channel_step, Py_ssize_t pixel_step) noexcept nogil
    cdef void add_box(self, const Call *call, const Block *block, const Box *box) noexcept nogil
