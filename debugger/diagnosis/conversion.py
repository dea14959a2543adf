"""Diagnose a region of two models that fails: is it a backend, or the conversion?"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement, Symptom, judge
from ..comparison.side import Side
from ..graph.node import Node
from ..store.results import ROLES, WrongSide
from . import causes, changes
from .diagnosis import Diagnosis
from .explain import explain
from .mismatch import Mismatch
from .precision import inner_overflow
from .saturation import saturating_kernel

_EXPERIMENTS = (
    changes.misquantised_weight,
    saturating_kernel,
    changes.lossy_body,
    changes.changed_weight,
    changes.changed_input,
    changes.lost_range,
    inner_overflow,
    changes.dropped_node,
    changes.added_node,
    changes.changed_node,
)
"""The first to confirm is the answer."""
_ATTEMPTS = 4


def explain_between_models(
    comparator: Comparator,
    arbiter: Side,
    judgement: Judgement,
    known_side: WrongSide = "unknown",
    *,
    tried: Iterable[type[causes.Pattern]],
    seek_remedy: bool,
) -> Diagnosis:
    """Where the backends differ, each model runs on the other's too, which tells them from the conversion."""
    (baseline, candidate), symptom = map(comparator.model_side, ROLES), judgement.symptom
    assert symptom is not None
    if any(block.is_random_in_one for block in judgement.region.blocks) and not judgement.failures:
        seen = Diagnosis.of(replace(judgement, symptom=Symptom("values")), comparator.reference)
        return replace(seen, wrong_side="candidate", cause=changes.bare_region(seen.blocks))
    is_changed = any(block.is_changed for block in judgement.region.blocks)
    is_of_backend = bool(judgement.trial.earlier) or "baseline" in symptom.sides or symptom.kind == "nondeterministic"
    if not is_of_backend and (baseline.spec != candidate.spec or not is_changed):
        on_original = comparator.between(baseline, candidate.on(baseline.graph))
        again = judge(on_original, judgement.trial, attempts=_ATTEMPTS)
        if symptom.resembles(again.symptom):
            return explain(on_original, arbiter, again, known_side, tried=tried, seek_remedy=seek_remedy)
        on_copy = judge(comparator.between(baseline, baseline.on(candidate.graph)), judgement.trial)
        is_of_backend = not (on_copy.symptom or on_copy.failures)
    if is_of_backend:  # The other experiments need one model on both sides.
        losses = [cause for cause in tried if issubclass(cause, causes.LostPrecision)]
        return explain(comparator, arbiter, judgement, known_side, tried=losses, seek_remedy=seek_remedy)
    return _of_conversion(comparator, judgement, "candidate" if known_side == "unknown" else known_side)


def _of_conversion(comparator: Comparator, judgement: Judgement, wrong_side: WrongSide) -> Diagnosis:
    seen = replace(Diagnosis.of(judgement, comparator.reference), wrong_side=wrong_side)
    if judgement.failures:
        return replace(seen, cause=causes.FailingCopy())
    mismatch = Mismatch(comparator, judgement, "candidate")
    confirmed = (experiment(mismatch) for experiment in _EXPERIMENTS if mismatch.is_of_arrays)
    cause = next(filter(None, confirmed), None) or changes.changed_region(mismatch)
    match cause:
        case causes.DroppedNode(node=name):
            seen = _only_at(seen, [node for node in seen.nodes if node.name == name])
        case causes.ChangedWeight(weight=name, others=others):
            seen = _only_at(seen, [node for node in seen.nodes if not {name, *others}.isdisjoint(node.inputs)])
    return replace(seen, cause=cause, kind="precision" if isinstance(cause, causes.LostPrecision) else seen.kind)


def _only_at(diagnosis: Diagnosis, nodes: Sequence[Node]) -> Diagnosis:
    """An experiment may narrow a block of many nodes down."""
    if len(diagnosis.blocks) > 1 or not nodes:
        return diagnosis
    return diagnosis.at(diagnosis.blocks[0].naming(nodes))
