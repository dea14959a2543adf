"""Follow each NaN and infinity of a graph's outputs back to the node where it first arises."""

import itertools
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import ml_dtypes
import numpy as np

from ..comparison.alignment import Region, align
from ..comparison.trace import Trace
from ..comparison.visits import Visit, visits
from ..graph import operators
from ..graph.dataflow import ancestors, descendants, outputs_of
from ..graph.graph import Graph
from ..graph.node import Node
from ..tensors.dtypes import is_float
from ..tensors.elements import parts
from .traces import traced, windows

Kind = Literal["NaN", "infinity"]
Spot = tuple[str, Kind]
"""A tensor, and what it holds."""

_MOST_ORIGINS = 5
_MOST_ITERATIONS = 1024
_MASK_BELOW = -1e9
_WEIGHTED_SUMS = ("Conv", "Gemm", "MatMul")


@dataclass(frozen=True)
class Origin:
    trace: Trace
    """Of the graph or the body that holds the node."""
    node: Node
    tensor: str
    kind: Kind
    weight: str = ""
    """The weight that holds it already."""
    iterations: tuple[int, ...] = ()


@dataclass
class Sources:
    """Where some spots come from."""

    origins: dict[str, list[Origin]] = field(default_factory=dict)
    """By the tensor of this graph that first shows them, since they may lie in the body of its node."""
    inputs: set[str] = field(default_factory=set)
    has_meant: bool = False
    """Whether the model also makes one on purpose, as a mask."""
    turned_at: Origin | None = None
    """A node that turns an input's infinity into NaN. It is the origin if that input proves to be a mask."""

    def add(self, other: "Sources") -> None:
        self.origins |= other.origins
        self.inputs |= other.inputs
        self.has_meant |= other.has_meant
        self.turned_at = self.turned_at or other.turned_at


def kinds_in(value: Any) -> set[Kind]:
    if isinstance(value, list):
        return set().union(*map(kinds_in, value))
    kinds: set[Kind] = set()
    if isinstance(value, np.ndarray) and is_float(value.dtype):
        flat = value.reshape(-1)
        for part in (flat[each] for each in parts(flat.size)):
            if not (finite := np.isfinite(part)).all():
                kinds.update("NaN" if each else "infinity" for each in np.unique(np.isnan(part[~finite])))
    return kinds


class Search:
    """A walk back through one trace. It reads only the tensors along the way, and the inputs of their nodes."""

    def __init__(self, trace: Trace, iterations: tuple[int, ...] = ()) -> None:
        self._trace, self._graph, self._iterations = trace, trace.side.graph, iterations
        self._kinds: dict[str, set[Kind]] = {}
        self._ends: dict[Node, Region] = {}
        self._inner: dict[tuple[Node, int | None], Search] = {}
        """With `_ends`, it spares a body a session and a trace for each of its node's outputs."""

    def sources(self, spots: Collection[Spot]) -> Sources:
        """Return where the spots come from, without the origins whose values are discarded on the way."""
        found = self._walk(spots)
        shown_at = [name for name in outputs_of(self._graph.operators) if name in found.origins][:_MOST_ORIGINS]
        if shown_at and len(found.origins) + len(found.inputs) + found.has_meant > 1:
            shown_at = self._reaching(shown_at, [*found.origins, *found.inputs], {name for name, _ in spots})
        return replace(found, origins={name: found.origins[name] for name in shown_at})

    def _walk(self, spots: Iterable[Spot]) -> Sources:
        found, pending = Sources(), set(spots)
        for node in reversed(self._graph.operators):
            for spot in sorted(pending.intersection(itertools.product(node.outputs, ("NaN", "infinity")))):
                pending.update(self._step(node, *spot, found))
        found.inputs.update(name for name, _ in pending if name in self._graph.inputs)
        found.has_meant |= any(self._graph.is_weight(name) for name, _ in pending)
        return found

    def _step(self, node: Node, tensor: str, kind: Kind, found: Sources) -> list[Spot]:
        """Add to `found` what the node itself contributes, and return the spots that it only passes on."""
        holding = [name for name in node.inputs if kind in self._kinds_of(name)]
        passed: list[Spot] = [(name, kind) for name in holding if not self._graph.is_weight(name)]
        here = Origin(self._trace, node, tensor, kind, iterations=self._iterations)
        if node.has_body:
            inner = self._within(node, tensor, kind)
            found.has_meant |= inner.has_meant
            if inner.origins:
                found.origins[tensor] = [each for origins in inner.origins.values() for each in origins]
            # An infinity from a body that could not be followed may be a mask.
            if inner.origins or holding or kind == "infinity" or (inner.has_meant and not inner.inputs):
                return passed
            here = inner.turned_at or here
        if holding:
            for weight in filter(self._graph.is_weight, holding):
                if self._is_damaged(node, weight, kind):
                    found.origins[tensor] = [replace(here, weight=weight)]
                else:
                    found.has_meant = True
            return passed
        if operators.is_exact(node) or (kind == "infinity" and self._makes_a_mask(node, tensor)):
            found.has_meant = True
        elif kind == "NaN" and (behind := self._infinities_behind(node)):
            found.add(replace(behind, turned_at=here) if behind.inputs else behind)
        else:
            found.origins[tensor] = [here]
        return []

    def _infinities_behind(self, node: Node) -> Sources | None:
        """Return the sources of the infinities that the node turns into NaN, unless they are all meant."""
        infinite = [name for name in node.inputs if "infinity" in self._kinds_of(name)]
        behind = self._walk((name, "infinity") for name in infinite)
        # Softmax takes -inf for a mask, however it was made. Its NaN is from a row that is masked throughout.
        is_masked = "Softmax" in node.op_type and not any(np.any(self._trace.value(n) == np.inf) for n in infinite)
        return behind if behind.inputs or (behind.origins and not is_masked) else None

    def _is_damaged(self, node: Node, weight: str, kind: Kind) -> bool:
        """A lone NaN is a filler, and infinities are masks or bounds, unless they are summed."""
        return self._trace.value(weight).size > 1 if kind == "NaN" else node.op_type.startswith(_WEIGHTED_SUMS)

    def _makes_a_mask(self, node: Node, tensor: str) -> bool:
        """Whether its infinities are a mask constant that has overflowed, or the logarithm of a mask's zeros."""
        value, producer = self._trace.value(tensor), self._graph.producer.get(node.input_at(0))
        if not isinstance(value, np.ndarray) or np.any(value == np.inf):
            return False
        fed = [each for each in map(self._trace.value, node.inputs) if isinstance(each, np.ndarray)]
        if node.op_type == "Log":
            return not (producer and operators.computes(producer)) and np.unique(fed[0]).tolist() == [0, 1]
        return any(map(_holds_a_mask_constant, fed))

    def _within(self, node: Node, tensor: str, kind: Kind) -> Sources:
        """Search the runs of a body in order. Only one whose outputs show something new is traced."""
        found, seen, leading = Sources(), set[Spot](), set[str]()
        for visit in itertools.islice(visits(self._trace, node), _MOST_ITERATIONS):
            leading = leading or _outputs_leading_to(tensor, node, visit.body)
            region = self._ends[node] = self._ends.get(node) or _ends_of(visit)
            values = visit.start.side.run(visit.start.trial(region, "screening")).values if region.blocks else {}
            ends = visit.start.with_values(values)
            spots = {(name, each) for name in leading for each in kinds_in(ends.at_hand(name))}
            if fresh := {spot for spot in spots - seen if kind == "NaN" or spot[1] == kind}:
                seen |= fresh
                if (key := (node, visit.iteration)) not in self._inner:
                    self._inner[key] = Search(traced(visit.start), (*self._iterations, *visit.iterations))
                found.add(self._inner[key].sources(fresh))
                if found.origins:
                    break
        return found

    def _reaching(self, tensors: list[str], sources: Collection[str], ends: set[str]) -> list[str]:
        """Return the tensors that still spoil the ends when every other source is made finite."""
        trace, blocks = self._trace, sorted(self._trace.outcomes, key=lambda block: block.index)
        later = descendants((each for each in blocks if set(sources).isdisjoint(each.outputs)), sources)
        region = Region.of(ancestors(later, ends), (name for name in outputs_of(later) if name in ends))
        if not region.blocks:
            return [name for name in tensors if name in ends]
        mended = trace.side.workspace.put({name: _made_finite(trace.value(name)) for name in sources})

        def pattern(kept: str) -> list[bytes] | None:
            feeds = {name: stored for name, stored in mended.items() if name != kept}
            outcome = trace.side.run(trace.trial(region, "screening", feeds))
            return None if outcome.failure else [_pattern(stored.load()) for stored in outcome.values.values()]

        clean = pattern("")
        return [name for name in tensors if name in ends or clean is None or pattern(name) != clean]

    def _kinds_of(self, name: str) -> set[Kind]:
        if name not in self._kinds:
            is_dropped = name in self._trace.values and self._trace.values[name].is_dropped
            self._kinds[name] = self._of_all.get(name, set()) if is_dropped else kinds_in(self._trace.at_hand(name))
        return self._kinds[name]

    @cached_property
    def _of_all(self) -> dict[str, set[Kind]]:
        """One more trace is cheaper than computing each dropped tensor again, from the last one that was kept."""
        start = Trace(self._trace.side, self._trace.symbols, self._trace.fetch(self._graph.inputs))
        return {name: kinds_in(trace.at_hand(name)) for window, trace in windows(start) for name in outputs_of(window)}


def _ends_of(visit: Visit) -> Region:
    alignment = align(visit.body)
    return alignment.exposing_outputs(alignment.blocks)


def _outputs_leading_to(tensor: str, node: Node, body: Graph) -> set[str]:
    """Return the body's output that becomes this one of its node, and the states that it needs from earlier runs."""
    is_loop = node.op_type == "Loop"
    results = [value.name for value in body.proto.graph.output][is_loop:]
    states = {"Loop": node.proto.input[2:], "Scan": node.proto.input[: -node.attribute("num_scan_inputs", 0)]}
    handed_on = dict(zip(list(body.inputs)[2 * is_loop :], results[: len(states.get(node.op_type, ()))], strict=False))
    leading = {inner for inner, outer in zip(results, node.proto.output, strict=False) if outer == tensor}
    while True:
        read = {*leading, *(name for each in ancestors(body.operators, leading) for name in each.inputs)}
        if not (more := {handed_on[name] for name in read & handed_on.keys()} - leading):
            return leading
        leading |= more


def _holds_a_mask_constant(values: np.ndarray) -> bool:
    if not is_float(values.dtype) or values.dtype.kind == "c":
        return False
    return np.unique(values[values <= max(_MASK_BELOW, float(ml_dtypes.finfo(values.dtype).min))]).size == 1


def _made_finite(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_made_finite, value))
    return np.where(np.isfinite(value), value, np.ones((), value.dtype))


def _pattern(value: Any) -> bytes:
    """Return where the NaNs and the infinities stand."""
    if isinstance(value, list):
        return b"".join(map(_pattern, value))
    return np.packbits([np.isnan(value), np.isinf(value)]).tobytes()
