"""How far a narrow model's outputs lie from the right ones, with nothing hidden by the CPU."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...comparison.alignment import Ports, Region, align
from ...comparison.noise import neutral
from ...comparison.side import ModelSide
from ...comparison.translation import inward, outward
from ...comparison.trial import Trial
from ...comparison.true_float16 import RoundingSide
from ...graph.graph import Graph
from ...graph.narrowing import narrow_types
from ...graph.shapes import symbols_in
from ...runtimes.outcome import Outcome
from ...tensors.channels import Channels, ruined_channels
from ...tensors.elements import loss_between
from ...tensors.ports import Port
from ...tensors.workspace import Values

Inputs = Mapping[str, Any]
"""One sample, by the names and in the types of the right side's model."""


@dataclass(frozen=True)
class Reading:
    """A model's outputs on some samples."""

    error: float | None
    """The largest of an output. None if a model did not run."""
    holds: bool
    """Whether that is within the tolerance, and no channel is ruined."""
    ruined: Mapping[str, Channels] = field(default_factory=dict)
    failure: str = ""
    is_simulated: bool = False
    """Whether the model also ran with every result rounded to float16."""

    @property
    def badness(self) -> tuple[bool, bool, float]:
        return self.error is None, not self.holds, self.error or 0.0


def worst(readings: Iterable[Reading]) -> Reading:
    return max(readings, key=lambda each: each.badness)


class Meter:
    """Measures models that have the inputs and the outputs of the narrow side's, on that side's backend."""

    def __init__(self, right: ModelSide, narrow: ModelSide, ports: Ports | None, tolerance: float) -> None:
        self._right, self._narrow, self._tolerance = right, narrow, tolerance
        self._ports = ports or {name: Port(name=name) for name in (*right.graph.inputs, *right.graph.outputs)}
        self._outputs = {name: self._ports[name] for name in right.graph.outputs if name in self._ports}
        self._known: dict[int, tuple[Inputs, Values, Outcome]] = {}
        self._whole = _whole(right.graph)
        self._has_float16 = "float16" in narrow_types(narrow.graph)

    def sides(self, graph: Graph) -> list[ModelSide]:
        """Return the narrow side for this model, and then one in true float16 if its backend may hide overflow."""
        side = self._narrow.on(graph)
        return [side, RoundingSide.of(neutral(side))] if self._has_float16 and not side.traits.uses_gpu else [side]

    def measure(self, graph: Graph, samples: Sequence[Inputs]) -> Reading:
        """Return the worst reading of any sample."""
        return worst(self.measure_each(graph, samples))

    def measure_each(self, graph: Graph, samples: Sequence[Inputs]) -> list[Reading]:
        prepared, whole = list(map(self._prepared, samples)), _whole(graph)
        readings = [[self._read(side, whole, *each) for each in prepared] for side in self.sides(graph)]
        return [_together(*each) for each in zip(*readings, strict=True)]

    def _prepared(self, sample: Inputs) -> tuple[Values, Outcome]:
        """Return the sample as the narrow model takes it, and the right outputs."""
        if id(sample) not in self._known:
            workspace = self._right.workspace
            feeds = workspace.put(sample)
            right = _run(self._right, self._whole, feeds)
            self._known[id(sample)] = sample, inward(workspace, self._ports, feeds), right
        return self._known[id(sample)][1:]

    def _read(self, side: ModelSide, whole: Region, feeds: Values, right: Outcome) -> Reading:
        if right.failure:
            return Reading(None, False, failure=f"the right side fails: {right.failure.brief}")
        if (outcome := _run(side, whole, feeds)).failure:
            return Reading(None, False, failure=f"it fails: {outcome.failure.brief}")
        given = outward(side.workspace, self._outputs, outcome.values)
        pairs = {name: (right.values[name].load(), stored.load()) for name, stored in given.items()}
        losses = {name: loss_between(*pair) for name, pair in pairs.items()}
        near = (name for name, loss in losses.items() if loss <= self._tolerance)
        ruined = {name: channels for name in near if (channels := ruined_channels(*pairs[name], self._tolerance))}
        error = max(losses.values(), default=0.0)
        return Reading(error, error <= self._tolerance and not ruined, ruined)


def _together(own: Reading, simulated: Reading | None = None) -> Reading:
    """The simulation runs on ONNX Runtime's CPU provider, which may lack an operator that the backend has."""
    if simulated is None or simulated.error is None:
        return own
    return replace(worst([own, simulated]), is_simulated=True)


def _run(side: ModelSide, whole: Region, feeds: Values) -> Outcome:
    fed = {name: feeds[name] for name in side.graph.inputs}
    return side.run(Trial(whole, fed, symbols_in(side.graph, fed), "untouched"))


def _whole(graph: Graph) -> Region:
    return Region.of(align(graph).blocks, graph.outputs)
