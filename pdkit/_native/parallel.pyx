"""The one parallel loop of the convolutions, and the policy for how many threads it gets."""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange


cdef extern from "threads.h" nogil:
    const bint PD_OPENMP
    int pd_thread_limit
    int pd_openmp_threads()
    int pd_openmp_cpus()
    bint pd_prepare_fork()
    double pd_seconds()
    Py_ssize_t pd_take(Py_ssize_t *counter)

cdef enum:
    MAX_WORKERS = 256

OPENMP = PD_OPENMP
MAX_THREADS = MAX_WORKERS

cdef double SIGNAL_INTERVAL = 0.1
# A thread that loses its core holds the others at the barrier for a scheduler slice, a millisecond or more.
cdef double STALL = 0.7e-3
# Each stall doubles the time spent on one thread, up to this many times the stall; calm calls undo that.
cdef double MAX_PENALTY = 64
cdef double MAX_BACK_OFF = 0.5

cdef int chosen_threads = 0
cdef int default_ceiling = 1
cdef bint threads_usable = True, child_may_thread = True
cdef double serial_until = 0, penalty = 0, last_stall = 0


cdef struct Share:
    Py_ssize_t next, stop
    char own_cache_lines[112]

cdef struct Loop:
    Job job
    void *context
    int workers
    double start
    double first_done  # when worker 0, the calling thread, found no more jobs
    Py_ssize_t first_count
    Share shares[MAX_WORKERS]


cdef int allowed_threads() noexcept nogil:
    if not (PD_OPENMP and threads_usable):
        return 1
    # threadpoolctl changes OpenMP's figure, for the calling thread only, so it is read each time.
    cdef int count = chosen_threads or min(pd_openmp_threads(), default_ceiling)
    return min(count, pd_thread_limit) if pd_thread_limit else count


cdef int team_size() noexcept nogil:
    """How many threads a loop that starts now should ask for."""
    return 1 if pd_seconds() < serial_until else allowed_threads()


cdef void work(Loop *loop, int worker) noexcept nogil:
    """Run this worker's share, which keeps its data in one core's cache from call to call, then help the others."""
    cdef Py_ssize_t job, previous = -1, count = 0, next_look = 1
    cdef Share *share
    cdef double now = loop.start
    cdef int turn
    for turn in range(loop.workers):
        share = &loop.shares[(worker + turn) % loop.workers]
        while now < loop.start + SIGNAL_INTERVAL:
            job = pd_take(&share.next)
            if job >= share.stop:
                break
            loop.job(loop.context, job, worker, previous)
            previous, count = job, count + 1
            if count == next_look:  # the clock costs as much as a small job's set-up, so a young loop seldom reads it
                now = pd_seconds()
                next_look += 8 if now < loop.start + 1e-3 else 1
    if worker == 0:
        loop.first_done = pd_seconds()
        loop.first_count = count


cdef void back_off_after_stall(const Loop *loop) noexcept nogil:
    global serial_until, penalty, last_stall
    cdef double now = pd_seconds(), start = loop.start, busy = loop.first_done - start
    # Waiting for another worker's last job is no stall. Arriving to find every job done is one.
    cdef double lost = now - start if loop.first_count == 0 else now - loop.first_done - 2 * busy / loop.first_count
    if lost < STALL or lost < 0.25 * (now - start):
        return
    penalty = min(2 * penalty + 1, MAX_PENALTY) if now - max(last_stall, serial_until) < 10 * lost else 0
    last_stall = now
    serial_until = now + min(penalty * lost, MAX_BACK_OFF)


cdef int run_jobs(Job job, void *context, Py_ssize_t count, int max_workers) except -1:
    """Run jobs 0 to count - 1 without the GIL, in any order, stopping for signals about every 100 ms."""
    cdef Loop loop
    cdef int worker, workers = 1
    cdef bint unfinished = count > 0
    if count == 1:  # for a tiny problem, even reading the clock would show
        with nogil:
            job(context, 0, 0, -1)
        return 0
    if max_workers > 1 and count > 1:
        workers = min(allowed_threads(), max_workers, count, MAX_WORKERS)
    loop.job, loop.context, loop.workers = job, context, workers
    for worker in range(workers):
        loop.shares[worker].next = count * worker // workers
        loop.shares[worker].stop = count * (worker + 1) // workers

    while unfinished:
        with nogil:  # waiting for the GIL afterwards is no stall
            loop.start = pd_seconds()
            if workers == 1 or loop.start < serial_until:
                work(&loop, 0)
            else:
                for worker in prange(workers, num_threads=workers, schedule="static"):
                    work(&loop, worker)
                back_off_after_stall(&loop)
        unfinished = False
        for worker in range(workers):
            unfinished |= loop.shares[worker].next < loop.shares[worker].stop
        if unfinished:
            PyErr_CheckSignals()
    return 0


def cpu_count():
    """The CPUs that affinity allows. Only OpenMP knows them once OMP_PROC_BIND has made it pin this thread to one."""
    return pd_openmp_cpus()


def thread_count():
    """The number of threads that a large problem would get from this thread."""
    return allowed_threads()


def most_threads():
    """The number of threads to book memory for, whatever temporary limit is in force."""
    return chosen_threads or default_ceiling


def choose_threads(int count):
    """Fix the thread count; 0 restores the default."""
    global chosen_threads
    chosen_threads = count


def limit_threads(int count):
    """Limit the loops that this thread starts, or with 0 do not. Returns the limit that was in force."""
    global pd_thread_limit
    earlier, pd_thread_limit = pd_thread_limit, count
    return earlier


def set_default_ceiling(int count):
    global default_ceiling
    default_ceiling = count


def before_fork():
    global child_may_thread
    child_may_thread = pd_prepare_fork()


def after_fork_in_child():
    global threads_usable
    threads_usable = threads_usable and child_may_thread
