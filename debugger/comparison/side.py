"""One side of a comparison: a model on a backend, or recorded tensors."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np
import onnx

from ..graph.graph import Graph
from ..options import DEFAULT_MEMORY
from ..runtimes.outcome import Failure, Outcome, Traits
from ..runtimes.spec import Setting, Spec
from ..store.results import ROLES, Role
from ..tensors.dtypes import coarsest
from ..tensors.packs import dtype_named
from ..tensors.workspace import Values, Workspace
from .translation import inward, outward
from .trial import Trial
from .trial_model import model_of, untouched_file

_MOST_REPEATS = 200
_heavy_run = threading.Lock()


class Runner(Protocol):
    """What a side needs of a backend. `runtimes.backend.Backend` explains each method."""

    @property
    def traits(self) -> Traits: ...

    def restart(self) -> None: ...

    def run(
        self,
        model: Path,
        feeds: Values,
        outputs: Sequence[str],
        *,
        known: Values | None = None,
        disabled_optimizers: Sequence[str] = (),
        settings: Sequence[Setting] = (),
        timeout: float | None = None,
        is_whole: bool = False,
        is_fresh: bool = False,
        repeats: int = 1,
    ) -> Outcome: ...


class Side(ABC):
    computes = True
    """Whether its outputs follow its inputs, so that it has rounding to measure."""
    is_truth = False
    """Whether its values are right by definition. They may then have another dtype than the model's."""

    @abstractmethod
    def run(self, trial: Trial, known: Values | None = None) -> Outcome:
        """Run the trial. An output that has the bits of its `known` value shares that value's file."""

    def run_until_changed(self, trial: Trial, last: Outcome, seconds: float) -> Outcome:
        """Run the trial again, and on for about so many seconds while it gives the `last` bits."""
        return self.run(trial, last.values)

    @abstractmethod
    def on(self, graph: Graph) -> "Side":
        """Return the side for another model."""


@dataclass(frozen=True)
class RecordedSide(Side):
    """Tensors from elsewhere. It cannot be cut: it is right only for a region that is fed the sample's own values."""

    values: Values
    computes = False
    is_truth = True

    def run(self, trial: Trial, known: Values | None = None) -> Outcome:
        return Outcome({name: self.values[name] for name in trial.region.outputs})

    def on(self, graph: Graph) -> "RecordedSide":
        return self


@dataclass(frozen=True)
class ModelSide(Side):
    """A model, a backend and its settings. It runs any region of its own model."""

    graph: Graph
    spec: Spec
    runners: Callable[[Spec], Runner]
    """Gives this side's backend for a spec. Each spec keeps its worker."""
    workspace: Workspace
    memory: int = DEFAULT_MEMORY
    disabled_optimizers: tuple[str, ...] = ()
    session_settings: tuple[Setting, ...] = ()
    """Some of its backend's `cures`. Unlike a key of the spec, they need no worker of their own."""
    lowers_ir_version: bool = False
    is_truth: bool = False
    is_fresh: bool = False
    """Whether each of its runs is the first of a new session, whatever earlier runs a trial has."""

    @property
    def backend(self) -> Runner:
        return self.runners(self.spec)

    @property
    def traits(self) -> Traits:
        return self.backend.traits

    @property
    def ir_version(self) -> int:
        return self.graph.oldest_ir_version if self.lowers_ir_version else self.graph.proto.ir_version

    def on(self, graph: Graph) -> "ModelSide":
        return replace(self, graph=graph)

    def with_settings(self, settings: Sequence[Setting]) -> "ModelSide":
        return replace(self, spec=self.spec.with_settings(settings))

    def at_full_precision(self) -> "ModelSide":
        return replace(self, spec=self.spec.at_full_precision())

    def fresh(self) -> "ModelSide":
        return replace(self, is_fresh=True)

    def keeps_session(self, trial: Trial) -> bool:
        """Whether the trial's weights are small enough for both sides to hold them from one run to the next."""
        cut = trial.region.cut(self.graph)
        return sum(weight.length for weight in self.graph.weights_for(cut.nodes, cut.weights)) <= 2 * self.memory

    def model_of(self, trial: Trial) -> onnx.ModelProto:
        """Return the model that it runs for a trial."""
        model = model_of(self.graph, trial.region.cut(self.graph), self.in_own_terms(trial), self.traits)
        model.ir_version = self.ir_version
        return model

    def run(
        self,
        trial: Trial,
        known: Values | None = None,
        timeout: float | None = None,
        model: onnx.ModelProto | None = None,
        repeats: int = 1,
    ) -> Outcome:
        """`model` is a rewriting of `model_of(trial)` that runs in its place, with no earlier runs."""
        if not (ports := trial.region.ports(self.graph)):
            return self._run(trial, known, timeout, model, repeats)
        # To convert a known value takes as long as to store the new one, so only repeats are worth it.
        useful = (name for name in trial.region.outputs if known and name in known and not known[name].is_dropped)
        known = {name: known[name] for name in useful if known and (repeats > 1 or ports[name].is_plain)}
        outcome = self._run(self.in_own_terms(trial), inward(self.workspace, ports, known), timeout, model, repeats)
        exposed = {name: ports[name] for name in trial.region.outputs if not outcome.failure}
        return replace(outcome, values=outward(self.workspace, exposed, outcome.values))

    def in_own_terms(self, trial: Trial) -> Trial:
        """Return the trial with the names and the types that its own model has."""
        if trial.is_translated or not (ports := trial.region.ports(self.graph)):
            return trial
        feeds, constants, *earlier = (inward(self.workspace, ports, each) for each in (trial.feeds, trial.constants))
        for each, count in trial.spells:
            earlier += [inward(self.workspace, ports, each)] * count
        return replace(trial, feeds=feeds, constants=constants, earlier=tuple(earlier), is_translated=True)

    def _run(
        self, trial: Trial, known: Values | None, timeout: float | None, model: onnx.ModelProto | None, repeats: int
    ) -> Outcome:
        cut = trial.region.cut(self.graph)
        if trial.form == "untouched" and not trial.weights:
            path = untouched_file(self.graph, self.workspace, self.ir_version)
            inputs, outputs = list(self.graph.inputs), [name for name in self.graph.outputs if name in cut.outputs]
        else:
            for weight in self.graph.weights_for(cut.nodes, cut.weights):
                weight.copy_to(self.workspace.folder)
            path = self.workspace.model_file((model or self.model_of(trial)).SerializeToString(), trial.region.serial)
            inputs, outputs = [name for name in cut.inputs if name not in trial.constants], list(cut.outputs)
        if model is not None:
            inputs = [value.name for value in model.graph.input if value.name in trial.feeds]
        earlier = () if self.is_fresh or self.is_truth or model is not None else trial.earlier

        def run(feeds: Values, known: Values | None, repeats: int, is_fresh: bool) -> Outcome:
            return self.backend.run(
                path,
                {cut.fed_as(name): feeds[name] for name in inputs},  # Some runtimes go by the order in the file.
                outputs,
                known=known,
                disabled_optimizers=self.disabled_optimizers,
                settings=self.session_settings,
                timeout=timeout,
                is_whole=trial.form == "untouched",
                is_fresh=is_fresh,
                repeats=repeats,
            )

        def run_all() -> Outcome:
            if not earlier:
                return run(trial.feeds, known, repeats, self.is_fresh)
            if failure := run(earlier[0], None, 1, is_fresh=True).failure:
                return Outcome(failure=Failure("declined", f"its first run fails already: {failure.message}"))
            for feeds, count in trial.after(earlier[1:]).spells:
                if (outcome := run(feeds, None, count, is_fresh=False)).failure:
                    return outcome
            return run(trial.feeds, known, 1, is_fresh=False)

        if self.keeps_session(trial):
            return run_all()
        with _heavy_run:  # So that only one worker at a time holds these weights.
            outcome = run_all()
            self.backend.restart()
            return outcome

    def run_until_changed(self, trial: Trial, last: Outcome, seconds: float) -> Outcome:
        affordable = 1 if last.fastest is None or self.is_fresh else int(seconds / max(last.fastest, 1e-9))
        return self.run(trial, last.values, repeats=min(max(affordable, 1), _MOST_REPEATS))


def notes_on_backends(sides: Mapping[Role, ModelSide]) -> list[str]:
    """Return what the user should know about the two specs."""
    baseline, candidate = (sides[role] for role in ROLES)
    notes = [*baseline.traits.notes, *candidate.traits.notes]
    if baseline.traits.release != candidate.traits.release:
        notes.append(candidate.spec.note_beside(baseline.spec))
    return list(dict.fromkeys(filter(None, notes)))


def lowest_precision(sides: Iterable[ModelSide]) -> np.dtype | None:
    """Return the narrowest float that a setting makes one of the sides compute in."""
    return coarsest(dtype_named(side.spec.narrow_type) for side in sides if side.spec.precision_settings())
