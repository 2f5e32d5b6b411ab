"""Matrix products. They read their factors as they lie, and their results are in C order."""

from typing import Any

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOATS, INT32, name_of
from pdkit._arrays.intake import Array
from pdkit._framework.packed import LARGEST_PRODUCT, SUM_LIMIT
from pdkit._graph.lowering import chains, elementwise
from pdkit._graph.lowering.calls import Primitive
from pdkit._graph.lowering.chains import Chain, Link
from pdkit._graph.lowering.integers import Quantization, integer_layer
from pdkit._graph.recorder import Recorder
from pdkit._runtime import caches
from pdkit.memory import Dims
from pdkit.primitives.matmul.operations import CallerBiasOperation, LinearOperation, MatMulOperation, result_shape


def _is_constant_matrix(recorder: Recorder, b: Array) -> bool:
    return b.ndim == 2 and recorder.is_constant(recorder.task.node.inputs[1])


def _read(recorder: Recorder, b: Array) -> Array:
    """The values of the second factor, which may be only a stand-in."""
    name, weights = recorder.task.node.inputs[1], recorder.schedule.weights
    return weights.read(name) if name in weights else b


def _run(recorder: Recorder, primitive: Primitive, a: Array, chain: Chain, shape: Dims) -> Array:
    """``primitive`` has the second factor and the bias as parameters. They stay so only for a constant matrix."""
    b, bias = primitive.parameters
    assert b is not None
    if _is_constant_matrix(recorder, b):
        return elementwise.run(recorder, primitive, (a,), chain, shape, False)
    values = primitive.values or primitive.options.values()
    primitive = primitive._replace(kind=MatMulOperation, parameters=(), values=values)
    return elementwise.run(recorder, primitive, (a, _read(recorder, b), bias), chain, shape, False)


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
    given, names = Quantization(*rest), recorder.task.node.inputs
    zero = given.x_zero
    if zero is None or zero.size != 1 or recorder.is_constant(names[3]) or not _is_constant_matrix(recorder, b):
        found = integer_layer(recorder, Primitive(LinearOperation, None, (b, bias)), given, shape)
        return found and _run(recorder, found[0], a, found[1], shape)

    # A plan is slow to take a new zero point. But (a - zero) @ b is a @ b less zero times the sums of b's columns.
    found = integer_layer(recorder, Primitive(CallerBiasOperation, None, (b,)), given._replace(x_zero=None), shape)
    if found is None:
        return None
    offsets = np.empty(b.shape[1], INT32)
    recorder.call(np.multiply, _negated_column_sums(recorder, b, given.w_zero), zero.reshape(()), offsets)
    if bias is not None:
        recorder.call(np.add, offsets, bias, offsets)
    return elementwise.run(recorder, found[0]._replace(values=None), (a, offsets), found[1], shape, False)


def _negated_column_sums(recorder: Recorder, b: Array, zero: Array | None) -> Array:
    """Of constant weights less their zero points. The task keeps them for other shapes."""
    kept, generation = recorder.task.operations, caches.generation
    sums: Array | None = kept.get(_negated_column_sums)
    if sums is None:
        sums = len(b) * np.asarray(0 if zero is None else zero, INT32) - _read(recorder, b).sum(0, INT32)
        kept.put(_negated_column_sums, sums, generation)
    return sums
