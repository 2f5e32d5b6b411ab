"""Keys that are equal for things which must behave alike."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from pdkit._graph.nodes import Late, Node

# Arrays up to this many bytes are compared by their contents.
SMALL = 256


def contents_of(value: Any) -> Hashable:
    """The key of a small array, or None for any other value."""
    if type(value) is np.ndarray and value.nbytes <= SMALL and not value.dtype.hasobject:
        return value.dtype, value.shape, value.tobytes()
    return None


def formula_of(node: Node) -> Hashable:
    """Equal for pure nodes that give equal results whenever the values that they name are equal, in order."""
    links = [tuple(map(formula_of, chain)) for chain in (node.before, node.after)]
    return node.kind, len(node.inputs), tuple(map(bool, node.outputs)), _frozen(node.attributes), *links


def _frozen(value: Any) -> Hashable:
    if isinstance(value, str | np.dtype | None):
        return value
    if isinstance(value, dict):
        return tuple([(key, _frozen(item)) for key, item in value.items()])
    if isinstance(value, tuple | list):
        return tuple(map(_frozen, value))
    if isinstance(value, slice | float | int | np.generic):
        return repr(value)  # which tells 0.0 from -0.0, and 1 from 1.0
    if isinstance(value, Late):
        return Late, _frozen(value.function), len(value.shapes), len(value.values)
    if isinstance(value, partial):
        return partial, value.func, _frozen(value.args), _frozen(value.keywords)
    return contents_of(value) or id(value)
