"""The cycles that a contraction takes with each role in its lanes, as `counts.pyx` defines them."""

from libc.math cimport INFINITY, ceil, floor

from pdkit._native.table cimport Kernels
from pdkit.cpu.convolution.contraction._pairs cimport SHORTEST_RUN
from pdkit.cpu.convolution.contraction._terms cimport DEPTH, FIRST, GROUP, POSITION, SECOND, Axis, Role, Terms
from pdkit.cpu.engine._staging cimport greatest_common_divisor

# Scratch memory should stay small. So a copy of more elements than this is priced to be made only to avoid a cliff.
cdef double LARGE_COPY = 6e6, LARGE_COPY_CYCLES = 20


# What matters to the cost besides the terms.
cdef struct Setting:
    double sizes[4]  # by Role. The batch may not be the problem's own
    double lanes
    bint channels_last, is_converted, packs_weights

# The usual run along the run axis, and the share of the results that lie in one.
cdef struct Run:
    double length, share
    int moving
    bint is_dense, is_scattered


cdef inline double shares(double count, double size) noexcept:
    return ceil(count / size)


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
    """The kernel's cycles for these items of each side, at every position that has any pairs."""
    cdef double positions = 1, loads = 0, misses = 0, span, side_loads
    cdef double tiles = shares(items[0], 4) * shares(items[1], 4), depth = counts[<int> DEPTH]
    cdef int index
    for index in range(3):
        positions *= min(terms.axes[index].results, terms.axes[index].pairs)
    for index in range(2):
        side_loads = items[index] * shares(items[1 - index], 4)
        span = depth * terms.pairs / max(positions, 1) * loaded_bytes[index] * min(items[index], 4)
        loads += side_loads
        misses += side_loads * (1 if loaded_bytes[index] > 4 else 0.3) * span / (span + (48 << 10))  # of L1
    cdef double step = 0.6 * max(items[0] * items[1], loads, 6 * tiles) + 1.7 * misses
    return counts[0] * (depth * terms.pairs * step + positions * (40 * tiles + items[0] * items[1] * per_sum))


cdef double copying(double elements, double cycles) noexcept:
    return elements * (cycles if elements <= LARGE_COPY else LARGE_COPY_CYCLES)


cdef double reading(Terms terms, const Setting *setting, int side, int role) noexcept:
    """The cycles to read or stage a side."""
    cdef double *sizes = <double *> setting.sizes
    cdef int own = <int> FIRST + side
    cdef double positions = <double> terms.axes[0].sizes[side] * terms.axes[1].sizes[side] * terms.axes[2].sizes[side]
    cdef double rows = sizes[0] * sizes[own] * sizes[<int> DEPTH], elements = rows * positions, lanes = setting.lanes
    cdef bint is_weights = side == 1 and not terms.is_gradient
    if is_weights and not setting.packs_weights:
        return 0.28 * min(elements, rows * terms.pairs)
    if role != GROUP and role != DEPTH and role != own:
        return copying(elements, 1) if setting.is_converted else 0.2 * min(elements, rows * terms.pairs * lanes)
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
        return copying(padded if sizes[role] > 4 else elements, 1)
    return 0.17 * elements if padded == elements and not setting.is_converted else copying(padded, 0.56)


cdef double cycles_with(Terms terms, const Setting *setting, const Run *run, int role) noexcept:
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
    cdef double per_sum = 14 if role == DEPTH else 0
    if (role == GROUP and sizes[2] > 1) or (role == FIRST and not first_is_line):
        per_sum = 1.8 * min(sizes[role], lanes)
    cdef double cycles = summing(terms, counts, items, loaded_bytes, per_sum), own = items[run.moving]
    cdef double summed = <double> terms.axes[0].sizes[1] * terms.axes[1].sizes[1] * terms.axes[2].sizes[1]
    # The gradient of the bias waits for each addition.
    cdef double bias = 3 * terms.is_gradient * counts[0] * shares(items[1], 4) * counts[3] * summed
    cdef bint fills_lanes = role == POSITION and run.is_dense and run.length >= lanes
    if fills_lanes or (run.length >= SHORTEST_RUN and own < SHORTEST_RUN):
        items[run.moving] = shares(run.length, lanes) if fills_lanes else run.length
        if fills_lanes:
            loaded_bytes[run.moving], per_sum = 4 * lanes, 1.6 * lanes * run.is_scattered
        cycles += run.share * (own / run.length * summing(terms, counts, items, loaded_bytes, per_sum) - cycles)

    cdef double line = firsts if first_is_line else positions, calls = firsts * positions / line
    cdef bint pixels_are_dense = (positions == 1 and (terms.is_gradient or channels == 1) if first_is_line
                                  else terms.is_gradient or not setting.channels_last or channels == 1)
    cycles += 19 * calls * (channels * shares(line, lanes) if is_planar else line * shares(channels, lanes))
    if is_planar != pixels_are_dense or (first_is_line and positions > 1 and not setting.channels_last):
        cycles += 0.5 * calls * min(shares(line, lanes) * shares(channels, lanes) * lanes * lanes, 4 * line * channels)
    for side in range(3):
        cycles += 8 * terms.axes[side].results  # to list its pairs
    return cycles + bias + reading(terms, setting, 0, role) + reading(terms, setting, 1, role)


def cycles_by_role(Terms terms not None, Kernels reals not None, counts, double batch):
    """A list with the cost of each `Role`, for a batch of this many images."""
    cdef Setting setting
    cdef int role
    for role in range(4):
        setting.sizes[role] = terms.sizes[role]
    setting.sizes[<int> (DEPTH if terms.is_gradient else FIRST)] = batch
    setting.lanes, setting.channels_last = reals.lanes, counts.channels_last
    setting.is_converted = counts.source_type.itemsize != reals.unit_size
    setting.packs_weights = counts.packs_weights
    cdef Run run = usual_run(terms, &setting)
    return [cycles_with(terms, &setting, &run, role) if role == POSITION or setting.sizes[role] > 1 else INFINITY
            for role in range(5)]
