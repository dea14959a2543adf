"""The samples that a hunt tries: each kind of trouble once, the most promising first, and then mixtures of them."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..graph.graph import Graph
from ..graph.operands import scaling_tensors
from ..graph.shapes import TensorType, infer_types
from ..options import InputOptions
from ..tensors.dtypes import is_float, is_integer
from .domains import Boxes, Exactly, Numbers
from .extremes import EXTREMES
from .generate import Generator, Plan, Variation, as_dtype
from .readers import Site, readers
from .sample import Sample
from .sizes import AxisKey, Kind, Sizes
from .steering import Setting, Settings, combinations, described
from .thresholds import at_thresholds, boxes_at_threshold

_TRIED = {
    "thresholds": "values on the model's own thresholds",
    "edges": "indices, lengths and other parameters at the ends of their range",
    "random": "other random values",
} | {name: extreme.tried for name, extreme in EXTREMES.items()}
_EARLY, _LATE = ("thresholds", "edges", "ties", "large-offset", "zeros", "large-integers"), ("nan", "infinities")
_ODD = {Kind.BATCH: (3, 5), Kind.LENGTH: (3, 7, 13), Kind.PAST: (1, 3, 7), Kind.SIDE: (33, 63, 97)}
_PAST_A_BLOCK = {Kind.BATCH: (2,), Kind.LENGTH: (33, 65, 129), Kind.PAST: (31, 63), Kind.SIDE: (64, 96, 160)}
_MOST_AXES_ALONE = 6
_FEW_ELEMENTS, _ROOMY_BATCH = 256, 33
_LARGE_SIZES, _MOST_ELEMENTS, _FEW_NODES = (60_000, 4099, 515), 2**23, 200
_MOST_MISSES = 200


@dataclass(frozen=True)
class _Idea:
    """What one sample changes."""

    values: str = ""
    """A key of `_TRIED`."""
    name: str = ""
    tried: str = ""
    sizes: Sizes = field(default_factory=dict)
    settings: Settings = field(default_factory=dict)
    is_partial: bool = False
    """Whether some inputs keep their values."""


def hunted_samples(graph: Graph, options: InputOptions, first: Sample) -> Iterator[Sample]:
    """Yield seeded samples without end, unless nothing can vary. Sizes that the user chose by option never change."""
    hunt, misses, numbers = _Hunt(graph, options, first), 0, itertools.count(1)
    for idea in hunt.ideas():
        if sample := hunt.sample(idea):
            name = "-".join(filter(None, ("hunt", str(next(numbers)), idea.name, idea.values)))
            misses = 0
            yield replace(sample, name=name)
        elif (misses := misses + 1) > _MOST_MISSES:
            return


class _Hunt:
    def __init__(self, graph: Graph, options: InputOptions, first: Sample) -> None:
        self.graph, self.first, self.seed = graph, first, options.seed
        self.rng = np.random.default_rng([options.seed, 1])
        slots = {name: TensorType.of(value) for name, value in graph.inputs.items()}
        fixed = {name: first.values[name] for name, slot in slots.items() if slot.dtype is None}
        undeclared = {name: shape for name, shape in first.shapes.items() if slots[name].shape is None}
        self.generator = generator = Generator(graph, fixed, {**options.shapes, **undeclared}, options.dims)
        flags = {name: first.values[name] for name in generator.switches if first.values[name].size == 1}
        self.settings = {name: Setting("", Exactly((value.item(),), "as at first")) for name, value in flags.items()}
        self.sizes = generator.axes.sizes_in(first.shapes)
        self.plan = generator.plan(Variation(self.sizes, self.settings))
        # An integer may be a size to an operator that we do not know.
        integers = (name for name in generator.missing if is_integer(first.values[name].dtype))
        unknown = {
            name
            for name in integers
            if any(not each.call.graph.schema(each.node) for each in readers(Site(graph), name))
        }
        self.kept_small = scaling_tensors(graph) | unknown

    def ideas(self) -> Iterator[_Idea]:
        switches = self.generator.switches
        branches = [_Idea("", *described(each), settings=each) for each in (combinations(switches) if switches else ())]
        # A kernel's vector path, and most thresholds, need more elements than a batch of 2 has.
        is_tiny = sum(map(math.prod, self.first.shapes.values())) < _FEW_ELEMENTS
        roomy = _Idea(sizes=dict.fromkeys(self._axes(Kind.BATCH), _ROOMY_BATCH) if is_tiny else {})
        early, late = ([replace(roomy, values=each) for each in names] for names in (_EARLY, _LATE))
        others = [replace(roomy, values=each) for each in _TRIED if each not in (*_EARLY, *_LATE)]
        yield from filter(None, itertools.chain(*itertools.zip_longest(early + others, self._resized(), branches)))
        yield from late
        while True:
            for branch in branches or [_Idea()]:
                for resized in (_Idea(), roomy, *self._resized(branch.settings)):
                    kinds = [each for each in _TRIED if each not in _LATE or self.rng.random() < 0.5]
                    yield _Idea(
                        str(self.rng.choice(kinds)),
                        "-".join(filter(None, (branch.name, resized.name))),
                        ", ".join(filter(None, (branch.tried, resized.tried))),
                        resized.sizes,
                        branch.settings,
                        is_partial=self.rng.random() < 0.5,
                    )

    def sample(self, idea: _Idea) -> Sample | None:
        """Return None if the idea changes nothing in this model."""
        plan = self._plan(idea)
        values, origins, made_up = dict(self.first.values), dict(self.first.origins), set(self.first.generated)
        site, is_changed, has_values = Site(self.graph, plan.shapes), False, False
        for name in self.generator.missing:
            before, how = values[name], ""
            if (plan.shapes[name], plan.domains[name]) != (self.plan.shapes[name], self.plan.domains[name]):
                values[name], how = self._refitted(plan, name)
            is_picked = idea.values and values[name].size and not (idea.is_partial and self.rng.random() < 0.5)
            if is_picked and (changed := self._changed(idea.values, site, plan, name, values[name])) is not None:
                values[name], how, has_values = changed, _TRIED[idea.values], True
            if values[name].shape != before.shape or values[name].tobytes() != before.tobytes():
                origins[name], is_changed = f"made up with seed {self.seed}: {how}", True
                made_up.add(name)
        if not is_changed or (idea.values and not has_values):
            return None
        tried = ", and ".join(filter(None, (idea.tried, _TRIED.get(idea.values))))
        if self.first.given and (idea.values != "random" or made_up != set(values)):
            tried += ", starting from the given inputs"
        return Sample("", values, origins, plan.symbols, [], frozenset(made_up), tried)

    def _axes(self, *kinds: Kind, settings: Settings | None = None) -> list[AxisKey]:
        pinned = self.generator.step({**self.settings, **(settings or {})}, {})
        return [key for key in self.generator.free_axes(*kinds) if key not in pinned]

    def _resized(self, settings: Settings | None = None) -> Iterator[_Idea]:
        """Yield changes of size. Most keep axes of one kind equal, since a model may need that without saying so."""
        kinds = {key: self.generator.axes.free[key].kind for key in self._axes(*_ODD, settings=settings)}
        if not kinds:
            return

        def by_kind(choices: dict[Kind, tuple[int, ...]]) -> dict[AxisKey, int]:
            sizes = {kind: int(self.rng.choice(each)) for kind, each in choices.items()}
            return {key: sizes[kind] for key, kind in kinds.items()}

        groups: dict[str, list[AxisKey]] = {}
        for key in sorted(kinds, key=lambda key: kinds[key] is Kind.BATCH):
            if kinds[key] is not Kind.SIDE:
                unnamed = "the batch" if kinds[key] is Kind.BATCH else f"axis {key[-1]} of {key[0]}"
                groups.setdefault(key if isinstance(key, str) else unnamed, []).append(key)
        alone = list(groups.items())[:_MOST_AXES_ALONE]
        yield from (_Idea("", "size-1", f"{label} at 1", dict.fromkeys(keys, 1)) for label, keys in alone)
        yield _Idea("", "odd-sizes", "odd sizes", by_kind(_ODD))
        yield from (_Idea("", "size-0", f"{label} at 0", dict.fromkeys(keys, 0)) for label, keys in alone)
        if len(groups) > 1 or Kind.SIDE in kinds.values():
            unequal = {
                key: int(self.rng.choice(_ODD[kind])) + 2 * turn for turn, (key, kind) in enumerate(kinds.items())
            }
            yield _Idea("", "unequal-sizes", "another size on each axis", unequal)
        yield _Idea("", "longer", "sizes beyond a kernel's usual block", by_kind(_PAST_A_BLOCK))
        for label, keys in alone[:1]:
            if size := self._largest(keys):
                yield _Idea("", "large", f"{label} at {size:,}", dict.fromkeys(keys, size))

    def _largest(self, keys: list[AxisKey]) -> int | None:
        """Return a size at which kernels use threads, if every tensor is known to stay small."""
        for size in _LARGE_SIZES if not self.graph.controls and len(self.graph.operators) < _FEW_NODES else ():
            plan = self._plan(_Idea(sizes=dict.fromkeys(keys, size)))
            types = infer_types(self.graph, plan.shapes, symbolic=False)
            shapes = [types.get(name, TensorType()).sizes({}) for name in (*self.graph.inputs, *self.graph.producer)]
            if None not in shapes and sum(math.prod(shape or ()) for shape in shapes) <= _MOST_ELEMENTS:
                return size
        return None

    def _plan(self, idea: _Idea) -> Plan:
        if not (idea.sizes or idea.settings):
            return self.plan
        settings, kept = {**self.settings, **idea.settings}, self.generator.axes.free
        # Another branch of a decoder takes other sizes.
        step = (
            self.generator.step(self.settings, {}).keys() | self.generator.step(settings, {}) if idea.settings else ()
        )
        sizes = {key: size for key, size in self.sizes.items() if key in kept and key not in step}
        return self.generator.plan(Variation({**sizes, **idea.sizes}, settings))

    def _refitted(self, plan: Plan, name: str) -> tuple[np.ndarray, str]:
        """Return values for another shape or domain. The user's data is cropped or repeated."""
        given, shape = self.first.given.get(name), plan.shapes[name]
        if given is None or not given.size or not getattr(plan.domains[name], "is_data", False):
            return self.generator.draw(plan, name, self.rng)
        picks = (np.arange(size) % length for size, length in zip(shape, given.shape, strict=True))
        return np.asarray(given[np.ix_(*picks)]), "the given values, cropped or repeated"

    def _changed(self, kind: str, site: Site, plan: Plan, name: str, values: np.ndarray) -> np.ndarray | None:
        domain, dtype = plan.domains[name], values.dtype
        changed: Any = None
        if kind == "random":
            changed = domain.draw(values.shape, dtype, self.rng)[0]
        elif kind == "edges":
            changed = (domain.draw_edges(values.shape, dtype, self.rng) or [None])[0]
        elif kind == "thresholds" and isinstance(domain, Boxes):
            changed = boxes_at_threshold(site, name, values)
        elif isinstance(domain, Numbers) and domain.is_data and name not in self.kept_small:
            is_real = is_float(dtype) and dtype.kind != "c"
            if kind == "thresholds":
                changed = at_thresholds(site, name, values, self.rng) if is_real or is_integer(dtype) else None
            elif change := EXTREMES[kind].of_floats if is_real else is_integer(dtype) and EXTREMES[kind].of_integers:
                changed = change(values, self.rng)
            if changed is not None and domain.skips_zero:
                changed = np.where(changed == 0, np.ones_like(changed), changed)
        return None if changed is None else as_dtype(changed, dtype)
