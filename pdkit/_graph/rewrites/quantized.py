"""Rules that turn dequantise, operate, quantise into work on the 8-bit values themselves."""

import dataclasses
from typing import NamedTuple

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOAT32, INT32, DType, name_of
from pdkit._arrays.intake import Array
from pdkit._graph.nodes import Node
from pdkit._graph.rewrites.editor import Change, Editor, Rule


class Parameters(NamedTuple):
    """One scale and zero point for a whole 8-bit tensor."""

    scale: float
    zero: int
    dtype: DType


def is_usable_scale(scale: Array | None) -> bool:
    """float32, and so far inside its range that products and reciprocals of such scales are too."""
    return scale is not None and scale.dtype == FLOAT32 and bool(((scale > 1e-18) & (scale < 1e18)).all())


def whole_tensor(node: Node | None, editor: Editor) -> Parameters | None:
    """A quantise or dequantise node's parameters, if they are single constants and its integers are 8-bit."""
    if node is None:
        return None
    scale, zero = editor.constants.get(node.inputs[1]), editor.constants.get(node.input(2))
    if scale is None or scale.size != 1 or not is_usable_scale(scale):
        return None
    maker = node if node.kind == "quantize" else editor.producer(node.inputs[0], "quantize")
    if maker is not None and not node.input(2) and not maker.input(2):
        zero = np.zeros((), maker.attributes.get("dtype") or np.uint8)
    if zero is None or zero.size != 1 or name_of(zero.dtype) not in BYTES:
        return None
    return Parameters(scale.item(), zero.item(), zero.dtype)


def _weights(name: str, axis: int, editor: Editor) -> tuple[str, str, str] | None:
    """The 8-bit constant behind a value, its scale and its zero point, if those vary along ``axis`` at most."""
    transpose = editor.producer(name, "transpose")
    if transpose is not None and transpose.attributes.get("axes") in (None, (1, 0)) and axis == 1:
        found = _weights(transpose.inputs[0], 0, editor)
        if found is None or editor.constants[found[0]].ndim != 2:
            return None
        return editor.derived_constant(np.transpose, found[0]), found[1], found[2]
    node = editor.producer(name, "dequantize")
    if node is None or not all(read in editor.constants for read in node.reads()):
        return None
    weights, scale = editor.constants[node.inputs[0]], editor.constants[node.inputs[1]]
    if name_of(weights.dtype) not in BYTES or weights.ndim < 2 or not is_usable_scale(scale):
        return None
    if scale.size > 1 and (node.attributes.get("axis", 1) % weights.ndim, scale.shape) != (
        axis,
        (weights.shape[axis],),
    ):
        return None
    return node.inputs[0], node.inputs[1], node.input(2)


def _integer_bias(name: str, product: Array, editor: Editor) -> str | None:
    """The int32 constant behind a bias, if it counts in the units of the sums: the product of the two scales."""
    node = editor.producer(name, "dequantize")
    if node is None or not all(read in editor.constants for read in node.reads()):
        return None
    bias, scale = editor.constants[node.inputs[0]], editor.constants[node.inputs[1]]
    if bias.dtype != INT32 or bias.ndim != 1 or np.any(editor.constants.get(node.input(2), 0)):
        return None
    if not {scale.size, product.size} <= {1, bias.size} or np.abs(bias, dtype=np.int64).max(initial=0) >= 2**30:
        return None
    return node.inputs[0] if np.allclose(scale.ravel(), product.ravel(), rtol=3e-7, atol=0) else None


def integer_layer(root: Node, editor: Editor) -> Change | None:
    """A convolution or matrix product of dequantised data and dequantised constant weights, as exact integer sums.

    Valid if the scales can be taken out of the sums. A bias with a scale of its own is added afterwards, as a float.
    """
    source = editor.producer(root.inputs[0], "dequantize")
    parameters = whole_tensor(source, editor)
    found = parameters and _weights(root.inputs[1], 0 if root.kind == "conv" else 1, editor)
    if source is None or parameters is None or found is None:
        return None
    weights, scale, zero = found
    rank = editor.constants[weights].ndim
    if root.kind == "matmul" and rank != 2:
        return None
    bias = _integer_bias(root.input(2), editor.constants[scale] * np.float32(parameters.scale), editor)
    inputs = source.inputs[0], weights, bias or "", source.input(2), zero, source.inputs[1], scale
    layer = Node("integer_" + root.kind, inputs, root.outputs, root.attributes)
    if bias or not root.input(2):
        return Change([layer])
    layer.outputs = (editor.new_name(root.outputs[0]),)
    if root.kind == "matmul":
        return Change([layer, Node("binary", (layer.outputs[0], root.inputs[2]), root.outputs, {"name": "add"})])
    shaped = Node("reshape", root.inputs[2:], (editor.new_name("bias"),), {"shape": (-1,) + (1,) * (rank - 2)})
    return Change([shaped, layer, Node("binary", layer.outputs + shaped.outputs, root.outputs, {"name": "add"})])


def reading_instead(node: Node, x: str) -> Node:
    """A node of one input with another of the same shape, to which its late attributes then look too."""
    attributes = dict(node.attributes)
    for key, late in node.late():
        shapes = tuple(x if name == node.inputs[0] else name for name in late.shapes)
        attributes[key] = dataclasses.replace(late, shapes=shapes)
    return dataclasses.replace(node, inputs=(x,), attributes=attributes)


def dequantize_later(root: Node, editor: Editor) -> Change | None:
    """Move or select the 8-bit values, and dequantise the result. Valid for one positive scale, which keeps order."""
    selects = {"pool": root.operation == "max", "resize": root.attributes.get("mode") == "nearest"}
    source = editor.producer(root.inputs[0], "dequantize")
    if source is None or not selects.get(root.kind, True) or whole_tensor(source, editor) is None:
        return None
    moved = reading_instead(root, source.inputs[0])
    moved.outputs = tuple(map(editor.new_name, root.outputs))
    pairs = zip(moved.outputs, root.outputs, strict=True)
    return Change([moved, *(Node("dequantize", (own, *source.inputs[1:]), (final,)) for own, final in pairs if final)])


def cancel(root: Node, editor: Editor) -> Change | None:
    """Quantising what was just dequantised, with the same parameters, gives the same integers."""
    source, parameters = editor.producer(root.inputs[0], "dequantize"), whole_tensor(root, editor)
    if source is None or parameters is None or whole_tensor(source, editor) != parameters:
        return None
    return Change([Node("identity", source.inputs[:1], root.outputs)])


def quantize_parts(root: Node, editor: Editor) -> Change | None:
    """Quantise each part of a concatenation instead of the whole. Valid for one scale and zero point."""
    concat = editor.producer(root.inputs[0], "concat")
    if concat is None or whole_tensor(root, editor) is None:
        return None
    parts = [
        Node("quantize", (part, *root.inputs[1:]), (editor.new_name(part),), root.attributes) for part in concat.inputs
    ]
    joined = Node("concat", tuple(part.outputs[0] for part in parts), root.outputs, concat.attributes)
    return Change([*parts, joined], [concat])


_MOVERS = ("pool", "resize", "reshape", "squeeze", "unsqueeze", "transpose", "slice", "split")
RULES: dict[str, list[Rule]] = {
    "conv": [integer_layer],
    "matmul": [integer_layer],
    "quantize": [cancel, quantize_parts],
    **{kind: [dequantize_later] for kind in _MOVERS},
}
