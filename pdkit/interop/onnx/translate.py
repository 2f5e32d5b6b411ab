"""From a model's nodes to a graph's. The operators themselves are in ``operators/``."""

import dataclasses
import functools
from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping, MutableMapping, Sequence
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, helper, numpy_helper

from pdkit._graph import Graph, Source
from pdkit.errors import InvalidArgument, Unimplemented
from pdkit.interop.onnx import fallback, operators
from pdkit.interop.onnx.builder import Body, Builder, NeedsFallback, Value
from pdkit.interop.onnx.checks import placed, printable
from pdkit.interop.onnx.declarations import Declared
from pdkit.interop.onnx.files import ModelFiles
from pdkit.interop.onnx.functions import LocalFunctions
from pdkit.interop.onnx.order import in_running_order, name_of
from pdkit.interop.onnx.schemas import definition_of, domain_of, opsets_of, schema_of
from pdkit.interop.onnx.tensors import read_sparse_tensor, read_tensor

Attributes = Mapping[str, AttributeProto]


@dataclasses.dataclass(frozen=True)
class _Scope:
    """What a node can see. Inside a function, ``arguments`` are the call's attributes and ``prefix`` names the call."""

    values: MutableMapping[str, Value]
    opsets: Mapping[str, int]
    arguments: Attributes
    prefix: str = ""

    def value(self, name: str) -> Value:
        try:
            return self.values[name]
        except KeyError:
            raise InvalidArgument(f"nothing gives {name!r} a value") from None


def declared(values: Iterable[Any], role: str) -> list[Declared]:
    """A graph's inputs or outputs."""
    found = []
    for value in values:
        try:
            found.append(Declared.of(value))
        except ValueError as error:
            raise placed(error, f"{role} {value.name!r}") from None
    return found


def initializer_names(graph: GraphProto) -> set[str]:
    return {tensor.name for tensor in graph.initializer} | {tensor.values.name for tensor in graph.sparse_initializer}


class Translator:
    """Makes one graph. Fallback steps add their time to ``stopwatch``."""

    def __init__(self, model: ModelProto, files: ModelFiles, stopwatch: fallback.Stopwatch) -> None:
        self._model, self._files, self._stopwatch = model, files, stopwatch
        self._functions = LocalFunctions(model)
        self.builder = Builder()

    def graph(self, fed: Collection[str] = ()) -> Graph:
        """Its inputs are the model's, less those that have an initializer and are not in ``fed``."""
        scope = _Scope({"": ""}, opsets_of(self._model), {})
        return self.builder.graph(self._body(self._model.graph, scope, fed))

    def _body(self, graph: GraphProto, scope: _Scope, fed: Collection[str] = ()) -> Body:
        """A graph, whose names are added to ``scope``."""
        builder, own = self.builder, self._initializers(graph, fed)
        inputs = []
        for value in declared([value for value in graph.input if value.name not in own], "input"):
            if value.name in own or not value.name:
                raise InvalidArgument(f"input {value.name!r} needs a name of its own")
            own[value.name] = builder.new_value()
            inputs.append(own[value.name])
            if value.dtype is not None and not (value.is_sequence or value.is_optional):
                builder.dtypes[own[value.name]] = value.dtype
        scope.values.update(own)

        outer_nodes, builder.nodes = builder.nodes, []
        for node in in_running_order(graph.node, own):
            self._add_node(node, scope)
        nodes, builder.nodes = builder.nodes, outer_nodes

        for output in graph.output:
            if not scope.values.get(output.name):
                raise InvalidArgument(f"nothing gives the output {output.name!r} a value")
        outputs = tuple(scope.values[output.name] for output in graph.output)
        return Body(tuple(inputs), outputs, nodes, tuple(declared(graph.output, "output")))

    def _initializers(self, graph: GraphProto, fed: Collection[str]) -> dict[str, Value]:
        tensors: list[Any] = [(tensor.name, read_tensor, tensor) for tensor in graph.initializer]
        tensors += [(tensor.values.name, read_sparse_tensor, tensor) for tensor in graph.sparse_initializer]
        values = {}
        for name, read, tensor in tensors:
            try:
                if name and name not in fed:
                    values[name] = self.builder.constant(read(tensor, self._files))
                    self.builder.rereaders[values[name]] = functools.partial(read, tensor, self._files)
            except Exception as error:
                raise placed(error, f"initializer {name!r}") from error
        return values

    def _add_node(self, node: NodeProto, scope: _Scope) -> None:
        source = Source(scope.prefix + name_of(node), printable(node.op_type))
        try:
            inputs = [scope.value(name) for name in node.input]
            attributes = _resolved(node, scope.arguments)
            if function := self._functions.called_by(node):
                results = self._inline(function, inputs, attributes, scope, source)
            else:
                results = self._add_operator(node, inputs, attributes, scope, source)
            for index, name in enumerate(node.output):
                if name and not (index < len(results) and results[index]):
                    raise InvalidArgument(f"it gives no value for its output {name!r}")
                if name:
                    scope.values[name] = results[index]
        except Exception as error:  # whatever a strange attribute leads to, the user needs the node's name
            raise placed(error, f"node {source.name!r} ({source.op_type})") from error

    def _inline(
        self, function: FunctionProto, inputs: Sequence[Value], attributes: Attributes, outer: _Scope, source: Source
    ) -> Sequence[Value]:
        if len(inputs) > len(function.input):
            raise InvalidArgument(f"it has {len(inputs)} inputs, and the function takes {len(function.input)}")
        if any(attribute.type == AttributeProto.GRAPH for attribute in attributes.values()):
            raise Unimplemented("a graph cannot be passed to a function")
        values = dict.fromkeys(["", *function.input], "") | dict(zip(function.input, inputs, strict=False))
        arguments = {default.name: default for default in function.attribute_proto} | dict(attributes)
        scope = _Scope(values, {**outer.opsets, **opsets_of(function)}, arguments, f"{source.name}/")
        for node in in_running_order(function.node, values):
            self._add_node(node, scope)
        return [scope.values.get(name, "") for name in function.output]

    def _add_operator(
        self, node: NodeProto, inputs: Sequence[Value], attributes: Attributes, scope: _Scope, source: Source
    ) -> Sequence[Value]:
        builder, domain = self.builder, domain_of(node)
        opset = scope.opsets.get(domain, 1 if domain else 0)
        schema, operator = schema_of(domain, node.op_type, opset), operators.find(domain, node.op_type, opset)
        if schema is None and (operator is None or not domain):
            raise Unimplemented(f"there is no such operator in opset {opset} of the domain {domain or 'ai.onnx'!r}")
        dtypes, input_types = [], [builder.dtypes.get(value) for value in inputs]
        if schema is not None:
            schema.check(inputs, len(node.output), attributes)
            dtypes = schema.result_types(input_types)
        if operator is None and (function := definition_of(_with(node, attributes), opset, input_types)):
            return self._inline(function, inputs, attributes, scope, source)
        while inputs and not inputs[-1]:
            inputs = inputs[:-1]

        keywords = {name: self._attribute_value(attribute, scope) for name, attribute in attributes.items()}
        builder.source, builder.wanted = source, [bool(name) for name in node.output]
        try:
            if operator is None or not operator.takes(len(inputs), keywords):
                raise NeedsFallback
            results = operator.translate(builder, *inputs, **keywords)
        except NeedsFallback:
            if schema is None or any(isinstance(value, Body) for value in keywords.values()):
                raise Unimplemented(f"pdkit lacks this form of it, with the attributes {sorted(keywords)}") from None
            whole = {name: _with_data(attribute, keywords[name]) for name, attribute in attributes.items()}
            step = fallback.Fallback(_with(node, whole), inputs, {**scope.opsets, domain: opset}, self._stopwatch)
            pure = node.op_type not in fallback.RANDOM
            results = builder.add_many(len(node.output), "numpy", *inputs, function=step, pure=pure, fallback=True)

        results = (results,) if isinstance(results, str) else results
        for value, dtype in zip(results, dtypes, strict=False):
            if value and dtype is not None:
                builder.dtypes.setdefault(value, dtype)
        return results

    def _attribute_value(self, attribute: AttributeProto, scope: _Scope) -> Any:
        """Lists become tuples, bytes text, tensors arrays, and graphs bodies."""
        match attribute.type:
            case AttributeProto.INT:
                return attribute.i
            case AttributeProto.TENSOR:
                return read_tensor(attribute.t, self._files)
            case AttributeProto.SPARSE_TENSOR:
                return read_sparse_tensor(attribute.sparse_tensor, self._files)
            case AttributeProto.STRING:
                return attribute.s.decode()
            case AttributeProto.STRINGS:
                return tuple(text.decode() for text in attribute.strings)
            case AttributeProto.GRAPH:
                inner = dataclasses.replace(scope, values=ChainMap({}, scope.values))
                return self._body(attribute.g, inner)
        value = helper.get_attribute_value(attribute)
        return tuple(value) if isinstance(value, list) else value


def _resolved(node: NodeProto, arguments: Attributes) -> Attributes:
    """A node's attributes. Inside a function one may stand for the call's, and is left out if the call has none."""
    attributes = {}
    for attribute in node.attribute:
        if not attribute.ref_attr_name:
            attributes[attribute.name] = attribute
        elif attribute.ref_attr_name in arguments:
            attributes[attribute.name] = arguments[attribute.ref_attr_name]
    return attributes


def _with(node: NodeProto, attributes: Attributes) -> NodeProto:
    """The node, with these attributes in place of its own."""
    result = NodeProto(op_type=node.op_type, domain=domain_of(node), input=node.input, output=node.output)
    for name, attribute in attributes.items():
        result.attribute.append(attribute)
        result.attribute[-1].name = name
    return result


def _with_data(attribute: AttributeProto, value: Any) -> AttributeProto:
    """The attribute, with a tensor's bytes in it, so that onnx.reference opens no file."""
    if attribute.type == AttributeProto.TENSOR:
        return helper.make_attribute(attribute.name, numpy_helper.from_array(value))
    return attribute
