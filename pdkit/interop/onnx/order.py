"""The order in which a graph's nodes can run."""

import graphlib
from collections.abc import Container, Iterable, Iterator

from onnx import AttributeProto, GraphProto, NodeProto

from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.checks import printable


def name_of(node: NodeProto) -> str:
    """The file's name for a node, or else for its first result."""
    return printable(node.name or next(filter(None, node.output), ""))


def describe(node: NodeProto) -> str:
    return f"node {name_of(node)!r} ({printable(node.op_type)})"


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.type == AttributeProto.GRAPH)


def in_running_order(nodes: Iterable[NodeProto], given: Container[str]) -> list[NodeProto]:
    """The file's own order if that will do, as it should. ``given`` are the inputs and initializers."""
    nodes = list(nodes)
    writers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in writers or name in given:
                raise InvalidArgument(f"{describe(node)}: it writes {name!r}, which already has a value")
            writers[name] = index
    needs = {index: [writers[name] for name in _reads(node) if name in writers] for index, node in enumerate(nodes)}
    if all(earlier < index for index, needed in needs.items() for earlier in needed):
        return nodes
    try:
        return [nodes[index] for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        cycle = [describe(nodes[index]) for index in error.args[1][:-1]]
        through = f", through {', '.join(cycle[1:6])}" if len(cycle) > 1 else ""
        raise InvalidArgument(f"the graph has a cycle: {cycle[0]} needs its own result{through}") from None


def _reads(node: NodeProto) -> list[str]:
    """Its inputs, and the outer values that its branches or body use."""
    names = list(node.input)
    for graph in subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in _reads(inner)] + [value.name for value in graph.output]
        names += [name for name in used if name not in own]
    return names
