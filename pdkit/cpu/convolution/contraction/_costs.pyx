"""What a contraction should put in its lanes, and whether it then beats the other drivers. See `_estimate.pxd`."""

from libc.math cimport INFINITY, floor

from pdkit._native.table cimport Kernels
from pdkit.cpu.convolution.contraction._estimate cimport Setting, setting_of, shares
from pdkit.cpu.convolution.contraction._other_costs cimport time_of_others
from pdkit.cpu.convolution.contraction._pairs cimport SHORTEST_RUN
from pdkit.cpu.convolution.contraction._terms cimport DEPTH, FIRST, GROUP, POSITION, SECOND, Axis, Role, Terms
from pdkit.cpu.engine._staging cimport greatest_common_divisor

# The estimates are rough, so the contraction must promise to take less than this share of the others' time.
cdef double MARGIN = 0.85
# What a call of the contraction takes beyond theirs.
cdef double CALL = 3700
# A problem that the others run in under this many nanoseconds for each vector of products is not looked into.
cdef double NEAR_PEAK = 0.45
# The others' scratch memory stays small. So a copy of more elements than this is priced to be taken only off a cliff.
cdef double LARGE_COPY = 6e6, LARGE_COPY_PRICE = 10
# With "direct", an image must have the same bits in any batch. So the order of sums is chosen for a batch of this.
cdef double TYPICAL_BATCH = 16


# The usual run along the run axis, and the share of the results that lie in one.
cdef struct Run:
    double length, share
    int moving
    bint is_dense, is_scattered


cdef Run usual_run(Terms terms, const Setting *setting) noexcept:
    cdef const Axis *axis = &terms.axes[terms.run_axis]
    cdef double data = axis.sizes[0], kernel = axis.sizes[1], stride = axis.stride, count = 1, common
    cdef double overhang = (kernel - 1) * axis.dilation + 1 - data
    cdef Run run
    cdef int later
    run.moving = kernel > data * stride if axis.transposed else overhang > 0
    if not axis.transposed:
        run.length = floor(abs(overhang) / stride) + 1
    elif run.moving:
        run.length = kernel - (data - 1) * stride
    else:
        common = greatest_common_divisor(axis.stride, axis.dilation)
        overhang = (shares(kernel * common, stride) - 1) * axis.dilation / common  # of one phase's taps
        run.length = min(data - overhang, shares(axis.results, stride))
        count = min(stride / common, kernel)
    run.length = max(min(run.length, axis.results), 0) * (not run.moving or axis.dilation == 1)
    run.share = min(run.length * count / max(min(axis.results, axis.pairs), 1), 1)

    cdef int channel_role = (SECOND if run.moving else FIRST) if terms.is_gradient else DEPTH
    cdef bint is_data = terms.is_gradient or not run.moving
    run.is_dense = axis.transposed or stride == 1
    run.is_dense &= not (is_data and setting.channels_last) or setting.sizes[0] * setting.sizes[channel_role] == 1
    run.is_scattered = stride > 1 and not run.moving if axis.transposed else run.moving
    for later in range(terms.run_axis + 1, 3):
        run.is_dense &= terms.axes[later].sizes[run.moving] == 1
        run.is_scattered |= terms.axes[later].results > 1
    return run


cdef double summing(Terms terms, const double *counts, const double *items, const double *loaded_bytes,
                    double per_sum) noexcept:
    """The kernel's time for these items of each side, at every position that has any pairs."""
    cdef double positions = 1, loads = 0, misses = 0, span, side_loads
    cdef double tiles = shares(items[0], 4) * shares(items[1], 4), depth = counts[<int> DEPTH]
    cdef int index
    for index in range(3):
        positions *= min(terms.axes[index].results, terms.axes[index].pairs)
    for index in range(2):
        side_loads = items[index] * shares(items[1 - index], 4)
        span = depth * terms.pairs / max(positions, 1) * loaded_bytes[index] * min(items[index], 4)
        loads += side_loads
        misses += side_loads * (1 if loaded_bytes[index] > 4 else 0.25) * span / (span + (32 << 10))  # of L1
    cdef double step = 0.25 * max(items[0] * items[1], loads, 8 * tiles) + 0.94 * misses
    return counts[0] * (depth * terms.pairs * step + positions * (17 * tiles + items[0] * items[1] * per_sum))


cdef double copying(double elements, double nanoseconds) noexcept:
    return elements * (nanoseconds if elements <= LARGE_COPY else LARGE_COPY_PRICE)


cdef double reading(Terms terms, const Setting *setting, int side, int role) noexcept:
    """The time to read or stage a side."""
    cdef double *sizes = <double *> setting.sizes
    cdef int own = <int> FIRST + side
    cdef double positions = <double> terms.axes[0].sizes[side] * terms.axes[1].sizes[side] * terms.axes[2].sizes[side]
    cdef double rows = sizes[0] * sizes[own] * sizes[<int> DEPTH], elements = rows * positions, lanes = setting.lanes
    cdef bint is_weights = side == 1 and not terms.is_gradient
    if is_weights and not setting.packs_weights:
        return 0.14 * min(elements, rows * terms.pairs)
    if role != GROUP and role != DEPTH and role != own:
        return copying(elements, 0.5) if setting.is_converted else 0.14 * min(elements, rows * terms.pairs * lanes)
    # The role that is innermost in memory: the last of those that have more than one index.
    cdef int outer = SECOND if is_weights and not terms.axes[0].transposed else DEPTH if side else FIRST
    outer = DEPTH if terms.is_gradient else outer
    cdef int inner = own + <int> DEPTH - outer, innermost = inner
    if sizes[inner] == 1:
        innermost = outer if is_weights and sizes[outer] > 1 else GROUP
    if positions > 1 and (is_weights or not setting.channels_last):
        innermost = POSITION
    cdef double padded = elements / sizes[role] * shares(sizes[role], lanes) * lanes
    if innermost != role:
        return copying(padded if sizes[role] > 4 else elements, 0.57)
    return 0.14 * elements if padded == elements and not setting.is_converted else copying(padded, 0.28)


cdef double time_with(Terms terms, const Setting *setting, const Run *run, int role) noexcept:
    cdef double *sizes = <double *> setting.sizes
    cdef double lanes = setting.lanes, firsts = sizes[1], channels = sizes[0] * sizes[2], positions = terms.positions
    cdef double[4] counts = [sizes[0], sizes[1], sizes[2], sizes[3]]
    if role != POSITION:
        counts[role] = shares(sizes[role], lanes)
    cdef double[2] items = [counts[1], counts[2]]
    cdef double[2] loaded_bytes = [4, 4]
    cdef int side
    for side in range(2):
        if role == GROUP or role == DEPTH or role == <int> FIRST + side:
            loaded_bytes[side] *= lanes

    cdef bint first_is_line = terms.first_is_line(firsts)
    cdef bint is_planar = terms.has_planar_sums(<Role> role, firsts, lanes, setting.channels_last)
    cdef double per_sum = 6.9 if role == DEPTH else 0
    if (role == GROUP and sizes[2] > 1) or (role == FIRST and not first_is_line):
        per_sum = min(sizes[role], lanes)
    cdef double time = summing(terms, counts, items, loaded_bytes, per_sum), own = items[run.moving]
    cdef bint fills_lanes = role == POSITION and run.is_dense and run.length >= lanes
    if fills_lanes or (run.length >= SHORTEST_RUN and own < SHORTEST_RUN):
        items[run.moving] = shares(run.length, lanes) if fills_lanes else run.length
        if fills_lanes:
            loaded_bytes[run.moving], per_sum = 4 * lanes, lanes * run.is_scattered
        time += run.share * (own / run.length * summing(terms, counts, items, loaded_bytes, per_sum) - time)

    cdef double line = firsts if first_is_line else positions, calls = firsts * positions / line
    cdef bint pixels_are_dense = (positions == 1 and (terms.is_gradient or channels == 1) if first_is_line
                                  else terms.is_gradient or not setting.channels_last or channels == 1)
    time += 11 * calls * (channels * shares(line, lanes) if is_planar else line * shares(channels, lanes))
    if is_planar != pixels_are_dense or (first_is_line and positions > 1 and not setting.channels_last):
        time += 0.34 * calls * min(shares(line, lanes) * shares(channels, lanes) * lanes * lanes, 4 * line * channels)
    for side in range(3):
        time += 4.0 * terms.axes[side].results  # to list its pairs
    return time + reading(terms, setting, 0, role) + reading(terms, setting, 1, role)


cdef (int, double) cheapest(Terms terms, const Setting *setting, bint may_add_lanes) noexcept:
    cdef Run run = usual_run(terms, setting)
    cdef int role, best = POSITION
    cdef double time, least = time_with(terms, setting, &run, POSITION)
    for role in range(4 if may_add_lanes else 3):
        time = time_with(terms, setting, &run, role) if setting.sizes[role] > 1 else INFINITY
        if time < least:
            best, least = role, time
    return best, least


def cheapest_lanes(problem, Terms terms not None, Kernels reals not None):
    """The role to put in the lanes, and the nanoseconds that it takes. None if the other drivers take less."""
    source = problem.src if terms.is_gradient else problem.source
    if source.size == 0 or terms.positions == 0:
        return None
    cdef Setting setting = setting_of(terms, reals.lanes, source.channels_last)
    cdef bint keeps_bits = not terms.is_gradient and problem.algorithm == "direct"
    cdef double itemsize = source.dtype.itemsize, products = terms.pairs
    setting.is_integer, setting.is_converted = itemsize == 1, itemsize != reals.unit_size
    setting.packs_weights = not (terms.is_gradient or keeps_bits or problem.reuses_weights)
    if keeps_bits:
        setting.sizes[<int> FIRST] = TYPICAL_BATCH

    cdef int index
    cdef Setting others = setting
    others.lanes *= 1 + setting.is_integer  # their sums are half as wide
    cdef double limit = MARGIN * time_of_others(terms, &others) - CALL * (not keeps_bits)
    for index in range(4):
        products *= setting.sizes[index]
    if limit < MARGIN * NEAR_PEAK * products / setting.lanes:
        return None
    role, time = cheapest(terms, &setting, True)
    if time >= limit:
        return None
    if keeps_bits:  # the other roles all sum in one order
        setting.sizes[<int> FIRST] = terms.sizes[<int> FIRST]
        time *= setting.sizes[<int> FIRST] / TYPICAL_BATCH
        if role != DEPTH:
            role, time = cheapest(terms, &setting, False)
    return role, time
