"""Cutting a problem into jobs. No choice made here changes the order of any sum."""

from typing import NamedTuple

from pdkit._native import parallel
from pdkit.memory import Dims, MemoryDesc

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


class Blocking(NamedTuple):
    """A job is a box of outputs by a range of parts: panels, channels or groups, as the driver has them."""

    box: Dims
    parts: int
    parts_per_job: int
    parts_outermost: bool
    workers: int


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return -(-a // multiple) * multiple


def even_share(total: int, most: int, multiple: int = 1) -> int:
    """The size of the fewest near-equal shares of ``total``, none above ``most``; their count is a ``multiple``."""
    return max(ceil_div(total, round_up(max(ceil_div(total, max(most, 1)), 1), multiple)), 1)


def workers_for(work: float) -> int:
    return max(min(int(work // WORK_PER_THREAD), parallel.most_threads()), 1)


def stays_cached(nbytes: int) -> bool:
    return nbytes <= CACHED_BYTES


def is_streamed(desc: MemoryDesc) -> bool:
    return desc.size * desc.dtype.itemsize > STREAMED_BYTES


def choose_box(counts: Dims, pixels: int, fewest_lines: int = 1) -> Dims:
    """About this many pixels of one slice, in whole lines if ``fewest_lines`` of them fit."""
    _, height, width = counts
    lines = even_share(height, max(pixels // max(width, 1), min(fewest_lines, pixels)))
    return 1, lines, width if 0 < 2 * lines * width <= 3 * pixels else even_share(width, pixels // lines)


def box_count(counts: Dims, box: Dims) -> int:
    return ceil_div(counts[0], box[0]) * ceil_div(counts[1], box[1]) * ceil_div(counts[2], box[2])


def share_parts(parts: int, places: int, workers: int, most: int) -> int:
    """Parts per job: up to ``most``, and fewer if the threads need more jobs. It divides ``parts`` where it can."""
    wanted = ceil_div(JOBS_PER_THREAD * workers, max(places, 1)) if workers > 1 else 1
    most = max(min(most, parts // wanted), 1)
    return next((size for size in range(most, most // 3, -1) if parts % size == 0), most)


def balance(counts: Dims, box: Dims, copies: int, workers: int, smallest: int) -> Dims:
    """A box, of at least ``smallest`` pixels, that gives each thread as many jobs as the others."""
    jobs = copies * box_count(counts, box)
    if workers == 1 or jobs >= 2 * JOBS_PER_THREAD * workers:
        return box
    axis = 1 if box[1] > 1 else 2
    shares = ceil_div(counts[axis], box[axis])
    if jobs % workers == 0 and (shares == 1 or shares % workers == 0 or counts[axis] % box[axis] == 0):
        return box
    cut = (*box[:axis], even_share(counts[axis], box[axis], workers), *box[axis + 1 :])
    return cut if cut[1] * cut[2] >= smallest else box
