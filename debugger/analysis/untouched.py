"""Run the model as it is, before anything is exposed: watching changes the result."""

from dataclasses import dataclass

from ..backends.outcome import Failure
from ..model.cut import Cut
from ..model.graph import Node
from ..runs.results import SIDES, Side
from .bench import Bench, Trial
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
    graph = bench.graph
    bench.progress("Running the untouched model", 0, 0)
    whole = Cut.of(graph, graph.operators, graph.outputs)
    trial = bench.trial(whole) if graph.needs_repair else Trial(whole, graph.path, dict(bench.values))
    outcomes = bench.run_on(trial)
    notes = []
    if _declines(outcomes) and graph.oldest_ir_version < (stated := graph.proto.ir_version):
        graph.proto.ir_version = graph.oldest_ir_version
        older = bench.trial(whole)
        if _declines(retried := bench.run_on(older)) == _declines(outcomes):
            graph.proto.ir_version = stated
        else:
            trial, outcomes = older, retried
            notes.append(f"IR version {stated} is too new for a backend, so the model ran as {graph.proto.ir_version}.")
    if random := [node for node in graph.operators if is_random(graph, node)]:
        notes.append(f"Both sides were fed the same draw for each random node ({len(random)} in all).")
        drawn = [name for node in random for name in node.outputs]
        drawing = bench.trial(Cut.of(graph, graph.ancestors(drawn), drawn))
        bench.values.update(next(filter(None, (bench.run(drawing, side).values for side in SIDES)), {}))
        if _all_ran(outcomes):
            steady = [node for node in graph.operators if node not in random]
            trial = bench.trial(Cut.of(graph, steady, graph.outputs)) if drawn[0] in bench.values else drawing
            outcomes = bench.run_on(trial)
    # Some faults show only from the second run on.
    runs = [outcomes, run_again(bench, trial, outcomes)] if _all_ran(outcomes) else [outcomes]
    return Untouched(trial, runs, random, notes)


def _declines(outcomes: Outcomes) -> list[Failure]:
    return [each.failure for each in outcomes.values() if each.failure and each.failure.kind == "declined"]


def _all_ran(outcomes: Outcomes) -> bool:
    return not any(outcome.failure for outcome in outcomes.values())
