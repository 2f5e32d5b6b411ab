"""How many threads pdkit uses."""

import contextlib
import math
import numbers
import os
from pathlib import Path

from pdkit._native import parallel
from pdkit._runtime import caches
from pdkit.errors import InvalidArgument


def get_num_threads() -> int:
    """The number of threads that a large problem would get now."""
    return parallel.thread_count()


def set_num_threads(count: int | None) -> None:
    """Fix the number of threads for the whole process, or restore the default with None.

    Results do not depend on it, and other libraries do not feel it.
    """
    if count is not None and not (isinstance(count, numbers.Integral) and 1 <= int(count) <= parallel.MAX_THREADS):
        raise InvalidArgument(f"the thread count must be None or from 1 to {parallel.MAX_THREADS}, not {count!r}")
    parallel.choose_threads(0 if count is None else int(count))
    caches.invalidate()  # descriptors book scratch memory for each thread


def cpu_quota(mount: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> float:
    """How many CPUs' worth of time this process may use: the least quota of its cgroup and of those above it."""
    quotas = [math.inf]
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        relative = Path(group.lstrip("/"))
        for folder in relative, *relative.parents:
            # A container may see only its own cgroup, at the top, and "max" or -1 means no quota.
            with contextlib.suppress(OSError, ValueError):
                text = " ".join((mount / controllers / folder / name).read_text() for name in files)
                quota, period = map(int, text.split())
                quotas += [quota / period] * (quota > 0)
    return min(quotas)


def _find_default() -> None:
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    count = int(asked) if asked.isdecimal() and int(asked) else math.ceil(min(parallel.cpu_count(), cpu_quota()))
    parallel.set_default_ceiling(min(count, parallel.MAX_THREADS))


_find_default()
os.register_at_fork(before=parallel.before_fork, after_in_child=parallel.after_fork_in_child)
