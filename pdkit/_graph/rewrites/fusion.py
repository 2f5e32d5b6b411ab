"""Rules that make element-wise nodes into links of their neighbours.

They are always valid, since a link means what its node meant. Whether a link becomes a post-op or pre-op, or runs as a
step of its own after all, is settled when shapes and types are known.
"""

import dataclasses

from pdkit._graph.kinds.arithmetic import COMMUTATIVE
from pdkit._graph.kinds.layers import padding_pairs
from pdkit._graph.nodes import Node
from pdkit._graph.rewrites.editor import Change, Editor, Rule
from pdkit._graph.rewrites.quantized import reading_instead, whole_tensor

ELEMENTWISE = ("unary", "binary", "batch_norm", "quantize", "dequantize", "cast")
_LAYERS = ("conv", "conv_transpose", "integer_conv", "matmul", "integer_matmul")
_OTHER_HOSTS = ("pool", "resize", "layer_norm", "group_norm", "softmax", "reduce")
# No link needs more than four post-ops, and a chain holds 32.
MAX_LINKS = 7


def as_link(node: Node) -> Node:
    return Node(node.kind, ("", *node.inputs[1:]), ("",), node.attributes, node.sources)


def _orders(root: Node) -> list[Node]:
    """The node, and the same with its inputs exchanged if that changes nothing."""
    if root.kind != "binary" or root.operation not in COMMUTATIVE or "scale" in root.attributes:
        return [root]
    return [root, dataclasses.replace(root, inputs=root.inputs[::-1])]


def _follows_layer(name: str, editor: Editor) -> bool:
    """Whether a value is made by a layer, or from one by element-wise nodes that could all become its links."""
    while editor.is_read_once(name) and (node := editor.producers.get(name)):
        if node.kind not in ELEMENTWISE:
            return node.kind in _LAYERS
        name = node.inputs[0]
    return False


def quantized_operand(root: Node, editor: Editor) -> Change | None:
    """A binary node reads one dequantised input as its 8-bit values. A layer's result is kept as the other."""
    if "scale" in root.attributes or root.operation not in ("add", "sub", "mul", "div", "max", "min"):
        return None
    for node in sorted(_orders(root), key=lambda node: not _follows_layer(node.inputs[0], editor)):
        source = editor.producer(node.inputs[1], "dequantize")
        if source is not None and (parameters := whole_tensor(source, editor)) is not None:
            attributes = {"name": root.operation, "scale": parameters.scale, "zero": parameters.zero}
            return Change([Node("binary", (node.inputs[0], source.inputs[0]), root.outputs, attributes)])
    return None


def _join(root: Node, editor: Editor, hosts: tuple[str, ...]) -> Change | None:
    if root.after or any(root.late()):
        return None
    for node in _orders(root):
        x = node.inputs[0]
        host = editor.producers.get(x)
        if host is None or host.kind not in hosts or len(host.after) >= MAX_LINKS or not editor.is_read_once(x):
            continue
        return Change([dataclasses.replace(host, outputs=root.outputs, after=(*host.after, as_link(node)))], [host])
    return None


def after_layer(root: Node, editor: Editor) -> Change | None:
    """Join the convolution or matrix product that makes an input."""
    return _join(root, editor, _LAYERS)


def after_other(root: Node, editor: Editor) -> Change | None:
    """Join another primitive, or failing that, another element-wise node."""
    return _join(root, editor, _OTHER_HOSTS) or _join(root, editor, ELEMENTWISE)


def _is_cheap(node: Node, editor: Editor) -> bool:
    """A convolution may stage a pixel several times, so only a few instructions' worth pays as a pre-op."""
    constant = all(name in editor.constants for name in node.inputs[1:])
    return constant and node.operation in ("relu", "clip", "prelu", "batch_norm", "add", "sub", "mul")


def before_conv(root: Node, editor: Editor) -> Change | None:
    """A convolution takes over the cheap element-wise nodes that make its source."""
    source = editor.producers.get(root.inputs[0])
    if source is None or root.before or source.kind not in ELEMENTWISE or any(source.late()):
        return None
    links = (as_link(source), *source.after)
    if not all(_is_cheap(link, editor) for link in links):
        return None
    return Change([dataclasses.replace(root, inputs=(source.inputs[0], *root.inputs[1:]), before=links)], [source])


def _keeps_constants(node: Node, zero: int) -> bool:
    """Whether each result is a weighted mean of the source's values. Padding that counts has real zeros."""
    if node.kind == "pool" and zero and node.attributes.get("count_include_pad"):
        padding, rank = node.attributes.get("padding", 0), len(node.attributes["kernel"])
        if node.late() or any(map(any, padding_pairs(padding, rank))):
            return False
    return node.operation in ("avg", "mean") or node.attributes.get("mode") == "linear"


def before_average(root: Node, editor: Editor) -> Change | None:
    """An average takes over a dequantisation, which it can do last, and so reads the 8-bit values.

    Valid for one scale and zero point.
    """
    source = editor.producer(root.inputs[0], "dequantize")
    parameters = whole_tensor(source, editor)
    if source is None or parameters is None or root.before or not _keeps_constants(root, parameters.zero):
        return None
    return Change([dataclasses.replace(reading_instead(root, source.inputs[0]), before=(as_link(source),))])


OPERANDS: dict[str, list[Rule]] = {
    "binary": [quantized_operand],
    **{kind: [before_average] for kind in ("pool", "resize", "reduce")},
}
POST_OPS: dict[str, list[Rule]] = {kind: [after_layer, after_other] for kind in ELEMENTWISE}
PRE_OPS: dict[str, list[Rule]] = {"conv": [before_conv], "conv_transpose": [before_conv]}
