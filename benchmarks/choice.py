"""Whether the rule that picks an implementation picks a fast one."""

import contextlib
from functools import partial

import numpy as np

import pdkit
from benchmarks import cases
from benchmarks.measure import Row, check, once, seconds
from pdkit._framework.dispatch import candidates

CASES, CLOSE = 200, 1.15
# An implementation whose one call takes this many times the rule's is timed no further.
HOPELESS = 3
KINDS = {
    "forward": pdkit.ConvolutionForward,
    "data": pdkit.ConvolutionBackwardData,
    "weights": pdkit.ConvolutionBackwardWeights,
}


def _call(case, arrays, **options):
    """The data directions run as layers, whose weights are packed beforehand."""
    if case.direction == "weights":
        both = partial(pdkit.conv_backward_weights, *arrays, case.weights_shape, **case.geometry, **options)
        return lambda: both()[0]
    layer = pdkit.Conv if case.direction == "forward" else pdkit.ConvTranspose
    return partial(layer(arrays[1], **case.geometry, **options), arrays[0])


def _accepting(case, arrays):
    """A call and its result for each tuned implementation that can run the case. Named, none declines for cost."""
    kind = KINDS[case.direction]
    for each in candidates(kind, ["cpu"]):
        name = each.__name__.removesuffix(kind.__name__.removeprefix("Convolution"))
        if name != "Reference":
            with contextlib.suppress(pdkit.Unimplemented):
                run = _call(case, arrays, implementation=each)
                yield name, run, run()


def _row(number, case, quick):
    is_integer = case.direction == "forward" and number % 8 == 0
    arrays = case.arrays(np.int8 if is_integer else np.float32)
    runs, times = {"the rule": _call(case, arrays)}, {}
    wanted = runs["the rule"]()
    limit = HOPELESS * min(once(runs["the rule"]) for _ in range(2))
    for name, run, result in _accepting(case, arrays):
        check(f"{case}{name}", result, wanted)
        times[name] = min(once(run) for _ in range(2))
        if times[name] < limit:
            runs[name] = run
    return Row(f"{number}: {case}{'int8' * is_integer}", {"the rule": 0} | times | seconds(runs, quick))


def _regret(row):
    return row.seconds["the rule"] / min(row.seconds.values())


def choice(options):
    """Seeded layers on every implementation that can run them, beside the rule's choice. It lists the bad choices."""
    rows = []
    for number in options.only or range(6 if options.quick else CASES):
        rows.append(_row(number, cases.drawn_layer(options.seed, number), options.quick))
        yield rows[-1]
    bad = sorted((row for row in rows if _regret(row) > CLOSE), key=_regret, reverse=True)
    print(f"{len(rows) - len(bad)} of {len(rows)} choices are within {CLOSE - 1:.0%} of the best")
    for row in bad:
        print(f"{_regret(row):6.2f}  {row.name}, best by {min(row.seconds, key=row.seconds.get)}")
