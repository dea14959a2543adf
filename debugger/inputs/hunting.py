"""The samples that a hunt tries. Each is the first sample, changed by one idea."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..graph.graph import Graph
from ..graph.operands import scaling_tensors
from ..graph.shapes import TensorType, plain_types
from ..options import InputOptions
from ..tensors.dtypes import is_float, is_integer
from .domains import Boxes, Exactly, Numbers
from .extremes import EXTREMES
from .generate import Generator, Plan, Variation, as_dtype
from .ideas import Idea, ideas
from .readers import Site, readers
from .sample import Sample
from .steering import Setting
from .thresholds import at_thresholds, boxes_at_threshold

_MOST_MISSES = 200
_MOST_ELEMENTS = 2**22


def hunted_samples(graph: Graph, options: InputOptions, first: Sample) -> Iterator[Sample]:
    """Yield seeded samples without end, unless nothing can vary. Sizes that the user chose by option never change."""
    hunt, misses, numbers = _Hunt(graph, options, first), 0, itertools.count(1)
    for idea in ideas(hunt.generator, hunt.start, hunt.rng):
        if sample := hunt.sample(idea):
            misses = 0
            yield replace(sample, name=f"hunt-{next(numbers)}-{idea.name}")
        elif (misses := misses + 1) > _MOST_MISSES:
            return


class _Hunt:
    def __init__(self, graph: Graph, options: InputOptions, first: Sample) -> None:
        self.graph, self.first, self.seed = graph, first, options.seed
        self.rng = np.random.default_rng([options.seed, 1])
        slots = {name: TensorType.of(value) for name, value in graph.inputs.items()}
        no_tensors = {name: first.values[name] for name, slot in slots.items() if slot.dtype is None}
        undeclared = {name: shape for name, shape in first.shapes.items() if slots[name].shape is None}
        self.generator = generator = Generator(graph, no_tensors, {**options.shapes, **undeclared}, options.dims)
        flags = {name: first.values[name] for name in generator.switches if first.values[name].size == 1}
        settings = {name: Setting("", Exactly((value.item(),), "as at first")) for name, value in flags.items()}
        self.start = Variation(generator.axes.sizes_in(first.shapes), settings)
        self.plan = generator.plan(self.start)
        integers = (name for name in generator.missing if is_integer(first.values[name].dtype))
        self.kept_small = scaling_tensors(graph).union(name for name in integers if _has_unknown_reader(graph, name))
        self.has_float16 = any(each.dtype == np.float16 for each in plain_types(graph).values())

    def sample(self, idea: Idea) -> Sample | None:
        """Return None if the idea does not apply to this model."""
        generator, first, plan = self.generator, self.first, self.plan
        if idea.sizes or idea.settings:
            plan = generator.plan(generator.varied(self.start, idea.sizes, idea.settings))
        if plan.elements > max(_MOST_ELEMENTS, 4 * self.plan.elements):
            return None
        values, how = dict(first.values), {}
        for name in generator.missing:
            if (plan.shapes[name], plan.domains[name]) != (self.plan.shapes[name], self.plan.domains[name]):
                values[name], how[name] = self._refitted(plan, name)
        if idea.values:
            picked = [name for name in generator.missing if not (idea.is_partial and self.rng.random() < 0.5)]
            tried = {name: self._changed(idea.values, plan, name, values[name]) for name in picked if values[name].size}
            if not (changed := {name: value for name, value in tried.items() if value is not None}):
                return None
            values |= changed
            how |= dict.fromkeys(changed, idea.values_tried)
        if not (made_up := [name for name in how if not np.array_equal(values[name], first.values[name])]):
            return None
        origins = first.origins | {name: f"made up with seed {self.seed}: {how[name]}" for name in made_up}
        is_from_given = first.given and not (idea.values == "random" and set(made_up) >= set(first.given))
        words = idea.tried + ", starting from the given inputs" * bool(is_from_given)
        return Sample("", values, origins, plan.symbols, [], first.generated.union(made_up), words)

    def _refitted(self, plan: Plan, name: str) -> tuple[np.ndarray, str]:
        """Return values for another shape or domain."""
        given, shape = self.first.given.get(name), plan.shapes[name]
        if given is None or not given.size or not getattr(plan.domains[name], "is_data", False):
            return self.generator.draw(plan, name, self.rng)
        picks = (np.arange(size) % length for size, length in zip(shape, given.shape, strict=True))
        return np.asarray(given[np.ix_(*picks)]), "the given values, cropped or repeated"

    def _changed(self, kind: str, plan: Plan, name: str, values: np.ndarray) -> np.ndarray | None:
        domain, dtype = plan.domains[name], values.dtype
        if kind in ("random", "edges"):
            drawn = (domain.draw if kind == "random" else domain.draw_edges)(values.shape, dtype, self.rng)
            return as_dtype(drawn[0], dtype) if drawn else None
        if kind == "thresholds" and isinstance(domain, Boxes):
            return boxes_at_threshold(Site(self.graph, plan.shapes), name, values)
        if not (isinstance(domain, Numbers) and domain.is_data) or name in self.kept_small:
            return None
        if (changed := self._extreme(kind, plan, name, values)) is None:
            return None
        return as_dtype(np.where(changed == 0, np.ones_like(changed), changed) if domain.skips_zero else changed, dtype)

    def _extreme(self, kind: str, plan: Plan, name: str, values: np.ndarray) -> np.ndarray | None:
        is_real = is_float(values.dtype) and values.dtype.kind != "c"
        if not (is_real or is_integer(values.dtype)):
            return None
        if kind == "thresholds":
            return at_thresholds(Site(self.graph, plan.shapes), name, values, self.rng)
        change = EXTREMES[kind].of_floats if is_real else EXTREMES[kind].of_integers
        # What is large in float32 would only overflow a model that computes in float16.
        if is_real and self.has_float16:
            values = as_dtype(values, np.dtype(np.float16))
        return change(values, self.rng) if change else None


def _has_unknown_reader(graph: Graph, name: str) -> bool:
    """An integer may be a size to an operator that has no schema."""
    return any(not each.flow.site.graph.schema(each.node) for each in readers(Site(graph), name))
