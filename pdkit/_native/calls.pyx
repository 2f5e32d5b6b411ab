"""A layer's repeated calls, which for a small convolution would spend more time in Python than in arithmetic."""

cimport cython

from pdkit._native.buffers cimport empty, may_overlap, signature_of

from pdkit._runtime import caches
from pdkit._framework import scratchpad
from pdkit._framework.context import Context
from pdkit._framework.scratchpad import Grantor, borrow

cdef list spare = scratchpad.spare_buffers
cdef Py_ssize_t kept_bytes = scratchpad.KEPT_BYTES, kept_buffers = scratchpad.KEPT_BUFFERS
cdef object blank = object.__new__, context_class = Context, grantor_class = Grantor, registry = caches


@cython.final
@cython.auto_pickle(False)
cdef class Shortcut:
    cdef object descriptor, execute, bookings, packed, scales, zero_points, stages, generation
    cdef object source_name, result_name, shape, dtype, strides
    cdef dict constants
    cdef Py_ssize_t nbytes


@cython.final
@cython.auto_pickle(False)
cdef class Shortcuts:
    """Does what ``Route.run`` and ``PrimitiveDescriptor._run`` do, for arrays that need no copy and no view."""

    cdef dict known
    cdef Py_ssize_t capacity

    def __cinit__(self, capacity):
        self.known, self.capacity = {}, capacity

    def add(self, key, descriptor, values, packed, generation):
        cdef Shortcut way = Shortcut()
        way.descriptor, way.execute, way.packed, way.generation = descriptor, descriptor.execute, packed, generation
        way.bookings, way.nbytes = descriptor.scratchpad, descriptor.scratchpad.nbytes
        constants, way.scales, way.zero_points, way.stages = values
        way.constants, way.source_name = dict(constants), descriptor._source_name
        way.result_name = descriptor._result_name
        way.shape, way.dtype, way.strides = descriptor.result.shape, descriptor.result.dtype, descriptor.result.strides
        if len(self.known) >= self.capacity:
            self.known.clear()
        self.known[key] = way

    def run(self, x, tuple operands not None, out):
        """The result, or None if these arrays have no shortcut."""
        cdef tuple inputs = (x,) + operands
        cdef Shortcut way = self.known.get(signature_of((x, out) + operands))
        if way is None or way.generation != registry.generation or (out is not None and may_overlap(out, inputs)):
            return None
        if out is None:
            out = empty(way.shape, way.dtype, way.strides)
        arrays = way.constants.copy()
        arrays[way.source_name], arrays[way.result_name] = x, out
        buffer = spare.pop() if spare and len(spare[len(spare) - 1]) >= way.nbytes else borrow(way.nbytes)

        # Setting the slots from here is several times quicker than running their constructors.
        grantor, ctx = blank(grantor_class), blank(context_class)
        grantor._bookings, grantor.buffer = way.bookings, buffer
        ctx.descriptor, ctx.arrays, ctx.packed, ctx.operands = way.descriptor, arrays, way.packed, operands
        ctx.scales, ctx.zero_points, ctx.stages, ctx.scratchpad = way.scales, way.zero_points, way.stages, grantor
        way.execute(ctx)
        if len(buffer) <= kept_bytes and len(spare) < kept_buffers:
            spare.append(buffer)
        return out
