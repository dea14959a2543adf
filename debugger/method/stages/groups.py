"""Find the faults that no block shows alone: those of a fusion, or of a node that needs its neighbours.

Only the innocent blocks are searched. Wherever a culprit was cut out, they are fed the baseline's values.
"""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...comparison.alignment import Alignment, Block, Exposure, Region, exposing_all
from ...comparison.comparator import Comparator
from ...comparison.judge import Judgement, beyond, judge
from ...comparison.search import smallest_failing
from ...graph.dataflow import ancestors
from ...progress import Progress
from ...store.results import ROLES, Role
from ...tensors.difference import Difference
from .measurement import Measurement
from .screen import Screening, has_same_inputs
from .untouched import Untouched

Failures = Collection[tuple[Role, str]]
"""Sides, each with a kind of failure."""

MOST_GROUPS = 24
# A part that raises where the whole did not only shows what a runtime makes of being cut. A crash always counts.
_CRASHES: Failures = [(role, "crash") for role in ROLES]
_VISIBLE_SHARE = 1e-2  # An output that is off by more, and is excused as noise, may hide a fault.
_SURPRISE = 8
_WINDOW = 32
_MOST_READERS = 8
_MOST_LEADS = 8


@dataclass(frozen=True)
class Groups:
    failing: tuple[Judgement, ...]
    unlocated: Judgement | None
    """The untouched model, if it fails although no block and no group does."""
    slow_sides: tuple[Role, ...]
    """The sides whose untouched model timed out only because it takes that long."""


def search_groups(
    comparator: Comparator,
    untouched: Untouched,
    whole: Judgement,
    screening: Screening,
    measurements: Mapping[Block, Measurement],
    progress: Progress,
) -> Groups:
    alignment = comparator.alignment
    innocent = [block for block in alignment.steady if measurements[block].is_innocent]
    has_culprit = any(each.failing for each in measurements.values())
    slow = _slow_sides(untouched, screening)
    counted = _failures_that_count(untouched, slow)
    search = _Search(comparator, innocent, progress)
    if has_culprit:
        comparator.restart()

    # All of them together, unless that is the untouched model and it has passed.
    rest: Judgement | None = whole
    if whole.symptom or len(innocent) < len(alignment.steady):
        rest = search.exhaust(innocent, alignment.exposing_crossing, counted)
    # What leads to each block that went wrong in the trace, yet is right alone.
    leads = [block for block in innocent if _went_wrong_in_trace(screening, block)]
    for block in [block for block in leads if block in search.innocent][:_MOST_LEADS]:
        search.exhaust(ancestors(innocent, block.outputs)[-_WINDOW:], exposing_all)
    # Short windows, where a fault could hide in the noise of the whole.
    windows = _windows_worth_judging(alignment, innocent, rest, screening.accumulated)
    for done, window in enumerate(windows):
        progress("Comparing short windows of the graph", done, len(windows))
        search.exhaust(window, alignment.exposing_crossing)

    is_unlocated = not (has_culprit or search.groups) and _needs_an_answer(whole, counted, measurements)
    return Groups(tuple(search.groups), whole if is_unlocated else None, slow)


class _Search:
    """The groups found so far, and the blocks that are left."""

    def __init__(self, comparator: Comparator, innocent: Sequence[Block], progress: Progress) -> None:
        self._comparator, self._progress, self._tries = comparator, progress, itertools.count()
        self.innocent = set(innocent)
        self.groups: list[Judgement] = []

    def exhaust(self, blocks: Sequence[Block], exposure: Exposure, counted: Failures = _CRASHES) -> Judgement | None:
        """Cut failing groups out of these blocks until the rest passes, and return the rest's judgement."""
        while len(self.groups) < MOST_GROUPS and (blocks := [block for block in blocks if block in self.innocent]):
            judgement = self._judge(exposure(blocks), attempts=2)
            symptom = judgement.symptom
            if symptom is None or (symptom.failure and (symptom.sides[0], symptom.kind) not in counted):
                return judgement
            self.groups.append(self._smallest(judgement, exposure, 4 if symptom.kind == "nondeterministic" else 2))
            self.innocent -= set(self.groups[-1].region.blocks)
            self._comparator.restart()  # The fault may have corrupted its worker.
        return None

    def _smallest(self, failing: Judgement, exposure: Exposure, attempts: int) -> Judgement:
        def judged(region: Region) -> Judgement:
            self._progress("Searching for the smallest group that fails", next(self._tries), 0)
            return self._judge(region, attempts)

        return smallest_failing(failing, exposure, judged)

    def _judge(self, region: Region, attempts: int) -> Judgement:
        return judge(self._comparator, self._comparator.reference.trial(region), attempts=attempts)


def _slow_sides(untouched: Untouched, screening: Screening) -> tuple[Role, ...]:
    hung = (role for role, failure in untouched.failures.items() if failure.kind == "hang")
    return tuple(role for role in hung if screening.traces[role].seconds > untouched.runs[-1][role].seconds / 2)


def _failures_that_count(untouched: Untouched, slow: Collection[Role]) -> Failures:
    """A group may be blamed for an error or a hang only on a side that fails on the untouched model too."""
    failed = [role for role, failure in untouched.failures.items() if failure.kind != "declined" and role not in slow]
    return {*_CRASHES, *itertools.product(failed, ("error", "hang"))}


def _needs_an_answer(whole: Judgement, counted: Failures, measurements: Mapping[Block, Measurement]) -> bool:
    """Whether the untouched model failed, for another reason than a node that a side does not support."""
    symptom = whole.symptom
    if symptom is None or symptom.failure is None:
        return symptom is not None
    unsupported = any(each.is_unsupported for each in measurements.values())
    return (symptom.sides[0], symptom.kind) in counted and not (unsupported and symptom.kind == "error")


def _went_wrong_in_trace(screening: Screening, block: Block) -> bool:
    traced = {name: screening.accumulated[name] for name in block.outputs if name in screening.accumulated}
    return bool(beyond(traced)) and has_same_inputs(screening.traces, block)


def _windows_worth_judging(
    alignment: Alignment, blocks: Sequence[Block], rest: Judgement | None, traced: Mapping[str, Difference]
) -> list[list[Block]]:
    if rest and not rest.failures and all(each.kind == "identical" for each in rest.differences.values()):
        return []
    short = _short_windows(alignment, blocks) if rest is None or _may_hide_a_fault(rest, traced) else ()
    return [*_quantised_groups(alignment, blocks), *short]


def _may_hide_a_fault(whole: Judgement, traced: Mapping[str, Difference]) -> bool:
    """Whether noise excused an output that is far off, or much further off than with every tensor exposed."""
    for name, difference in whole.differences.items():
        allowance = whole.allowances[name]
        surprising = name in traced and difference.relative > _SURPRISE * traced[name].relative
        if allowance.unstable or difference.relative > _VISIBLE_SHARE or (surprising and np.any(allowance.noise)):
            return True
    return bool(whole.failures)


def _short_windows(alignment: Alignment, blocks: Sequence[Block]) -> Iterator[list[Block]]:
    """Yield overlapping windows, each with its blocks' readers, so that every tensor is hidden inside one of them."""
    for start in range(0, max(len(blocks) - _WINDOW // 2, 1), _WINDOW // 2):
        window = blocks[start : start + _WINDOW]
        readers = [alignment.consumers.get(name, []) for block in window for name in block.outputs]
        close = [reader for group in readers if len(group) <= _MOST_READERS for reader in group]
        yield sorted({*window, *close}, key=lambda block: block.index)


def _quantised_groups(alignment: Alignment, blocks: Sequence[Block]) -> Iterator[list[Block]]:
    """Yield each DequantizeLinear, operator, QuantizeLinear group: only together do they run an integer kernel."""

    def is_a(block: Block, *op_types: str) -> bool:
        return block.nodes[-1].op_type in op_types

    def source(block: Block) -> list[Block]:
        first = block.nodes[0].input_at(0)
        return [alignment.producer[first]] if first in alignment.producer else []

    for quantiser in (block for block in blocks if is_a(block, "QuantizeLinear")):
        middle = source(quantiser)
        if middle and is_a(middle[0], "Relu", "Clip"):
            middle += source(middle[0])
        feeders = {alignment.producer[name] for block in middle for name in block.inputs if name in alignment.producer}
        if dequantisers := [block for block in feeders if is_a(block, "DequantizeLinear")]:
            yield sorted({*dequantisers, *middle, quantiser}, key=lambda block: block.index)
