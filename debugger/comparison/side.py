"""One side of a comparison: a model on a backend, or recorded tensors."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np
import onnx

from ..graph.graph import Graph
from ..options import DEFAULT_MEMORY
from ..runtimes.outcome import Outcome, Traits
from ..runtimes.spec import Setting, Spec
from ..tensors.dtypes import coarsest
from ..tensors.packs import dtype_named
from ..tensors.workspace import Values, Workspace
from .trial import Trial
from .trial_model import copy_weight, model_of, untouched_file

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
        timeout: float | None = None,
        is_whole: bool = False,
    ) -> Outcome: ...


class Side(ABC):
    computes = True
    """Whether its outputs follow its inputs, so that it has rounding to measure."""
    is_truth = False
    """Whether its values are right by definition. They may then have another dtype than the model's."""

    @abstractmethod
    def run(self, trial: Trial, known: Values | None = None) -> Outcome:
        """Run the trial. An output that has the bits of its `known` value shares that value's file."""

    @abstractmethod
    def on(self, graph: Graph) -> "Side":
        """Return the side for another model with the same tensor names."""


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
    lowers_ir_version: bool = False
    is_truth: bool = False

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

    def model_of(self, trial: Trial) -> onnx.ModelProto:
        """Return the model that it runs for a trial."""
        model = model_of(self.graph, trial.region.cut(self.graph), trial, self.traits)
        model.ir_version = self.ir_version
        return model

    def run(
        self,
        trial: Trial,
        known: Values | None = None,
        timeout: float | None = None,
        model: onnx.ModelProto | None = None,
    ) -> Outcome:
        """`model` is a rewriting of `model_of(trial)` that runs in its place."""
        cut = trial.region.cut(self.graph)
        large = [name for name in cut.weights if name in self.graph.weights]
        if trial.form == "untouched" and not trial.weights:
            path = untouched_file(self.graph, self.workspace, self.ir_version)
            inputs, outputs = list(self.graph.inputs), [name for name in self.graph.outputs if name in cut.outputs]
        else:
            for name in large:
                copy_weight(self.graph, self.workspace, name)
            path = self.workspace.model_file((model or self.model_of(trial)).SerializeToString(), trial.region.serial)
            inputs, outputs = [name for name in cut.inputs if name not in trial.constants], list(cut.outputs)
        if model is not None:
            inputs = [value.name for value in model.graph.input if value.name in trial.feeds]
        feeds = {cut.fed_as(name): trial.feeds[name] for name in inputs}  # Some runtimes go by the order in the file.

        def run() -> Outcome:
            return self.backend.run(
                path,
                feeds,
                outputs,
                known=known,
                disabled_optimizers=self.disabled_optimizers,
                timeout=timeout,
                is_whole=trial.form == "untouched",
            )

        if sum(self.graph.weights[name].length for name in large) <= 2 * self.memory:
            return run()
        with _heavy_run:  # So that only one worker at a time holds these weights.
            outcome = run()
            self.backend.restart()
            return outcome


def lowest_precision(sides: Iterable[ModelSide]) -> np.dtype | None:
    """Return the narrowest float that a setting makes one of the sides compute in."""
    return coarsest(dtype_named(side.spec.narrow_type) for side in sides if side.spec.precision_settings())
