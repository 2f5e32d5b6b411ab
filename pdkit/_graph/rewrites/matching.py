"""Finds a formula among a graph's nodes.

A pattern is a tuple of an operation and the patterns of its inputs, such as ``("mul", "x", ("logistic", "x"))``. A
string names any value, the same one wherever it stands. A number is a floating-point scalar constant, which stands
beside "x". A list offers alternatives. Operations that commute match both ways round.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from pdkit._arrays.dtypes import FLOATS, name_of
from pdkit._graph.kinds.arithmetic import COMMUTATIVE
from pdkit._graph.nodes import Node
from pdkit._graph.rewrites.editor import Editor

# How far a constant may lie from the number in a formula, relative to it: a few roundings in its type.
_TOLERANCES = dict(zip(FLOATS, (5e-7, 1e-15, 1e-3, 8e-3), strict=True))


class Match(NamedTuple):
    values: dict[str, str]
    nodes: tuple[Node, ...]  # the root first
    numbers: tuple[str, ...]

    @property
    def absorbed(self) -> tuple[Node, ...]:
        return self.nodes[1:]

    def having(self, operation: str) -> list[Node]:
        return [node for node in self.nodes if node.operation == operation]


def find(pattern: Any, root: Node, editor: Editor) -> Match | None:
    """The first way in which ``root`` is the outermost operation of the pattern."""
    for option in pattern if isinstance(pattern, list) else [pattern]:
        if root.operation == option[0] and not any(root.late()):
            for match in _match_node(option, root, editor, Match({}, (), ())):
                if all(editor.scalar(name, match.values["x"]) is not None for name in match.numbers):
                    return match
    return None


def _match_node(pattern: tuple[Any, ...], node: Node, editor: Editor, so_far: Match) -> Iterator[Match]:
    operation, *parts = pattern
    if len(parts) != len(node.inputs) or "scale" in node.attributes:
        return
    so_far = so_far._replace(nodes=(*so_far.nodes, node))
    for inputs in (node.inputs, node.inputs[::-1]) if operation in COMMUTATIVE else (node.inputs,):
        for first in _match_value(parts[0], inputs[0], editor, so_far):
            yield from _match_value(parts[1], inputs[1], editor, first) if len(parts) == 2 else [first]


def _match_value(pattern: Any, name: str, editor: Editor, so_far: Match) -> Iterator[Match]:
    if isinstance(pattern, list):
        for option in pattern:
            yield from _match_value(option, name, editor, so_far)
    elif isinstance(pattern, str):
        if so_far.values.get(pattern, name) == name:
            yield so_far._replace(values={**so_far.values, pattern: name})
    elif isinstance(pattern, tuple):
        if node := editor.producer(name, pattern[0]):
            yield from _match_node(pattern, node, editor, so_far)
    elif (array := editor.constants.get(name)) is not None and array.size == 1:
        tolerance = _TOLERANCES.get(name_of(array.dtype))
        if tolerance and math.isclose(array.item(), pattern, rel_tol=tolerance):
            yield so_far._replace(numbers=(*so_far.numbers, name))
