# Arrays as one long row, in any order of their axes, so that a driver need not know how they lie or broadcast.

from pdkit._native.api cimport (
    PD_F32, PD_F64, element, pd_block, pd_epilogue, pd_kernels, pd_matrix, pd_tensor, pd_type,
)
from pdkit._native.entry cimport Argument


cdef struct Flat:
    # From fastest to slowest, the order is the tensor's width, channel, height, depth and image.
    pd_tensor tensor
    Py_ssize_t sizes[5]
    # Whether its memory is that very row, of reals.
    bint is_plain


cdef inline pd_type real_type(const pd_kernels *kernels) noexcept nogil:
    return PD_F64 if kernels.unit_size == sizeof(double) else PD_F32


cdef inline Flat flat_of(const pd_kernels *kernels, Argument array, folded) except *:
    """`folded` is from `fold_runs`."""
    cdef Flat flat
    cdef int axis
    flat.tensor = array.tensor(folded.axes)
    for axis in range(5):
        flat.sizes[axis] = folded.sizes[axis]
    flat.is_plain = flat.tensor.type == real_type(kernels) and flat.sizes[1] == 1
    flat.is_plain &= flat.sizes[4] == 1 or flat.tensor.stride[4] == kernels.unit_size
    return flat


cdef inline Py_ssize_t first_block(const Flat *flat, Py_ssize_t start, Py_ssize_t count,
                                   pd_block *block) noexcept nogil:
    """Place the largest block that a range begins with, and return its size."""
    cdef Py_ssize_t width = flat.sizes[4]
    cdef int[5] fastest_first = [4, 1, 3, 2, 0]
    cdef int axis
    for axis in fastest_first:
        block.at[axis] = start
        if start < flat.sizes[axis]:  # division is slow
            start = 0
        else:
            block.at[axis], start = start % flat.sizes[axis], start // flat.sizes[axis]
    block.planar, block.pixel_step = True, 1
    block.channels, block.pixels = 1, min(count, width - block.at[4])
    if block.pixels == width:
        block.channels = min(count // width, flat.sizes[1] - block.at[1])
    return block.channels * block.pixels


cdef inline void read_range(const pd_kernels *kernels, const Flat *flat, Py_ssize_t start, Py_ssize_t count,
                            char *reals) noexcept nogil:
    cdef const pd_tensor *tensor = &flat.tensor
    cdef Py_ssize_t size = kernels.unit_size, done = 0, taken
    cdef pd_block block
    cdef char *corner
    while done < count:
        taken = first_block(flat, start + done, count - done, &block)
        corner = element(tensor, block.at[0], block.at[1], block.at[2], block.at[3], block.at[4])
        kernels.copy(pd_matrix(reals + done * size, real_type(kernels), block.pixels * size, size),
                     pd_matrix(corner, tensor.type, tensor.stride[1], tensor.stride[4]),
                     block.channels, block.pixels, NULL)
        done += taken


cdef inline void finish_range(const pd_kernels *kernels, const Flat *flat, const pd_epilogue *epilogue,
                              Py_ssize_t start, Py_ssize_t count, const char *reals) noexcept nogil:
    """`flat` is the epilogue's result."""
    cdef Py_ssize_t size = kernels.unit_size, done = 0, taken
    cdef pd_block block
    while done < count:
        taken = first_block(flat, start + done, count - done, &block)
        block.sums, block.row_step = reals + done * size, block.pixels * size
        kernels.finish(epilogue, &block)
        done += taken
