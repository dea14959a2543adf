"""Infer the types in each body from what its If, Loop or Scan feeds it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import onnx
from onnx import helper

from ..comparison.visits import can_step_through
from ..graph.bodies import bodies
from ..graph.graph import Graph
from ..graph.node import Node, Scope
from ..graph.shapes import Dim, TensorType, infer_types

Types = Mapping[str, TensorType]


def types_by_scope(graph: Graph, input_shapes: Mapping[str, Sequence[Dim]] | None = None) -> dict[Scope, Types]:
    return _with_bodies(graph, infer_types(graph, input_shapes))


def _with_bodies(graph: Graph, types: Types) -> dict[Scope, Types]:
    found = {graph.scope: types}
    for node in graph.controls:
        for body in bodies(graph, node).values():
            found |= _with_bodies(body, _of_body(graph, node, body, types))
        if node.op_type == "If" and can_step_through(graph, node):
            found[graph.scope] = {**found[graph.scope], **dict(_of_either_branch(graph, node, found))}
    return found


def _of_either_branch(graph: Graph, node: Node, found: Mapping[Scope, Types]) -> Iterator[tuple[str, TensorType]]:
    """Symbolic inference may give an If the size that only one of its branches has."""
    branches = (
        [found[body.scope].get(value.name, TensorType()) for value in body.proto.graph.output]
        for body in bodies(graph, node).values()
    )
    for name, first, second in zip(node.proto.output, *branches, strict=False):
        if (shared := _shared(first, second)).shape is not None:
            yield name, shared


def _of_body(graph: Graph, node: Node, body: Graph, outer: Types) -> Types:
    fed = {name: outer[name] for name in body.inputs if name in node.inputs and name in outer}
    operands = [outer.get(name, TensorType()) for name in node.proto.input]
    if not can_step_through(graph, node) or node.op_type not in ("Loop", "Scan"):
        return _inferred(body, fed)
    if node.op_type == "Scan":
        return _inferred(body, fed | dict(zip(body.inputs, _scanned(node, operands), strict=False)))
    counter, condition, *carried = list(body.inputs)[: max(len(operands), 2)]
    for name, dtype in ((counter, np.int64), (condition, np.bool_)):
        fed[name] = TensorType(np.dtype(dtype), TensorType.of(body.inputs[name]).shape or ())
    fed |= zip(carried, operands[2:], strict=True)
    # A carried value may grow. A size holds for every iteration only if the body hands it on unchanged.
    handed_on = dict(zip(carried, (value.name for value in body.proto.graph.output[1:]), strict=False))
    while True:
        types = _inferred(body, fed)
        steady = {name: _shared(fed[name], types.get(result, TensorType())) for name, result in handed_on.items()}
        if fed | steady == fed:
            return types
        fed |= steady


def _scanned(node: Node, operands: Sequence[TensorType]) -> list[TensorType]:
    count = node.attribute("num_scan_inputs", 0)
    fed = list(operands[: len(operands) - count])
    for each, axis in zip(operands[len(fed) :], node.attribute("scan_input_axes", [0] * count), strict=False):
        shape = each.shape and tuple(dim for at, dim in enumerate(each.shape) if at != axis % len(each.shape))
        fed.append(TensorType(each.dtype, shape))
    return fed


def _shared(first: TensorType, later: TensorType) -> TensorType:
    if first.shape is None or later.shape is None or len(first.shape) != len(later.shape):
        return TensorType(first.dtype)
    pairs = zip(first.shape, later.shape, strict=True)
    return TensorType(first.dtype, tuple(dim if dim == other else None for dim, other in pairs))


def _inferred(body: Graph, fed: Types) -> Types:
    """What is not known of an input is taken from the body's own declaration."""
    proto = onnx.ModelProto()
    proto.CopyFrom(body.proto)
    for value in proto.graph.input:
        if (known := fed.get(value.name)) and known.dtype is not None:
            shape = TensorType.of(value).shape if known.shape is None else known.shape
            value.type.CopyFrom(helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(known.dtype), shape))
    return infer_types(Graph(body.path, proto, body.all_weights, needs_repair=True, scope=body.scope))
