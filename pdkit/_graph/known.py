"""Works out the values that follow from shapes, without doing the same arithmetic twice.

An exported model may spend thousands of nodes on its sizes, and each layer repeats those of the one before. Equal small
results are made the same object, so a node's formula and the identities of its inputs tell whether it has been done.
"""

from collections.abc import Hashable, Sequence
from typing import Any

from pdkit._graph.keys import contents_of
from pdkit._graph.lowering import evaluate
from pdkit._graph.schedule import Task

# Larger results than this many bytes are let go as soon as nothing reads them.
WORTH_KEEPING = 64 << 10


class KnownValues:
    """Lasts for one run."""

    def __init__(self) -> None:
        # Each entry holds its inputs too, so that no other object can take their identities.
        self._done: dict[Hashable, tuple[Sequence[Any], Any]] = {}
        self._by_contents: dict[Hashable, Any] = {}

    def results(self, task: Task, values: dict[Any, Any]) -> Sequence[Any]:
        node = task.node
        key: Hashable
        results: Sequence[Any]
        if node.kind == "shape" and not node.after:
            read, key = [], (task.formula, values[node.inputs[0]].shape)
        else:
            read = list(map(values.__getitem__, task.names))
            key = (task.formula, *map(id, read))
        if done := self._done.get(key):
            return done[0]
        results = evaluate(node, [values[name] for name in node.inputs], task.attributes(values), values)
        if len(results) == 1 and getattr(results[0], "nbytes", WORTH_KEEPING) < WORTH_KEEPING:
            if contents := contents_of(results[0]):
                results = (self._by_contents.setdefault(contents, results[0]),)
            self._done[key] = results, read
        return results
