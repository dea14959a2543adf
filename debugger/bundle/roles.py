"""What a model's tensors are for. Data may take any values; shapes, axes and indices may not."""

from collections.abc import Collection, Iterator

import onnx

from ..model.graph import Graph, Node
from .specimen import graphs_of

# The specification's names for the inputs that say what an operator does, as an attribute would.
_STRUCTURAL = {
    *("axes", "axis", "block_shape", "depth", "dft_length", "ends", "frame_length", "frame_step", "image_shape"),
    *("output_shape", "pads", "repeats", "roi", "scales", "shape", "size", "sizes", "split", "starts", "steps"),
}
# Elsewhere, these names stand for data.
_STRUCTURAL_IN = {
    "ConstantOfShape": ("input",),
    "Loop": ("M",),
    "Pow": ("Y",),
    "Range": ("start", "limit", "delta"),
    "TopK": ("K",),
    "Trilu": ("k",),
}
_INDICES = {"indices", "batch_indices", "position_ids", "sequence_lens", "target"}
# These put a shape together. What a shape is measured or counted from is still data.
_CARRIERS = {"Add", "Cast", "Concat", "Div", "Gather", "Mul", "Reshape", "Slice", "Squeeze", "Sub", "Unsqueeze"}


def structural_tensors(graph: Graph) -> set[str]:
    """Return the shapes, axes, pads and the like, with the tensors that they are computed from."""
    names = {
        name
        for node, formal, name in _reads(graph)
        if formal in _STRUCTURAL or formal in _STRUCTURAL_IN.get(node.op_type, ())
    }
    return _with_sources(graph, names)


def index_tensors(graph: Graph) -> set[str]:
    return _with_sources(graph, {name for _, formal, name in _reads(graph) if formal in _INDICES})


def _nodes(graph: Graph) -> list[onnx.NodeProto]:
    return [node for each in graphs_of(graph.proto.graph) for node in each.node]


def _reads(graph: Graph) -> Iterator[tuple[onnx.NodeProto, str, str]]:
    """Yield each node with the formal and the actual name of each input."""
    for node in _nodes(graph):
        if schema := graph.schema(Node.of(0, node)):
            yield from ((node, formal.name, name) for formal, name in zip(schema.inputs, node.input, strict=False))


def _with_sources(graph: Graph, names: Collection[str]) -> set[str]:
    found = set(names)
    for node in reversed(_nodes(graph)):
        if node.op_type in _CARRIERS and not found.isdisjoint(node.output):
            found.update(node.input)
    return found
