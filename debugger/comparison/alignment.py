"""Which tensors of the two sides' models mean the same, and the regions between them."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..errors import DebuggerError
from ..graph.cut import Cut
from ..graph.dataflow import consumers, crossing, outputs_of, producers
from ..graph.graph import Graph
from ..graph.node import Node
from ..graph.operators import is_random
from ..graph.shapes import TensorType


@dataclass(frozen=True, eq=False)
class Block:
    """The smallest thing that can be judged: each model's nodes between neighbouring aligned tensors.

    Where the two models have the same structure, a block is one node.
    """

    index: int
    by_graph: Mapping[Graph, tuple[Node, ...]] = field(repr=False)
    """The baseline's come first. With one model there is one entry."""
    inputs: tuple[str, ...]
    """Weights are left out, since each model has its own."""
    outputs: tuple[str, ...]

    @property
    def nodes(self) -> tuple[Node, ...]:
        """The baseline's nodes, which results are told in."""
        return next(iter(self.by_graph.values()))

    @property
    def other_nodes(self) -> tuple[Node, ...]:
        return [*self.by_graph.values()][-1]

    @cached_property
    def is_random(self) -> bool:
        """Whether it draws random numbers in every model. If it does in only one, that is a difference to find."""
        return all(any(is_random(graph, node) for node in nodes) for graph, nodes in self.by_graph.items())


@dataclass(frozen=True)
class Region:
    """Some blocks in order, and the tensors that they expose."""

    blocks: tuple[Block, ...]
    outputs: tuple[str, ...]
    is_apart: bool = False
    """Whether each block is fed from outside, even where another of them makes that tensor."""
    serial: int = field(default_factory=itertools.count().__next__, init=False, compare=False)
    """Only trials of this very region share a session, so that a new one always meets a session's first run."""
    _cuts: dict[Graph, Cut] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def of(cls, blocks: Iterable[Block], outputs: Iterable[str]) -> "Region":
        return cls(tuple(sorted(blocks, key=lambda block: block.index)), tuple(outputs))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        made = set() if self.is_apart else set(outputs_of(self.blocks))
        return tuple(dict.fromkeys(name for block in self.blocks for name in block.inputs if name not in made))

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(node for block in self.blocks for node in block.nodes)

    @property
    def graphs(self) -> list[Graph]:
        return [graph for block in self.blocks[:1] for graph in block.by_graph]

    @property
    def is_group(self) -> bool:
        return len(self.blocks) > 1

    def cut(self, graph: Graph) -> Cut:
        """Return this region of one of the models."""
        if graph not in self._cuts:
            nodes = (node for block in self.blocks for node in block.by_graph[graph])
            self._cuts[graph] = Cut.of(graph, nodes, self.outputs, apart=self.is_apart)
        return self._cuts[graph]

    def with_node(self, old: Node, new: Node) -> "Region":
        """Return the region with one node exchanged, for an experiment."""

        def changed(block: Block) -> Block:
            swapped = {
                graph: tuple(new if node is old else node for node in nodes) for graph, nodes in block.by_graph.items()
            }
            return block if swapped == block.by_graph else replace(block, by_graph=swapped)

        return replace(self, blocks=tuple(map(changed, self.blocks)))


Exposure = Callable[[Sequence[Block]], Region]
"""A way to choose which tensors some blocks expose. It matters, because exposing a tensor switches fusions off."""


def exposing_all(blocks: Sequence[Block]) -> Region:
    return Region.of(blocks, outputs_of(blocks))


def each_apart(blocks: Sequence[Block]) -> Region:
    """Run many blocks in one model, each as if it were alone."""
    return replace(exposing_all(blocks), is_apart=True)


def exposing_ends(blocks: Sequence[Block]) -> Region:
    """Expose only the tensors that none of the blocks reads."""
    read = {name for block in blocks for name in block.inputs}
    return Region.of(blocks, (name for name in outputs_of(blocks) if name not in read))


class Alignment:
    """The blocks of two models, or of one with itself, in an order that both can run in."""

    def __init__(self, graph: Graph, blocks: Sequence[Block]) -> None:
        self.graph = graph
        """The baseline's."""
        self.blocks = tuple(blocks)
        self.steady = tuple(block for block in blocks if not block.is_random)
        """The blocks whose values can be compared."""
        self.producer = producers(blocks)
        self.consumers = consumers(blocks)

    def exposing_crossing(self, blocks: Sequence[Block]) -> Region:
        """Expose the tensors that the rest of the model needs from the blocks, and those that nothing reads."""
        return Region.of(blocks, crossing(blocks, self.consumers, self.graph.outputs))

    def exposing_outputs(self, blocks: Sequence[Block]) -> Region:
        """Expose only what the untouched model does."""
        return Region.of(blocks, (name for name in outputs_of(blocks) if name in self.graph.outputs))


def align(baseline: Graph, candidate: Graph) -> Alignment:
    """Match tensors by name. Raises DebuggerError unless the models compute the same names, in one order."""
    _check_same("input", baseline, candidate, lambda graph: [_typed(graph, name) for name in graph.inputs])
    _check_same("output", baseline, candidate, lambda graph: [f"'{name}'" for name in graph.outputs])
    _check_same("node that makes", baseline, candidate, lambda graph: map(_made_by, graph.operators))
    twins = {node.outputs: node for node in candidate.operators}
    blocks: list[Block] = []
    known = set(baseline.inputs)
    for index, node in enumerate(baseline.operators):
        by_graph: dict[Graph, tuple[Node, ...]] = {baseline: (node,)}
        by_graph.setdefault(candidate, (twins[node.outputs],))
        fed = [name for graph, (each,) in by_graph.items() for name in each.inputs if not graph.is_weight(name)]
        if early := [name for name in fed if name not in known]:
            raise _unalignable(f"in '{candidate.path.name}', {_made_by(node)} needs '{early[0]}', a later tensor")
        blocks.append(Block(index, by_graph, tuple(dict.fromkeys(fed)), node.outputs))
        known.update(node.outputs)
        if blocks[-1].is_random and _definition(baseline, node) != _definition(candidate, twins[node.outputs]):
            raise DebuggerError(
                f"The models differ at {node.label}, which draws random numbers, so its values cannot be compared. "
                "Give it the same attributes and weights in both, or export the models without it."
            )
    return Alignment(baseline, blocks)


def _definition(graph: Graph, node: Node) -> tuple[object, ...]:
    attributes = {each.name: each for each in node.proto.attribute if each.name != "seed"}
    weights = (graph.weight(name) for name in node.inputs)
    return node.op_type, attributes, [None if each is None else each.tobytes() for each in weights]


def _check_same(what: str, baseline: Graph, candidate: Graph, listed: Callable[[Graph], Iterable[str]]) -> None:
    for one, other in ((baseline, candidate), (candidate, baseline)):
        others = set(listed(other))
        if lone := next((each for each in listed(one) if each not in others), None):
            raise _unalignable(f"'{other.path}' has no {what} {lone}, but '{one.path}' has")


def _typed(graph: Graph, name: str) -> str:
    return f"'{name}' of {TensorType.of(graph.inputs[name]).dtype or 'that type'}"


def _made_by(node: Node) -> str:
    return " and ".join(f"'{name}'" for name in node.outputs)


def _unalignable(reason: str) -> DebuggerError:
    return DebuggerError(
        f"Two models can be compared only if they share their tensor names: {reason}. "
        "Save one model's outputs, and compare the other with them as expected values (--expected)."
    )
