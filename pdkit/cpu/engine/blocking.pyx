"""Cutting a problem into jobs. Only `sum_block` changes the order of any sum."""

cimport cython
from libc.math cimport sqrt

from pdkit._native import parallel

# Vector multiplications that repay waking a thread: nearly 2 microseconds, against 1 to start and join a loop.
WORK_PER_THREAD = 10_000
# Vector multiplications in a job: enough to outweigh its set-up, and few enough that threads finish together.
JOB_WORK = 20_000
# The same in a job of about 50 ms, after which Ctrl-C should get through.
LONGEST_JOB = 2 * 10**8
# With this many jobs each, threads that finish early even things out.
JOBS_PER_THREAD = 8
# A share of L2, which is 512 kB to 2 MB on current cores.
CACHED_BYTES = 256 << 10
# Prefetching sped up layers with tensors of 9 MB and more by up to 1.9 times on Zen 5, and slowed those under 5 MB.
STREAMED_BYTES = 8 << 20
# A float32 sum of n like terms errs by up to 6e-8 * sqrt(n) of itself, so one longer than this is summed in blocks.
LONGEST_PLAIN_SUM = 1152


cdef Py_ssize_t jobs_per_thread = JOBS_PER_THREAD


@cython.final
@cython.auto_pickle(False)
cdef class Blocking:
    """A job is a box of outputs by a range of parts: panels, channels or groups, as the driver has them."""

    cdef readonly object box, parts, parts_per_job, parts_outermost, workers

    def __init__(self, box, parts, parts_per_job, parts_outermost, workers):
        self.box, self.parts, self.parts_per_job = box, parts, parts_per_job
        self.parts_outermost, self.workers = parts_outermost, workers


# These two take Python's integers, since their callers' products may pass 64 bits.
def ceil_div(a, b):
    return -(-a // b)


def round_up(a, multiple):
    return -(-a // multiple) * multiple


cdef inline Py_ssize_t shares(Py_ssize_t total, Py_ssize_t size) except -1:
    if size < 1:
        raise ZeroDivisionError(f"cannot cut {total} into shares of {size}")
    return (total + size - 1) // size if total > 0 else 0


cpdef Py_ssize_t even_share(Py_ssize_t total, Py_ssize_t most, Py_ssize_t multiple=1) except -1:
    """The size of the fewest near-equal shares of `total`, none above `most`; their count is a `multiple`."""
    cdef Py_ssize_t count = max(shares(total, max(most, 1)), 1)
    return max(shares(total, shares(count, multiple) * multiple), 1)


def panel_vectors(Py_ssize_t vectors, kernels):
    """The width of the panels that hold these. A tile one vector wide is slow, so a wider one may take its place."""
    cdef Py_ssize_t usual = even_share(vectors, kernels.max_vectors)
    cdef bint has_wider = usual == 2 and vectors % 2 and kernels.max_rows[3]
    return 3 if has_wider and vectors % 3 != 1 else usual


def workers_for(double work):
    return <int> max(min(work / <double> WORK_PER_THREAD, <double> parallel.most_threads()), 1)


def sum_block(double products):
    """How many of a sum's products to add up at a time. Adding the blocks errs too, so they grow with the sum."""
    return max(<Py_ssize_t> LONGEST_PLAIN_SUM, <Py_ssize_t> (2 * sqrt(products)))


def stays_cached(nbytes):
    return nbytes <= CACHED_BYTES


def is_streamed(desc):
    return desc.size * desc.dtype.itemsize > STREAMED_BYTES


def choose_box(counts, Py_ssize_t pixels, Py_ssize_t fewest_lines=1):
    """About this many pixels of one slice, in whole lines if `fewest_lines` of them fit."""
    cdef Py_ssize_t height = counts[1], width = counts[2]
    cdef Py_ssize_t lines = even_share(height, max(pixels // max(width, 1), min(fewest_lines, pixels)))
    return 1, lines, width if 0 < 2 * lines * width <= 3 * pixels else even_share(width, pixels // lines)


cpdef Py_ssize_t box_count(counts, box) except -1:
    return shares(counts[0], box[0]) * shares(counts[1], box[1]) * shares(counts[2], box[2])


def share_parts(Py_ssize_t parts, Py_ssize_t places, Py_ssize_t workers, Py_ssize_t most):
    """Parts per job: up to `most`, and fewer if the threads need more jobs. It divides `parts` where it can."""
    cdef Py_ssize_t size, wanted = shares(jobs_per_thread * workers, max(places, 1)) if workers > 1 else 1
    most = max(min(most, parts // wanted), 1)
    for size in range(most, most // 3, -1):
        if parts % size == 0:
            return size
    return most


def balance(counts, box, Py_ssize_t copies, Py_ssize_t workers, Py_ssize_t smallest):
    """A box, of at least `smallest` pixels, that gives each thread as many jobs as the others."""
    cdef Py_ssize_t jobs = copies * box_count(counts, box)
    if workers == 1 or jobs >= 2 * jobs_per_thread * workers:
        return box
    cdef int axis = 1 if box[1] > 1 else 2
    cdef Py_ssize_t boxes = shares(counts[axis], box[axis])
    if jobs % workers == 0 and (boxes == 1 or boxes % workers == 0 or counts[axis] % box[axis] == 0):
        return box
    cut = list(box)
    cut[axis] = even_share(counts[axis], box[axis], workers)
    return tuple(cut) if cut[1] * cut[2] >= smallest else box
