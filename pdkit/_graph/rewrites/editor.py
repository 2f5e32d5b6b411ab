"""Applies rules to a graph, and makes the one check that all of them rely on.

A rule looks back from one node, its *root*, and may propose a ``Change``. The editor refuses any change that would
take away a value which something else still reads, so no rule has to think of that.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from pdkit._arrays.intake import Array
from pdkit._graph.nodes import Graph, Node
from pdkit._graph.rewrites.simplify import drop_unread, renamed
from pdkit._graph.weights import note_derived

# Kinds whose result has the rank of their first input.
_SAME_RANK = frozenset((
    "unary", "cast", "softmax", "layer_norm", "group_norm", "batch_norm", "pool", "resize", "quantize", "dequantize",
    "transpose", "slice", "split", "pad",
))  # fmt: skip


class Change(NamedTuple):
    """``new`` nodes take the root's place, and the last of them gives its outputs. ``absorbed`` nodes go with it."""

    new: Sequence[Node]
    absorbed: Sequence[Node] = ()


Rule = Callable[[Node, "Editor"], Change | None]


class Editor:
    """What rules may ask about a graph."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self.constants = graph, graph.constants
        self.producers: dict[str, Node] = {}
        self._readers = Counter([name for node in graph.nodes for name in node.reads()] + list(graph.outputs))
        self._names = {*graph.inputs, *graph.constants, *(name for node in graph.nodes for name in node.outputs)}
        self._least_ranks: dict[str, int] = {}
        self.same: dict[str, str] = {}  # for the result of each identity, its input
        self._nodes: dict[Node, None] = {}  # in order

    def producer(self, name: str, *operations: str) -> Node | None:
        """The node that gives a value, if it has one of these operations or kinds, no links and nothing late."""
        node = self.producers.get(name)
        if node is None or not (node.kind in operations or node.operation in operations):
            return None
        return None if node.before or node.after or any(node.late()) else node

    def is_read_once(self, name: str) -> bool:
        return self._readers[name] == 1

    def least_rank(self, name: str) -> int:
        """A number of axes that the value is sure to have."""
        return self.constants[name].ndim if name in self.constants else self._least_ranks.get(name, 0)

    def scalar(self, name: str, beside: str) -> Array | None:
        """A constant with one element, unless broadcasting it might add axes to the value ``beside`` it."""
        array = self.constants.get(name)
        if array is None or array.size != 1 or array.ndim > self.least_rank(beside):
            return None
        return array.reshape(())

    def new_name(self, like: str) -> str:
        name = f"{like}#{len(self._names)}"
        while name in self._names:
            name += "#"
        self._names.add(name)
        return name

    def new_constant(self, array: Array) -> str:
        name = self.new_name("constant")
        self.constants[name] = array
        return name

    def derived_constant(self, function: Callable[[Array], Array], source: str) -> str:
        """A function of some weights, which can be let go just as they can."""
        name = self.new_constant(function(self.constants[source]))
        note_derived(self._graph, name, function, [source])
        return name

    def visit(self, node: Node, rules: Mapping[str, Sequence[Rule]]) -> bool:
        """Add the graph's next node, or what the rules make of it. Returns whether any applied."""
        if self.same and not self.same.keys().isdisjoint(node.names()):
            node = renamed(node, self.same, self.constants)
        if node.kind == "identity":
            source, (name,) = node.inputs[0], node.outputs
            self.same[name] = source
            self._readers[source] += self._readers[name] - 1
            return False
        for rule in rules.get(node.kind, ()):
            change = rule(node, self)
            if change is not None and self._is_safe(node, change):
                self._commit(node, change)
                for new in change.new:
                    self.visit(new, rules)
                return True
        self._nodes[node] = None
        self.producers.update((name, node) for name in node.outputs if name)
        self._least_ranks.update(dict.fromkeys(node.outputs, self._least_rank_of(node)))
        return False

    def nodes(self) -> list[Node]:
        return list(self._nodes)

    def _is_safe(self, root: Node, change: Change) -> bool:
        """Whether the absorbed nodes' results are read only by each other and the root."""
        inside = Counter([name for node in {root, *change.absorbed} for name in node.reads()])
        lost = {name for node in change.absorbed for name in node.outputs if name}
        still_read = {name for node in change.new for name in node.reads()}
        return lost.isdisjoint(still_read) and all(self._readers[name] == inside[name] for name in lost)

    def _commit(self, root: Node, change: Change) -> None:
        """Count the new nodes' reads, remove all that only the root needed, and hand their sources on."""
        self._readers.update([name for node in change.new for name in node.reads()])
        self._readers.subtract(root.reads())
        sources, pending = root.sources, root.reads()
        while pending:
            name = pending.pop()
            node = self.producers.get(name)
            if node is None and not self._readers[name]:
                self.constants.pop(name, None)
            elif node in self._nodes and not any(self._readers[output] for output in node.outputs):
                del self._nodes[node]
                self._readers.subtract(node.reads())
                sources, pending = node.sources + sources, pending + node.reads()
        for node in change.new:
            node.sources = sources if node is change.new[-1] else root.sources

    def _least_rank_of(self, node: Node) -> int:
        ranks = [self.least_rank(name) for name in node.inputs if name]
        if node.kind in _SAME_RANK or (node.kind == "reduce" and node.attributes.get("keepdims") is True):
            return ranks[0]
        if node.kind in ("binary", "concat", "conv", "conv_transpose", "integer_conv"):
            return max(ranks)
        if node.kind in ("matmul", "integer_matmul"):
            return max(max(ranks[:2]) - 1, 0)
        shape = node.attributes.get("shape")
        return len(shape) if node.kind == "reshape" and isinstance(shape, tuple) else 0


def apply_rules(graph: Graph, rules: Mapping[str, Sequence[Rule]]) -> bool:
    """Offer each node in turn to the rules for its kind. Returns whether anything changed."""
    if not any(node.kind in rules for node in graph.nodes):
        return False
    editor = Editor(graph)
    changed = [editor.visit(node, rules) for node in graph.nodes]
    graph.nodes, graph.outputs = editor.nodes(), tuple([editor.same.get(name, name) for name in graph.outputs])
    if any(changed):
        drop_unread(graph)
    return any(changed)
