"""Which node a part of a result means. Bodies share names, so the app knows each node by its scope too."""

from ..graph.node import NodeId, Scope
from ..store.inspection import NodeInfo
from ..store.results import Comparison, Defect, Finding, NodeResult


def id_of(part: NodeInfo | NodeResult | Defect) -> NodeId:
    return NodeId(part.scope, part.node if isinstance(part, Defect) else part.name)


def ids_of(finding: Finding) -> list[NodeId]:
    return [NodeId(finding.scope, name) for name in finding.nodes]


def control_of(scope: Scope) -> NodeId:
    """Return the If, Loop or Scan that a body belongs to."""
    return NodeId(scope[:-2], scope[-2])


def first_divergence(result: Comparison) -> NodeId | None:
    """The result has only its name, so of several namesakes it is the one that differs."""
    namesakes = (node for node in result.nodes if node.name == result.first_divergence)
    first = min(namesakes, key=lambda node: (node.status != "culprit", node.status != "inherited"), default=None)
    return id_of(first) if first else None
