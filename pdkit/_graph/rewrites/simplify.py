"""One pass that folds constants, merges equal nodes, and drops identities and whatever nothing reads."""

import contextlib
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from pdkit._graph.keys import contents_of, formula_of
from pdkit._graph.kinds import MEANINGS, as_results
from pdkit._graph.nodes import Graph, Late, Node
from pdkit._graph.weights import note_derived


def simplify(graph: Graph, keep_quantized: bool = False) -> None:
    """``keep_quantized`` leaves dequantised constants unfolded, for the rules that look for 8-bit weights."""
    drop_unread(graph)
    constants, kept = graph.constants, []
    same: dict[str, str] = {}
    seen: dict[Hashable, Any] = {}

    def note_constant(name: str) -> None:
        if key := contents_of(constants[name]):
            same[name] = seen.setdefault(key, name)

    for name in constants:
        note_constant(name)
    for node in graph.nodes:
        node = renamed(node, same, constants)
        if node.kind == "identity" or (node.kind == "concat" and len(node.inputs) == 1):
            same[node.outputs[0]] = node.inputs[0]
        elif not (keep_quantized and node.kind == "dequantize") and _fold(node, graph):
            for name in filter(None, node.outputs):
                note_constant(name)
        elif (earlier := seen.setdefault(_key(node), node)) is not node:
            same.update((name, twin) for name, twin in zip(node.outputs, earlier.outputs, strict=True) if name)
            earlier.sources += node.sources
        else:
            kept.append(node)
    graph.nodes, graph.outputs = kept, tuple(same.get(name, name) for name in graph.outputs)
    drop_unread(graph)


def drop_unread(graph: Graph) -> None:
    needed, kept = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.reads())
            kept.append(node)
    graph.nodes = kept[::-1]
    for name in graph.constants.keys() - needed:
        del graph.constants[name]


def renamed(node: Node, same: dict[str, str], constants: dict[str, Any]) -> Node:
    """The node reading each value by its first name, with the late attributes that need only constants worked out."""

    def first(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple([same.get(name, name) for name in names])

    attributes = dict(node.attributes)
    for key, late in node.late():
        late = attributes[key] = Late(late.function, first(late.shapes), first(late.values))
        names = late.shapes + late.values
        if all(name in constants for name in names if name):
            with contextlib.suppress(Exception):  # as in _fold
                attributes[key] = late.resolve({name: constants.get(name) for name in names})
    return Node(node.kind, first(node.inputs), node.outputs, attributes, node.sources)


def _fold(node: Node, graph: Graph) -> bool:
    """Turn the outputs into constants, if the node reads nothing else and is not random."""
    constants = graph.constants
    if not all(map(constants.__contains__, node.reads())) or not node.is_pure or node.late():
        return False
    function = partial(MEANINGS[node.kind], **node.attributes)
    try:
        with np.errstate(all="ignore"):
            results = as_results(function(*map(constants.get, node.inputs)))
    except Exception:  # the node may lie in a branch that is never taken, so the error waits for a run
        return False
    named = {name: result for name, result in zip(node.outputs, results, strict=False) if name}
    if not all(isinstance(result, np.ndarray) for result in named.values()):
        return False
    constants.update(named)
    if len(node.outputs) == 1 and node.kind != "numpy":
        note_derived(graph, node.outputs[0], function, node.inputs)
    return True


def _key(node: Node) -> Hashable:
    """Equal for nodes that must give equal results."""
    return (formula_of(node), node.names()) if node.is_pure else node
