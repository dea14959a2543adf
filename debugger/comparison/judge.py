"""Decide whether one region fails, and in what way."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..runtimes.outcome import Failure
from ..store.results import ROLES, Kind, Role
from ..tensors.allowance import Allowance, measure, severity
from ..tensors.difference import IDENTICAL, Difference
from ..tensors.workspace import Values, holds
from .alignment import Region
from .comparator import Comparator, Outcomes
from .noise import widening_allowances
from .rounding import plain_allowances
from .trial import Trial

_RUNS_OF_A_NODE, _RUNS_OF_A_GROUP = 3, 2


@dataclass(frozen=True)
class Symptom:
    kind: Kind
    sides: tuple[Role, ...] = ()
    """The side that failed, or those that vary from run to run."""
    failure: Failure | None = None

    def resembles(self, other: "Symptom | None") -> bool:
        """Whether the other fails in the same way. Wrong values may turn into a wrong shape further on."""
        if other is None:
            return False
        if self.failure is None or other.failure is None:
            return self.failure is other.failure
        if (self.kind, self.sides) != (other.kind, other.sides):
            return False
        ours, theirs = (re.findall(r"[A-Za-z]{2,}", each.message) for each in (self.failure, other.failure))
        return self.kind != "error" or difflib.SequenceMatcher(None, ours, theirs, autojunk=False).ratio() > 0.5


@dataclass(frozen=True)
class Judgement:
    trial: Trial
    outcomes: Outcomes
    symptom: Symptom | None = None
    differences: dict[str, Difference] = field(default_factory=dict)
    allowances: dict[str, Allowance] = field(default_factory=dict)

    @property
    def region(self) -> Region:
        return self.trial.region

    @property
    def failures(self) -> dict[Role, Failure]:
        return failures_in(self.outcomes)

    @property
    def worst(self) -> str | None:
        """The output that differs most."""
        return max(self.differences, key=lambda name: severity(self.differences[name]), default=None)

    def matches(self, first: Values, second: Values) -> bool:
        """Whether two other results of this region are within its rounding of each other."""
        return not beyond(compare_values(first, second, self.allowances))


def compare_values(first: Values, second: Values, allowances: Mapping[str, Allowance]) -> dict[str, Difference]:
    return {
        name: IDENTICAL
        if first[name].is_known_to_equal(second[name])
        else measure(first[name].load(), second[name].load(), allowance)
        for name, allowance in allowances.items()
    }


def beyond(differences: Mapping[str, Difference]) -> list[str]:
    return [name for name, difference in differences.items() if difference.beyond_rounding]


def failures_in(outcomes: Outcomes) -> dict[Role, Failure]:
    return {role: outcome.failure for role, outcome in outcomes.items() if outcome.failure}


def judge(
    comparator: Comparator,
    trial: Trial,
    *,
    attempts: int = 1,
    done: Sequence[Outcomes] = (),
    measure_noise: bool = True,
) -> Judgement:
    """Run the trial on both sides, up to `attempts` times while it passes, and tell rounding from a fault.

    `done` has runs that were made earlier. Without `measure_noise`, amplified rounding may pass for a fault.
    """
    allowances = plain_allowances(comparator, trial.region)
    runs = list(done) or [comparator.run(trial)]
    for attempt in range(max(attempts, len(runs))):
        if attempt == len(runs):
            runs.append(comparator.run_again(trial, runs[-1]))
        outcomes = runs[attempt]
        if failed := next(filter(failures_in, runs), None):
            return _failed(Judgement(trial, failed, allowances=allowances))
        if attempt and all(outcomes[role].values == runs[attempt - 1][role].values for role in ROLES):
            continue
        differences = compare_values(outcomes["baseline"].values, outcomes["candidate"].values, allowances)
        judgement = Judgement(trial, outcomes, None, differences, allowances)
        if beyond(differences):
            return _weigh_against_noise(comparator, judgement, runs) if measure_noise else _differing(judgement)
    return judgement


def is_repeated(judgement: Judgement, again: Outcomes) -> bool:
    """Whether other runs gave the same bits, so that the judgement stands."""
    return not judgement.failures and all(holds(again[role].values, judgement.outcomes[role].values) for role in ROLES)


def _failed(judgement: Judgement) -> Judgement:
    """A failure is a symptom only if the other side runs the region, and the failing one claims to support it."""
    if len(judgement.failures) == 2:
        return judgement
    ((role, failure),) = judgement.failures.items()
    if failure.kind == "declined" or (failure.kind == "missing" and not judgement.region.is_group):
        return judgement
    return replace(judgement, symptom=Symptom("error" if failure.kind == "missing" else failure.kind, (role,), failure))


def _weigh_against_noise(comparator: Comparator, judgement: Judgement, runs: list[Outcomes]) -> Judgement:
    trial, outcomes, is_group = judgement.trial, judgement.outcomes, judgement.region.is_group
    needed = _RUNS_OF_A_GROUP if is_group else _RUNS_OF_A_NODE
    runs = [*runs, *(comparator.run_again(trial, outcomes) for _ in range(len(runs), needed))]

    def varies(role: Role) -> bool:
        return any(run[role].failure or not judgement.matches(outcomes[role].values, run[role].values) for run in runs)

    # A side that varies by itself would pass its own fault off as noise. A lone node's noise is measured on both
    # sides, as an algorithm such as Winograd's rounds more; a group's only on one, as it takes the largest movement.
    computing = [role for role in ROLES if comparator.sides[role].computes]
    steady = [role for role in computing if not varies(role)]
    nudged = (steady or computing[1:])[:1] if is_group else steady
    if _has_wrong_shape(judgement):
        nudged = nudged[:1]
    suspects = {name: judgement.allowances[name] for name in beyond(judgement.differences)}
    if _dtypes_differ(outcomes, suspects):
        nudged = []
    measured = {role: outcomes[role] for role in nudged}
    for widened in widening_allowances(comparator, trial, measured, suspects) if measured else ():
        differences = compare_values(outcomes["baseline"].values, outcomes["candidate"].values, widened)
        judgement = replace(
            judgement, differences=judgement.differences | differences, allowances=judgement.allowances | widened
        )
        if not beyond(differences):
            return judgement
    if unsteady := tuple(role for role in ROLES if varies(role)):
        return replace(judgement, symptom=Symptom("nondeterministic", unsteady))
    return _differing(judgement)


def _differing(judgement: Judgement) -> Judgement:
    return replace(judgement, symptom=Symptom("shape" if _has_wrong_shape(judgement) else "values"))


def _has_wrong_shape(judgement: Judgement) -> bool:
    return any(difference.kind == "shape" for difference in judgement.differences.values())


def _dtypes_differ(outcomes: Outcomes, allowances: Mapping[str, Allowance]) -> bool:
    """No noise explains another dtype."""
    baseline, candidate = outcomes["baseline"].values, outcomes["candidate"].values
    return any(
        baseline[name].dtype != candidate[name].dtype and not allowance.any_dtype
        for name, allowance in allowances.items()
    )
