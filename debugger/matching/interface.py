"""Pair the two models' inputs and outputs, which may differ in name, order and width."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ..comparison.alignment import Alignment, Block, Region, align
from ..comparison.side import ModelSide
from ..comparison.trace import Trace
from ..errors import DebuggerError
from ..graph.bodies import bodies
from ..graph.graph import Graph
from ..graph.shapes import TensorType
from ..options import ACCEPTABLE_ERROR
from ..parallel import meanwhile
from ..tensors.allowance import describe
from ..tensors.dtypes import dtype_name, is_float, is_integer
from ..tensors.ports import How, Port
from ..tensors.sketches import Sketch
from ..tensors.workspace import Values
from ..text import format_shape
from .ports import port_between
from .skeleton import skeleton_of

Ports = dict[str, Port]
Sketches = Mapping[str, Sketch | None]

_MOST_SHUFFLED = 5
_UNRELATED = 2.0


def pair_interfaces(start: Trace, candidate: ModelSide) -> tuple[Ports, Ports]:
    """Return the ports of the baseline's inputs, and those of its outputs. Either may lack some.

    Names decide where they hold. What is left is paired in order, unless the outputs show another pairing to be right.
    """
    graph, other = start.side.graph, candidate.graph
    orders = list(_input_orders(start, other))
    ours, theirs = (
        [name for name in one.outputs if name not in two.outputs] for one, two in ((graph, other), (other, graph))
    )
    named = {name: name for name in graph.outputs if name in other.outputs}
    inputs, outputs, how = orders[0], named | dict(zip(ours, theirs, strict=False)), "order"
    if orders[1:] or (ours and theirs and len(ours + theirs) > 2):
        inputs, outputs, how = _by_values(start, candidate, orders, named) or (inputs, outputs, how)
    if not outputs:
        raise DebuggerError(f"'{other.path}' has no output to compare. Export it with those of '{graph.path}'.")
    return inputs, {
        name: port_between(graph, name, other, twin, _how(name, twin, how)) for name, twin in outputs.items()
    }


def interfaces_of_bodies(outer: Alignment, block: Block, attribute: str) -> tuple[Ports, Ports] | None:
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
    ports = [
        {name: port_between(body, name, other, to, _how(name, to, "order")) for name, to in each.items()}
        for each in (inputs, outputs)
    ]
    is_whole = all(is_comparable(body, name, other, port, ports[0]) for name, port in ports[1].items())
    return (ports[0], ports[1]) if is_whole and set(inputs.values()) == other.inputs.keys() else None


def is_comparable(graph: Graph, name: str, other: Graph, port: Port, inputs: Mapping[str, Port]) -> bool:
    """An output that is merely an input or a weight has no block, so its twin must be one too."""
    if name in graph.inputs:
        return name in inputs and inputs[name].name == port.name
    return not graph.is_weight(name) or other.is_weight(port.name)


def fed_through(start: Trace, candidate: ModelSide, inputs: Mapping[str, Port]) -> Trace:
    """Return the start of the candidate's own trace, under its own names."""
    values = {port.name: port.inward(start.values[name].load()) for name, port in inputs.items()}
    return Trace(candidate, start.symbols, candidate.workspace.put(values))


def _how(name: str, twin: str, otherwise: str) -> How:
    return "name" if name == twin else "value" if otherwise == "value" else "order"


def _input_orders(start: Trace, other: Graph) -> Iterator[Ports]:
    """Yield the ways to feed the other model, first the one that keeps the order."""
    graph = start.side.graph
    named = {name: name for name in other.inputs if name in graph.inputs}
    free, open_ones = [name for name in graph.inputs if name not in named], [n for n in other.inputs if n not in named]
    for name in named:
        if not _takes(other, name, start.values[name].load()):
            raise _unfit(start, other, name, [name])

    def ports(names: Mapping[str, str], how: How) -> Ports:
        pairs = {**named, **names}.items()
        return {name: port_between(graph, name, other, twin, _how(name, twin, how)) for name, twin in pairs}

    in_order: dict[str, str] = {}
    for twin in open_ones:
        fitting = (name for name in free if name not in in_order and _takes(other, twin, start.values[name].load()))
        if (name := next(fitting, "")) == "":
            raise _unfit(start, other, twin, [name for name in free if name not in in_order])
        in_order[name] = twin
    yield ports(in_order, "order")
    for names in itertools.permutations(free, len(open_ones)) if len(free) <= _MOST_SHUFFLED else ():
        order = dict(zip(names, open_ones, strict=True))
        if order != in_order and all(_takes(other, twin, start.values[name].load()) for name, twin in order.items()):
            yield ports(order, "value")


def _takes(graph: Graph, name: str, value: object) -> bool:
    slot = TensorType.of(graph.inputs[name])
    if slot.dtype is None or not isinstance(value, np.ndarray):
        return slot.dtype is None and not isinstance(value, np.ndarray)
    is_alike = slot.dtype == value.dtype or any(
        all(map(kind, (slot.dtype, value.dtype))) for kind in (is_float, is_integer)
    )
    return is_alike and slot.admits(value.shape)


def _unfit(start: Trace, other: Graph, twin: str, names: list[str]) -> DebuggerError:
    slot = TensorType.of(other.inputs[twin])
    wanted = "a sequence" if slot.dtype is None else f"{dtype_name(slot.dtype)} {format_shape(slot.shape)}"
    offered = ", ".join(f"'{name}' is {describe(start.values[name].load())}" for name in names[:4])
    return DebuggerError(
        f"'{other.path}' takes the input '{twin}' as {wanted}, and no input of '{start.side.graph.path}' fits that"
        f"{f' ({offered})' * bool(offered)}. Choose a shape that both models take (--shape or --inputs), "
        "or export the two with the same inputs."
    )


def _by_values(
    start: Trace, candidate: ModelSide, orders: list[Ports], named: Mapping[str, str]
) -> tuple[Ports, dict[str, str], str] | None:
    """Return the order that brings the outputs nearest, with their pairs. None unless both models run."""
    regions = {each: Region.of(align(each).blocks, each.outputs) for each in (start.side.graph, candidate.graph)}

    def outputs(trace: Trace) -> Sketches:
        values: Values = trace.side.run(trace.trial(regions[trace.side.graph], "untouched")).values
        return {name: Sketch.of(stored.load()) for name, stored in values.items()}

    with meanwhile(lambda: outputs(start)) as baseline:
        first = outputs(fed_through(start, candidate, orders[0]))
        if not (ours := baseline.result()):
            return None
    distance, pairs = _paired(ours, first, named)
    best = orders[0], pairs
    for order in orders[1:]:
        if distance > ACCEPTABLE_ERROR:
            nearer, pairs = _paired(ours, outputs(fed_through(start, candidate, order)), named)
            distance, best = (nearer, (order, pairs)) if nearer < distance / 2 else (distance, best)
    inputs, pairs = best
    if inputs is not orders[0]:
        inputs = {name: replace(port, how=_how(name, port.name, "value")) for name, port in inputs.items()}
    return (inputs, pairs, "value") if pairs else None


def _paired(ours: Sketches, theirs: Sketches, named: Mapping[str, str]) -> tuple[float, dict[str, str]]:
    """Pair the outputs, the nearest first and the unrelated in order. Return their mean distance too."""

    def distance(name: str, twin: str) -> float:
        one, other = ours[name], theirs[twin]
        return min(one.distance(other), _UNRELATED) + (one.shape != other.shape) if one and other else _UNRELATED

    if not theirs:
        return np.inf, {}
    pairs = dict(named)
    for name, twin in sorted(itertools.product(ours, theirs), key=lambda pair: distance(*pair)):
        if name not in pairs and twin not in pairs.values():
            pairs[name] = twin
    return float(np.mean([distance(*pair) for pair in pairs.items()])), pairs
