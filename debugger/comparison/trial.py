"""What a side is asked to run."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from ..graph.graph import Graph
from ..tensors.dtypes import is_integer
from ..tensors.workspace import Values
from .alignment import Region

Form = Literal["untouched", "screening", "exact", "frozen"]
"""How a side writes the region as a model.

- `untouched`: it runs its whole model, as the user gave it.
- `screening`: it declares the shapes that ONNX's own inference finds, if its runtime runs any shape the same way.
  That can clear a node or make it a suspect, but no node is blamed on it.
- `exact`: it declares every static dimension that symbolic inference finds.
- `frozen`: every dimension is static, and small parameters are constants. Some runtimes need that.
"""

_SMALL_ELEMENTS = 64


@dataclass(frozen=True)
class Trial:
    """A region and the values that it is fed. Any side can run it, on its own model."""

    region: Region
    feeds: Values
    symbols: Mapping[str, int]
    """The sample's size for each named dimension."""
    form: Form = "exact"
    constants: Values = field(default_factory=dict)
    """Inputs that are written into the model."""
    weights: Mapping[Graph, Values] = field(default_factory=dict)
    """Values that stand in for some of a model's weights."""
    earlier: tuple[Values, ...] = ()
    """What a new session is fed first, run by run, for a fault that needs those runs."""
    is_translated: bool = False
    """Whether its values already have the names and the types of the candidate's own model."""

    @property
    def runs(self) -> tuple[Values, ...]:
        """The feeds of each of its session's runs."""
        return (*self.earlier, self.feeds)

    @property
    def spells(self) -> list[tuple[Values, int]]:
        """The earlier runs' feeds, each with how many times in a row it is fed."""
        return [(feeds, len(list(alike))) for feeds, alike in itertools.groupby(self.earlier)]

    def fed(self, feeds: Values) -> "Trial":
        """Return the trial with other values for some inputs."""
        return replace(self, feeds={**self.feeds, **feeds})

    def after(self, earlier: Iterable[Values]) -> "Trial":
        return replace(self, earlier=tuple(earlier))

    def frozen(self) -> "Trial":
        data = {node.input_at(0) for node in self.region.nodes}
        constants = {
            name: stored
            for name, stored in self.feeds.items()
            if stored.shape is not None and stored.dtype is not None
            if len(stored.shape) <= 1 and math.prod(stored.shape) <= _SMALL_ELEMENTS
            if name not in data or is_integer(stored.dtype)
            if all(feeds[name].has_bits_of(stored) for feeds in self.earlier)
        }
        feeds = {name: stored for name, stored in self.feeds.items() if name not in constants}
        return replace(self, form="frozen", feeds=feeds, constants=constants)
