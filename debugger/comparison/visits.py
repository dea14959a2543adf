"""Step through the bodies of an If, Loop, Scan or SequenceMap as a runtime would, to learn what each run is fed."""

import copy
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..graph.bodies import all_graphs, bodies
from ..graph.dataflow import ancestors
from ..graph.graph import Graph
from ..graph.node import Node, Scope, bodies_of
from ..inputs.sample import Sample
from ..tensors.workspace import Values
from .alignment import Region, align
from .side import ModelSide
from .trace import Trace
from .trial import Trial

FEW_ITERATIONS = 64
"""How far a loop is followed while nothing speaks against it."""
MOST_ITERATIONS = 160 * FEW_ITERATIONS
"""How far a loop that fails is followed."""


@dataclass(frozen=True)
class Visit:
    """One run of a body: the branch that an If takes, or one iteration."""

    start: Trace
    """Its side is on the body's graph, and it holds what the body is fed."""
    iteration: int | None = None

    @property
    def body(self) -> Graph:
        return self.start.side.graph

    @property
    def iterations(self) -> tuple[int, ...]:
        return () if self.iteration is None else (self.iteration,)


def can_step_through(graph: Graph, node: Node) -> bool:
    """Scan had a batch axis of its own in opset 8, and a runtime's own operators feed their bodies as they like."""
    if node.domain or node.op_type not in _STEPPERS or (node.op_type == "Scan" and graph.opsets.get("", 0) < 9):
        return False
    return _fits_its_bodies(node)


def _fits_its_bodies(node: Node) -> bool:
    """A node that does not is left to the runtimes, which say what is wrong with it."""
    own, fed = dict(bodies_of(node.proto)), len(node.proto.input)
    if node.op_type == "If":
        return own.keys() == {"then_branch", "else_branch"} and fed == 1
    if (body := own.get("body")) is None:
        return False
    taken = len({value.name for value in body.input} - {tensor.name for tensor in body.initializer})
    if node.op_type == "Loop":
        return taken == max(fed, 2) <= len(body.output) + 1
    count = node.attribute("num_scan_inputs", 0) if node.op_type == "Scan" else fed
    lengths = {len(node.attribute(f"scan_input_{each}", [0] * count)) for each in ("axes", "directions")}
    return 0 < count <= fed == taken <= len(body.output) + count and lengths == {count}


def visits(outer: Trace, node: Node, understudy: ModelSide | None = None) -> Iterator[Visit]:
    """Yield the runs of the node's bodies in order, as far as they can be computed.

    The trace's side computes what one iteration passes to the next, and the `understudy` does where that fails.
    """
    graph = outer.side.graph
    if can_step_through(graph, node) and all(name in outer.values or graph.is_weight(name) for name in node.inputs):
        yield from _STEPPERS[node.op_type](_Stepper(outer, node, understudy))


def stepped_outputs(outer: Trace, node: Node) -> Values | None:
    """Return what a Loop or Scan gives when the side runs its body once for each iteration. None if it cannot."""
    stepper = _Stepper(outer, node, None)
    count = sum(1 for _ in itertools.islice(_STEPPERS[node.op_type](stepper), MOST_ITERATIONS))
    if not 0 < count == len(stepper.scanned) < MOST_ITERATIONS:
        return None
    columns = list(zip(*stepper.scanned, strict=True))
    if any(len({np.shape(row) for row in rows}) > 1 for rows in columns):
        return None
    axes, backwards = (node.attribute(f"scan_output_{each}", [0] * len(columns)) for each in ("axes", "directions"))
    stacked = [
        np.stack(rows[:: -1 if back else 1], axis) for rows, axis, back in zip(columns, axes, backwards, strict=True)
    ]
    return outer.side.workspace.put(dict(zip(node.proto.output, [*stepper.state, *stacked], strict=False)))


def run_by_first(sides: list[ModelSide], trial: Trial) -> Values:
    """Return the values of the first side that runs it. One that fails leaves the list, lest it hang each time."""
    while sides and (outcome := sides[0].run(trial)).failure:
        del sides[0]
    return outcome.values if sides else {}


def scopes_reached(side: ModelSide, sample: Sample) -> set[Scope]:
    """Return the bodies that the sample makes this side run."""
    return scopes_within(Trace.of(side, sample)) if side.graph.controls else set()


def scopes_within(start: Trace) -> set[Scope]:
    """Return the bodies that run when the trace's graph is fed its values."""
    graph, reached = start.side.graph, set[Scope]()
    if not graph.controls:
        return reached
    alignment = align(graph)
    lacking = {name for node in graph.controls for name in node.inputs if name in alignment.producer} - {*start.values}
    if lacking:
        region = Region.of(ancestors(alignment.blocks, lacking), sorted(lacking))
        start = start.with_values(start.side.run(start.trial(region, "screening")).values)
    for node in graph.controls:
        for visit in itertools.islice(visits(start, node), FEW_ITERATIONS):
            reached |= {visit.body.scope, *scopes_within(visit.start)}
            if reached.issuperset(each.scope for each in all_graphs(visit.body)):
                break
    return reached


class _Stepper:
    """Yields one node's visits, by the rules of its operator."""

    def __init__(self, outer: Trace, node: Node, understudy: ModelSide | None) -> None:
        self._outer, self._node = outer, node
        self._bodies = bodies(outer.side.graph, node)
        self._sides = [side for side in (outer.side, understudy) if side]
        self._operands: list[Any] = [outer.value(name) if name else None for name in node.proto.input]
        self._region: Region | None = None
        self.state: list[Any] = []
        self.scanned: list[list[Any]] = []
        """Each finished iteration's part of the scan outputs."""

    def branch(self) -> Iterator[Visit]:
        if (condition := np.asarray(self._operands[0])).size == 1:
            yield self._visit("then_branch" if condition.item() else "else_branch", [], None)

    def loop(self) -> Iterator[Visit]:
        limit, condition, *self.state = (*self._operands, None)[: max(len(self._operands), 2)]
        if limit is not None and np.size(limit) != 1:
            return
        for iteration in itertools.count() if limit is None else range(int(limit.item())):
            if condition is not None and not np.all(condition):
                return
            counter = np.array(iteration, np.int64).reshape([1] * self._rank_of_counter())
            fed = [counter, np.array(True) if condition is None else condition, *self.state]
            yield (visit := self._visit("body", fed, iteration))
            if (results := self._results(visit)) is None:
                return
            condition = results[0]
            self._advance(results[1:])

    def scan(self) -> Iterator[Visit]:
        count = self._node.attribute("num_scan_inputs")
        self.state, inputs = self._operands[:-count], self._operands[-count:]
        axes, backwards = (self._node.attribute(f"scan_input_{each}", [0] * count) for each in ("axes", "directions"))
        if not all(-np.ndim(value) <= axis < np.ndim(value) for value, axis in zip(inputs, axes, strict=True)):
            return
        rows = [
            np.moveaxis(value, axis, 0)[:: -1 if is_backward else 1]
            for value, axis, is_backward in zip(inputs, axes, backwards, strict=True)
        ]
        for iteration in range(min(map(len, rows))):
            yield (visit := self._visit("body", [*self.state, *(each[iteration, ...] for each in rows)], iteration))
            if (results := self._results(visit)) is None:
                return
            self._advance(results)

    def sequence_map(self) -> Iterator[Visit]:
        for iteration in range(min((len(each) for each in self._operands if isinstance(each, list)), default=0)):
            fed = [each[iteration] if isinstance(each, list) else each for each in self._operands]
            yield self._visit("body", fed, iteration)

    def _advance(self, results: list[Any]) -> None:
        self.scanned.append(results[len(self.state) :])
        self.state = results[: len(self.state)]

    def _rank_of_counter(self) -> int:
        """ONNX Runtime feeds a vector of one element to a body that declares one."""
        return min(len(self._bodies["body"].proto.graph.input[0].type.tensor_type.shape.dim), 1)

    def _visit(self, attribute: str, fed: Sequence[Any], iteration: int | None) -> Visit:
        outer, body = self._outer, self._bodies[attribute]
        own = outer.side.workspace.put(dict(zip(body.inputs, fed, strict=False)))
        captured = outer.fetch(name for name in body.inputs if name not in own and name in outer.values)
        return Visit(Trace(outer.side.on(body), outer.symbols, {**own, **captured}), iteration)

    def _results(self, visit: Visit) -> list[Any] | None:
        """Return the body's outputs, or None if no side can compute them."""
        body = visit.body
        names = [value.name for value in body.proto.graph.output]
        made: Values = {}
        if computed := [name for name in dict.fromkeys(names) if name in body.producer and not body.is_weight(name)]:
            # One region for all iterations, so that they share a session.
            self._region = self._region or Region.of(ancestors(align(body).blocks, computed), computed)
            self._sides = [side.on(body) for side in self._sides]
            if not (made := run_by_first(self._sides, visit.start.trial(self._region, "screening"))):
                return None
        # Copies, since a loop's thousands of values cannot all keep a file open.
        return [copy.copy(visit.start.with_values(made).value(name)) for name in names]


_STEPPERS: Mapping[str, Callable[[_Stepper], Iterator[Visit]]] = {
    "If": _Stepper.branch,
    "Loop": _Stepper.loop,
    "Scan": _Stepper.scan,
    "SequenceMap": _Stepper.sequence_map,
}
