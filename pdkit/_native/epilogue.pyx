"""The plan for what follows a convolution's sums. It serves every kernel, and ``ctx.finish``."""

cimport cython
from libc.math cimport INFINITY, fmaxf, fminf
from libc.string cimport memcpy

from pdkit._core cimport scale_products
from pdkit._native.api cimport (
    PD_ADD, PD_CLIP, PD_PRELU, PD_S8, ceil_div, element, pd_block, pd_channels, pd_kernels, pd_operation, pd_step,
    pd_uniform
)
from pdkit._native.buffers cimport address, region_address, vector_address
from pdkit._native.parallel cimport run_jobs

from pdkit._arrays import dtypes
from pdkit import post_ops
from pdkit import scales as scale_utilities
from pdkit._native import table
from pdkit.broadcast import Strategy
from pdkit._arrays.dtypes import name_of
from pdkit.errors import InvalidArgument
from pdkit.memory import dense
from pdkit.post_ops import Binary, Eltwise, Sum, extract_strategies
from pdkit.scales import book_precomputed_scales

cdef enum:
    # About 20 microseconds of work, which is worth a thread.
    JOB_ELEMENTS = 1 << 16

cdef dict TYPES = {name: index for index, name in enumerate(dtypes.STORED)}
cdef dict OPERATIONS = {name: index for index, name in enumerate((*post_ops.ELTWISE, *post_ops.BINARY))}
# Operands that broadcast in these ways vary along all the spatial axes or none.
cdef set CONSTANT_IN_SPACE = {
    Strategy.SCALAR, Strategy.PER_OC, Strategy.PER_OC_SPATIAL, Strategy.PER_MB, Strategy.SPATIAL
}
cdef set WHOLE_IN_SPACE = {Strategy.NO_BROADCAST, Strategy.PER_MB_SPATIAL, Strategy.BATCH}


cdef pd_type type_of(dtype) except *:
    return <pd_type> <int> TYPES[name_of(dtype)]


cdef pd_tensor tensor_of(desc) except *:
    """A description's type and strides, with missing spatial axes put in front."""
    cdef pd_tensor tensor
    cdef tuple strides = desc.strides
    cdef int axis, missing = 5 - len(strides)
    tensor.data, tensor.type = NULL, type_of(desc.dtype)
    for axis in range(5):
        tensor.stride[axis] = strides[axis] if axis < 2 else 0 if axis < 2 + missing else strides[axis - missing]
    return tensor


cdef pd_channels channel_values(array, Py_ssize_t channels) except *:
    """One 4-byte value, or one for each channel."""
    cdef bint per_channel = len(array) != 1
    return pd_channels(vector_address(array, channels if per_channel else 1, 4), per_channel)


cdef void bind_uniform(pd_epilogue *bound) noexcept:
    cdef pd_uniform *uniform = &bound.uniform
    cdef float lowest = -128 if bound.dst.type == PD_S8 else 0
    uniform.dst_scale = (<const float *> bound.dst_scale.values)[0]
    uniform.dst_zero_point = (<const int *> bound.dst_zero_point.values)[0]
    uniform.low = fminf(fmaxf(uniform.low * uniform.dst_scale + uniform.dst_zero_point, lowest), lowest + 255)
    uniform.high = fmaxf(fminf(uniform.high * uniform.dst_scale + uniform.dst_zero_point, lowest + 255), lowest)


cdef struct Whole:
    const pd_kernels *kernels
    pd_epilogue epilogue
    pd_tensor sums
    bint planar
    Py_ssize_t channels, depth, height, width, run, runs


cdef void finish_run(void *context, Py_ssize_t job, int worker, Py_ssize_t previous) noexcept nogil:
    cdef Whole *whole = <Whole *> context
    cdef pd_block block
    cdef Py_ssize_t row = job // whole.runs
    block.at[:] = [row // whole.height // whole.depth, 0, row // whole.height % whole.depth, row % whole.height,
                   job % whole.runs * whole.run]
    block.sums = element(&whole.sums, block.at[0], 0, block.at[2], block.at[3], block.at[4])
    block.planar, block.row_step = whole.planar, whole.sums.stride[1 if whole.planar else 4]
    block.channels, block.pixels, block.pixel_step = whole.channels, min(whole.run, whole.width - block.at[4]), 1
    whole.kernels.finish(&whole.epilogue, &block)


@cython.auto_pickle(False)
cdef class Epilogue:
    def __init__(self, sums, result, bias, attr, bint exact, scratchpad):
        cdef pd_epilogue *plan = &self.template
        self.kernels = table.kernels("f64" if sums.dtype == dtypes.FLOAT64 else "f32")
        self.result, self.channels = result, result.shape[1]
        self.result_layout = result.shape, result.strides, result.dtype.itemsize
        self.bias_size = 0 if bias is None else bias.dtype.itemsize
        self.integer_bias = bias is not None and bias.dtype == dtypes.INT32

        # Adding -0.0 changes nothing, not even the sign of a zero.
        self.neutral_floats[0], self.neutral_floats[1], self.neutral_double = 1, -0.0, -0.0
        plan.scale = plan.dst_scale = pd_channels(&self.neutral_floats[0], False)
        plan.sum_bias = plan.dst_zero_point = pd_channels(&self.neutral_integer, False)
        plan.bias = pd_channels(&self.neutral_floats[1], False)
        if sums.dtype == dtypes.FLOAT64:
            plan.bias.values = &self.neutral_double
        plan.dst, plan.integer_sums, plan.exact = tensor_of(result), sums.dtype == dtypes.INT32, exact
        plan.has_sum_bias, plan.low, plan.high = self.integer_bias, -INFINITY, INFINITY
        self.linear, self.operands = True, []
        if attr.post_ops:
            self._plan_steps(attr.post_ops)
        plan.uniform = pd_uniform(1, 0, plan.low, plan.high)
        varies = any([kind["dst"].per_channel for kind in (attr.scales, attr.zero_points) if "dst" in kind])
        self.fits_registers = plan.step_count == 0 and not varies
        if attr.scales:
            book_precomputed_scales(scratchpad, attr, self.channels)
            self.products = scratchpad.region(scale_utilities.PRODUCTS)
            if "dst" in attr.scales:
                scratchpad.book("dst_scale_reciprocals", self.channels, dtypes.FLOAT32)
                self.reciprocals = scratchpad.region("dst_scale_reciprocals")

    def _plan_steps(self, chain):
        cdef pd_epilogue *plan = &self.template
        cdef pd_step *step = plan.steps
        strategies = iter(extract_strategies(chain, self.result))
        for entry in chain:
            step = &plan.steps[plan.step_count]
            if isinstance(entry, Eltwise):
                step.operation, step.alpha = <pd_operation> <int> OPERATIONS[entry.name], entry.alpha
                step.beta = entry.beta
                if entry.name == "clip_v2":
                    step.operation = PD_CLIP
                elif entry.name == "relu" and entry.alpha == 0:
                    step.operation, step.beta = PD_CLIP, INFINITY
            elif isinstance(entry, Sum):
                step.operation, step.alpha, step.beta, step.operand = PD_ADD, entry.scale, entry.zero_point, plan.dst
                self.operands.append((plan.step_count, None))
            else:
                step.operation, step.alpha, step.beta = PD_PRELU, 1, 0
                if isinstance(entry, Binary):
                    step.operation = <pd_operation> <int> OPERATIONS[entry.name]
                    step.alpha, step.beta = entry.scale, entry.zero_point
                self._plan_operand(dense(entry.operand), next(strategies))
            plan.step_count += 1
        if step.operation == PD_CLIP:  # kernels can do a final clamp on their registers
            plan.low, plan.high = step.alpha, step.beta
            plan.step_count -= 1

    def _plan_operand(self, desc, strategy):
        cdef pd_tensor *operand = &self.template.steps[self.template.step_count].operand
        cdef int axis, missing = 5 - desc.ndim
        operand[0] = tensor_of(desc)
        for axis in range(desc.ndim):
            if desc.shape[axis] != self.result.shape[axis] or (axis >= 2 and strategy in CONSTANT_IN_SPACE):
                operand.stride[axis + missing * (axis >= 2)] = 0
        self.linear &= strategy in CONSTANT_IN_SPACE or strategy in WHOLE_IN_SPACE
        self.operands.append((self.template.step_count, (desc.shape, desc.strides, desc.dtype.itemsize)))

    cdef int bind(self, pd_epilogue *bound, result, values, operands, buffer) except -1:
        """The plan with one call's addresses. With no `result`, the caller sets dst."""
        cdef Py_ssize_t index, count, taken = 0
        cdef const float *dst_scales
        cdef float *floats
        cdef float src_scale = 1
        memcpy(bound, &self.template, <char *> &self.template.steps[self.template.step_count] - <char *> &self.template)
        if result is not None:
            shape, strides, size = self.result_layout
            bound.dst.data = <char *> address(result, shape, strides, size, True)
        for index, layout in self.operands:
            bound.steps[index].operand.data = bound.dst.data
            if layout is not None:
                shape, strides, size = layout
                bound.steps[index].operand.data = <char *> address(operands[taken], shape, strides, size, False)
                taken += 1
        if self.bias_size:
            (&bound.sum_bias if self.integer_bias else &bound.bias)[0] = pd_channels(
                vector_address(values.arrays["bias"], self.channels, self.bias_size), True)
        if not bound.integer_sums:
            return 0

        scales, zero_points = values.scales, values.zero_points
        if "dst" in zero_points:
            bound.dst_zero_point = channel_values(zero_points["dst"], self.channels)
        if "src" in scales:
            bound.scale = channel_values(scales["src"], 1)
            src_scale = (<const float *> bound.scale.values)[0]
        if "weights" in scales:
            bound.scale = channel_values(scales["weights"], self.channels)
        if self.products is not None:
            floats = <float *> region_address(buffer, self.products)
            count = self.channels if bound.scale.per_channel else 1
            if count * sizeof(float) > self.products.nbytes:
                raise InvalidArgument("scales['weights'] has more values than were described")
            scale_products(floats, src_scale, <const float *> bound.scale.values, count, 1)
            bound.scale.values = floats
        if self.reciprocals is not None:
            bound.dst_scale = channel_values(scales["dst"], self.channels)
            floats = <float *> region_address(buffer, self.reciprocals)
            dst_scales = <const float *> bound.dst_scale.values
            for index in range(self.channels if bound.dst_scale.per_channel else 1):
                floats[index] = <float> 1 / dst_scales[index]
            bound.dst_scale.values = floats
        bind_uniform(bound)
        return 0

    def apply(self, sums, layout, result not None, ctx, bint bias_added):
        """Finish a whole array of sums, which has the dense `layout`."""
        cdef Whole whole
        if layout.shape != self.result.shape:
            raise InvalidArgument(f"sums of shape {layout.shape} do not match the result's {self.result.shape}")
        # The locals keep these alive if another thread changes the context.
        operands, buffer = tuple(ctx.operands), ctx.scratchpad.buffer
        self.bind(&whole.epilogue, result, ctx, operands, buffer)
        if bias_added:
            whole.epilogue.bias, whole.epilogue.sum_bias = self.template.bias, self.template.sum_bias
        whole.kernels, whole.sums = self.kernels.build, tensor_of(layout)
        whole.sums.data = <char *> address(sums, layout.shape, layout.strides, self.kernels.unit_size, False)
        whole.planar, whole.channels = whole.sums.stride[4] == self.kernels.unit_size, self.channels
        sizes = (1,) * (5 - layout.ndim) + layout.shape[2:]
        whole.depth, whole.height, whole.width = sizes
        if layout.size == 0:
            return
        if self.linear:
            whole.depth, whole.height, whole.width = 1, 1, whole.depth * whole.height * whole.width
        whole.run = max(JOB_ELEMENTS // self.channels, 1) + 63 & ~63
        whole.runs = ceil_div(whole.width, whole.run)
        jobs = layout.shape[0] * whole.depth * whole.height * whole.runs
        run_jobs(finish_run, &whole, jobs, min(layout.size // JOB_ELEMENTS + 1, 1 << 16))
