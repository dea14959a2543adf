"""What a node is defined to compute, in a form that two models can be compared by."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper

from ..tensors.packs import same_bits
from .graph import Graph
from .narrowing import unpacked_weight
from .node import Node, bodies_of

Nodes = tuple[Graph, Sequence[Node]]


def attributes_of(graph: Graph, node: Node) -> dict[str, Any]:
    """Return the attributes as plain values, with the schema's defaults for those that are left out."""
    schema = graph.schema(node)
    defaults = (each.default_value for each in schema.attributes.values()) if schema else ()
    return {each.name: _plain(each) for each in (*defaults, *node.proto.attribute) if each.name}


def settings_of(graph: Graph, node: Node) -> dict[str, Any]:
    """Return the attributes that are no bodies."""
    bodies = {name for name, _ in bodies_of(node.proto)}
    return {name: value for name, value in attributes_of(graph, node).items() if name not in bodies}


def version_of(graph: Graph, node: Node) -> int | None:
    """Return the opset in which the node's operator last changed."""
    schema = graph.schema(node)
    return schema.since_version if schema else graph.opsets.get(node.domain)


def are_the_same(ours: Nodes, theirs: Nodes, twins: Mapping[str, str]) -> bool:
    """Whether the nodes differ in nothing but names. `twins` has the other name of each tensor around them."""
    (graph, nodes), (other, other_nodes), named = ours, theirs, dict(twins)

    def is_same_input(name: str, twin: str) -> bool:
        if graph.is_weight(name) and other.is_weight(twin):
            return same_bits(unpacked_weight(graph, name), unpacked_weight(other, twin))
        return name == twin == "" or named.get(name) == twin

    if [node.op_type for node in nodes] != [node.op_type for node in other_nodes]:
        return False
    for node, twin in zip(nodes, other_nodes, strict=True):
        pairs = itertools.zip_longest(node.proto.input, twin.proto.input, fillvalue="")
        if (version_of(graph, node), attributes_of(graph, node)) != (
            version_of(other, twin),
            attributes_of(other, twin),
        ):
            return False
        if node.has_body or not all(itertools.starmap(is_same_input, pairs)):  # A body's weights are not compared.
            return False
        named |= dict(zip(node.outputs, twin.outputs, strict=False))
    return twins.items() <= named.items()


def _plain(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return value.data_type, tuple(value.dims), onnx.numpy_helper.to_array(value).tobytes()
    items = value if isinstance(value, list) else [value]
    plain = [each.decode(errors="replace") if isinstance(each, bytes) else each for each in items]
    plain = [each.SerializeToString() if hasattr(each, "SerializeToString") else each for each in plain]
    return tuple(plain) if isinstance(value, list) else plain[0]
