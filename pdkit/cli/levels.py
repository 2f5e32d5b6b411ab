"""Compares two engines on a quantised model, one layer at a time. Importing this needs the ``onnx`` extra.

One rounding that goes the other way spreads through the later layers, until right results differ as much as wrong ones.
So the model is cut at each value that it quantises, and every layer here reads what the other engine's layer read.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from pdkit._arrays.dtypes import is_integer
from pdkit._arrays.intake import Array
from pdkit.cli.comparison import difference
from pdkit.interop.onnx.files import ModelFiles
from pdkit.interop.onnx.order import describe, in_running_order, subgraphs
from pdkit.interop.onnx.tensors import read_tensor
from pdkit.interop.onnx.translate import initializer_names

QUANTIZES = re.compile("(Dynamic)?QuantizeLinear|QLinear|QGemm")
# An engine: from a model's bytes and its inputs to its outputs.
Run = Callable[[bytes, Mapping[str, Array]], list[Any]]


class UncutError(Exception):
    """A model that cannot be compared layer by layer. The message says why."""


def first_fault(path: str, feed: Mapping[str, Array], ours: Run, theirs: Run, tolerance: float) -> str | None:
    """What is first too far off, if anything: a quantised value by over one level, or another by over ``tolerance``."""
    model = _whole_model(path)
    graph, makers = model.graph, quantized_values(model.graph)
    if _count_quantizing(all_nodes(model)) > _count_quantizing(graph.node):
        raise UncutError("it quantises inside a branch, loop or function")
    results = [value.name for value in graph.output if value.name not in makers]
    _set_outputs(graph, [*makers, *results])
    exposed = model.SerializeToString()
    # ONNX Runtime cannot give 4-bit values to NumPy, and gives float8 as bytes.
    for array in ours(exposed, feed)[: len(makers)]:
        if array.dtype.type.__module__ != "numpy":
            raise UncutError(f"it quantises to {array.dtype}")
    wanted = dict(zip([*makers, *results], theirs(exposed, feed), strict=True))

    made = {name: f"{name} before the cut" for name in makers}
    for node in graph.node:
        node.output[:] = [made.get(name, name) for name in node.output]
    for name in makers:
        element_type = helper.np_dtype_to_tensor_dtype(wanted[name].dtype)
        graph.input.append(helper.make_tensor_value_info(name, element_type, None))
    _set_outputs(graph, [*made.values(), *results])
    got = ours(model.SerializeToString(), {**feed, **{name: wanted[name] for name in makers}})

    for (name, right), found in zip(wanted.items(), got, strict=True):
        if name in makers and is_integer(right.dtype) and found.shape == right.shape:
            if (apart := _levels_apart(found, right)) > 1:
                return f"{makers[name]} is {apart:g} levels off"
        elif isinstance(right, np.ndarray) and (amount := difference(found, right)) > tolerance:
            return f"{makers.get(name) or f'output {name!r}'} differs by {amount:.2g}"
    return None


def _count_quantizing(nodes: Iterable[NodeProto]) -> int:
    return sum(bool(QUANTIZES.match(node.op_type)) for node in nodes)


def _levels_apart(found: Array, right: Array) -> float:
    """In 256ths of the type's range, since the levels of a wider type are as fine as a float's rounding."""
    return float(np.abs(found.astype(np.int64) - right).max(initial=0) / 256 ** (right.itemsize - 1))


def _whole_model(path: str) -> ModelProto:
    """With its external data, which is read under the session's rules."""
    model, files = onnx.load(path, format="protobuf", load_external_data=False), ModelFiles(path)
    nodes = all_nodes(model)
    tensors = [each.t for node in nodes for each in node.attribute if each.HasField("t")]
    for graph in model.graph, *(inner for node in nodes for inner in subgraphs(node)):
        tensors += graph.initializer
    for tensor in tensors:
        if tensor.data_location == tensor.EXTERNAL:
            tensor.CopyFrom(numpy_helper.from_array(read_tensor(tensor, files), tensor.name))
    return model


def all_nodes(model: ModelProto) -> list[NodeProto]:
    """With those in branches, loops and functions."""
    return [node for owner in (model.graph, *model.functions) for node in _within(owner.node)]


def _within(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from _within(graph.node)


def quantized_values(graph: GraphProto) -> dict[str, str]:
    """Each one's node, in running order. Weights that the model quantises itself stay constants."""
    constants, found = {"", *initializer_names(graph)}, {}
    for node in in_running_order(graph.node, ()):
        if constants.issuperset(node.input) and not any(subgraphs(node)):
            constants.update(node.output)
        elif QUANTIZES.match(node.op_type):
            found.update(dict.fromkeys(filter(None, node.output), describe(node)))
    return found


def _set_outputs(graph: GraphProto, names: list[str]) -> None:
    del graph.output[:]
    graph.output.extend(map(helper.make_empty_tensor_value_info, names))
