"""Normalisation, softmax and reductions. Their results keep the memory order of their source."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import FLOATS, name_of
from pdkit._arrays.intake import Array
from pdkit._graph.lowering import chains, elementwise, windows
from pdkit._graph.lowering.calls import Primitive
from pdkit._graph.lowering.chains import Link
from pdkit._graph.orders import is_channels_last
from pdkit._graph.recorder import Recorder
from pdkit.memory import Dims
from pdkit.primitives.normalization.functions import NormalizationOperation, Settings
from pdkit.primitives.one_source import axes_in
from pdkit.primitives.reduction.descriptor import reduced_axes
from pdkit.primitives.reduction.functions import ReductionOperation
from pdkit.primitives.softmax.functions import SoftmaxOperation


def _has_floats(x: Array) -> bool:
    return name_of(x.dtype) in FLOATS and x.size > 0


def _run(recorder: Recorder, primitive: Primitive, x: Array, shape: Dims, first: Sequence[Link] = ()) -> Array:
    """The primitive, then the ``first`` links, and then the task's own."""
    channels_last = is_channels_last(x)
    chain = chains.fit(recorder, [*first, *elementwise.links(recorder, recorder.task.node.after)], shape, x.dtype)
    source = elementwise.in_order(recorder, x, channels_last)
    return elementwise.run(recorder, primitive, (source,), chain, shape, channels_last and len(shape) == x.ndim)


def reduce(recorder: Recorder, x: Array, *, name: str, axes: Dims | None = None, keepdims: bool = False) -> Any:
    if before := recorder.task.node.before:  # a dequantisation, and only pooling reads 8-bit values
        is_global = keepdims and reduced_axes(x.shape, axes) == tuple(range(2, x.ndim))
        if is_global and (pooled := windows.pool(recorder, x, name="avg", kernel=x.shape[2:])) is not None:
            return pooled
        x = elementwise.apply(recorder, x, elementwise.links(recorder, before), is_final=False)
    if not _has_floats(x):
        return None
    axes = reduced_axes(x.shape, axes)
    shape = tuple([1 if axis in axes else size for axis, size in enumerate(x.shape) if keepdims or axis not in axes])
    return _run(recorder, Primitive(ReductionOperation, (name, axes, keepdims)), x, shape)


def softmax(recorder: Recorder, x: Array, *, axis: int = -1, log: bool = False) -> Any:
    return _run(recorder, Primitive(SoftmaxOperation, (axis, log)), x, x.shape) if _has_floats(x) and x.ndim else None


def _along(parameter: Array | None, shape: Dims, axes: Dims) -> Array | None:
    """A view with just these axes, if the parameter has their sizes and varies along no other."""
    wanted = tuple([size if axis in axes else 1 for axis, size in enumerate(shape)])
    if parameter is None or (1,) * (len(shape) - parameter.ndim) + parameter.shape != wanted:
        return None
    return np.broadcast_to(parameter, wanted).squeeze(tuple([axis for axis in range(len(shape)) if axis not in axes]))


def layer_norm(
    recorder: Recorder,
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    axes: Dims = (-1,),
    eps: float = 1e-5,
    rms: bool = False,
) -> Any:
    """Parameters that broadcast in another way become links."""
    if not (_has_floats(x) and 0 <= eps < math.inf):
        return None
    axes, node = axes_in(x.shape, axes), recorder.task.node
    parameters: list[Array | None] = []
    links: list[Link] = []
    for position, (operation, array) in enumerate([("mul", weight), ("add", bias)], 1):
        parameters.append(None if links else _along(array, x.shape, axes))
        if array is not None and parameters[-1] is None:
            links.append(Link("binary", {"name": operation}, (node.input(position),), (array,)))
    shapes = tuple([None if each is None else each.shape for each in parameters])
    primitive = Primitive(NormalizationOperation, Settings(eps, axes, rms), parameters, key=shapes)
    return _run(recorder, primitive, x, x.shape, links)


def group_norm(
    recorder: Recorder,
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    groups: int | None = None,
    eps: float = 1e-5,
) -> Any:
    if not (_has_floats(x) and x.ndim > 1 and 0 <= eps < math.inf):
        return None
    if x.shape[1] % (groups or 1) or any(each is not None and each.shape != x.shape[1:2] for each in (weight, bias)):
        return None
    settings = Settings(eps, is_grouped=True, groups=groups or x.shape[1])
    return _run(recorder, Primitive(NormalizationOperation, settings, (weight, bias)), x, x.shape)
