"""Runs nodes for the first time with some shapes, and writes down calls that will repeat the work on new data.

Every value that changes from run to run has a fixed place in memory, so a call is a function and its very arguments.
Shapes need no rules of their own, since the arrays are there to look at.

Calls wait until something needs their results. Planning and arithmetic then take turns seldom, and each stays in cache.
"""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pdkit._arrays.dtypes import DType
from pdkit._arrays.intake import Array
from pdkit._graph.arena import Arena, Occupancy
from pdkit._graph.homes import Concatenation, Homes, OutgrownError
from pdkit._graph.kinds import as_results
from pdkit._graph.orders import is_channels_last, strides_for
from pdkit._graph.schedule import KeptOperation, Schedule, Task
from pdkit.memory import Dims

# A result of up to this many bytes keeps memory of its own, which is quicker to get than a place in the arena.
TINY = 2048

Call = tuple[Callable[..., Any], tuple[Any, ...], Task]
# A task, a function that did some of its work, and the seconds that took.
Timings = list[tuple[Task, Callable[..., Any], float]]


class Place(NamedTuple):
    """A point between two tasks, with the values that are still to be read and the memory that they occupy."""

    position: int
    values: dict[Any, Any]
    occupancy: Occupancy


class Recorder:
    """What the functions in ``lowering/`` work with. ``task`` is the one being recorded."""

    task: Task

    def __init__(self, schedule: Schedule, arena: Arena, homes: Homes | None, algorithm: str, start: Place) -> None:
        self.schedule, self.homes, self.algorithm = schedule, homes, algorithm
        self.position, self.values = start.position, start.values.copy()
        self.calls: list[Call] = []
        self.timings: Timings | None = None
        self.concatenations: list[Concatenation] = []
        self._arena, self._occupancy = arena, start.occupancy.copy()
        self.calls_made = 0
        self.latest_operation: KeptOperation | None = None

    def place(self, position: int) -> Place:
        return Place(position, self.values, self._occupancy)

    def is_constant(self, name: str) -> bool:
        """Whether a value is the same in every run, whatever the shapes. One that is left out is."""
        return not name or name in self.schedule.graph.constants

    def is_data(self, name: str) -> bool:
        """Whether a value may differ when this recording is replayed, so that its contents must decide nothing."""
        return name in self.schedule.data

    def allocate(self, name: str, shape: Dims, dtype: DType, channels_last: bool = False) -> Array:
        """Memory for a value, or with "" for something that only this task needs."""
        if channels_last and self.homes and (home := self.homes.of_values.get(name)):
            whole_shape = shape[0], home.channels, *shape[2:]
            if home.whole not in self.values:
                self.values[home.whole] = self._in_arena(whole_shape, dtype, True, home.until)
            whole: Array = self.values[home.whole]
            if (whole.shape, whole.dtype, home.stop - home.start) != (whole_shape, dtype, shape[1]):
                raise OutgrownError
            return whole[:, home.start : home.stop]
        return self._in_arena(shape, dtype, channels_last, self.schedule.until.get(name, self.position))

    def allocate_like(self, name: str, like: Array) -> Array:
        """Memory for a value that has no home, with the very strides of a dense array."""
        return self._placed(like.shape, like.dtype, like.strides, self.schedule.until[name])

    def take_over(self, array: Array) -> bool:
        """Make the memory of the task's addend that of its result, if it is in the arena and neither has a home."""
        names = self.task.addend, self.task.node.outputs[0]
        if self.homes and not self.homes.of_values.keys().isdisjoint(names):
            return False
        return self._arena.prolong(self._occupancy, array, self.position, self.schedule.until[names[1]])

    def _in_arena(self, shape: Dims, dtype: DType, channels_last: bool, until: int) -> Array:
        return self._placed(shape, dtype, strides_for(shape, dtype.itemsize, True) if channels_last else None, until)

    def _placed(self, shape: Dims, dtype: DType, strides: Dims | None, until: int) -> Array:
        nbytes = math.prod(shape) * dtype.itemsize
        if dtype.hasobject or not nbytes:
            return np.empty(shape, dtype)
        block, offset = self._arena.take(self._occupancy, nbytes, self.position, until)
        return np.ndarray(shape, dtype, block, offset, strides)

    def kept(self, name: str, array: Array) -> Array:
        """A copy of the array in a fixed place."""
        if array.nbytes <= TINY:
            return array.copy()
        copy = self.allocate(name, array.shape, array.dtype, is_channels_last(array))
        self.catch_up()
        copy[...] = array
        return copy

    def call(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Call a function that writes to one of its arguments, in this run and in every replay."""
        self.calls.append((function, arguments, self.task))

    def compute(self, function: Callable[..., Any], inputs: Sequence[Any], names: Sequence[str]) -> list[Array]:
        """The same for a function that returns its results, which get these names."""
        self.catch_up()
        start = time.perf_counter()
        results = as_results(function(*inputs))
        if self.timings is not None:
            self.timings.append((self.task, function, time.perf_counter() - start))
        places = list(map(self.kept, names, results))
        self.calls.append((_compute_again, (function, inputs, places), self.task))
        self.calls_made += 1
        return places

    def catch_up(self) -> None:
        """Make the calls that are waiting, after which the values hold this run's data."""
        if self.calls_made < len(self.calls):
            waiting, self.calls_made = self.calls[self.calls_made :], len(self.calls)
            make_calls(waiting, self.timings)


class TaskError(Exception):
    """Carries the task in which its cause was raised."""

    def __init__(self, task: Task) -> None:
        self.task = task


def make_calls(calls: Sequence[Call], timings: Timings | None) -> None:
    try:
        if timings is None:
            for function, arguments, task in calls:  # noqa: B007
                function(*arguments)
            return
        for function, arguments, task in calls:
            start = time.perf_counter()
            function(*arguments)
            timings.append((task, function, time.perf_counter() - start))
    except Exception as error:
        raise TaskError(task) from error


def _compute_again(function: Callable[..., Any], inputs: Sequence[Any], places: Sequence[Array]) -> None:
    for place, result in zip(places, as_results(function(*inputs)), strict=False):
        place[...] = result
