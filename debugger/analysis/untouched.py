"""Run the model as it is, before anything is exposed: watching changes the result."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..backends.outcome import Failure, Outcome
from ..model.cut import Cut
from ..model.graph import Graph, Node
from ..runs.results import SIDES, Side
from ..runs.tensors import holds
from ..wording import is_utf8
from .bench import Bench, Trial
from .judge import Judgement, Outcomes, judge, run_again
from .operators import is_random
from .parallel import at_once, begin
from .trace import Trace

_MAPPED_FROM_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Untouched:
    bench: Bench
    """Where it ran last."""
    trial: Trial
    """The file itself; or, if it draws random numbers and runs, the same graph with those pinned."""
    runs: list[Outcomes]
    """Two, unless the first failed: some faults show only from the second run on."""
    pinned: list[Node]
    notes: list[str]

    @property
    def failures(self) -> dict[Side, Failure]:
        return {side: outcome.failure for side, outcome in self.runs[-1].items() if outcome.failure}

    @property
    def sides_differ(self) -> bool:
        return not holds(*(self.runs[-1][side].values for side in SIDES))

    def is_reproduced_by(self, traces: Trace, sides: Sequence[Side] = SIDES) -> bool:
        """Whether neither a second run nor exposing every tensor changed a bit of these sides' outputs."""
        if self.failures or any(traces[side].has_failed for side in sides):
            return False
        return all(holds(traces[side].values, run[side].values) for run in self.runs for side in sides)

    def again(self, bench: Bench, sides: Sequence[Side]) -> "Untouched":
        """Make these sides' runs anew, on this bench."""
        kept = {side: [run[side] for run in self.runs] for side in SIDES}
        anew = at_once(lambda side: _twice(bench, self.trial, side), sides)
        return replace(self, bench=bench, runs=_paired(kept | anew))

    def judged(self, *, measure_noise: bool) -> Judgement:
        """Judge the runs. This waits until the nodes are measured, as their own rounding counts towards the noise."""
        return judge(self.bench, self.trial, done=self.runs, measure_noise=measure_noise)


def run_untouched(bench: Bench) -> Untouched:
    """Run the whole model, and add the values of its random nodes to the bench."""
    graph, notes = bench.graph, []
    trial = _whole(bench)
    random = [node for node in graph.operators if is_random(graph, node)]
    trial, outcomes = _run_pinned(bench, trial, random)
    if _declines(outcomes) and graph.oldest_ir_version < (stated := graph.proto.ir_version):
        graph.proto.ir_version = graph.oldest_ir_version
        older, retried = _run_pinned(bench, replace(trial, path=_written(bench)), random)
        if _declines(retried) == _declines(outcomes):
            graph.proto.ir_version = stated
        else:
            trial, outcomes = older, retried
            notes.append(f"IR version {stated} is too new for a backend, so the model ran as {graph.proto.ir_version}.")
    if random:
        notes.append(f"Both sides were fed the same draw for each random node ({len(random)} in all).")
    runs = [outcomes, run_again(bench, trial, outcomes)] if _all_ran(outcomes) else [outcomes]
    return Untouched(bench, trial, runs, random, notes)


def runs_as_it_is(graph: Graph) -> bool:
    """Whether `run_untouched` is sure to leave the graph and the bench's values as they are."""
    is_old_enough = graph.oldest_ir_version == graph.proto.ir_version
    return is_old_enough and not any(is_random(graph, node) for node in graph.operators)


def begin_untouched(bench: Bench, late: Collection[Side]) -> Callable[[], Untouched]:
    """Run a model that `runs_as_it_is`, with the `late` sides in the background. The result waits for them."""
    trial = _whole(bench)
    runs = begin(lambda side: _twice(bench, trial, side), SIDES, late)
    return lambda: Untouched(bench, trial, _paired(runs()), [], [])


def _whole(bench: Bench) -> Trial:
    graph = bench.graph
    feeds = {name: bench.values[name] for name in graph.inputs}
    return Trial(Cut.of(graph, graph.operators, graph.outputs), _file_to_run(bench), feeds, quick=True)


def _twice(bench: Bench, trial: Trial, side: Side) -> list[Outcome]:
    first = bench.run(trial, side)
    return [first] if first.failure else [first, bench.run(trial, side, known=first.values)]


def _paired(runs: Mapping[Side, list[Outcome]]) -> list[Outcomes]:
    pairs = zip(*(runs[side] for side in SIDES), strict=False)
    return [dict(zip(SIDES, pair, strict=True)) for pair in pairs]


def _file_to_run(bench: Bench) -> Path:
    """Return the user's own file, unless a runtime cannot use it, or loads it much faster with mapped weights."""
    graph = bench.graph
    is_large = sum(weight.length for weight in graph.weights.values()) >= _MAPPED_FROM_BYTES
    is_usable = is_utf8(graph.path.absolute()) and not graph.needs_repair
    return graph.path if is_usable and (graph.had_functions or not is_large) else _written(bench)


def _written(bench: Bench) -> Path:
    path = bench.workspace.new_path(".onnx")
    path.write_bytes(bench.graph.proto.SerializeToString())
    return path


def _run_pinned(bench: Bench, whole: Trial, random: list[Node]) -> tuple[Trial, Outcomes]:
    if not random:
        return whole, bench.run_on(whole)
    graph = bench.graph
    drawn = [name for node in random for name in node.outputs]
    nodes = [_seeded(node) if node in random else node for node in graph.ancestors(drawn)]
    fed = [name for node in random for name in node.inputs if name in graph.producer and not graph.is_weight(name)]
    drawing = bench.trial(Cut.of(graph, nodes, dict.fromkeys(drawn + fed)), quick=True)
    first = bench.run(drawing, "baseline")
    values = first.values or bench.run(drawing, "candidate").values
    bench.values.update({name: values[name] for name in drawn if values})
    # The candidate must show that it runs the random nodes too, although its values from them are of no use.
    if (
        first.failure
        or bench.run(bench.trial(Cut.exposing_all(graph, random), values, quick=True), "candidate").failure
    ):
        outcomes = bench.run_on(whole)
        if not _all_ran(outcomes):
            return whole, outcomes
        if not values:
            return drawing, bench.run_on(drawing)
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
