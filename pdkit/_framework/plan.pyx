"""The one way to run a primitive. Functions, layers, descriptors, the command line and graphs all call a `Plan`."""

cimport cython
cimport numpy as cnp
from libc.string cimport memcmp

from pdkit._native.buffers cimport borrow, empty, give_back, may_overlap
from pdkit._native.entry cimport MAX_ARGUMENTS, Arguments, Entry, Leeway, usable_strides
from pdkit._native.keys cimport layouts, plain_layouts

import time

from pdkit._arrays.overlap import check_disjoint
from pdkit._framework import verbose
from pdkit._framework.constants import CONSTANT_INPUTS
from pdkit._framework.context import Context
from pdkit._framework.description import bind_constants, converted_input, log_run
from pdkit._framework.dispatch import is_built_in
from pdkit._framework.layouts import allocate, conforms, copy_as
from pdkit._framework.native import NativeImplementation
from pdkit._framework.scratchpad import Grantor
from pdkit._runtime import caches
from pdkit.errors import InvalidArgument

cnp.import_array()

cdef enum:
    # Packing small weights costs far more than comparing them, and a loop often calls a function with the same ones.
    # So the latest plans without constants keep a copy of weights up to this size, and the entry that was made for it.
    COMPARED_BYTES = 32 << 10
    COMPARING_PLANS = 16

cdef dict latest_entries = {}


cdef Leeway leeway_of(supports) except *:
    if "strided_views" in supports:
        return Leeway.STRIDED_VIEWS
    return Leeway.CHANNEL_SLICES if "channel_slices" in supports else Leeway.DENSE


@cython.final
@cython.auto_pickle(False)
cdef class Port:
    """How one of the caller's arrays reaches a descriptor.

    `key` is the descriptor's name for it, or an operand's number, and `label` is the caller's name. `axes` turns the
    caller's axes into the descriptor's, unless it is None. Without a `desc`, the plan's `prepare` deals with it.
    A `held` array belongs to the plan, and does not come with the call.
    """

    cdef object key, label, desc, axes, held
    cdef bint is_output, is_copied
    # For an output that the plan allocates on the CPU: its layout, in the caller's axes.
    cdef tuple shape, strides

    def __init__(self, key, label, desc, axes=None, held=None):
        self.key, self.label, self.desc, self.axes, self.held = key, label, desc, axes, held

    cdef int fit(self, array, Leeway leeway) except -1:
        """Settle what arrays like this one need."""
        desc = self.desc
        if self.key == "bias" or (leeway == Leeway.CHANNEL_SLICES and str(self.key).endswith("weights")):
            leeway = Leeway.DENSE  # an epilogue reads the bias as a vector, and weights have no pixels
        if array is None and desc.device == "cpu":
            self.shape = desc.shape if self.axes is None else self.axes.outward_shape(desc.shape)
            self.strides = desc.strides if self.axes is None else self.axes.outward_shape(desc.strides)
        elif array is not None and desc is not None:
            view = self.inward(array)
            if desc.device == "cpu":
                self.is_copied = usable_strides(view, desc, leeway) is None
            else:
                self.is_copied = not conforms(view, desc)
        return 0

    cdef object inward(self, array):
        return array if self.axes is None else self.axes.inward(array)

    cdef object new_output(self):
        if self.shape is not None:
            return empty(self.shape, self.desc.dtype, self.strides)
        return allocate(self.desc) if self.axes is None else self.axes.outward(allocate(self.desc))


@cython.final
@cython.internal
@cython.auto_pickle(False)
cdef class KeptEntry:
    """An entry, and the port that each of its slots gets its address from."""

    cdef Entry entry
    cdef int count
    cdef int ports[MAX_ARGUMENTS]  # or -1, for a constant
    cdef char *constants[MAX_ARGUMENTS]
    cdef dict copies  # of the weights and bias that it was made for, by port, if those come with each call

    def __cinit__(self, Entry entry, Arguments arguments, tuple ports, dict copies):
        cdef int slot
        positions = {(<Port> port).key: position for position, port in enumerate(ports) if port is not None}
        self.entry, self.count, self.copies = entry, len(arguments.keys), copies
        for slot in range(self.count):
            self.ports[slot], self.constants[slot] = positions.get(arguments.keys[slot], -1), arguments.addresses[slot]

    cdef bint serves(self, list arrays) except -1:
        for position, copy in self.copies.items():
            if memcmp(cnp.PyArray_DATA(arrays[position]), cnp.PyArray_DATA(copy), cnp.PyArray_NBYTES(copy)):
                return False
        return True

    cdef int run(self, list arrays, buffer) except -1:
        cdef char *addresses[MAX_ARGUMENTS]
        cdef int slot
        for slot in range(self.count):
            addresses[slot] = self.constants[slot]
            if self.ports[slot] >= 0:
                addresses[slot] = <char *> cnp.PyArray_DATA(arrays[self.ports[slot]])
        return self.entry.run(addresses, <char *> cnp.PyArray_DATA(buffer))


@cython.final
@cython.auto_pickle(False)
cdef class Plan:
    """A descriptor, bound to its constants and to the views and copies that arrays like `arrays` need.

    It takes an array for each port that holds none: None where the port is None, and for an output that it should
    allocate. Outputs come last. Without `constants`, the weights are among the ports, and each call packs them.
    `prepare(arrays, operands)` may replace entries of the first, and returns the operands that are left.
    """

    cdef readonly object descriptor
    cdef object constants, prepare, layouts
    cdef tuple ports
    cdef Py_ssize_t first_output, scratch_bytes, generation
    cdef bint is_native, is_in_place
    cdef KeptEntry kept

    def __init__(self, descriptor, ports, tuple arrays not None, constants=None, prepare=None):
        cdef Leeway leeway = leeway_of(descriptor.supports)
        cdef Py_ssize_t position = 0
        cdef Port port
        self.descriptor, self.constants, self.prepare, self.ports = descriptor, constants, prepare, tuple(ports)
        self.layouts, self.scratch_bytes = layouts(arrays), descriptor.scratchpad.nbytes
        self.is_native = getattr(descriptor.execute, "__func__", None) is NativeImplementation.execute
        self.is_in_place, self.first_output = prepare is None, len(self.ports) - len(descriptor.outputs)
        for port in self.ports[self.first_output:]:
            port.is_output = True
        for port in self.ports:
            if port is not None:
                port.fit(arrays[position] if port.held is None else port.held, leeway)
                self.is_in_place &= not port.is_copied
            position += port is None or port.held is None

    def with_constants(self, constants):
        """A plan for the same arrays, with other weights or scales of the same description."""
        cdef Plan twin = Plan.__new__(Plan)
        twin.descriptor, twin.constants, twin.prepare, twin.ports = self.descriptor, constants, self.prepare, self.ports
        twin.layouts, twin.scratch_bytes, twin.first_output = self.layouts, self.scratch_bytes, self.first_output
        twin.is_native, twin.is_in_place = self.is_native, self.is_in_place
        return twin

    def __call__(self, *arrays, values=None, scratch=None):
        """Run, and return the output or a tuple of several.

        `values` replaces the constants' scales and zero points, and `scratch` is the caller's own scratch memory.
        """
        if layouts(arrays) != self.layouts:
            raise InvalidArgument("these arrays differ in shape, type or strides from those that were planned for")
        return self.run(arrays, values, scratch)

    cdef object run(self, tuple given, values, scratch):
        cdef list arrays = self.complete(given)
        cdef KeptEntry kept = self.kept if self.kept is not None else latest_entries.get(self)
        started = time.perf_counter() if verbose.enabled else None
        buffer = borrow(self.scratch_bytes) if scratch is None else scratch
        if kept is not None and values is None and scratch is None and (kept.copies is None or kept.serves(arrays)):
            kept.run(arrays, buffer)
        else:
            self.run_in_context(arrays, values, buffer)
        if scratch is None:
            give_back(buffer)
        if started is not None:
            log_run(self.descriptor, time.perf_counter() - started)
        return arrays[self.first_output] if self.first_output == len(arrays) - 1 else tuple(arrays[self.first_output:])

    cdef list complete(self, tuple given):
        """An array for every port, with the outputs allocated or else checked."""
        cdef list arrays = []
        cdef Py_ssize_t position = 0
        cdef Port port
        for port in self.ports:
            if port is not None and port.held is not None:
                arrays.append(port.held)
                continue
            array = given[position]
            position += 1
            if port is not None and port.is_output:
                if array is None:
                    array = port.new_output()
                else:
                    self.check_output(port, array, arrays)
            arrays.append(array)
        return arrays

    cdef int check_output(self, Port port, output, list earlier) except -1:
        cdef Port other
        if cnp.PyArray_Check(output):
            if not cnp.PyArray_ISWRITEABLE(output):
                raise InvalidArgument(f"{port.label} is read-only")
            if not may_overlap(output, earlier):
                return 0
        named = {other.label: array for other, array in zip(self.ports, earlier) if other is not None}
        check_disjoint(output, port.label, named)
        return 0

    cdef int run_in_context(self, list given, values, buffer) except -1:
        """Make the views and copies, and hand them to the descriptor. Keep its entry if later calls need neither."""
        cdef dict arrays = {} if self.constants is None else dict(self.constants.arrays)
        cdef list stand_ins = []
        cdef Arguments arguments
        descriptor, constants = self.descriptor, self.constants
        operands = self.gather(given, arrays, stand_ins)
        if self.prepare is not None:
            operands = self.prepare(arrays, operands)
        holds_nothing = values is None and self.is_native and descriptor.reads_weights_afresh
        copies = self.copy_constants(arrays) if constants is None and values is None and not holds_nothing else None
        if constants is None or values is not None:
            constants = bind_constants(descriptor, arrays, values, None if constants is None else constants.packed)

        ctx = Context(descriptor, constants, arrays, operands, Grantor(descriptor.scratchpad, buffer))
        if self.is_native:
            arguments = Arguments(arrays, operands)
            entry = descriptor.make_entry(ctx, arguments)
            arguments.run(entry, buffer)
            if self.is_in_place and arguments.scratch_bytes <= self.scratch_bytes:
                if constants is self.constants or holds_nothing:
                    self.kept = KeptEntry(entry, arguments, self.ports, None)
                elif copies is not None:
                    remember(self, KeptEntry(entry, arguments, self.ports, copies))
        else:
            descriptor.execute(ctx)
        for output, stand_in in stand_ins:
            output[...] = stand_in
        return 0

    cdef dict copy_constants(self, dict arrays):
        """Swap small weights and bias for copies that an entry may keep, and return those by port. Or else None."""
        cdef dict positions = {}
        cdef Port port
        if not (self.is_native and self.is_in_place and is_built_in(type(self.descriptor))):
            return None
        for position, port in enumerate(self.ports):
            if port is not None and port.key in CONSTANT_INPUTS:
                array = arrays[port.key]
                if port.axes is not None and port.axes.moved:
                    return None
                if not cnp.PyArray_IS_C_CONTIGUOUS(array) or cnp.PyArray_NBYTES(array) > COMPARED_BYTES:
                    return None
                positions[position] = port.key
        for key in positions.values():
            arrays[key] = cnp.PyArray_NewCopy(arrays[key], cnp.NPY_CORDER)
        return {position: arrays[key] for position, key in positions.items()}

    cdef tuple gather(self, list given, dict arrays, list stand_ins):
        """Put the arrays in the descriptor's form, and return the operands. A copied output goes in `stand_ins`."""
        cdef list operands = []
        cdef Py_ssize_t position
        cdef Port port
        for position in range(len(self.ports)):
            port = self.ports[position]
            if port is None:
                continue
            array = view = port.inward(given[position])
            if port.is_copied and port.is_output:
                array = copy_as(view, port.desc) if self.descriptor.attr.reads_result else allocate(port.desc)
                stand_ins.append((view, array))
            elif port.is_copied:
                array = copy_as(converted_input(self.descriptor, port.key, view), port.desc)
            if type(port.key) is int:
                operands.append(array)
            else:
                arrays[port.key] = array
        return tuple(operands)


cdef int remember(Plan plan, KeptEntry kept) except -1:
    latest_entries[plan] = kept
    if len(latest_entries) > COMPARING_PLANS:
        latest_entries.pop(next(iter(latest_entries)), None)
    return 0


@cython.final
@cython.auto_pickle(False)
cdef class Plans:
    """The most recent plans, by their arrays' layouts and a key for all else. It holds only what they hold."""

    cdef dict plans
    cdef Py_ssize_t capacity

    def __init__(self, capacity):
        self.plans, self.capacity = {}, capacity

    cdef Plan current(self, key, arrays_key):
        cdef Plan plan = self.plans.get(arrays_key if key is None else (key, arrays_key))
        return plan if plan is not None and plan.generation == <Py_ssize_t> caches.generation else None

    def find(self, key, tuple arrays not None):
        return self.current(key, layouts(arrays))

    def add(self, key, Plan plan not None, generation):
        """Keep a plan whose making began in this `generation` of the caches."""
        plan.generation = generation
        if len(self.plans) >= self.capacity:
            self.plans.pop(next(iter(self.plans)), None)
        self.plans[plan.layouts if key is None else (key, plan.layouts)] = plan

    def run(self, key, tuple arrays not None):
        """The result, or None unless these are plain NumPy arrays that have a plan."""
        arrays_key = plain_layouts(arrays)
        cdef Plan plan = None if arrays_key is None else self.current(key, arrays_key)
        return None if plan is None else plan.run(arrays, None, None)
