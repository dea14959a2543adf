"""Run one model on another release, and say whether it does what the run's own release did."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement, Symptom, judge
from ..comparison.side import ModelSide
from ..comparison.trial import Trial
from ..runtimes.outcome import Failure, Outcome
from ..runtimes.worker.ort import TOO_NEW
from ..store.results import Role, opposite

ROUNDS_OF_A_RACE = 32
_FAILURES = {"error": "fails, and not as the finding does", "crash": "crashes", "hang": "hangs"}
_OPERATOR = re.compile(r"\b[A-Z]\w+(?=\(-?\d+\))")  # As in `Could not find an implementation for Gelu(1)`.

OnRelease = Callable[[ModelSide], ModelSide]


class Seen(NamedTuple):
    what: Literal["right", "same", "other", "nothing", "too old"]
    """`same`: wrong just as on the run's release. `other`: wrong values of another sort. The rest did not run."""
    reason: str = ""
    """Words that can follow "The model"."""


@dataclass(frozen=True)
class Check:
    """The other side stays on its own release throughout, even where both sides were on one."""

    comparator: Comparator
    role: Role
    first: Judgement
    """On the run's own release."""
    is_race: bool

    @property
    def shows_the_fault(self) -> bool:
        return self.first.symptom is not None

    @property
    def fails_to_run(self) -> bool:
        return self.role in self.first.failures

    def on(self, release: OnRelease) -> Seen:
        side, first = release(self.comparator.model_side(self.role)), self.first
        outcome = side.run(first.trial)
        if not outcome.failure:  # Some faults show only from a session's second run on.
            outcome = outcome if self._is_as_at_first(outcome) else side.run(first.trial)
        if outcome.failure:
            return self._failed(outcome.failure)
        if not self.fails_to_run and outcome.fallbacks.keys() - first.outcomes[self.role].fallbacks.keys():
            return Seen("nothing", "falls back to another provider, for nodes that the run's release runs itself")
        if self._is_as_at_first(outcome):
            return Seen("same")
        if not self.is_race and first.matches(first.outcomes[opposite(self.role)].values, outcome.values):
            return Seen("right")
        return self._judged(side)

    def _is_as_at_first(self, outcome: Outcome) -> bool:
        first = self.first
        if self.is_race or self.fails_to_run or not self.shows_the_fault:
            return False
        right, wrong = (first.outcomes[role].values for role in (opposite(self.role), self.role))
        return first.matches(wrong, outcome.values) and not first.matches(right, outcome.values)

    def _judged(self, side: ModelSide) -> Seen:
        """Another release may round in another way, so its noise is measured anew."""
        sides, other = {**self.comparator.sides, self.role: side}, opposite(self.role)
        # If the other side has the race too, the release is held against itself.
        if is_alone := self.first.symptom is not None and other in self.first.symptom.sides:
            sides[other] = side.on(self.comparator.model_side(other).graph)
        judgement = judged(replace(self.comparator, sides=sides), self.first.trial, self.is_race)
        if failure := judgement.failures.get(self.role):
            return self._failed(failure)
        if judgement.failures or (judgement.symptom and judgement.symptom.sides == (other,) and not is_alone):
            return Seen("nothing", f"has no steady result on the {other} to be held against")
        if judgement.symptom is None:
            return Seen("right")
        return Seen("same" if judgement.symptom.kind == "nondeterministic" and self.is_race else "other")

    def _failed(self, failure: Failure) -> Seen:
        if self.fails_to_run and _is_alike(self.first.failures[self.role], failure):
            return Seen("same")
        if failure.is_unsupported:
            return Seen("too old" if TOO_NEW in failure.message else "nothing", f"does not load: {failure.brief}")
        return Seen("nothing", f"{_FAILURES[failure.kind]}: {failure.brief}")


def judged(comparator: Comparator, trial: Trial, is_race: bool) -> Judgement:
    if is_race:
        return judge(comparator.patient(is_race_known=True), trial, attempts=ROUNDS_OF_A_RACE)
    return judge(comparator, trial, attempts=2)


def _is_alike(first: Failure, second: Failure) -> bool:
    """Only the reasons are compared: the rest of a message is the same for any error, and differs between releases."""
    if first.is_unsupported or second.is_unsupported:
        ours, theirs = (set(_OPERATOR.findall(each.brief)) or each.brief for each in (first, second))
        return first.kind == second.kind and ours == theirs
    one, other = (Symptom("error", (), replace(each, message=each.brief)) for each in (first, second))
    return first.kind == second.kind and (first.kind != "error" or one.resembles(other))
