"""Pair the two models' inputs and outputs, which may differ in name, order and width."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..comparison.alignment import Alignment, Block, Ports, Region, align
from ..comparison.side import ModelSide
from ..comparison.trace import Trace
from ..errors import DebuggerError
from ..graph.bodies import bodies
from ..graph.graph import Graph
from ..graph.shapes import TensorType
from ..options import ACCEPTABLE_ERROR
from ..parallel import meanwhile
from ..tensors.allowance import describe
from ..tensors.dtypes import are_of_a_kind, dtype_name
from ..tensors.sketches import Sketch
from ..text import format_shape
from .skeleton import skeleton_of
from .twins import Twins

Names = dict[str, str]
"""The candidate's name for each of some of the baseline's."""

_MOST_SHUFFLED = 5
_UNRELATED = 2.0


class Interface(NamedTuple):
    """The ports of the baseline's inputs and outputs. Either may lack some."""

    inputs: Ports
    outputs: Ports


class _Output(NamedTuple):
    sketch: Sketch | None
    operator: str


def pair_interfaces(start: Trace, candidate: ModelSide) -> Interface:
    """Names decide where they hold. What is left is paired in order, unless the outputs speak for another pairing."""
    graph, other = start.side.graph, candidate.graph
    twins, orders = Twins(graph, other), list(_input_orders(start, other))
    named = {name: name for name in graph.outputs if name in other.outputs}
    ours, theirs = ([name for name in each.outputs if name not in named] for each in (graph, other))
    if not (outputs := named | dict(zip(ours, theirs, strict=False))):
        raise DebuggerError(f"'{other.path}' has no output to compare. Export it with those of '{graph.path}'.")
    is_open = orders[1:] or (ours and theirs and len(ours + theirs) > 2)
    order, by_value = _nearest(start, candidate, orders, named) if is_open else (orders[0], {})
    return Interface(
        twins.ports(order, "order" if order is orders[0] else "value"),
        twins.ports(by_value or outputs, "order" if by_value in ({}, outputs) else "value"),
    )


def interface_of_bodies(outer: Alignment, block: Block, attribute: str) -> Interface | None:
    """A body's own inputs and its outputs go by position. None unless all that the candidate's captures is matched."""
    (node,), (twin,) = block.core, block.other_core
    body, other = bodies(outer.graph, node)[attribute], bodies(outer.other, twin)[attribute]
    ours, theirs = (each.attribute(attribute) for each in (node, twin))
    if (len(ours.input), len(ours.output)) != (len(theirs.input), len(theirs.output)):
        return None
    source = skeleton_of(outer.other).source
    captured = {source(outer.ports[name].name): name for name in body.inputs if name in outer.ports}
    inputs = {captured[source(name)]: name for name in other.inputs if source(name) in captured}
    inputs |= {one.name: two.name for one, two in zip(ours.input, theirs.input, strict=True)}
    outputs = {one.name: two.name for one, two in zip(ours.output, theirs.output, strict=True)}
    # An output that is merely an input or a weight has no block, so its twin must be one too.
    if set(inputs.values()) != other.inputs.keys() or any(
        (name in body.inputs and inputs.get(name) != to) or (body.is_weight(name) and not other.is_weight(to))
        for name, to in outputs.items()
    ):
        return None
    return Interface(*(Twins(body, other).ports(each, "order") for each in (inputs, outputs)))


def fed_through(start: Trace, candidate: ModelSide, inputs: Ports) -> Trace:
    """Return the start of the candidate's own trace, under its own names."""
    values = {port.name: port.inward(start.values[name].load()) for name, port in inputs.items()}
    return Trace(candidate, start.symbols, candidate.workspace.put(values))


def _input_orders(start: Trace, other: Graph) -> Iterator[Names]:
    """Yield the ways to feed the other model, first the one that keeps the order."""
    graph = start.side.graph
    named = {name: name for name in other.inputs if name in graph.inputs}
    ours, theirs = ([name for name in each.inputs if name not in named] for each in (graph, other))

    def fits(name: str, twin: str) -> bool:
        return _takes(other, twin, start.values[name].load())

    if unfit := next((name for name in named if not fits(name, name)), None):
        raise _unfit(start, other, unfit, [unfit])
    in_order: Names = {}
    for twin in theirs:
        free = [name for name in ours if name not in in_order]
        if not (fitting := [name for name in free if fits(name, twin)]):
            raise _unfit(start, other, twin, free)
        in_order[fitting[0]] = twin
    yield named | in_order
    for names in itertools.permutations(ours, len(theirs)) if len(ours) <= _MOST_SHUFFLED else ():
        order = dict(zip(names, theirs, strict=True))
        if order != in_order and all(itertools.starmap(fits, order.items())):
            yield named | order


def _takes(graph: Graph, name: str, value: object) -> bool:
    slot = TensorType.of(graph.inputs[name])
    if slot.dtype is None or not isinstance(value, np.ndarray):
        return slot.dtype is None and not isinstance(value, np.ndarray)
    return are_of_a_kind(slot.dtype, value.dtype) and slot.admits(value.shape)


def _unfit(start: Trace, other: Graph, twin: str, names: list[str]) -> DebuggerError:
    slot = TensorType.of(other.inputs[twin])
    wanted = "a sequence" if slot.dtype is None else f"{dtype_name(slot.dtype)} {format_shape(slot.shape)}"
    offered = ", ".join(f"'{name}' is {describe(start.values[name].load())}" for name in names[:4])
    return DebuggerError(
        f"'{other.path}' takes the input '{twin}' as {wanted}, and no input of '{start.side.graph.path}' fits that"
        f"{f' ({offered})' * bool(offered)}. Choose a shape that both models take (--shape or --inputs), "
        "or export the two with the same inputs."
    )


def _nearest(start: Trace, candidate: ModelSide, orders: list[Names], named: Names) -> tuple[Names, Names]:
    """Return the order that brings the outputs nearest, and their pairs. There are none unless both models run."""
    twins = Twins(start.side.graph, candidate.graph)
    regions = {each: Region.of(align(each).blocks, each.outputs) for each in (twins.graph, twins.other)}

    def outputs_of(trace: Trace) -> dict[str, _Output]:
        skeleton = skeleton_of(trace.side.graph)
        values = trace.side.run(trace.trial(regions[trace.side.graph], "untouched")).values
        steps = {name: skeleton.producer.get(skeleton.source(name)) for name in values}
        return {
            name: _Output(Sketch.of(values[name].load()), step.operator if step else "") for name, step in steps.items()
        }

    def theirs(order: Names) -> dict[str, _Output]:
        return outputs_of(fed_through(start, candidate, twins.ports(order, "order")))

    with meanwhile(lambda: outputs_of(start)) as baseline:
        first, ours = theirs(best := orders[0]), baseline.result()
    distance, pairs = _paired(ours, first, named)
    for order in orders[1:]:
        if ours and distance > ACCEPTABLE_ERROR:
            other_distance, other_pairs = _paired(ours, theirs(order), named)
            if other_distance < distance / 2:
                best, distance, pairs = order, other_distance, other_pairs
    return best, pairs


def _paired(ours: Mapping[str, _Output], theirs: Mapping[str, _Output], named: Names) -> tuple[float, Names]:
    """Pair the outputs, the nearest first, then those of one operator, then in order. Add their mean distance."""

    def distance(name: str, twin: str) -> float:
        one, other = ours[name].sketch, theirs[twin].sketch
        if not (one and other):
            return _UNRELATED
        return min(one.distance(other), _UNRELATED) if one.shape == other.shape else 2 * _UNRELATED

    def rank(pair: tuple[str, str]) -> tuple[float, bool]:
        return distance(*pair), ours[pair[0]].operator != theirs[pair[1]].operator

    if not (ours and theirs):
        return np.inf, {}
    pairs = dict(named)
    for name, twin in sorted(itertools.product(ours, theirs), key=rank):
        if name not in pairs and twin not in pairs.values():
            pairs[name] = twin
    return float(np.mean([distance(*pair) for pair in pairs.items()])), pairs
