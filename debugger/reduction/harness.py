"""Run a reproducer on both sides, and judge it as `compare` would."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from ..comparison.alignment import Alignment, Region, align
from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement, Symptom, judge
from ..comparison.side import ModelSide, Side
from ..comparison.trace import Trace
from ..comparison.tracing import trace
from ..comparison.trial import Trial
from ..diagnosis.remedies import RaisePrecision
from ..store.results import Role
from .reproducer import Reproducer


@dataclass(frozen=True)
class Evidence:
    """A reproducer, and what the sides made of it."""

    reproducer: Reproducer
    comparator: Comparator
    arbiter: Side
    judgement: Judgement

    @property
    def symptom(self) -> Symptom:
        assert self.judgement.symptom is not None
        return self.judgement.symptom

    def outputs(self, role: Role) -> dict[str, Any]:
        return {name: stored.load() for name, stored in self.judgement.outcomes[role].values.items()}

    def traced(self) -> dict[str, Any]:
        """Return every tensor, as the healthy side computes it."""
        return {name: stored.load() for name, stored in self.comparator.reference.values.items()}


@dataclass(frozen=True)
class Harness:
    sides: Mapping[Role, ModelSide]
    arbiter: Side
    healthy: Role
    """The side that computes the tensors inside a reproducer."""
    attempts: int
    tolerance: float
    truth: Side | None = None
    """If both sides make the same mistake: what stands in for the baseline."""
    precision: np.dtype | None = None
    """If the fault needs a setting: the narrower float whose rounding is no part of the fault."""
    measures_noise: bool = True
    """Not where rounding is what is reported."""

    @property
    def is_recorded(self) -> bool:
        """Whether the right values are known only for the run's own inputs and weights."""
        return self.truth is not None and not self.truth.computes

    @property
    def full_precision(self) -> list[RaisePrecision]:
        """The remedies that switch off the sides' lossy settings, if they have any."""
        settings = {role: tuple(side.spec.precision_settings()) for role, side in self.sides.items()}
        return [RaisePrecision(role, each) for role, each in settings.items() if each]

    def comparator(self, alignment: Alignment, reference: Trace) -> Comparator:
        baseline, candidate = self.truth or self.sides["baseline"], self.sides["candidate"]
        sides: dict[Role, Side] = {"baseline": baseline.on(alignment.graph), "candidate": candidate.on(alignment.other)}
        comparator = Comparator(sides, alignment, reference, self.tolerance, precision=self.precision)
        return comparator.patient() if self.attempts > 1 else comparator

    def judge(self, comparator: Comparator, trial: Trial) -> Judgement:
        return judge(comparator, trial, attempts=self.attempts, measure_noise=self.measures_noise)

    def model_of(self, comparator: Comparator, trial: Trial) -> onnx.ModelProto:
        """Return one model of the trial that suits both sides."""
        strictest = max(self.sides.values(), key=lambda side: side.traits.needs_shapes)
        return strictest.on(comparator.alignment.graph).model_of(trial)

    def examine(self, reproducer: Reproducer, alignment: Alignment | None = None) -> Evidence:
        """`alignment` pairs the reproducer with a second model, which the candidate then runs."""
        graph = reproducer.graph
        alignment, healthy = alignment or align(graph), self.sides[self.healthy].on(graph)
        start = Trace(healthy, reproducer.symbols, healthy.workspace.put(reproducer.feeds))
        # What rounding explains depends on the inner tensors too.
        reference = trace({self.healthy: start}, alignment.blocks)[self.healthy]
        comparator = self.comparator(alignment, reference)
        trial = comparator.trial(Region.of(alignment.blocks, graph.outputs))
        earlier = [each for feeds, count in reproducer.earlier for each in [healthy.workspace.put(feeds)] * count]
        judgement = self.judge(comparator, trial.after({name: each[name] for name in trial.feeds} for each in earlier))
        return Evidence(reproducer, comparator, self.arbiter.on(graph), judgement)
