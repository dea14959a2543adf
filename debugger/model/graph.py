"""The graph as it is analysed: sorted, with functions inlined, and with a unique name for every node."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper, numpy_helper
from onnx_ir.passes.common import InlinePass

from ..errors import DebuggerError
from .files import format_of, read_model
from .weights import Weight, detach_weights, subgraphs_of

# What these libraries log about an odd model, we report ourselves or have no use for.
for _library in ("onnx_ir", "onnx_shape_inference"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


@dataclass(frozen=True, eq=False)
class Node:
    """A node. If, Loop and Scan count as one, and their inputs include what the body captures."""

    index: int
    name: str
    op_type: str
    domain: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    proto: onnx.NodeProto = field(repr=False)

    @classmethod
    def of(cls, index: int, proto: onnx.NodeProto) -> "Node":
        inputs = tuple(dict.fromkeys(_reads(proto)))
        return cls(index, proto.name, proto.op_type, proto.domain, inputs, tuple(filter(None, proto.output)), proto)

    @property
    def is_constant(self) -> bool:
        return self.op_type == "Constant" and not self.domain

    @property
    def has_body(self) -> bool:
        return any(True for _ in subgraphs_of(self.proto))

    @property
    def label(self) -> str:
        return f'{self.op_type} "{self.name}"'

    def input_at(self, position: int) -> str:
        """Return the input's name, which is empty where an optional input is left out."""
        return self.proto.input[position] if position < len(self.proto.input) else ""

    def attribute(self, name: str, default: Any = None) -> Any:
        for attribute in self.proto.attribute:
            if attribute.name == name:
                value = helper.get_attribute_value(attribute)
                return value.decode(errors="replace") if isinstance(value, bytes) else value
        return default


class Graph:
    """A model, with the look-ups that the analysis needs."""

    def __init__(self, path: Path, proto: onnx.ModelProto, weights: dict[str, Weight], *, needs_repair: bool) -> None:
        self.path = path
        self.proto = proto
        self.weights = weights
        self.needs_repair = needs_repair
        """Whether runtimes would refuse the file itself, so that `proto` has to stand in for it."""
        self.nodes = [Node.of(index, node) for index, node in enumerate(proto.graph.node)]
        self.operators = [node for node in self.nodes if not node.is_constant]
        self.initializers = {tensor.name: tensor for tensor in proto.graph.initializer}
        self.inputs = {value.name: value for value in proto.graph.input if value.name not in self.initializers}
        self.outputs = list(dict.fromkeys(value.name for value in proto.graph.output))
        self.declared = {value.name: value for value in (*proto.graph.value_info, *proto.graph.output)}
        self.opsets = {opset.domain: opset.version for opset in proto.opset_import}
        self.producer = {name: node for node in self.nodes for name in node.outputs}
        self.consumers: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for name in node.inputs:
                self.consumers[name].append(node)

    @property
    def oldest_ir_version(self) -> int:
        """The oldest IR version that has the model's opsets. ONNX saves in its newest, ahead of the runtimes."""
        needed = helper.find_min_ir_version_for(self.proto.opset_import, ignore_unknown=True)
        return min(max(needed, 4), self.proto.ir_version)

    def is_weight(self, name: str) -> bool:
        return name in self.initializers or (name in self.producer and self.producer[name].is_constant)

    def weight(self, name: str) -> np.ndarray | None:
        """Return the value of an initializer or a Constant; None for other tensors and for packed large weights."""
        if name in self.weights:
            tensor = self.initializers[name]
            flat = np.frombuffer(self.weights[name].data, helper.tensor_dtype_to_np_dtype(tensor.data_type))
            return flat.reshape(tensor.dims) if flat.size == np.prod(tensor.dims) else None
        if name in self.initializers:
            return numpy_helper.to_array(self.initializers[name])
        if not self.is_weight(name):
            return None
        attribute = self.producer[name].proto.attribute[0]
        if attribute.name == "value":
            return numpy_helper.to_array(attribute.t)
        dtype = {"value_float": np.float32, "value_int": np.int64}.get(attribute.name.removesuffix("s"))
        return np.array(helper.get_attribute_value(attribute), dtype) if dtype else None

    def schema(self, node: Node) -> onnx.defs.OpSchema | None:
        try:
            return onnx.defs.get_schema(node.op_type, self.opsets[node.domain], node.domain)
        except (KeyError, onnx.defs.SchemaError):
            return None

    def ancestors(self, tensors: Iterable[str], within: Iterable[Node] | None = None) -> list[Node]:
        """Return the operators that these tensors depend on, in graph order."""
        needed, found = set(tensors), []
        for node in reversed(list(self.operators if within is None else within)):
            if not needed.isdisjoint(node.outputs):
                needed.update(node.inputs)
                found.append(node)
        return found[::-1]

    def descendants(self, tensors: Iterable[str]) -> list[Node]:
        """Return the operators that depend on these tensors, in graph order."""
        reached, found = set(tensors), []
        for node in self.operators:
            if not reached.isdisjoint(node.inputs):
                reached.update(node.outputs)
                found.append(node)
        return found

    def without_weights(self) -> onnx.ModelProto:
        """Return a copy whose large initializers have a dtype and a shape, but no data."""
        model = onnx.ModelProto()
        model.CopyFrom(self.proto)
        for tensor in model.graph.initializer:
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
        return model

    def without_declared_shapes(self) -> "Graph":
        """Return the graph with nothing but its nodes for a runtime to object to."""
        proto = onnx.ModelProto()
        proto.CopyFrom(self.proto)
        proto.ir_version = self.oldest_ir_version
        for value in (*proto.graph.value_info, *proto.graph.output):
            if value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")
        return Graph(self.path, proto, self.weights, needs_repair=True)


def load_graph(path: str | os.PathLike[str]) -> Graph:
    """Load a model. Raises DebuggerError if the file holds no valid graph."""
    path = Path(path)
    proto = read_model(path)
    names = [node.name for node in proto.graph.node if node.name]
    needs_repair = format_of(path) != "protobuf" or len(set(names)) < len(names) or _first_unmade(proto) is not None
    try:
        weights = detach_weights(proto, path.parent)
        model = ir.from_proto(proto)
        if model.functions:
            InlinePass()(model)
        if needs_repair:
            model.graph.sort()
        proto = ir.to_proto(model)
    except DebuggerError:
        raise
    except Exception as error:  # onnx-ir raises several kinds, and wraps their causes.
        raise DebuggerError(f"'{path}' holds no valid graph: {error.__cause__ or error}. Export it again.") from error
    if unmade := _first_unmade(proto):
        raise DebuggerError(f"'{path}' uses the tensor '{unmade}', which nothing produces. Export it again.")
    _name_nodes(proto.graph, given=set(names))
    return Graph(path, proto, weights, needs_repair=needs_repair)


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from filter(None, node.input)
    for body in subgraphs_of(node):
        local = {value.name for value in body.input} | {tensor.name for tensor in body.initializer}
        local.update(name for inner in body.node for name in inner.output)
        read = [name for inner in body.node for name in _reads(inner)] + [value.name for value in body.output]
        yield from (name for name in read if name not in local)


def _first_unmade(model: onnx.ModelProto) -> str | None:
    """Return the first tensor that is read before anything has produced it."""
    graph = model.graph
    made = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
    made.update(sparse.values.name for sparse in graph.sparse_initializer)
    for node in graph.node:
        if missing := [name for name in _reads(node) if name not in made]:
            return missing[0]
        made.update(node.output)
    return next((value.name for value in graph.output if value.name not in made), None)


def _name_nodes(graph: onnx.GraphProto, given: set[str]) -> None:
    """Name each unnamed node, and each later holder of a name, after its position."""
    taken: set[str] = set()
    for index, node in enumerate(graph.node):
        if not node.name or node.name in taken:
            node.name = f"{node.name or node.op_type}#{index}"
            while node.name in given or node.name in taken:
                node.name += "'"
        taken.add(node.name)
