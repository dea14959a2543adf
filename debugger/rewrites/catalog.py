"""Every rewrite of a finding's nodes, from the cheapest to the dearest."""

from collections.abc import Iterator, Sequence

from ..graph.graph import Graph
from ..graph.node import Node
from ..inspection.body_types import Types
from . import barriers, resize
from .rule import Rewrite, Rule
from .site import Site

RULES = (
    resize.as_gathers,
    resize.as_gathers_in_float32,
    barriers.barriers_around,
    barriers.opaque_inputs,
)
_MOST_SINGLE_BARRIERS = 8


def rewrites_of(
    graph: Graph, nodes: Sequence[str], scope: Sequence[str] = (), seen: Types | None = None
) -> Iterator[Rewrite]:
    """Yield models that mean the same as `graph`, with these nodes of the body at `scope` written differently.

    `seen` has the types that a run gave that body's tensors. Their dtypes and ranks serve where inference finds none,
    as after a runtime's own operator. A node that an earlier rewrite has replaced is passed over.
    """
    if (site := Site.at(graph, scope, seen)) is None:
        return
    group = [node for node in site.graph.operators if node.name in nodes]
    for rule, chosen in _attempts(group):
        if rewrite := rule.applied(site, chosen):
            yield rewrite


def _attempts(group: Sequence[Node]) -> Iterator[tuple[Rule, Sequence[Node]]]:
    made = {name for node in group for name in node.outputs}
    readers = [node for node in group if not made.isdisjoint(node.inputs)]
    barrier = barriers.barrier_after({node.name for node in group})
    yield from ((barrier, [node]) for node in readers[:_MOST_SINGLE_BARRIERS])
    if len(readers) > 1:
        yield barrier, readers
    yield from ((rule, group) for rule in RULES)
