"""The graph or body in which nodes are replaced: what is known of its tensors, and the model that results."""

import graphlib
import heapq
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from ..graph.bodies import all_graphs, graph_at
from ..graph.graph import Graph, cached_per_graph
from ..graph.node import Scope, bodies_of, names_in, reads
from ..graph.shapes import TensorType, plain_types
from ..graph.weights import LARGE_ELEMENTS
from ..inspection.body_types import Types, types_by_scope

_SET_THE_RANK = ("Flatten", "Reshape", "Shape", "Size")


class Site:
    def __init__(self, model: Graph, scope: Scope, seen: Types | None = None) -> None:
        self.model, self.scope, self._seen = model, scope, seen or {}
        self.graph = graph_at(model, scope)
        self._taken = set(_names_in(model))
        self._numbers = itertools.count(1)

    @classmethod
    def at(cls, model: Graph, scope: Sequence[str], seen: Types | None = None) -> "Site | None":
        """Return None if an earlier rewrite has taken the body away."""
        return cls(model, tuple(scope), seen) if tuple(scope) in {each.scope for each in all_graphs(model)} else None

    def new_name(self, stem: str) -> str:
        return next(name for number in self._numbers if (name := f"{stem}_{number}") not in self._taken)

    def inferred(self, name: str) -> TensorType:
        return _types(self.model)[self.scope].get(name, TensorType())

    def type_of(self, name: str) -> TensorType:
        """A size that a rewrite builds in must be sure, so it counts only if both kinds of inference give it."""
        known, seen = self.inferred(name), self._seen.get(name, TensorType())
        plain = plain_types(self.graph).get(name, TensorType())
        shape = next((each.shape for each in (known, plain, seen) if each.shape is not None), None)
        if name in _of_unsure_rank(self.graph):
            shape = None
        if shape is not None and not (known.shape == plain.shape == shape):
            pairs = itertools.zip_longest(known.shape or (), plain.shape or ())
            sure = {axis: ours for axis, (ours, theirs) in enumerate(pairs) if ours == theirs}
            shape = tuple(map(sure.get, range(len(shape))))
        return TensorType(next((each.dtype for each in (known, plain, seen) if each.dtype is not None), None), shape)

    def constant(self, name: str) -> np.ndarray | None:
        """Return the value of a small weight, unless an input can override it."""
        if name in self.graph.weights or (name in self.model.overridable and self.model.proto.ir_version >= 4):
            return None
        value = self.graph.weight(name)
        return value if value is not None and math.prod(value.shape) <= LARGE_ELEMENTS else None

    def is_read(self, name: str) -> bool:
        return name in self.graph.consumers or name in self.graph.outputs

    def replaced(self, nodes: Mapping[str, Sequence[onnx.NodeProto]]) -> onnx.ModelProto:
        """Return the model with each named node replaced, and without the small weights that only those read."""
        proto = onnx.ModelProto()
        proto.CopyFrom(self.model.proto)
        body = self.body_in(proto)
        before = _read_in(body)
        written = _sorted([new for old in self.graph.nodes for new in nodes.get(old.name, [old.proto])])
        del body.node[:]
        body.node.extend(written)
        unread = {name for name in before - _read_in(body) if self.constant(name) is not None}
        _remove(body.node, [node.op_type == "Constant" and node.output[0] in unread for node in body.node])
        for values in (body.initializer, body.input):
            _remove(values, [each.name in unread for each in values])
        made = {name for node in body.node for name in node.output}
        _remove(
            body.value_info, [each.name not in made and each.name in self.graph.producer for each in body.value_info]
        )
        return proto

    def body_in(self, proto: onnx.ModelProto) -> onnx.GraphProto:
        body = proto.graph
        for name, attribute in zip(self.scope[::2], self.scope[1::2], strict=True):
            body = dict(bodies_of(next(node for node in body.node if node.name == name)))[attribute]
        return body

    def graph_of(self, proto: onnx.ModelProto) -> Graph:
        return Graph(self.model.path, proto, self.model.all_weights, needs_repair=True, defaults=self.model.defaults)


@cached_per_graph
def _types(model: Graph) -> Mapping[Scope, Types]:
    return types_by_scope(model)


@cached_per_graph
def _of_unsure_rank(graph: Graph) -> frozenset[str]:
    """A Squeeze with no axes drops a dynamic axis whenever that is 1, which neither inference nor one run shows."""
    unsure: set[str] = set()
    for node in graph.operators:
        if node.op_type == "Squeeze" and not (node.input_at(1) or node.attribute("axes")):
            is_unsure = not plain_types(graph).get(node.input_at(0), TensorType()).is_static
        else:
            is_unsure = node.op_type not in _SET_THE_RANK and not unsure.isdisjoint(node.inputs)
        unsure.update(node.outputs if is_unsure else ())
    return frozenset(unsure)


@cached_per_graph
def _names_in(model: Graph) -> frozenset[str]:
    return frozenset(names_in(model.proto.graph))


def _read_in(body: onnx.GraphProto) -> set[str]:
    return {*(name for node in body.node for name in reads(node)), *(value.name for value in body.output)}


def _remove(items: Any, marks: Sequence[bool]) -> None:
    for position in reversed(range(len(marks))):
        if marks[position]:
            del items[position]


def _sorted(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Keep the order, except that a node waits for what it reads: a mend may read a tensor that came later."""
    maker = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    sorter = graphlib.TopologicalSorter(
        {index: {maker[name] for name in reads(node) if name in maker} for index, node in enumerate(nodes)}
    )
    sorter.prepare()
    ready: list[int] = []
    order = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return [nodes[index] for index in order]
