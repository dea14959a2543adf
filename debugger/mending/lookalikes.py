"""The nodes with a culprit's operator, attributes and types. Other data, or another branch, may show its fault."""

from dataclasses import dataclass

from ..graph.graph import Graph
from ..graph.node import Node
from ..store.results import Comparison, Finding


@dataclass(frozen=True)
class Lookalikes:
    passed: tuple[Node, ...] = ()
    """Those that the run saw to be right."""
    unseen: tuple[Node, ...] = ()
    """Those in a body that it could not compare, such as a branch that no sample took."""

    @classmethod
    def of(cls, finding: Finding, result: Comparison, graph: Graph) -> "Lookalikes":
        """A fault that takes several nodes has none. Nor has one of a copy, as the run lists the original's nodes."""
        nodes = {(node.scope, node.name): node for node in graph.walk()}
        if result.other_model or len(finding.nodes) != 1 or not (culprit := nodes.get((finding.scope, *finding.nodes))):
            return cls()
        dtypes = {(each.scope, each.name): {one.dtype for one in each.outputs if one.dtype} for each in result.nodes}
        own = dtypes.get((culprit.scope, culprit.name), set())
        typed = (each for each in result.nodes if not own or dtypes[each.scope, each.name] <= own)
        listed = ((nodes.get((each.scope, each.name)), each.status) for each in typed)
        alike = [(node, status) for node, status in listed if node and node is not culprit and _is_like(node, culprit)]
        return cls(
            tuple(node for node, status in alike if status not in ("culprit", "unchecked")),
            tuple(node for node, status in alike if status == "unchecked" and node.scope),
        )

    @property
    def suspects(self) -> tuple[Node, ...]:
        """Those that are rewritten with the culprit: the unseen ones, if every one that did run was wrong."""
        return () if self.passed else self.unseen


def _is_like(node: Node, other: Node) -> bool:
    attributes = [{each.name: each for each in one.proto.attribute} for one in (node, other)]
    return (node.domain, node.op_type) == (other.domain, other.op_type) and attributes[0] == attributes[1]
