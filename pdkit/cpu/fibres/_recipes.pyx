"""What each primitive does with a bundle of fibres."""

cimport cython
from libc.string cimport memcpy, memset

from pdkit._native.entry cimport Argument, Arguments, Booking, booked
from pdkit._native.table cimport Kernels
from pdkit.cpu.fibres._flat cimport Flat, finish_range, flat_of, read_range
from pdkit.cpu.fibres._kernels cimport PD_LARGEST, PD_MOMENTS, PD_PEAK, PD_POWERS, PD_SMALLEST, PD_TOTAL, pd_summary
from pdkit.cpu.fibres._sweeps cimport Bundle, Call, FibreEntry, summarize, transform


cdef inline void set_to_zero(const Bundle *bundle, char *reals) noexcept nogil:
    memset(reals, 0, bundle.count * bundle.call.kernels.unit_size)


cdef struct Reducing:
    pd_summary kind
    double divisor


cdef int reduce_bundle(Bundle *bundle) except -1 nogil:
    cdef const Call *call = bundle.call
    cdef const Reducing *settings = <const Reducing *> call.settings
    cdef Py_ssize_t count = bundle.count // call.cut.repeats
    cdef Py_ssize_t start = bundle.slab * (call.cut.fibres // call.cut.repeats) + bundle.first
    cdef char *values = bundle.terms.factors
    summarize(bundle, settings.kind, False)
    if call.result.is_plain:
        values = call.epilogue.dst.data + start * call.kernels.unit_size
    call.family.divide(values, bundle.totals.totals, settings.divisor, count)
    if not call.result.is_plain:
        finish_range(call.kernels, &call.result, &call.epilogue, start, count, values)
    return 0


@cython.final
@cython.auto_pickle(False)
cdef class ReductionEntry(FibreEntry):
    cdef Reducing settings

    def __init__(self, binding, str name):
        super().__init__(binding)
        self.settings.kind = PD_LARGEST if name == "max" else PD_SMALLEST if name == "min" else PD_TOTAL
        self.settings.divisor = self.template.cut.length * self.template.cut.repeats if name == "mean" else 1
        self.template.recipe, self.template.settings = reduce_bundle, &self.settings


cdef int softmax_bundle(Bundle *bundle) except -1 nogil:
    cdef const Call *call = bundle.call
    cdef bint is_log = (<const bint *> call.settings)[0]
    summarize(bundle, PD_PEAK, False)
    call.family.divide(bundle.terms.centres, bundle.totals.totals, 1, bundle.count)
    summarize(bundle, PD_POWERS, not is_log)
    call.family.softmax_terms(bundle.terms, bundle.totals.totals, bundle.count, is_log)
    set_to_zero(bundle, bundle.terms.shifts)
    return transform(bundle, not is_log)


@cython.final
@cython.auto_pickle(False)
cdef class SoftmaxEntry(FibreEntry):
    cdef bint is_log

    def __init__(self, binding, bint is_log):
        super().__init__(binding)
        self.is_log = is_log
        self.template.recipe, self.template.settings = softmax_bundle, &self.is_log


cdef struct Normalizing:
    double eps
    bint is_rms
    # For a group normalisation, in which each fibre is a channel: null, or a real for each of these.
    Py_ssize_t channels
    const char *scales
    const char *shifts


cdef void apply_channel_terms(Bundle *bundle, const Normalizing *settings) noexcept nogil:
    cdef Py_ssize_t size = bundle.call.kernels.unit_size, channel = bundle.first % settings.channels, done = 0, count
    while done < bundle.count:
        count = min(bundle.count - done, settings.channels - channel)
        if settings.scales:
            bundle.call.family.multiply(bundle.terms.factors + done * size, settings.scales + channel * size, count)
        if settings.shifts:
            memcpy(bundle.terms.shifts + done * size, settings.shifts + channel * size, count * size)
        done, channel = done + count, 0


cdef int normalize_bundle(Bundle *bundle) except -1 nogil:
    """Moments about zero serve for most data. Where they would cancel, they are taken again about the mean."""
    cdef const Call *call = bundle.call
    cdef const Normalizing *settings = <const Normalizing *> call.settings
    cdef double count = call.cut.length * call.cut.group * call.cut.repeats
    set_to_zero(bundle, bundle.terms.centres)
    summarize(bundle, PD_MOMENTS, False)
    if not settings.is_rms and call.family.recentre(bundle.terms.centres, bundle.totals, bundle.count, count):
        summarize(bundle, PD_MOMENTS, False)
    call.family.standard_terms(bundle.terms, bundle.totals, bundle.count, count, settings.eps, settings.is_rms)
    set_to_zero(bundle, bundle.terms.shifts)
    if settings.channels:
        apply_channel_terms(bundle, settings)
    return transform(bundle, False)


@cython.final
@cython.auto_pickle(False)
cdef class Parameter:
    """A scale or a shift, and the scratch region for it where it must be converted or reordered."""

    cdef int slot
    cdef Flat flat
    cdef Booking booking
    cdef Py_ssize_t count

    def __init__(self, Arguments arguments not None, Kernels kernels not None, Argument array not None, folded, region):
        self.slot, self.flat = array.slot, flat_of(kernels.reals, array, folded)
        self.booking, self.count = arguments.booking(region), region.shape[0]

    cdef char *reals(self, const Call *call, char **addresses, char *scratch) noexcept:
        cdef Flat flat = self.flat
        flat.tensor.data = addresses[self.slot]
        if flat.is_plain:
            return flat.tensor.data
        read_range(call.kernels, &flat, 0, self.count, booked(self.booking, scratch))
        return booked(self.booking, scratch)


@cython.final
@cython.auto_pickle(False)
cdef class NormalizationEntry(FibreEntry):
    """The parameters follow the fibres if there are `channels`, and with 0 the positions."""

    cdef Normalizing settings
    cdef Parameter scale, shift

    def __init__(self, binding, Parameter scale, Parameter shift, Py_ssize_t channels, double eps, bint is_rms):
        super().__init__(binding)
        self.scale, self.shift, self.settings = scale, shift, Normalizing(eps, is_rms, channels, NULL, NULL)
        self.template.recipe = normalize_bundle

    cdef int run(self, char **addresses, char *scratch) except -1:
        cdef Call call = self.template
        cdef Normalizing settings = self.settings
        cdef const char *scales = NULL if self.scale is None else self.scale.reals(&call, addresses, scratch)
        cdef const char *shifts = NULL if self.shift is None else self.shift.reals(&call, addresses, scratch)
        if settings.channels:
            settings.scales, settings.shifts = scales, shifts
        else:
            call.weights, call.biases = scales, shifts
        call.settings = &settings
        return self.run_call(&call, addresses, scratch)
