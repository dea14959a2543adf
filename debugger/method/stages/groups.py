"""Find the faults that no block shows alone: those of a fusion, or of a node that needs its neighbours.

Only the innocent blocks are searched. Wherever a culprit was cut out, they are fed the baseline's values.
"""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ...comparison.alignment import Block, Exposure, Region, exposing_all, exposing_ends
from ...comparison.comparator import Comparator
from ...comparison.judge import Judgement, beyond, judge
from ...comparison.search import exposures_to_try, smallest_failing
from ...graph.dataflow import ancestors
from ...progress import Progress
from ...store.results import ROLES, Role
from ...tensors.difference import Difference
from .later_runs import LaterRuns
from .measurement import Measurement
from .quantised import parts_a_product, quantised_groups
from .screen import Screening, has_same_inputs
from .untouched import Untouched
from .windows import WINDOW, halves_worth_judging, windows_worth_judging

Failures = Collection[tuple[Role, str]]
"""Sides, each with a kind of failure."""

_MOST_GROUPS = 24
# The search for the smallest groups may run each block so often. It counts work and not time, to be repeatable.
_RUNS_OF_EACH_BLOCK, _LEAST_WORK = 60, 20_000
# A part that raises where the whole did not only shows what a runtime makes of being cut. A crash always counts.
_CRASHES: Failures = [(role, "crash") for role in ROLES]
_MOST_LEADS = 8
_ATTEMPTS_AT_A_RACE = 12


@dataclass(frozen=True)
class Groups:
    failing: tuple[Judgement, ...] = ()
    unlocated: Judgement | None = None
    """The untouched model, if it fails although no block and no group does."""
    slow_sides: tuple[Role, ...] = ()
    """The sides whose untouched model timed out only because it takes that long."""
    is_cut_short: bool = False
    """Whether a bound ended the search, so that a group may have spare nodes, and more may fail."""
    notes: tuple[str, ...] = ()
    """What the sessions' later runs showed that is no finding."""


def search_groups(
    comparator: Comparator,
    untouched: Untouched,
    whole: Judgement,
    screening: Screening,
    measurements: Mapping[Block, Measurement],
    later: LaterRuns,
    progress: Progress,
) -> Iterator[Groups]:
    """Yield the groups that are known after each part of the search."""
    alignment = comparator.alignment
    blamed = {block for each in later.failing for block in each.region.blocks}
    innocent = [block for block in alignment.steady if measurements[block].is_innocent and block not in blamed]
    has_culprit = any(each.failing for each in measurements.values())
    slow = _slow_sides(untouched, screening)
    counted = _failures_that_count(untouched, slow)
    search = _Search(comparator, innocent, progress)
    search.groups += later.failing
    if alignment.is_lossy and not whole.failures:  # Its outputs differ by design, and their cost is weighed later.
        yield Groups(later.failing, later.unlocated, notes=later.notes)
        return
    if has_culprit or blamed:
        comparator.restart()

    # Integer kernels first, since the noise of a quantised model would hide their faults, and they are small.
    if whole.failures or any(each.kind != "identical" for each in whole.differences.values()):
        for done, group in enumerate(quantised := list(quantised_groups(alignment, innocent))):
            progress("Comparing the integer kernels", done, len(quantised))
            search.try_integer_kernel(group)
            yield Groups(tuple(search.groups))
        if quantised and whole.symptom and not (has_culprit or search.groups or whole.failures):
            whole = search.again(whole)
    # All of them together, unless that is the untouched model and it has passed.
    rest: Judgement | None = whole
    if whole.symptom or len(search.innocent) < len(alignment.steady):
        crossing, *others = exposures_to_try(alignment, innocent)
        rest = search.exhaust(innocent, crossing, counted)
        for exposure in others if whole.symptom else ():
            search.exhaust(innocent, exposure, counted)
        yield Groups(tuple(search.groups))
    # What leads to each block that went wrong in the trace, yet is right alone.
    leads = [block for block in innocent if _went_wrong_in_trace(screening, block)]
    for block in [block for block in leads if block in search.innocent][:_MOST_LEADS]:
        search.exhaust(ancestors(innocent, block.outputs)[-WINDOW:], exposing_all)
    # Short windows, where a fault could hide in the noise of the whole.
    windows = windows_worth_judging(comparator, innocent, rest, screening.accumulated)
    for done, window in enumerate(windows):
        progress("Comparing short windows of the graph", done, len(windows))
        search.try_window(window, screening.accumulated)
        yield Groups(tuple(search.groups))

    is_unlocated = not (has_culprit or search.groups) and _needs_an_answer(whole, counted, measurements)
    yield Groups(tuple(search.groups), whole if is_unlocated else later.unlocated, slow, search.is_over, later.notes)


class _Search:
    """The groups found so far, and the blocks that are left."""

    def __init__(self, comparator: Comparator, innocent: Sequence[Block], progress: Progress) -> None:
        self._comparator, self._progress, self._tries = comparator, progress, itertools.count()
        self.innocent = set(innocent)
        self.groups: list[Judgement] = []
        self._tried: set[tuple[Block, ...]] = set()
        self._groups_left = _MOST_GROUPS
        self._work_left = max(_RUNS_OF_EACH_BLOCK * len(innocent), _LEAST_WORK)

    @property
    def is_over(self) -> bool:
        return not self._groups_left or self._work_left < 0

    def try_integer_kernel(self, group: Sequence[Block]) -> None:
        """If it lands a step away here and there, that is part of the noise of every larger group from now on."""
        rest = self.exhaust(group, exposing_ends, is_small=True)
        if rest and any(each.kind != "identical" for each in rest.differences.values()):
            units = {**self._comparator.own_units, group[-1]: 1.0}
            self._comparator = replace(self._comparator, own_units=units)

    def try_window(self, window: Sequence[Block], traced: Mapping[str, Difference]) -> None:
        if (blocks := tuple(window)) in self._tried:
            return
        self._tried.add(blocks)
        if rest := self.exhaust(window, self._comparator.alignment.exposing_crossing):
            for half in halves_worth_judging(rest, traced):
                self._work_left -= len(half)
                self.try_window(half, traced)

    def again(self, whole: Judgement) -> Judgement:
        """Judge the same runs with what has been learnt about rounding since."""
        return judge(self._comparator, whole.trial, done=[whole.outcomes])

    def exhaust(
        self, blocks: Sequence[Block], exposure: Exposure, counted: Failures = _CRASHES, *, is_small: bool = False
    ) -> Judgement | None:
        """Cut failing groups out of these blocks until the rest passes, and return the rest's judgement."""
        while not self.is_over and (blocks := [block for block in blocks if block in self.innocent]):
            judgement = self._judge(exposure(blocks), attempts=1 if is_small else 2)
            symptom = judgement.symptom
            if symptom is None or (symptom.failure and (symptom.sides[0], symptom.kind) not in counted):
                return judgement
            self.groups.append(self._smallest(judgement, exposure, 4 if symptom.kind == "nondeterministic" else 2))
            self._groups_left -= not is_small
            self.innocent -= set(self.groups[-1].region.blocks)
            self._comparator.restart()  # The fault may have corrupted its worker.
        return None

    def _smallest(self, failing: Judgement, exposure: Exposure, attempts: int) -> Judgement:
        def judged(region: Region) -> Judgement | None:
            if self.is_over or parts_a_product(self._comparator.alignment, region.blocks):
                return None
            self._work_left -= len(region.blocks)
            self._progress("Searching for the smallest group that fails", next(self._tries), 0)
            return self._judge(region, attempts)

        return smallest_failing(failing, exposure, judged)

    def _judge(self, region: Region, attempts: int) -> Judgement:
        attempts = _ATTEMPTS_AT_A_RACE if self._comparator.patience else attempts
        return judge(self._comparator, self._comparator.trial(region), attempts=attempts)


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
    return bool(beyond(traced)) and block not in screening.settled and has_same_inputs(screening.traces, block)
