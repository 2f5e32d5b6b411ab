"""Matrix products. They read their factors as they lie, and their results are in C order."""

from typing import Any

from pdkit._arrays.dtypes import BYTES, FLOATS, INT32, name_of
from pdkit._arrays.intake import Array
from pdkit._framework.packed import LARGEST_PRODUCT, SUM_LIMIT
from pdkit._graph.lowering import chains, elementwise
from pdkit._graph.lowering.calls import Primitive
from pdkit._graph.lowering.chains import Chain, Link
from pdkit._graph.lowering.integers import Quantization, integer_layer
from pdkit._graph.recorder import Recorder
from pdkit.memory import Dims
from pdkit.primitives.matmul.operations import LinearOperation, MatMulOperation, result_shape


def _run(recorder: Recorder, primitive: Primitive, a: Array, chain: Chain, shape: Dims) -> Array:
    """``primitive`` has the second factor and the bias as parameters. They stay so only for a constant matrix."""
    (b, bias), name = primitive.parameters, recorder.task.node.inputs[1]
    assert b is not None
    if b.ndim == 2 and recorder.is_constant(name):
        return elementwise.run(recorder, primitive, (a,), chain, shape, False)
    b = recorder.schedule.weights.read(name) if name in recorder.schedule.weights else b
    values = primitive.values or primitive.options.values()
    primitive = primitive._replace(kind=MatMulOperation, parameters=(), values=values)
    return elementwise.run(recorder, primitive, (a, b, bias), chain, shape, False)


def _is_own_bias(recorder: Recorder, b: Array, bias: Array) -> bool:
    return b.ndim > 1 and bias.shape == b.shape[-1:] and recorder.is_constant(recorder.task.node.inputs[2])


def matmul(recorder: Recorder, a: Array, b: Array, bias: Array | None = None) -> Any:
    if name_of(a.dtype) not in FLOATS or b.dtype != a.dtype:
        return None
    node, shape = recorder.task.node, result_shape(a.shape, b.shape)
    links = elementwise.links(recorder, node.after)
    if bias is not None and not _is_own_bias(recorder, b, bias):
        links.insert(0, Link("binary", {"name": "add"}, node.inputs[2:3], (bias,)))
        bias = None
    chain = chains.fit(recorder, links, shape, a.dtype)
    return _run(recorder, Primitive(LinearOperation, None, (b, bias)), a, chain, shape)


def integer_matmul(recorder: Recorder, a: Array, b: Array, bias: Array | None = None, *rest: Any) -> Any:
    if not {name_of(a.dtype), name_of(b.dtype)} <= set(BYTES):
        return None
    shape = result_shape(a.shape, b.shape)
    # The primitive refuses sums that could overflow, where a model's data may well keep them in range.
    if a.shape[-1] * LARGEST_PRODUCT >= SUM_LIMIT // 2:
        return None
    if bias is not None and not (bias.dtype == INT32 and _is_own_bias(recorder, b, bias)):
        return None
    found = integer_layer(recorder, Primitive(LinearOperation, None, (b, bias)), Quantization(*rest), shape)
    return found and _run(recorder, found[0], a, found[1], shape)
