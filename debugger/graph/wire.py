"""Parse a binary model without reading its weights, by stepping over them in protobuf's wire format."""

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx

from ..text import is_utf8
from .weights import external_tensor

_TOWARD_WEIGHTS = {"graph", "node", "attribute", "g", "initializer"}
_RAW_DATA = onnx.TensorProto.DESCRIPTOR.fields_by_name["raw_data"].number
_LARGE_BYTES = 8192
_FIXED_SIZES = {1: 8, 5: 4}  # By wire type.

Span = tuple[int, int]


def parse_lightly(path: Path) -> onnx.ModelProto:
    """Return the model with each large initializer as external data that points into the model's own file."""
    if not is_utf8(path.name):  # Protobuf could not hold its name.
        return onnx.ModelProto.FromString(path.read_bytes())
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        model = onnx.ModelProto()
        _merge(model, data, (0, len(data)), path.name)
    return model


def _merge(message: Any, data: mmap.mmap, span: Span, file: str) -> None:
    """Parse the span into the message, in its order, and step into each large field that may hold initializers."""
    fields, kept_from = message.DESCRIPTOR.fields_by_number, span[0]
    for number, start, content, end in _fields(data, span):
        if end - content >= _LARGE_BYTES and number in fields and (name := fields[number].name) in _TOWARD_WEIGHTS:
            message.MergeFromString(data[kept_from:start])
            inner, kept_from = getattr(message, name), end
            if name == "initializer":
                inner.append(_initializer(data, (content, end), file))
            else:
                _merge(inner.add() if fields[number].is_repeated else inner, data, (content, end), file)
    message.MergeFromString(data[kept_from : span[1]])


def _initializer(data: mmap.mmap, span: Span, file: str) -> onnx.TensorProto:
    rest, raw = _split(data, span, _RAW_DATA)
    if len(raw) != 1 or raw[0][1] - raw[0][0] < _LARGE_BYTES:
        return onnx.TensorProto.FromString(data[span[0] : span[1]])
    start, end = raw[0]
    return external_tensor(onnx.TensorProto.FromString(rest), file, start, end - start)


def _split(data: mmap.mmap, span: Span, number: int) -> tuple[bytes, list[Span]]:
    """Return a message's other fields as bytes, and where the contents of this field lie."""
    rest, found, kept_from = [], [], span[0]
    for field, start, content, end in _fields(data, span):
        if field == number:
            rest.append(data[kept_from:start])
            found.append((content, end))
            kept_from = end
    return b"".join([*rest, data[kept_from : span[1]]]), found


def _fields(data: mmap.mmap, span: Span) -> Iterator[tuple[int, int, int, int]]:
    """Yield each field's number, its start, the start of its content, and its end."""
    start, stop = span
    while start < stop:
        key, content = _varint(data, start)
        if key & 7 == 0:
            end = _varint(data, content)[1]
        elif key & 7 == 2:
            length, content = _varint(data, content)
            end = content + length
        else:
            end = content + _FIXED_SIZES.get(key & 7, stop)
        if end > stop or key < 8:
            raise ValueError(f"the field at byte {start} is damaged or runs past the end")
        yield key >> 3, start, content, end
        start = end


def _varint(data: mmap.mmap, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, position + index + 1
    raise ValueError(f"the number at byte {position} has no end")
