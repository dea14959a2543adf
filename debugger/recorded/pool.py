"""The tensors of a recording, and which of them a computed tensor looks like."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..inputs.recording import Recording
from ..tensors.dtypes import coarsest, is_float
from ..tensors.sketches import Sketch

_MANY = 1 / 3
NEAR = 0.5
"""Further apart than this, two tensors are unrelated as far as their values tell."""


class Entry(NamedTuple):
    """A recorded tensor, with its axes in one of the orders that the model may have them in."""

    name: str
    axes: tuple[int, ...] = ()
    """Empty for the recorded order."""


class Pool:
    """The distinct tensors of a recording. A block returns what its last layer did, and that layer is the maker."""

    def __init__(self, recording: Recording, inputs: Mapping[str, object]) -> None:
        self.recording = recording
        self.sketches: dict[Entry, Sketch] = {}
        self.first: dict[str, str] = {}
        """For each recorded tensor, the first that has its bits."""
        self.inputs: dict[str, str] = {}
        """The recorded tensors that are merely inputs of the model, each with that input."""
        firsts: dict[object, str] = {}
        dtypes = []
        for name in recording.call.makers:
            value = recording.load(name)
            self.first[name] = firsts.setdefault((value.shape, hashlib.sha256(value.tobytes()).digest()), name)
            if self.first[name] == name:
                for axes in self._orders(value):
                    form = value.transpose(axes) if axes else value
                    if sketch := Sketch.of(form):
                        self.sketches[Entry(name, axes)] = sketch
                    if fed := next((fed for fed, each in inputs.items() if _equal(form, each)), None):
                        self.inputs[name] = fed
                dtypes.append(value.dtype)
        self.position = {name: at for at, name in enumerate(self.first)}
        floats = list(filter(is_float, dtypes))
        narrow = [each for each in floats if each.itemsize < 4]
        self.precision = coarsest(narrow) if len(narrow) >= _MANY * len(floats) else None
        """The 16-bit float that the framework computed in, if that is more than a stray tensor's."""
        self.by_shape: dict[tuple[int, ...], list[Entry]] = defaultdict(list)
        """Without the inputs, and those whose elements are all the same: they say nothing."""
        for entry, sketch in self.sketches.items():
            if sketch.spread and entry.name not in self.inputs:
                self.by_shape[sketch.shape].append(entry)
        self._stacks: dict[tuple[int, ...], np.ndarray] = {}

    def value(self, entry: Entry) -> np.ndarray:
        value = self.recording.load(entry.name)
        return value.transpose(entry.axes) if entry.axes else value

    def nearest(self, computed: Sketch) -> Entry:
        """The pool must have a tensor of this shape."""
        entries = self.by_shape[computed.shape]
        if computed.shape not in self._stacks:
            self._stacks[computed.shape] = np.array([self.sketches[each].sample for each in entries], np.float64)
        return entries[int(np.linalg.norm(self._stacks[computed.shape] - computed.sample, axis=1).argmin())]

    def _orders(self, value: np.ndarray) -> Iterator[tuple[int, ...]]:
        """An export keeps PyTorch's layout. Another framework may have the channels last, or first."""
        yield ()
        if (rank := value.ndim) > 2 and not self.recording.manifest:
            yield from dict.fromkeys([(0, rank - 1, *range(1, rank - 1)), (0, *range(2, rank), 1)])


def _equal(recorded: np.ndarray, fed: object) -> bool:
    return isinstance(fed, np.ndarray) and recorded.shape == fed.shape and np.array_equal(recorded, fed)
