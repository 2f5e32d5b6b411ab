"""A graph made ready to run."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdkit._graph import rewrites
from pdkit._graph.homes import NO_HOMES, Homes, OutgrownError, RehearsedError, find_homes
from pdkit._graph.nodes import Graph
from pdkit._graph.recorder import TaskError, Timings
from pdkit._graph.runner import Runner
from pdkit._graph.schedule import Schedule
from pdkit._native import parallel
from pdkit.errors import Error, InvalidArgument


@dataclass(frozen=True)
class Step:
    """One step of a run: the model's operators that it stands for, what ran them, and how long that took."""

    nodes: tuple[str, ...]
    op_types: tuple[str, ...]
    implementation: str
    fallback: bool
    seconds: float


class Program:
    """Runs a graph, from any number of threads at once.

    It takes ``graph`` over, and changes it. ``algorithm`` is that of ``conv``, and ``threads`` limits this program
    alone. A node that fails raises a ``pdkit.Error`` that names its sources.
    """

    def __init__(
        self, graph: Graph, *, rewrite: bool = True, algorithm: str = "auto", threads: int | None = None
    ) -> None:
        for node in graph.nodes:
            if bodies := node.attributes.get("bodies"):
                programs = {name: Program(body, rewrite=rewrite, algorithm=algorithm) for name, body in bodies.items()}
                node.attributes = {**node.attributes, "bodies": programs}
        if rewrite:
            rewrites.rewrite(graph)
        self.graph, self._algorithm, self._threads = graph, algorithm, threads
        self.is_pure = graph.is_pure
        self._schedule = Schedule(graph)
        self._homes: Homes | None = None
        self._idle: list[Runner] = []  # taking and returning one is atomic, so threads and fork need no lock

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """The graph's outputs, as C-contiguous arrays that belong to the caller. ``inputs`` are never written."""
        return self._run(inputs, None)

    __call__ = run

    def explain(self, inputs: Sequence[Any]) -> list[Step]:
        """One run, step by step. Views and shape arithmetic cost nothing once recorded, and are no steps."""
        for _ in range(2 if self._homes is None else 1):  # the first run of all may change where values live
            self._run(inputs, None)
        timings: Timings = []
        self._run(inputs, timings)
        steps = []
        for task, group in itertools.groupby(timings, key=lambda timing: timing[0]):
            calls = [(_implementation(function), seconds) for _, function, seconds in group]
            names, op_types = (tuple(source[field] for source in task.node.sources) for field in range(2))
            implementation = " + ".join(dict.fromkeys(name for name, _ in calls))
            fallback = task.node.attributes.get("fallback", False)
            steps.append(Step(names, op_types, implementation, fallback, sum(seconds for _, seconds in calls)))
        return steps

    def _run(self, inputs: Sequence[Any], timings: Timings | None) -> list[Any]:
        if len(inputs) != len(self.graph.inputs):
            raise InvalidArgument(f"the graph takes {len(self.graph.inputs)} inputs, not {len(inputs)}")
        try:
            runner = self._idle.pop()
        except IndexError:
            runner = Runner(self._schedule, self._algorithm)
        outer_limit = parallel.limit_threads(min(self._threads, parallel.MAX_THREADS)) if self._threads else None
        try:
            with np.errstate(all="ignore"):
                return self._run_with(runner, inputs, timings)
        except TaskError as failure:
            cause = failure.__cause__
            kind = type(cause) if isinstance(cause, Error) else InvalidArgument
            raise kind(f"{failure.task.node.describe()}: {cause}") from cause
        finally:
            self._idle.append(runner)
            if outer_limit is not None:
                parallel.limit_threads(outer_limit)

    def _run_with(self, runner: Runner, inputs: Sequence[Any], timings: Timings | None) -> list[Any]:
        homes = self._homes
        try:
            outputs = runner.run(inputs, homes, timings)
        except OutgrownError:
            self._homes = NO_HOMES
            return runner.run(inputs, NO_HOMES, timings)
        except RehearsedError:
            self._homes = find_homes(runner.concatenations, self._schedule.until)
            return self._run_with(runner, inputs, timings)
        if homes is None and runner.concatenations:
            self._homes = find_homes(runner.concatenations, self._schedule.until)
        return outputs


def _implementation(function: Any) -> str:
    descriptor = getattr(getattr(function, "func", function), "descriptor", None)
    return "NumPy" if descriptor is None else str(descriptor.name)
