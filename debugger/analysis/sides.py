"""Say which side is wrong, where something other than a majority shows it."""

from dataclasses import replace

import numpy as np

from ..backends.outcome import Failure, Outcome
from ..model.cut import Cut
from ..model.dtypes import is_float
from ..runs.results import SIDES, Side, WrongSide
from ..runs.tensors import Values
from .bench import Bench, Runner
from .judge import Judgement

_MOST_BYTES = 256 * 2**20  # The arbiter holds several float64 copies of a tensor.


def wrong_side(bench: Bench, arbiter: Runner, judgement: Judgement) -> WrongSide:
    symptom = judgement.symptom
    assert symptom is not None
    if symptom.kind == "error" and len(judgement.cut.nodes) == 1:
        # A runtime is right to refuse what is invalid, such as an index out of range.
        failure = _ask(bench, arbiter, judgement).failure
        return "unknown" if failure and failure.kind == "error" else symptom.sides[0]
    if symptom.sides:
        return as_wrong_side(list(symptom.sides))
    if len(judgement.cut.nodes) == 1:
        return _against(judgement, arbitrate(bench, arbiter, judgement))
    verdict = _against(judgement, _node_by_node(bench, judgement.cut))
    # A side that keeps 16-bit values in float32 between nodes is more precise, not wrong.
    narrow = any(each.arithmetic is not None and each.arithmetic.itemsize < 4 for each in judgement.allowances.values())
    return "unknown" if narrow and verdict != _against(judgement, arbitrate(bench, arbiter, judgement)) else verdict


def as_wrong_side(sides: list[Side]) -> WrongSide:
    return "unknown" if not sides else "both" if len(sides) == 2 else sides[0]


def arbitrate(bench: Bench, arbiter: Runner, judgement: Judgement) -> Values | None:
    """Return the arbiter's values in the dtypes that the model calls for, or None if it declines."""
    outcome = _ask(bench, arbiter, judgement)
    if outcome.failure:
        return None
    narrowed = {}
    for name, stored in outcome.values.items():
        dtypes = {judgement.outcomes[side].values[name].dtype for side in SIDES}
        dtype = dtypes.pop() if len(dtypes) == 1 else getattr(bench.types.get(name), "dtype", None)
        if dtype is None or stored.dtype is None or is_float(dtype) != is_float(stored.dtype):
            return None
        with np.errstate(all="ignore"):
            narrowed[name] = stored.load().astype(dtype)
    return bench.workspace.put(narrowed)


def _ask(bench: Bench, arbiter: Runner, judgement: Judgement) -> Outcome:
    outputs = [
        each.values[name] for each in judgement.outcomes.values() for name in judgement.cut.outputs if each.values
    ]
    if any(stored.size_in_bytes > _MOST_BYTES for stored in outputs):
        return Outcome(failure=Failure("declined", "too large for the arbiter"))
    return arbiter.run(judgement.trial.path, judgement.trial.feeds, judgement.cut.outputs)


def _node_by_node(bench: Bench, cut: Cut) -> Values | None:
    """Run the group one node at a time, where no optimizer can reach. Both sides agree on each such step."""
    values: Values = {}
    for node in cut.nodes:
        outcome = bench.run(bench.trial(Cut.exposing_all(bench.graph, [node]), values), "baseline")
        if outcome.failure:
            return None
        values |= outcome.values
    return values


def _against(judgement: Judgement, truth: Values | None) -> WrongSide:
    if truth is None:
        return "unknown"
    failing = {name: each for name, each in judgement.allowances.items() if judgement.differences[name].beyond_rounding}
    on_failing = replace(judgement, allowances=failing)
    return as_wrong_side([side for side in SIDES if not on_failing.matches(truth, judgement.outcomes[side].values)])
