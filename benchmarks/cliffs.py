"""Shapes on which a convolution might take far longer than its arithmetic."""

import numpy as np

import pdkit
from benchmarks import cases
from benchmarks.arena import arena, contest
from benchmarks.contestants.our_cases import call
from benchmarks.measure import Row, check, seconds

CONTESTANTS = {"pdkit": "our_cases:ways", "PyTorch": "pytorch_cases:ways"}
# The sweep lists the cases in which pdkit takes more than this many times PyTorch's time.
SLOW = 1.5
# One round settles a case in which it takes less than this many times that. The others are timed in full.
CLEAR = 1.1
CASES = 300


def _by_scipy(case, first, second):
    """The result of a case with one channel. The batch is one more axis, along which the kernel has length 1."""
    from scipy import signal

    first, second = first[:, 0].astype(np.float64), second[:, 0].astype(np.float64)
    rank = first.ndim - 1
    strided = (slice(None), *[slice(None, None, case.stride)] * rank)
    border = [(0, 0)] + [(case.padding, case.padding)] * rank

    def spread(diff_dst):
        result = np.zeros((len(diff_dst), *((size - 1) * case.stride + 1 for size in diff_dst.shape[1:])))
        result[strided] = diff_dst
        return result

    if case.direction == "forward":
        result = signal.fftconvolve(np.pad(first, border), np.flip(second), "valid")[strided]
    elif case.direction == "data":
        inside = (slice(case.padding, case.padding + size) for size in case.src_shape[2:])
        result = signal.fftconvolve(spread(first), second)[(slice(None), *inside)]
    elif first.shape == second.shape and not case.padding:
        result = np.full((1,) * first.ndim, np.vdot(first, second))
    else:
        result = signal.fftconvolve(np.pad(first, border), np.flip(spread(second)), "valid")
    return result[:, None]


def _extreme(case, quick):
    """Its time in float32 and, unless it is a weight gradient, with post-ops and in 8 bits."""
    floats, integers = case.arrays(), case.arrays(np.int8)
    runs, wanted = {"float32": call(case, floats)}, {"float32": _by_scipy(case, *floats)}
    if case.direction != "weights":
        runs["post-ops"] = call(case, floats, post_ops=[pdkit.Eltwise("linear", 2, 1), pdkit.Eltwise("relu")])
        wanted["post-ops"] = np.maximum(2 * wanted["float32"] + 1, 0)
        integers[1] //= 16  # or a million products could pass int32, which pdkit refuses
        runs["int8"], wanted["int8"] = call(case, integers), _by_scipy(case, *integers)
    for name, run in runs.items():
        check(f"{case}{name}", run(), wanted[name])
    return Row(str(case), seconds(runs, quick))


def cliffs(options):
    """Extreme shapes in every direction, checked against SciPy, and narrow groups beside PyTorch."""
    for case in cases.EXTREME[2:3] if options.quick else cases.EXTREME:
        for direction in cases.DIRECTIONS:
            yield _extreme(case._replace(direction=direction), options.quick)
    with arena(CONTESTANTS) as contestants:
        for case in cases.NARROW[-1:] if options.quick else cases.NARROW:
            yield contest(contestants, str(case), (case,), options.quick)


def _factor(row):
    return row.seconds["pdkit"] / row.seconds.get("PyTorch", np.inf)


def sweep(options):
    """Seeded problems of every direction, rank, layout and aspect ratio beside PyTorch. It lists the slow ones."""
    numbers, rows = options.only or range(9 if options.quick else CASES), []
    with arena(CONTESTANTS) as contestants:
        for number in numbers:
            case = cases.drawn(options.seed, number)
            row = contest(contestants, f"{number}: {case}", (case,), quick=True)
            if _factor(row) > CLEAR and not options.quick:
                row = contest(contestants, row.name, (case,), quick=False, patience=0.1)
            rows.append(row)
            yield row
    slow = sorted((row for row in rows if _factor(row) > SLOW), key=_factor, reverse=True)
    if len(contestants) > 1:
        print(f"{len(slow)} of {len(rows)} take over {SLOW} times PyTorch's time")
    for row in slow:
        print(f"{_factor(row):6.2f}  {row.name}")
