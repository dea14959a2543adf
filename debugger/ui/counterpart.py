"""The second model of a run, the copy, and which of its nodes stand for which of the original's."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from ..graph.graph import Graph
from ..graph.node import NodeId
from ..store.results import Matching, NodeResult, RegionResult
from .outline import Outline
from .palette import ShownStatus

_TELLING: list[ShownStatus] = ["identical", "rounding", "downstream", "inherited", "unchecked", "enclosing", "culprit"]


@dataclass(frozen=True)
class Counterpart:
    """A run stores the matching of the main graphs only, so the copy's nodes go by their names alone."""

    matching: Matching
    original_graph: Graph
    copy_graph: Graph
    """Unlike the outlines, the graphs have their weights."""
    original: Outline
    copy: Outline

    @cached_property
    def outline(self) -> Outline:
        """The copy's, in which each node has its region's status."""
        statuses = {node.id: self._status_of(node.name) for node in self.copy_graph.operators}
        return replace(self.copy, statuses=statuses)

    def region_of(self, node: NodeId) -> RegionResult | None:
        """Return the region of one of the original's nodes. In a body it is that of the If, Loop or Scan."""
        return next(iter(self._regions.get((*node.scope, node.name)[0], ())), None)

    def region_of_twin(self, twin: str) -> RegionResult | None:
        return next(iter(self._twins_regions.get(twin, ())), None)

    def twin_of(self, node: NodeId, asked_for: str | None = None) -> NodeId | None:
        """Return the copy's node to open beside one of the original's: the one asked for, or else the most alike."""
        if asked_for and NodeId((), asked_for) in self.copy.positions:
            return NodeId((), asked_for)
        region = self.region_of(node)
        return _most_alike(self.original, node, self.copy, region.other_core) if region else None

    def node_of(self, twin: NodeId) -> NodeId | None:
        """Return the original's node to open beside one of the copy's."""
        region = self.region_of_twin(twin.name)
        return _most_alike(self.copy, twin, self.original, region.core) if region else None

    def with_results(self, node: NodeResult) -> NodeResult:
        """Return what stands for a node in the diff view: only a region's results have values."""
        region = None if node.scope else self.region_of(NodeId((), node.name))
        if region is None:
            return node
        makers = [self.original.nodes[self.original.positions[self._maker(name)]] for name in region.tensors]
        results = [each for each in makers if isinstance(each, NodeResult)]
        outputs = {each.name: each for maker in results for each in maker.outputs if each.name in region.tensors}
        return replace(node if node in results else results[-1], outputs=tuple(outputs.values()))

    def _maker(self, tensor: str) -> NodeId:
        return self.original_graph.producer[tensor].id

    @cached_property
    def _regions(self) -> dict[str, list[RegionResult]]:
        return _by_node(self.matching.regions, lambda region: region.core, lambda region: region.nodes)

    @cached_property
    def _twins_regions(self) -> dict[str, list[RegionResult]]:
        return _by_node(self.matching.regions, lambda region: region.other_core, lambda region: region.other_nodes)

    def _status_of(self, twin: str) -> ShownStatus:
        """A node that several regions share, such as a mask's, is not to blame for one of them."""
        return min(map(self._status, self._twins_regions.get(twin, ())), key=_TELLING.index, default="unchecked")

    def _status(self, region: RegionResult) -> ShownStatus:
        statuses = (self.original.statuses[NodeId((), name)] for name in region.core)
        return max(statuses, key=_TELLING.index, default="unchecked")


def _by_node(
    regions: Iterable[RegionResult], *members: Callable[[RegionResult], Iterable[str]]
) -> dict[str, list[RegionResult]]:
    """Return each node's regions: those that have it among the first kind of members, or else among the next."""
    found: dict[str, list[RegionResult]] = {}
    for names_of in members:
        holding = defaultdict(list)
        for region in regions:
            for name in names_of(region):
                holding[name].append(region)
        found = holding | found
    return dict(found)


def _most_alike(home: Outline, node: NodeId, other: Outline, names: Iterable[str]) -> NodeId | None:
    """Of the other model's nodes, return a culprit, the namesake, one of the same operator, or else the last."""
    ours = home.definitions[NodeId((), (*node.scope, node.name)[0])]

    def likeness(each: NodeId) -> tuple[bool, bool, bool, int]:
        theirs = other.definitions[each]
        return other.leads_to_culprit(each), theirs.name == ours.name, theirs.op_type == ours.op_type, theirs.index

    return max((NodeId((), name) for name in names), key=likeness, default=None)
