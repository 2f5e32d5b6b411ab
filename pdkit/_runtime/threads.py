"""How many threads pdkit uses."""

import math
import numbers
import os
from pathlib import Path

from pdkit._native import parallel
from pdkit._runtime import caches
from pdkit.errors import InvalidArgument


def get_num_threads() -> int:
    """The number of threads that a large problem would get now.

    Returns
    -------
    int

    Examples
    --------
    >>> pdkit.get_num_threads() >= 1
    True
    """
    return parallel.thread_count()


def set_num_threads(count: int | None) -> None:
    """Fix the number of threads for the whole process. Results do not depend on it, and other libraries do not feel it.

    Parameters
    ----------
    count : int or None
        None restores the default.

    Examples
    --------
    >>> pdkit.set_num_threads(1)
    >>> pdkit.get_num_threads()
    1
    >>> pdkit.set_num_threads(None)
    """
    if count is not None and not (isinstance(count, numbers.Integral) and 1 <= int(count) <= parallel.MAX_THREADS):
        raise InvalidArgument(f"the thread count must be None or from 1 to {parallel.MAX_THREADS}, not {count!r}")
    parallel.choose_threads(0 if count is None else int(count))
    caches.invalidate()  # descriptors book scratch memory for each thread


def cpu_quota(mount: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> float:
    """How many CPUs' worth of time this process may use: the least quota of its cgroup and of those above it."""
    try:
        lines = os.fsdecode(membership.read_bytes()).split("\n")  # a group's name is a file's, in any encoding
    except OSError:
        return math.inf
    quotas = [math.inf]
    for line in lines:
        controllers, _, group = line.partition(":")[2].partition(":")
        relative = Path(group.lstrip("/"))
        # A container may see only its own cgroup, at the top.
        for folder in relative, *relative.parents:
            if not controllers:
                quotas.append(_quota_in(mount / folder, "cpu.max"))
            elif "cpu" in controllers.split(","):
                # Version 1 may list the controllers of a hierarchy in another order than its folder's name does.
                for hierarchy in {controllers, "cpu", "cpu,cpuacct", "cpuacct,cpu"}:
                    quotas.append(_quota_in(mount / hierarchy / folder, "cpu.cfs_quota_us", "cpu.cfs_period_us"))
    return min(quotas)


def _quota_in(folder: Path, *files: str) -> float:
    """The quota over the period, from files that together hold those two numbers. "max" or -1 means no quota."""
    try:
        quota, period = map(int, b" ".join((folder / name).read_bytes() for name in files).split())
    except (OSError, ValueError):
        return math.inf
    return quota / period if quota > 0 and period > 0 else math.inf


def _find_default() -> None:
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    count = int(asked) if asked.isdecimal() and int(asked) else math.ceil(min(parallel.cpu_count(), cpu_quota()))
    parallel.set_default_ceiling(min(count, parallel.MAX_THREADS))


_find_default()
os.register_at_fork(before=parallel.before_fork, after_in_child=parallel.after_fork_in_child)
