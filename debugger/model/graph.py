"""The graph as it is analysed: sorted, with functions inlined, and with a unique name for every node."""

import logging
import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..errors import DebuggerError
from .files import format_of, read_model
from .limits import check_size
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
        return cls(
            index, proto.name, proto.op_type, _domain(proto.domain), inputs, tuple(filter(None, proto.output)), proto
        )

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

    def with_attribute(self, name: str, value: Any) -> "Node":
        """Return a copy with the attribute set, or left out if the value is None."""
        proto = onnx.NodeProto()
        proto.CopyFrom(self.proto)
        del proto.attribute[:]
        proto.attribute.extend(attribute for attribute in self.proto.attribute if attribute.name != name)
        if value is not None:
            proto.attribute.append(helper.make_attribute(name, value))
        return replace(self, proto=proto)


class Graph:
    """A model, with the look-ups that the analysis needs."""

    def __init__(
        self,
        path: Path,
        proto: onnx.ModelProto,
        weights: dict[str, Weight],
        *,
        needs_repair: bool,
        had_functions: bool = False,
    ) -> None:
        self.path = path
        self.proto = proto
        self.weights = weights
        self.needs_repair = needs_repair
        """Whether runtimes would refuse the file itself, so that `proto` has to stand in for it."""
        self.had_functions = had_functions
        self.nodes = [Node.of(index, node) for index, node in enumerate(proto.graph.node)]
        self.operators = [node for node in self.nodes if not node.is_constant]
        self.initializers = {tensor.name: tensor for tensor in proto.graph.initializer}
        self.inputs = {value.name: value for value in proto.graph.input if value.name not in self.initializers}
        self.outputs = list(dict.fromkeys(value.name for value in proto.graph.output))
        self.declared = {value.name: value for value in (*proto.graph.value_info, *proto.graph.output)}
        self.opsets = {_domain(opset.domain): opset.version for opset in proto.opset_import}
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
    try:
        check_size(proto)
        names = [node.name for node in proto.graph.node if node.name]
        is_sorted = _first_unmade(proto) is None
        weights = detach_weights(proto, path.parent)
        if (had_functions := bool(proto.functions)) or not is_sorted:
            proto = _inlined_and_sorted(proto, sort=not is_sorted)
            if unmade := _first_unmade(proto):
                raise ValueError(f"it uses the tensor '{unmade}', which nothing produces")
        _name_nodes(proto.graph, given=set(names))
        needs_repair = format_of(path) != "protobuf" or len(set(names)) < len(names) or not is_sorted
        graph = Graph(path, proto, weights, needs_repair=needs_repair, had_functions=had_functions)
        _check_tensors(graph)
    except DebuggerError:
        raise
    except Exception as error:  # onnx and onnx-ir raise several kinds, and wrap their causes.
        raise DebuggerError(f"'{path}' holds no valid graph: {error.__cause__ or error}. Export it again.") from error
    return graph


def _inlined_and_sorted(proto: onnx.ModelProto, *, sort: bool) -> onnx.ModelProto:
    import onnx_ir as ir  # Late, as it brings SymPy, and most models need neither step.
    from onnx_ir.passes.common import InlinePass

    model = ir.from_proto(proto)
    InlinePass()(model)
    if sort:
        model.graph.sort()
    return ir.to_proto(model)


def _check_tensors(graph: Graph) -> None:
    """Raise now for what would otherwise surface, as some other error, in the middle of a run."""
    made = [*graph.inputs, *graph.initializers, *(name for node in graph.nodes for name in node.outputs)]
    texts = [*made, *graph.opsets, *(text for node in graph.nodes for text in (node.name, node.op_type, node.domain))]
    texts += [dim.dim_param for value in graph.inputs.values() for dim in value.type.tensor_type.shape.dim]
    if not all(isinstance(text, str) for text in (*texts, graph.proto.graph.name, graph.proto.producer_name)):
        raise ValueError("a name is not UTF-8")
    if len(set(made)) < len(made):
        raise ValueError(f"the tensor '{Counter(made).most_common(1)[0][0]}' is produced twice")
    types = {value.type.tensor_type.elem_type for value in (*graph.inputs.values(), *graph.declared.values())} - {0}
    types |= {tensor.data_type for tensor in graph.initializers.values()}
    if unknown := types - set(helper.get_all_tensor_dtypes()):
        raise ValueError(f"there is no element type {min(unknown)}")
    for name, tensor in graph.initializers.items():
        # Packed types take 2 bits an element at the least.
        if name in graph.weights and not 0 <= math.prod(tensor.dims) <= 4 * graph.weights[name].length:
            raise ValueError(f"the weight '{name}' has less data than its shape needs")
    for name in filter(graph.is_weight, made):
        if name not in graph.weights:
            graph.weight(name)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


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
