"""Takes a sequence through `_steps.pxd` chunk by chunk: it stages the inputs, and sends the states to the epilogue."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint8_t

from pdkit._native.api cimport (
    PD_S16, PD_S32, PD_U8, ceil_div, pd_block, pd_epilogue, pd_kernels, pd_matrix, pd_size, pd_tensor, pd_type,
)
from pdkit._native.buffers cimport vector_address
from pdkit._native.entry cimport Argument, Arguments, Booking, Entry, Leeway, booked, type_of
from pdkit._native.epilogue cimport BoundEpilogue
from pdkit._native.parallel cimport run_jobs
from pdkit._native.table cimport Kernels
from pdkit.cpu.matmul._panels cimport PD_FEW_ROWS, Panels
from pdkit.cpu.recurrent._steps cimport MAX_PARTS, Chunk, Weights, at, pd_recurrent_kernels, run_group, run_part

MOST_PARTS = MAX_PARTS

# The epilogue's channels are the units, its height the samples, and its width the steps.
cdef tuple TENSOR_AXES = (None, 2, None, 1, 0)
cdef tuple STATE_NAMES = ("hidden", "memory", "last_hidden", "last_memory")
cdef tuple BUFFER_NAMES = ("inputs", "from_input", "from_state", "hidden", "states", "memory")
cdef enum:
    HIDDEN, MEMORY, LAST_HIDDEN, LAST_MEMORY, STATES
cdef enum:
    BUFFERS = 6

cdef struct Call:
    const pd_kernels *reals
    pd_tensor source
    pd_matrix states[STATES]  # the caller's
    Py_ssize_t length, features, units, direction
    Py_ssize_t first_sample  # of the chunk
    bint is_integer
    int32_t zero_point, minus_zero_point
    Chunk chunk
    pd_epilogue epilogue


cdef inline pd_matrix dense_rows(pd_matrix slots) noexcept nogil:
    """One slot of every sample, as `copy` takes it."""
    slots.column_step = pd_size(slots.type)
    return slots


cdef inline pd_matrix dense_steps(pd_matrix slots) noexcept nogil:
    """Every slot of one sample."""
    return pd_matrix(slots.data, slots.type, slots.column_step, pd_size(slots.type))


cdef void copy_in(const Call *call, pd_matrix to, pd_matrix source, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    """Codes keep their zero point only as bytes."""
    cdef pd_matrix shift = pd_matrix(<char *> &call.zero_point, PD_S32, 0, 0)
    call.reals.copy(to, source, rows, columns, &shift if call.is_integer and to.type != PD_U8 else NULL)


cdef void load_states(const Call *call) noexcept nogil:
    cdef const Chunk *chunk = &call.chunk
    cdef int64_t zero = 0
    cdef pd_matrix zeros = pd_matrix(<char *> &zero, chunk.memory.type, 0, 0)
    cdef Py_ssize_t sample, unit, padded = chunk.blocks * chunk.tiles.lanes
    cdef float *row
    if padded > call.units:  # idle lanes are never stored, but a subnormal would be slow
        call.reals.copy(dense_rows(chunk.memory), zeros, chunk.samples, padded, NULL)
        call.reals.copy(dense_rows(chunk.hidden), zeros, chunk.samples, padded, NULL)
    call.reals.copy(dense_rows(chunk.memory), call.states[MEMORY], chunk.samples, call.units, NULL)
    copy_in(call, dense_rows(chunk.hidden), call.states[HIDDEN], chunk.samples, call.units)
    if call.is_integer:
        copy_in(call, dense_rows(chunk.states), call.states[HIDDEN], chunk.samples, call.units)
        for sample in range(chunk.samples):
            row = <float *> at(chunk.hidden, sample, 0).data
            for unit in range(call.units):
                row[unit] /= chunk.constants.multiplier


cdef void store_states(const Call *call) noexcept nogil:
    cdef const Chunk *chunk = &call.chunk
    cdef pd_matrix shift = pd_matrix(<char *> &call.minus_zero_point, PD_S32, 0, 0)
    call.reals.copy(call.states[LAST_HIDDEN], dense_rows(chunk.states), chunk.samples, call.units,
                    &shift if chunk.states.type == PD_S16 else NULL)
    if chunk.gates == 4:
        call.reals.copy(call.states[LAST_MEMORY], dense_rows(chunk.memory), chunk.samples, call.units, NULL)


cdef void begin_chunk(Call *call, Py_ssize_t first_time) noexcept nogil:
    cdef Chunk *chunk = &call.chunk
    cdef const Py_ssize_t *stride = call.source.stride
    cdef pd_matrix source = pd_matrix(call.source.data + first_time * stride[4], call.source.type,
                                      call.direction * stride[4], stride[1])
    cdef Py_ssize_t sample, part
    chunk.inputs.row_step = chunk.steps * chunk.inputs.column_step
    chunk.from_input.row_step = chunk.steps * chunk.from_input.column_step
    for sample in range(chunk.samples):
        copy_in(call, dense_steps(at(chunk.inputs, sample, 0)), source, chunk.steps, call.features)
        source.data += stride[3]
    for part in range(chunk.parts):
        chunk.progress[part].count = 0


cdef void end_chunk(const Call *call, Py_ssize_t first_time) noexcept nogil:
    """The last states move to the first slot, for the next chunk."""
    cdef const Chunk *chunk = &call.chunk
    cdef Py_ssize_t sample, padded = chunk.blocks * chunk.tiles.lanes
    cdef Py_ssize_t earliest = 0 if call.direction > 0 else chunk.steps - 1
    cdef pd_block block
    block.planar, block.row_step = False, call.direction * chunk.hidden.column_step
    block.channels, block.pixels, block.pixel_step = call.units, chunk.steps, 1
    for sample in range(chunk.samples):
        block.at[:] = [0, 0, 0, call.first_sample + sample, first_time - earliest]
        block.sums = at(chunk.hidden, sample, earliest + 1).data
        call.reals.finish(&call.epilogue, &block)
    call.reals.copy(dense_rows(chunk.hidden), dense_rows(at(chunk.hidden, 0, chunk.steps)), chunk.samples, padded, NULL)
    if call.is_integer:
        call.reals.copy(dense_rows(chunk.states), dense_rows(at(chunk.states, 0, chunk.steps)), chunk.samples, padded,
                        NULL)


cdef inline pd_matrix *buffer_of(Chunk *chunk, int index) noexcept:
    """In the order of BUFFER_NAMES."""
    cdef pd_matrix *buffers[BUFFERS]
    buffers[:] = [&chunk.inputs, &chunk.from_input, &chunk.from_state, &chunk.hidden, &chunk.states, &chunk.memory]
    return buffers[index]


cdef Weights weights_of(Panels panels, data, bint streams) except *:
    cdef const char *address = <const char *> vector_address(data, panels.nbytes, 1)
    cdef Weights weights = Weights(address, ceil_div(panels.depth, panels.per_unit), panels.panel_bytes,
                                   panels.has_totals, NULL)
    if streams and panels.per_unit == 1:
        weights.streaming = panels.family
    return weights


@cython.final
@cython.auto_pickle(False)
cdef class RecurrentEntry(Entry):
    """`problem` is a `TiledRecurrent`. `weights` has the (panels, data) for the input and for the state."""

    cdef Call template
    cdef BoundEpilogue epilogue
    cdef int source_slot, workers
    cdef int state_slots[STATES]  # or -1
    cdef uint8_t blanks[2]  # what stands for 0 in the states that a call leaves out
    cdef Booking bookings[BUFFERS]
    cdef Py_ssize_t samples, chunk_samples, chunk_steps
    cdef object kept

    def __init__(self, problem, Arguments arguments not None, ctx, epilogue, weights, bias, scales):
        cdef Call *call = &self.template
        cdef Chunk *chunk = &call.chunk
        cdef Kernels kernels = <Kernels?> problem.form.kernels
        cdef const pd_recurrent_kernels *family = <const pd_recurrent_kernels *> kernels.family("recurrent")
        cdef Argument source = arguments.read("src", problem.src, Leeway.STRIDED_VIEWS)
        self.kept, self.source_slot, call.source = (weights, bias, scales), source.slot, source.tensor(TENSOR_AXES)
        self.epilogue = BoundEpilogue(epilogue, arguments, ctx, TENSOR_AXES, leeway=Leeway.STRIDED_VIEWS)
        call.reals, chunk.tiles = kernels.reals, kernels.build
        call.length, self.samples, call.features = source.shape
        call.units, call.direction, chunk.gates = problem.units, -1 if problem.reverse else 1, problem.gates
        chunk.gates_kernel = family.lstm if problem.cell == "lstm" else family.gru
        chunk.blocks = ceil_div(call.units, kernels.lanes)
        self.chunk_steps, self.chunk_samples, chunk.group_samples, chunk.parts, self.workers = problem.sharing
        assert chunk.parts <= MAX_PARTS and (self.samples <= PD_FEW_ROWS or not problem.streams)
        chunk.input_weights = weights_of(weights[0][0], weights[0][1], False)
        chunk.state_weights = weights_of(weights[1][0], weights[1][1], problem.streams)
        chunk.constants.bias = <char *> vector_address(bias, 4 * chunk.blocks * kernels.lanes, kernels.unit_size)
        if scales is not None:
            chunk.constants.scales = <char *> vector_address(scales, chunk.gates * chunk.blocks * kernels.lanes, 4)
            chunk.constants.multiplier, chunk.constants.shift = problem.state_quantization(ctx)
            call.is_integer = True
            chunk.zero_point = call.zero_point = <int> chunk.constants.shift
            call.minus_zero_point, self.blanks[HIDDEN] = -call.zero_point, call.zero_point
        self.bind_states(problem, arguments)
        self.bind_buffers(problem.scratchpad, arguments)

    cdef int bind_states(self, problem, Arguments arguments) except -1:
        cdef Argument state
        cdef int index
        for index in range(STATES):
            name = STATE_NAMES[index]
            if name in problem.inputs:
                state = arguments.read(name, problem.inputs[name], Leeway.STRIDED_VIEWS)
            elif name in problem.outputs:
                state = arguments.write(name, problem.outputs[name], Leeway.STRIDED_VIEWS)
            else:
                self.state_slots[index] = -1
                self.template.states[index] = pd_matrix(<char *> &self.blanks[index % 2], PD_U8, 0, 0)
                continue
            self.state_slots[index] = state.slot
            self.template.states[index] = pd_matrix(NULL, state.type, state.strides[0], state.strides[1])
        return 0

    cdef int bind_buffers(self, scratchpad, Arguments arguments) except -1:
        """Each is booked as (samples, slots, values). Floating-point states are the hidden ones themselves."""
        cdef int index
        cdef pd_type type
        for index in range(BUFFERS):
            region = scratchpad.region(BUFFER_NAMES[index]) or scratchpad.region("hidden")
            self.bookings[index], type = arguments.booking(region), type_of(region.dtype)
            slot_bytes = region.shape[2] * pd_size(type)
            buffer_of(&self.template.chunk, index)[0] = pd_matrix(NULL, type, region.shape[1] * slot_bytes, slot_bytes)
        return 0

    cdef int run(self, char **addresses, char *scratch) except -1:
        cdef Call call = self.template
        cdef int index
        self.epilogue.load(&call.epilogue, addresses)
        for index in range(BUFFERS):
            buffer_of(&call.chunk, index).data = booked(self.bookings[index], scratch)
        while call.first_sample < self.samples:
            call.chunk.samples = min(self.chunk_samples, self.samples - call.first_sample)
            call.source.data = addresses[self.source_slot] + call.first_sample * call.source.stride[3]
            for index in range(STATES):
                if self.state_slots[index] >= 0:
                    call.states[index].data = addresses[self.state_slots[index]]
                    call.states[index].data += call.first_sample * call.states[index].row_step
            self.run_sequences(&call)
            call.first_sample += call.chunk.samples
        return 0

    cdef int run_sequences(self, Call *call) except -1:
        """All the steps of the chunk's samples."""
        cdef Chunk *chunk = &call.chunk
        cdef Py_ssize_t done = 0, first_time
        load_states(call)
        while done < call.length:
            chunk.steps = min(self.chunk_steps, call.length - done)
            first_time = done if call.direction > 0 else call.length - 1 - done
            begin_chunk(call, first_time)
            if chunk.parts > 1:
                run_jobs(run_part, chunk, chunk.parts, self.workers)
            else:
                run_jobs(run_group, chunk, ceil_div(chunk.samples, chunk.group_samples), self.workers)
            end_chunk(call, first_time)
            done += chunk.steps
            PyErr_CheckSignals()
        store_states(call)
        return 0
