"""The graph as it is analysed: sorted, with functions inlined, and with a unique name for every node."""

import functools
import logging
import threading
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .dataflow import consumers, producers
from .node import Node, Scope, bodies_of, domain_of, graphs_of, initializers_of, rename_reads
from .weights import Place, Weight, as_dense, place_of

P = ParamSpec("P")
R = TypeVar("R")

# What these libraries log about an odd model, we report ourselves or have no use for.
for _library in ("onnx_ir", "onnx_shape_inference"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class Graph:
    """A model, with the look-ups that the analysis needs. It never changes."""

    def __init__(
        self,
        path: Path,
        proto: onnx.ModelProto,
        all_weights: Mapping[Place, Weight],
        *,
        needs_repair: bool,
        had_functions: bool = False,
        scope: Scope = (),
        defaults: Mapping[str, np.ndarray | None] | None = None,
    ) -> None:
        self.path = path
        self.proto = proto
        self.scope = scope
        """Where it lies in its model, if it is a body."""
        self.all_weights = all_weights
        """The whole model's large weights. They go by their place, since two bodies may use one name."""
        self.weights = {tensor.name: weight for tensor in proto.graph.initializer if (weight := self.stored(tensor))}
        """Those that this graph's own nodes can read."""
        self.needs_repair = needs_repair
        """Whether runtimes would refuse the file itself, so that `proto` has to stand in for it."""
        self.had_functions = had_functions
        self.defaults = defaults or {}
        """The initializers that `overriding` turned into inputs."""
        self.nodes = [Node.of(index, node, scope) for index, node in enumerate(proto.graph.node)]
        self.operators = [node for node in self.nodes if not node.is_constant]
        self.controls = [node for node in self.nodes if node.has_body]
        self.initializers = {tensor.name: tensor for tensor in proto.graph.initializer}
        self.inputs = {value.name: value for value in proto.graph.input if value.name not in self.initializers}
        self.outputs = list(dict.fromkeys(value.name for value in proto.graph.output))
        self.declared = {value.name: value for value in (*proto.graph.value_info, *proto.graph.output)}
        self.opsets = {domain_of(opset.domain): opset.version for opset in proto.opset_import}
        self.producer = producers(self.nodes)
        self.consumers = consumers(self.nodes)
        self.dangling = {*self.consumers, *self.outputs}.difference(self.producer, self.inputs, self.initializers)
        """What is read although nothing produces it. Only a broken copy has any, and no cut is fed them."""

    @property
    def oldest_ir_version(self) -> int:
        """The oldest IR version that has the model's opsets. ONNX saves in its newest, ahead of the runtimes."""
        needed = helper.find_min_ir_version_for(self.proto.opset_import, ignore_unknown=True)
        return min(max(needed, 4), self.proto.ir_version)

    @property
    def overridable(self) -> dict[str, onnx.ValueInfoProto]:
        """The inputs that have an initializer as their default. Before IR 4, every weight had to be listed so."""
        return {value.name: value for value in self.proto.graph.input if value.name in self.initializers}

    def overriding(self, names: Collection[str]) -> "Graph":
        """Return the graph with these `overridable` names as plain inputs."""
        if not names:
            return self
        proto = self._copy_of_proto()
        del proto.graph.initializer[:]
        proto.graph.initializer.extend(tensor for name, tensor in self.initializers.items() if name not in names)
        defaults = {name: self.weight(name) for name in names}
        return Graph(self.path, proto, self.all_weights, needs_repair=True, defaults=defaults)

    def with_computed_outputs(self, *, inputs_too: bool) -> "Graph":
        """Return the graph with an Identity before each output that is a weight, so that it has a node to judge."""
        if not (
            passed := [name for name in self.outputs if self.is_weight(name) or (inputs_too and name in self.inputs)]
        ):
            return self
        proto = self._copy_of_proto()
        sources = {name: f"{name} (constant)" for name in passed if name not in self.inputs}
        results = {name: f"{name} (output)" for name in passed if name in self.inputs}
        for node in proto.graph.node:
            rename_reads(node, sources)
            node.output[:] = [sources.get(name, name) for name in node.output]
        for each in (*proto.graph.initializer, *proto.graph.input):
            each.name = sources.get(each.name, each.name)
        for value in proto.graph.output:
            value.name = results.get(value.name, value.name)
        proto.graph.node.extend(
            helper.make_node("Identity", [sources.get(name, name)], [results.get(name, name)], f"output {name}")
            for name in passed
        )
        return Graph(self.path, proto, self.all_weights, needs_repair=True, defaults=self.defaults)

    def stored(self, tensor: onnx.TensorProto) -> Weight | None:
        """Return where a large initializer's bytes lie, or None for a small one."""
        return self.all_weights.get(place_of(tensor)) if tensor.external_data else None

    def weights_for(self, nodes: Iterable[Node], names: Iterable[str] = ()) -> list[Weight]:
        """Return the large weights that these nodes and their bodies read, and those among the `names`."""
        found = [self.weights.get(name) for name in names]
        for node in nodes:
            found += map(self.weights.get, node.inputs)
            if node.has_body:
                found += (self.stored(each) for _, body in bodies_of(node.proto) for each in initializers_of(body))
        return list(dict.fromkeys(filter(None, found)))

    def is_weight(self, name: str) -> bool:
        return name in self.initializers or (name in self.producer and self.producer[name].is_constant)

    def weight(self, name: str) -> np.ndarray | None:
        """Return the value of an initializer or a Constant; None for other tensors and for packed large weights."""
        if name in self.weights:
            tensor = self.initializers[name]
            flat = np.frombuffer(self.weights[name].data, helper.tensor_dtype_to_np_dtype(tensor.data_type))
            return flat.reshape(tensor.dims) if flat.size == np.prod(tensor.dims) else None
        if name in self.initializers:
            tensor = self.initializers[name]
            return None if tensor.external_data else numpy_helper.to_array(tensor)
        if not self.is_weight(name):
            return None
        attribute = self.producer[name].proto.attribute[0]
        if attribute.name == "value":
            return numpy_helper.to_array(attribute.t)
        if attribute.name == "sparse_value":
            return as_dense(attribute.sparse_tensor)
        if attribute.name.startswith("value_string"):
            texts = [each.decode() for each in attribute.strings]
            return np.array(attribute.s.decode() if attribute.name == "value_string" else texts, object)
        dtype = {"value_float": np.float32, "value_int": np.int64}.get(attribute.name.removesuffix("s"))
        return np.array(helper.get_attribute_value(attribute), dtype) if dtype else None

    def schema(self, node: Node) -> onnx.defs.OpSchema | None:
        return schema_of(node.op_type, self.opsets.get(node.domain), node.domain)

    def walk(self) -> Iterator[Node]:
        """Yield every node, those in bodies too."""
        return (inner for node in self.nodes for inner in node.walk())

    def serialized(self, ir_version: int) -> bytes:
        model = self._copy_of_proto()
        model.ir_version = ir_version
        return model.SerializeToString()

    def without_weights(self) -> onnx.ModelProto:
        """Return a copy whose large initializers have a dtype and a shape, but no data."""
        model = self._copy_of_proto()
        for tensor in initializers_of(model.graph):
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
        return model

    def without_declared_shapes(self) -> "Graph":
        """Return the graph with nothing but its nodes for a runtime to object to."""
        proto = self._copy_of_proto()
        proto.ir_version = self.oldest_ir_version
        for each in graphs_of(proto.graph):
            clear_declared_shapes(each)
        return Graph(self.path, proto, self.all_weights, needs_repair=True, scope=self.scope)

    def _copy_of_proto(self) -> onnx.ModelProto:
        proto = onnx.ModelProto()
        proto.CopyFrom(self.proto)
        return proto


def clear_declared_shapes(graph: onnx.GraphProto) -> None:
    for value in (*graph.value_info, *graph.output):
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")


def schema_of(op_type: str, opset: int | None, domain: str) -> onnx.defs.OpSchema | None:
    try:
        return None if opset is None else onnx.defs.get_schema(op_type, opset, domain)
    except onnx.defs.SchemaError:
        return None


def cached_per_graph(function: Callable[Concatenate[Graph, P], R]) -> Callable[Concatenate[Graph, P], R]:
    """Like `functools.cache`, but a result lives only as long as its graph, and two threads never both compute it."""
    results: weakref.WeakKeyDictionary[Graph, dict[Any, R]] = weakref.WeakKeyDictionary()
    computing = threading.Lock()

    @functools.wraps(function)
    def cached(graph: Graph, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        with computing:
            known, key = results.setdefault(graph, {}), (arguments, *keywords.items())
            if key not in known:
                known[key] = function(graph, *arguments, **keywords)
            return known[key]

    return cached
