"""What the specification asks of a node, as the onnx package records it."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import AttributeProto, FunctionProto, ModelProto, NodeProto, OperatorSetIdProto, TypeProto, defs, helper

from pdkit._arrays.dtypes import FLOAT32, FLOAT64, DType
from pdkit.errors import InvalidArgument, Unimplemented

OLDEST_OPSET = 7
# The specification spells these out in other operators, in a way that needs no shapes.
_SPELT_OUT = ("AffineGrid", "Attention", "MeanVarianceNormalization", "Shrink")
_FIXED_TYPES: dict[str, DType] = {"tensor(bool)": np.dtype(np.bool_), "tensor(int64)": np.dtype(np.int64)}


class Schema:
    """One version of one operator. It holds plain copies, since each read of the package's own is slow."""

    def __init__(self, schema: defs.OpSchema) -> None:
        self._input_counts = range(schema.min_input, schema.max_input + 1)
        self._output_counts = range(schema.min_output, schema.max_output + 1)
        attributes: dict[str, Any] = schema.attributes
        self._attribute_types = {name: int(each.type) for name, each in attributes.items()}
        self._required = [name for name, each in attributes.items() if each.required]
        inputs, single = schema.inputs, defs.OpSchema.FormalParameterOption.Single
        self._needed = [(index, formal.name) for index, formal in enumerate(inputs) if formal.option == single]
        # The specification names a type variable for each input and output. Those that share one have one type.
        self._input_types = [formal.type_str if formal.is_homogeneous else None for formal in inputs]
        self._output_types = [formal.type_str for formal in schema.outputs]
        self._fixed = {formal.type_str: dtype for formal in schema.outputs if (dtype := _only_type(formal)) is not None}

    def check(self, inputs: Sequence[str], output_count: int, attributes: Mapping[str, AttributeProto]) -> None:
        for what, count, allowed in (
            ("input", len(inputs), self._input_counts),
            ("output", output_count, self._output_counts),
        ):
            if count not in allowed:
                bound = f"at least {allowed[0]}" if count < allowed[0] else f"at most {allowed[-1]}"
                raise InvalidArgument(f"it has {count} {what}s, and must have {bound}")
        for index, name in self._needed:
            if index >= len(inputs) or not inputs[index]:
                raise InvalidArgument(f"its input {name} is missing")
        for name in self._required:
            if name not in attributes:
                raise InvalidArgument(f"its attribute {name} is missing")
        for name, attribute in attributes.items():
            if name not in self._attribute_types:
                raise InvalidArgument(f"it has no attribute {name!r} in the model's opset")
            if attribute.type != self._attribute_types[name]:
                wanted = AttributeProto.AttributeType.Name(self._attribute_types[name])
                raise InvalidArgument(f"its attribute {name} must be of type {wanted}")

    def result_types(self, dtypes: Sequence[DType | None]) -> list[DType | None]:
        """The outputs' types, where they follow from the inputs' that are known. Refuses inputs that disagree."""
        bound: dict[str, DType] = {}
        for index, dtype in enumerate(dtypes):
            variable = self._input_types[min(index, len(self._input_types) - 1)]  # the last may be variadic
            if variable is not None and dtype is not None and bound.setdefault(variable, dtype) != dtype:
                raise InvalidArgument(f"its inputs must have one type, and are {bound[variable]} and {dtype}")
        return [bound.get(variable, self._fixed.get(variable)) for variable in self._output_types]


def _only_type(formal: Any) -> DType | None:
    """The type of a result that can have no other, such as a comparison's or an index."""
    return _FIXED_TYPES.get(*formal.types) if len(formal.types) == 1 else None


@functools.lru_cache(1024)
def schema_of(domain: str, op_type: str, opset: int) -> Schema | None:
    """None for an operator that is not a standard one."""
    if not (isinstance(domain, str) and isinstance(op_type, str) and defs.has(op_type, opset, domain)):
        return None
    schema = defs.get_schema(op_type, opset, domain)
    if not domain and schema.since_version != defs.get_schema(op_type, max(opset, OLDEST_OPSET)).since_version:
        raise Unimplemented(
            f"opset {opset} is too old: bring the model to {OLDEST_OPSET} or later with onnx.version_converter"
        )
    return Schema(schema)


def definition_of(node: NodeProto, opset: int, dtypes: Sequence[DType | None]) -> FunctionProto | None:
    """The function that a standard operator stands for, with its attributes' defaults, if that will serve.

    It would round 16-bit floats after each of its steps.
    """
    if domain_of(node) or node.op_type not in _SPELT_OUT or dtypes[0] is None or dtypes[0] not in (FLOAT32, FLOAT64):
        return None
    if any(name and dtype is None for name, dtype in zip(node.input, dtypes, strict=True)):
        return None
    schema: Any = defs.get_schema(node.op_type, opset)
    if schema.has_function:
        function: FunctionProto = schema.function_body
    else:
        types = [_tensor_type(dtype).SerializeToString() for dtype in dtypes]
        function = FunctionProto.FromString(schema.get_context_dependent_function(node.SerializeToString(), types))
    function.attribute_proto.extend(
        each.default_value for each in schema.attributes.values() if each.default_value.name
    )
    return function if function.node else None


def _tensor_type(dtype: DType | None) -> TypeProto:
    return TypeProto() if dtype is None else helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), None)


def domain_of(message: NodeProto | OperatorSetIdProto) -> str:
    """The default domain has two names."""
    return "" if message.domain == "ai.onnx" else message.domain


def opsets_of(message: ModelProto | FunctionProto) -> dict[str, int]:
    opsets = {domain_of(entry): entry.version for entry in message.opset_import}
    for domain, version in opsets.items():
        if not 0 <= version < 2**31 or (not domain and version > defs.onnx_opset_version()):
            raise Unimplemented(f"the installed onnx package does not know opset {version} of {domain or 'ai.onnx'!r}")
    return opsets
