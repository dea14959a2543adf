"""Whether a changed specimen still fails in the same way, and not through some other bug."""

import re
from dataclasses import replace

from ..analysis.bench import Runner, other
from ..analysis.causes import EXPERIMENTS
from ..analysis.precision import inner_overflow, lower_precision
from ..analysis.scene import Scene
from ..analysis.sides import wrong_side
from ..runs.results import SIDES, Finding, Side
from .rig import Evidence, Rig
from .specimen import Specimen

# A fault that is barely beyond rounding here may be within it on a maintainer's machine.
_CLEAR_SCORE = 8.0
# A race that spoils fewer elements in one run may spoil none in the next.
_CLEAR_COUNT = 8


class Sameness:
    """The symptom must resemble the first, and what was confirmed of the first specimen must hold again."""

    def __init__(self, rig: Rig, arbiter: Runner, finding: Finding, first: Evidence) -> None:
        self._rig, self._arbiter, self._finding, self._first = rig, arbiter, finding, first
        self._reason = [] if rig.truth else _words(confirmed_reason(finding, first))
        facts = (self._runs_where_it_is_meant_to, self._has_the_same_cure, self._blames_the_same_side)
        self._facts = [*(fact for fact in facts if fact(first)), self._has_the_same_reason]

    def confirm(self, specimen: Specimen) -> Evidence | None:
        """Run the specimen, and return the evidence if it has the same fault."""
        if self._first.specimen.is_valid and not specimen.is_valid:
            return None
        evidence = self._rig.examine(specimen)
        first, symptom = self._first.symptom, evidence.judgement.symptom
        if not first.resembles(symptom) or first.kind != evidence.symptom.kind:
            return None
        return evidence if self._is_clear(evidence) and all(fact(evidence) for fact in self._facts) else None

    def _is_clear(self, evidence: Evidence) -> bool:
        (score, count), (first_score, first_count) = _strength(evidence), _strength(self._first)
        is_frequent = evidence.symptom.kind != "nondeterministic" or count >= min(_CLEAR_COUNT, first_count / 2)
        return is_frequent and score >= min(_CLEAR_SCORE, first_score / 2)

    def _runs_where_it_is_meant_to(self, evidence: Evidence) -> bool:
        return not any(outcome.fallbacks for outcome in evidence.judgement.outcomes.values())

    def _has_the_same_cure(self, evidence: Evidence) -> bool:
        bench, judgement = evidence.bench, evidence.judgement
        if precise := self._rig.precise:
            return replace(self._rig, backends=precise).judge(bench, judgement.trial).symptom is None
        if not self._finding.optimizers:
            return False
        for side in _suspects(self._finding):
            cured = bench.run(judgement.trial, side, disabled_optimizers=self._finding.optimizers)
            right = judgement.outcomes[other(side)]
            if not cured.failure and (judgement.failures or judgement.matches(right.values, cured.values)):
                return True
        return False

    def _has_the_same_reason(self, evidence: Evidence) -> bool:
        return not self._reason or _words(confirmed_reason(self._finding, evidence)) == self._reason

    def _blames_the_same_side(self, evidence: Evidence) -> bool:
        if self._finding.wrong_side == "unknown" or self._rig.truth:
            return False
        return wrong_side(evidence.bench, self._arbiter, evidence.judgement) == self._finding.wrong_side


def confirmed_reason(finding: Finding, evidence: Evidence) -> str:
    """Repeat the experiment that gave the finding its reason, and return what it confirms now."""
    tests = {test.__name__.replace("_", " "): test for test in (inner_overflow, lower_precision, *EXPERIMENTS)}
    test, judgement = tests.get(finding.pattern), evidence.judgement
    if test is None or evidence.symptom.sides:
        return ""
    if any(judgement.outcomes[side].values[judgement.worst or ""].shape is None for side in SIDES):
        return ""
    return next(filter(None, (test(Scene(evidence.bench, judgement, side)) for side in _suspects(finding))), "")


def _suspects(finding: Finding) -> list[Side]:
    return [side for side in reversed(SIDES) if finding.wrong_side != other(side)]


def _words(reason: str) -> list[str]:
    """Leave out the names and the numbers, which change with the specimen."""
    return re.findall("[a-z]{2,}", re.sub('".*"', "", reason, flags=re.DOTALL))


def _strength(evidence: Evidence) -> tuple[float, int]:
    """Return how far beyond rounding the worst output is, and in how many elements."""
    return max(((each.score, each.count) for each in evidence.judgement.differences.values()), default=(0.0, 0))
