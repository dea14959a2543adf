"""Crop two models alike. A careless crop makes any two differ, so weights are cropped only where that would show."""

from collections.abc import Iterator
from dataclasses import replace

from ..diagnosis import causes
from ..diagnosis.conversion import explain_between_models
from ..diagnosis.diagnosis import Diagnosis
from ..store.results import Finding
from .deadline import Deadline
from .pair import Pair, PairEvidence
from .reproducer import Reproducer
from .same_fault import is_clear
from .sizes import Dimension, axes_by_size

# Below this, a smaller pair is no easier to attach, and its heatmaps say less.
_SMALL_BYTES = 2**18
_WORTH_IT = 0.9  # Beside weights that stay, it gains nothing to crop the data down to one element.


def shrunk(first: PairEvidence, finding: Finding, deadline: Deadline) -> tuple[PairEvidence, Diagnosis | None]:
    """Halve one length after another. Return the smallest pair with the fault, and its diagnosis if it is another."""
    if first.pair.size_in_bytes <= _SMALL_BYTES or finding.scope:
        return first, None
    cause = _diagnosis(first).cause
    if cause is None or finding.diagnosis is None or cause.id != finding.diagnosis.id:
        return first, None
    best, diagnosis, tried = first, None, set[int]()
    while best.pair.size_in_bytes > _SMALL_BYTES and (sizes := axes_by_size(best.pair.original).keys() - tried):
        for pair in _halves(best.pair, max(sizes), crops_weights=_accounts_for_all(cause)):
            if not deadline.allows("Shrinking dimensions"):
                return best, diagnosis
            found = pair.examined(first.harness)
            if _fails_alike(found, first) and _is_the_same((again := _diagnosis(found)).cause, cause):
                best, diagnosis = found, again
                break
        else:
            tried.add(max(sizes))
    return best, diagnosis


def _halves(pair: Pair, size: int, *, crops_weights: bool) -> Iterator[Pair]:
    def cropped(part: Reproducer, kept: range, everywhere: bool) -> Reproducer:
        axes = (axis for axis in axes_by_size(part).get(size, ()) if crops_weights or axis[0] in part.feeds)
        return Dimension(size, tuple(axes), everywhere).keeping(part, kept)

    for everywhere in (False, True) if crops_weights else (False,):
        for kept in (range(size // 2), range(size // 2, size)):
            half = pair.changed(lambda part: cropped(part, kept, everywhere))  # noqa: B023 - It is called at once.
            parts = zip(pair.parts.values(), half.parts.values(), strict=True)
            if half.size_in_bytes < _WORTH_IT * pair.size_in_bytes and all(
                new.is_valid or not old.is_valid for old, new in parts
            ):
                yield half


def _fails_alike(found: PairEvidence, first: PairEvidence) -> bool:
    symptom, again = first.evidence.symptom, found.evidence.judgement.symptom
    return (
        symptom.resembles(again)
        and found.evidence.symptom.kind == symptom.kind
        and is_clear(found.evidence, first.evidence)
    )


def _diagnosis(found: PairEvidence) -> Diagnosis:
    evidence = found.evidence
    return explain_between_models(
        evidence.comparator, evidence.arbiter, evidence.judgement, tried=(), seek_remedy=False
    )


def _accounts_for_all(cause: causes.Cause) -> bool:
    """Whether its experiment makes the models agree, so that it would fail on a pair that a crop has spoilt."""
    match cause:
        case causes.ChangedNode(cure=cure):
            return cure is not None
        case causes.ChangedRegion(acts_as=acts_as):
            return acts_as is not None
    return isinstance(cause, causes.ChangedWeight | causes.DroppedNode | causes.AddedNode)


def _is_the_same(cause: causes.Cause | None, first: causes.Cause) -> bool:
    """A crop changes how many of a weight's elements differ, but must not make another weight differ."""
    if isinstance(cause, causes.ChangedWeight) and isinstance(first, causes.ChangedWeight):
        has_same_shapes = (cause.changed is None) == (first.changed is None)
        is_changed_alike = (cause.factor is None, cause.clamped_at) == (first.factor is None, first.clamped_at)
        return has_same_shapes and is_changed_alike and (cause.weight, cause.others) == (first.weight, first.others)
    if isinstance(cause, causes.ChangedRegion) and isinstance(first, causes.ChangedRegion) and cause.factor:
        return replace(cause, factor=first.factor) == first  # It is fitted, so its last digits move.
    return cause == first
