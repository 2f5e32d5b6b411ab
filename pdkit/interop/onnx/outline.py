"""A model without its weights.

Protobuf copies what it parses, and copies again whatever is read from it. So large tensors' bytes are cut out first,
and later read straight into arrays. This only steps over records. Protobuf does all the parsing.
"""

from collections.abc import Iterator
from typing import Any

from onnx import ModelProto, StringStringEntryProto, TensorProto

# The key, among a tensor's external data, of the offset and length of bytes that were cut out.
CUT_OUT = "cut out"
_LARGE = 16 << 10
# Protobuf's own limit on messages within messages.
_DEEPEST = 100
# Its wire types: a number of any length, a length and that many bytes, and those of a fixed size.
_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_RAW_DATA = TensorProto.DESCRIPTOR.fields_by_name["raw_data"]


def outline(content: Any) -> ModelProto:
    """The model in ``content``, less the bytes of its large tensors."""
    model = ModelProto()
    model.ParseFromString(_without_weights(content, 0, len(content), ModelProto.DESCRIPTOR, 0))
    return model


def _without_weights(content: Any, start: int, stop: int, message: Any, depth: int) -> bytes:
    pieces: list[bytes] = []
    copied_to = start
    for number, record, body, end in _large_records(content, start, stop):
        field = message.fields_by_number.get(number)
        if field == _RAW_DATA:
            replacement = _reference(body, end - body)
        elif field is not None and field.message_type is not None and depth < _DEEPEST:
            inner = _without_weights(content, body, end, field.message_type, depth + 1)
            replacement = _encoded(number << 3 | _SIZED) + _encoded(len(inner)) + inner
        else:
            continue
        pieces += content[copied_to:record], replacement
        copied_to = end
    return b"".join([*pieces, content[copied_to:stop]])


def _reference(offset: int, length: int) -> bytes:
    """Fields of a tensor that say where its bytes are."""
    entry = StringStringEntryProto(key=CUT_OUT, value=f"{offset} {length}")
    return bytes(TensorProto(external_data=[entry]).SerializeToString())


def _large_records(content: Any, at: int, stop: int) -> Iterator[tuple[int, int, int, int]]:
    """For each: its field's number, where it starts, where its body starts, and where both end."""
    while at < stop:
        record = at
        tag, at = _decoded(content, at)
        wire_type = tag & 7
        if wire_type == _SIZED:
            length, at = _decoded(content, at)
        elif wire_type == _VARINT:
            length = _decoded(content, at)[1] - at
        elif wire_type in _FIXED_BYTES and tag >> 3:
            length = _FIXED_BYTES[wire_type]
        else:
            raise ValueError(f"byte {record} does not begin a record")
        if at + length > stop or not tag:
            raise ValueError(f"the record at byte {record} is incomplete")
        if length >= _LARGE:
            yield tag >> 3, record, at, at + length
        at += length


def _decoded(content: Any, at: int) -> tuple[int, int]:
    """The number at ``at``, seven bits to a byte, and where it ends."""
    value = 0
    for index, byte in enumerate(content[at : at + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, at + index + 1
    raise ValueError(f"the number at byte {at} is incomplete")


def _encoded(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _encoded(value >> 7)
