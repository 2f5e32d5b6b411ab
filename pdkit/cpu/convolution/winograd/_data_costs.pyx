"""What each scheme costs, forward or in backward data. It is compiled because every new size asks about dozens."""

from libc.math cimport ceil

from pdkit._native import table
from pdkit.cpu.convolution import direct
from pdkit.cpu.engine import blocking

# Tiles in a job: enough to repay fetching the weights, and otherwise as many as keep their transforms in L2.
FEWEST_TILES, MOST_TILES = 24, 32
# To fetch a byte from the last cache, and from memory. Products hide most of either, if they take longer.
cdef double CACHE_CYCLES = 0.1, MEMORY_CYCLES = 0.22, UNHIDDEN = 0.15


# All but `groups` and `other_cycles` are for one group.
cdef struct Problem:
    double outputs[3]  # of one phase
    double copies, groups, taps, depth, in_vectors, out_vectors, panels, vector_bytes, product_cycles, other_cycles
    bint packs_weights


cdef double cycles_of(const Problem *p, scheme) except -1:
    cdef double[3] tile = scheme.outputs
    cdef double inputs = scheme.inputs, positions = scheme.positions, kinds = scheme.kinds, pieces = inputs / positions
    cdef double products = scheme.products, passes = scheme.passes, planes = scheme.planes
    cdef double lines = ceil(p.outputs[0] / tile[0]) * ceil(p.outputs[1] / tile[1])
    cdef double tiles = lines * ceil(p.outputs[2] / tile[2]), jobs = ceil(tiles / <double> MOST_TILES)
    cdef double weights = planes * p.depth * p.out_vectors, copies = p.copies * p.groups / kinds
    cdef double waiting = max(8 / (max(min(tiles, 8), 1) * min(p.out_vectors, 4)), 1)  # as in the direct algorithm

    cdef double per_tile = products * (p.product_cycles * p.depth * p.out_vectors * waiting + 1.6 * p.panels)
    per_tile += passes * (2.6 * inputs * p.in_vectors + 1.5 * positions * p.out_vectors)
    per_tile += 4.3 * pieces * kinds * tile[0] * tile[1] * tile[2] * p.in_vectors
    cdef double per_line = kinds * (150 * pieces * ceil(p.in_vectors / 4) + 30 * p.panels)
    cdef double per_job = 67 * positions * p.panels + 0.5 * weights
    cdef double computing = copies * (tiles * per_tile + lines * per_line + jobs * per_job) + p.other_cycles

    # What L2 cannot hold is fetched again: the weights by each job, and the inputs for each panel.
    cdef double cached = 3 * <double> blocking.CACHED_BYTES * kinds / p.vector_bytes
    cdef double again = weights * max(copies * jobs - p.groups, 0) * (weights > cached)
    if (inputs * p.in_vectors + positions * 4) * min(tiles, <double> FEWEST_TILES) > 0.75 * cached:
        computing += copies * tiles * inputs * p.in_vectors * p.panels * p.vector_bytes * CACHE_CYCLES / 2
    # In a network, even packed weights come from memory.
    cdef double fetching = p.vector_bytes * (again * CACHE_CYCLES + p.groups * weights * MEMORY_CYCLES)
    cdef double packed = p.packs_weights * p.groups * (weights + p.taps * p.depth * p.out_vectors)
    return max(computing, fetching) + UNHIDDEN * min(computing, fetching) + 0.2 * packed * p.vector_bytes


def data_cycles(counts, sweep, schemes, kernels, outputs):
    """A list with the cost of each scheme, for a phase of so many outputs along each axis."""
    cdef Problem p
    p.outputs, p.copies, p.groups = outputs, counts.batch * sweep.phase_count, counts.groups
    p.taps, p.depth, p.packs_weights = sweep.taps, ceil(counts.inputs / kernels.per_unit), counts.packs_weights
    p.in_vectors, p.out_vectors = counts.vectors(p.depth), counts.vectors(counts.outputs)
    p.panels, p.vector_bytes = ceil(p.out_vectors / kernels.max_vectors), kernels.lanes * kernels.unit_size
    # Without a dot product of bytes, one of words takes two instructions.
    p.product_cycles = 0.78 if counts.is_integer and table.kernels("bytes") is None else 0.57
    per_pixel = 8 * p.out_vectors + direct.PART_VECTOR_CYCLES * (sweep.out_channels % kernels.lanes > 0)
    p.other_cycles = counts.pixels * p.groups * per_pixel + 1.6 * counts.transposing_cycles(p.groups * p.out_vectors)
    p.other_cycles += 30_000
    return [cycles_of(&p, scheme) for scheme in schemes]
