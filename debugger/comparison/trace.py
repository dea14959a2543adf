"""One side's values for one sample."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..errors import DebuggerError
from ..graph.dataflow import outputs_of
from ..graph.shapes import TensorType, plain_types
from ..inputs.sample import Sample
from ..runtimes.outcome import Failure, Outcome
from ..store.results import Role
from ..tensors.workspace import Stored, Values
from .alignment import Block, Region
from .side import ModelSide
from .trial import Form, Trial


@dataclass(frozen=True)
class Trace:
    """It never changes: tracing more blocks gives a new one."""

    side: ModelSide
    symbols: Mapping[str, int]
    values: Values
    """What the side's blocks are fed: the sample, its own results, and the other side's where it failed."""
    outcomes: Mapping[Block, Outcome] = field(default_factory=dict)
    """The run that each block was part of, without its values. A block that could not be fed has none."""
    seconds: float = 0.0
    """The time that the successful runs took."""

    @classmethod
    def of(cls, side: ModelSide, sample: Sample) -> "Trace":
        """Return a trace that holds only the sample."""
        return cls(side, sample.symbols, side.workspace.put(sample.values))

    def with_values(self, values: Values) -> "Trace":
        return replace(self, values={**self.values, **values})

    def failure(self, block: Block) -> Failure | None:
        return self.outcomes[block].failure if block in self.outcomes else None

    def ran(self, block: Block) -> bool:
        return block in self.outcomes and self.outcomes[block].failure is None

    def outcome_of(self, block: Block) -> Outcome:
        """Return the run of a block that ran, with that block's values."""
        return replace(self.outcomes[block], values={name: self.values[name] for name in block.outputs})

    def own_values(self) -> Values:
        """Return the values without those that were borrowed."""
        borrowed = set(outputs_of(block for block in self.outcomes if not self.ran(block)))
        return {name: stored for name, stored in self.values.items() if name not in borrowed}

    def can_feed(self, blocks: Block | Region) -> bool:
        return all(name in self.values for name in blocks.inputs)

    def value(self, name: str) -> Any:
        """Return a tensor or a weight."""
        return self.fetch([name])[name].load() if name in self.values else self.side.graph.weight(name)

    def at_hand(self, name: str) -> Any:
        """Return a tensor or a weight, or None if it would have to be computed."""
        stored = self.values.get(name)
        return self.side.graph.weight(name) if stored is None or stored.is_dropped else stored.load()

    def dtype(self, name: str) -> np.dtype | None:
        if name in self.values:
            return self.values[name].dtype
        return plain_types(self.side.graph).get(name, TensorType()).dtype

    def shape(self, name: str) -> tuple[int, ...] | None:
        if name in self.values:
            return self.values[name].shape
        weight = self.side.graph.initializers.get(name)
        return tuple(weight.dims) if weight else getattr(self.side.graph.weight(name), "shape", None)

    def trial(self, region: Region, form: Form = "exact", feeds: Values | None = None) -> Trial:
        """Return a trial that feeds the region from this trace, apart from what `feeds` has."""
        if form == "untouched" and self.side.graph.scope:  # A body has no file of its own.
            form = "screening"
        given, made = feeds or {}, set(outputs_of(region.blocks))
        passed_through = [name for name in region.outputs if name in self.values and name not in made]
        names = self.side.graph.inputs if form == "untouched" else (*region.inputs, *passed_through)
        fetched = self.fetch(name for name in names if name not in given)
        return Trial(region, {name: fetched.get(name) or given[name] for name in names}, self.symbols, form)

    def fetch(self, names: Iterable[str]) -> dict[str, Stored]:
        """Return the values, and compute again those whose files were dropped for the disk budget."""
        values = {name: self.values[name] for name in names}
        if lost := [name for name, stored in values.items() if stored.is_dropped]:
            makers, needed = [], set(lost)
            for block in sorted(self.outcomes, key=lambda block: -block.index):
                if not needed.isdisjoint(block.outputs):
                    makers.append(block)
                    needed.update(name for name in block.inputs if self.values[name].is_dropped)
            outcome = self.side.run(self.trial(Region.of(makers, lost), "screening"))
            if outcome.failure:
                raise DebuggerError("A tensor past the disk budget cannot be computed again. Raise it (--disk).")
            values |= outcome.values
        return values


Traces = Mapping[Role, Trace]
