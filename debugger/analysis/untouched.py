"""Run the model as it is, before anything is exposed: watching changes the result."""

from dataclasses import dataclass

from ..backends.outcome import Failure
from ..model.cut import Cut
from ..model.graph import Node
from ..runs.results import SIDES, Side
from .bench import Bench, Trial, at_once
from .judge import Judgement, Outcomes, judge, run_again
from .operators import is_random


@dataclass(frozen=True)
class Untouched:
    trial: Trial
    """The file itself; or, if it draws random numbers and runs, the same graph with those pinned."""
    runs: list[Outcomes]
    pinned: list[Node]
    notes: list[str]

    @property
    def failures(self) -> dict[Side, Failure]:
        return {side: outcome.failure for side, outcome in self.runs[-1].items() if outcome.failure}

    def judged(self, bench: Bench, *, measure_noise: bool) -> Judgement:
        """Judge the runs. This waits until the nodes are measured, as their own rounding counts towards the noise."""
        return judge(bench, self.trial, done=self.runs, measure_noise=measure_noise)


def run_untouched(bench: Bench) -> Untouched:
    """Run the whole model, and add the values of its random nodes to the bench."""
    graph, notes = bench.graph, []
    bench.progress("Running the untouched model", 0, 0)
    whole = Cut.of(graph, graph.operators, graph.outputs)
    trial = bench.trial(whole, quick=True) if graph.needs_repair else Trial(whole, graph.path, dict(bench.values))
    random = [node for node in graph.operators if is_random(graph, node)]
    trial, outcomes = _run_pinned(bench, trial, random)
    if _declines(outcomes) and graph.oldest_ir_version < (stated := graph.proto.ir_version):
        graph.proto.ir_version = graph.oldest_ir_version
        older, retried = _run_pinned(bench, bench.trial(whole, quick=True), random)
        if _declines(retried) == _declines(outcomes):
            graph.proto.ir_version = stated
        else:
            trial, outcomes = older, retried
            notes.append(f"IR version {stated} is too new for a backend, so the model ran as {graph.proto.ir_version}.")
    if random:
        notes.append(f"Both sides were fed the same draw for each random node ({len(random)} in all).")
    # Some faults show only from the second run on.
    runs = [outcomes, run_again(bench, trial, outcomes)] if _all_ran(outcomes) else [outcomes]
    return Untouched(trial, runs, random, notes)


def _run_pinned(bench: Bench, whole: Trial, random: list[Node]) -> tuple[Trial, Outcomes]:
    if not random:
        return whole, bench.run_on(whole)
    graph = bench.graph
    drawn = [name for node in random for name in node.outputs]
    nodes = [_seeded(node) if node in random else node for node in graph.ancestors(drawn)]
    drawing = bench.trial(Cut.of(graph, nodes, drawn), quick=True)
    # The candidate must show that it runs the random nodes too, although its values from them are of no use.
    first = at_once(lambda side: bench.run(drawing if side == "baseline" else whole, side), SIDES)
    bench.values.update(first["baseline"].values or bench.run(drawing, "candidate").values)
    if not _all_ran(first):
        outcomes = bench.run_on(whole)
        return (drawing, bench.run_on(drawing)) if _all_ran(outcomes) else (whole, outcomes)
    steady = [node for node in graph.operators if node not in random]
    pinned = bench.trial(Cut.of(graph, steady, graph.outputs), quick=True)
    return pinned, bench.run_on(pinned)


def _seeded(node: Node) -> Node:
    """The same command should give the same verdict twice."""
    if node.has_body or node.attribute("seed") is not None:
        return node
    return node.with_attribute("seed", node.index if node.op_type == "Dropout" else float(node.index))


def _declines(outcomes: Outcomes) -> list[Failure]:
    return [each.failure for each in outcomes.values() if each.failure and each.failure.kind == "declined"]


def _all_ran(outcomes: Outcomes) -> bool:
    return not any(outcome.failure for outcome in outcomes.values())
