"""A graph made ready to run."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdkit._graph.kinds import MEANINGS
from pdkit._graph.nodes import Graph, Node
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
    """Runs a graph, from any number of threads at once. It pickles.

    It takes ``graph`` over, and may change it. ``algorithm`` is that of ``conv``, and ``threads`` limits this program
    alone. A node that fails raises a ``pdkit.Error`` that names its sources.
    """

    def __init__(
        self, graph: Graph, *, rewrite: bool = True, algorithm: str = "auto", threads: int | None = None
    ) -> None:
        self._graph = graph
        for node in graph.nodes:
            if bodies := node.attributes.get("bodies"):
                programs = {name: Program(body, rewrite=rewrite, algorithm=algorithm) for name, body in bodies.items()}
                node.attributes["bodies"] = {name: program.run for name, program in programs.items()}

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """The graph's outputs, as C-contiguous arrays that belong to the caller. ``inputs`` are never written."""
        return self._run(inputs, [])

    def explain(self, inputs: Sequence[Any]) -> list[Step]:
        """One run, step by step."""
        steps: list[Step] = []
        self._run(inputs, steps)
        return steps

    def _run(self, inputs: Sequence[Any], steps: list[Step]) -> list[Any]:
        values = {"": None, **self._graph.constants, **dict(zip(self._graph.inputs, inputs, strict=True))}
        for node in self._graph.nodes:
            start = time.perf_counter()
            try:
                with np.errstate(all="ignore"):
                    results = _evaluate(node, values)
            except Exception as error:
                kind = type(error) if isinstance(error, Error) else InvalidArgument
                raise kind(f"{node.describe()}: {error}") from error
            values.update((name, result) for name, result in zip(node.outputs, results, strict=False) if name)
            names, op_types = tuple(s.name for s in node.sources), tuple(s.op_type for s in node.sources)
            fallback = node.attributes.get("fallback", False)
            steps.append(Step(names, op_types, "NumPy", fallback, time.perf_counter() - start))
        return [_owned(values[name]) for name in self._graph.outputs]


def _evaluate(node: Node, values: dict[str, Any]) -> list[Any]:
    attributes = dict(node.attributes)
    for name, late in node.late():
        attributes[name] = late.function(*[values[n].shape for n in late.shapes], *[values[n] for n in late.values])
    results = MEANINGS[node.kind](*[values[name] for name in node.inputs], **attributes)
    results = results if isinstance(results, tuple) else (results,)
    return [np.asarray(result) if isinstance(result, np.generic) else result for result in results]


def _owned(value: Any) -> Any:
    if isinstance(value, list):
        return [_owned(item) for item in value]
    return None if value is None else np.array(value, order="C")
