"""Make a model out of some of a graph's nodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .dataflow import outputs_of
from .graph import Graph
from .node import Node, rename_reads
from .shapes import TensorType


@dataclass(frozen=True)
class Cut:
    """Some operators in graph order, the tensors that they are fed, and the tensors that they expose."""

    nodes: tuple[Node, ...]
    inputs: tuple[str, ...]
    weights: tuple[str, ...]
    outputs: tuple[str, ...]
    severed: frozenset[str] = frozenset()
    """The tensors that it makes, and whose readers it feeds from outside all the same."""

    @classmethod
    def of(cls, graph: Graph, nodes: Iterable[Node], outputs: Iterable[str], *, severing: Iterable[str] = ()) -> "Cut":
        ordered, exposed = tuple(sorted(nodes, key=lambda node: node.index)), tuple(outputs)
        made = set(outputs_of(ordered))
        read = dict.fromkeys(name for node in ordered for name in node.inputs)
        severed = frozenset(made.intersection(read, severing))
        fed = [name for name in read | dict.fromkeys(exposed) if name not in made or name in severed]
        inputs = tuple(name for name in fed if not (graph.is_weight(name) or name in graph.dangling))
        return cls(ordered, inputs, tuple(filter(graph.is_weight, fed)), exposed, severed)

    def fed_as(self, name: str) -> str:
        """Return the name of an input in the cut's model."""
        return f"{name}__fed" if name in self._exposed_and_fed else name

    @cached_property
    def _exposed_and_fed(self) -> frozenset[str]:
        return self.severed.intersection(self.outputs)


def build_model(
    graph: Graph,
    cut: Cut,
    inputs: Sequence[onnx.ValueInfoProto],
    types: Mapping[str, TensorType],
    *,
    weights: Mapping[str, onnx.TensorProto],
    with_shapes: bool = False,
) -> onnx.ModelProto:
    """Build the cut's model, with the graph's opsets and IR version, and with its weights still weights.

    `weights` replaces some of them, or turns an input into one. `with_shapes` states each inferred shape.
    """
    initializers = {name: graph.initializers[name] for name in cut.weights if name in graph.initializers} | {**weights}
    constants = [graph.producer[name].proto for name in cut.weights if name not in initializers]
    # Before IR 4 each initializer must be an input too; since then, one that is an input is not constant.
    listed = {value.name for value in graph.proto.graph.input} - graph.inputs.keys()
    weight_inputs = [
        helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)
        for name, tensor in initializers.items()
        if name in listed or graph.proto.ir_version < 4
    ]

    def describe(name: str) -> onnx.ValueInfoProto:
        known = types.get(name, TensorType())
        if name in graph.declared and not (with_shapes and known.shape is not None):
            return graph.declared[name]
        if known.dtype is None:
            return onnx.ValueInfoProto(name=name)
        return helper.make_tensor_value_info(name, _elem_type(known.dtype), known.shape if with_shapes else None)

    exposed = set(cut.outputs)
    interior = [name for node in cut.nodes for name in node.outputs if name not in exposed]
    proto = helper.make_graph(
        [*constants, *(node.proto for node in cut.nodes)],
        graph.proto.graph.name or "graph",
        [*inputs, *weight_inputs],
        [describe(name) for name in cut.outputs],
        list(initializers.values()),
        value_info=[describe(name) for name in interior if name in graph.declared or (with_shapes and name in types)],
    )
    _sever(proto, cut)
    if with_shapes:
        _name_unknown_dimensions(proto)
    model = helper.make_model(proto, opset_imports=graph.proto.opset_import, ir_version=graph.proto.ir_version)
    model.metadata_props.extend(graph.proto.metadata_props)
    return model


def _sever(proto: onnx.GraphProto, cut: Cut) -> None:
    """A severed tensor needs two names. If it is exposed its input gets the new one, and otherwise its result."""
    fed_as = {name: cut.fed_as(name) for name in cut.severed}
    unused = {name: f"{name}__unused" for name in cut.severed if fed_as[name] == name}
    for value in proto.input if fed_as else ():
        value.name = fed_as.get(value.name, value.name)
    for node in proto.node if cut.severed else ():
        rename_reads(node, fed_as)
        node.output[:] = [unused.get(name, name) for name in node.output]


def _name_unknown_dimensions(proto: onnx.GraphProto) -> None:
    """TensorRT's provider refuses an engine's input if one of its dimensions has neither a size nor a name."""
    values = (*proto.input, *proto.value_info, *proto.output)
    for number, dim in enumerate(dim for value in values for dim in value.type.tensor_type.shape.dim):
        if not dim.WhichOneof("value"):
            dim.dim_param = f"unk__cut{number}"


def declare_input(name: str, value: Any, inferred: TensorType, symbols: Mapping[str, int]) -> onnx.ValueInfoProto:
    """Declare an input that is fed this value. Its dynamic dimensions stay dynamic, since some bugs need that."""
    if isinstance(value, list):
        elem_type = _elem_type(value[0].dtype) if value and isinstance(value[0], np.ndarray) else onnx.TensorProto.FLOAT
        return helper.make_tensor_sequence_value_info(name, elem_type, None)
    if value is None:
        tensor = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None)
        return helper.make_value_info(name, helper.make_optional_type_proto(tensor))
    dims = inferred.shape if inferred.shape is not None and inferred.admits(value.shape) else (None,) * value.ndim
    # A runtime shares buffers between equal symbols, so a symbol stays only where it has its usual size.
    shape = [
        None if isinstance(dim, str) and symbols.get(dim) != size else dim
        for dim, size in zip(dims, value.shape, strict=True)
    ]
    return helper.make_tensor_value_info(name, _elem_type(value.dtype), shape)


def as_initializer(name: str, value: np.ndarray) -> onnx.TensorProto:
    return numpy_helper.from_array(np.asarray(value), name)


def _elem_type(dtype: np.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)
