"""Use the untouched model's sessions as a deployment does: other data, another shape, and the sample again and again.

This only gathers the runs, in the sessions that exist anyway. `later_runs.py` asks whether one of them is wrong.
"""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ...comparison.comparator import Comparator, Outcomes
from ...comparison.judge import failures_in
from ...comparison.side import ModelSide
from ...comparison.trial import Trial
from ...comparison.variation import Arrays, free_inputs, other_data, other_shapes
from ...errors import DebuggerError
from ...graph.dataflow import ancestors
from ...parallel import at_once
from ...runtimes.outcome import Failure, Outcome
from ...store.results import ROLES, Role
from ...tensors.workspace import Values

_LEAST_RUNS = 3
_DEAR_BYTES, _DEAR_SECONDS = 16 * 2**20, 1.0
# Made-up data may keep a loop going for ever, which is not worth the user's whole timeout.
_LEAST_SECONDS, _SLOWDOWN = 5.0, 20
_SPARED = Outcome(failure=Failure("declined", "the other side refuses these inputs"))


@dataclass(frozen=True)
class Run:
    """One run of each side's session."""

    trials: Mapping[Role, Trial]
    """Each has the same feeds, and that session's earlier runs."""
    outcomes: Outcomes

    @property
    def feeds(self) -> Values:
        return self.trials["baseline"].feeds

    @property
    def has_spared_a_side(self) -> bool:
        return _SPARED in self.outcomes.values()


def live(comparator: Comparator, trial: Trial) -> list[Run]:
    """Return the runs in order. The first and the last are of the trial itself, and one that fails first is alone."""
    sessions = _Sessions(comparator, trial)
    if failures_in(first := sessions.record(trial.feeds, comparator.run(trial))):
        return sessions.runs
    if not all(comparator.model_side(role).keeps_session(trial) for role in ROLES):
        sessions.record(trial.feeds, comparator.run_again(trial, first))
        return sessions.runs
    if not comparator.alignment.graph.scope:  # A body is fed counters, shapes and caches, which are not free to vary.
        for changes in _variations(comparator, trial, first):
            sessions.feed_one_of(changes)
    last = sessions.repeat()
    while not failures_in(last) and sessions.length < _LEAST_RUNS:
        last = sessions.repeat()
    return sessions.runs


def is_dear(comparator: Comparator, *runs: Outcomes) -> bool:
    """Whether a session of a side's whole model, or even its fastest run, takes a time that a user would notice."""
    return any(
        (side := comparator.model_side(role)).traits.builds_engines
        or sum(each.length for each in side.graph.all_weights.values()) >= _DEAR_BYTES
        or min(run[role].fastest or run[role].seconds for run in runs) >= _DEAR_SECONDS
        for role in ROLES
    )


def _variations(comparator: Comparator, trial: Trial, first: Outcomes) -> list[Iterable[Arrays]]:
    """Return, for each run between the sample's first and its next, the changes to try until one is taken."""
    graph, sides = comparator.alignment.graph, [comparator.model_side(role) for role in ROLES]
    free = free_inputs(graph, {name: trial.feeds[name].load() for name in _not_drawn_from(comparator, trial)})
    data, models = other_data(graph, free), [graph.inputs, comparator.alignment.other_inputs]
    # Another shape would cost an engine, and would not fit a draw.
    if trial.form != "untouched" or any(side.traits.builds_engines for side in sides):
        return [data]
    # Stale buffers of one and the same shape are a GPU's fault above all. On CPUs, a large model gets one run for both.
    if any(side.traits.uses_gpu for side in sides) or not is_dear(comparator, first):
        return [data, other_shapes(models, free)]
    changed = next(data, {})
    resized = ({**changed, **each} for each in other_shapes(models, {**free, **changed}, cheapest_first=True))
    return [itertools.chain(resized, filter(None, [changed]), data)]


def _not_drawn_from(comparator: Comparator, trial: Trial) -> list[str]:
    """Return the feeds that no random block depends on. The others may set the size of its draw."""
    blocks = comparator.alignment.blocks
    read = {name for block in blocks if block.is_random for name in block.inputs}
    read |= {name for block in ancestors(blocks, read) for name in block.inputs}
    return [name for name in trial.feeds if name not in read]


class _Sessions:
    """Each side's session of one trial, and what it has been fed."""

    def __init__(self, comparator: Comparator, trial: Trial) -> None:
        self._comparator, self._trial = comparator, trial
        self._fed: dict[Role, list[Values]] = {role: [] for role in ROLES}
        self.runs: list[Run] = []

    @property
    def length(self) -> int:
        return min(map(len, self._fed.values()))

    def record(self, feeds: Values, outcomes: Outcomes) -> Outcomes:
        for role, outcome in outcomes.items():
            self._fed[role] += [feeds] * (outcome.runs - 1)
        self.runs.append(Run({role: self._trial.fed(feeds).after(self._fed[role]) for role in ROLES}, outcomes))
        for role, outcome in outcomes.items():
            if not outcome.failure:
                self._fed[role].append(feeds)
            elif outcome is not _SPARED and not self._survives(role, outcome.failure):
                self._fed[role].clear()
        return outcomes

    def repeat(self) -> Outcomes:
        """Run the trial again, many times if that is quick. A session's first run is too slow to tell that by."""

        def warm(role: Role) -> Outcome:
            times = (seconds for run in self.runs if (seconds := run.outcomes[role].fastest) is not None)
            return replace(self.runs[0].outcomes[role], fastest=min(times, default=None))

        again = self._comparator.patient().run_again(self._trial, {role: warm(role) for role in ROLES})
        return self.record(self._trial.feeds, again)

    def feed_one_of(self, changes: Iterable[Arrays]) -> None:
        """Stop at the first that a side takes. A hang costs seconds, so nothing is tried after one."""
        leading = self._leading_sides()
        for changed in changes:
            if any(each.kind == "hang" for each in failures_in(self.runs[-1].outcomes).values()):
                return
            trial = self._trial.fed(self._comparator.workspace.put(changed))
            outcomes = self._run(trial, leading)
            if is_taken := len(failures_in(outcomes)) < len(outcomes):
                outcomes |= self._run(trial, [role for role in ROLES if role not in leading])
            self.record(trial.feeds, {role: outcomes.get(role, _SPARED) for role in ROLES})
            if is_taken:
                return

    def _leading_sides(self) -> Sequence[Role]:
        """The other side gets only what these took. Invalid inputs could cost it its session, or corrupt its memory."""
        traits = {role: self._comparator.model_side(role).traits for role in ROLES}
        if traits["baseline"].survives_errors:
            return [role for role in ROLES if traits[role].survives_errors]
        return [role for role in ROLES if not traits[role].uses_gpu] or ROLES[:1]

    def _survives(self, role: Role, failure: Failure) -> bool:
        return failure.kind == "error" and self._comparator.model_side(role).traits.survives_errors

    def _run(self, trial: Trial, roles: Collection[Role]) -> dict[Role, Outcome]:
        seconds = max(_LEAST_SECONDS, *(_SLOWDOWN * each.seconds for each in self.runs[0].outcomes.values()))
        return at_once(lambda role: run_made_up(self._comparator.model_side(role), trial, seconds), roles)


def run_made_up(side: ModelSide, trial: Trial, seconds: float | None) -> Outcome:
    """Inputs that the user never asked for must not end the comparison, even if they take too much memory."""
    try:
        return side.run(trial, timeout=seconds)
    except DebuggerError as error:
        side.backend.restart()
        return Outcome(failure=Failure("declined", str(error)))
