"""Decide whether one cut fails, and in what way."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..backends.outcome import Failure, Outcome
from ..model.cut import Cut
from ..runs.results import SIDES, Difference, Kind, Side
from ..runs.tensors import Values, holds
from .bench import Bench, Trial
from .difference import IDENTICAL, Allowance, measure, severity
from .noise import plain_allowances, widening_allowances
from .parallel import at_once

Outcomes = dict[Side, Outcome]

_RUNS_OF_A_NODE, _RUNS_OF_A_GROUP = 3, 2


@dataclass(frozen=True)
class Symptom:
    kind: Kind
    sides: tuple[Side, ...] = ()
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
    def cut(self) -> Cut:
        return self.trial.cut

    @property
    def failures(self) -> dict[Side, Failure]:
        return {side: outcome.failure for side, outcome in self.outcomes.items() if outcome.failure}

    @property
    def worst(self) -> str | None:
        """The output that differs most."""
        return max(self.differences, key=lambda name: severity(self.differences[name]), default=None)

    def matches(self, first: Values, second: Values) -> bool:
        """Whether two other results of this cut are within its rounding of each other."""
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


def judge(
    bench: Bench,
    trial: Trial,
    *,
    attempts: int = 1,
    done: Sequence[Outcomes] = (),
    any_dtype: bool = False,
    measure_noise: bool = True,
) -> Judgement:
    """Run the trial on both sides, up to `attempts` times while it passes, and tell rounding from a fault.

    `done` has runs that were made earlier. Without `measure_noise`, amplified rounding may pass for a fault.
    """
    plain = plain_allowances(bench, trial.cut)
    allowances = {name: replace(allowance, any_dtype=any_dtype) for name, allowance in plain.items()}
    runs = list(done) or [bench.run_on(trial)]
    for attempt in range(max(attempts, len(runs))):
        if attempt == len(runs):
            runs.append(run_again(bench, trial, runs[-1]))
        outcomes = runs[attempt]
        if failed := next((run for run in runs if any(outcome.failure for outcome in run.values())), None):
            return _failed(Judgement(trial, failed, allowances=allowances))
        if attempt and all(outcomes[side].values == runs[attempt - 1][side].values for side in SIDES):
            continue
        differences = compare_values(outcomes["baseline"].values, outcomes["candidate"].values, allowances)
        judgement = Judgement(trial, outcomes, None, differences, allowances)
        if beyond(differences):
            return _weigh_against_noise(bench, judgement, runs) if measure_noise else _differing(judgement)
    return judgement


def run_again(bench: Bench, trial: Trial, last: Outcomes) -> Outcomes:
    return at_once(lambda side: bench.run(trial, side, known=last[side].values), SIDES)


def is_repeated(judgement: Judgement, again: Outcomes) -> bool:
    """Whether other runs gave the same bits, so that the judgement stands."""
    return not judgement.failures and all(holds(again[side].values, judgement.outcomes[side].values) for side in SIDES)


def _failed(judgement: Judgement) -> Judgement:
    if len(judgement.failures) == 2:
        return judgement
    ((side, failure),) = judgement.failures.items()
    if failure.kind == "declined" or (failure.kind == "missing" and len(judgement.cut.nodes) == 1):
        return judgement
    return replace(judgement, symptom=Symptom("error" if failure.kind == "missing" else failure.kind, (side,), failure))


def _weigh_against_noise(bench: Bench, judgement: Judgement, runs: list[Outcomes]) -> Judgement:
    trial, outcomes = judgement.trial, judgement.outcomes
    needed = _RUNS_OF_A_NODE if len(trial.cut.nodes) == 1 else _RUNS_OF_A_GROUP
    runs = [*runs, *(run_again(bench, trial, outcomes) for _ in range(len(runs), needed))]

    def varies(side: Side) -> bool:
        return any(run[side].failure or not judgement.matches(outcomes[side].values, run[side].values) for run in runs)

    # A side that varies by itself would pass its own fault off as noise. A lone node's noise is measured on both
    # sides, as an algorithm such as Winograd's rounds more; a group's only on one, as it takes the largest movement.
    steady = [side for side in SIDES if not varies(side)]
    noise_sides = steady if len(trial.cut.nodes) == 1 else (steady or list(SIDES))[:1]
    if _has_wrong_shape(judgement):
        noise_sides = noise_sides[:1]
    suspects = {name: judgement.allowances[name] for name in beyond(judgement.differences)}
    if _dtypes_differ(outcomes, suspects):
        noise_sides = []
    measured = {side: outcomes[side] for side in noise_sides}
    for widened in widening_allowances(bench, trial, measured, suspects) if measured else ():
        differences = compare_values(outcomes["baseline"].values, outcomes["candidate"].values, widened)
        judgement = replace(
            judgement, differences=judgement.differences | differences, allowances=judgement.allowances | widened
        )
        if not beyond(differences):
            return judgement
    if unsteady := tuple(side for side in SIDES if varies(side)):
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
