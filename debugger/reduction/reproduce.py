"""Make a stored finding fail again, in the fewest nodes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..comparison.alignment import Alignment, Block, Exposure, Region, align, exposing_all, exposing_ends
from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement
from ..comparison.search import exposures_to_try, smallest_failing
from ..comparison.side import ModelSide, RecordedSide, Side, lowest_precision
from ..comparison.trace import Trace
from ..comparison.trial import Trial
from ..diagnosis.causes import LaterRun, LossySetting
from ..diagnosis.remedies import RaisePrecision
from ..errors import DebuggerError
from ..graph.dataflow import ancestors, descendants, outputs_of
from ..store.results import Comparison, Finding, Role
from ..store.run import Run
from .deadline import Deadline
from .harness import Evidence, Harness
from .reproducer import Reproducer
from .stored import inputs_of, restored, trials_of

_DIFFERING = {"values", "shape", "precision"}


class NotReproducedError(DebuggerError):
    """A stored finding does not show again."""


def reproduce(
    run: Run, index: int, sides: Mapping[Role, ModelSide], arbiter: Side, deadline: Deadline
) -> tuple[Harness, Evidence]:
    """Return the first harness that the finding shows in, and a reproducer. Raises DebuggerError if there is none."""
    result, graph = run.result, sides["baseline"].graph
    finding, alignment = result.findings[index], align(graph)
    harnesses = harnesses_for(finding, sides, arbiter, result.tolerance or 0.0)
    reference = inputs_of(run, finding.sample, harnesses[0].sides["baseline"])
    for harness, blocks, exposure in _attempts(run, index, alignment, harnesses):
        reference = restored(run, finding.sample, reference, harnesses[0], alignment, blocks)
        comparator, region = harness.comparator(alignment, reference), exposure(blocks)
        if not can_run(region, reference):
            continue
        for trial in trials_of(run, index, comparator, region):
            for promising in _promising(harness, comparator, finding, trial, exposure, deadline):
                if evidence := _examined(harness, comparator, finding, promising):
                    return harness, evidence
    raise not_shown(result, finding)


def not_shown(result: Comparison, finding: Finding) -> NotReproducedError:
    if finding.needs_context and not finding.nodes:
        return NotReproducedError(
            "The fault shows only in the model's own file, and not in the same graph written anew, so it cannot be "
            "shrunk and no bundle was written. Report it with that file."
        )
    return NotReproducedError(
        f"The finding does not show again with {result.candidate.spec} against {result.baseline.spec}, so no "
        "bundle was written. Bundle it on the machine, and in the environment, where the model was compared; "
        "if a backend has changed since, compare again."
    )


def harnesses_for(finding: Finding, sides: Mapping[Role, ModelSide], arbiter: Side, tolerance: float) -> list[Harness]:
    """Return where to look for the finding: at full precision, as nodes were judged, and then as given."""
    healthy: Role = "candidate" if finding.wrong_side == "baseline" else "baseline"
    if finding.pattern == LaterRun.id:
        sides = {**sides, healthy: sides[healthy].fresh()}
    as_given = Harness(sides, arbiter, healthy, 4 if finding.kind == "nondeterministic" else 1, tolerance)
    is_a_cost = (
        finding.diagnosis.id == LossySetting.id if finding.diagnosis else not (finding.nodes or finding.needs_context)
    )
    if is_a_cost or not as_given.full_precision:
        return [as_given]
    if any(remedy.id == RaisePrecision.id for remedy in finding.cut_remedies or finding.remedies):
        return [replace(as_given, precision=lowest_precision(sides.values()))]
    return [replace(as_given, sides={role: side.at_full_precision() for role, side in sides.items()}), as_given]


def _attempts(
    run: Run, index: int, alignment: Alignment, harnesses: Sequence[Harness]
) -> Iterator[tuple[Harness, Sequence[Block], Exposure]]:
    """Yield the finding's own blocks, then ever more around them. Other findings' culprits stay out."""
    finding, first = run.result.findings[index], harnesses[0]
    foreign = {name for other in run.result.findings if other.scope == finding.scope for name in other.nodes} - set(
        finding.nodes
    )
    own = [block for block in alignment.blocks if block.nodes[0].name in finding.nodes]
    rest = [block for block in alignment.steady if block.nodes[0].name not in foreign]
    tensors = [finding.tensor] if finding.tensor else []
    upstream = ancestors(rest, tensors)
    if tensors and (expected := run.tensor(tensors[0], "expected", index, finding.sample)) is not None:
        if len(own) == 1:
            yield replace(first, truth=first.arbiter), own, exposing_ends
        recorded = replace(first, truth=RecordedSide(first.sides["baseline"].workspace.put({tensors[0]: expected})))
        onwards = {*own, *descendants(alignment.blocks, outputs_of(own))}
        for blocks in (ancestors([block for block in rest if block in onwards], tensors), upstream):
            yield recorded, blocks, lambda blocks: Region.of(blocks, tensors)
        return
    for blocks in filter(None, (own, upstream, rest)):
        yield from (
            (harness, blocks, exposure) for harness in harnesses for exposure in exposures_of(alignment, blocks)
        )


def exposures_of(alignment: Alignment, blocks: Sequence[Block]) -> list[Exposure]:
    """Return the distinct ways to expose the blocks' tensors, the likeliest to show a fault first."""
    usual = (exposing_ends, alignment.exposing_crossing, exposing_all, alignment.exposing_outputs)
    return list({each(blocks): each for each in (*usual, *exposures_to_try(alignment, blocks)[1:])}.values())


def can_run(region: Region, reference: Trace) -> bool:
    return (
        bool(region.outputs)
        and set(outputs_of(region.blocks)).issuperset(region.outputs)
        and reference.can_feed(region)
    )


def _promising(
    harness: Harness, comparator: Comparator, finding: Finding, trial: Trial, exposure: Exposure, deadline: Deadline
) -> list[Trial]:
    """Return the trials that are worth making a reproducer of, the smallest first."""
    if trial.earlier or not trial.region.is_group:
        return [trial]
    first = harness.judge(comparator, trial)
    if not is_the_finding(first, finding):
        return []
    if harness.is_recorded:  # Cutting the front off would feed the nodes values that the recording never had.
        return [trial]

    def judged(region: Region) -> Judgement | None:
        reference = comparator.reference
        if not (region.outputs and reference.can_feed(region) and deadline.allows("Dropping nodes")):
            return None
        part = reference.trial(region)
        return harness.judge(comparator, part.frozen() if trial.form == "frozen" else part)

    return [smallest_failing(first, exposure, judged).trial, trial]


def _examined(harness: Harness, comparator: Comparator, finding: Finding, trial: Trial) -> Evidence | None:
    """Most faults survive tidying, so that goes first: each look at tensors of full size is dear."""
    whole = Reproducer.of(harness.model_of(comparator, trial), comparator.alignment.graph, trial)
    values = comparator.reference.values
    tidied = whole.tidied({name: values[name].load() for name in trial.region.outputs if name in values})
    looks = map(harness.examine, (tidied, whole) if tidied.model != whole.model else (whole,))
    return next((evidence for evidence in looks if is_the_finding(evidence.judgement, finding)), None)


def is_the_finding(judgement: Judgement, finding: Finding) -> bool:
    symptom = judgement.symptom
    if symptom is None or symptom.failure is None:
        return symptom is not None and (symptom.kind == finding.kind or {symptom.kind, finding.kind} <= _DIFFERING)
    stored = replace(symptom, kind=finding.kind, failure=replace(symptom.failure, message=finding.message))
    return stored.resembles(symptom)
