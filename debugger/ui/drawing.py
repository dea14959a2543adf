"""The part of a graph that Netron draws. Its layout takes half a minute on 4,000 nodes, so large graphs are cut."""

import collections
from collections.abc import Collection

import onnx

from ..graph.cut import Cut, build_model
from ..graph.dataflow import crossing
from ..graph.graph import Graph
from ..graph.node import Node, bodies_of, reads

WHOLE_GRAPH_NODES = 200
NEIGHBOURHOOD_NODES = 25


def neighbours(graph: Graph, node: Node) -> list[Node]:
    """Return the operators next to a node. Netron draws a Constant inside the node that reads it."""
    feeders = [graph.producer[tensor] for tensor in node.inputs if tensor in graph.producer]
    readers = [reader for tensor in node.outputs for reader in graph.consumers.get(tensor, ())]
    return [other for other in feeders + readers if not other.is_constant]


def neighbourhood(graph: Graph, centre: Node, size: int = NEIGHBOURHOOD_NODES) -> set[Node]:
    """Return the nodes nearest to one node, along edges in either direction."""
    found, queue = {centre}, collections.deque([centre])
    while queue:
        for node in neighbours(graph, queue.popleft()):
            if node not in found and len(found) < size:
                found.add(node)
                queue.append(node)
    return found


def model_of(graph: Graph, nodes: Collection[Node]) -> onnx.ModelProto:
    """Return a model of some nodes, in which the tensors that cross the cut are inputs and outputs."""
    ordered = sorted(nodes, key=lambda node: node.index)
    cut = Cut.of(graph, ordered, crossing(ordered, graph.consumers, graph.outputs))
    return build_model(graph, cut, [onnx.ValueInfoProto(name=name) for name in cut.inputs], {}, weights={})


def without_bodies(model: onnx.ModelProto, graph: Graph) -> onnx.ModelProto:
    """Return a copy in which an If, Loop or Scan is one box, with an edge for each computed tensor that it captures."""
    if not graph.controls:
        return model
    flat = onnx.ModelProto()
    flat.CopyFrom(model)
    for node in flat.graph.node:
        if names := {name for name, _ in bodies_of(node)}:
            captured = [name for name in dict.fromkeys(reads(node)) if name not in node.input]
            node.input.extend(name for name in captured if not graph.is_weight(name))
            for attribute in [each for each in node.attribute if each.name in names]:
                node.attribute.remove(attribute)
    return flat
