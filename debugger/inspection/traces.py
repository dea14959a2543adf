"""Trace one side alone, keeping no large tensor for longer than it is needed."""

import itertools
from collections.abc import Iterator, Sequence

from ..comparison.alignment import Alignment, Block, align
from ..comparison.disk_budget import DiskBudget
from ..comparison.trace import Trace
from ..comparison.tracing import trace_in_windows
from ..comparison.visits import FEW_ITERATIONS, scopes_within, visits
from ..graph.bodies import all_graphs
from ..graph.node import Scope


def windows(start: Trace, alignment: Alignment | None = None) -> Iterator[tuple[Sequence[Block], Trace]]:
    """Yield each window and the trace so far. The window's large tensors are dropped when the next is asked for."""
    alignment = alignment or align(start.side.graph)
    budget = DiskBudget(alignment, start.side.workspace, limit=0)
    for window, traces in trace_in_windows({"baseline": start}, alignment, alignment.blocks):
        yield window, traces["baseline"]
        budget.settle(window, [traces["baseline"].values])


def traced(start: Trace) -> Trace:
    return [start, *(trace for _, trace in windows(start))][-1]


def traces_of_bodies(outer: Trace) -> dict[Scope, Trace]:
    """Return a trace of the first run of each body that is reached, at any depth."""
    found: dict[Scope, Trace] = {}
    for node in outer.side.graph.controls:
        for visit in itertools.islice(visits(outer, node), FEW_ITERATIONS):
            if visit.body.scope not in found or scopes_within(visit.start) - found.keys():
                inner = traced(visit.start)
                found = {visit.body.scope: inner, **traces_of_bodies(inner), **found}
            if all(each.scope in found for each in all_graphs(visit.body)):
                break
    return found
