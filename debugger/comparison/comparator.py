"""Two sides, and what it takes to judge a region on them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..parallel import at_once
from ..runtimes.outcome import Outcome
from ..store.results import ROLES, Role
from ..tensors.dtypes import coarsest
from ..tensors.workspace import Workspace
from .alignment import Alignment, Block, Region
from .side import ModelSide, Side
from .trace import Trace, Traces
from .translation import held_by_both
from .trial import Form, Trial

Outcomes = Mapping[Role, Outcome]

_PATIENCE, _PATIENCE_FOR_A_KNOWN_RACE = 0.03, 0.1


@dataclass(frozen=True)
class Comparator:
    sides: Mapping[Role, Side]
    alignment: Alignment
    reference: Trace
    """What both sides are fed: the baseline's trace, as far as there is one yet."""
    tolerance: float = 0.0
    own_units: Mapping[Block, float] = field(default_factory=dict)
    """By how many units each innocent block was seen to round differently, alone."""
    precision: np.dtype | None = None
    """The narrower float that a side computes in, whatever the model says."""
    patience: float = 0.0
    """For how many seconds a quick trial is repeated when it is run again, to catch a race."""

    @classmethod
    def of(cls, traces: Traces, alignment: Alignment, tolerance: float = 0.0) -> "Comparator":
        return cls({role: trace.side for role, trace in traces.items()}, alignment, traces["baseline"], tolerance)

    @property
    def workspace(self) -> Workspace:
        return self.reference.side.workspace

    @property
    def labels(self) -> tuple[str, str]:
        """What to call the baseline's values and the candidate's."""
        first, second = (self.sides[role].is_truth for role in ROLES)
        return ("expected", "computed") if first else ("computed", "expected") if second else ROLES

    def model_side(self, role: Role) -> ModelSide:
        """Return a side that is known to be no recording."""
        side = self.sides[role]
        assert isinstance(side, ModelSide)
        return side

    def between(self, baseline: Side, candidate: Side) -> "Comparator":
        return replace(self, sides={"baseline": baseline, "candidate": candidate})

    def precision_in(self, region: Region) -> np.dtype | None:
        """Return the narrower float that one side computes these blocks in, by its settings or by its model."""
        return coarsest([self.precision, *(block.precision for block in region.blocks)])

    def trial(self, region: Region, form: Form = "exact") -> Trial:
        """Return a trial that feeds both sides the baseline's values, as far as the candidate's types hold them."""
        trial = self.reference.trial(region, form)
        return replace(trial, feeds=held_by_both(self.workspace, self.alignment.ports, trial.feeds))

    def run(self, trial: Trial, roles: Sequence[Role] = ROLES) -> Outcomes:
        """Run the trial on these sides at the same time."""
        return self._on_each(lambda role: self.sides[role].run(trial, self.reference.values), roles)

    def run_again(self, trial: Trial, last: Outcomes) -> Outcomes:
        return self._on_each(lambda role: self.sides[role].run_until_changed(trial, last[role], self.patience), last)

    def patient(self, *, is_race_known: bool = False) -> "Comparator":
        return replace(self, patience=_PATIENCE_FOR_A_KNOWN_RACE if is_race_known else _PATIENCE)

    def restart(self) -> None:
        """Give both sides fresh workers, which no earlier fault can have corrupted."""
        for role in ROLES:
            self.model_side(role).backend.restart()

    def _on_each(self, run: Callable[[Role], Outcome], roles: Collection[Role]) -> Outcomes:
        """A side that is held against itself has only one worker, so the two take turns."""
        first, second = self.sides.values()
        if isinstance(first, ModelSide) and isinstance(second, ModelSide) and first.backend is second.backend:
            return {role: run(role) for role in roles}
        return at_once(run, roles)
