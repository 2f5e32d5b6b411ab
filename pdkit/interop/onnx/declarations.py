"""What a model says of itself and of its inputs and outputs, and the check of a caller's values against that."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, TypeProto, ValueInfoProto

from pdkit._arrays.dtypes import DType
from pdkit._arrays.foreign import to_numpy
from pdkit._arrays.intake import Array
from pdkit._graph.room import check_room
from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.tensors import dtype_of

Size = int | str | None


@dataclass(frozen=True)
class NodeArg:
    """An input or output. ``type`` is as in "tensor(float)", and a size that varies is a name or None."""

    name: str
    type: str
    shape: list[Size]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]

    @classmethod
    def of(cls, model: ModelProto) -> "ModelMetadata":
        return cls(
            producer_name=model.producer_name,
            graph_name=model.graph.name,
            domain=model.domain,
            description=model.doc_string,
            graph_description=model.graph.doc_string,
            version=model.model_version,
            custom_metadata_map={entry.key: entry.value for entry in model.metadata_props},
        )


@dataclass(frozen=True)
class Declared:
    """A value's type. ``dtype`` and ``shape`` are those of its tensors, or None where the file does not say."""

    name: str
    text: str
    dtype: DType | None
    shape: tuple[Size, ...] | None
    is_sequence: bool
    is_optional: bool

    @classmethod
    def of(cls, value: ValueInfoProto) -> "Declared":
        kind = value.type
        is_optional = kind.HasField("optional_type")
        kind = kind.optional_type.elem_type if is_optional else kind
        is_sequence = kind.HasField("sequence_type")
        tensor = (kind.sequence_type.elem_type if is_sequence else kind).tensor_type
        dtype = dtype_of(tensor.elem_type) if tensor.elem_type else None
        shape = tuple(map(_size, tensor.shape.dim)) if tensor.HasField("shape") else None
        if shape and dtype is not None:
            check_room([size if isinstance(size, int) else 1 for size in shape], dtype.itemsize)
        return cls(value.name, _text(value.type), dtype, shape, is_sequence, is_optional)

    def public(self) -> NodeArg:
        return NodeArg(self.name, self.text, [] if self.is_sequence else list(self.shape or ()))

    def checked(self, value: object) -> Any:
        """A caller's value as the graph takes it."""
        if value is None:
            if self.is_optional:
                return None
            raise InvalidArgument(f"it is missing; the model takes {self.text} of shape {self.public().shape}")
        if not self.is_sequence:
            return self._of_right_shape(self._of_right_type(value))
        if not isinstance(value, list | tuple):
            raise InvalidArgument(f"the model takes a list of arrays, not {type(value).__name__}")
        return [self._of_right_type(item) for item in value]

    def _of_right_type(self, value: object) -> Array:
        array = value if type(value) is np.ndarray else to_numpy(value, "it")
        if self.dtype is None or array.dtype == self.dtype:
            return array if array.flags.aligned else array.copy()
        is_text = array.dtype.kind in "US" and self.dtype.hasobject
        if is_text:
            return array.astype(str).astype(object)
        # Python's numbers have no width of their own, but a fraction is still no integer.
        is_python = isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic)
        suitable_kinds = "biu" if self.dtype.kind in "biu" else "biuf"
        if is_python and not self.dtype.hasobject and (array.dtype.kind in suitable_kinds or not array.size):
            return np.array(value, self.dtype)
        if array.dtype.newbyteorder() == self.dtype:
            return array.astype(self.dtype)
        raise InvalidArgument(f"it is {array.dtype}, and the model takes {self.dtype}")

    def _of_right_shape(self, array: Array) -> Array:
        # Files often declare a scalar where they mean any shape, since ONNX Runtime checks neither.
        if not self.shape or self.shape == array.shape:
            return array
        pairs = zip(self.shape, array.shape, strict=False)
        if len(self.shape) != array.ndim or any(isinstance(size, int) and size != given for size, given in pairs):
            raise InvalidArgument(f"its shape is {list(array.shape)}, and the model takes {list(self.shape)}")
        return array


def _size(dimension: Any) -> Size:
    if dimension.HasField("dim_value") and dimension.dim_value >= 0:  # some exporters write -1 for any size
        return int(dimension.dim_value)
    return dimension.dim_param or None


def _text(kind: TypeProto) -> str:
    if kind.HasField("optional_type"):
        return f"optional({_text(kind.optional_type.elem_type)})"
    if kind.HasField("sequence_type"):
        return f"seq({_text(kind.sequence_type.elem_type)})"
    if kind.HasField("map_type"):
        return f"map({TensorProto.DataType.Name(kind.map_type.key_type).lower()},{_text(kind.map_type.value_type)})"
    return f"tensor({TensorProto.DataType.Name(kind.tensor_type.elem_type).lower()})"
