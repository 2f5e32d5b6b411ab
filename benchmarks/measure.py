"""Test data, the check of results, and the timing method that every part uses."""

import re
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

ROUNDS, ROUND_SECONDS = 7, 0.008
# Slow calls are steadier, and stop at three rounds once this many seconds have gone.
PATIENCE = 0.3


class Row(NamedTuple):
    """One problem's time for each contestant. Ratios are to the first contestant."""

    name: str
    seconds: dict[str, float]
    note: str = ""
    repeats: int = 1


def random(rng, shape, dtype=np.float32, channels_last=False):
    """A random array that starts on a cache line."""
    # Not at the top, so that the process of another engine has none of pdkit in its memory.
    from pdkit._framework.layouts import allocate
    from pdkit.memory import MemoryDesc, dense_strides

    dtype = np.dtype(dtype)
    array = allocate(MemoryDesc(shape, dtype, dense_strides(shape, dtype.itemsize, channels_last)))
    if dtype.kind in "iu":  # small enough that oneDNN does not saturate without VNNI
        array[...] = rng.integers(0, 127, shape, np.int8) - np.int8(63 * (dtype.kind == "i"))
    else:
        array[...] = rng.standard_normal(shape, dtype=np.float32)
    return array


def check(name, got, wanted, tolerance=1e-4):
    """Stop unless integers agree within one step, or floats within a fraction of the largest value."""
    integers = got.dtype.kind in "iu"
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    if got.shape != wanted.shape:
        raise SystemExit(f"{name}: the results have shapes {got.shape} and {wanted.shape}")
    allowed, error = 1 if integers else tolerance * np.abs(wanted).max(), np.abs(got - wanted).max()
    if not error <= allowed:
        raise SystemExit(f"{name}: results differ by {error:.3g}, allowed {allowed:.3g}")


def megabytes(field):
    """This process's resident memory: "VmRSS" now, or "VmHWM" at its peak."""
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def once(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def one_round(run):
    """The median time of at least three calls and 8 ms of them, after one to warm up."""
    run()
    times, total = [], 0
    while len(times) < 3 or total < ROUND_SECONDS:
        times.append(once(run))
        total += times[-1]
    return statistics.median(times)


def best_of_rounds(time_each, quick, patience=PATIENCE):
    """The least of each time that ``time_each()`` returns in a dictionary. Taking turns shares out the noise."""
    start, rounds = time.perf_counter(), [time_each()]
    while not quick and len(rounds) < ROUNDS and (len(rounds) < 3 or time.perf_counter() - start < patience):
        rounds.append(time_each())
    return {name: min(times[name] for times in rounds) for name in rounds[0]}


def seconds(runs, quick):
    """The time of each call in a dictionary of them, in this process."""
    return best_of_rounds(lambda: {name: one_round(run) for name, run in runs.items()}, quick)
