"""The driver of a convolution and the depthwise one after it, band by band, with what lies between in cache."""

cimport cython
from libc.string cimport memmove

from pdkit._native.api cimport ceil_div, element, pd_size, pd_tensor
from pdkit._native.entry cimport Arguments, Booking, Entry, booked
from pdkit._native.parallel cimport run_jobs
from pdkit.cpu.engine._driver cimport Call, Driver, DriverEntry, Job
from pdkit.cpu.engine._staging cimport Span, clipped_span, window_of


cdef struct Calls:
    void *driver
    char *bands
    Call first, second


# Each thread's band comes after its own copy of the calls, which points at it.
cdef Py_ssize_t CALLS_BYTES = (sizeof(Calls) | 63) + 1


cdef void run_band(void *context, Py_ssize_t number, int worker, Py_ssize_t previous) noexcept nogil:
    (<FusedDriver> (<Calls *> context).driver).compute(<Calls *> context, number, worker, previous)


@cython.final
@cython.auto_pickle(False)
cdef class FusedDriver:
    """Runs the second driver's jobs. Each first has the first driver compute what it reads, into a band."""

    cdef Driver first, second
    cdef Py_ssize_t panel_channels, pitch, band_bytes
    cdef object region

    def __init__(self, Driver first, Driver second, panel_channels, scratchpad):
        self.first, self.second, self.panel_channels = first, second, panel_channels
        most_channels = second.parts - (second.jobs_per_place - 1) * second.parts_per_job
        self.pitch = most_channels * pd_size(second.source.tensor.type)
        first.streams_result = second.streams_source = False
        self.band_bytes = CALLS_BYTES + (first.box[0] * first.box[1] * first.box[2] * self.pitch | 63) + 1
        scratchpad.book("bands", (second.workers, self.band_bytes))
        self.region = scratchpad.region("bands")

    cdef void find_band(self, Span *spans, const Job *job) noexcept nogil:
        cdef int axis
        for axis in range(3):
            spans[axis] = clipped_span(&job.phases[axis], job.low[axis], job.counts[axis],
                                       self.second.source.sizes[axis])

    cdef Py_ssize_t keep_lines(self, const pd_tensor *band, const Span *spans, const Job *job,
                               Py_ssize_t previous) noexcept nogil:
        """Move up the lines that this band shares with the thread's last one, and return how many there are."""
        cdef Job last
        cdef Span old[3]
        if previous < 0:
            return 0
        self.second.find_job(&last, previous, -1)
        self.find_band(old, &last)
        cdef Py_ssize_t skipped = spans[1].first - old[1].first, lines = min(old[1].count - skipped, spans[1].count)
        if (skipped < 0 or lines <= 0 or last.image != job.image or last.first_part != job.first_part
                or last.low[0] != job.low[0] or last.low[2] != job.low[2]):
            return 0
        memmove(band.data, band.data + skipped * band.stride[3], lines * band.stride[3])
        return lines

    cdef void compute(self, const Calls *calls, Py_ssize_t number, int worker, Py_ssize_t previous) noexcept nogil:
        cdef Calls *own = <Calls *> (calls.bands + worker * self.band_bytes)
        cdef Job before, after
        cdef Span spans[3]
        cdef int axis
        before.workspace = calls.first.workspaces + worker * self.first.workspace_bytes
        after.workspace = calls.second.workspaces + worker * self.second.workspace_bytes
        if previous < 0:
            own[0] = calls[0]
            self.first.start(&own.first, before.workspace)
        self.second.find_job(&after, number, -1)
        self.find_band(spans, &after)
        cdef pd_tensor band = window_of(<char *> own + CALLS_BYTES, own.second.source.tensor.type, self.pitch, spans)

        before.image, before.same_box = after.image, False
        before.first_part = after.first_part // self.panel_channels
        before.end_part = ceil_div(after.end_part, self.panel_channels)
        for axis in range(3):
            before.phases[axis] = self.first.phases[axis][0]
            before.low[axis], before.counts[axis] = spans[axis].first, spans[axis].count
        cdef Py_ssize_t kept = self.keep_lines(&band, spans, &after, previous) if spans[0].count else 0
        before.low[1], before.counts[1] = before.low[1] + kept, before.counts[1] - kept
        band.data = element(&band, 0, -after.first_part, -spans[0].first, -spans[1].first, -spans[2].first)
        own.first.epilogue.dst = own.second.source.tensor = band
        if min(before.counts[0], before.counts[1], before.counts[2]) > 0:
            self.first.compute(&own.first, &before)
        self.second.compute(&own.second, &after)


@cython.final
@cython.auto_pickle(False)
cdef class FusedEntry(Entry):
    cdef FusedDriver driver
    cdef DriverEntry first, second
    cdef Booking bands

    def __init__(self, FusedDriver driver not None, Arguments arguments not None, stages, first_weights,
                 second_weights):
        """`stages` has the constants of each convolution."""
        self.driver, self.bands = driver, arguments.booking(driver.region)
        self.first = DriverEntry(driver.first, arguments, stages[0], first_weights, stores=False)
        self.second = DriverEntry(driver.second, arguments, stages[1], second_weights,
                                  first_operand=len(self.first.epilogue.tensors), reads=False)

    cdef int run(self, char **addresses, char *scratch) except -1:
        cdef Calls calls
        cdef Driver second = self.driver.second
        calls.driver, calls.bands = <void *> self.driver, booked(self.bands, scratch)
        self.first.load(&calls.first, addresses, scratch)
        self.second.load(&calls.second, addresses, scratch)
        return run_jobs(run_band, &calls, second.places * second.jobs_per_place, second.workers)
