"""A model's nodes as the graph, the table and the node's panel need them, whether inspected or compared."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..graph.bodies import all_graphs
from ..graph.graph import Graph
from ..graph.narrowing import dtypes_of
from ..graph.node import Node, NodeId, Scope
from ..graph.shapes import TensorType, plain_types
from ..store.inspection import Inspection, NodeInfo, TensorInfo
from ..store.results import Comparison, InputInfo, Matching, NodeResult, TensorResult
from ..tensors.dtypes import dtype_name
from .blind_spots import BlindSpot
from .ids import control_of, id_of
from .palette import ShownStatus

Tensor = TensorInfo | TensorResult | InputInfo | TensorType


@dataclass(frozen=True, kw_only=True)
class Outline:
    version: str
    """Tells this outline from every other, for caches."""
    graphs: dict[Scope, Graph]
    """The main graph and its bodies, without their large weights."""
    nodes: Sequence[NodeInfo | NodeResult]
    """Those of a body follow its If, Loop or Scan. A run of an older release lists none of them."""
    positions: dict[NodeId, int]
    tensors: dict[tuple[Scope, str], Tensor]
    statuses: dict[NodeId, ShownStatus]
    """Empty for a model that was only inspected. A Constant is a weight: it does not run, so it has none."""

    @cached_property
    def definitions(self) -> dict[NodeId, Node]:
        return {node.id: node for graph in self.graphs.values() for node in graph.nodes}

    def producer(self, scope: Scope, tensor: str) -> Node | None:
        """Return the node that makes a tensor which is read in this scope."""
        return self.graphs[self._home(scope, tensor)].producer.get(tensor)

    def tensor(self, scope: Scope, name: str) -> Tensor | None:
        home = self._home(scope, name)
        declared = self.graphs[home].inputs.get(name)
        return self.tensors.get((home, name), TensorType.of(declared) if declared else None)

    def entrance(self, scope: Scope) -> NodeId | None:
        """Return the node that a body opens at: the first that leads to a culprit, or else its first operator."""
        graph = self.graphs[scope]
        listed = (node.id for node in graph.operators or graph.nodes if node.id in self.positions)
        return min(listed, key=lambda node: not self.leads_to_culprit(node), default=None)

    def leads_to_culprit(self, node: NodeId) -> bool:
        return self.statuses.get(node) in ("culprit", "enclosing")

    def _home(self, scope: Scope, tensor: str) -> Scope:
        """Return the scope that defines a tensor, which a body may capture from further out."""
        while scope and tensor not in self.graphs[scope].producer:
            if tensor not in self.definitions[control_of(scope)].inputs:
                break
            scope = scope[:-2]
        return scope


def _outline(
    version: str, graph: Graph, inputs: Iterable[TensorInfo | InputInfo], nodes: Sequence[NodeInfo | NodeResult]
) -> Outline:
    tensors: dict[tuple[Scope, str], Tensor] = {((), each.name): each for each in inputs}
    return Outline(
        version=version,
        graphs={each.scope: each for each in all_graphs(graph)},
        nodes=nodes,
        positions={id_of(node): position for position, node in enumerate(nodes)},
        tensors=tensors | {(node.scope, each.name): each for node in nodes for each in node.outputs},
        statuses={
            id_of(node): node.status for node in nodes if isinstance(node, NodeResult) and node.op_type != "Constant"
        },
    )


def outline_of_model(version: str, inspection: Inspection, graph: Graph) -> Outline:
    return _outline(version, graph, inspection.inputs, inspection.nodes)


def outline_of_copy(version: str, graph: Graph, matching: Matching, original: Outline) -> Outline:
    """A run says nothing of the copy's own tensors, so each has its twin's shape, or else the inferred one."""

    def tensor(name: str) -> TensorInfo:
        dtype, shape = dtypes_of(graph).get(name), plain_types(graph).get(name, TensorType()).shape
        twin = original.tensor((), twins[name]) if name in twins else None
        return TensorInfo(
            name=name, dtype=None if dtype is None else dtype_name(dtype), shape=twin.shape if twin else shape
        )

    twins = {port.name: name for name, port in matching.ports.items() if port.layout != "channels last"}
    nodes = [
        NodeInfo(
            name=node.name,
            op_type=node.op_type,
            domain=node.domain,
            inputs=node.inputs,
            outputs=tuple(map(tensor, node.outputs)),
        )
        for node in graph.nodes
    ]
    return _outline(f"{version} copy", graph, map(tensor, graph.inputs), nodes)


def outline_of_run(version: str, result: Comparison, graph: Graph, spots: Mapping[NodeId, BlindSpot]) -> Outline:
    outline = _outline(version, graph, result.inputs, result.nodes)
    statuses = outline.statuses | {node: spot.status for node, spot in spots.items()}
    scopes = {node.scope for node, status in statuses.items() if status == "culprit"}
    for control in {control_of(scope[:end]) for scope in scopes for end in range(2, len(scope) + 1, 2)}:
        if statuses[control] != "culprit":
            statuses[control] = "enclosing"
    return replace(outline, statuses=statuses)
