# One chunk of steps. Its buffers have a row for each sample and step, with the steps of a sample side by side.
#
# Threads share the work in one of two ways. Each takes a group of samples, and never waits. Or each takes a *part* of
# the hidden units, whose weights then stay in its core's cache, and waits for the other parts after every step.

from libc.string cimport memcpy

from pdkit._native.api cimport PD_MAX_ROWS, ceil_div, pd_kernels, pd_matrix, pd_tap, pd_tile
from pdkit.cpu.engine._tiling cimport LONGEST_PREFETCH_STEP, Cut, move_to_shorter_tiles, run_tile, taller_tiles
from pdkit.cpu.matmul._panels cimport PD_FEW_ROWS, pd_matmul_kernels, pd_panel, pd_rows


cdef extern from "kernels/families/recurrent.h" nogil:
    ctypedef struct pd_gates:
        pd_matrix from_input, from_state, previous, hidden, memory, codes
        const char *scales
        const char *bias
        Py_ssize_t rows, first, end
        float multiplier, shift

    ctypedef void (*pd_gates_kernel)(const pd_gates *) noexcept nogil

    ctypedef struct pd_recurrent_kernels:
        pd_gates_kernel lstm, gru

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from * nogil:
    const int __ATOMIC_ACQUIRE, __ATOMIC_RELEASE
    Py_ssize_t __atomic_load_n(Py_ssize_t *value, int order)
    void __atomic_store_n(Py_ssize_t *value, Py_ssize_t new, int order)
    bint __sync_bool_compare_and_swap(Py_ssize_t *value, Py_ssize_t old, Py_ssize_t new)

cdef enum:
    MAX_PARTS = 64
    WIDEST_ROW_DOUBLES = 32
    # Looks at another part's progress, some tens of microseconds' worth, before giving the core away between looks.
    PATIENCE = 1 << 15

# Twice the steps that a part has done, plus 1 while a thread is at work on it.
cdef struct Progress:
    Py_ssize_t count
    char own_cache_lines[120]

# Packed by `Panels`. A row of them has `depth` units.
cdef struct Weights:
    const char *data
    Py_ssize_t depth, panel_bytes
    bint has_totals
    const pd_matmul_kernels *streaming  # if there are only ever a few rows, of reals

cdef struct Chunk:
    const pd_kernels *tiles
    pd_gates_kernel gates_kernel
    pd_gates constants
    Weights input_weights, state_weights
    int zero_point
    Py_ssize_t gates, blocks, samples, steps, parts, group_samples
    # `hidden` and `states` have a slot for the state before each step, and one more. A matrix is a sample's first slot,
    # and its column_step leads to the next. `states` are what the tile product reads: the same reals, or their codes.
    pd_matrix inputs, from_input, from_state, hidden, states, memory
    Progress progress[MAX_PARTS]


cdef inline pd_matrix at(pd_matrix slots, Py_ssize_t sample, Py_ssize_t slot) noexcept nogil:
    slots.data += sample * slots.row_step + slot * slots.column_step
    return slots


cdef inline void stream_panel(const Weights *weights, char *sums, Py_ssize_t sums_step, pd_matrix a, Py_ssize_t rows,
                              const char *values, Py_ssize_t row_bytes) noexcept nogil:
    """A tile of so few rows has too few sums to keep the multipliers busy, and no time to prefetch."""
    cdef double[PD_FEW_ROWS * WIDEST_ROW_DOUBLES] dense
    cdef pd_panel panel = pd_panel(values, a.type, row_bytes, 0, weights.depth, 0, NULL, NULL, 0, 0)
    cdef Py_ssize_t row
    weights.streaming.stream(<char *> dense, False, pd_rows(a.data, a.row_step, rows), &panel)
    for row in range(rows):
        memcpy(sums + row * sums_step, <char *> dense + row * row_bytes, row_bytes)


cdef inline void multiply(const Chunk *chunk, pd_matrix sums, pd_matrix a, Py_ssize_t rows, const Weights *weights,
                          Py_ssize_t first, Py_ssize_t end, bint backwards) noexcept nogil:
    """The vectors of sums from `first` to `end`, which start with a panel."""
    cdef const pd_kernels *tiles = chunk.tiles
    cdef Py_ssize_t widest = tiles.max_vectors, vector_bytes = tiles.lanes * tiles.unit_size
    cdef Py_ssize_t panels = ceil_div(end - first, widest), turn, start, vectors, row
    cdef pd_tap tap
    cdef pd_tile tile
    cdef Cut cut
    tile.taps, tile.tap_count, tile.depth, tile.zero_point = &tap, 1, weights.depth, chunk.zero_point
    tile.a_step, tile.b_advance, tile.sums_step = tiles.unit_size, 0, sums.row_step
    tile.accumulate, tile.epilogue, tile.channel, tile.missing_lanes = False, NULL, 0, 0
    for row in range(min(rows, PD_MAX_ROWS)):
        tap.a[row] = a.data + row * a.row_step
    for turn in range(panels):
        start = first + (panels - 1 - turn if backwards else turn) * widest
        vectors = min(widest, end - start)
        tile.b, tile.b_step = weights.data + start // widest * weights.panel_bytes, vectors * vector_bytes
        if weights.streaming and vectors == widest:
            stream_panel(weights, sums.data + start * vector_bytes, sums.row_step, a, rows, tile.b, tile.b_step)
            continue
        tap.b = weights.has_totals * tile.b_step
        cut = taller_tiles(rows, tiles.max_rows[vectors])
        # Several tiles have the time to fetch the next panel.
        tile.prefetch, tile.prefetch_step = tile.b, 0
        if cut.tiles > 1 and turn + 1 < panels:
            tile.prefetch += -weights.panel_bytes if backwards else weights.panel_bytes
            tile.prefetch_step = min(ceil_div(tile.b_step, cut.tiles), LONGEST_PREFETCH_STEP)
        while cut.first < rows:
            tile.repeats, tile.a_offset, tile.a_advance = cut.repeats, cut.first * a.row_step, cut.rows * a.row_step
            tile.sums = sums.data + cut.first * sums.row_step + start * vector_bytes
            tile.sums_advance = cut.rows * sums.row_step
            run_tile(tiles, &tile, vectors, cut.rows)
            move_to_shorter_tiles(&cut)


cdef inline void run_step(const Chunk *chunk, Py_ssize_t group, Py_ssize_t part, Py_ssize_t step) noexcept nogil:
    """The first step also multiplies the inputs of all the steps."""
    cdef Py_ssize_t sample = group * chunk.group_samples, widest = chunk.tiles.max_vectors
    cdef Py_ssize_t shares = ceil_div(chunk.blocks, widest)  # so many blocks make whole panels
    cdef pd_gates gates = chunk.constants
    cdef pd_matrix inputs = at(chunk.inputs, sample, 0), sums = at(chunk.from_input, sample, 0)
    gates.rows = min(chunk.group_samples, chunk.samples - sample)
    gates.first = shares * part // chunk.parts * widest
    gates.end = min(shares * (part + 1) // chunk.parts * widest, chunk.blocks)
    cdef Py_ssize_t first = gates.first * chunk.gates, end = gates.end * chunk.gates
    if step == 0:
        inputs.row_step, sums.row_step = inputs.column_step, sums.column_step
        multiply(chunk, sums, inputs, gates.rows * chunk.steps, &chunk.input_weights, first, end, False)

    gates.from_input, gates.from_state = at(chunk.from_input, sample, step), at(chunk.from_state, sample, 0)
    gates.previous, gates.hidden = at(chunk.hidden, sample, step), at(chunk.hidden, sample, step + 1)
    gates.memory, gates.codes = at(chunk.memory, sample, 0), at(chunk.states, sample, step + 1)
    # Going to and fro finds the latest panels still in cache, even if they do not all fit.
    multiply(chunk, gates.from_state, at(chunk.states, sample, step), gates.rows, &chunk.state_weights, first, end,
             step % 2)
    chunk.gates_kernel(&gates)


cdef inline void run_group(void *context, Py_ssize_t group, int worker, Py_ssize_t previous) noexcept nogil:
    cdef Py_ssize_t step
    for step in range((<Chunk *> context).steps):
        run_step(<Chunk *> context, group, 0, step)


cdef inline void run_part(void *context, Py_ssize_t own_part, int worker, Py_ssize_t previous) noexcept nogil:
    """A thread does any part that no other has begun. So it waits only for threads that are at work, however few."""
    cdef Chunk *chunk = <Chunk *> context
    cdef Py_ssize_t step, turn, part, looks
    cdef Py_ssize_t *count
    for step in range(chunk.steps):
        for turn in range(chunk.parts):
            part = (own_part + turn) % chunk.parts
            count = &chunk.progress[part].count
            if __atomic_load_n(count, __ATOMIC_ACQUIRE) == 2 * step:
                if __sync_bool_compare_and_swap(count, 2 * step, 2 * step + 1):
                    run_step(chunk, 0, part, step)
                    __atomic_store_n(count, 2 * step + 2, __ATOMIC_RELEASE)
        for part in range(chunk.parts):
            looks = 0
            while __atomic_load_n(&chunk.progress[part].count, __ATOMIC_ACQUIRE) < 2 * step + 2:
                looks += 1
                if looks > PATIENCE:
                    sched_yield()
