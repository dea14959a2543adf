"""Changes to a side that make a finding go away, and the one check that they do."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import ClassVar, TypeVar

from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement, failures_in
from ..comparison.minimise import shortest_span, without_spares
from ..comparison.side import ModelSide
from ..runtimes.spec import Setting
from ..store.results import ROLES, Role, opposite

T = TypeVar("T")

# These prepare the graph for others. Removing one often cures a fault that is not its own.
_GROUNDWORK = ("ConstantFolding", "ConstantSharing", "CommonSubexpressionElimination")
# A race that a setting does not touch loses none of so many runs, and then so many of as many more, once in 500 times.
_RUNS_OF_A_RACE, _LEAST_LOST_RACES = 16, 6
_RUNS = 2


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


def fewest_optimizers(
    comparator: Comparator, judgement: Judgement, roles: Sequence[Role], also: Judgement | None = None
) -> Remedy | None:
    """Return the fewest optimizer passes whose removal from one of these sides cures the fault, and `also` that."""
    is_race = _is_race(judgement)

    def is_cured_by(remedy: Remedy) -> bool:
        is_cured = (
            not _times_wrong(comparator, judgement, remedy, most=1) if is_race else cures(comparator, judgement, remedy)
        )
        return is_cured and (also is None or cures(comparator, also, remedy))

    for role in _curable(judgement, roles):
        passes = sorted(comparator.model_side(role).traits.optimizers, key=lambda name: name in _GROUNDWORK)
        remedy = _fewest(passes, functools.partial(DisableOptimizers, role), is_cured_by)
        if remedy and (not is_race or _comes_back(comparator, judgement, role)):
            return remedy
    return None


def fewest_session_settings(comparator: Comparator, judgement: Judgement, roles: Sequence[Role]) -> Remedy | None:
    """Return the fewest settings of a session, such as one thread, that cure the fault on one of these sides."""

    def is_cured_by(remedy: Remedy) -> bool:
        return not _times_wrong(comparator, judgement, remedy, most=1)

    for role in _curable(judgement, roles):
        settings = [Setting(key, value) for key, value in comparator.model_side(role).traits.cures]
        remedy = _fewest(settings, functools.partial(ChangeSession, role), is_cured_by)
        if remedy and _comes_back(comparator, judgement, role):
            return remedy
    return None


def _is_race(judgement: Judgement) -> bool:
    return judgement.symptom is not None and judgement.symptom.kind == "nondeterministic"


def _curable(judgement: Judgement, roles: Sequence[Role]) -> list[Role]:
    """A cure is held against the other side, which must run and be steady. Trying one on a hang would take too long."""
    symptom = judgement.symptom
    assert symptom is not None
    return [] if symptom.kind == "hang" else [role for role in roles if opposite(role) not in symptom.sides]


def _fewest(
    items: Sequence[T], remedy_of: Callable[[tuple[T, ...]], Remedy], is_cured_by: Callable[[Remedy], bool]
) -> Remedy | None:
    def suffice(some: Sequence[T]) -> bool:
        return is_cured_by(remedy_of(tuple(some)))

    if not (items and suffice(items)):
        return None
    return remedy_of(tuple(without_spares(shortest_span(items, suffice), suffice)))


def _comes_back(comparator: Comparator, judgement: Judgement, role: Role) -> bool:
    """Some faults come and go, so a change is a cure only if the fault is back without it."""
    least = _LEAST_LOST_RACES if _is_race(judgement) else _RUNS
    return _times_wrong(comparator, judgement, ChangeSession(role, ()), least) == least


def _times_wrong(comparator: Comparator, judgement: Judgement, remedy: Remedy, most: int) -> int:
    """Count, up to `most`, in how many of its runs with the remedy the trial still fails."""
    comparator, runs = (comparator.patient(), _RUNS_OF_A_RACE) if _is_race(judgement) else (comparator, _RUNS)
    return len(list(islice(filter(None, islice(_faults(comparator, judgement, remedy), runs)), most)))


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
