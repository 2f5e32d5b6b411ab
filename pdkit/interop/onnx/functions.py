"""A model's own functions, which are inlined."""

from collections.abc import Iterable

from onnx import FunctionProto, ModelProto, NodeProto

from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.order import describe, subgraphs

# A few functions that each call the next one twice can stand for more nodes than any memory holds.
MAX_NODES = 1_000_000
MAX_DEPTH = 64

_Key = tuple[str, str, str]


class LocalFunctions:
    def __init__(self, model: ModelProto) -> None:
        self._functions = {(each.domain, each.name, each.overload): each for each in model.functions}
        self._sizes: dict[_Key, int] = {}
        if self._functions:
            self._count(model.graph.node, ())

    def called_by(self, node: NodeProto) -> FunctionProto | None:
        return self._functions.get((node.domain, node.op_type, node.overload)) if self._functions else None

    def _count(self, nodes: Iterable[NodeProto], callers: tuple[_Key, ...]) -> int:
        """How many nodes there are after inlining. Refuses too many, and recursion."""
        total = 0
        for node in nodes:
            total += 1 + sum(self._count(graph.node, callers) for graph in subgraphs(node))
            key = node.domain, node.op_type, node.overload
            if key in callers:
                raise InvalidArgument(f"{describe(node)}: the function calls itself")
            if key in self._functions and key not in self._sizes:
                if len(callers) == MAX_DEPTH:
                    raise InvalidArgument(f"{describe(node)}: functions are nested more than {MAX_DEPTH} deep")
                self._sizes[key] = self._count(self._functions[key].node, (*callers, key))
            total += self._sizes.get(key, 0)
            if total > MAX_NODES:
                raise InvalidArgument(
                    f"{describe(node)}: with its functions inlined, the model has over {MAX_NODES:,} nodes"
                )
        return total
