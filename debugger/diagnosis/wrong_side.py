"""Say which side is wrong, where something other than a majority shows it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..comparison.alignment import Region, exposing_all
from ..comparison.comparator import Comparator, Outcomes
from ..comparison.judge import Judgement
from ..comparison.side import Side
from ..comparison.trial import Trial
from ..graph.shapes import TensorType, plain_types
from ..runtimes.outcome import Failure, Outcome
from ..store.results import ROLES, Role, WrongSide
from ..tensors.dtypes import is_float
from ..tensors.workspace import Stored, Values

_MOST_BYTES = 256 * 2**20  # The arbiter holds several float64 copies of a tensor.


def wrong_side(comparator: Comparator, arbiter: Side, judgement: Judgement) -> WrongSide:
    symptom, trial, is_group = judgement.symptom, judgement.trial, judgement.region.is_group
    assert symptom is not None
    if symptom.kind == "error" and not is_group:
        # A runtime is right to refuse what is invalid, such as an index out of range.
        failure = _ask(arbiter, trial, judgement.outcomes).failure
        return "unknown" if failure and failure.kind == "error" else symptom.sides[0]
    if symptom.sides:
        return as_wrong_side(symptom.sides)

    def by_arbiter() -> WrongSide:
        return _against(judgement, arbitrate(comparator, arbiter, trial, judgement.outcomes))

    if not is_group:
        return by_arbiter()
    verdict = _against(judgement, _block_by_block(comparator, judgement.region))
    # A side that keeps 16-bit values in float32 between nodes is more precise, not wrong.
    narrow = any(each.arithmetic is not None and each.arithmetic.itemsize < 4 for each in judgement.allowances.values())
    return "unknown" if narrow and verdict != by_arbiter() else verdict


def as_wrong_side(roles: Sequence[Role]) -> WrongSide:
    return "unknown" if not roles else "both" if len(roles) == 2 else roles[0]


def arbitrate(comparator: Comparator, arbiter: Side, trial: Trial, outcomes: Outcomes) -> Values | None:
    """Return the arbiter's values in the dtypes of these outcomes, or None if it declines."""
    truth = _ask(arbiter, trial, outcomes)
    if truth.failure:
        return None
    narrowed = {}
    for name, stored in truth.values.items():
        dtypes = {outcome.values[name].dtype for outcome in outcomes.values()}
        inferred = plain_types(comparator.alignment.graph).get(name, TensorType())
        dtype = dtypes.pop() if len(dtypes) == 1 else inferred.dtype
        if dtype is None or stored.dtype is None or is_float(dtype) != is_float(stored.dtype):
            return None
        with np.errstate(all="ignore"):
            narrowed[name] = stored.load().astype(dtype)
    return comparator.workspace.put(narrowed)


def _ask(arbiter: Side, trial: Trial, outcomes: Outcomes) -> Outcome:
    if any(stored.size_in_bytes > _MOST_BYTES for outcome in outcomes.values() for stored in outcome.values.values()):
        return Outcome(failure=Failure("declined", "too large for the arbiter"))
    return arbiter.run(trial)


def _block_by_block(comparator: Comparator, region: Region) -> Values | None:
    """Run the group one block at a time, where no optimizer can reach. Both sides agree on each such step."""
    values: dict[str, Stored] = {}
    for block in region.blocks:
        trial = comparator.reference.trial(exposing_all([block]), feeds=values)
        outcome = comparator.run(trial, ["baseline"])["baseline"]
        if outcome.failure:
            return None
        values |= outcome.values
    return values


def _against(judgement: Judgement, truth: Values | None) -> WrongSide:
    if truth is None:
        return "unknown"
    failing = {name: each for name, each in judgement.allowances.items() if judgement.differences[name].beyond_rounding}
    on_failing = replace(judgement, allowances=failing)
    return as_wrong_side([role for role in ROLES if not on_failing.matches(truth, judgement.outcomes[role].values)])
