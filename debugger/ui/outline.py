"""A model's nodes as the graph, the table and the node's panel need them, whether inspected or compared."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ..graph.graph import Graph
from ..store.inspection import Inspection, NodeInfo, TensorInfo
from ..store.results import Comparison, InputInfo, NodeResult, TensorResult
from .blind_spots import BlindSpot
from .palette import ShownStatus

Tensor = TensorInfo | TensorResult | InputInfo


@dataclass(frozen=True, kw_only=True)
class Outline:
    version: str
    """Tells this outline from every other, for caches."""
    graph: Graph
    """Without its large weights. Its nodes are in the order of `nodes`."""
    nodes: Sequence[NodeInfo | NodeResult]
    positions: dict[str, int]
    tensors: dict[str, Tensor]
    statuses: dict[str, ShownStatus]
    """Empty for a model that was only inspected. A Constant is a weight: it does not run, so it has none."""


def _outline(version: str, graph: Graph, inputs: Iterable[Tensor], nodes: Sequence[NodeInfo | NodeResult]) -> Outline:
    tensors = [*inputs, *(output for node in nodes for output in node.outputs)]
    return Outline(
        version=version,
        graph=graph,
        nodes=nodes,
        positions={node.name: position for position, node in enumerate(nodes)},
        tensors={tensor.name: tensor for tensor in tensors},
        statuses={
            node.name: node.status for node in nodes if isinstance(node, NodeResult) and node.op_type != "Constant"
        },
    )


def outline_of_model(version: str, inspection: Inspection, graph: Graph) -> Outline:
    return _outline(version, graph, inspection.inputs, inspection.nodes)


def outline_of_run(version: str, result: Comparison, graph: Graph, spots: Mapping[str, BlindSpot]) -> Outline:
    outline = _outline(version, graph, result.inputs, result.nodes)
    return replace(outline, statuses=outline.statuses | {name: spot.status for name, spot in spots.items()})
