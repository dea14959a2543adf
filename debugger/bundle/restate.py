"""Say a finding again for the small model, whose names, shapes and values are not the run's."""

from collections.abc import Sequence
from dataclasses import replace

from ..diagnosis.causes import SharedMistake
from ..diagnosis.diagnosis import Diagnosis
from ..diagnosis.explain import experiments_for, explain, suspects_of
from ..diagnosis.remedies import fewest_settings
from ..diagnosis.wording import finding_of
from ..graph.node import Node
from ..reduction.departure import is_departure
from ..reduction.harness import Evidence, Harness
from ..runtimes.privacy import scrub
from ..store.results import ROLES, Finding
from ..templating import visible

TROUBLES = {
    "values": "gives wrong values",
    "shape": "gives a wrong shape",
    "error": "raises an error",
    "crash": "crashes",
    "hang": "hangs",
    "nondeterministic": "is nondeterministic",
    "precision": "loses precision",
}
_MOST_OPERATORS = 6


def restate(harness: Harness, evidence: Evidence, original: Finding) -> Finding:
    if is_departure(original):  # Its nodes, weights and values are the real ones.
        return replace(original, sample="")
    diagnosis = _diagnose(harness, evidence, original)
    if failure := evidence.symptom.failure:
        symptom = replace(evidence.symptom, failure=replace(failure, message=scrub(failure.message)))
        diagnosis = replace(diagnosis, judgement=replace(diagnosis.judgement, symptom=symptom))
    return finding_of(diagnosis, {role: side.spec.without_paths() for role, side in harness.sides.items()})


def title_of(harness: Harness, evidence: Evidence, finding: Finding) -> str:
    what = operators_of(evidence.judgement.region.nodes)
    if is_departure(finding):
        return visible(f"{what} departs from the module that it was exported from")
    names = {role: scrub(side.spec.without_paths().title(side.traits)) for role, side in harness.sides.items()}
    if finding.wrong_side in ROLES or harness.truth:
        return visible(f"{what} {TROUBLES[finding.kind]} in {names[suspects_of(finding.wrong_side)[0]]}")
    if evidence.symptom.failure:
        return visible(f"{what} {TROUBLES[finding.kind]} in {names[evidence.symptom.sides[0]]}")
    return visible(f"{what} differs between {names['baseline']} and {names['candidate']}")


def operators_of(nodes: Sequence[Node]) -> str:
    operators = [node.op_type for node in nodes]
    return " + ".join(operators) if len(operators) <= _MOST_OPERATORS else f"{operators[0]} ... {operators[-1]}"


def culprits_of(nodes: Sequence[Node]) -> str:
    more = f", and {len(nodes) - _MOST_OPERATORS} more" * (len(nodes) > _MOST_OPERATORS)
    return visible(", ".join(node.label for node in nodes[:_MOST_OPERATORS]) + more)


def _diagnose(harness: Harness, evidence: Evidence, original: Finding) -> Diagnosis:
    comparator, judgement = evidence.comparator, evidence.judgement
    if harness.truth:
        cause = SharedMistake("expected" if harness.is_recorded else "arbiter")
        return replace(
            Diagnosis.of(judgement, comparator.reference), kind=original.kind, wrong_side="both", cause=cause
        )
    # A few elements fit almost any cause, so only the one that the real tensors confirmed is tried.
    tried = experiments_for(original.pattern)
    diagnosis = explain(comparator, evidence.arbiter, judgement, original.wrong_side, tried=tried)
    settings = (fewest_settings(comparator, judgement, role) for role in suspects_of(diagnosis.wrong_side))
    if remedy := next(filter(None, settings), None):
        return replace(diagnosis, kind=original.kind, remedies=(*diagnosis.remedies, remedy))
    return diagnosis
