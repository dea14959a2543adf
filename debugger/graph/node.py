"""One node of a graph, or of a body."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import onnx
from onnx import helper

Scope = tuple[str, ...]
"""The path to a body, such as ("loop", "body", "if", "then_branch"). The main graph's is empty."""


class NodeId(NamedTuple):
    """A name alone is not enough, since two bodies may use the same one."""

    scope: Scope
    name: str


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """A node. The inputs of an If, Loop or Scan include what its bodies capture."""

    index: int
    name: str
    op_type: str
    domain: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    proto: onnx.NodeProto = field(repr=False)
    scope: Scope = ()
    has_body: bool = False

    @classmethod
    def of(cls, index: int, proto: onnx.NodeProto, scope: Scope = ()) -> "Node":
        has_body = any(bodies_of(proto))
        inputs = tuple(dict.fromkeys(reads(proto) if has_body else filter(None, proto.input)))
        outputs = tuple(filter(None, proto.output))
        return cls(index, proto.name, proto.op_type, domain_of(proto.domain), inputs, outputs, proto, scope, has_body)

    @property
    def id(self) -> NodeId:
        return NodeId(self.scope, self.name)

    @property
    def is_constant(self) -> bool:
        return self.op_type == "Constant" and not self.domain

    @property
    def label(self) -> str:
        return f'{self.op_type} "{self.name}"'

    def walk(self) -> Iterator["Node"]:
        """Yield this node, and those in its bodies at any depth."""
        yield self
        for attribute, body in bodies_of(self.proto) if self.has_body else ():
            for index, inner in enumerate(body.node):
                yield from Node.of(index, inner, (*self.scope, self.name, attribute)).walk()

    def input_at(self, position: int) -> str:
        """Return the input's name, which is empty where an optional input is left out."""
        return self.proto.input[position] if position < len(self.proto.input) else ""

    def attribute(self, name: str, default: Any = None) -> Any:
        for attribute in self.proto.attribute:
            if attribute.name == name:
                value = helper.get_attribute_value(attribute)
                return value.decode(errors="replace") if isinstance(value, bytes) else value
        return default

    def without_input(self, position: int) -> "Node":
        proto = onnx.NodeProto()
        proto.CopyFrom(self.proto)
        proto.input[position] = ""
        return Node.of(self.index, proto, self.scope)

    def seeded(self, seed: int) -> "Node":
        """Return a copy of a random node that always draws the same."""
        return self.with_attribute("seed", seed if self.op_type == "Dropout" else float(seed))

    def with_attribute(self, name: str, value: Any) -> "Node":
        """Return a copy with the attribute set, or left out if the value is None."""
        proto = onnx.NodeProto()
        proto.CopyFrom(self.proto)
        del proto.attribute[:]
        proto.attribute.extend(attribute for attribute in self.proto.attribute if attribute.name != name)
        if value is not None:
            proto.attribute.append(helper.make_attribute(name, value))
        return replace(self, proto=proto)


def bodies_of(node: onnx.NodeProto) -> Iterator[tuple[str, onnx.GraphProto]]:
    """Yield each subgraph of the node, with the name of its attribute."""
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            yield attribute.name, attribute.g
        yield from ((attribute.name, graph) for graph in attribute.graphs)


def graphs_of(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Yield the graph, and the bodies within it at any depth."""
    yield graph
    for node in graph.node:
        for _, body in bodies_of(node):
            yield from graphs_of(body)


def names_in(graph: onnx.GraphProto) -> set[str]:
    """Return the names of the nodes and tensors, those in bodies too."""
    named = (each for body in graphs_of(graph) for each in (*body.input, *body.initializer))
    made = (name for body in graphs_of(graph) for node in body.node for name in (node.name, *node.output))
    return {*(each.name for each in named), *made}


def initializers_of(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    """Yield the initializers of the graph and of its bodies."""
    return (tensor for each in graphs_of(graph) for tensor in each.initializer)


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """Yield the node's inputs, and what its bodies capture."""
    yield from filter(None, node.input)
    for _, body in bodies_of(node):
        yield from captured_by(body)


def captured_by(body: onnx.GraphProto) -> list[str]:
    """Return the tensors that a body reads from the graphs around it."""
    local = {value.name for value in body.input} | {tensor.name for tensor in body.initializer}
    local.update(name for inner in body.node for name in inner.output)
    read = [name for inner in body.node for name in reads(inner)] + [value.name for value in body.output]
    return [name for name in dict.fromkeys(read) if name not in local]


def rename_reads(node: onnx.NodeProto, names: Mapping[str, str]) -> None:
    """Make the node, and the nodes of its bodies, read other tensors."""
    node.input[:] = [names.get(name, name) for name in node.input]
    for _, body in bodies_of(node):
        for inner in body.node:
            rename_reads(inner, names)
