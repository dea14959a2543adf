"""Parse a binary model without reading its weights, by stepping over them in protobuf's wire format."""

import mmap
from collections.abc import Iterator
from pathlib import Path

import onnx

from ..text import is_utf8
from .weights import external_tensor

_GRAPH = onnx.ModelProto.DESCRIPTOR.fields_by_name["graph"].number
_INITIALIZER = onnx.GraphProto.DESCRIPTOR.fields_by_name["initializer"].number
_RAW_DATA = onnx.TensorProto.DESCRIPTOR.fields_by_name["raw_data"].number
_LARGE_BYTES = 8192
_FIXED_SIZES = {1: 8, 5: 4}  # By wire type.

Span = tuple[int, int]


def parse_lightly(path: Path) -> onnx.ModelProto:
    """Return the model with each large initializer as external data that points into the model's own file."""
    if not is_utf8(path.name):  # Protobuf could not hold its name.
        return onnx.ModelProto.FromString(path.read_bytes())
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        rest, graphs = _split(data, (0, len(data)), _GRAPH)
        model = onnx.ModelProto.FromString(rest)
        for graph in graphs:
            rest, initializers = _split(data, graph, _INITIALIZER)
            model.graph.MergeFromString(rest)
            model.graph.initializer.extend(_initializer(data, span, path.name) for span in initializers)
    return model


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
