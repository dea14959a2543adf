"""The body of an If, Loop or Scan as a graph of its own, which can be cut and run like any model."""

from collections.abc import Iterator, Mapping

import onnx
from onnx import helper

from .cut import as_initializer
from .graph import Graph, cached_per_graph
from .node import Node, Scope, bodies_of, captured_by
from .shapes import TensorType, plain_types


@cached_per_graph
def bodies(graph: Graph, node: Node) -> Mapping[str, Graph]:
    """Return each body by its attribute. Its inputs are its own, then what it captures; a weight stays a weight."""
    return {name: _as_graph(graph, body, (*node.scope, node.name, name)) for name, body in bodies_of(node.proto)}


def all_graphs(graph: Graph) -> Iterator[Graph]:
    """Yield the graph, and its bodies at any depth."""
    yield graph
    for node in graph.controls:
        for body in bodies(graph, node).values():
            yield from all_graphs(body)


def graph_at(graph: Graph, scope: Scope) -> Graph:
    """Return the body at this scope. The empty one is the main graph's."""
    return next(each for each in all_graphs(graph) if each.scope == tuple(scope))


def _as_graph(outer: Graph, body: onnx.GraphProto, scope: Scope) -> Graph:
    model = helper.make_model(body, opset_imports=outer.proto.opset_import, ir_version=outer.proto.ir_version)
    model.metadata_props.extend(outer.proto.metadata_props)
    for name in captured_by(body):
        if name in outer.initializers:
            model.graph.initializer.append(outer.initializers[name])
        elif (constant := outer.weight(name)) is not None:
            model.graph.initializer.append(as_initializer(name, constant))
        else:
            model.graph.input.append(_declared(outer, name))
    return Graph(outer.path, model, outer.all_weights, needs_repair=True, scope=scope)


def _declared(outer: Graph, name: str) -> onnx.ValueInfoProto:
    known = plain_types(outer).get(name, TensorType())
    if known.dtype is None:
        return outer.inputs.get(name) or outer.declared.get(name) or onnx.ValueInfoProto(name=name)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(known.dtype), known.shape)
