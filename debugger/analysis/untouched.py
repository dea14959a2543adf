"""Run the model as it is, before anything is exposed: watching changes the result."""

from dataclasses import dataclass

from ..backends.outcome import Failure
from ..model.cut import Cut
from ..model.graph import Node
from ..runs.results import SIDES, Side
from .bench import Bench, Trial
from .judge import Judgement, judge
from .operators import is_random


@dataclass(frozen=True)
class Untouched:
    judgement: Judgement
    """The file itself; or, if it draws random numbers and runs, the same graph with those pinned."""
    pinned: list[Node]

    @property
    def failures(self) -> dict[Side, Failure]:
        return self.judgement.failures


def run_untouched(bench: Bench) -> Untouched:
    """Judge the whole model, and add the values of its random nodes to the bench."""
    graph = bench.graph
    bench.progress("Running the untouched model", 0, 0)
    whole = Cut.of(graph, graph.operators, graph.outputs)
    as_saved = bench.trial(whole) if graph.needs_repair else Trial(whole, graph.path, dict(bench.values))
    random = [node for node in graph.operators if is_random(graph, node)]
    if not random:
        return Untouched(judge(bench, as_saved, attempts=2), [])
    fails = any(outcome.failure for outcome in bench.run_on(as_saved).values())
    drawn = [name for node in random for name in node.outputs]
    drawing = bench.trial(Cut.of(graph, graph.ancestors(drawn), drawn))
    bench.values.update(next(filter(None, (bench.run(drawing, side).values for side in SIDES)), {}))
    if fails or not bench.values.keys() >= set(drawn):
        return Untouched(judge(bench, as_saved if fails else drawing), random)
    pinned = Cut.of(graph, [node for node in graph.operators if node not in random], graph.outputs)
    return Untouched(judge(bench, bench.trial(pinned), attempts=2), random)
