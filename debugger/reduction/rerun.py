"""Make any stored finding show again: of one model or two, in a body, or against a recording."""

from dataclasses import dataclass

from ..comparison.nesting import NestedSide
from ..comparison.side import ModelSide
from ..diagnosis.finding_kinds import is_of_conversion
from ..graph.bodies import graph_at
from ..graph.load import load_graph
from ..runtimes.reference import ARBITER
from ..store.results import ROLES, Role
from ..store.run import Run
from .deadline import Deadline
from .departure import is_departure, reproduce_departure
from .harness import Evidence, Harness
from .pair import PairEvidence
from .reproduce import NotReproducedError, reproduce
from .stored import copy_in
from .two_models import TwoModels
from .workers import Workers


@dataclass(frozen=True)
class InOneModel:
    harness: Harness
    evidence: Evidence
    model: Role | None = None
    """Whose model it was cut from, if the run compared two."""


class Rerun:
    def __init__(self, run: Run, index: int, workers: Workers) -> None:
        """Raises BackendUnavailableError unless both sides start."""
        self._run, self._index, self._finding = run, index, run.result.findings[index]
        graphs = dict.fromkeys(ROLES, load_graph(run.model_path))
        if run.result.other_model is not None:
            graphs["candidate"] = copy_in(run)
        workspace, backends = workers.workspace, workers.backends
        self.sides = {role: ModelSide(graphs[role], workers.specs[role], backends[role], workspace) for role in ROLES}
        """Each on its own whole model."""
        self._graph = graph_at(graphs["baseline"], self._finding.scope)
        self.arbiter = ModelSide(self._graph, ARBITER, backends["baseline"], workspace, is_truth=True)
        for role, side in self.sides.items():
            backends[role](side.at_full_precision().spec).wait()
        backends["baseline"](ARBITER).start()

    def in_one_model(self, deadline: Deadline) -> InOneModel | None:
        """Return None if it takes both of two models. Raises DebuggerError if a run's only model does not show it."""
        if self._run.result.other_model is None or is_departure(self._finding):
            return InOneModel(*self._in_the_baseline(deadline))
        if is_of_conversion(self._finding):
            return None
        if found := self._two_models().in_one_model():
            role, harness, evidence = found
            return InOneModel(harness, evidence, role)
        try:
            return InOneModel(*self._in_the_baseline(deadline), "baseline")
        except NotReproducedError:
            return None

    def in_both_models(self) -> PairEvidence:
        """Raises DebuggerError if the difference does not show."""
        return self._two_models().in_both()

    def _two_models(self) -> TwoModels:
        return TwoModels(self._run, self._index, self.sides, self.arbiter)

    def _in_the_baseline(self, deadline: Deadline) -> tuple[Harness, Evidence]:
        sides = {role: side.on(self._graph) for role, side in self.sides.items()}
        if is_departure(self._finding):
            return reproduce_departure(self._run, self._index, sides, self.arbiter)
        nested = {role: NestedSide.of(side) if self._finding.needs_body else side for role, side in sides.items()}
        return reproduce(self._run.at(self._finding), self._index, nested, self.arbiter, deadline)
