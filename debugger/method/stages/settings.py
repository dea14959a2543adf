"""What the user's own settings do, where they trade precision for speed: the faults that need them, and their cost."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...comparison.judge import failures_in, is_repeated, judge
from ...comparison.side import ModelSide, Side
from ...diagnosis.causes import LossySetting, LowerPrecision
from ...diagnosis.diagnosis import Diagnosis
from ...diagnosis.expectation import Expectation
from ...diagnosis.precision import ROUNDS_AS
from ...diagnosis.remedies import RaisePrecision, fewest_settings
from ...progress import Progress
from ...store.results import ROLES, Role
from ...tensors.dtypes import coarsest
from ..investigation import Examination
from .diagnose import diagnose
from .untouched import Untouched, excusing_the_draw, run_twice

_COSTLIEST = 10
_VISIBLE_UNITS = 0.01  # Of the narrower float. A node that kept its precision differs by far less.


def run_as_given(precise: Examination, sides: Mapping[Role, ModelSide], progress: Progress) -> Untouched | None:
    """Run the untouched model on the user's own `sides`. Return None if their settings change no bit."""
    comparator, untouched = precise.comparator, precise.untouched
    lossy = {role: replace(comparator.model_side(role), spec=sides[role].spec) for role in ROLES}
    lossy = {role: side for role, side in lossy.items() if side.spec.precision_settings()}
    if not lossy or precise.whole.failures:
        return None
    progress("Running the untouched model with its own settings", 0, 0)
    for role in lossy:  # A GPU may have no room for a second copy of the model.
        comparator.model_side(role).backend.restart()
    given = replace(comparator, sides={**comparator.sides, **lossy})
    runs = run_twice(given, untouched.trial, list(lossy))
    # The model has just run in time, so one timeout may only mean that the machine was busy.
    if any(failure.kind == "hang" for failure in failures_in(runs[-1]).values()):
        runs = run_twice(given, untouched.trial, list(lossy))
    runs = [{**before, **run} for before, run in zip(untouched.runs, runs, strict=False)]
    runs = excusing_the_draw(given, untouched.trial, runs)
    if not failures_in(runs[-1]) and all(is_repeated(precise.whole, run) for run in runs):
        return None
    traces = {role: replace(trace, side=given.model_side(role)) for role, trace in untouched.traces.items()}
    return Untouched(traces, untouched.trial, runs)


def chosen_precision(diagnoses: Sequence[Diagnosis]) -> np.dtype | None:
    """Return the narrowest float that a side was found to compute in, with no setting that asks for it."""
    return coarsest(ROUNDS_AS[each.cause.narrow_type] for each in diagnoses if isinstance(each.cause, LowerPrecision))


def diagnose_narrowed(
    precise: Examination, given: Examination, arbiter: Side, known: Sequence[Diagnosis], progress: Progress
) -> list[Diagnosis]:
    """Return the faults that show only at the lower precision. If there is none, return what the settings cost."""
    if not all(
        isinstance(each.cause, LowerPrecision) for each in known
    ):  # They explain an untouched model that differs.
        given = replace(given, groups=replace(given.groups, unlocated=None))
    faults = diagnose(given, arbiter, Expectation.of_nothing(given.comparator.alignment), progress)
    if faults:
        return [replace(each, remedies=(*each.remedies, *_cures(given, each))) for each in faults]
    if any(
        each.kind == "nondeterministic" or each.judgement.trial.earlier for each in known
    ):  # Its runs differ anyway.
        return []
    return [cost for role in reversed(ROLES) if (cost := _cost(precise, given, role))]


def _cures(given: Examination, fault: Diagnosis) -> list[RaisePrecision]:
    """The fault did not show without the settings, so all of them together are known to cure it."""
    settings = {role: tuple(given.comparator.model_side(role).spec.precision_settings()) for role in ROLES}
    fewest = (fewest_settings(given.comparator, fault.judgement, role) for role in reversed(ROLES))
    remedy = next(filter(None, fewest), None)
    return [remedy] if remedy else [RaisePrecision(role, each) for role, each in settings.items() if each]


def _cost(precise: Examination, given: Examination, role: Role) -> Diagnosis | None:
    """Hold the side against itself at full precision, so that a fault elsewhere in the model plays no part."""
    side = given.comparator.model_side(role)
    if given.whole.failures or not side.spec.precision_settings():
        return None
    itself = precise.comparator.between(precise.comparator.sides[role], side)
    outcomes = {"baseline": precise.whole.outcomes[role], "candidate": given.whole.outcomes[role]}
    change = judge(itself, given.whole.trial, done=[{each: outcomes[each] for each in ROLES}], measure_noise=False)
    lossy = [block for block, each in given.measurements.items() if each.units > _VISIBLE_UNITS]
    # Where nodes were seen to lose precision, the earlier run shows what all the settings together do.
    remedy = change.symptom and fewest_settings(itself, change, "candidate", all_cure=bool(lossy))
    if not remedy:
        return None
    output = max(change.errors, key=change.errors.__getitem__)
    costliest = sorted(lossy, key=lambda block: -given.measurements[block].units)[:_COSTLIEST]
    return replace(
        Diagnosis.of(replace(given.whole, symptom=change.symptom), given.comparator.reference, output),
        kind="precision",
        blocks=tuple(costliest),
        needs_context=False,
        input_shapes=(),
        shows_at=lossy[0] if lossy else None,
        wrong_side=role,
        suspect=role,
        cause=LossySetting(output, change.errors[output]),
        remedies=(replace(remedy, side=role),),
    )
