"""Tell what quantising a region must cost from a conversion that is broken there.

Single elements of a quantised tensor are far off by design, so its error is taken as a whole. It is held against what
the steps account for: that of the result, those of the inputs, and one step in every weight.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..graph.graph import Graph
from ..graph.narrowing import only_converts, quantiser_of, unpacked_weight
from ..graph.node import Node
from ..graph.operators import is_quantised, makes_steps
from ..options import ACCEPTABLE_ERROR
from ..tensors.allowance import Allowance
from ..tensors.dtypes import is_float
from ..tensors.elements import error_between, gap_between, scale_of
from ..tensors.ports import Quantiser
from ..tensors.workspace import Values
from .alignment import Region
from .comparator import Comparator, Outcomes
from .side import ModelSide
from .trial import Trial

# Rounding moves a value by 0.29 steps on average, so a whole step in each weight is 3.5 times what quantising did.
_MARGIN = 1.5
_FITTED = ("DynamicQuantizeLinear", "DynamicQuantizeMatMul")
_UNSEEN_SHARE = 0.2  # What is allowed for the quantisers whose input or result no matched tensor shows.


@dataclass(frozen=True)
class Quantisers:
    """Where the candidate's model rounds a region's tensors to steps."""

    of_inputs: Mapping[str, Quantiser | None]
    """None for one that is fitted to each value as it comes."""
    of_outputs: Mapping[str, Quantiser]
    has_others: bool

    @classmethod
    def of(cls, region: Region) -> "Quantisers":
        baseline, graph = region.graphs
        ports, cut = region.ports(graph), region.cut(graph)
        fed = {ports[name].name: name for name in region.inputs if name in ports}
        outputs = {name: each for name in region.outputs if (each := quantiser_of(graph, ports[name].name))}
        last = {maker_of_steps(graph, ports[name].name) for name in outputs}
        inputs, others = {}, [node for node in region.cut(baseline).nodes if makes_steps(node)]
        for node in (node for node in cut.nodes if makes_steps(node) and node not in last):
            name, quantiser = fed.get(node.input_at(0)), quantiser_of(graph, node.outputs[0])
            if name and (node.op_type in _FITTED or (node.op_type == "QuantizeLinear" and quantiser)):
                inputs[name] = quantiser
            else:
                others.append(node)
        return cls(inputs, outputs, bool(others) or any(node.has_body for node in cut.nodes))

    def rounded_inputs(self, feeds: Values) -> Iterator[tuple[str, np.ndarray]]:
        for name, quantiser in self.of_inputs.items():
            value = feeds[name].load()
            yield name, (quantiser or Quantiser.fitting(value)).rounded(value)


def quantisation_allowances(
    comparator: Comparator, trial: Trial, outcomes: Outcomes, failing: Mapping[str, Allowance]
) -> dict[str, Allowance]:
    """Return a wider allowance for each of the failing outputs that quantisation explains."""
    baseline, candidate = (comparator.sides[role] for role in ("baseline", "candidate"))
    if not (isinstance(candidate, ModelSide) and trial.region.ports(candidate.graph)):
        return {}
    quantisers, ours, theirs = Quantisers.of(trial.region), outcomes["baseline"].values, outcomes["candidate"].values

    def with_inputs_rounded() -> tuple[Values, Values]:
        rounded = comparator.workspace.put_each(quantisers.rounded_inputs(trial.feeds))
        return ours, baseline.run(trial.fed(rounded)).values if rounded else {}

    def with_weights_moved() -> tuple[Values, Values]:
        moved = comparator.workspace.put_each(_moved_weights(candidate.graph, trial.region))
        return theirs, candidate.run(replace(trial, weights={candidate.graph: moved})).values if moved else {}

    errors = {name: _Error(ours[name].load(), theirs[name].load(), quantisers.of_outputs.get(name)) for name in failing}
    for error in errors.values():
        error.allowed += _UNSEEN_SHARE * quantisers.has_others
    experiments: list[Callable[[], tuple[Values, Values]]] = [with_weights_moved, with_inputs_rounded]
    for experiment in experiments:
        if not all(error.is_explained for error in errors.values()):
            still, moved = experiment()
            for name in errors.keys() & moved.keys():
                errors[name].allow(still[name].load(), moved[name].load())
    return {name: replace(failing[name], noise=error.largest) for name, error in errors.items() if error.is_explained}


class _Error:
    """One output's error within the range of its type, and how much of one is accounted for so far."""

    def __init__(self, right: Any, given: Any, quantiser: Quantiser | None) -> None:
        self.size, self.largest, self.allowed, self._scale = math.inf, 0.0, ACCEPTABLE_ERROR, 1.0
        if not (isinstance(right, np.ndarray) and isinstance(given, np.ndarray) and right.shape == given.shape):
            return
        held = right.clip(*quantiser.limits) if quantiser and is_float(right.dtype) else right
        self.largest = float(gap_between(held, given).max(initial=0)) * 1.001
        self.size = error_between(held, given) if self.largest < math.inf else math.inf
        self._scale = scale_of(held.reshape(-1)) or 1.0
        self.allowed += abs(quantiser.scale) / self._scale if quantiser else 0.0

    @property
    def is_explained(self) -> bool:
        return self.size <= self.allowed

    def allow(self, still: Any, moved: Any) -> None:
        if self.size < math.inf and np.shape(still) == np.shape(moved):
            self.allowed += _MARGIN * scale_of(gap_between(still, moved)) / self._scale


def maker_of_steps(graph: Graph, name: str) -> Node | None:
    node = graph.producer.get(name)
    while node and only_converts(graph, node) and not makes_steps(node):
        node = graph.producer.get(node.input_at(0))
    return node


def quantised_weights(graph: Graph, region: Region) -> Iterator[tuple[Node, str, np.ndarray]]:
    """Yield each node that reads a weight of 8 bits or fewer, with that weight's name and value."""
    for node in region.cut(graph).nodes:
        names = node.inputs[:1] if node.op_type.endswith("uantizeLinear") else node.inputs
        weights = ((name, unpacked_weight(graph, name)) for name in names if graph.is_weight(name))
        narrow = [
            (name, each) for name, each in weights if each is not None and each.itemsize == 1 and each.dtype != bool
        ]
        if narrow and (is_quantised(node) or node.op_type in ("Gather", "Cast")):
            yield node, *max(narrow, key=lambda each: each[1].size)  # The others are zero points.


def _moved_weights(graph: Graph, region: Region) -> Iterator[tuple[str, np.ndarray]]:
    """Flip the lowest bit of each quantised weight, which moves it a step up or down."""
    for node, name, weight in quantised_weights(graph, region):
        lowest = np.uint8(sum(1 << at for at in range(0, 8, node.attribute("bits", 8))))
        yield name, np.asarray(weight.view(np.uint8) ^ lowest).view(weight.dtype)
