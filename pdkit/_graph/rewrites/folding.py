"""Rules that fold a neighbour into a node's weights or attributes. Constants may be shared, so none is changed."""

import dataclasses
import functools
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import FLOAT32, FLOAT64
from pdkit._arrays.intake import Array
from pdkit._graph.kinds.arithmetic import batch_norm_terms
from pdkit._graph.kinds.layers import padding_pairs
from pdkit._graph.nodes import Late, Node
from pdkit._graph.rewrites.editor import Change, Editor, Rule


def _channels_of(layer: Node, weights: Array) -> tuple[int, int] | None:
    """How many channels a layer's result has, and how many axes follow theirs."""
    groups = layer.attributes.get("groups", 1)
    if layer.kind == "matmul":
        return (weights.shape[1], 0) if weights.ndim == 2 else None
    if weights.ndim < 3 or not isinstance(groups, int) or groups < 1 or len(weights) % groups:
        return None
    return len(weights) if layer.kind == "conv" else weights.shape[1] * groups, weights.ndim - 2


def _scaled_weights(layer: Node, factor: Array, weights: Array) -> Any:
    if layer.kind == "matmul":
        return weights * factor
    groups = layer.attributes.get("groups", 1) if layer.kind == "conv_transpose" else len(weights)
    # Axes: group, source channel, result channel within the group, and the rest.
    grouped = weights.reshape(groups, len(weights) // groups, len(factor) // groups, -1)
    return (grouped * factor.reshape(groups, 1, -1, 1)).reshape(weights.shape)


def _for_each_channel(array: Array, channels: int, later_axes: int, least_rank: int) -> Array | None:
    """The constant as (channels,), if it varies along no other axis of the result, and adds none."""
    follows_channels = array.ndim > later_axes and array.shape[-1 - later_axes] == array.size == channels
    if array.ndim > least_rank or not (array.size == 1 or follows_channels):
        return None
    return np.broadcast_to(array.reshape(-1), channels).astype(np.float64)


def _affine_terms(root: Node, x: str, channels: int, later_axes: int, editor: Editor) -> tuple[Any, Any] | None:
    """The factor and shift for each channel that ``root`` applies to ``x``, with None for one that does nothing."""
    others = [editor.constants.get(name) for name in root.inputs if name != x]
    if root.kind == "batch_norm":
        terms = [array for array in others if array is not None and array.shape == (channels,)]
        if len(terms) != 4 or root.inputs[0] != x or not later_axes or any(root.late()):
            return None
        return batch_norm_terms(terms[0], terms[1], terms[2], terms[3], root.attributes.get("eps", 1e-5))
    if len(others) != 1 or others[0] is None or (root.inputs[0] != x and root.operation not in ("add", "mul")):
        return None
    values = _for_each_channel(others[0], channels, later_axes, editor.least_rank(x))
    if values is None:
        return None
    choices = {"add": (None, values), "sub": (None, -values), "mul": (values, None), "div": (1 / values, None)}
    return choices.get(root.operation)


def _into_weights(root: Node, x: str, editor: Editor) -> Change | None:
    layer = editor.producers.get(x)
    if layer is None or layer.kind not in ("conv", "conv_transpose", "matmul"):
        return None
    weights, bias = editor.constants.get(layer.inputs[1]), editor.constants.get(layer.input(2))
    if weights is None or weights.dtype not in (FLOAT32, FLOAT64) or not weights.size:
        return None
    found = _channels_of(layer, weights)
    if found is None or (layer.input(2) and (bias is None or bias.shape != (found[0],))):
        return None
    terms = _affine_terms(root, x, found[0], found[1], editor)
    if terms is None:
        return None
    factor, shift = terms
    bias = np.zeros(found[0]) if bias is None else bias
    bias = (bias * (1 if factor is None else factor) + (0 if shift is None else shift)).astype(weights.dtype)
    weights_name = layer.inputs[1]
    if factor is not None:
        scaled = functools.partial(_scaled_weights, layer, factor.astype(weights.dtype))
        weights_name = editor.derived_constant(scaled, weights_name)
    if not np.isfinite(bias).all() or (factor is not None and not np.isfinite(editor.constants[weights_name]).all()):
        return None
    inputs = layer.inputs[0], weights_name, editor.new_constant(bias)
    return Change([dataclasses.replace(layer, inputs=inputs, outputs=root.outputs)], [layer])


def affine_into_weights(root: Node, editor: Editor) -> Change | None:
    """A batch normalisation, or a constant factor or shift for each channel, straight after a layer.

    Valid if the layer's weights are constant and stay finite. 16-bit ones are left alone: they would be rounded again.
    """
    with np.errstate(all="ignore"):
        return _into_weights(root, root.inputs[0], editor) or _into_weights(root, root.inputs[1], editor)


def affine_into_norm(root: Node, editor: Editor) -> Change | None:
    """A constant factor, and then a shift, along the last axis after a normalisation over just that axis."""
    position = {"mul": 1, "add": 2}.get(root.operation)
    for x, other in (root.inputs, root.inputs[::-1]):
        norm, values = editor.producer(x, "layer_norm"), editor.constants.get(other)
        if position is None or norm is None or values is None or any(norm.inputs[position:]):
            continue
        # A last axis of size 1 would be broadcast instead, but normalising over one value has no use.
        if values.ndim == 1 and values.size > 1 and norm.attributes.get("axes", (-1,)) == (-1,):
            inputs = (*map(norm.input, range(position)), other)
            return Change([dataclasses.replace(norm, inputs=inputs, outputs=root.outputs)], [norm])
    return None


def pad_into_conv(root: Node, editor: Editor) -> Change | None:
    """Valid for zeros that are added, not cropped, and only along spatial axes. Pooling pads with other values."""
    pad, padding = editor.producer(root.inputs[0], "pad"), root.attributes.get("padding", 0)
    if pad is None or isinstance(padding, Late) or pad.attributes.get("mode", "constant") != "constant":
        return None
    widths = pad.attributes["widths"]
    if pad.attributes.get("value", 0) != 0 or len(widths) < 3 or np.any(widths[:2]) or np.min(widths) < 0:
        return None
    own = padding_pairs(padding, len(widths) - 2)
    if len(own) != len(widths) - 2 or np.min(own) < 0:
        return None
    total = tuple(map(tuple, np.add(own, widths[2:]).tolist()))
    inputs, attributes = (pad.inputs[0], *root.inputs[1:]), {**root.attributes, "padding": total}
    return Change([dataclasses.replace(root, inputs=inputs, attributes=attributes)])


RULES: dict[str, list[Rule]] = {
    "binary": [affine_into_weights, affine_into_norm],
    "batch_norm": [affine_into_weights],
    "conv": [pad_into_conv],
}
