"""Whether a changed reproducer still fails in the same way, and not through some other bug."""

from ..comparison.judge import judge
from ..diagnosis.causes import Pattern
from ..diagnosis.explain import confirmed_cause, experiments_for, suspects_of
from ..diagnosis.remedies import DisableOptimizers, cures
from ..diagnosis.wrong_side import wrong_side
from ..store.results import ROLES, Finding
from .harness import Evidence, Harness
from .reproducer import Reproducer

# A fault that is barely beyond rounding here may be within it on a maintainer's machine.
_CLEAR_SCORE = 8.0
# A race that spoils fewer elements in one run may spoil none in the next.
_CLEAR_COUNT = 8


class SameFault:
    """The symptom must resemble the first, and what was confirmed of the first reproducer must hold again."""

    def __init__(self, harness: Harness, finding: Finding, first: Evidence) -> None:
        self._harness, self._finding, self._first = harness, finding, first
        self._suspects = suspects_of(finding.wrong_side)
        self._cause = None if harness.truth else self._cause_of(first)
        facts = (self._runs_where_it_is_meant_to, self._has_the_same_cure, self._blames_the_same_side)
        self._facts = [*(fact for fact in facts if fact(first)), self._has_the_same_cause]
        if first.reproducer.earlier:
            self._facts.append(self._passes_in_fresh_sessions)

    def confirm(self, reproducer: Reproducer) -> Evidence | None:
        """Run the reproducer, and return the evidence if it has the same fault."""
        if self._first.reproducer.is_valid and not reproducer.is_valid:
            return None
        evidence = self._harness.examine(reproducer)
        first, symptom = self._first.symptom, evidence.judgement.symptom
        if not first.resembles(symptom) or first.kind != evidence.symptom.kind:
            return None
        return evidence if is_clear(evidence, self._first) and all(fact(evidence) for fact in self._facts) else None

    def _runs_where_it_is_meant_to(self, evidence: Evidence) -> bool:
        return not any(outcome.fallbacks for outcome in evidence.judgement.outcomes.values())

    def _passes_in_fresh_sessions(self, evidence: Evidence) -> bool:
        fresh = evidence.comparator.between(*(evidence.comparator.model_side(role).fresh() for role in ROLES))
        return judge(fresh, evidence.judgement.trial).symptom is None

    def _has_the_same_cure(self, evidence: Evidence) -> bool:
        comparator, judgement, optimizers = evidence.comparator, evidence.judgement, self._finding.optimizers
        if settings := self._harness.full_precision:
            return cures(comparator, judgement, *settings)
        return bool(optimizers) and any(
            cures(comparator, judgement, DisableOptimizers(role, optimizers)) for role in self._suspects
        )

    def _has_the_same_cause(self, evidence: Evidence) -> bool:
        return self._cause is None or self._cause_of(evidence) == self._cause

    def _blames_the_same_side(self, evidence: Evidence) -> bool:
        if self._finding.wrong_side == "unknown" or self._harness.truth:
            return False
        return wrong_side(evidence.comparator, evidence.arbiter, evidence.judgement) == self._finding.wrong_side

    def _cause_of(self, evidence: Evidence) -> Pattern | None:
        """Repeat the experiment that gave the finding its cause."""
        tried = experiments_for(self._finding.pattern)
        return confirmed_cause(evidence.comparator, evidence.judgement, self._suspects, tried)[0]


def is_clear(evidence: Evidence, first: Evidence) -> bool:
    """Whether the fault is well beyond rounding, or at least about as far as it was at first."""
    (score, count), (first_score, first_count) = _strength(evidence), _strength(first)
    is_frequent = evidence.symptom.kind != "nondeterministic" or count >= min(_CLEAR_COUNT, first_count / 2)
    return is_frequent and score >= min(_CLEAR_SCORE, first_score / 2)


def _strength(evidence: Evidence) -> tuple[float, int]:
    """Return how far beyond rounding the worst output is, and in how many elements."""
    return max(((each.score, each.count) for each in evidence.judgement.differences.values()), default=(0.0, 0))
