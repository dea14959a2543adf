"""A side is never blamed for what it does with a value that we made up, and that the specification forbids."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..comparison.alignment import Block
from ..diagnosis.causes import Float16Overflow
from ..diagnosis.diagnosis import Diagnosis
from ..graph.dataflow import descendants, outputs_of
from ..inputs.sample import Sample
from ..inputs.validity import violation
from ..store.results import NodeResult
from .investigation import Investigation


def without_false_blame(found: Investigation, sample: Sample) -> tuple[Investigation, list[Diagnosis], str]:
    """Return the investigation without the diagnoses that a made-up value explains; those; and what is wrong."""
    if not sample.is_made_up:
        return found, [], ""
    reasons = [next(_reasons(found, each, sample), "") for each in found.diagnoses]
    kept = tuple(each for each, reason in zip(found.diagnoses, reasons, strict=True) if not reason)
    dropped = [each for each, reason in zip(found.diagnoses, reasons, strict=True) if reason]
    refusals = (
        reason
        for run in found.with_bodies
        for reason in _violations(found, run, _refused(run), sample, {})
        if found.as_given.failures
    )
    return replace(found, diagnoses=kept), dropped, next(filter(None, reasons), "") or next(refusals, "")


def as_unchecked(nodes: Sequence[NodeResult], dropped: Sequence[Diagnosis]) -> tuple[NodeResult, ...]:
    blamed = {node.id for each in dropped for node in each.nodes}
    reason = "the made-up inputs are not valid for it"
    return tuple(
        replace(each, status="unchecked", reason=reason, smallest_fault=None)
        if (each.scope, each.name) in blamed and each.status != "culprit"
        else each
        for each in nodes
    )


def _refused(run: Investigation) -> list[Block]:
    traces = run.examination.screening.traces.values()
    return [block for block in run.examination.measurements if any(trace.failure(block) for trace in traces)]


def _reasons(found: Investigation, diagnosis: Diagnosis, sample: Sample) -> Iterator[str]:
    home, judgement = found.home_of(diagnosis), diagnosis.judgement
    blocks = diagnosis.blocks or judgement.region.blocks
    yield from _violations(found, home, blocks, sample, {n: each.load() for n, each in judgement.trial.feeds.items()})
    if sample.tried and isinstance(diagnosis.cause, Float16Overflow):
        yield f"at {blocks[0].nodes[0].label}, the values are too large for the model's own float16"
    # The arbiter refuses it too.
    is_refused = diagnosis.kind == "error" and diagnosis.wrong_side == "unknown" and diagnosis.cause is None
    if is_refused and sample.tried and len(blocks) == 1:
        yield f"{blocks[0].nodes[0].label} is refused: {next(iter(judgement.failures.values())).brief}"


def _violations(
    found: Investigation, run: Investigation, blocks: Sequence[Block], sample: Sample, fed: dict[str, Any]
) -> Iterator[str]:
    """What is wrong with the user's own values is theirs to see, so only the nodes that read ours count."""
    ours = {*sample.generated, *outputs_of(descendants(found.graph.operators, sample.generated))}
    reference = run.examination.screening.traces["baseline"]

    def value_of(name: str) -> Any:
        return fed[name] if name in fed else reference.at_hand(name)

    for node in (node for block in blocks for node in block.nodes):
        if (node.scope or not ours.isdisjoint(node.inputs)) and (reason := violation(run.graph, node, value_of)):
            yield f"at {node.label}, {reason}"
