"""Runs nodes for the first time with some shapes, and writes down calls that will repeat the work on new data.

Every value that changes from run to run has a fixed place in memory, so a call is a function and its very arguments.
Shapes need no rules of their own, since the arrays are there to look at.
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
from pdkit._graph.schedule import Schedule, Task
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

    def _in_arena(self, shape: Dims, dtype: DType, channels_last: bool, until: int) -> Array:
        nbytes = math.prod(shape) * dtype.itemsize
        if dtype.hasobject or not nbytes:
            return np.empty(shape, dtype)
        block, offset = self._arena.take(self._occupancy, nbytes, self.position, until)
        strides = strides_for(shape, dtype.itemsize, True) if channels_last else None
        return np.ndarray(shape, dtype, block, offset, strides)

    def kept(self, name: str, array: Array) -> Array:
        """A copy of the array in a fixed place."""
        if array.nbytes <= TINY:
            return array.copy()
        copy = self.allocate(name, array.shape, array.dtype, is_channels_last(array))
        copy[...] = array
        return copy

    def call(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Call a function that writes to one of its arguments, now and in every replay."""
        self._timed(function, arguments)
        self.calls.append((function, arguments, self.task))

    def compute(self, function: Callable[..., Any], inputs: Sequence[Any], names: Sequence[str]) -> list[Array]:
        """The same for a function that returns its results, which get these names."""
        results = as_results(self._timed(function, inputs))
        places = [self.kept(name, result) for name, result in zip(names, results, strict=False)]
        self.calls.append((_compute_again, (function, inputs, places), self.task))
        return places

    def _timed(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        if self.timings is None:
            return function(*arguments)
        start = time.perf_counter()
        result = function(*arguments)
        self.timings.append((self.task, function, time.perf_counter() - start))
        return result


def _compute_again(function: Callable[..., Any], inputs: Sequence[Any], places: Sequence[Array]) -> None:
    for place, result in zip(places, as_results(function(*inputs)), strict=False):
        place[...] = result
