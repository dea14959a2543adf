"""Make up inputs that a model accepts. The operators that read an input say what it may hold."""

from __future__ import annotations  # Naming numpy.random would import it, which a run with given inputs never needs.

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..errors import DebuggerError
from ..graph.graph import Graph
from ..graph.shapes import TensorType
from ..tensors.dtypes import is_float
from .call import Shape
from .domains import DATA, Boxes, Categories, Domain, Drawn, Exactly, Indices, Lengths, Mask, Numbers, Positions
from .hints import says
from .readers import Reader, Site, readers
from .rules import POSITIVE, domain_of
from .sizes import Axes, AxisKey, Kind, Sizes
from .steering import Setting, Settings, branch_reads, is_flag, switches

_MOST_ELEMENTS = 2**31
_STRICTEST_FIRST: tuple[type[Domain], ...] = (Exactly, Lengths, Categories, Indices, Mask, Boxes, Numbers)
_WORDS = Categories(("north", "south", "east", "west"))
_MOST_COEFFICIENTS = 8
_PROMPT = 3


@dataclass(frozen=True)
class Variation:
    """How a sample departs from the defaults."""

    sizes: Sizes = field(default_factory=dict)
    settings: Settings = field(default_factory=dict)
    pads_lone_row: bool = False
    """Whether a batch of 1 is padded. A larger one always is."""


@dataclass(frozen=True)
class Plan:
    """The shape and the domain of every input, for one variation."""

    sizes: Sizes
    shapes: Mapping[str, Shape]
    domains: Mapping[str, Domain]

    @property
    def elements(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    @property
    def symbols(self) -> dict[str, int]:
        return {key: size for key, size in self.sizes.items() if isinstance(key, str)}


class Generator:
    """Fills in the inputs that are not `given`, at the sizes that the user chose and default ones elsewhere."""

    def __init__(
        self,
        graph: Graph,
        given: Mapping[str, Any],
        shapes: Mapping[str, Sequence[int | None]],
        dims: Mapping[str, int],
    ) -> None:
        self.graph, self.given = graph, given
        given_shapes = {name: value.shape for name, value in given.items() if isinstance(value, np.ndarray)}
        self.slots = {name: TensorType.of(value) for name, value in graph.inputs.items()}
        for name, shape in (shapes := {**shapes, **given_shapes}).items():
            if self.slots[name].shape is None:
                self.slots[name] = replace(self.slots[name], shape=(None,) * len(shape))
        self.missing = [name for name in self.slots if name not in given]
        for name in self.missing:
            if self.slots[name].shape is None:
                raise DebuggerError(
                    f"The input '{name}' has no declared shape. Give one, or its values (--shape or --inputs)."
                )
        self.axes = Axes(graph, self.slots)
        # A site may have to infer every shape, and many variations leave the sizes as they are.
        self._site = functools.lru_cache(maxsize=2)(lambda shapes: Site(graph, dict(shapes)))
        self.chosen: dict[AxisKey, int] = self.axes.sizes_in(shapes)
        """The sizes that the user chose."""
        self.chosen.update(dims.items())
        self._own_shapes = shapes

    @functools.cached_property
    def switches(self) -> dict[str, list[Setting]]:
        return switches(self.graph, self.missing)

    def free_axes(self, *kinds: Kind) -> list[AxisKey]:
        return [key for key in self.axes.of_kind(*kinds) if key not in self.chosen]

    def plan(self, variation: Variation) -> Plan:
        # A tensor keeps its ordinary values until a variation sets it, but a flag needs a value in any case.
        firsts = {name: each[0] for name, each in self.switches.items() if is_flag(self.slots[name])}
        settings = {**firsts, **variation.settings}
        step, new = self.step(settings, variation.sizes), self.axes.new_tokens
        prompt = {new: _PROMPT} if step and new else {}
        sizes = self.axes.completed({**prompt, **step, **variation.sizes, **self.chosen})
        shapes = {name: self._shape(name, sizes) for name, slot in self.slots.items() if slot.shape is not None}
        site, past = self._site(tuple(shapes.items())), next((sizes[key] for key in self.axes.of_kind(Kind.PAST)), 0)
        domains = {}
        for name, shape in shapes.items():
            if (dtype := self.slots[name].dtype) is not None:
                domain = _domain(site, name, dtype, shape, past)
                if isinstance(domain, Lengths | Mask):
                    domain = replace(domain, pads_lone_row=variation.pads_lone_row)
                if name in variation.settings or (name in firsts and not isinstance(domain, Indices | Lengths | Mask)):
                    domain = _set(domain, settings[name].domain)
                domains[name] = domain
        return Plan(sizes, shapes, domains)

    def varied(self, start: Variation, sizes: Sizes, settings: Settings) -> Variation:
        """Return a variation of another. Sizes that follow from these, or from a decoder's branch, are chosen anew."""
        after = {**start.settings, **settings}
        stale = {*self.step(start.settings, {}), *self.step(after, {})} if settings else ()
        kept = {key: size for key, size in start.sizes.items() if key in self.axes.free and key not in stale}
        return Variation({**kept, **sizes}, after)

    def draw(self, plan: Plan, name: str, rng: np.random.Generator) -> Drawn:
        dtype, shape = self.slots[name].dtype, plan.shapes[name]
        if dtype is None or math.prod(shape) > _MOST_ELEMENTS:
            raise DebuggerError(f"The input '{name}' is too large or too odd to generate. Give its values (--inputs).")
        values, how = plan.domains[name].draw(shape, dtype, rng)
        return as_dtype(values, dtype), how

    def _shape(self, name: str, sizes: Sizes) -> Shape:
        shape = self.axes.shape(name, sizes)
        own = self._own_shapes.get(name, shape)
        return tuple(size if chosen is None else chosen for size, chosen in zip(shape, own, strict=True))

    def step(self, settings: Settings, sizes: Sizes) -> Sizes:
        """Return the sizes of a decoder's step: no past in a branch that reads none, or else one new token."""
        past, new = self.axes.of_kind(Kind.PAST), self.axes.new_tokens
        if not past:
            return {}
        flags = {name: each.domain.values for name, each in settings.items() if isinstance(each.domain, Exactly)}
        flags |= {name: value for name, value in self.given.items() if getattr(value, "size", 0) == 1}
        answers = {
            branch_reads(self.graph, name, bool(np.any(value)), self.axes.caches) for name, value in flags.items()
        }
        if False in answers:
            return dict.fromkeys(past, 0)
        # GroupQueryAttention takes several new tokens after a past only in a batch of 1.
        is_grouped = any(node.op_type == "GroupQueryAttention" for node in self.graph.operators)
        is_cached = True in answers or (is_grouped and {**sizes, **self.chosen}.get(past[0]) != 0)
        return {new: 1} if new and is_cached else {}


def as_dtype(values: Any, dtype: np.dtype) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(dtype, order="C")


def _set(ordinary: Domain, setting: Domain) -> Domain:
    """A mask that steers an If is full or partly padded, but never all padding."""
    if isinstance(ordinary, Mask) and getattr(setting, "values", ()) != (not ordinary.is_inverted,):
        return replace(ordinary, pads_lone_row=True)
    return setting


def _domain(site: Site, name: str, dtype: np.dtype, shape: Shape, past: int) -> Domain:
    asked = [each for reader in readers(site, name) if (each := _asked_by(reader, dtype, shape))]
    for kind in _STRICTEST_FIRST:
        if alike := [each for each in asked if isinstance(each, kind)]:
            domain = functools.reduce(lambda one, other: one.narrowed(other), alike)
            if isinstance(domain, Indices) and shape and says(name, "position") and not domain.shift:
                return Positions(past, min(domain.lengths))
            return domain
    return _hinted(site, name, dtype, shape, past)


def _asked_by(reader: Reader, dtype: np.dtype, shape: Shape) -> Domain | None:
    """Return what the input must hold to suit one reader."""
    flow = reader.flow
    if len(shape) > 1 and flow.scale >= 1000 and flow.shift == -flow.scale:  # As in (1 - mask) * -10000.
        return Mask()
    domain = domain_of(reader.call, reader.position)
    if domain is None and not is_float(dtype) and dtype.kind != "O" and len(shape) == 1:
        domain = _bounds_a_range(reader)
    if isinstance(domain, Boxes) and shape[-1:] not in ((4,), (5,)):
        return None
    if isinstance(domain, Categories) and isinstance(domain.known[0], str) != (dtype.kind == "O"):
        return None
    return domain.before(flow) if domain and (dtype.kind != "O" or isinstance(domain, Categories)) else None


def _bounds_a_range(reader: Reader) -> Domain | None:
    """A padding mask is made by comparing lengths with 0, 1, 2 and so on."""
    if reader.node.op_type not in ("Greater", "GreaterOrEqual", "Less", "LessOrEqual"):
        return None
    site = reader.flow.site
    other = site.source(reader.node.input_at(1 - reader.position), ("Cast", "Expand", "Reshape", "Unsqueeze"))
    maker, steps = site.graph.producer.get(other), site.constant(other)
    if steps is not None:
        return Lengths(steps.size) if steps.size > 1 and np.array_equal(steps.ravel(), np.arange(steps.size)) else None
    if maker and maker.op_type == "Range":
        known = (site.shape(other) or (None,))[0]
        return Lengths(known if isinstance(known, int) else _sequence_length(site.main) or 4)
    return None


def _hinted(site: Site, name: str, dtype: np.dtype, shape: Shape, past: int) -> Domain:
    if dtype.kind == "O":
        return _WORDS
    if says(name, "mask") and shape and not (is_float(dtype) and len(shape) > 2):
        return Mask(is_inverted=says(name, "padding"))
    if is_float(dtype):
        is_coefficient = math.prod(shape) <= _MOST_COEFFICIENTS or len(shape) == 1
        return (
            POSITIVE if is_coefficient and says(name, "rate scale sigma speed std temperature var variance") else DATA
        )
    if dtype.kind != "b" and says(name, "position") and shape:
        return Positions(past)
    if dtype.kind != "b" and says(name, "len length seqlen") and (longest := _sequence_length(site)):
        return Lengths(longest)
    return DATA


def _sequence_length(site: Site) -> int | None:
    """Return the second size of the first input that has one."""
    sizes = (shape[1] for name in site.graph.inputs if len(shape := site.input_shape(name) or ()) > 1)
    return next((size for size in sizes if isinstance(size, int)), None)
