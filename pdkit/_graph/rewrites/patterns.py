"""Rules that recognise a function where an exporter spelt it out."""

import math
from functools import partial
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import FLOATS, name_of
from pdkit._graph.nodes import Late, Node
from pdkit._graph.rewrites.editor import Change, Editor, Rule
from pdkit._graph.rewrites.matching import Match, find
from pdkit.post_ops import ELTWISE


def _over(value: Any, divisor: float) -> list[Any]:
    return [("div", value, divisor), ("mul", value, 1 / divisor)]


def _x_times(gate: Any, divisor: float) -> list[Any]:
    """x × gate / divisor, in any order."""
    return [*_over(("mul", "x", gate), divisor), ("mul", _over("x", divisor), gate), ("mul", "x", _over(gate, divisor))]


_CUBE = [("pow", "x", 3), ("mul", "x", ("square", "x"))]
_GELU_CUBIC = ("mul", math.sqrt(2 / math.pi), ("add", "x", ("mul", 0.044715, _CUBE)))


def _parameters(node: Node) -> tuple[float, float]:
    alpha, beta = node.attributes.get("alpha"), node.attributes.get("beta")
    usual = ELTWISE[node.operation]
    return usual[0] if alpha is None else alpha, usual[1] if beta is None else beta


def _unary(root: Node, match: Match, name: str, **parameters: float) -> Change:
    node = Node("unary", (match.values["x"],), root.outputs, {"name": name, **parameters})
    return Change([node], match.absorbed)


def _float_scalar(name: str, beside: str, editor: Editor) -> float | None:
    array = editor.scalar(name, beside)
    return None if array is None or name_of(array.dtype) not in FLOATS or math.isnan(array.item()) else array.item()


def square(root: Node, editor: Editor) -> Change | None:
    """x × x, or x to the power 2."""
    match = find([("mul", "x", "x"), ("pow", "x", 2)], root, editor)
    return match and _unary(root, match, "square")


def bound(root: Node, editor: Editor) -> Change | None:
    """A maximum or minimum with a floating-point constant is a clip."""
    if root.operation not in ("max", "min") or (limit := _float_scalar(root.inputs[1], root.inputs[0], editor)) is None:
        return None
    x, (low, high) = root.inputs[0], (limit, math.inf) if root.operation == "max" else (-math.inf, limit)
    return Change([Node("unary", (x,), root.outputs, {"name": "clip", "alpha": low, "beta": high})])


def from_constant(root: Node, editor: Editor) -> Change | None:
    """c − x is a function of x alone, which can follow whatever makes x."""
    number, x = root.inputs
    if root.operation != "sub" or (value := _float_scalar(number, x, editor)) is None or math.isinf(value):
        return None
    return Change([Node("unary", (x,), root.outputs, {"name": "linear", "alpha": -1, "beta": value})])


def two_clips(root: Node, editor: Editor) -> Change | None:
    """Valid if their ranges meet."""
    match = find(("clip", ("clip", "x")), root, editor)
    if match is None:
        return None
    lows, highs = zip(*map(_parameters, match.nodes), strict=True)
    return _unary(root, match, "clip", alpha=max(lows), beta=min(highs)) if max(lows) <= min(highs) else None


def swish(root: Node, editor: Editor) -> Change | None:
    """x × logistic(x), which is SiLU, or x × logistic(αx)."""
    if match := find(("mul", "x", ("logistic", "x")), root, editor):
        return _unary(root, match, "swish")
    match = find(("mul", "x", ("logistic", ("mul", "x", "alpha"))), root, editor)
    if match is None or (alpha := _float_scalar(match.values["alpha"], match.values["x"], editor)) is None:
        return None
    return _unary(root, match, "swish", alpha=alpha)


def hard_swish(root: Node, editor: Editor) -> Change | None:
    """x × hardsigmoid(x), or x × clip(x + 3, 0, 6) / 6."""
    if match := find(("mul", "x", ("hardsigmoid", "x")), root, editor):
        alpha, beta = _parameters(match.nodes[1])
        return _unary(root, match, "hardswish", alpha=alpha, beta=beta)
    match = find(_x_times(("clip", ("add", "x", 3)), 6), root, editor)
    return _unary(root, match, "hardswish") if match and _parameters(match.having("clip")[0]) == (0, 6) else None


def mish(root: Node, editor: Editor) -> Change | None:
    match = find(("mul", "x", ("tanh", ("soft_relu", "x"))), root, editor)
    return _unary(root, match, "mish") if match and _parameters(match.nodes[2])[0] == 1 else None


def gelu(root: Node, editor: Editor) -> Change | None:
    """With the error function, or with its approximation by tanh."""
    for name, curve in ("gelu_erf", ("erf", _over("x", math.sqrt(2)))), ("gelu_tanh", ("tanh", _GELU_CUBIC)):
        if match := find(_x_times(("add", curve, 1), 2), root, editor):
            return _unary(root, match, name)
    return None


def _over_root_mean_square(value: Any) -> list[Any]:
    root = ("sqrt", ("add", ("mean", ("square", value)), "eps"))
    return [("div", value, root), ("mul", value, [("div", 1, root), ("reciprocal", root)])]


def norm(root: Node, editor: Editor) -> Change | None:
    """Layer or RMS normalisation. Valid if every mean is over the same axes, and keeps them."""
    centred = find(_over_root_mean_square(("sub", "x", ("mean", "x"))), root, editor)
    match = centred or find(_over_root_mean_square("x"), root, editor)
    if match is None or (eps := _float_scalar(match.values["eps"], match.values["x"], editor)) is None:
        return None
    means = {(node.attributes.get("axes"), node.attributes.get("keepdims")) for node in match.having("mean")}
    axes, keepdims = means.pop()
    if means or not (axes and keepdims and 0 <= eps < math.inf):
        return None
    attributes = {"axes": axes, "eps": eps, "rms": centred is None}
    return Change([Node("layer_norm", (match.values["x"],), root.outputs, attributes)], match.absorbed)


def _is_all(name: str, number: float, editor: Editor) -> bool:
    return not name or (name in editor.constants and bool((editor.constants[name] == number).all()))


def takes_shape_of(node: Node, x: str, editor: Editor) -> bool:
    """Whether the attribute ``shape`` of a node is that of ``x``."""
    late, sizes = node.attributes["shape"], (2, 3, 5, 7)
    if not isinstance(late, Late) or late.shapes or len(late.values) != 1:
        return False
    shape = editor.producer(late.values[0], "shape")
    if shape is None or shape.inputs != (x,) or shape.attributes.get("start"):
        return False
    return shape.attributes.get("stop") is None and tuple(late.function(np.array(sizes))) == sizes


def _groups_in_batch(groups: int, shape: tuple[int, ...]) -> int:
    return groups * shape[0]


def group_norm(root: Node, editor: Editor) -> Change | None:
    """A plain instance normalisation of x as (N, groups, -1), then back to x's shape, or to a fixed one of batch 1."""
    inner = editor.producer(root.inputs[0], "group_norm")
    grouping = inner and editor.producer(inner.inputs[0], "reshape")
    if inner is None or grouping is None or inner.attributes.get("groups"):
        return None
    x, grouped, final = grouping.inputs[0], grouping.attributes["shape"], root.attributes["shape"]
    if len(grouped) != 3 or grouped[0] is not None or (grouped[1] or 0) < 1 or grouped[2] != -1:
        return None
    if not (_is_all(inner.input(1), 1, editor) and _is_all(inner.input(2), 0, editor)):
        return None
    if takes_shape_of(root, x, editor):
        attributes = {**inner.attributes, "groups": grouped[1]}
        return Change([Node("group_norm", (x,), root.outputs, attributes)], [inner, grouping])
    if not isinstance(final, tuple) or len(final) < 3 or final[0] != 1 or None in final:
        return None
    reshape = Node("reshape", (x,), (editor.new_name(x),), {"shape": final})
    attributes = {**inner.attributes, "groups": Late(partial(_groups_in_batch, grouped[1]), shapes=(x,))}
    return Change([reshape, Node("group_norm", reshape.outputs, root.outputs, attributes)], [inner, grouping])


RULES: dict[str, list[Rule]] = {
    "binary": [square, bound, from_constant, swish, hard_swish, mish, gelu, norm],
    "unary": [two_clips],
    "reshape": [group_norm],
}
