"""Changes to a side that make a finding go away, and the one check that they do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import islice
from typing import Any, ClassVar, Self, TypeVar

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

    @property
    def items(self) -> tuple[Any, ...]:
        """Its passes or its settings: each kind has one such field after `side`."""
        return tuple(getattr(self, fields(self)[1].name))

    def with_items(self, items: Iterable[Any]) -> Self:
        changed: dict[str, Any] = {fields(self)[1].name: tuple(dict.fromkeys(items))}
        return replace(self, **changed)

    def parts(self) -> list[Self]:
        return [self.with_items([item]) for item in self.items]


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


def combined(remedies: Iterable[Remedy]) -> tuple[Remedy, ...]:
    """Return the same changes as one remedy of each kind for each side."""
    merged: dict[tuple[Role, str], Remedy] = {}
    for each in remedies:
        first = merged.get((each.side, each.id), each)
        merged[each.side, each.id] = first.with_items([*first.items, *each.items])
    return tuple(merged.values())


def remedied(comparator: Comparator, remedies: Iterable[Remedy]) -> Comparator:
    for each in combined(remedies):
        side = each.apply(comparator.model_side(each.side))
        comparator = replace(comparator, sides={**comparator.sides, each.side: side})
    return comparator


def single_changes(role: Role, side: ModelSide) -> list[Remedy]:
    """Return each pass that the side can turn off, and each setting of its sessions, the likelier cures first."""
    return [*_passes_of(role, side), *_session_settings_of(role, side)]


def _passes_of(role: Role, side: ModelSide) -> Sequence[Remedy]:
    return DisableOptimizers(role, tuple(sorted(side.traits.optimizers, key=_GROUNDWORK.__contains__))).parts()


def _session_settings_of(role: Role, side: ModelSide) -> Sequence[Remedy]:
    return ChangeSession(role, tuple(Setting(key, value) for key, value in side.traits.cures)).parts()


def cures(comparator: Comparator, judgement: Judgement, *remedies: Remedy) -> bool:
    """Whether the failing trial passes with these remedies: it now runs, or its sides are now within rounding."""
    changed = [role for role in ROLES if any(each.side == role for each in remedies)]
    outcomes = {**judgement.outcomes, **remedied(comparator, remedies).run(judgement.trial, changed)}
    if failures_in(outcomes):
        return False
    return bool(judgement.failures) or judgement.matches(outcomes["baseline"].values, outcomes["candidate"].values)


def remedy_for(comparator: Comparator, judgement: Judgement, roles: Sequence[Role]) -> Remedy | None:
    """Return the narrowest change to one of these sides that is seen to cure the fault."""
    return fewest_optimizers(comparator, judgement, roles) or fewest_session_settings(comparator, judgement, roles)


def fewest_optimizers(comparator: Comparator, judgement: Judgement, roles: Sequence[Role]) -> Remedy | None:
    """Return the fewest optimizer passes whose removal from one of these sides cures the fault."""
    is_race = _is_race(judgement)

    def suffice(some: Sequence[Remedy]) -> bool:
        return _never_fails(comparator, judgement, some) if is_race else cures(comparator, judgement, *some)

    for role in _curable(judgement, roles):
        needed = fewest(_passes_of(role, comparator.model_side(role)), suffice)
        if needed and (not is_race or _comes_back(comparator, judgement, role)):
            return combined(needed)[0]
    return None


def fewest_session_settings(comparator: Comparator, judgement: Judgement, roles: Sequence[Role]) -> Remedy | None:
    """Return the fewest settings of a session, such as one thread, that cure the fault on one of these sides."""
    for role in _curable(judgement, roles):
        settings = _session_settings_of(role, comparator.model_side(role))
        needed = fewest(settings, lambda some: _never_fails(comparator, judgement, some))
        if needed and _comes_back(comparator, judgement, role):
            return combined(needed)[0]
    return None


def ends_the_race(comparator: Comparator, judgement: Judgement, remedies: Sequence[Remedy]) -> bool:
    """Whether no run of many goes wrong with the remedies, and several do without them."""
    return _never_fails(comparator, judgement, remedies) and _comes_back(comparator, judgement, remedies[0].side)


def _is_race(judgement: Judgement) -> bool:
    return judgement.symptom is not None and judgement.symptom.kind == "nondeterministic"


def _curable(judgement: Judgement, roles: Sequence[Role]) -> list[Role]:
    """A cure is held against the other side, which must run and be steady. Trying one on a hang would take too long."""
    symptom = judgement.symptom
    assert symptom is not None
    return [] if symptom.kind == "hang" else [role for role in roles if opposite(role) not in symptom.sides]


def fewest(items: Sequence[T], suffice: Callable[[Sequence[T]], bool]) -> Sequence[T]:
    """Return a few of the items that suffice, or none if all of them together do not."""
    return without_spares(shortest_span(items, suffice), suffice) if items and suffice(items) else ()


def _never_fails(comparator: Comparator, judgement: Judgement, remedies: Sequence[Remedy]) -> bool:
    return not _times_wrong(remedied(comparator, remedies), judgement, remedies[0].side, most=1)


def _comes_back(comparator: Comparator, judgement: Judgement, role: Role) -> bool:
    """Some faults come and go, so a change is a cure only if the fault is back without it."""
    least = _LEAST_LOST_RACES if _is_race(judgement) else _RUNS
    return _times_wrong(comparator, judgement, role, least) == least


def _times_wrong(comparator: Comparator, judgement: Judgement, role: Role, most: int) -> int:
    """Count, up to `most`, in how many of that side's runs the trial fails."""
    comparator, runs = (comparator.patient(), _RUNS_OF_A_RACE) if _is_race(judgement) else (comparator, _RUNS)
    return len(list(islice(filter(None, islice(_faults(comparator, judgement, role), runs)), most)))


def _faults(comparator: Comparator, judgement: Judgement, role: Role) -> Iterator[bool]:
    """Yield, run after run of that side, whether the trial fails."""
    right = judgement.outcomes[opposite(role)]
    outcome = comparator.run(judgement.trial, [role])[role]
    while True:
        outcomes = {role: outcome, opposite(role): right}
        yield bool(outcome.failure) or not judgement.matches(*(outcomes[each].values for each in ROLES))
        outcome = comparator.run_again(judgement.trial, {role: outcome})[role]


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
