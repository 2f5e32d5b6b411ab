"""Passes over a bundle of fibres, piece by piece. `cutting.py` has the words."""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memset

from pdkit._native.api cimport ceil_div
from pdkit._native.entry cimport Argument, Arguments, booked
from pdkit._native.parallel cimport run_jobs
from pdkit._native.table cimport Kernels
from pdkit.cpu.fibres._flat cimport finish_range, flat_of, read_range
from pdkit.cpu.fibres._kernels cimport PD_LARGEST, PD_MOMENTS, PD_PEAK, PD_POWERS, PD_SMALLEST, pd_piece

# A worker's area has an array for each of a bundle's totals and terms, and then the buffer for a piece.
cdef enum:
    TOTALS, SQUARES, CENTRES, OFFSETS, FACTORS, SHIFTS, BUFFER

FIBRE_ARRAYS = BUFFER

# Bytes that cover the latency of memory.
cdef Py_ssize_t AHEAD = 2048


cdef struct Sweep:
    const Bundle *bundle
    # A sweep that writes the result may first work out the powers again.
    bint summarizes, writes, keeps_powers, of_powers
    pd_summary kind

# Where a piece lies in a flat array.
cdef struct Span:
    Py_ssize_t start, rows, columns, pitch


cdef inline double *area_of(const Call *call, int worker, int array) noexcept nogil:
    return <double *> (call.areas + worker * call.area_bytes) + array * call.room


cdef inline pd_totals partial_of(const Call *call, Py_ssize_t part) noexcept nogil:
    return pd_totals(call.partials + 2 * part * call.room, call.partials + (2 * part + 1) * call.room)


cdef inline Span span_of(const Bundle *bundle, const pd_piece *piece, Py_ssize_t fibre,
                         Py_ssize_t position) noexcept nogil:
    cdef const Cut *cut = &bundle.call.cut
    if not cut.across:
        return Span(fibre * cut.length + position, piece.fibres, piece.positions, cut.length)
    return Span((bundle.slab * cut.length + position) * cut.fibres + fibre, piece.positions, piece.fibres, cut.fibres)


cdef void move_span(const Call *call, Span span, char *buffer, bint is_result) noexcept nogil:
    """From the source into the buffer, or from that through the epilogue."""
    cdef Py_ssize_t row, start
    if span.columns == span.pitch:
        span.rows, span.columns = 1, span.rows * span.columns
    for row in range(span.rows):
        start = span.start + row * span.pitch
        if is_result:
            finish_range(call.kernels, &call.result, &call.epilogue, start, span.columns, buffer)
        else:
            read_range(call.kernels, &call.source, start, span.columns, buffer)
        buffer += span.columns * call.kernels.unit_size


cdef void visit(const Sweep *sweep, pd_piece piece, Span span, pd_totals totals, char *buffer) noexcept nogil:
    cdef const Call *call = sweep.bundle.call
    cdef Py_ssize_t size = call.kernels.unit_size
    cdef Home home = sweep.bundle.home
    piece.src, piece.src_step = buffer, span.columns * size
    piece.dst, piece.dst_step = buffer, span.columns * size
    if call.result.is_plain and (sweep.writes or sweep.keeps_powers):
        piece.dst, piece.dst_step = call.epilogue.dst.data + span.start * size, span.pitch * size
    if home == IN_RESULT:
        piece.src, piece.src_step = piece.dst, piece.dst_step
    elif home == IN_SOURCE and call.source.is_plain:
        piece.src, piece.src_step = call.source.tensor.data + span.start * size, span.pitch * size
    elif home == IN_SOURCE:
        move_span(call, span, buffer, False)

    # What comes next is further along the row, unless the piece has only a strip of each.
    piece.dst_ahead = 2 * span.pitch * size if piece.across and span.columns < span.pitch else AHEAD
    piece.src_ahead = piece.dst_ahead
    if sweep.summarizes and not piece.across:  # the peak's sweep has fetched this piece
        piece.src_ahead = span.rows * span.columns * size
    if not (sweep.writes or sweep.keeps_powers):
        piece.dst = NULL
    if sweep.summarizes:
        call.family.summarize[<int> sweep.kind](&piece, totals)
    if not sweep.writes:
        return
    if sweep.summarizes:
        piece.src, piece.src_step = piece.dst, piece.dst_step
    if sweep.of_powers:  # they are centred already, and a softmax's shifts are zeros
        piece.terms.centres = piece.terms.shifts
    call.family.transform(&piece)
    if not call.result.is_plain:
        move_span(call, span, buffer, True)


cdef void sweep_part(const Sweep *sweep, Py_ssize_t first, Py_ssize_t part, pd_totals totals,
                     int worker) noexcept nogil:
    """One part's positions, for a piece's worth of the bundle's fibres from `first` on."""
    cdef const Bundle *bundle = sweep.bundle
    cdef const Call *call = bundle.call
    cdef const Cut *cut = &call.cut
    cdef Py_ssize_t size = call.kernels.unit_size, at = first * size
    cdef Py_ssize_t position = part * cut.part_length, stop = min(position + cut.part_length, cut.length)
    cdef pd_terms terms = bundle.terms
    cdef pd_piece piece
    piece.across, piece.fibres = cut.across, min(cut.piece_fibres, bundle.count - first)
    piece.terms = pd_terms(terms.centres + at, terms.offsets + at, terms.factors + at, terms.shifts + at)
    totals = pd_totals(totals.totals + first, totals.squares + first)
    while position < stop:
        piece.positions = min(cut.piece_length, stop - position)
        piece.weights = call.weights + position * size if call.weights else NULL
        piece.biases = call.biases + position * size if call.biases else NULL
        visit(sweep, piece, span_of(bundle, &piece, bundle.first + first, position), totals,
              <char *> area_of(call, worker, BUFFER))
        position += piece.positions


cdef void sweep_job(void *context, Py_ssize_t job, int worker, Py_ssize_t previous) noexcept nogil:
    cdef const Sweep *sweep = <Sweep *> context
    cdef const Call *call = sweep.bundle.call
    cdef Py_ssize_t part = job % call.cut.parts
    sweep_part(sweep, job // call.cut.parts * call.cut.piece_fibres, part, partial_of(call, part), worker)


cdef int run_sweep(Sweep *sweep) except -1 nogil:
    cdef const Bundle *bundle = sweep.bundle
    cdef const Cut *cut = &bundle.call.cut
    cdef Py_ssize_t first = 0
    if cut.is_shared:
        with gil:
            return run_jobs(sweep_job, sweep, cut.parts * ceil_div(bundle.count, cut.piece_fibres), bundle.call.workers)
    while first < bundle.count:
        sweep_part(sweep, first, 0, bundle.totals, bundle.worker)
        first += cut.piece_fibres
    return 0


cdef void clear(pd_totals totals, pd_summary kind, Py_ssize_t count) noexcept nogil:
    cdef double neutral = INFINITY if kind == PD_SMALLEST else -INFINITY if kind in (PD_LARGEST, PD_PEAK) else 0
    cdef Py_ssize_t index
    for index in range(count):
        totals.totals[index] = neutral
    if kind == PD_MOMENTS:
        memset(totals.squares, 0, count * sizeof(double))


cdef inline double combined(pd_summary kind, double total, double value) noexcept nogil:
    if kind == PD_SMALLEST:
        return value if value < total or value != value else total
    if kind in (PD_LARGEST, PD_PEAK):
        return value if value > total or value != value else total
    return total + value


cdef void add_parts(const Bundle *bundle, pd_summary kind) noexcept nogil:
    cdef pd_totals totals = bundle.totals, partial
    cdef Py_ssize_t part, index
    for part in range(bundle.call.cut.parts):
        partial = partial_of(bundle.call, part)
        for index in range(bundle.count):
            totals.totals[index] = combined(kind, totals.totals[index], partial.totals[index])
        for index in range(bundle.count if kind == PD_MOMENTS else 0):
            totals.squares[index] += partial.squares[index]


cdef void merge_groups(const Bundle *bundle, pd_summary kind, double *totals) noexcept nogil:
    """Give each fibre the total of its whole group, over all the repeats."""
    cdef Py_ssize_t group = bundle.call.cut.group, repeats = bundle.call.cut.repeats
    cdef Py_ssize_t period = bundle.count // repeats, number, repeat, member
    cdef double *first
    cdef double total
    for number in range(period // group):
        first = totals + number * group
        total = first[0]
        for repeat in range(repeats):
            for member in range(repeat == 0, group):
                total = combined(kind, total, first[repeat * period + member])
        for repeat in range(repeats):
            for member in range(group):
                first[repeat * period + member] = total


cdef int summarize(Bundle *bundle, pd_summary kind, bint keeps_powers) except -1 nogil:
    """Set the bundle's totals. Powers are kept for `transform` only if there is a place for all of them."""
    cdef const Call *call = bundle.call
    cdef const Cut *cut = &call.cut
    cdef bint fits_buffer = bundle.count <= cut.piece_fibres and cut.length <= cut.piece_length and not cut.is_shared
    cdef Sweep sweep = Sweep(bundle, True, False, keeps_powers and (fits_buffer or call.result.is_plain), False, kind)
    cdef Py_ssize_t part
    clear(bundle.totals, kind, bundle.count)
    for part in range(cut.parts if cut.is_shared else 0):
        clear(partial_of(call, part), kind, bundle.count)
    run_sweep(&sweep)
    if cut.is_shared:
        add_parts(bundle, kind)
    if cut.group > 1 or cut.repeats > 1:
        merge_groups(bundle, kind, bundle.totals.totals)
        if kind == PD_MOMENTS:
            merge_groups(bundle, kind, bundle.totals.squares)

    bundle.has_powers = sweep.keeps_powers
    if sweep.keeps_powers:
        bundle.home = IN_RESULT if call.result.is_plain else IN_BUFFER
    elif fits_buffer and not call.source.is_plain:
        bundle.home = IN_BUFFER
    return 0


cdef int transform(Bundle *bundle, bint of_powers) except -1 nogil:
    """Write the result: the bundle's terms, applied to its values or to their powers. It may spoil the totals."""
    cdef Sweep sweep = Sweep(bundle, of_powers and not bundle.has_powers, True, False, of_powers, PD_POWERS)
    return run_sweep(&sweep)


cdef int run_bundle(const Call *call, Py_ssize_t number, int worker) except -1 nogil:
    cdef Bundle bundle
    bundle.call, bundle.worker, bundle.home, bundle.has_powers = call, worker, IN_SOURCE, False
    bundle.slab = number // call.bundles_per_slab if call.cut.across else 0
    bundle.first = (number - bundle.slab * call.bundles_per_slab) * call.cut.bundle_fibres
    bundle.count = min(call.cut.bundle_fibres, call.cut.fibres - bundle.first)
    bundle.totals = pd_totals(area_of(call, worker, TOTALS), area_of(call, worker, SQUARES))
    bundle.terms = pd_terms(<char *> area_of(call, worker, CENTRES), <char *> area_of(call, worker, OFFSETS),
                            <char *> area_of(call, worker, FACTORS), <char *> area_of(call, worker, SHIFTS))
    return call.recipe(&bundle)


cdef void bundles_job(void *context, Py_ssize_t job, int worker, Py_ssize_t previous) noexcept nogil:
    cdef const Call *call = <Call *> context
    cdef Py_ssize_t first = job * call.cut.bundles_per_job, number
    for number in range(first, min(first + call.cut.bundles_per_job, call.cut.slabs * call.bundles_per_slab)):
        run_bundle(call, number, worker)


@cython.auto_pickle(False)
cdef class FibreEntry(Entry):
    """A subclass sets the template's recipe and settings. `binding` is from `implementations.py`."""

    def __init__(self, binding):
        cdef Call *call = &self.template
        cdef Kernels kernels = binding.kernels
        cdef Arguments arguments = binding.arguments
        cdef Argument source = binding.source
        self.epilogue, self.source_slot = binding.epilogue, source.slot
        self.areas, self.partials = arguments.booking(binding.areas), arguments.booking(binding.partials)
        call.kernels, call.family = kernels.reals, <const pd_fibre_kernels *> kernels.family("fibres")
        call.cut = binding.cut._asdict()
        call.bundles_per_slab, call.room = ceil_div(call.cut.fibres, call.cut.bundle_fibres), binding.partials.shape[2]
        call.workers, call.area_bytes = binding.areas.shape[0], binding.areas.shape[1] * sizeof(double)
        call.source = flat_of(call.kernels, source, binding.source_axes)
        call.result = flat_of(call.kernels, self.epilogue.tensors[0], binding.result_axes)
        call.result.is_plain &= not binding.has_post_ops

    cdef int run(self, char **addresses, char *scratch) except -1:
        cdef Call call = self.template
        return self.run_call(&call, addresses, scratch)

    cdef int run_call(self, Call *call, char **addresses, char *scratch) except -1:
        cdef Py_ssize_t bundles = call.cut.slabs * call.bundles_per_slab, number
        call.source.tensor.data = addresses[self.source_slot]
        call.areas, call.partials = booked(self.areas, scratch), <double *> booked(self.partials, scratch)
        self.epilogue.load(&call.epilogue, addresses)
        if not call.cut.is_shared:
            return run_jobs(bundles_job, call, ceil_div(bundles, call.cut.bundles_per_job), call.workers)
        with nogil:
            for number in range(bundles):
                run_bundle(call, number, 0)
        return 0
