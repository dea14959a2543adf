"""Say whether each difference matters: whether it reaches an output, and whether it is only a cost."""

from collections.abc import Sequence
from dataclasses import replace

from ...comparison.alignment import Region
from ...comparison.comparator import Comparator
from ...comparison.judge import Judgement, beyond, compare_values, failures_in
from ...comparison.rounding import plain_allowances
from ...diagnosis.causes import AnotherOrder, Float16Overflow, LossySetting, LowerPrecision, UndefinedValue
from ...diagnosis.diagnosis import Diagnosis
from ...graph.dataflow import descendants, outputs_of
from ...progress import Progress
from ...store.results import ROLES

_MOST_FOLLOWED = 24  # Later findings reach every output that lies behind them and differs.


def weigh(
    diagnoses: Sequence[Diagnosis], comparator: Comparator, whole: Judgement, acceptable: float, progress: Progress
) -> list[Diagnosis]:
    """`whole` is the untouched model as the user runs it, and a lower precision may cost an `acceptable` error."""
    weighed = []
    for done, each in enumerate(diagnoses):
        progress("Following each finding to the outputs", done, len(diagnoses))
        reaches = _reaches_outputs(comparator, whole, each, done < _MOST_FOLLOWED)
        is_harmless = isinstance(each.cause, AnotherOrder) or (isinstance(each.cause, UndefinedValue) and not reaches)
        weighed.append(replace(each, reaches_outputs=reaches, is_harmless=is_harmless))
    # Beside a fault that reaches the outputs, their error says nothing about a narrower float.
    is_spoilt = any(each.reaches_outputs and not _is_cost(each) for each in weighed)
    error = max(whole.errors.values(), default=0.0)

    def costs_little(each: Diagnosis) -> bool:
        if isinstance(each.cause, Float16Overflow) and whole.failures:
            return False
        if isinstance(each.cause, LossySetting):
            return min(each.cause.error, error) <= acceptable
        return (is_spoilt and isinstance(each.cause, LowerPrecision)) or error <= acceptable

    return [replace(each, is_harmless=True) if _is_cost(each) and costs_little(each) else each for each in weighed]


def _is_cost(diagnosis: Diagnosis) -> bool:
    return isinstance(diagnosis.cause, (LossySetting, LowerPrecision, Float16Overflow))


def _reaches_outputs(comparator: Comparator, whole: Judgement, diagnosis: Diagnosis, may_run: bool) -> bool:
    """Where that cannot be told, the answer is yes."""
    judgement = diagnosis.judgement
    if whole.failures or judgement.region == whole.region:
        return True
    made = outputs_of([*diagnosis.blocks, *judgement.region.blocks])
    later = descendants(comparator.alignment.steady, made)
    behind = [name for name in whole.differences if name in {*made, *outputs_of(later)}]
    # A race may have spared the untouched runs.
    differing = [
        name for name in behind if diagnosis.kind == "nondeterministic" or whole.differences[name].kind != "identical"
    ]
    if not differing or judgement.failures or diagnosis.repeats or not may_run:
        return bool(differing)
    return any(name in differing for name in beyond(judgement.differences)) or _moves(comparator, judgement, differing)


def _moves(comparator: Comparator, judgement: Judgement, outputs: Sequence[str]) -> bool:
    """Run what follows the region on one backend, fed each side's values. No other fault then plays a part."""
    rest = [block for block in comparator.alignment.steady if block not in judgement.region.blocks]
    later = descendants(rest, judgement.region.outputs)
    region = Region.of(later, (name for name in outputs_of(later) if name in outputs))
    if not region.outputs:
        return False
    if not comparator.reference.can_feed(region):
        return True
    trials = {role: comparator.reference.trial(region, "screening", judgement.outcomes[role].values) for role in ROLES}
    runs = {role: comparator.sides["baseline"].run(trial) for role, trial in trials.items()}
    if failures_in(runs):
        return True
    first, second = (runs[role].values for role in ROLES)
    return bool(beyond(compare_values(first, second, plain_allowances(comparator, region))))
