"""Convolutions. Their results are channels-last."""

from typing import Any

from pdkit._arrays.dtypes import BYTES, FLOATS, name_of
from pdkit._arrays.intake import Array
from pdkit._framework.options import Options
from pdkit._graph.lowering import chains, elementwise
from pdkit._graph.lowering.calls import Primitive
from pdkit._graph.lowering.integers import Quantization, integer_layer
from pdkit._graph.orders import is_in_order
from pdkit._graph.recorder import Recorder
from pdkit.memory import Dims
from pdkit.primitives.convolution.operations import ForwardOperation, Settings, TransposedOperation


def _source(recorder: Recorder, x: Array) -> Array:
    """A convolution reads either order, and stages one that is not channels-last."""
    return x if is_in_order(x, False) and x.shape[1] > 1 else elementwise.in_order(recorder, x, True)


def _with_pre_ops(recorder: Recorder, x: Array) -> tuple[Array, chains.Chain]:
    """The source, and the links before it as pre-ops. If any cannot be one, they are all applied first."""
    before = elementwise.links(recorder, recorder.task.node.before)
    chain = chains.fit(recorder, before, x.shape, x.dtype)
    spatial_axes = x.ndim - 2
    if chain.rest or any(size != 1 for operand in chain.operands for size in operand.shape[-spatial_axes:]):
        x = elementwise.apply(recorder, x, before, is_final=False)
        return x, chains.Chain((), [], x.dtype, ())
    return x, chain


def _float_layer(recorder: Recorder, kind: Any, settings: Settings, x: Array, w: Array, bias: Array | None) -> Any:
    if name_of(x.dtype) not in FLOATS or w.dtype != x.dtype or not (3 <= x.ndim == w.ndim <= 5 and x.size):
        return None
    x, pre_ops = _with_pre_ops(recorder, x)
    window = settings.window(w.shape)
    if kind is ForwardOperation:
        shape: Dims = (len(x), len(w), *window.output_sizes(x.shape[2:]))
    else:
        shape = (len(x), w.shape[1] * window.groups, *window.transposed(x.shape[2:], settings.output_padding)[1])
    primitive = Primitive(kind, settings, (w, bias), Options(pre_ops=pre_ops.post_ops))
    chain = elementwise.fit_after(recorder, shape, x.dtype)
    return elementwise.run(recorder, primitive, (_source(recorder, x),), chain, shape, True, pre_ops.operands)


def conv(recorder: Recorder, x: Array, w: Array, bias: Array | None = None, **geometry: Any) -> Any:
    return _float_layer(recorder, ForwardOperation, Settings(algorithm=recorder.algorithm, **geometry), x, w, bias)


def conv_transpose(recorder: Recorder, x: Array, w: Array, bias: Array | None = None, **geometry: Any) -> Any:
    settings = Settings(algorithm=recorder.algorithm, **{"output_padding": 0, **geometry})
    return _float_layer(recorder, TransposedOperation, settings, x, w, bias)


def integer_conv(recorder: Recorder, x: Array, w: Array, bias: Array | None = None, *rest: Any, **geometry: Any) -> Any:
    if not {name_of(x.dtype), name_of(w.dtype)} <= set(BYTES) or not (3 <= x.ndim == w.ndim <= 5 and x.size):
        return None
    settings = Settings(algorithm=recorder.algorithm, **geometry)
    shape = len(x), len(w), *settings.window(w.shape).output_sizes(x.shape[2:])
    found = integer_layer(recorder, Primitive(ForwardOperation, settings, (w, bias)), Quantization(*rest), shape)
    return found and elementwise.run(recorder, found[0], (_source(recorder, x),), found[1], shape, True)
