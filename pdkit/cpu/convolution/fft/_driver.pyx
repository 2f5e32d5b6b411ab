"""The driver of convolution by overlap-save.

A *tile* is a box of outputs, and its *block* is the source that they read. A block of any rank lies flat in one plane,
so a tap is just an offset, and one transform along one axis serves. Weights are real, so a job takes two tiles at
once: one in the real plane of a sequence, and one in the imaginary plane.

A transform's error follows the largest value in the block, and an output's must follow its own window. So each output
gets the *grade* of its window's largest value. Outputs are done in *rounds*, from the highest grade down, and each
round leaves out all values above its own grade: no window that it serves holds one. Ordinary data takes one round.

Packed weights are a spectrum for each [phase][group][output][input], then the plain weights, and then for each output
the exponent that its spectra were scaled down by.
"""

cimport cython
from libc.math cimport INFINITY, NAN, isfinite, isinf, isnan, ldexp
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from pdkit._native.api cimport pd_block, pd_matrix, pd_tensor
from pdkit._native.buffers cimport vector_address
from pdkit._native.parallel cimport run_jobs
from pdkit._native.table cimport Kernels
from pdkit.cpu.convolution.fft._kernels cimport (
    PD_INFINITE_GRADE,
    PD_LAST_FINITE_GRADE,
    PD_NAN_GRADE,
    pd_fourier,
    pd_fourier_kernels,
)
from pdkit.cpu.engine._driver cimport Call, Driver, Job, block_of, source_position, weights_tap
from pdkit.cpu.engine._staging cimport Span, is_inside, stage

cdef enum:
    # Planes of a power of two would share the same few sets of the cache.
    PLANE_GAP = 5 * 64
    # Values within 2 to the plus or minus this can neither overflow nor underflow in a transform, and are not scaled.
    SAFE_EXPONENT = 30
    # In place of an exponent, for a filter that has NaN or infinity.
    NOT_FINITE = 1 << 30

SAFE, UNUSABLE = SAFE_EXPONENT, NOT_FINITE


# A job's two tiles. The second has no outputs if the first reaches the end of the result.
cdef struct Pair:
    const Call *call
    Job tiles[2]
    char *sequences  # one for each source channel
    char *spare  # one more
    uint8_t *grades[2]
    int highest_staged
    bint is_fresh  # whether the sequences hold the blocks as they were staged

cdef struct Packing:
    void *driver
    char *packed


cdef void transform_job(void *context, Py_ssize_t number, int _worker, Py_ssize_t _previous) noexcept nogil:
    (<FftDriver> (<Packing *> context).driver).transform_filter((<Packing *> context).packed, number)


@cython.final
@cython.auto_pickle(False)
cdef class FftDriver(Driver):
    cdef const pd_fourier_kernels *family
    cdef pd_fourier fourier
    cdef object tables
    cdef int paired_axis
    cdef Py_ssize_t tile[3]
    # A block's size, and the reals between its neighbours, along each axis.
    cdef Py_ssize_t extents[3]
    cdef Py_ssize_t pitches[3]
    cdef Py_ssize_t block_size, sequence_bytes, filters, spectra
    cdef Py_ssize_t sequences_at, grades_at
    cdef readonly Py_ssize_t plain_at, exponents_at

    def __init__(self, problem, sweep, Kernels kernels, blocking, blocks, tables):
        super().__init__(problem, sweep, kernels, problem.accumulator_dtype, blocking)
        self.family, self.tables = <const pd_fourier_kernels *> kernels.family("fourier"), tables
        self.fourier.length, self.fourier.plane_bytes = blocks.length, blocks.length * self.unit + PLANE_GAP
        self.fourier.roots, self.fourier.square_roots = self.address_of(tables[0]), self.address_of(tables[1])
        self.fourier.lane_roots = self.address_of(tables[2])
        self.paired_axis, self.block_size = blocks.paired_axis, 1
        for axis in range(2, -1, -1):
            self.tile[axis], self.extents[axis] = blocks.tile[axis], blocks.extents[axis]
            self.pitches[axis] = self.block_size
            self.block_size *= self.extents[axis]

        self.sequence_bytes = 2 * self.fourier.plane_bytes
        self.sequences_at = self.reserve(<object> (self.in_channels + 1) * self.sequence_bytes)
        self.grades_at = self.reserve(2 * self.block_size)
        self.filters = self.groups * self.out_channels * self.in_channels
        self.spectra = sweep.phase_count * self.filters
        self.plain_at = <object> self.spectra * self.sequence_bytes
        self.exponents_at = self.plain_at + self.filters * self.taps * self.unit
        self.weights_bytes = self.exponents_at + self.groups * self.out_channels * sizeof(int)

    cdef const char *address_of(self, table) except NULL:
        return <const char *> vector_address(table, table.size, self.unit)

    # Weights

    def transform(self, packed, int workers):
        """Fill in the spectra of packed weights that have all else."""
        cdef Packing packing = Packing(<void *> self, <char *> vector_address(packed, self.weights_bytes, 1))
        run_jobs(transform_job, &packing, self.spectra, workers)

    cdef void transform_filter(self, char *packed, Py_ssize_t number) noexcept nogil:
        cdef char *sequence = packed + number * self.sequence_bytes
        cdef Py_ssize_t phase = number // self.filters, filter_number = number % self.filters, d, h
        cdef int axis, exponent = self.exponent_of(packed, filter_number // self.in_channels)
        cdef Job job
        for axis in range(2, -1, -1):
            job.phases[axis] = self.phases[axis][phase % self.phase_counts[axis]]
            phase //= self.phase_counts[axis]
        memset(sequence, 0, self.sequence_bytes)
        if exponent == NOT_FINITE:
            return
        for d in range(job.phases[0].taps):
            for h in range(job.phases[1].taps):
                self.kernels.copy(
                    pd_matrix(sequence + self.offset_of(&job, d, h, 0) * self.unit, self.staged_type, 0,
                              job.phases[2].dilation * self.unit),
                    pd_matrix(self.plain_weight(packed, &job, filter_number, d, h, 0), self.staged_type, 0,
                              job.phases[2].tap_step * self.unit),
                    1, job.phases[2].taps, NULL)
        # Dividing by the length here saves doing so after every inverse transform.
        self.family.rescale(sequence, self.block_size, INFINITY, -exponent - binary_logarithm(self.fourier.length))
        self.family.forward(&self.fourier, sequence)

    cdef inline int exponent_of(self, const char *packed, Py_ssize_t output) noexcept nogil:
        return (<const int *> (packed + self.exponents_at))[output]

    cdef inline char *plain_weight(self, char *packed, const Job *job, Py_ssize_t filter_number, Py_ssize_t d,
                                   Py_ssize_t h, Py_ssize_t w) noexcept nogil:
        return packed + self.plain_at + (filter_number * self.taps + weights_tap(job, self.kernel, d, h, w)) * self.unit

    cdef inline Py_ssize_t offset_of(self, const Job *job, Py_ssize_t d, Py_ssize_t h, Py_ssize_t w) noexcept nogil:
        """How far a tap reads from its output's place in a plane."""
        return (d * job.phases[0].dilation * self.pitches[0] + h * job.phases[1].dilation * self.pitches[1]
                + w * job.phases[2].dilation)

    # A job

    cdef void compute(self, const Call *call, const Job *job) noexcept nogil:
        cdef Pair pair
        cdef bint present[PD_NAN_GRADE + 1]
        cdef int grades[2]
        cdef int grade, bottom, tolerated = self.family.tolerated_grades
        self.start_pair(&pair, call, job)
        self.stage_blocks(&pair)
        self.grade_windows(&pair, grades)
        self.deliver_not_finite(&pair, grades[1] >= PD_INFINITE_GRADE)
        if 0 < grades[0] and grades[1] <= min(grades[0] + tolerated, PD_LAST_FINITE_GRADE):
            self.run_round(&pair, grades[1], 0, PD_NAN_GRADE)
            return
        self.list_grades(&pair, present)
        grade = PD_LAST_FINITE_GRADE
        while grade >= 0:
            bottom = grade
            if present[grade]:
                bottom = max(grade - tolerated, 1) if grade else 0
                self.run_round(&pair, grade, bottom, grade)
            grade = bottom - 1

    cdef void start_pair(self, Pair *pair, const Call *call, const Job *job) noexcept nogil:
        cdef int axis = self.paired_axis
        pair.call, pair.tiles[0], pair.tiles[1] = call, job[0], job[0]
        pair.tiles[0].counts[axis] = min(job.counts[axis], self.tile[axis])
        pair.tiles[1].counts[axis] -= pair.tiles[0].counts[axis]
        pair.tiles[1].low[axis] += pair.tiles[0].counts[axis]
        pair.sequences = job.workspace + self.sequences_at
        pair.spare = pair.sequences + self.in_channels * self.sequence_bytes
        pair.grades[0] = <uint8_t *> job.workspace + self.grades_at
        pair.grades[1] = pair.grades[0] + self.block_size

    cdef void stage_blocks(self, Pair *pair) noexcept nogil:
        cdef const Job *tile
        cdef Span spans[3]
        cdef pd_tensor planes
        cdef Py_ssize_t channel, filled, staged
        cdef int half, axis
        planes.type, planes.stride[1] = self.staged_type, self.sequence_bytes
        for half in range(2):
            tile, planes.data, staged = &pair.tiles[half], pair.sequences + half * self.fourier.plane_bytes, 1
            for axis in range(3):
                spans[axis] = Span(source_position(tile, axis, 0, 0), 1, 0)
                if tile.counts[axis] and tile.phases[axis].taps:
                    spans[axis].count = (source_position(tile, axis, tile.counts[axis] - 1, tile.phases[axis].taps - 1)
                                         + 1 - spans[axis].first)
                planes.stride[2 + axis] = self.pitches[axis] * self.unit
                staged *= spans[axis].count
            filled = staged if staged == self.block_size and is_inside(&pair.call.source, spans) else 0
            for channel in range(self.in_channels):
                memset(planes.data + channel * self.sequence_bytes + filled * self.unit, 0,
                       (self.fourier.length - filled) * self.unit)
            stage(&pair.call.source, &planes, tile.image, tile.first_part * self.in_channels, self.in_channels, spans)
        pair.is_fresh = True

    cdef void grade_windows(self, Pair *pair, int *grade_range) noexcept nogil:
        """Give each place the highest grade in the window that starts there. The range holds those of all outputs."""
        cdef const Job *tile
        cdef Py_ssize_t plane, covered, added, line, taps
        cdef int half, axis
        memset(pair.grades[0], 0, 2 * self.block_size)
        for plane in range(2 * self.in_channels):
            self.family.raise_grades(pair.grades[plane % 2], pair.sequences + plane * self.fourier.plane_bytes,
                                     self.block_size)
        grade_range[0], grade_range[1] = PD_NAN_GRADE, 0
        self.family.widen_range(grade_range, pair.grades[0], 2 * self.block_size)
        pair.highest_staged = grade_range[1]

        grade_range[0], grade_range[1] = PD_NAN_GRADE, 0
        for half in range(2):
            tile = &pair.tiles[half]
            for axis in range(3):
                covered, taps = 1, tile.phases[axis].taps
                while covered < taps:
                    added = min(covered, taps - covered)
                    self.family.spread_grades(pair.grades[half], self.block_size,
                                              added * tile.phases[axis].dilation * self.pitches[axis])
                    covered += added
            for line in range(line_count(tile)):
                self.family.widen_range(grade_range, pair.grades[half] + self.line_start(tile, line),
                                        (tile.counts[2] - 1) * tile.phases[2].stride + 1)

    cdef void list_grades(self, const Pair *pair, bint *present) noexcept nogil:
        cdef const Job *tile
        cdef const uint8_t *grades
        cdef Py_ssize_t line, column
        cdef int half
        memset(present, 0, (PD_NAN_GRADE + 1) * sizeof(bint))
        for half in range(2):
            tile = &pair.tiles[half]
            for line in range(line_count(tile)):
                grades = pair.grades[half] + self.line_start(tile, line)
                for column in range(tile.counts[2]):
                    present[grades[column * tile.phases[2].stride]] = True

    cdef inline Py_ssize_t line_start(self, const Job *tile, Py_ssize_t line) noexcept nogil:
        """Where a line of outputs starts in a plane."""
        return (line // tile.counts[1] * tile.phases[0].stride * self.pitches[0]
                + line % tile.counts[1] * tile.phases[1].stride * self.pitches[1])

    cdef void run_round(self, Pair *pair, int grade, int low, int high) noexcept nogil:
        """Deliver the outputs of grades `low` to `high`, from the values of up to `grade`."""
        cdef const Job *job = &pair.tiles[0]
        cdef Py_ssize_t phase = 0, output, first_output = job.first_part * self.out_channels
        cdef Py_ssize_t end_output = first_output + self.out_channels
        cdef int axis, exponent, scaled_by = self.transform_blocks(pair, grade) if grade else 0
        cdef const char *filters
        cdef char *sums
        for axis in range(3):
            phase = phase * self.phase_counts[axis] + job.phases[axis].dst_origin
        for output in range(first_output, end_output):
            exponent = self.exponent_of(pair.call.weights, output)
            if exponent == NOT_FINITE:
                continue
            sums = pair.sequences if output == end_output - 1 else pair.spare  # the last can spare the cache
            if grade:
                filters = pair.call.weights + (phase * self.filters + output * self.in_channels) * self.sequence_bytes
                self.family.inverse(&self.fourier, sums, pair.sequences, filters, self.in_channels)
                if exponent + scaled_by:
                    self.rescale_planes(sums, 2, INFINITY, exponent + scaled_by)
            else:
                memset(sums, 0, self.sequence_bytes)
            self.deliver_grades(pair, sums, output, low, high)

    cdef int transform_blocks(self, Pair *pair, int grade) noexcept nogil:
        """Transform the values of up to this grade, and return the exponent that they were scaled down by."""
        cdef int above = self.family.exponent_above(grade)
        cdef int exponent = 0 if -SAFE_EXPONENT <= above <= SAFE_EXPONENT else above
        cdef Py_ssize_t channel
        if not pair.is_fresh:
            self.stage_blocks(pair)
        pair.is_fresh = False
        for channel in range(self.in_channels):
            if exponent or pair.highest_staged > grade:
                self.rescale_planes(pair.sequences + channel * self.sequence_bytes, 2, ldexp(1, above), -exponent)
            self.family.forward(&self.fourier, pair.sequences + channel * self.sequence_bytes)
        return exponent

    cdef inline void rescale_planes(self, char *planes, int count, double limit, int exponent) noexcept nogil:
        cdef int plane
        for plane in range(count):
            self.family.rescale(planes + plane * self.fourier.plane_bytes, self.block_size, limit, exponent)

    cdef void deliver_grades(self, const Pair *pair, char *sums, Py_ssize_t output, int low, int high) noexcept nogil:
        """Store each run of outputs whose grades are in a range."""
        cdef const Job *tile
        cdef const uint8_t *grades
        cdef char *line_sums
        cdef pd_block block
        cdef Py_ssize_t line, first, end, column, width, stride = pair.tiles[0].phases[2].stride
        cdef int half
        for half in range(2):
            tile = &pair.tiles[half]
            width = tile.counts[2]
            for line in range(line_count(tile)):
                grades = pair.grades[half] + self.line_start(tile, line)
                line_sums = sums + half * self.fourier.plane_bytes + self.line_start(tile, line) * self.unit
                first = 0
                while first < width:
                    end = width if low == 0 and high == PD_NAN_GRADE else first
                    while end < width and low <= grades[end * stride] <= high:
                        end += 1
                    for column in range(max(first, 1), end if stride > 1 else 0):
                        memcpy(line_sums + column * self.unit, line_sums + column * stride * self.unit, self.unit)
                    if end > first:
                        block = block_of(line_sums + first * self.unit, 0, output, 1, end - first)
                        block.planar = True
                        self.deliver(pair.call, tile, block, line * width + first, False)
                    first = end + 1

    # NaN and infinity. One such product decides a sum, so the finite ones are never worked out.

    cdef void deliver_not_finite(self, const Pair *pair, bint in_blocks) noexcept nogil:
        cdef Py_ssize_t first_output = pair.tiles[0].first_part * self.out_channels, output
        cdef bint in_filter
        cdef int half
        for output in range(first_output, first_output + self.out_channels):
            in_filter = self.exponent_of(pair.call.weights, output) == NOT_FINITE
            if not (in_blocks or in_filter):
                continue
            memset(pair.spare, 0, self.sequence_bytes)
            for half in range(2):
                if in_blocks:
                    self.add_wild_values(pair, half, output)
                if in_filter:
                    self.add_wild_weights(pair, half, output)
            self.deliver_grades(pair, pair.spare, output, 0 if in_filter else PD_INFINITE_GRADE, PD_NAN_GRADE)

    cdef void add_wild_values(self, const Pair *pair, int half, Py_ssize_t output) noexcept nogil:
        cdef const Job *tile = &pair.tiles[half]
        cdef char *sums = pair.spare + half * self.fourier.plane_bytes
        cdef const char *values
        cdef Py_ssize_t channel, place
        for place in range(self.block_size):
            if pair.grades[half][place] == PD_NAN_GRADE:
                self.put_nan(sums, place)
        for channel in range(self.in_channels):
            values = pair.sequences + (2 * channel + half) * self.fourier.plane_bytes
            for place in range(self.block_size):
                if isinf(self.real_at(values, place)):
                    self.scatter(pair, tile, sums, output * self.in_channels + channel, place,
                                 self.real_at(values, place))

    cdef void scatter(self, const Pair *pair, const Job *tile, char *sums, Py_ssize_t filter_number, Py_ssize_t place,
                      double value) noexcept nogil:
        """Add the products of one value to the windows that hold it."""
        cdef Py_ssize_t d, h, start, last_tap, dilation = tile.phases[2].dilation
        for d in range(tile.phases[0].taps):
            for h in range(tile.phases[1].taps):
                start = place - self.offset_of(tile, d, h, 0)
                if start >= 0:
                    last_tap = min(tile.phases[2].taps - 1, start // dilation)
                    self.family.add_multiples(
                        sums + (start - last_tap * dilation) * self.unit, dilation,
                        self.plain_weight(pair.call.weights, tile, filter_number, d, h, last_tap),
                        -tile.phases[2].tap_step, last_tap + 1, value)

    cdef void add_wild_weights(self, const Pair *pair, int half, Py_ssize_t output) noexcept nogil:
        cdef const Job *tile = &pair.tiles[half]
        cdef Py_ssize_t channel, d, h, w, offset
        cdef double weight
        for channel in range(self.in_channels):
            for d in range(tile.phases[0].taps):
                for h in range(tile.phases[1].taps):
                    for w in range(tile.phases[2].taps):
                        weight = self.real_at(
                            self.plain_weight(pair.call.weights, tile, output * self.in_channels + channel, d, h, w), 0)
                        if isfinite(weight):
                            continue
                        offset = self.offset_of(tile, d, h, w)
                        self.family.add_multiples(
                            pair.spare + half * self.fourier.plane_bytes, 1,
                            pair.sequences + (2 * channel + half) * self.fourier.plane_bytes + offset * self.unit, 1,
                            self.block_size - offset, weight)
                        if isnan(weight):
                            return

    cdef inline double real_at(self, const char *reals, Py_ssize_t index) noexcept nogil:
        return (<const double *> reals)[index] if self.unit == sizeof(double) else (<const float *> reals)[index]

    cdef inline void put_nan(self, char *reals, Py_ssize_t index) noexcept nogil:
        if self.unit == sizeof(double):
            (<double *> reals)[index] = NAN
        else:
            (<float *> reals)[index] = NAN


cdef inline Py_ssize_t line_count(const Job *tile) noexcept nogil:
    return tile.counts[0] * tile.counts[1] if tile.counts[2] else 0


cdef inline int binary_logarithm(Py_ssize_t power) noexcept nogil:
    return 0 if power == 1 else 1 + binary_logarithm(power // 2)
