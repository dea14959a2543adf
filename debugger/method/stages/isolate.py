"""Run each suspect alone, with both sides fed the baseline's values. Only this makes one block a culprit."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from ...comparison.alignment import Block, exposing_all
from ...comparison.comparator import Comparator
from ...comparison.judge import Judgement, Symptom, beyond, compare_values, is_repeated, judge
from ...comparison.trace import Traces
from ...diagnosis.weight_pairs import changed_in_place, has_wrong_scale
from ...progress import Progress
from ...store.results import ROLES
from ...tensors.dtypes import epsilon
from .measurement import Measurement, Unchecked, measurement_of
from .placement import place
from .screen import Screening
from .untouched import Untouched

_ATTEMPTS = 4  # A block that was seen to go wrong once may do so only now and then.
_FEW_UNITS = 3
_CONFIRMED = 3  # Once fresh workers have shown so many nodes of an operator to fail, its next ones are believed.


def isolate(
    comparator: Comparator, screening: Screening, untouched: Untouched, known: Collection[Block], progress: Progress
) -> Iterator[dict[Block, Measurement]]:
    """Yield the measurements after each culprit, and last those of all the blocks, in order.

    The `known` blocks are blamed already, and are not run.
    """
    measured = {**screening.settled, **dict.fromkeys(known, Measurement())}
    suspects = [block for block in screening.suspects if block not in known]
    culprits: Counter[str] = Counter()
    for done, block in enumerate(suspects):
        progress("Running each suspect alone", done, len(suspects))
        op_type = block.core[-1].op_type
        measured[block] = _run_alone(comparator, screening.traces, untouched, block, culprits[op_type] < _CONFIRMED)
        if measured[block].failing:
            culprits[op_type] += 1
            yield dict(measured)
    for block in (block for block, each in measured.items() if block.is_lossy and each.is_innocent):
        measured[block] = _with_changed_weight(comparator, block, measured[block])
    yield {block: measured.get(block) or _random(comparator, untouched, block) for block in comparator.alignment.blocks}


def _run_alone(
    comparator: Comparator, traces: Traces, untouched: Untouched, block: Block, confirm: bool
) -> Measurement:
    def fails_only_when_cut_out(judgement: Judgement) -> bool:
        return any(
            failure.kind == "error" and (traces[role].ran(block) or role not in untouched.failures)
            for role, failure in judgement.failures.items()
        )

    trial = comparator.trial(exposing_all([block]))
    # Waiting for a hang twice would be slow, so a block that failed in the trace gets its fresh workers at once.
    failures = [failure for trace in traces.values() if (failure := trace.failure(block))]
    is_fresh = bool(failures)
    if not all(each.is_unsupported for each in failures) and (confirm or not block.is_changed):
        comparator.restart()
    judgement = judge(comparator, trial, attempts=_ATTEMPTS)
    if fails_only_when_cut_out(judgement):  # Some runtimes need axes or shapes to be constant.
        judgement = judge(comparator, trial.frozen(), attempts=_ATTEMPTS)
    if judgement.symptom and confirm and not is_fresh:
        judgement = _in_fresh_workers(comparator, judgement)
    if fails_only_when_cut_out(judgement) or (judgement.failures and not judgement.symptom):
        return Measurement.not_run(judgement.failures)
    unchecked = place(traces, [block], judgement.outcomes)[block]
    measurement = measurement_of(block, judgement.outcomes, judgement.differences, judgement.allowances, unchecked)
    return replace(measurement, failing=judgement, units=0.0) if judgement.symptom else measurement


def _with_changed_weight(comparator: Comparator, block: Block, measurement: Measurement) -> Measurement:
    """Narrower types are allowed so much that a small change passes. Where one is known, it gets only a few units."""
    if not (has_wrong_scale(block) if block.is_quantised else changed_in_place(block)):
        return measurement
    judgement = judge(comparator, comparator.trial(exposing_all([block])), measure_noise=False)
    if block.precision and not judgement.failures:
        share = comparator.tolerance + _FEW_UNITS * epsilon(block.precision)
        tight = {name: replace(each, exact=True, tolerance=share) for name, each in judgement.allowances.items()}
        ours, theirs = (judgement.outcomes[role].values for role in ROLES)
        judgement = replace(judgement, differences=compare_values(ours, theirs, tight), allowances=tight)
    if not beyond(judgement.differences):
        return measurement
    return replace(
        measurement, differences=judgement.differences, failing=replace(judgement, symptom=Symptom("values"))
    )


def _in_fresh_workers(comparator: Comparator, judgement: Judgement) -> Judgement:
    """Judge a suspect again, in case an earlier fault corrupted the workers that it ran in."""
    assert judgement.symptom is not None
    comparator.restart()
    fresh = comparator.run_again(judgement.trial, judgement.outcomes)
    # The same bits would get the same judgement. But one run cannot show that a side varies.
    if not judgement.symptom.sides and is_repeated(judgement, fresh):
        return judgement
    return judge(comparator, judgement.trial, attempts=_ATTEMPTS, done=[fresh])


def _random(comparator: Comparator, untouched: Untouched, block: Block) -> Measurement:
    """A random block's values cannot be compared, but it can still be why the untouched model fails."""
    if untouched.failures and comparator.reference.can_feed(block):
        judgement = judge(comparator, comparator.reference.trial(exposing_all([block])))
        if judgement.symptom and judgement.symptom.failure:
            return Measurement(failing=judgement)
        if judgement.failures:
            return Measurement.not_run(judgement.failures)
    return Measurement(unchecked=Unchecked("random"))
