"""Run parts of the model on recorded values, so that no error from further up reaches them."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ..comparison.alignment import Alignment, Block, Region
from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement, judge
from ..comparison.side import RecordedSide
from ..comparison.trace import Trace
from ..comparison.trial import Form, Trial
from ..graph.dataflow import outputs_of
from ..inspection.traces import windows
from ..matching.skeleton import Step, skeleton_of
from ..store.results import Role
from ..tensors.dtypes import coarsest, epsilon
from ..tensors.sketches import Sketch
from ..tensors.workspace import Stored, Values
from .pool import Entry, Pool

S = TypeVar("S", Block, Step)
Pins = Mapping[str, Entry]
"""The model's tensors whose recorded value stands in for them."""

_KEPT_ON_DISK = 64
# What is fed may have been rounded on its way into the model, and even a Relu passes that on.
_UNITS_OF_FLOAT32, _UNITS_OF_16_BITS = 8, 2


class Replay:
    def __init__(self, comparator: Comparator, pool: Pool) -> None:
        self.comparator, self.pool, self.alignment = comparator, pool, comparator.alignment
        self._reference, self._skeleton = comparator.reference, skeleton_of(comparator.alignment.graph)
        self.stored: Callable[[Entry, np.dtype | None], Stored] = functools.lru_cache(_KEPT_ON_DISK)(self._store)
        """Return a recorded tensor in the workspace: in this dtype, or else in its own."""

    def region(self, tensors: Collection[str], pins: Pins) -> Region:
        """Return the blocks that compute the tensors from the nearest pinned ones."""
        return Region.of(_leading_to(tensors, self.alignment.producer, pins), tensors)

    def core(self, tensor: str, pins: Pins) -> list[Block]:
        """Return those of a tensor's blocks that its data goes through: no Cast, and no shape arithmetic."""
        blocks, nodes = self.region([tensor], pins).blocks, {step.node for step in self._steps([tensor], pins)}
        return [block for block in blocks if not nodes.isdisjoint(block.nodes)] or list(blocks)

    def carries_data(self, block: Block) -> bool:
        return not self._skeleton.nodes.isdisjoint(block.nodes)

    def inputs_behind(self, tensors: Iterable[str], pins: Pins) -> set[str]:
        """Return the model's inputs whose values, and not only their shapes, reach the tensors past the pins."""
        read = {name for step in self._steps(tensors, pins) for name in step.inputs}
        return read & self.alignment.graph.inputs.keys()

    def run(self, tensors: Collection[str], pins: Pins) -> Values:
        """Return the baseline's results, which are none if it fails."""
        trial = self._trial(self.region(tensors, pins), pins, "screening")
        return self._reference.side.run(trial).values if tensors else {}

    def judged(self, role: Role, tensor: str, entry: Entry, pins: Pins, form: Form = "screening") -> Judgement:
        """Hold one side's result against the recorded one."""
        comparator, region = self.comparator, self.region([tensor], pins)
        entries = (entry, *(pins[name] for name in region.inputs if name in pins))
        dtypes = (self.stored(each, None).dtype for each in entries)
        precision = coarsest(
            [self.pool.precision, *(each for each in dtypes if each is not None and each.itemsize < 4)]
        )
        narrow = coarsest([precision, *map(self._reference.dtype, (*region.inputs, tensor)), np.dtype("f4")])
        assert narrow is not None
        slack = epsilon(narrow) * (_UNITS_OF_FLOAT32 if narrow.itemsize == 4 else _UNITS_OF_16_BITS)
        comparator = replace(comparator, precision=precision, tolerance=max(comparator.tolerance, slack))
        recorded = RecordedSide({tensor: self.stored(entry, None)})
        return judge(comparator.between(comparator.sides[role], recorded), self._trial(region, pins, form))

    def sketches(self, blocks: Iterable[Block], pins: Pins) -> dict[str, Sketch]:
        """Return a sketch of what each of the blocks makes of the pinned values, within the memory budget."""
        reference, graph = self._reference, self.alignment.graph
        region = self.region([name for name in outputs_of(blocks) if name not in pins], pins)
        fed = {**reference.fetch(graph.inputs), **self._feeds(region, pins)}
        found: dict[str, Sketch] = {}
        for window, trace in windows(Trace(reference.side, reference.symbols, fed), Alignment(graph, region.blocks)):
            made = (name for name in outputs_of(window) if name in trace.values and name not in pins)
            found |= {name: sketch for name in made if (sketch := Sketch.of(trace.values[name].load()))}
        return found

    def _steps(self, tensors: Iterable[str], pins: Pins) -> set[Step]:
        source = self._skeleton.source
        return _leading_to([*map(source, tensors)], self._skeleton.producer, {*map(source, pins)})

    def _trial(self, region: Region, pins: Pins, form: Form) -> Trial:
        return self._reference.trial(region, form, self._feeds(region, pins))

    def _feeds(self, region: Region, pins: Pins) -> Values:
        return {name: self.stored(pins[name], self._reference.dtype(name)) for name in region.inputs if name in pins}

    def _store(self, entry: Entry, dtype: np.dtype | None) -> Stored:
        value = self.pool.value(entry)
        with np.errstate(all="ignore"):
            return self.comparator.workspace.put({"": value if dtype is None else value.astype(dtype, copy=False)})[""]


def _leading_to(tensors: Collection[str], producer: Mapping[str, S], ends: Collection[str]) -> set[S]:
    found: set[S] = set()
    waiting = list(tensors)
    for name in waiting:
        if name in producer and (step := producer[name]) not in found:
            found.add(step)
            waiting += (each for each in step.inputs if each not in ends)
    return found
