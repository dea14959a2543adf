"""Turn every region that fails into a diagnosis."""

from collections.abc import Sequence
from dataclasses import replace

from ...comparison.comparator import Comparator
from ...comparison.judge import Judgement, judge
from ...comparison.side import Side
from ...diagnosis import causes
from ...diagnosis.conversion import explain_between_models
from ...diagnosis.diagnosis import Diagnosis
from ...diagnosis.expectation import Expectation, shared_mistakes
from ...diagnosis.explain import EXPERIMENTS, explain, explain_whole_model
from ...diagnosis.repeats import each_change_once
from ...graph.dataflow import descendants, outputs_of
from ...graph.node import Node
from ...progress import Progress
from ...store.results import ROLES
from ..investigation import Examination

MOST_EXPLAINED = 12
# Later findings get only the experiments that say what kind of finding they are, or that held for the same operators.
_KINDS = (causes.Change, causes.Unspecified, causes.LostPrecision)
_ALWAYS_TRIED = [cause for cause in EXPERIMENTS if issubclass(cause, _KINDS)]


def diagnose(found: Examination, arbiter: Side, expectation: Expectation, progress: Progress) -> list[Diagnosis]:
    """Return the diagnoses in the order of the graph, and last the one that has no place in it."""
    comparator, failing = found.comparator, found.failing
    culprits = [block for judgement in failing for block in judgement.region.blocks]
    diagnoses: list[Diagnosis] = []
    explained = explain_between_models if comparator.alignment.ports else explain
    for done, judgement in enumerate(failing):
        progress("Explaining the findings", done, len(failing))
        own = judgement.region.blocks
        if _fails_only_on_undefined(found, judgement, diagnoses):
            continue
        known_side = expectation.wrong_side(own, [block for block in culprits if block not in own])
        in_full = sum(not isinstance(each.cause, _KINDS) for each in diagnoses) < MOST_EXPLAINED
        alike = [each for each in diagnoses if _operators(each.nodes) == _operators(judgement.region.nodes)]
        confirmed = {*_ALWAYS_TRIED, *(type(each.cause) for each in alike)}
        tried = [cause for cause in EXPERIMENTS if in_full or cause in confirmed]
        in_full = in_full or any(each.remedies for each in alike)
        diagnoses.append(explained(comparator, arbiter, judgement, known_side, tried=tried, seek_remedy=in_full))
    diagnoses = each_change_once(comparator.alignment.blocks, diagnoses)
    for role in ROLES:
        losses = (causes.InnerOverflow, causes.LowerPrecision)
        diagnoses = _merged(
            diagnoses, [each for each in diagnoses if isinstance(each.cause, losses) and each.suspect == role]
        )
    unlocated = found.groups.unlocated
    return diagnoses + ([explain_whole_model(comparator, unlocated)] if unlocated else [])


def diagnose_unexpected(
    comparator: Comparator, arbiter: Side, expectation: Expectation, known: Sequence[Diagnosis], progress: Progress
) -> list[Diagnosis]:
    """Diagnose the expected tensors that both sides miss, apart from those that a `known` fault explains."""
    faults = [each for each in known if not each.is_harmless or isinstance(each.cause, causes.AnotherOrder)]
    return shared_mistakes(
        comparator, arbiter, expectation, [block for each in faults for block in each.culprits], progress
    )


def _operators(nodes: Sequence[Node]) -> list[str]:
    return [node.op_type for node in nodes]


def _fails_only_on_undefined(found: Examination, judgement: Judgement, earlier: Sequence[Diagnosis]) -> bool:
    """Whether the region is fed the baseline's choice for an undefined value, and passes on the candidate's."""
    undefined = [block for each in earlier if isinstance(each.cause, causes.UndefinedValue) for block in each.blocks]
    behind = descendants(found.comparator.alignment.blocks, outputs_of(undefined))
    if judgement.failures or set(behind).isdisjoint(judgement.region.blocks):
        return False
    theirs = found.screening.traces["candidate"].fetch(judgement.trial.feeds)
    return judge(found.comparator, judgement.trial.fed(theirs)).symptom is None


def _merged(diagnoses: Sequence[Diagnosis], losses: Sequence[Diagnosis]) -> list[Diagnosis]:
    """A backend that computes in a narrower float does so in node after node, but that is one fault."""
    if len(losses) < 2:
        return list(diagnoses)

    def cost(each: Diagnosis) -> tuple[bool, float]:
        return isinstance(each.cause, causes.InnerOverflow), max(each.judgement.errors.values())

    # Of the overflows, the first matters most.
    costliest = sorted(losses, key=lambda each: (True, 0.0) if cost(each)[0] else cost(each), reverse=True)
    blocks = tuple(dict.fromkeys(block for each in costliest for block in each.blocks))
    merged = replace(costliest[0], blocks=blocks, shows_at=losses[0].shows_at, repeats=len(losses) - 1)
    return [merged if each is losses[0] else each for each in diagnoses if not any(each is one for one in losses[1:])]
