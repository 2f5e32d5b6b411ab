from pdkit._native.api cimport pd_epilogue, pd_type
from pdkit.cpu.convolution.winograd._filters cimport Filter, pd_winograd
from pdkit.cpu.engine._staging cimport Phase, Source


# A box of one phase's outputs, cut into tiles, with the memory to transform them. Tiles are numbered line by line, and
# each is a row of the planes.
cdef struct Tiles:
    const pd_winograd *family
    const Filter *filters[3]
    const Phase *phases
    Py_ssize_t low[3]
    Py_ssize_t outputs[3]
    Py_ssize_t counts[3]
    Py_ssize_t rows, positions
    Py_ssize_t lanes, vector_bytes
    # Whether the source is the gradient of the outputs, of which a tile reads only its own.
    bint is_gradient

    # The channels of one group of one image, which passes may read where they lie if the source `is_plain`.
    const Source *source
    bint is_plain
    pd_type type
    Py_ssize_t image, channel, channels

    # Passes take a run of tiles and a few vectors of channels at a time, so that their three buffers stay in L1.
    Py_ssize_t input_run, output_run, input_vectors
    char *buffers[3]
    # The transformed source: [piece][position][row][channel].
    char *inputs
    Py_ssize_t row_bytes, plane_bytes

# Tiles that follow each other along the width, from the tile at `first`, which is row number `row`.
cdef struct Run:
    Py_ssize_t first[3]
    Py_ssize_t tiles, row

# Some vectors of one strand's pixels under a run. Those before `low` and from `high` on are padding, which is in memory
# only if the view `has_zeros`.
cdef struct View:
    const char *data
    bint has_zeros
    Py_ssize_t vectors
    Py_ssize_t steps[3]
    Py_ssize_t counts[3]
    Py_ssize_t low[3]
    Py_ssize_t high[3]

# Where a box's outputs go, and through which epilogue if any. Integer sums may be added to what is there.
cdef struct Target:
    char *data
    Py_ssize_t steps[3]
    const pd_epilogue *epilogue
    Py_ssize_t channel
    bint adds

cdef void cut_into_tiles(Tiles *tiles, char *inputs, char *buffers, Py_ssize_t buffer_bytes) noexcept nogil
cdef bint next_run(const Tiles *tiles, Run *run, Py_ssize_t longest) noexcept nogil
cdef View view_of(const Tiles *tiles, const Run *run, const Py_ssize_t *strand, Py_ssize_t channel) noexcept nogil
cdef double transform_inputs(const Tiles *tiles, const Run *run, const Py_ssize_t *strand, Py_ssize_t channel,
                             const View *view) noexcept nogil
cdef void transform_box(const Tiles *tiles) noexcept nogil
cdef void transform_outputs(const Tiles *tiles, const char *products, Py_ssize_t plane_bytes, Py_ssize_t vectors,
                            const Target *target) noexcept nogil


cdef inline bint first_strand(const Tiles *tiles, Py_ssize_t *strand, Py_ssize_t *strands) noexcept nogil:
    """Prepare to count through the strands. False if there are none, in a phase that meets no tap."""
    cdef int axis
    for axis in range(3):
        strand[axis], strands[axis] = 0, tiles.filters[axis].strands
    return min(strands[0], strands[1], strands[2]) > 0


cdef inline Py_ssize_t outputs_of(const Tiles *tiles, const Run *run, int axis) noexcept nogil:
    """Those of a run's outputs that lie in the box."""
    cdef Py_ssize_t size = tiles.filters[axis].outputs
    return min(size * (run.tiles if axis == 2 else 1), tiles.outputs[axis] - run.first[axis] * size)
