"""What can be said of a graph's nodes and values before any shape is known."""

import enum
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from pdkit._framework.operation import REMEMBERED_PACKINGS, Operation
from pdkit._graph.keys import formula_of
from pdkit._graph.kinds import VIEWS
from pdkit._graph.nodes import Graph, Node
from pdkit._graph.weights import Weights
from pdkit._runtime import caches

# A node needs more than one operation only if its padding follows the size, or its type or fusion varies.
REMEMBERED_OPERATIONS = 8
REMEMBERED_PLANS = 256
_TAKE_IMAGES = frozenset(("conv", "conv_transpose", "integer_conv", "pool"))
_KEEP_ORDER = frozenset((
    "unary", "binary", "batch_norm", "quantize", "dequantize", "cast", "group_norm", "resize", "slice", "split", "pad",
    "concat",
))  # fmt: skip


class Role(enum.Enum):
    KNOWN = "Its results follow from shapes and constants, so they are worked out while recording, and never again"
    DATA = "It runs in every run, and the shapes of its results follow from those of its inputs"
    SIZED_BY_DATA = "The shapes of its results are known only once it has run, so a new stretch starts after it"
    WATCH = "No node of the model: a new stretch starts here, as the next node's attributes depend on these data"


class KeptOperation(NamedTuple):
    """``problem`` is the same object for operations that differ only in the values of their parameters and scales."""

    operation: Operation
    problem: object


class Task:
    """A node at its position in the run."""

    def __init__(self, node: Node, role: Role, position: int) -> None:
        self.node, self.role, self.position = node, role, position
        self.names, self._late = node.names(), node.late()
        self.has_late = bool(self._late)
        # A number that it shares with the tasks that do the same to other values.
        self.formula = -1
        self.latest_operation: KeptOperation | None = None
        self.last_reads: list[str] = []
        # A value that a link adds, and that nothing else will read, so that the result may be written over it.
        self.addend = ""
        # The primitives that have served it, and the packed weights that they share.
        self.operations: caches.Cache[Any] = caches.Cache(REMEMBERED_OPERATIONS)
        self.packings: caches.Cache[Any] = caches.Cache(REMEMBERED_PACKINGS)

    def attributes(self, values: Mapping[Any, Any]) -> dict[str, Any]:
        """The node's, with the late ones worked out."""
        if not self._late:
            return self.node.attributes
        attributes = self.node.attributes.copy()
        for key, late in self._late:
            attributes[key] = late.resolve(values)
        return attributes


class Schedule:
    """``data`` names the values that change from run to run. ``until`` is the last position that needs one's memory.

    ``images`` are the values that reach a layer which is quickest on channels-last data.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph, self.data = graph, set(graph.inputs)
        self.tasks: list[Task] = []
        for node in graph.nodes:
            self._add(node)
        # The latest plans, which serve as patterns for other tasks that have the same problem.
        self.plans: caches.Cache[Any] = caches.Cache(REMEMBERED_PLANS)
        reads = Counter([name for node in graph.nodes for name in node.reads()] + list(graph.outputs))
        self.weights = Weights(graph, [task.node for task in self.tasks if task.role is Role.DATA], reads)
        # What each slice was cut from. A concatenation looks at that too.
        self.sliced_from = {
            name: node.inputs[0] for node in graph.nodes if node.kind in ("slice", "split") for name in node.outputs
        }
        self.images = _images(graph.nodes)
        self.until: dict[Hashable, int] = dict.fromkeys(graph.outputs, len(self.tasks))
        for task in reversed(self.tasks):
            node = task.node
            origins = map(self.sliced_from.get, node.inputs if node.kind == "concat" else ())
            for name in filter(None, (*node.outputs, *node.reads(), *origins)):
                if name not in self.until:
                    # Results that start a stretch are placed at the next position, and may be views of the inputs.
                    self.until[name] = task.position + (task.role is Role.SIZED_BY_DATA)
                    task.last_reads.append(name)
            if node.kind in VIEWS:
                self.until[node.inputs[0]] = max(self.until[name] for name in (node.inputs[0], *node.outputs) if name)
        for name in graph.inputs:
            self.until.setdefault(name, 0)
        self._find_addends()
        formulas: dict[Hashable, int] = {}
        for task in self.tasks:
            addend = task.addend and task.names.index(task.addend)
            key = formula_of(task.node), addend, *map(self._sort_of, task.names if task.role is Role.DATA else ())
            task.formula = formulas.setdefault(key, len(formulas))

    def _find_addends(self) -> None:
        viewed: dict[str, str] = {}  # for each view, the value whose memory it shows
        for task in self.tasks:
            node = task.node
            if node.kind in VIEWS:
                viewed.update(dict.fromkeys(node.outputs, viewed.get(node.inputs[0], node.inputs[0])))
            for name in [link.inputs[1] for link in node.after if link.operation == "add"]:
                is_last_read = name in self.data and name not in viewed and self.until[name] == task.position
                if is_last_read and [viewed.get(each, each) for each in task.names].count(name) == 1:
                    task.addend = name

    def _sort_of(self, name: str) -> Hashable:
        """What lowering may make of a value, beyond its layout. A single constant can become part of a post-op."""
        constant = self.graph.constants.get(name)
        return name if constant is not None and constant.size == 1 else (constant is None, name in self.data)

    def _add(self, node: Node) -> None:
        data = self.data
        watched = tuple(name for _, late in node.late() for name in late.values if name in data)
        if watched:
            self.tasks.append(Task(Node("identity", watched, (), sources=node.sources), Role.WATCH, len(self.tasks)))
        inputs = [name for each in (node, *node.before, *node.after) for name in each.inputs]
        role = Role.DATA
        if node.is_pure and (node.kind == "shape" or data.isdisjoint(inputs)):
            role = Role.KNOWN
        elif node.kind == "numpy":
            sized_by = node.attributes.get("sized_by")
            if sized_by is None or any(node.input(position) in data for position in sized_by):
                role = Role.SIZED_BY_DATA
        if role is not Role.KNOWN:
            data.update(filter(None, node.outputs))
        self.tasks.append(Task(node, role, len(self.tasks)))


def _images(nodes: list[Node]) -> set[str]:
    images: set[str] = set()
    for node in reversed(nodes):
        if node.kind in _TAKE_IMAGES:
            images.add(node.inputs[0])
        elif node.kind in _KEEP_ORDER and not images.isdisjoint(node.outputs):
            images.update(node.inputs)
    return images
