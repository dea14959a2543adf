"""Keep large weights out of the graph, so that every cut can share one file of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from ..errors import DebuggerError

WEIGHTS_FILE = "weights.bin"
# Shape inference must be able to read the small ones, such as a Reshape's target.
_LARGE_ELEMENTS = 1024
_PAGE = 4096


@dataclass(frozen=True)
class Weight:
    """The bytes of one large initializer, and their place in the shared file."""

    data: bytes | np.ndarray
    offset: int


def detach_weights(model: onnx.ModelProto, folder: Path) -> dict[str, Weight]:
    """Point the large initializers at the shared file, and embed every other tensor."""
    _densify(model.graph)
    weights, end = {}, 0
    for tensor in model.graph.initializer:
        if math.prod(tensor.dims) > _LARGE_ELEMENTS and tensor.data_type != TensorProto.STRING:
            data = _bytes_of(tensor, folder)
            weights[tensor.name] = Weight(data, end)
            tensor.CopyFrom(external_tensor(tensor, WEIGHTS_FILE, end, len(data)))
            end += -(-len(data) // _PAGE) * _PAGE
        else:
            _embed(tensor, folder)
    for nodes in (model.graph.node, *(function.node for function in model.functions)):
        for node in nodes:
            for tensor in _tensors_within(node):
                _embed(tensor, folder)
    return weights


def write_weights(weights: dict[str, Weight], folder: Path) -> None:
    with (folder / WEIGHTS_FILE).open("wb") as file:
        for weight in weights.values():
            file.seek(weight.offset)
            file.write(memoryview(weight.data))  # type: ignore[arg-type]


def external_tensor(like: TensorProto, file: str, offset: int, length: int) -> TensorProto:
    tensor = TensorProto(name=like.name, data_type=like.data_type, dims=like.dims, data_location=TensorProto.EXTERNAL)
    for key, value in (("location", file), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def subgraphs_of(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            yield attribute.g
        yield from attribute.graphs


def _tensors_within(node: onnx.NodeProto) -> Iterator[TensorProto]:
    yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
    for graph in subgraphs_of(node):
        yield from graph.initializer
        for inner in graph.node:
            yield from _tensors_within(inner)


def _embed(tensor: TensorProto, folder: Path) -> None:
    if tensor.data_location == TensorProto.EXTERNAL:
        tensor.raw_data = bytes(_bytes_of(tensor, folder))
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")


def _bytes_of(tensor: TensorProto, folder: Path) -> bytes | np.ndarray:
    if tensor.data_location != TensorProto.EXTERNAL:
        return tensor.raw_data or numpy_helper.from_array(numpy_helper.to_array(tensor)).raw_data
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = Path(entries.get("location", ""))
    if location.is_absolute() or ".." in location.parts:
        raise DebuggerError(
            f"The weight '{tensor.name}' lies in '{location}', outside the model's folder. "
            "Save the model again with its weights beside it."
        )
    path = folder / location
    if not path.is_file():
        raise DebuggerError(f"The model's weights are in '{location}', which is missing. Put it beside the model.")
    offset, size = int(entries.get("offset", 0)), path.stat().st_size
    length = int(entries.get("length", size - offset))
    if offset + length > size:
        raise DebuggerError(f"The weights file '{location}' is cut short. Copy or download it again.")
    return np.memmap(path, mode="r", offset=offset, shape=(length,)) if length else b""


def _densify(graph: onnx.GraphProto) -> None:
    for sparse in graph.sparse_initializer:
        values, indices = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
        graph.initializer.append(numpy_helper.from_array(dense, sparse.values.name))
    graph.ClearField("sparse_initializer")
