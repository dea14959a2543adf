"""Say whether each difference matters: whether it reaches an output, and whether it is only a cost."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ...comparison.alignment import Region
from ...comparison.comparator import Comparator
from ...comparison.judge import Judgement, beyond, compare_values, judge
from ...comparison.rounding import plain_allowances
from ...diagnosis.causes import (
    AnotherOrder,
    ChangedRegion,
    Float16Overflow,
    LossyCopy,
    LossySetting,
    LowerPrecision,
    UndefinedValue,
)
from ...diagnosis.diagnosis import Diagnosis
from ...diagnosis.explain import explain_whole_model
from ...graph.dataflow import descendants, outputs_of
from ...progress import Progress
from ...store.results import ROLES, Role
from ...tensors.elements import error_between
from ...tensors.workspace import Values

_MOST_FOLLOWED = 24  # Later findings reach every output that lies behind them and differs.
_GROSS = 0.05
COSTS = (LossyCopy, LossySetting, LowerPrecision, Float16Overflow)


def weigh(
    diagnoses: Sequence[Diagnosis], comparator: Comparator, whole: Judgement, acceptable: float, progress: Progress
) -> list[Diagnosis]:
    """`whole` is the untouched model as the user runs it, and a lower precision may cost an `acceptable` error."""
    followed = []
    for done, each in enumerate(diagnoses):
        progress("Following each finding to the outputs", done, len(diagnoses))
        followed.append(replace(each, reaches_outputs=_reaches_outputs(comparator, whole, each, done < _MOST_FOLLOWED)))
    # Faults that do nothing alone may do something together, as the two factors of a product do.
    idle = [each for each in followed if not each.reaches_outputs and _differing_behind(comparator, whole, each)]
    if len(idle) > 1 and _moves(comparator, [each.judgement for each in idle], whole.differences):
        followed = [
            replace(each, reaches_outputs=True) if any(each is one for one in idle) else each for each in followed
        ]

    # The error of an output that a fault reaches says nothing about a narrower float.
    faults = (each for each in followed if each.reaches_outputs and not isinstance(each.cause, COSTS))
    spoilt = {name for each in faults for name in _differing_behind(comparator, whole, each)}

    def is_harmless(each: Diagnosis) -> bool:
        errors = {name: whole.errors[name] for name in _differing_behind(comparator, whole, each)}
        match each.cause:
            case LossySetting(error=error):
                return min(error, max(errors.values(), default=0)) <= acceptable
            case LowerPrecision():
                return all(error <= acceptable or name in spoilt for name, error in errors.items())
            case Float16Overflow():
                return not whole.failures and all(error <= acceptable for error in errors.values())
            case ChangedRegion():  # Such as a shift before a Softmax, which a converter is free to drop.
                return not each.reaches_outputs and max(each.judgement.errors.values()) > _GROSS
            case UndefinedValue():
                return not each.reaches_outputs
        return isinstance(each.cause, AnotherOrder)

    weighed = [replace(each, is_harmless=is_harmless(each)) for each in followed]
    return weighed + _unexplained(comparator, whole, weighed, acceptable)


def _unexplained(
    comparator: Comparator, whole: Judgement, diagnoses: Sequence[Diagnosis], acceptable: float
) -> list[Diagnosis]:
    """A result that the specification leaves open is no excuse for an output that it does not explain."""
    is_open = (each.is_harmless and isinstance(each.cause, (AnotherOrder, UndefinedValue)) for each in diagnoses)
    if not (diagnoses and all(is_open)) or whole.failures:
        return []
    whole = judge(comparator, whole.trial, done=[whole.outcomes])
    # What the baseline makes of the candidate's order.
    reordered = [each.judgement for each in diagnoses if isinstance(each.cause, AnotherOrder)]
    replayed, theirs = _run_behind(comparator, reordered, "candidate") or {}, whole.outcomes["candidate"].values
    unexplained = {
        name: whole.differences[name]
        for name in beyond(whole.differences)
        if name not in replayed or error_between(replayed[name].load(), theirs[name].load()) > acceptable
    }
    if not unexplained:
        return []
    return [replace(explain_whole_model(comparator, replace(whole, differences=unexplained)), reaches_outputs=True)]


def _reaches_outputs(comparator: Comparator, whole: Judgement, diagnosis: Diagnosis, may_run: bool) -> bool:
    """Where that cannot be told, the answer is yes."""
    judgement = diagnosis.judgement
    # A fault of a later run was seen at the outputs of that run, which `whole` is not.
    if whole.failures or judgement.region == whole.region or judgement.trial.earlier:
        return True
    differing = _differing_behind(comparator, whole, diagnosis)
    if not differing or judgement.failures or diagnosis.repeats or not may_run:
        return bool(differing)
    return _moves(comparator, [judgement], differing)


def _differing_behind(comparator: Comparator, whole: Judgement, diagnosis: Diagnosis) -> list[str]:
    """Return the model's outputs that depend on the finding's blocks, and differ. A race may have spared them."""
    made = outputs_of([*diagnosis.blocks, *diagnosis.judgement.region.blocks])
    behind = {*made, *outputs_of(descendants(comparator.alignment.steady, made))}
    is_race = diagnosis.kind == "nondeterministic"
    return [
        name for name, each in whole.differences.items() if name in behind and (is_race or each.kind != "identical")
    ]


def _moves(comparator: Comparator, judgements: Sequence[Judgement], outputs: Collection[str]) -> bool:
    """Whether the outputs depend on which side's values these regions give. No other fault plays a part in that."""
    first, second = (_run_behind(comparator, judgements, role) for role in ROLES)
    if first is None or second is None:
        return True
    whole = Region.of(comparator.alignment.steady, (name for name in outputs if name in first))
    # An output of a region itself differs by that region's own measure.
    is_direct = any(name in outputs for each in judgements for name in beyond(each.differences))
    return is_direct or bool(beyond(compare_values(first, second, plain_allowances(comparator, whole))))


def _run_behind(comparator: Comparator, judgements: Sequence[Judgement], role: Role) -> Values | None:
    """Return one side's values of these regions, and the outputs that the baseline makes of them. None if it fails."""
    given = {name: stored for each in judgements for name, stored in each.outcomes[role].values.items()}
    inside = {block for each in judgements for block in each.region.blocks}
    later = descendants((block for block in comparator.alignment.steady if block not in inside), given)
    region = comparator.alignment.exposing_outputs(later)
    if not region.outputs:
        return given
    if not comparator.reference.can_feed(region):
        return None
    outcome = comparator.sides["baseline"].run(comparator.reference.trial(region, "screening", given))
    return None if outcome.failure else {**given, **outcome.values}
