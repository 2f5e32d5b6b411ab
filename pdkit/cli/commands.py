"""What each command finds out about one layer, as the dictionary that ``--json`` prints."""

import dataclasses
import math
import time
from typing import Any

from pdkit._framework import verbose
from pdkit._framework.descriptor import checked_call
from pdkit.cli.layers import LAYOUTS, Layer
from pdkit.errors import Unimplemented
from pdkit.primitives.convolution.base import Convolution
from pdkit.testing.case import BASES, Case
from pdkit.testing.kinds.convolution.arguments import make_arguments
from pdkit.testing.outcome import Outcome, attempt, declines, origin
from pdkit.testing.verify import reference_for

Row = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Settings:
    implementation: type[Convolution] | None
    algorithm: str
    packs_once: bool
    seconds: float


def run(command: str, layer: Layer, settings: Settings) -> Row:
    row = {"name": layer.problem.name, "problem": str(layer.problem), "place": layer.place, "count": layer.count}
    row.update(notes=layer.notes, logged_ms=layer.logged_ms)
    if layer.case is None:
        return row | {"status": "skipped"}
    packs_once = settings.packs_once and layer.case.direction != "backward_weights"
    case = dataclasses.replace(layer.case, algorithm=settings.algorithm, call="packed" if packs_once else "plain")
    layouts = [list(LAYOUTS)[last] for last in case.channels_last]
    row.update(direction=case.direction, dtypes=case.dtypes, layouts=layouts, bias=case.bias)
    row["attributes"] = verbose.attributes_field(case.attr, None)
    if (cls := settings.implementation) and cls.direction != case.direction:
        return row | {"status": "declined", "reason": f"{cls.__name__} is for {cls.direction}"}
    try:
        found = {"explain": _explain, "check": _check, "bench": _bench}[command](case, settings)
    except Exception as error:
        if isinstance(error, Unimplemented) and (cls is None or declines(cls, case)):
            return row | {"status": "declined", "reason": "; ".join(map(str.strip, str(error).splitlines()[1:]))}
        if cls is None:
            raise
        return row | {"status": "failed", "reason": f"{origin(error)}: {error}"}
    if "ms" in found:
        found["gflops"] = layer.problem.operations / found["ms"] / 1e6
    return row | found


def _explain(case: Case, settings: Settings) -> Row:
    base, problem, own = BASES[case.direction], case.problem(), settings.implementation
    verdicts = [] if own is None else base.explain(implementation=own, **problem)
    verdicts += [verdict for verdict in base.explain(**problem) if verdict.implementation is not own]
    candidates = [{"name": each.name, "accepted": each.accepted, "reason": each.reason} for each in verdicts]
    chosen = next((each.implementation for each in verdicts[: 1 if own else None] if each.accepted), None)
    if chosen is None:
        return {"status": "declined", "candidates": candidates}
    descriptor = chosen(**problem)
    return {
        "status": "accepted",
        "implementation": descriptor.name,
        "algorithm": descriptor.algorithm,
        "scratchpad_bytes": descriptor.scratchpad.nbytes,
        "candidates": candidates,
    }


def _check(case: Case, settings: Settings) -> Row:
    implementation = settings.implementation or type(BASES[case.direction].create(**case.problem()))
    return outcome_row(attempt(implementation, case))


def outcome_row(outcome: Outcome) -> Row:
    row = {"status": outcome.status, "implementation": outcome.implementation.__name__}
    if outcome.reason:
        row["reason"] = outcome.reason
    if outcome.status == "failed":
        row["reproducer"] = outcome.reproducer
    return row


def _bench(case: Case, settings: Settings) -> Row:
    base, problem = BASES[case.direction], case.problem()
    descriptor = base.create(implementation=settings.implementation, **problem)
    arguments = make_arguments(reference_for(case), 0)
    row = {"status": "timed", "implementation": descriptor.name, "ms": _time(descriptor, arguments, case, settings)}
    if settings.implementation is not None:
        row["default_ms"] = _time(base.create(**{**problem, "algorithm": "auto"}), arguments, case, settings)
    return row


def _time(descriptor: Convolution, arguments: dict[str, Any], case: Case, settings: Settings) -> float:
    """The shortest run in milliseconds. As in a layer, the arguments are checked once and not in each call."""
    call = checked_call(descriptor, arguments, repacks=case.call != "packed")
    best, runs, deadline = math.inf, 0, time.perf_counter() + settings.seconds
    while runs < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call.run()
        best, runs = min(best, time.perf_counter() - start), runs + 1
    return best * 1e3
