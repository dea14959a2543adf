"""Run the model as it is, before anything is exposed: exposing a tensor switches fusions off, and can hide a bug."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...comparison.alignment import Alignment, Block, Region, exposing_all
from ...comparison.comparator import Comparator, Outcomes
from ...comparison.judge import Judgement, failures_in, judge
from ...comparison.side import ModelSide
from ...comparison.trace import Trace, Traces
from ...comparison.trial import Trial
from ...graph.dataflow import ancestors, outputs_of
from ...graph.operators import is_random
from ...inputs.sample import Sample
from ...progress import Progress
from ...runtimes.outcome import Failure, Outcome
from ...store.results import ROLES, Role
from ...tensors.workspace import Values
from .life import Run, live


@dataclass(frozen=True)
class Untouched:
    traces: Traces
    """Where each side's trace starts: with the sample, and one draw of each random node for both sides."""
    trial: Trial
    """The model itself; or, if it draws random numbers and runs, the same graph fed that draw."""
    runs: Sequence[Outcomes]
    """Of the trial: a session's first run, and a later one."""
    life: Sequence[Run] = ()
    """All that those sessions were fed."""
    session: Sequence[Values] = ()
    """The feeds of another session's runs, whose last went wrong."""
    wrong_after_earlier_runs: Sequence[Trial] = ()
    """The trial in each session in which its last run is known to go wrong."""

    @classmethod
    def lived(cls, traces: Traces, trial: Trial, life: Sequence[Run]) -> "Untouched":
        return cls(traces, trial, [run.outcomes for run in (life[0], *life[1:][-1:])], life)

    @property
    def failures(self) -> dict[Role, Failure]:
        return failures_in(self.runs[-1])

    @property
    def refusals(self) -> list[Failure]:
        return [failure for failure in self.failures.values() if failure.kind == "declined"]


def run_untouched(
    sides: Mapping[Role, ModelSide], alignment: Alignment, sample: Sample, progress: Progress
) -> Untouched:
    progress("Running the untouched model", 0, 0)
    start = Trace.of(sides["baseline"], sample)
    untouched = _run({role: replace(start, side=side) for role, side in sides.items()}, alignment)
    # ONNX saves in its newest IR version, often ahead of the runtimes, although the model needs nothing of it.
    refused = {sides[role].graph for role, failure in untouched.failures.items() if failure.kind == "declined"}
    older = {role: replace(side, lowers_ir_version=side.graph in refused) for role, side in sides.items()}
    if untouched.refusals and any(older[role].ir_version != sides[role].ir_version for role in ROLES):
        retried = _run({role: replace(start, side=side) for role, side in older.items()}, alignment)
        if retried.refusals != untouched.refusals:
            return retried
    return untouched


def judge_untouched(comparator: Comparator, untouched: Untouched, has_culprit: bool, progress: Progress) -> Judgement:
    """No finding rests on the whole model's noise once a culprit is known, or if one model has narrower types."""
    progress("Judging the untouched model", 0, 0)
    is_needed = not (has_culprit or comparator.alignment.is_lossy)
    return judge(comparator, untouched.trial, done=untouched.runs, measure_noise=is_needed)


def run_twice(comparator: Comparator, trial: Trial, roles: Sequence[Role] = ROLES) -> list[Outcomes]:
    """Some faults show only from a session's second run on. A first run that fails is not repeated."""
    first = comparator.run(trial, roles)
    return [first] if failures_in(first) else [first, comparator.run_again(trial, first)]


def excusing_the_draw(comparator: Comparator, trial: Trial, runs: list[Outcomes]) -> list[Outcomes]:
    """A draw has the baseline's size, which rounding can change, as it does the length of synthesised speech.

    So it is no fault of the candidate's if it fails on that draw, and runs the model itself.
    """
    alignment, failures = comparator.alignment, failures_in(runs[-1])
    kinds = {role: failure.kind for role, failure in failures.items()}
    if alignment.steady == alignment.blocks or kinds != {"candidate": "error"}:
        return runs
    whole = comparator.reference.trial(Region.of(alignment.blocks, trial.region.outputs), "untouched")
    if comparator.sides["candidate"].run(whole).failure:
        return runs
    reason = "it runs with draws of its own, so rounding has probably changed their size. Try other inputs"
    return [{**runs[-1], "candidate": Outcome(failure=Failure("declined", reason))}]


def _run(traces: Traces, alignment: Alignment) -> Untouched:
    comparator, outputs = Comparator.of(traces, alignment), alignment.outputs
    whole = comparator.reference.trial(Region.of(alignment.blocks, outputs), "untouched")
    if not (random := [block for block in alignment.blocks if block.is_random]):
        return Untouched.lived(traces, whole, live(comparator, whole))

    drawing = comparator.reference.trial(_seeded_draw(alignment, random), "screening")
    first = comparator.sides["baseline"].run(drawing)
    values = first.values or comparator.sides["candidate"].run(drawing).values
    draws = {name: values[name] for name in outputs_of(random) if values}
    traces = {role: trace.with_values(draws) for role, trace in traces.items()}
    reference = traces["baseline"]
    # The candidate must show that it runs the random nodes too, although its values from them are of no use.
    # Where that takes an engine anyway it runs the model itself, since only that gets the user's options unchanged.
    candidate = comparator.model_side("candidate")
    alone = None if first.failure else reference.trial(exposing_all(random), "screening", values)
    if not alone or candidate.run(whole if candidate.traits.builds_engines else alone).failure:
        if failures_in(outcomes := comparator.run(whole)):
            return Untouched(traces, whole, [outcomes])
        if not values:
            return Untouched(traces, drawing, run_twice(comparator, drawing))
    pinned = reference.trial(Region.of(alignment.steady, outputs), "screening")
    untouched = Untouched.lived(traces, pinned, live(comparator, pinned))
    if untouched.life[1:]:  # It has run on this draw, so the draw is no excuse.
        return untouched
    return replace(untouched, runs=excusing_the_draw(comparator, pinned, list(untouched.runs)))


def _seeded_draw(alignment: Alignment, random: Sequence[Block]) -> Region:
    """Return the region that computes the random blocks, with seeds: the same command should give the same verdict."""
    fed = [name for block in random for name in block.inputs if name in alignment.producer]
    region = Region.of(ancestors(alignment.blocks, outputs_of(random)), dict.fromkeys(outputs_of(random) + fed))
    return seeded(region, random)


def seeded(region: Region, random: Sequence[Block]) -> Region:
    """Return the region with a seed on each node of these blocks that draws, and has none."""
    for graph, nodes in (each for block in random for each in block.by_graph.items()):
        for node in nodes:
            if is_random(graph, node) and not node.has_body and node.attribute("seed") is None:
                region = region.with_node(node, node.seeded(node.index))
    return region
