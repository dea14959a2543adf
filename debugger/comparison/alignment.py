"""Which tensors of the two sides' models mean the same, and the regions between them."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import onnx

from ..graph.cut import Cut
from ..graph.dataflow import consumers, crossing, outputs_of, producers
from ..graph.definitions import are_the_same
from ..graph.graph import Graph
from ..graph.node import Node
from ..graph.operators import is_random
from ..tensors.ports import Port

Ports = Mapping[str, Port]
"""For each matched tensor of the baseline's model, its twin in the candidate's. With one model there are none."""


@dataclass(frozen=True, eq=False)
class Block:
    """The smallest thing that can be judged: each model's nodes between neighbouring matched tensors.

    With one model, a block is one node. Its tensors go by the baseline's names.
    """

    index: int
    by_graph: Mapping[Graph, tuple[Node, ...]] = field(repr=False)
    """The baseline's come first. With one model there is one entry."""
    inputs: tuple[str, ...]
    """Weights are left out, since each model has its own."""
    outputs: tuple[str, ...]
    ports: Ports = field(default_factory=dict, repr=False)
    cores: tuple[tuple[Node, ...], tuple[Node, ...]] | None = field(default=None, repr=False)
    """Each model's nodes that a finding names, if not all: no Cast, no shape arithmetic, and none that is shared."""
    precision: np.dtype | None = None
    """The narrower float, if only one of the models computes in it here."""
    is_quantised: bool = False
    """Whether the models are quantised differently here."""

    @property
    def nodes(self) -> tuple[Node, ...]:
        """The baseline's nodes, which results are told in."""
        return next(iter(self.by_graph.values()))

    @property
    def other_nodes(self) -> tuple[Node, ...]:
        return [*self.by_graph.values()][-1]

    @property
    def core(self) -> tuple[Node, ...]:
        return self.cores[0] if self.cores else self.nodes

    @property
    def other_core(self) -> tuple[Node, ...]:
        return self.cores[1] if self.cores else self.other_nodes

    def naming(self, nodes: Iterable[Node]) -> "Block":
        """Return a copy for a finding that names only these of the baseline's nodes."""
        return replace(self, cores=(tuple(nodes), self.other_core))

    @property
    def is_lossy(self) -> bool:
        return self.is_quantised or self.precision is not None

    @property
    def is_rewritten(self) -> bool:
        """Whether the data goes through other operators in the two models."""
        ours, theirs = ([(node.domain, node.op_type) for node in nodes] for nodes in (self.core, self.other_core))
        return ours != theirs

    @cached_property
    def is_compound(self) -> bool:
        """Whether it is more than one operator, so that it rounds inside as a compound operator does."""
        operators = {tuple((node.domain, node.op_type) for node in nodes) for nodes in self.by_graph.values()}
        return len(operators) > 1 or len(self.nodes) > 1

    @cached_property
    def is_changed(self) -> bool:
        """Whether the two models define it differently, apart from names."""
        twins = {name: self.ports[name].name if name in self.ports else name for name in (*self.inputs, *self.outputs)}
        ours, *theirs = self.by_graph.items()
        return any(not are_the_same(ours, each, twins) for each in theirs)

    @cached_property
    def is_random_in_one(self) -> bool:
        return len({any(is_random(graph, node) for node in nodes) for graph, nodes in self.by_graph.items()}) > 1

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
        return tuple(dict.fromkeys(node for block in self.blocks for node in block.nodes))

    @property
    def graphs(self) -> list[Graph]:
        return [graph for block in self.blocks[:1] for graph in block.by_graph]

    @property
    def is_group(self) -> bool:
        return len(self.blocks) > 1

    @property
    def has_steps(self) -> bool:
        """Whether it may round between its nodes."""
        return self.is_group or any(block.is_compound for block in self.blocks)

    def ports(self, graph: Graph) -> Ports:
        """Return how one of the models holds the region's tensors. The baseline's holds them as they are."""
        return self.blocks[0].ports if self.blocks and graph is not self.graphs[0] else {}

    def cut(self, graph: Graph) -> Cut:
        """Return this region of one of the models, under that model's own names."""
        if graph not in self._cuts:
            nodes, ports = {node for block in self.blocks for node in block.by_graph[graph]}, self.ports(graph)
            outputs, fed = (
                [ports[name].name if name in ports else name for name in each] for each in (self.outputs, self.inputs)
            )
            self._cuts[graph] = Cut.of(graph, nodes, dict.fromkeys(outputs), severing=fed)
        return self._cuts[graph]

    def with_node(self, old: Node, new: Node) -> "Region":
        """Return the region with one node exchanged, for an experiment."""

        def changed(block: Block) -> Block:
            swapped = {
                graph: tuple(new if node is old else node for node in nodes) for graph, nodes in block.by_graph.items()
            }
            return block if swapped == block.by_graph else replace(block, by_graph=swapped, cores=None)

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

    def __init__(
        self, graph: Graph, blocks: Sequence[Block], other: Graph | None = None, ports: Ports | None = None
    ) -> None:
        self.graph, self.other, self.ports = graph, other or graph, ports or {}
        """The baseline's model, the candidate's, and their matched tensors."""
        self.outputs = [name for name in graph.outputs if ports is None or name in ports]
        """The baseline's outputs that the candidate has too."""
        self.blocks = tuple(blocks)
        self.steady = tuple(block for block in blocks if not block.is_random)
        """The blocks whose values can be compared."""
        self.producer = producers(blocks)
        self.consumers = consumers(blocks)
        self.is_lossy = any(block.is_lossy for block in blocks)
        """Whether one model has narrower types, so that the outputs differ by design."""

    @property
    def other_inputs(self) -> Mapping[str, onnx.ValueInfoProto]:
        """What the candidate's model declares of its inputs, under the baseline's names."""
        if self.other is self.graph:
            return self.graph.inputs
        return {name: self.other.inputs[self.ports[name].name] for name in self.graph.inputs if name in self.ports}

    def exposing_crossing(self, blocks: Sequence[Block]) -> Region:
        """Expose the tensors that the rest of the model needs from the blocks, and those that nothing reads."""
        return Region.of(blocks, crossing(blocks, self.consumers, self.outputs))

    def exposing_outputs(self, blocks: Sequence[Block]) -> Region:
        """Expose only what the untouched model does."""
        return Region.of(blocks, (name for name in outputs_of(blocks) if name in self.outputs))


def align(graph: Graph) -> Alignment:
    """Align a model with itself. `matching/` aligns two."""
    fed = ((node, tuple(name for name in node.inputs if not graph.is_weight(name))) for node in graph.operators)
    return Alignment(graph, [Block(at, {graph: (node,)}, names, node.outputs) for at, (node, names) in enumerate(fed)])
