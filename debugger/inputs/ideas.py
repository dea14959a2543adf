"""What a hunt tries, in order: each kind of trouble once, the most promising first, and then mixtures of them."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..graph.node import Node
from ..graph.operators import sums
from ..graph.shapes import TensorType, infer_types
from .call import Shape
from .extremes import EXTREMES
from .generate import Generator, Variation
from .sizes import AxisKey, Kind, Sizes
from .steering import Settings, combinations, described

_VALUES = {
    "thresholds": "values on the model's own thresholds",
    "edges": "indices, lengths and other parameters at the ends of their range",
    "random": "other random values",
} | {name: extreme.tried for name, extreme in EXTREMES.items()}
_EARLY = ("thresholds", "edges", "ties", "large-offset", "zeros", "large-integers")
_LATE = ("nan", "infinities")  # A hunt ends at its first finding, and these find the faults that matter least.
_ODD = {Kind.BATCH: (3, 5), Kind.LENGTH: (3, 7, 13), Kind.PAST: (1, 3, 7), Kind.SIDE: (33, 63, 97)}
_PAST_A_BLOCK = {Kind.BATCH: (2,), Kind.LENGTH: (33, 65, 129), Kind.PAST: (31, 63), Kind.SIDE: (64, 96, 160)}
_MOST_AXES_ALONE = 6
_FEW_ELEMENTS, _ROOMY_BATCH = 256, 33
_LARGE_SIZES, _MOST_ELEMENTS, _FEW_NODES = (60_000, 4099, 515), 2**23, 200
_MOST_TERMS = 5000  # Any plain float32 sum of many more drifts, which would be our doing.


@dataclass(frozen=True)
class Idea:
    """What one sample changes."""

    label: str = ""
    meaning: str = ""
    """The label is a name for the sizes and settings, and this says it in words."""
    sizes: Sizes = field(default_factory=dict)
    settings: Settings = field(default_factory=dict)
    values: str = ""
    """The kind of values, such as "ties"."""
    is_partial: bool = False
    """Whether some inputs keep their values."""

    @property
    def name(self) -> str:
        return "-".join(filter(None, (self.label, self.values)))

    @property
    def values_tried(self) -> str:
        return _VALUES.get(self.values, "")

    @property
    def tried(self) -> str:
        return ", and ".join(filter(None, (self.meaning, self.values_tried)))

    def with_sizes_of(self, other: "Idea") -> "Idea":
        label = "-".join(filter(None, (self.label, other.label)))
        return Idea(label, ", ".join(filter(None, (self.meaning, other.meaning))), other.sizes, self.settings)


def ideas(generator: Generator, start: Variation, rng: np.random.Generator) -> Iterator[Idea]:
    """Yield ideas without end. `start` has the first sample's sizes and settings. Many ideas will not apply."""
    branches = [Idea(*described(each), settings=each) for each in combinations(generator.switches)]
    # A kernel's vector path, and most thresholds, need more elements than a batch of 2 has.
    is_tiny = generator.plan(start).elements < _FEW_ELEMENTS
    roomy = Idea(sizes=dict.fromkeys(generator.free_axes(Kind.BATCH), _ROOMY_BATCH) if is_tiny else {})
    values = [replace(roomy, values=each) for each in dict.fromkeys((*_EARLY, *_VALUES)) if each not in _LATE]
    turns = itertools.zip_longest(values, _resized(generator, start, rng), branches)
    yield from filter(None, itertools.chain.from_iterable(turns))
    yield from (replace(roomy, values=each) for each in _LATE)
    for branch in itertools.cycle(branches or [Idea()]):
        here = replace(start, settings={**start.settings, **branch.settings})
        for resized in (Idea(), roomy, *_resized(generator, here, rng)):
            kind, is_partial = str(rng.choice(list(_VALUES))), rng.random() < 0.5
            yield replace(branch.with_sizes_of(resized), values=kind, is_partial=is_partial)


def _resized(generator: Generator, start: Variation, rng: np.random.Generator) -> Iterator[Idea]:
    """Yield changes of size. Some keep axes of one kind equal, since a model may need that without saying so."""
    pinned = generator.step(start.settings, {})
    kinds = {key: generator.axes.free[key].kind for key in generator.free_axes(*_ODD) if key not in pinned}
    if not kinds:
        return

    def by_kind(choices: dict[Kind, tuple[int, ...]]) -> Sizes:
        sizes = {kind: int(rng.choice(each)) for kind, each in choices.items()}
        return {key: sizes[kind] for key, kind in kinds.items()}

    alone = list(_labelled(kinds).items())[:_MOST_AXES_ALONE]
    yield from (Idea("size-1", f"{label} at 1", dict.fromkeys(keys, 1)) for label, keys in alone)
    yield Idea("odd-sizes", "odd sizes", by_kind(_ODD))
    yield from (Idea("size-0", f"{label} at 0", dict.fromkeys(keys, 0)) for label, keys in alone)
    if len(alone) > 1 or Kind.SIDE in kinds.values():
        unequal = {key: int(rng.choice(_ODD[kind])) + 2 * turn for turn, (key, kind) in enumerate(kinds.items())}
        yield Idea("unequal-sizes", "another size on each axis", unequal)
    yield Idea("longer", "sizes beyond a kernel's usual block", by_kind(_PAST_A_BLOCK))
    for label, keys in alone[:1]:
        if size := _largest(generator, start, keys):
            yield Idea("large", f"{label} at {size:,}", dict.fromkeys(keys, size))


def _labelled(kinds: dict[AxisKey, Kind]) -> dict[str, list[AxisKey]]:
    """Return the axes that may vary alone, the batch last. Unnamed batch axes are taken to be one."""
    groups: dict[str, list[AxisKey]] = {}
    for key in sorted(kinds, key=lambda key: kinds[key] is Kind.BATCH):
        if kinds[key] is not Kind.SIDE:
            unnamed = "the batch" if kinds[key] is Kind.BATCH else f"axis {key[-1]} of {key[0]}"
            groups.setdefault(key if isinstance(key, str) else unnamed, []).append(key)
    return groups


def _largest(generator: Generator, start: Variation, keys: list[AxisKey]) -> int | None:
    """Return a size at which kernels use threads, if every tensor is known to stay small."""
    graph = generator.graph
    for size in _LARGE_SIZES if not graph.controls and len(graph.operators) < _FEW_NODES else ():
        plan = generator.plan(generator.varied(start, dict.fromkeys(keys, size), {}))
        types = infer_types(graph, plan.shapes, symbolic=False)
        sizes = {name: types.get(name, TensorType()).sizes({}) for name in (*graph.inputs, *graph.producer)}
        shapes = {name: shape for name, shape in sizes.items() if shape is not None}
        is_small = len(shapes) == len(sizes) and sum(map(math.prod, shapes.values())) <= _MOST_ELEMENTS
        if is_small and not (size > _MOST_TERMS and any(_sums_along(node, shapes, size) for node in graph.operators)):
            return size
    return None


def _sums_along(node: Node, shapes: Mapping[str, Shape], size: int) -> bool:
    """Whether the node adds up the axis of this size. A Scatter spreads its terms, and is where threads race."""
    reads, keeps = (any(size in shapes.get(name, ()) for name in names) for names in (node.inputs, node.outputs))
    return sums(node) and not node.op_type.startswith("Scatter") and reads and (not keeps or node.op_type == "CumSum")
