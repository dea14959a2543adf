"""Write a graph as a model that stands on its own."""

from pathlib import Path

import onnx

from ..graph.graph import Graph
from ..graph.node import initializers_of
from ..graph.weights import external_tensor

LARGEST_FILE = 2**31 - 2**26
"""Protobuf stops at 2 GiB."""
_PAGE = 4096


def save_model(graph: Graph, path: Path) -> list[Path]:
    """Return the files: the model, and one with its large weights if it cannot hold them."""
    model = onnx.ModelProto()
    model.CopyFrom(graph.proto)
    large = [(tensor, weight) for tensor in initializers_of(model.graph) if (weight := graph.stored(tensor))]
    files = [path]
    if model.ByteSize() + sum(weight.length for _, weight in large) <= LARGEST_FILE:
        for tensor, weight in large:
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
            tensor.raw_data = bytes(weight.data)
    else:
        files.append(path.with_name(f"{path.name}.data"))
        with files[-1].open("wb") as data:
            for tensor, weight in large:
                data.write(bytes(-data.tell() % _PAGE))
                tensor.CopyFrom(external_tensor(tensor, files[-1].name, data.tell(), weight.length))
                data.write(memoryview(weight.data))  # type: ignore[arg-type]
    path.write_bytes(model.SerializeToString())
    return files


def size_of(graph: Graph) -> int:
    """Return about how many bytes its files take."""
    weights = (graph.stored(tensor) for tensor in initializers_of(graph.proto.graph))
    return graph.without_weights().ByteSize() + sum(weight.length for weight in weights if weight)
