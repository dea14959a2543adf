"""Find the faults that only a session's later runs have.

A side is held against a fresh session of its own, so that no other fault, and no other rounding, plays a part.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...comparison.alignment import Block, Region
from ...comparison.comparator import Comparator, Outcomes
from ...comparison.judge import Judgement, failures_in, judge
from ...comparison.minimise import shortest_span, without_spares
from ...comparison.search import exposures_to_try, smallest_failing
from ...comparison.side import ModelSide, lowest_precision
from ...comparison.trace import Trace
from ...comparison.tracing import trace_in_windows
from ...comparison.trial import Trial
from ...comparison.visits import visits
from ...graph.graph import Graph
from ...progress import Progress
from ...runtimes.outcome import Outcome
from ...store.results import ROLES, Role, opposite
from ...tensors.workspace import Values
from .doubtful_runs import differ, doubted_sides, has_varied, note_on
from .life import run_made_up
from .measurement import Measurement
from .untouched import Untouched

_REPLAYS = 4  # A race that spoils half of the runs passes these and the judge's own once in 10,000 times.
_MOST_DROPS = 24
_TRIES_FOR_A_RACE = 16


@dataclass(frozen=True)
class LaterRuns:
    runs: Sequence[Outcomes]
    """The sample's runs that are left to judge. One that is explained here is not among them."""
    failing: tuple[Judgement, ...] = ()
    unlocated: Judgement | None = None
    """The untouched model, if it needs earlier runs to fail, and no part of it does."""
    is_unsteady: bool = False
    """Whether a side gave two results for the same inputs, and no replay did so again."""
    notes: tuple[str, ...] = ()
    wrong: tuple[Trial, ...] = ()
    """The untouched model, with the earlier runs after which it goes wrong."""


def search_later_runs(
    comparator: Comparator,
    untouched: Untouched,
    measurements: Mapping[Block, Measurement],
    as_given: Mapping[Role, ModelSide],
    progress: Progress,
) -> LaterRuns:
    """`as_given` has the sides with the user's own settings, on which `untouched.session` went wrong."""
    if not untouched.life[1:]:
        return LaterRuns(untouched.runs)
    first, *others, last = untouched.life
    search = _Search([block for block in comparator.alignment.steady if measurements[block].is_innocent], progress)
    has_culprit = any(each.failing for each in measurements.values())
    # The sample's own run comes first, since a finding is best told on it.
    doubts = [(run, doubted_sides(comparator, first, run, has_culprit=has_culprit)) for run in (last, *others)]
    for run, roles in doubts:
        for role in roles:
            fresh = first.outcomes[role] if run.feeds == first.feeds else None
            search.look_at(comparator, role, run.trials[role], run.outcomes[role], fresh)
    if untouched.session[1:]:
        _replay_session(search, comparator, untouched, as_given)

    if search.needs_earlier_runs:
        unlocated = None if search.failing or has_culprit else search.whole
        return LaterRuns([first.outcomes] * 2, tuple(search.failing), unlocated, wrong=tuple(search.wrong))
    if search.unsteady:
        is_shown = has_varied(comparator, untouched)
        return (
            LaterRuns(untouched.runs, is_unsteady=True) if is_shown else _catch(comparator, untouched, search.unsteady)
        )
    notes = (note_on(comparator, first, run) for run, roles in doubts if roles and not has_culprit)
    return LaterRuns(untouched.runs, notes=tuple(itertools.islice(filter(None, notes), 1)))


def _replay_session(
    search: "_Search", comparator: Comparator, untouched: Untouched, as_given: Mapping[Role, ModelSide]
) -> None:
    """Try it at full precision, as nodes are judged, and then with the user's own settings."""
    trial = untouched.trial
    *earlier, feeds = ({name: each.get(name, own) for name, own in trial.feeds.items()} for each in untouched.session)
    trial = trial.fed(feeds).after(earlier)
    given = comparator.between(*(replace(comparator.model_side(role), spec=as_given[role].spec) for role in ROLES))
    given = replace(given, precision=lowest_precision(as_given.values()))
    for each, role in itertools.product((comparator, given), reversed(ROLES)):
        if not search.needs_earlier_runs and (each is comparator or each.sides[role] != comparator.sides[role]):
            search.look_at(each, role, trial, each.sides[role].run(trial))


def session_of_body(comparator: Comparator, failing: Iterable[Judgement], body: Graph) -> list[Values]:
    """Return what the body is first fed in each run, if the node around it fails only after earlier runs."""
    for trial in (each.trial for each in failing if each.trial.earlier and not each.region.is_group):
        if (node := trial.region.nodes[0]).name == body.scope[-2]:
            firsts = (next(visits(comparator.reference.with_values(feeds), node), None) for feeds in trial.runs)
            fed = [visit.start.values if visit and visit.body.scope == body.scope else None for visit in firsts]
            return [] if fed[-1] is None else [each for each in fed if each is not None]
    return []


@dataclass
class _Search:
    """What has been found so far, and the blocks that are left."""

    innocent: list[Block]
    progress: Progress
    failing: list[Judgement] = field(default_factory=list)
    whole: Judgement | None = None
    unsteady: list[Role] = field(default_factory=list)
    wrong: list[Trial] = field(default_factory=list)

    @property
    def needs_earlier_runs(self) -> bool:
        return bool(self.failing or self.whole)

    def look_at(
        self, comparator: Comparator, role: Role, trial: Trial, lived: Outcome, fresh: Outcome | None = None
    ) -> None:
        """Hold one run against a fresh session. If it is wrong, and is so in each replay, find the blocks."""
        if not trial.earlier:
            return
        side, stand_in = comparator.model_side(role), opposite(role)
        has_hung = lived.failure is not None and lived.failure.kind == "hang"
        fresh = fresh or run_made_up(side.fresh(), trial, lived.seconds if has_hung else None)
        if fresh.failure or not (lived.failure or differ(comparator, trial, fresh, lived)):
            return
        self.progress("Holding a session's later runs against a fresh one", 0, 0)
        itself = replace(comparator, sides={role: side, stand_in: side.fresh()})
        seen = judge(itself, trial, done=[{role: lived, stand_in: fresh}] * 3)
        if not seen.symptom:
            return
        whole = _replayed(itself, _with_fewest_runs(side, seen, fresh), seen)
        found = list(self._parts(itself, whole)) if whole else []
        if whole and (found or not self.needs_earlier_runs):
            self.wrong.append(whole.trial)
        if whole and not found and not self.needs_earlier_runs and _is_steady(itself, whole):
            self.whole = _against_the_other(comparator, role, whole)
        for part, reference in found:
            if judgement := _against_the_other(replace(comparator, reference=reference), role, part):
                self.failing.append(judgement)
                self.innocent = [block for block in self.innocent if block not in judgement.region.blocks]
        if not self.needs_earlier_runs and role not in self.unsteady:
            self.unsteady.append(role)

    def _parts(self, itself: Comparator, whole: Judgement) -> Iterator[tuple[Judgement, Trace]]:
        """Yield the smallest groups that fail after the same runs, each with the trace of the run that goes wrong."""
        runs, traced = whole.trial.runs, list[Trace]()
        for index, feeds in enumerate(runs):
            same = runs.index(feeds)
            traced.append(traced[same] if same < index else _traced(itself, feeds))
        itself = replace(itself, reference=traced[-1])

        def judged(region: Region) -> Judgement | None:
            if not (region.outputs and all(each.can_feed(region) for each in traced)):
                return None
            self.progress("Searching for the nodes that a later run gets wrong", 0, 0)
            trial_of = functools.cache(lambda index: traced[index].trial(region))
            earlier = (trial_of(runs.index(feeds)).feeds for feeds in runs[:-1])
            return _replayed(itself, trial_of(runs.index(runs[-1])).after(earlier), whole)

        blocks = self.innocent
        for exposure in exposures_to_try(itself.alignment, blocks):
            while blocks and (rest := judged(exposure(blocks))):
                if not _is_steady(itself, smallest := smallest_failing(rest, exposure, judged)):
                    return
                yield smallest, traced[-1]
                blocks = [block for block in blocks if block not in smallest.region.blocks]


def _with_fewest_runs(side: ModelSide, seen: Judgement, fresh: Outcome) -> Trial:
    """Prefer the plainest story: so many runs of the same inputs, or else one other run."""
    trial = seen.trial

    def fails_after(earlier: Sequence[Values]) -> bool:
        outcome = side.run(trial.after(earlier))
        if outcome.failure or seen.failures:
            return bool(seen.failures and outcome.failure and not outcome.failure.is_unsupported)
        return not seen.matches(fresh.values, outcome.values)

    if fails_after(same := [trial.feeds] * len(trial.earlier)):
        return trial.after(shortest_span(same, fails_after))
    distinct = (feeds for index, feeds in enumerate(trial.earlier) if trial.earlier.index(feeds) == index)
    if single := next(([feeds] for feeds in distinct if feeds != trial.feeds and fails_after([feeds])), None):
        return trial.after(single)
    return trial.after(without_spares(trial.earlier, fails_after, _MOST_DROPS)) if fails_after(trial.earlier) else trial


def _replayed(itself: Comparator, trial: Trial, like: Judgement) -> Judgement | None:
    """Return the trial's judgement if it fails as the other did, and with one and the same result."""
    assert like.symptom is not None
    judgement = judge(itself, trial)
    symptom = judgement.symptom
    return judgement if symptom and symptom.kind != "nondeterministic" and like.symptom.resembles(symptom) else None


def _is_steady(itself: Comparator, judgement: Judgement) -> bool:
    """Whether new sessions keep doing the same, so that the earlier runs are the reason, and not chance."""

    def repeats(again: Outcomes) -> bool:
        if failures_in(again).keys() != judgement.failures.keys():
            return False
        return all(
            each.failure or judgement.matches(judgement.outcomes[role].values, each.values)
            for role, each in again.items()
        )

    has_hung = any(failure.kind == "hang" for failure in judgement.failures.values())
    return has_hung or all(repeats(itself.run(judgement.trial)) for _ in range(_REPLAYS))


def _against_the_other(comparator: Comparator, role: Role, own: Judgement) -> Judgement | None:
    """Return what a finding shows: the later run beside the other side's fresh one.

    None if it is the first run that is wrong, or that one too. The other stages see that.
    """
    other = opposite(role)
    sides = {role: comparator.sides[role], other: comparator.model_side(other).fresh()}
    if (right := sides[other].run(own.trial)).failure:
        return own
    first, later = (
        judge(replace(comparator, sides=sides), own.trial, done=[{role: outcome, other: right}] * 3)
        for outcome in (own.outcomes[other], own.outcomes[role])
    )
    return later if later.symptom and not first.symptom else None


def _traced(comparator: Comparator, feeds: Values) -> Trace:
    reference, alignment = comparator.reference, comparator.alignment
    if all(reference.values.get(name) == stored for name, stored in feeds.items()):
        return reference
    # An input that only a random node reads is no feed of the trial.
    inputs = {name: reference.values[name] for name in alignment.graph.inputs}
    traced = Trace(reference.side, reference.symbols, {**inputs, **feeds})
    for _, traces in trace_in_windows({"baseline": traced}, alignment, alignment.steady):
        traced = traces["baseline"]
    return traced


def _catch(comparator: Comparator, untouched: Untouched, roles: Sequence[Role]) -> LaterRuns:
    """A side varied on other inputs. Return runs of the sample that show it too, or else a note."""
    trial, first = untouched.trial, untouched.runs[0]
    for _ in range(_TRIES_FOR_A_RACE):
        again = {**first, **comparator.patient().run_again(trial, {role: first[role] for role in roles})}
        if failures_in(again) or any(differ(comparator, trial, first[role], again[role]) for role in roles):
            return LaterRuns([first, again], is_unsteady=True)
    note = f"The {roles[0]} once gave two results for the same inputs, but no later run showed that again."
    return LaterRuns(untouched.runs, is_unsteady=True, notes=(note,))
