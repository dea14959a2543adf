"""Match tensors by shape and value, where a converter has fused or rewritten the steps between them."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..comparison.alignment import Alignment, align
from ..comparison.trace import Trace
from ..graph.graph import Graph
from ..graph.narrowing import quantiser_of
from ..inspection.traces import windows
from ..tensors.dtypes import is_float
from ..tensors.ports import LAYOUTS, Layout
from ..tensors.sketches import Likeness, Sketch, mutually_nearest
from .skeleton import skeleton_of
from .structure import Pairs, inputs_of_kernels

# Twins may lie so many times further apart than the models' outputs do, within these bounds.
_FURTHER, _NEAR, _HARDLY_RELATED = 30, 0.05, 1.2


@dataclass
class Seen:
    """What one run of a model showed of its steps' results."""

    sketches: dict[tuple[str, Layout], Sketch] = field(default_factory=dict)
    dtypes: dict[str, np.dtype] = field(default_factory=dict)


def observe(start: Trace, layouts: tuple[Layout, ...] = LAYOUTS) -> Seen:
    graph, seen = start.side.graph, Seen()
    skeleton = skeleton_of(graph)
    sources = {skeleton.face(name): name for name in skeleton.producer}
    for window, trace in windows(start, _with_seeds(graph)):
        for name in (name for block in window for name in block.outputs if name in trace.values):
            if (dtype := trace.values[name].dtype) is not None:
                seen.dtypes[name] = dtype
            if dtype is not None and name in sources:
                value = trace.values[name].load()
                if not is_float(dtype) and (quantiser := quantiser_of(graph, name)):
                    value = quantiser.dequantised(value)
                sketches = {layout: Sketch.of(value, layout) for layout in layouts}
                seen.sketches |= {(sources[name], layout): each for layout, each in sketches.items() if each}
    return seen


def _with_seeds(graph: Graph) -> Alignment:
    """Two models that draw in the same order then draw the same numbers."""
    seeds = itertools.count(1)
    blocks = [
        replace(block, by_graph={graph: (block.nodes[0].seeded(next(seeds)),)})
        if block.is_random and not block.nodes[0].has_body
        else block
        for block in align(graph).blocks
    ]
    return Alignment(graph, blocks)


class ByValue:
    def __init__(self, pairs: Pairs, baseline: Seen, candidate: Seen, outputs: Mapping[str, str]) -> None:
        """`outputs` has the sources of the two models' outputs."""
        self._pairs, self._theirs = pairs, candidate.sketches
        self._ours = {name: each for (name, _), each in baseline.sketches.items()}
        apart = max((self._distance(*pair) for pair in outputs.items()), default=0)
        self._within = min(max(_FURTHER * apart, _NEAR), _HARDLY_RELATED)

    def add_pairs(self) -> None:
        """Equal tensors in different places, such as each layer's indices, are left to the structure."""
        pairs, found = self._pairs, sorted(mutually_nearest(self._ours, self._theirs, self._within), key=self._rank)
        ours: dict[tuple[str, float], list[str]] = defaultdict(list)
        theirs: dict[tuple[str, float], list[str]] = defaultdict(list)
        for distance, name, (other, _) in found:
            ours[other, distance].append(name)
            theirs[name, distance].append(other)
        for distance, name, (other, layout) in found:
            if pairs.baseline.are_neighbours(ours[other, distance]) and pairs.candidate.are_neighbours(
                theirs[name, distance]
            ):
                pairs.add(name, other, "value", layout)

    def add_guesses(self) -> None:
        """Behind a gross fault the values tell nothing. A guess that is wrong fails later, and is dropped then."""
        pairs, steps = self._pairs, self._pairs.candidate.producer
        layouts = {
            steps[twin].node.domain: pairs.hows[name][1]
            for name, twin in pairs.twins.items()
            if twin in steps and pairs.hows[name][1] != "plain"
        }
        for name, other in list(inputs_of_kernels(pairs)) if self._within == _HARDLY_RELATED else ():
            layout = layouts.get(steps[other].node.domain, "plain") if other in steps else "plain"
            if self.is_plausible(name, other, layout):
                pairs.add(name, other, "order", layout)

    def is_plausible(self, name: str, other: str, layout: Layout = "plain") -> bool:
        if not (ours := self._ours.get(name)) or not (theirs := self._theirs.get((other, layout))):
            return layout == "plain"
        return ours.distance(theirs) <= self._within or (self._within == _HARDLY_RELATED and ours.shape == theirs.shape)

    def _distance(self, name: str, other: str) -> float:
        ours, theirs = self._ours.get(name), self._theirs.get((other, "plain"))
        if ours and theirs:
            # A label hides how far off the scores behind it are.
            return ours.distance(theirs) if ours.sample.size > 1 and (ours.sample % 1).any() else np.inf
        return np.inf

    def _rank(self, pair: Likeness[str, tuple[str, Layout]]) -> tuple[bool, bool, float, int, int]:
        """Among tensors that are about as near, such as those before and after a tiny bias, the structure decides."""
        distance, name, (other, layout) = pair
        step, twin = self._pairs.baseline.producer[name], self._pairs.candidate.producer[other]
        return step.operator != twin.operator, layout != "plain", distance, -step.node.index, -twin.node.index
