"""Rules that take away nodes which only move values about, or which change nothing."""

import dataclasses
from typing import Any

import numpy as np

from pdkit._graph.kinds import MEANINGS
from pdkit._graph.nodes import Node
from pdkit._graph.rewrites.editor import Change, Editor, Rule
from pdkit._graph.rewrites.patterns import takes_shape_of

# Exporters write the largest int64 for "to the end".
_NO_END = 2**63 - 1
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1}


def _unchanged(root: Node, x: str) -> Change:
    return Change([Node("identity", (x,), root.outputs)])


def _is_whole(part: slice) -> bool:
    return part.start in (None, 0) and part.step in (None, 1) and (part.stop is None or part.stop >= _NO_END)


def fewer_slices(root: Node, editor: Editor) -> Change | None:
    """A slice of whole axes goes, and a slice of a slice becomes one. Valid if their axes are sure to differ."""
    if root.late():
        return None
    x, parts = root.inputs[0], root.attributes["slices"]
    if all(_is_whole(part) for _, part in parts):
        return _unchanged(root, x)
    if (inner := editor.producer(x, "slice")) is None:
        return None
    both = (*inner.attributes["slices"], *parts)
    axes = {axis for axis, _ in both}
    if len(axes) < len(both) or min(axes) < 0 <= max(axes):
        return None
    return Change([Node("slice", inner.inputs, root.outputs, {"slices": both})])


def _order(transpose: Node | None) -> tuple[int, ...] | None:
    """A transposition's axes, if it lists them, and counts them from the front."""
    axes = None if transpose is None else transpose.attributes.get("axes")
    return axes if isinstance(axes, tuple) and sorted(axes) == list(range(len(axes))) else None


def _composed(inner: Node | None, outer: Node) -> tuple[int, ...] | None:
    first, second = _order(inner), _order(outer)
    return tuple([first[axis] for axis in second]) if first and second and len(first) == len(second) else None


def fewer_transposes(root: Node, editor: Editor) -> Change | None:
    inner = editor.producer(root.inputs[0], "transpose")
    if inner is None or (axes := _composed(inner, root)) is None:
        return None
    if axes == tuple(sorted(axes)):
        return _unchanged(root, inner.inputs[0])
    return Change([Node("transpose", inner.inputs, root.outputs, {"axes": axes})])


def norm_along_axis(root: Node, editor: Editor) -> Change | None:
    """An axis that is moved to the end, normalised, and moved back, is normalised where it is.

    What follows can then join the normalisation.
    """
    norm = editor.producer(root.inputs[0], "layer_norm")
    inner = norm and editor.producer(norm.inputs[0], "transpose")
    if norm is None or inner is None or (axes := _composed(inner, root)) is None or axes != tuple(sorted(axes)):
        return None
    rank, axis = len(axes), inner.attributes["axes"][-1]
    terms: list[Any] = [editor.constants.get(name) for name in norm.inputs[1:] if name]
    if norm.attributes.get("axes", (-1,)) not in ((-1,), (rank - 1,)) or any(np.ndim(term) != 1 for term in terms):
        return None
    shape = (-1,) + (1,) * (rank - axis - 1)
    names = [name and editor.new_constant(editor.constants[name].reshape(shape)) for name in norm.inputs[1:]]
    attributes = {**norm.attributes, "axes": (axis,)}
    return Change([Node("layer_norm", (inner.inputs[0], *names), root.outputs, attributes)], [norm])


def _filling(name: str, editor: Editor) -> Node | None:
    """The node that makes a value by repeating one constant number."""
    node = editor.producers.get(name)
    is_filling = node is not None and node.kind == "expand" and editor.scalar(node.inputs[0], "") is not None
    return node if is_filling else None


def function_of_filling(root: Node, editor: Editor) -> Change | None:
    """A function of an array that is filled with one number is worked out for that number."""
    if (filling := _filling(root.inputs[0], editor)) is None or root.late():
        return None
    with np.errstate(all="ignore"):
        number = editor.new_constant(MEANINGS[root.kind](editor.constants[filling.inputs[0]], **root.attributes))
    return Change([dataclasses.replace(filling, inputs=(number,), outputs=root.outputs)])


def filling_as_number(root: Node, editor: Editor) -> Change | None:
    """As an operand, such an array is its number. Valid if it has the shape of the other, or of an input to that."""
    for position, name in enumerate(root.inputs):
        filling, other = _filling(name, editor), root.inputs[1 - position]
        maker = editor.producer(other, "unary", "binary")
        if filling and any(takes_shape_of(filling, x, editor) for x in (other, *(maker.inputs if maker else ()))):
            inputs = (other, filling.inputs[0]) if position else (filling.inputs[0], other)
            return Change([dataclasses.replace(root, inputs=inputs)])
    return None


def neutral_operand(root: Node, editor: Editor) -> Change | None:
    """Adding 0 or multiplying by 1 changes nothing but the sign of a zero."""
    x, other = root.inputs
    number = editor.scalar(other, x) if root.operation in _NEUTRAL and "scale" not in root.attributes else None
    return _unchanged(root, x) if number is not None and number == _NEUTRAL[root.operation] else None


RULES: dict[str, list[Rule]] = {
    "slice": [fewer_slices],
    "transpose": [fewer_transposes, norm_along_axis],
    "unary": [function_of_filling],
    "binary": [filling_as_number, neutral_operand],
}
