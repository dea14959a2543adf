"""Changes to a side that make a finding go away, and the one check that they do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import ClassVar

from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement, failures_in
from ..comparison.minimise import shortest_span, without_spares
from ..comparison.side import ModelSide
from ..runtimes.spec import Setting
from ..store.results import ROLES, Role, opposite

# These prepare the graph for others. Removing one often cures a fault that is not its own.
_GROUNDWORK = ("ConstantFolding", "ConstantSharing", "CommonSubexpressionElimination")
# A race that a setting does not touch loses none of so many runs, and then so many of as many more, once in 500 times.
_RUNS_OF_A_RACE, _LEAST_LOST_RACES = 16, 6


@dataclass(frozen=True)
class Remedy(ABC):
    id: ClassVar[str]
    """It is stored, so it never changes."""
    side: Role

    @abstractmethod
    def apply(self, side: ModelSide) -> ModelSide: ...


@dataclass(frozen=True)
class DisableOptimizers(Remedy):
    id = "disable optimizers"
    optimizers: tuple[str, ...]

    def apply(self, side: ModelSide) -> ModelSide:
        return replace(side, disabled_optimizers=self.optimizers)


@dataclass(frozen=True)
class RaisePrecision(Remedy):
    id = "raise precision"
    settings: tuple[Setting, ...]

    def apply(self, side: ModelSide) -> ModelSide:
        return side.with_settings(self.settings)


@dataclass(frozen=True)
class ChangeSession(Remedy):
    id = "change session"
    settings: tuple[Setting, ...]

    def apply(self, side: ModelSide) -> ModelSide:
        return replace(side, session_settings=self.settings)


def cures(comparator: Comparator, judgement: Judgement, *remedies: Remedy) -> bool:
    """Whether the failing trial passes with these remedies: it now runs, or its sides are now within rounding."""
    changed = {remedy.side: remedy.apply(comparator.model_side(remedy.side)) for remedy in remedies}
    remedied = replace(comparator, sides={**comparator.sides, **changed})
    outcomes = {**judgement.outcomes, **remedied.run(judgement.trial, list(changed))}
    if failures_in(outcomes):
        return False
    return bool(judgement.failures) or judgement.matches(outcomes["baseline"].values, outcomes["candidate"].values)


def remedy_for(comparator: Comparator, judgement: Judgement, roles: Sequence[Role]) -> Remedy | None:
    """Return the narrowest change to one of these sides that is seen to cure the fault."""
    return fewest_optimizers(comparator, judgement, roles) or fewest_session_settings(comparator, judgement, roles)


def fewest_optimizers(comparator: Comparator, judgement: Judgement, roles: Sequence[Role]) -> DisableOptimizers | None:
    """Return the fewest optimizer passes whose removal from one of these sides cures the fault."""
    assert judgement.symptom is not None
    if judgement.symptom.kind in ("hang", "nondeterministic"):  # One good run would prove nothing, or take too long.
        return None
    for role in (role for role in roles if opposite(role) not in judgement.failures):

        def suffice(passes: Sequence[str], role: Role = role) -> bool:
            return cures(comparator, judgement, DisableOptimizers(role, tuple(passes)))

        passes = sorted(comparator.model_side(role).traits.optimizers, key=lambda name: name in _GROUNDWORK)
        if passes and suffice(passes):
            return DisableOptimizers(role, tuple(without_spares(shortest_span(passes, suffice), suffice)))
    return None


def fewest_session_settings(
    comparator: Comparator, judgement: Judgement, roles: Sequence[Role]
) -> ChangeSession | None:
    """Return the fewest settings of a session, such as one thread, that cure the fault on one of these sides."""
    assert judgement.symptom is not None
    is_race = judgement.symptom.kind == "nondeterministic"
    if judgement.symptom.kind == "hang" or len(judgement.symptom.sides) > 1:
        return None
    runs, least = (_RUNS_OF_A_RACE, _LEAST_LOST_RACES) if is_race else (2, 2)
    comparator = comparator.patient() if is_race else comparator
    for role in (role for role in roles if opposite(role) not in judgement.failures):

        def faults_with(settings: Sequence[Setting], role: Role = role) -> Iterator[bool]:
            return islice(_faults(comparator, judgement, ChangeSession(role, tuple(settings))), runs)

        def suffice(settings: Sequence[Setting]) -> bool:
            return not any(faults_with(settings))

        settings = [Setting(key, value) for key, value in comparator.model_side(role).traits.cures]
        if settings and suffice(settings):
            fewest = without_spares(shortest_span(settings, suffice), suffice)
            # Such faults come and go, so it is a cure only if the fault is back without it.
            if sum(faults_with(())) >= least:
                return ChangeSession(role, tuple(fewest))
    return None


def _faults(comparator: Comparator, judgement: Judgement, remedy: Remedy) -> Iterator[bool]:
    """Yield, run after run with the remedy, whether the trial still fails."""
    role, right = remedy.side, judgement.outcomes[opposite(remedy.side)]
    remedied = replace(comparator, sides={**comparator.sides, role: remedy.apply(comparator.model_side(role))})
    outcome = remedied.run(judgement.trial, [role])[role]
    while True:
        outcomes = {role: outcome, opposite(role): right}
        yield bool(outcome.failure) or not judgement.matches(*(outcomes[each].values for each in ROLES))
        outcome = remedied.run_again(judgement.trial, {role: outcome})[role]


def fewest_settings(
    comparator: Comparator, judgement: Judgement, role: Role, *, all_cure: bool = False
) -> RaisePrecision | None:
    """Return the first few of a side's precision settings that cure the fault. `all_cure` spares the last try."""
    settings = tuple(comparator.model_side(role).spec.precision_settings())
    remedies = (RaisePrecision(role, settings[: count + 1]) for count in range(len(settings)))
    cured = (
        each for each in remedies if (all_cure and each.settings == settings) or cures(comparator, judgement, each)
    )
    return next(cured, None)
