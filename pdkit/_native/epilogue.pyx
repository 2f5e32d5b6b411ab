"""An epilogue in the form that kernels read. `_framework/epilogue.py` describes and checks it."""

cimport cython
from libc.math cimport fmaxf, fminf
from libc.string cimport memcmp, memcpy

from pdkit._native.api cimport PD_ADD, PD_S8, pd_operation, pd_step, pd_tensor, pd_type, pd_uniform
from pdkit._native.buffers cimport vector_address
from pdkit._native.entry cimport type_of

# Values that change nothing. Adding -0.0 keeps even the sign of a zero.
cdef float[2] NEUTRAL_FLOATS = [1, -0.0]
cdef double[2] NEUTRAL_DOUBLES = [1, -0.0]
cdef int ZERO = 0


cdef pd_channels zeros() noexcept:
    """An int32 0 for every channel."""
    return pd_channels(&ZERO, False)


cdef void copy_epilogue(pd_epilogue *to, const pd_epilogue *epilogue) noexcept nogil:
    """Leaves out the unused steps, which are most of the struct."""
    memcpy(to, epilogue, <char *> &epilogue.steps[epilogue.step_count] - <char *> epilogue)


cdef pd_tensor broadcast_tensor(Argument operand, tuple result_shape, tuple axes) except *:
    """An operand with a stride of 0 wherever it stretches."""
    cdef pd_tensor tensor = operand.tensor(axes)
    cdef bint varies_in_space = False
    cdef int index
    for index in range(5):
        axis = axes[index]
        if axis is not None and operand.shape[axis] != result_shape[axis]:
            tensor.stride[index] = 0
        varies_in_space |= index >= 2 and axis is not None and operand.shape[axis] != 1
    if not varies_in_space:  # a driver may run on past the end of an axis of size 1, into the next line
        tensor.stride[2] = tensor.stride[3] = tensor.stride[4] = 0
    return tensor


cdef pd_uniform uniform_of(const pd_epilogue *epilogue) noexcept:
    cdef pd_uniform uniform = pd_uniform(1, 0, epilogue.low, epilogue.high)
    cdef float lowest = -128 if epilogue.dst.type == PD_S8 else 0
    if epilogue.integer_sums:
        uniform.dst_scale = (<const float *> epilogue.dst_scale.values)[0]
        uniform.dst_zero_point = (<const int *> epilogue.dst_zero_point.values)[0]
        uniform.low = fminf(fmaxf(uniform.low * uniform.dst_scale + uniform.dst_zero_point, lowest), lowest + 255)
        uniform.high = fmaxf(fminf(uniform.high * uniform.dst_scale + uniform.dst_zero_point, lowest + 255), lowest)
    return uniform


cdef bint is_residual(const pd_epilogue *epilogue, pd_type real) noexcept:
    cdef const pd_step *step = &epilogue.steps[0]
    if epilogue.step_count != 1 or epilogue.integer_sums or epilogue.quantized:
        return False
    if step.operation != PD_ADD or step.alpha != 1 or step.beta != 0:
        return False
    return (step.operand.type == epilogue.dst.type == real
            and memcmp(step.operand.stride, epilogue.dst.stride, sizeof(step.operand.stride)) == 0)


@cython.final
@cython.auto_pickle(False)
cdef class BoundEpilogue:
    """An epilogue with its bias, its scales and the strides of its arrays, for an entry to keep.

    `constants` has the `arrays`, `scales` and `zero_points`, as a context does. `axes` names the result's axis for
    each of a `pd_tensor`'s five, or None; the second is the one that per-channel values follow. Unless it `stores`,
    the driver sets dst itself. `leeway` is for the result and the operands.
    """

    def __init__(self, epilogue, Arguments arguments not None, constants, tuple axes not None, int first_operand=0,
                 bint stores=True, Leeway leeway=Leeway.CHANNEL_SLICES):
        cdef Argument result
        self.kept, self.tensors, self.channels = [], [], epilogue.channels
        self.dst_slot, self.template.dst.type = -1, type_of(epilogue.result.dtype)
        if stores:
            result = arguments.write(epilogue.result_name, epilogue.result, leeway)
            self.dst_slot, self.template.dst = result.slot, result.tensor(axes)
            self.tensors.append(result)
        self.bind_steps(epilogue, arguments, axes, first_operand, leeway)
        self.bind_values(epilogue, constants)
        self.template.uniform = uniform_of(&self.template)
        self.template.is_residual = stores and is_residual(&self.template, type_of(epilogue.real))

    cdef int bind_steps(self, epilogue, Arguments arguments, tuple axes, int first_operand, Leeway leeway) except -1:
        cdef Argument operand
        cdef pd_step *step
        cdef int index = 0, next_operand = first_operand
        steps, self.template.low, self.template.high = epilogue.program
        for operation, alpha, beta, desc, reads_result in steps[:PD_MAX_STEPS]:
            step = &self.template.steps[index]
            step.operation, step.alpha, step.beta = <pd_operation> <int> operation, alpha, beta
            self.operand_slots[index] = -1
            if reads_result:
                self.operand_slots[index], step.operand = self.dst_slot, self.template.dst
            elif desc is not None:
                operand = arguments.read(next_operand, desc, leeway)
                self.operand_slots[index] = operand.slot
                step.operand = broadcast_tensor(operand, epilogue.result.shape, axes)
                self.tensors.append(operand)
                next_operand += 1
            index += 1
        self.template.step_count = index
        return 0

    cdef int bind_values(self, epilogue, constants) except -1:
        cdef pd_epilogue *fields = &self.template
        cdef Py_ssize_t real_size = epilogue.real.itemsize
        cdef const char *neutral = <char *> NEUTRAL_DOUBLES if real_size == sizeof(double) else <char *> NEUTRAL_FLOATS
        fields.integer_sums, fields.exact, fields.quantized = epilogue.is_integer, epilogue.is_exact, epilogue.is_scaled
        fields.scale = fields.dst_scale = pd_channels(neutral, False)
        fields.bias = pd_channels(neutral + real_size, False)
        fields.sum_bias = fields.dst_zero_point = zeros()
        if epilogue.bias is not None:
            fields.has_sum_bias = epilogue.bias.dtype.kind == "i"
            if fields.has_sum_bias:
                fields.sum_bias = self.channel_values(constants.arrays["bias"], sizeof(int))
            else:
                fields.bias = self.channel_values(constants.arrays["bias"], real_size)
        if not epilogue.is_scaled:
            return 0
        scale, dst_scale = epilogue.multipliers(constants.scales)
        if scale is not None:
            fields.scale = self.channel_values(scale, real_size)
        if dst_scale is not None:
            fields.dst_scale = self.channel_values(dst_scale, real_size)
        if "dst" in constants.zero_points:
            fields.dst_zero_point = self.channel_values(constants.zero_points["dst"], sizeof(int))
        return 0

    cdef pd_channels channel_values(self, array, Py_ssize_t itemsize) except *:
        """One value, or one for each channel."""
        cdef bint per_channel = len(array) != 1
        self.kept.append(array)
        return pd_channels(vector_address(array, self.channels if per_channel else 1, itemsize), per_channel)

    cdef void load(self, pd_epilogue *epilogue, char **addresses) noexcept:
        """Fill in the struct for one call."""
        cdef int index
        copy_epilogue(epilogue, &self.template)
        if self.dst_slot >= 0:
            epilogue.dst.data = addresses[self.dst_slot]
        for index in range(epilogue.step_count):
            if self.operand_slots[index] >= 0:
                epilogue.steps[index].operand.data = addresses[self.operand_slots[index]]
