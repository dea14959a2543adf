"""The bench: a graph, its known values, and backends to run cuts of it on."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnx

from ..backends.backend import Traits
from ..backends.outcome import Outcome
from ..errors import DebuggerError
from ..model.cut import Cut, as_initializer, build_model, declare_input
from ..model.dtypes import is_integer
from ..model.graph import Graph, Node
from ..model.shapes import TensorType
from ..model.weights import external_tensor
from ..request import Budget, Progress
from ..runs.results import SIDES, Side
from ..runs.tensors import Stored, Values, Workspace
from .parallel import at_once

_SMALL_ELEMENTS = 64
_heavy_run = threading.Lock()


class Runner(Protocol):
    """What the analysis needs of a backend."""

    @property
    def traits(self) -> Traits: ...

    def start(self) -> None: ...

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
    ) -> Outcome: ...


@dataclass(frozen=True)
class Trial:
    """A cut as a file, with its feeds: ready to run."""

    cut: Cut
    path: Path
    feeds: Values
    frozen: bool = False
    quick: bool = False
    weights: Values | None = None
    """Those that stand in for the graph's own. Held here, so that their files outlive the trial's runs."""


@dataclass(frozen=True)
class Bench:
    graph: Graph
    workspace: Workspace
    backends: Mapping[Side, Runner]
    types: Mapping[str, TensorType]
    symbols: Mapping[str, int]
    values: Values
    """What cuts are fed: the inputs, then the baseline's trace, with the candidate's values where it has none."""
    progress: Progress
    tolerance: float = 0.0
    budget: Budget = field(default_factory=Budget)
    thorough_types: Callable[[], Mapping[str, TensorType]] | None = None
    """Gives more shapes than `types` has, but takes time."""
    own_units: dict[Node, float] = field(default_factory=dict)
    """By how many units each innocent node was seen to round differently, alone."""
    nudged_weights: dict[tuple[Any, ...], Stored | None] = field(default_factory=dict)

    @property
    def takes_any_shape(self) -> bool:
        return all(backend.traits.takes_any_shape for backend in self.backends.values())

    def between(self, baseline: Runner, candidate: Runner) -> "Bench":
        return replace(self, backends={"baseline": baseline, "candidate": candidate})

    def restart(self) -> None:
        for backend in self.backends.values():
            backend.restart()

    def can_feed(self, node: Node) -> bool:
        return all(name in self.values or self.graph.is_weight(name) for name in node.inputs)

    def value(self, name: str) -> Any:
        return self._fetch([name])[name].load() if name in self.values else self.graph.weight(name)

    def dtype(self, name: str) -> np.dtype | None:
        return self.values[name].dtype if name in self.values else self.types.get(name, TensorType()).dtype

    def shape(self, name: str) -> tuple[int, ...] | None:
        if name in self.values:
            return self.values[name].shape
        weight = self.graph.initializers.get(name)
        return tuple(weight.dims) if weight else getattr(self.graph.weight(name), "shape", None)

    def trial(
        self,
        cut: Cut,
        feeds: Values | None = None,
        *,
        weights: Values | None = None,
        freeze: bool = False,
        quick: bool = False,
    ) -> Trial:
        """Write a cut. `feeds` and `weights` override values; `freeze` makes small parameters constant.

        A `quick` cut may declare fewer dimensions as static, where that makes no difference to the backends.
        """
        overrides = feeds or {}
        known = self._fetch([name for name in cut.inputs if name not in overrides])
        fed = {name: known.get(name) or overrides[name] for name in cut.inputs}
        quick = quick and self.takes_any_shape
        types = self.thorough_types() if self.thorough_types and not quick else self.types
        constants = {name: self._as_weight(name, stored) for name, stored in (weights or {}).items()}
        if freeze:
            constants |= {name: as_initializer(name, fed.pop(name).load()) for name in self._parameters(cut, fed)}
        inputs = [self._declare(name, stored, types, static=freeze) for name, stored in fed.items()]
        with_shapes = any(backend.traits.needs_shapes for backend in self.backends.values())
        model = build_model(self.graph, cut, inputs, types, weights=constants, with_shapes=with_shapes)
        path = self.workspace.new_path(".onnx")
        path.write_bytes(model.SerializeToString())
        return Trial(cut, path, fed, freeze, quick, weights)

    def variant(
        self, trial: Trial, feeds: Values | None = None, *, cut: Cut | None = None, weights: Values | None = None
    ) -> Trial:
        """Write a trial again, declared in the same way, with some other values or nodes."""
        fed = trial.feeds | (feeds or {})
        return self.trial(cut or trial.cut, fed, weights=weights, freeze=trial.frozen, quick=trial.quick)

    def run(self, trial: Trial, side: Side, **options: Any) -> Outcome:
        options.setdefault("known", self.values)
        backend, weights = self.backends[side], self.graph.weights
        if sum(weights[name].length for name in trial.cut.weights if name in weights) <= 2 * self.budget.memory:
            return backend.run(trial.path, trial.feeds, trial.cut.outputs, **options)
        with _heavy_run:  # So that only one worker at a time holds these weights.
            outcome = backend.run(trial.path, trial.feeds, trial.cut.outputs, **options)
            backend.restart()
            return outcome

    def run_on(self, trial: Trial, sides: Sequence[Side] = SIDES) -> dict[Side, Outcome]:
        return at_once(lambda side: self.run(trial, side), sides)

    def _fetch(self, names: Sequence[str]) -> Values:
        """Return the values, and compute again those that were dropped for the disk budget."""
        values = {name: self.values[name] for name in names}
        if lost := [name for name, stored in values.items() if stored.is_dropped]:
            dropped = {name for name, stored in self.values.items() if stored.is_dropped}
            makers, needed = [], set(lost)
            for node in reversed(self.graph.operators):
                if not needed.isdisjoint(node.outputs):
                    makers.append(node)
                    needed.update(dropped.intersection(node.inputs))
            outcome = self.run(self.trial(Cut.of(self.graph, makers, lost), quick=True), "baseline")
            if outcome.failure:
                raise DebuggerError("A tensor past the disk budget cannot be computed again. Raise --disk.")
            values |= outcome.values
        return values

    def _declare(
        self, name: str, stored: Stored, types: Mapping[str, TensorType], *, static: bool
    ) -> onnx.ValueInfoProto:
        declared = self.graph.inputs.get(name)
        if declared and not static and (stored.shape is None or TensorType.of(declared).admits(stored.shape)):
            return declared
        inferred = TensorType(shape=stored.shape) if static else types.get(name, TensorType())
        return declare_input(name, stored.load(), inferred, self.symbols)

    def _as_weight(self, name: str, stored: Stored) -> onnx.TensorProto:
        if name not in self.graph.weights:
            return as_initializer(name, stored.load())
        place = stored.reference
        return external_tensor(self.graph.initializers[name], place["file"], place["offset"], place["length"])

    def _parameters(self, cut: Cut, fed: Values) -> list[str]:
        data = {node.input_at(0) for node in cut.nodes}
        return [
            name
            for name, stored in fed.items()
            if stored.shape is not None and stored.dtype is not None
            if len(stored.shape) <= 1 and np.prod(stored.shape) <= _SMALL_ELEMENTS
            if name not in data or is_integer(stored.dtype)
        ]


def other(side: Side) -> Side:
    return "candidate" if side == "baseline" else "baseline"
