"""Trace every node's output on both sides, and go on past a node that fails."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..backends.outcome import Failure, Outcome
from ..model.cut import Cut
from ..model.graph import Node
from ..runs.results import Side
from ..runs.tensors import Values
from .bench import Bench, other
from .parallel import at_once

STAGE = "Comparing node by node"
# Once a run has hung, its halves get less time. The node that is left is then given the whole timeout again.
_SECONDS_AFTER_A_HANG = 10.0


@dataclass
class SideTrace:
    values: Values
    """What this side's nodes are fed: its own results, and the other side's where it failed."""
    outcomes: dict[Node, Outcome] = field(default_factory=dict)
    """The run that each node was part of. A node that could not be fed has none."""
    seconds: float = 0.0
    """The time that its successful runs took."""

    @property
    def has_failed(self) -> bool:
        return any(outcome.failure for outcome in self.outcomes.values())

    def failure(self, node: Node) -> Failure | None:
        return self.outcomes[node].failure if node in self.outcomes else None

    def ran(self, node: Node) -> bool:
        return node in self.outcomes and self.outcomes[node].failure is None

    def own_values(self) -> Values:
        """Return the values without those that were borrowed."""
        borrowed = {name for node in self.outcomes if not self.ran(node) for name in node.outputs}
        return {name: stored for name, stored in self.values.items() if name not in borrowed}


Trace = dict[Side, SideTrace]


def trace(bench: Bench, nodes: Sequence[Node], traces: Trace | None = None, lead_in: Sequence[Node] = ()) -> Trace:
    """Trace the nodes on each of the bench's backends, going on from `traces`, and add to the bench's values.

    `lead_in` has traced nodes that run again with them, for a fault that needs its producer.
    """
    traces = traces or new_trace(bench)
    _trace(bench, traces, nodes, list(traces), None, lead_in)
    made = [name for node in nodes for name in node.outputs]
    for side_trace in reversed(traces.values()):
        bench.values.update({name: side_trace.values[name] for name in made if name in side_trace.values})
    return traces


def new_trace(bench: Bench) -> Trace:
    return {side: SideTrace(dict(bench.values)) for side in bench.backends}


def keep_one_copy(traces: Trace, node: Node, identical: Sequence[str]) -> None:
    """Let the candidate share the baseline's file for these outputs of the node."""
    baseline, candidate = traces["baseline"], traces["candidate"]
    for name in identical:
        candidate.values[name] = candidate.outcomes[node].values[name] = baseline.outcomes[node].values[name]


def _trace(
    bench: Bench,
    traces: Trace,
    nodes: Sequence[Node],
    sides: list[Side],
    timeout: float | None,
    lead_in: Sequence[Node] = (),
) -> None:
    nodes = _feedable(bench, nodes, traces[sides[0]].values)
    if not nodes:
        return
    bench.progress(STAGE, min(len(traces[side].outcomes) for side in sides), len(bench.graph.operators))
    cut = Cut.exposing_all(bench.graph, [*lead_in, *nodes])
    outcomes = at_once(
        lambda side: bench.run(bench.trial(cut, traces[side].values, quick=True), side, timeout=timeout), sides
    )
    failed = [side for side in sides if outcomes[side].failure]
    for side, outcome in outcomes.items():
        for name in (name for node in lead_in for name in node.outputs):
            outcome.values.pop(name, None)
        if side not in failed or len(cut.nodes) == 1:
            traces[side].values.update(outcome.values)
            traces[side].outcomes.update(dict.fromkeys(nodes, outcome))
            traces[side].seconds += 0 if outcome.failure else outcome.seconds
    if failed and len(cut.nodes) > 1:
        if any(outcome.failure and outcome.failure.kind == "hang" for outcome in outcomes.values()):
            timeout = _SECONDS_AFTER_A_HANG
        _trace(bench, traces, nodes[: len(nodes) // 2], failed, timeout)
        _trace(bench, traces, nodes[len(nodes) // 2 :], failed, timeout)
        return
    for side in failed:
        lender = traces[other(side)].values if other(side) in traces else {}
        traces[side].values.update({name: lender[name] for name in cut.outputs if name in lender})


def _feedable(bench: Bench, nodes: Sequence[Node], values: Values) -> list[Node]:
    made: set[str] = set()
    feedable = []
    for node in nodes:
        if node.outputs and all(name in made or name in values or bench.graph.is_weight(name) for name in node.inputs):
            made.update(node.outputs)
            feedable.append(node)
    return feedable
