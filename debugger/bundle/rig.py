"""The backends that a fault shows on, and how a specimen is judged on them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from ..analysis.bench import Bench, Runner, Trial
from ..analysis.judge import Judgement, Symptom, judge
from ..analysis.trace import trace
from ..backends.backend import Backend
from ..model.cut import Cut
from ..model.shapes import infer_types
from ..request import no_progress
from ..runs.results import Side
from ..runs.tensors import Workspace
from .specimen import Specimen


@dataclass(frozen=True)
class Evidence:
    """A specimen, and what it did."""

    specimen: Specimen
    bench: Bench
    judgement: Judgement

    @property
    def symptom(self) -> Symptom:
        assert self.judgement.symptom is not None
        return self.judgement.symptom

    def outputs(self, side: Side) -> dict[str, Any]:
        return {name: stored.load() for name, stored in self.judgement.outcomes[side].values.items()}


@dataclass(frozen=True)
class Rig:
    workspace: Workspace
    backends: Mapping[Side, Backend]
    healthy: Side
    """The side that computes the tensors inside a specimen."""
    attempts: int
    tolerance: float
    precise: Mapping[Side, Backend] | None = None
    """If a setting is to blame: the backends without it."""
    truth: tuple[Literal["arbiter", "expected"], Runner] | None = None
    """If both sides make the same mistake: what stands in for the baseline."""

    @property
    def runners(self) -> dict[Side, Runner]:
        baseline = self.truth[1] if self.truth else self.backends["baseline"]
        return {"baseline": baseline, "candidate": self.backends["candidate"]}

    @property
    def is_replay(self) -> bool:
        """Whether the right values are known only for the run's own inputs and weights."""
        return self.truth is not None and self.truth[0] == "expected"

    def judge(self, bench: Bench, trial: Trial) -> Judgement:
        bench = replace(bench, backends=self.runners, tolerance=self.tolerance)
        return judge(bench, trial, attempts=self.attempts, any_dtype=self.truth is not None)

    def examine(self, specimen: Specimen) -> Evidence:
        graph, values = specimen.graph, self.workspace.put(specimen.feeds)
        healthy = {self.healthy: self.backends[self.healthy]}
        types = infer_types(graph, thorough=any(each.traits.needs_shapes for each in self.backends.values()))
        bench = Bench(graph, self.workspace, healthy, types, specimen.symbols, values, no_progress)
        trace(bench, graph.operators)  # What rounding explains depends on the inner tensors too.
        bench = replace(bench, backends=self.runners, tolerance=self.tolerance)
        return Evidence(specimen, bench, self.judge(bench, bench.trial(Cut.of(graph, graph.operators, graph.outputs))))
