"""A model without what converters change freely: Casts, quantise pairs, folded constants and shape arithmetic."""

import math
from collections.abc import Collection, Hashable
from functools import cached_property

from ..graph.dataflow import consumers, producers
from ..graph.definitions import settings_of
from ..graph.graph import Graph, cached_per_graph
from ..graph.narrowing import only_converts
from ..graph.node import Node
from ..graph.operands import parameters_of
from ..graph.operators import READ_NO_VALUES, is_random, plain_operator


class Step:
    """A node that the data goes through. Its inputs are sources, as `Skeleton.source` gives them."""

    def __init__(self, graph: Graph, node: Node, inputs: tuple[str, ...]) -> None:
        self._graph, self.node, self.inputs, self.outputs = graph, node, inputs, node.outputs
        self.operator = plain_operator(node)

    @cached_property
    def kernel_size(self) -> int:
        """How many elements its largest matrix or kernel has, which fusing leaves as it is. 0 if it has none."""
        shapes = (self._graph.initializers[name].dims for name in self.node.inputs if name in self._graph.initializers)
        return max((math.prod(shape) for shape in shapes if len(shape) > 1), default=0)

    @cached_property
    def settings(self) -> Hashable:
        """The attributes, and the constant axes and shapes. Bodies and element types are no part of them."""
        attributes = settings_of(self._graph, self.node).items()
        plain = sorted(each for each in attributes if each[0] not in ("to", "dtype", "value", "seed"))
        constants = (self._graph.weight(name) for name in self.node.inputs if name not in self._graph.weights)
        return (*plain, *(each.tobytes() for each in constants if each is not None and each.dtype == "int64"))


class Skeleton:
    """The steps between a model's inputs and its outputs."""

    def __init__(self, graph: Graph) -> None:
        self._sources: dict[str, str] = {}
        self._faces: dict[str, str] = {}
        fed = {*graph.inputs, *graph.dangling}
        candidates = []
        for node in graph.operators:
            if fed.isdisjoint(node.inputs) and not is_random(graph, node):
                continue
            fed.update(node.outputs)
            if node.input_at(0) in fed and only_converts(graph, node):
                self._follow(graph, node)
            else:
                skipped = node.inputs if node.op_type in READ_NO_VALUES else parameters_of(graph, [node])
                given = node.inputs if node.has_body else node.proto.input
                data = (self.source(name) for name in given if name in fed and name not in skipped)
                candidates.append(Step(graph, node, tuple(data)))
        needed, self.steps = set(map(self.source, graph.outputs)), list[Step]()
        for step in reversed(candidates):
            # Where an edge is missing, what led to it only looks unused.
            if graph.dangling or is_random(graph, step.node) or not needed.isdisjoint(step.outputs):
                needed.update(step.inputs)
                self.steps.append(step)
        self.steps.reverse()
        self.producer, self.readers = producers(self.steps), consumers(self.steps)
        self.nodes = {step.node for step in self.steps}

    def are_neighbours(self, names: Collection[str]) -> bool:
        """Whether all these results but one are computed straight from another of them."""
        return sum(set(names).isdisjoint(self.producer[name].inputs) for name in set(names)) == 1

    def source(self, name: str) -> str:
        """Return the tensor that this one is a mere conversion of."""
        return self._sources.get(name, name)

    def face(self, source: str) -> str:
        """Return the last conversion of a step's result that all its readers share."""
        return self._faces.get(source, source)

    def _follow(self, graph: Graph, node: Node) -> None:
        converted, source = node.input_at(0), self.source(node.input_at(0))
        self._sources[node.outputs[0]] = source
        is_only_use = len(graph.consumers[converted]) == 1 and converted not in graph.outputs
        if is_only_use and converted == self.face(source):
            self._faces[source] = node.outputs[0]


@cached_per_graph
def skeleton_of(graph: Graph) -> Skeleton:
    return Skeleton(graph)
