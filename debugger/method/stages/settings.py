"""Report, once, what a setting that trades precision for speed does to the untouched model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...comparison.alignment import Alignment, Block, exposing_all
from ...comparison.comparator import Comparator
from ...comparison.disk_budget import DiskBudget
from ...comparison.judge import Judgement, beyond, compare_values, failures_in, is_repeated, judge
from ...comparison.rounding import plain_allowances
from ...comparison.side import ModelSide
from ...comparison.trace import Traces
from ...comparison.tracing import trace_in_windows
from ...diagnosis.causes import LossySetting
from ...diagnosis.diagnosis import Diagnosis
from ...diagnosis.explain import explain_whole_model
from ...diagnosis.remedies import fewest_settings
from ...progress import Progress
from ...runtimes.spec import Spec
from ...store.results import ROLES, Role
from .untouched import Untouched, run_twice


def judge_as_given(
    comparator: Comparator, specs: Mapping[Role, Spec], untouched: Untouched, whole: Judgement, progress: Progress
) -> Judgement:
    """Judge the untouched model on the user's own `specs`. If they change no bit, that is `whole` itself."""
    lossy = _lossy_sides(comparator, specs)
    if not lossy or whole.failures:
        return whole
    progress("Running the untouched model with its own settings", 0, 0)
    for role in lossy:  # A GPU may have no room for a second copy of the model.
        comparator.model_side(role).backend.restart()
    given = replace(comparator, sides={**comparator.sides, **lossy})
    runs = run_twice(given, untouched.trial, list(lossy))
    # The model has just run in time, so one timeout may only mean that the machine was busy.
    if any(failure.kind == "hang" for failure in failures_in(runs[-1]).values()):
        runs = run_twice(given, untouched.trial, list(lossy))
    runs = [{**precise, **run} for precise, run in zip(untouched.runs, runs, strict=False)]
    if not failures_in(runs[-1]) and all(is_repeated(whole, run) for run in runs):
        return whole
    return judge(given, untouched.trial, done=runs)


def blame_settings(
    comparator: Comparator,
    specs: Mapping[Role, Spec],
    untouched: Untouched,
    whole: Judgement,
    as_given: Judgement,
    faults: Sequence[Diagnosis],
) -> list[Diagnosis]:
    """Diagnose a model that fails as given, if a setting is why, or if the other `faults` cannot be."""
    if as_given is whole or not as_given.symptom:
        return []
    for role, side in reversed(_lossy_sides(comparator, specs).items()):
        # The side against itself at full precision, so that a fault elsewhere in the model plays no part.
        itself = comparator.between(comparator.sides[role], side)
        outcomes = {"baseline": whole.outcomes[role], "candidate": as_given.outcomes[role]}
        change = judge(itself, as_given.trial, done=[{each: outcomes[each] for each in ROLES}])
        if change.symptom is None or change.symptom.kind == "nondeterministic":
            continue
        if remedy := fewest_settings(itself, change, "candidate"):
            seen = replace(Diagnosis.of(as_given, comparator.reference), blocks=(), needs_context=False, shows_at=None)
            seen = replace(seen, wrong_side=role, suspect=role, remedies=(replace(remedy, side=role),))
            start = untouched.traces[role]
            return [_located(seen, {"baseline": start, "candidate": replace(start, side=side)}, comparator)]
    return [] if faults else [explain_whole_model(comparator, as_given)]


def _lossy_sides(comparator: Comparator, specs: Mapping[Role, Spec]) -> dict[Role, ModelSide]:
    sides = {role: comparator.model_side(role) for role in ROLES}
    return {role: replace(side, spec=specs[role]) for role, side in sides.items() if side.spec != specs[role]}


def _located(seen: Diagnosis, traces: Traces, comparator: Comparator) -> Diagnosis:
    if seen.judgement.failures:
        return replace(seen, cause=LossySetting())
    first, overflow = _first_affected(traces, comparator.alignment, comparator.tolerance)
    located = seen.at(overflow) if overflow else replace(seen, shows_at=first)
    return replace(located, kind="precision", cause=LossySetting(overflows=overflow is not None))


def _first_affected(start: Traces, alignment: Alignment, tolerance: float) -> tuple[Block | None, Block | None]:
    """Return the first block that the candidate's setting changes beyond rounding, and the first that it overflows."""
    budget, first = DiskBudget(alignment, start["baseline"].side.workspace, limit=0), None
    for window, traces in trace_in_windows(start, alignment, alignment.steady):
        precise, given = (traces[role].values for role in ROLES)
        # The blocks' allowances go by the baseline's model, whichever side these are.
        reference = replace(traces["baseline"], side=traces["baseline"].side.on(alignment.graph))
        comparator = replace(Comparator.of(traces, alignment, tolerance), reference=reference)
        for block in (block for block in window if all(trace.ran(block) for trace in traces.values())):
            allowances = plain_allowances(comparator, exposing_all([block]))
            rounding = {name: replace(allowance, exact=False) for name, allowance in allowances.items()}
            for name in beyond(compare_values(precise, given, rounding)):
                first = first or block
                if _overflowed(precise[name].load(), given[name].load()):
                    return first, block
        budget.settle(window, [precise, given])
    return first, None


def _overflowed(before: Any, after: Any) -> bool:
    if not (isinstance(before, np.ndarray) and before.dtype.kind == "f" and before.shape == np.shape(after)):
        return False
    # A mask constant that turns into an infinity does no harm.
    return bool((~np.isfinite(after) & (before > -1e8) & (before < 1e30)).any())
