"""Changes to a side that make a finding go away, and the one check that they do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement, failures_in
from ..comparison.minimise import shortest_span, without_spares
from ..comparison.side import ModelSide
from ..runtimes.spec import Setting
from ..store.results import Role, opposite

# These prepare the graph for others. Removing one often cures a fault that is not its own.
_GROUNDWORK = ("ConstantFolding", "ConstantSharing", "CommonSubexpressionElimination")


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


def cures(comparator: Comparator, judgement: Judgement, *remedies: Remedy) -> bool:
    """Whether the failing trial passes with these remedies: it now runs, or its sides are now within rounding."""
    changed = {remedy.side: remedy.apply(comparator.model_side(remedy.side)) for remedy in remedies}
    remedied = replace(comparator, sides={**comparator.sides, **changed})
    outcomes = {**judgement.outcomes, **remedied.run(judgement.trial, list(changed))}
    if failures_in(outcomes):
        return False
    return bool(judgement.failures) or judgement.matches(outcomes["baseline"].values, outcomes["candidate"].values)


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
