"""Decide whether one region fails, and in what way."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..graph import operators
from ..runtimes.outcome import Failure
from ..store.results import ROLES, Kind, Role
from ..tensors.allowance import Allowance, has_common_factor, measure, severity
from ..tensors.difference import IDENTICAL, Difference
from ..tensors.elements import error_between, loss_between
from ..tensors.workspace import Values, holds
from .alignment import Region
from .comparator import Comparator, Outcomes
from .flushing import draws_of_flushing
from .noise import Draw, draws, draws_of_the_tail, neutral_side, widened_by
from .quantisation import quantisation_allowances
from .rounding import plain_allowances
from .side import ModelSide
from .trial import Trial

_RUNS_OF_A_NODE, _RUNS_OF_A_GROUP = 3, 2
_FEW_DRAWS, _HOPELESS_SCORE = 8, 50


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

    @cached_property
    def errors(self) -> dict[str, float]:
        """Each output's error: the norm of its difference over the norm of the baseline's."""
        first, second = (self.outcomes[role].values for role in ROLES)
        return {
            name: 0.0 if each.kind == "identical" else error_between(first[name].load(), second[name].load())
            for name, each in self.differences.items()
        }

    @cached_property
    def losses(self) -> dict[str, float]:
        """What a narrower model is held to: each output's error, or for labels the share of them that differ."""
        first, second = (self.outcomes[role].values for role in ROLES)
        return {
            name: error and loss_between(first[name].load(), second[name].load()) for name, error in self.errors.items()
        }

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
            judgement = _weigh_against_noise(comparator, judgement, runs) if measure_noise else _differing(judgement)
            if judgement.symptom:
                break
            allowances = judgement.allowances
    return judgement


def within_noise(comparator: Comparator, judgement: Judgement) -> Judgement | None:
    """Return the judgement with its noise, if that explains its differences. It runs neither side, so blames none."""
    if _is_never_rounding(judgement):
        return None
    judgement = _with_quantisation(comparator, judgement)
    if beyond(judgement.differences):
        judgement = _with_noise(judgement, draws(comparator, judgement.trial, neutral_side(comparator)) or iter(()))
    return None if beyond(judgement.differences) else judgement


def is_repeated(judgement: Judgement, again: Outcomes) -> bool:
    """Whether other runs gave the same bits, so that the judgement stands."""
    return not judgement.failures and all(holds(again[role].values, judgement.outcomes[role].values) for role in ROLES)


def is_merely_missing(region: Region, role: Role, failure: Failure) -> bool:
    """A backend need not support every operator. But one that a converter brought in is the conversion's fault."""
    is_new = role == "candidate" and any(block.is_compound or block.is_lossy for block in region.blocks)
    return failure.kind == "missing" and not (region.is_group or is_new)


def _failed(judgement: Judgement) -> Judgement:
    """A failure is a symptom only if the other side runs the region, and the failing one claims to support it."""
    if len(judgement.failures) == 2:
        return judgement
    ((role, failure),) = judgement.failures.items()
    if failure.kind == "declined" or (is_merely_missing(judgement.region, role, failure)):
        return judgement
    return replace(judgement, symptom=Symptom("error" if failure.kind == "missing" else failure.kind, (role,), failure))


def _weigh_against_noise(comparator: Comparator, judgement: Judgement, runs: list[Outcomes]) -> Judgement:
    trial, outcomes, region = judgement.trial, judgement.outcomes, judgement.region
    # These runs come first, while the workers still hold the sessions that made the earlier ones.
    needed = _RUNS_OF_A_GROUP if region.is_group else _RUNS_OF_A_NODE
    runs = [*runs, *(comparator.run_again(trial, outcomes) for _ in range(len(runs), needed))]

    def varies(role: Role) -> bool:
        return any(run[role].failure or not judgement.matches(outcomes[role].values, run[role].values) for run in runs)

    if not _is_never_rounding(judgement):
        sides = {role: side for role, side in comparator.sides.items() if isinstance(side, ModelSide)}
        steady = [side for role, side in sides.items() if not (side.is_truth or varies(role))]
        if trial.earlier:  # Draws that shared a session would have the fault too, and excuse it.
            steady = [side.fresh() for side in steady]
        measurable = (draws(comparator, trial, side) for side in (neutral_side(comparator), *steady))
        judgement = _with_quantisation(comparator, judgement)
        if beyond(judgement.differences):
            judgement = _with_noise(judgement, draws_of_the_tail(comparator, trial, beyond(judgement.differences)))
        if beyond(judgement.differences):
            judgement = _with_noise(judgement, next(filter(None, measurable), iter(())))
        if beyond(judgement.differences):
            judgement = _with_noise(judgement, draws_of_flushing(comparator, trial), is_chance=False)
        # Winograd's and Fourier's convolutions round more than the sum that defines them.
        if [node.op_type for node in region.nodes] in (["Conv"], ["ConvTranspose"]):
            for side in reversed(steady):
                if beyond(judgement.differences):
                    judgement = _with_noise(judgement, draws(comparator, trial, side) or iter(()))
    if not beyond(judgement.differences):
        return judgement
    if unsteady := tuple(role for role in ROLES if varies(role)):
        return replace(judgement, symptom=Symptom("nondeterministic", unsteady))
    return _differing(judgement)


def _with_quantisation(comparator: Comparator, judgement: Judgement) -> Judgement:
    """Excuse the outputs whose error, taken as a whole, is no more than a quantised copy's steps account for."""
    if not any(block.is_quantised for block in judgement.region.blocks):
        return judgement
    failing = {name: judgement.allowances[name] for name in beyond(judgement.differences)}
    excusing = quantisation_allowances(comparator, judgement.trial, judgement.outcomes, failing)
    differences = compare_values(
        judgement.outcomes["baseline"].values, judgement.outcomes["candidate"].values, excusing
    )
    return replace(
        judgement, differences=judgement.differences | differences, allowances=judgement.allowances | excusing
    )


def _with_noise(judgement: Judgement, measured: Iterator[Draw], *, is_chance: bool = True) -> Judgement:
    """Widen the allowances by one draw after another, until they explain the differences or plainly never will."""
    baseline, candidate = (judgement.outcomes[role].values for role in ROLES)
    allowances = {name: judgement.allowances[name] for name in beyond(judgement.differences)}
    region = judgement.region
    may_jump = any(map(operators.jumps, region.nodes))
    in_steps = region.has_steps or any(operators.rounds_as_its_body(region.graphs[0], node) for node in region.nodes)
    for count, draw in enumerate(measured, start=1):
        allowances = widened_by(draw, allowances, region, is_chance=is_chance)
        # Noise is no excuse where all elements are off by one factor, unless one decision may have moved them all.
        scaled = [
            name
            for name, each in allowances.items()
            if not may_jump
            and has_common_factor(baseline[name].load(), candidate[name].load(), each, in_steps=in_steps)
        ]
        excusing = allowances | {name: replace(allowances[name], noise=0.0) for name in scaled}
        differences = compare_values(baseline, candidate, excusing)
        judgement = replace(
            judgement, differences=judgement.differences | differences, allowances=judgement.allowances | excusing
        )
        is_hopeless = max(each.score for each in differences.values()) > _HOPELESS_SCORE
        if not beyond(differences) or (count >= _FEW_DRAWS and is_hopeless and not may_jump):
            break
    return judgement


def _differing(judgement: Judgement) -> Judgement:
    return replace(judgement, symptom=Symptom("shape" if _has_wrong_shape(judgement) else "values"))


def _has_wrong_shape(judgement: Judgement) -> bool:
    return any(difference.kind == "shape" for difference in judgement.differences.values())


def _is_never_rounding(judgement: Judgement) -> bool:
    """No noise explains another dtype, another shape from a node that was fed the same, or one model's own draw."""
    if any(block.is_random_in_one for block in judgement.region.blocks):
        return True
    baseline, candidate = (judgement.outcomes[role].values for role in ROLES)
    if any(
        baseline[name].dtype != candidate[name].dtype and not each.any_dtype
        for name, each in judgement.allowances.items()
    ):
        return True
    return _has_wrong_shape(judgement) and sum(1 for node in judgement.region.nodes for _ in node.walk()) == 1
