"""Monte Carlo arithmetic: rewrite a model so that each place where it rounds moves its values at random instead.

How far the outputs then move is how far two right backends may lie apart. Nothing else is moved: both sides are fed
the same bits, so an exact Sub or a comparison has nothing to be excused for.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx
import onnx.inliner

from ..graph import operators
from ..graph.bodies import bodies
from ..graph.dataflow import ancestors, outputs_of
from ..graph.graph import Graph
from ..graph.node import Node, bodies_of, rename_reads
from ..graph.operands import Use, operands
from ..graph.shapes import plain_types
from ..tensors.dtypes import coarsest, is_float
from .moves import Tensor, Writer
from .trace import Trace

_UNITS = 2
_UNITS_OF_A_SUM = 16  # For its terms; and in float32 for its result, since equal terms all round the same way.
_MOST_NESTED_BODIES = 3
_READ_SCORES = ("Softmax", "LogSoftmax", "ReduceMax")  # The last is how the others' bodies start.


@dataclass(frozen=True)
class Roundings:
    """What is known of how a model's nodes round."""

    trace: Trace
    is_group: bool
    seen: Mapping[str, float]
    """The tensors whose nodes were seen to round by some units of their epsilon, or by a step."""
    spared: Collection[str]
    """The outputs of the nodes that are to stay as they are."""
    narrowed: np.dtype | None
    """The narrower float that a backend computes in, and rounds each node's inputs to."""


def expanded(original: Graph, model: onnx.ModelProto) -> Graph:
    """Return a cut of this graph with each compound operator replaced by the function body in its schema."""
    for _ in range(_MOST_NESTED_BODIES):
        nodes = (Node.of(index, node) for index, node in enumerate(model.graph.node))
        if not (
            compound := {(each.domain, each.op_type) for each in nodes if operators.rounds_as_its_body(original, each)}
        ):
            break
        model = onnx.inliner.inline_selected_functions(model, sorted(compound), inline_schema_functions=True)
    return Graph(original.path, model, original.all_weights, needs_repair=True)


def perturbed(graph: Graph, roundings: Roundings) -> onnx.ModelProto | None:
    """Return the model with its random moves, or None if it rounds nothing that a later step could magnify."""
    writer = Writer(graph.proto)
    _write(writer, graph, roundings)
    return writer.model()


def size_makers(graph: Graph, nodes: Sequence[Node]) -> list[str]:
    """Return the tensors that these nodes compute sizes and scales from. One unit there would move whole pixels."""
    fixed = (each.name for node in nodes for each in operands(graph, node) if each.use is not Use.DATA)
    return outputs_of(ancestors([node for node in nodes if node.op_type not in operators.READ_NO_VALUES], fixed))


def _write(writer: Writer, graph: Graph, roundings: Roundings) -> None:
    floats = _floats(graph, roundings)
    computed = (name for node in graph.operators if operators.computes(node) for name in node.outputs)
    arithmetic = coarsest(floats[name].dtype for name in computed if name in floats)
    for node in graph.nodes:
        proto = onnx.NodeProto()
        proto.CopyFrom(node.proto)
        if node.is_constant or any(name in roundings.spared for name in node.outputs):
            writer.keep(proto)
            continue
        for attribute, body in bodies_of(proto):
            inner = bodies(graph, node)[attribute]
            with writer.inside(body):
                spared = set(size_makers(inner, inner.operators))
                _write(writer, inner, replace(roundings, is_group=True, seen={}, spared=spared))
        seen = max((roundings.seen.get(name, 0) for name in node.outputs), default=0)
        if operators.sums(node) or (roundings.narrowed and not operators.only_moves(node)):
            parameters = {each.name for each in operands(graph, node) if each.use is not Use.DATA}
            terms = (floats[name] for name in node.inputs if name in floats and name not in parameters)
            rename_reads(
                proto, {each.name: writer.moved(each, max(_units(node, each, roundings), seen)) for each in terms}
            )
        elif node.op_type == "QuantizeLinear" and seen and node.input_at(0) in floats:
            proto.input[0] = writer.moved_by_half_a_step(floats[node.input_at(0)], scale=node.input_at(1))
        writer.keep(proto)
        for position, name in enumerate(node.proto.output):
            if name in graph.consumers and name in floats and _rounds(node, floats[name].dtype, arithmetic):
                is_long_sum = operators.sums(node) and floats[name].unit.itemsize >= 4
                units = max(_UNITS_OF_A_SUM if is_long_sum else _UNITS, seen)
                writer.move_output(proto, position, floats[name], units, operators.is_near_one(node))


def _floats(graph: Graph, roundings: Roundings) -> dict[str, Tensor]:
    """Return the tensors that can be moved. Weights are not among them: to move the other factor does as much."""
    floats, trace = {}, roundings.trace
    scores = {node.input_at(0) for node in graph.operators if node.op_type in _READ_SCORES}
    scores.update(outputs_of(ancestors([node for node in graph.operators if not operators.sums(node)], scores)))
    for name in (*graph.inputs, *(name for node in graph.operators for name in node.outputs)):
        dtype = (None if graph.scope else trace.dtype(name)) or getattr(plain_types(graph).get(name), "dtype", None)
        if dtype is not None and is_float(dtype) and dtype.kind != "c" and dtype.itemsize > 1:
            floats[name] = Tensor(name, dtype, coarsest([dtype, roundings.narrowed]) or dtype, name in scores)
    return floats


def _units(node: Node, tensor: Tensor, roundings: Roundings) -> float:
    """The error of a sum is that of an exact sum of slightly other terms, and a long sum rounds often.

    Most 16-bit sums are taken in float32, though: in a normalisation, and in a group unless seen otherwise.
    """
    is_wider = tensor.unit.itemsize < 4 and (roundings.is_group or operators.normalises(node))
    return _UNITS_OF_A_SUM if operators.sums(node) and not is_wider else _UNITS


def _rounds(node: Node, dtype: np.dtype, arithmetic: np.dtype | None) -> bool:
    """A backend may keep float32 through 16-bit arithmetic, and skip the Casts around it. Others are exact."""
    if node.op_type in ("Cast", "CastLike"):
        return dtype == arithmetic and dtype.itemsize < 4
    return not operators.is_exact(node)
