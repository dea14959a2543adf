"""Write a graph as a model that stands on its own."""

from pathlib import Path

import onnx

from ..graph.graph import Graph
from ..graph.node import initializers_of
from ..graph.weights import PAGE, external_tensor

LARGEST_FILE = 2**31 - 2**26
"""Protobuf stops at 2 GiB."""


def save_model(graph: Graph, path: Path) -> None:
    """Its large weights go in a file beside it, if it cannot hold them."""
    model = onnx.ModelProto()
    model.CopyFrom(graph.proto)
    large = [(tensor, weight) for tensor in initializers_of(model.graph) if (weight := graph.stored(tensor))]
    if model.ByteSize() + sum(weight.length for _, weight in large) <= LARGEST_FILE:
        for tensor, weight in large:
            weight.embed_in(tensor)
    else:
        beside = path.with_name(f"{path.name}.data")
        with beside.open("wb") as data:
            for tensor, weight in large:
                data.write(bytes(-data.tell() % PAGE))
                tensor.CopyFrom(external_tensor(tensor, beside.name, data.tell(), weight.length))
                data.write(memoryview(weight.data))  # type: ignore[arg-type]
    path.write_bytes(model.SerializeToString())


def size_of(graph: Graph) -> int:
    """Return about how many bytes its files take."""
    weights = (graph.stored(tensor) for tensor in initializers_of(graph.proto.graph))
    return graph.without_weights().ByteSize() + sum(weight.length for weight in weights if weight)
