"""Replays recordings, and makes those that are missing.

A *stretch* is the calls between two points at which shapes may differ from run to run: the start, and wherever a shape
depends on data. Each such point is a *fork*, which keeps a stretch for every outcome that it has met.
"""

import functools
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pdkit._graph.arena import Arena
from pdkit._graph.homes import Concatenation, Homes, OutgrownError, RehearsedError
from pdkit._graph.kinds import MEANINGS, as_results
from pdkit._graph.known import KnownValues
from pdkit._graph.lowering.elementwise import copy_out
from pdkit._graph.recipes import Recipes
from pdkit._graph.recorder import Call, Place, Recorder, TaskError, Timings, make_calls
from pdkit._graph.schedule import Role, Schedule, Task
from pdkit._runtime import caches

# Bounds on what a runner remembers. A call holds a few kilobytes, most of them its descriptor's.
MAX_CALLS = 6000
MAX_INPUT_SHAPES = 32
# With a value of this many bytes, recording twice costs less than the memory that copying would touch.
WORTH_REHEARSING = 8 << 20


class Fork(NamedTuple):
    """``find()`` gives the values that arrive here. ``task`` is None at the start, where those are the inputs."""

    task: Task | None
    find: Callable[[], Any]
    place: Place
    branches: dict[Hashable, "Stretch"]


class Stretch(NamedTuple):
    """``arrivals`` are where the fork's values go. It ends at another fork, or else with the graph's ``outputs``."""

    arrivals: list[Any]
    calls: list[Call]
    fork: Fork | None
    outputs: list[Any]


class Memo(NamedTuple):
    """What the stretches that one run records can reuse of each other's work."""

    known: KnownValues
    recipes: Recipes


class Runner:
    """Serves one run at a time. Without ``homes``, it notes the ``concatenations`` from which to find them."""

    def __init__(self, schedule: Schedule, algorithm: str) -> None:
        self._schedule, self._algorithm, self._arena = schedule, algorithm, Arena()
        self._start = Fork(None, tuple, Place(0, {"": None, **schedule.graph.constants}, []), {})
        self._sizes: dict[Hashable, int] = {}  # the calls recorded for each shape of inputs, the latest used last
        self._generation = caches.generation
        self._homes: Homes | None = None
        self.concatenations: list[Concatenation] = []

    def run(self, inputs: Sequence[Any], homes: Homes | None, timings: Timings | None = None) -> list[Any]:
        if homes is not self._homes or self._generation != caches.generation:
            self._homes, self._generation = homes, caches.generation
            self._start.branches.clear()
            self._sizes.clear()
        self.concatenations = []
        fork, arrived, memo = self._start, inputs, Memo(KnownValues(), Recipes())
        key = first_key = _layouts(inputs)
        self._sizes[first_key] = self._sizes.pop(first_key, 0)
        while True:
            stretch = fork.branches.get(key)
            if stretch is not None:
                _replay(stretch, arrived, timings)
            else:
                stretch = self._record(fork, arrived, memo, timings)
                if key is not None:
                    fork.branches[key] = stretch
                self._count(first_key, len(stretch.calls) + 1)
            if stretch.fork is None:
                return [owned(value) for value in stretch.outputs]
            fork = stretch.fork
            key, arrived = _outcome(fork, timings)

    def _count(self, key: Hashable, calls: int) -> None:
        """Note some new calls, and forget the inputs that were used longest ago until the rest are within bounds."""
        sizes = self._sizes
        sizes[key] = sizes.get(key, 0) + calls
        # However large a graph is, its latest recordings must fit.
        limit = max(MAX_CALLS, 4 * len(self._schedule.data))
        while len(sizes) > MAX_INPUT_SHAPES or sum(sizes.values()) > limit:
            oldest = next(iter(sizes))
            del sizes[oldest]
            self._start.branches.pop(oldest, None)

    def _record(self, fork: Fork, arrived: Sequence[Any], memo: Memo, timings: Timings | None) -> Stretch:
        schedule = self._schedule
        recorder = Recorder(schedule, self._arena, self._homes, self._algorithm, fork.place)
        values, arrivals, recorder.timings = recorder.values, [], timings
        names = schedule.graph.inputs if fork.task is None else fork.task.node.outputs
        for name, value in zip(names, arrived, strict=False):
            arrivals.append(recorder.kept(name, value) if isinstance(value, np.ndarray) else owned(value))
        values.update((name, value) for name, value in zip(names, arrivals, strict=False) if name)
        next_fork = _record_tasks(recorder, schedule.tasks, memo)
        self.concatenations += recorder.concatenations
        is_rehearsal = fork is self._start and next_fork is None and not recorder.calls_made
        if is_rehearsal and self.concatenations and self._arena.largest_value >= WORTH_REHEARSING:
            raise RehearsedError
        recorder.catch_up()
        outputs = [values[name] for name in schedule.graph.outputs] if next_fork is None else []
        return Stretch(arrivals, recorder.calls, next_fork, outputs)


def _record_tasks(recorder: Recorder, tasks: list[Task], memo: Memo) -> Fork | None:
    """Record tasks up to the next fork, which is returned, or to the end."""
    values, (known, recipes) = recorder.values, memo
    try:
        for task in tasks[recorder.position :]:
            node, role = task.node, task.role
            if role is Role.KNOWN:
                results = known.results(task, values)
            elif role is Role.DATA:
                recorder.task, recorder.position = task, task.position
                results = recipes.record(recorder, task)
            else:
                function = MEANINGS["numpy"] if role is Role.SIZED_BY_DATA else _contents
                find = functools.partial(function, *[values[name] for name in node.inputs], **task.attributes(values))
                return Fork(task, find, recorder.place(task.position + 1), {})
            if len(results) == 1 and (name := node.outputs[0]):  # as nearly always, and several times as quick
                values[name] = results[0]
            else:
                values.update([pair for pair in zip(node.outputs, results, strict=False) if pair[0]])
            for name in task.last_reads:
                del values[name]
    except (OutgrownError, TaskError):
        raise
    except Exception as error:
        raise TaskError(task) from error
    return None


def _replay(stretch: Stretch, arrived: Sequence[Any], timings: Timings | None) -> None:
    for place, value in zip(stretch.arrivals, arrived, strict=False):
        if place is not None:
            place[...] = value
    make_calls(stretch.calls, timings)


def _outcome(fork: Fork, timings: Timings | None) -> tuple[Hashable, Sequence[Any]]:
    """The key of the branch to take, and the values that arrive in it."""
    assert fork.task is not None
    start = time.perf_counter()
    try:
        found = fork.find()
    except Exception as error:
        raise TaskError(fork.task) from error
    if fork.task.role is Role.WATCH:
        return found, ()
    if timings is not None:
        timings.append((fork.task, fork.find, time.perf_counter() - start))
    arrived = as_results(found)
    return _layouts(arrived), arrived


def _contents(*arrays: Any) -> Hashable:
    return tuple([array.tobytes() for array in arrays])


def _layouts(values: Sequence[Any]) -> Hashable:
    """The shapes and types of some values. None if one is a list, which has no fixed place, and is never replayed."""
    try:
        return tuple([None if value is None else (value.shape, value.dtype) for value in values])
    except AttributeError:
        return None


def owned(value: Any) -> Any:
    """A C-contiguous copy, which no later run can change."""
    if isinstance(value, np.ndarray):
        return copy_out(value)
    return [owned(item) for item in value] if isinstance(value, list) else value
