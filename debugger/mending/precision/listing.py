"""Say what a mixed model has in float32, by the original's names."""

import math
from collections.abc import Collection, Iterable, Iterator
from typing import Literal

from ...comparison.alignment import Block
from ...graph.graph import Graph
from ...graph.narrowing import dtypes_of, unconverted
from ...graph.node import Node
from ...graph.operators import READ_NO_VALUES, is_quantised, is_quantiser, makes_steps
from ...tensors.dtypes import is_float
from .mixing import Mixer


class Listing:
    """Nodes are counted where the copy computes in a narrower float, and else the tensors that it quantises."""

    def __init__(self, mixer: Mixer) -> None:
        self._mixer, self._original, self._copy = mixer, mixer.alignment.graph, mixer.alignment.other
        self._lossy = [block for block in mixer.alignment.steady if block.is_lossy]
        self._quantised = dict(self._quantised_tensors())
        has_narrow_floats = any(block.precision and not block.is_quantised for block in self._lossy)
        self.unit: Literal["node", "tensor"] = "tensor" if self._quantised and not has_narrow_floats else "node"
        self.total = len({*self._quantised.values()} if self.unit == "tensor" else self._float_nodes(self._lossy))

    def names(self, wide: Collection[str], mixed: Graph) -> tuple[str, ...]:
        """`mixed` is what the mixer made of `wide`."""
        if self.unit == "node":
            return tuple(node.name for node in self._float_nodes(self.blocks(wide)))
        left = {name for twin, name in self._quantised.items() if twin in mixed.consumers or twin in mixed.outputs}
        return tuple(name for name in dict.fromkeys(self._quantised.values()) if name not in left)

    def blocks(self, wide: Collection[str]) -> list[Block]:
        """Return those whose results or weights are widened."""
        return [
            block
            for block in self._lossy
            if any(name in wide for name in block.outputs)
            or any(name in wide and self._original.is_weight(name) for node in block.core for name in node.inputs)
        ]

    def blocked_nodes(self, wide: Collection[str]) -> list[str]:
        """Return what a float16 converter must leave alone. That includes the constants that those nodes read."""
        nodes = self._float_nodes(block for block in self.blocks(wide) if block.precision)
        read = [name for node in nodes for name in node.inputs if self._is_float(name)]
        constants = [self._original.producer[name] for name in read if name in self._original.producer]
        return _names([*nodes, *(node for node in constants if node.is_constant)])

    def excluded_nodes(self, wide: Collection[str]) -> list[str]:
        """Return what a quantiser must leave alone. In QDQ form, it quantises a tensor if any reader is not listed."""
        alignment = self._mixer.alignment
        blocks = [block for block in self.blocks(wide) if block.is_quantised]
        for name in (name for name in alignment.producer if name in wide):
            maker = self._copy.producer.get(alignment.ports[name].name)
            if maker and maker.op_type == "DequantizeLinear":
                blocks += (each for each in alignment.consumers.get(name, ()) if _computes_with(each, name))
        return _names(inner for block in blocks for node in block.core for inner in node.walk())

    def _float_nodes(self, blocks: Iterable[Block]) -> list[Node]:
        nodes = sorted({node for block in blocks for node in block.nodes}, key=lambda node: node.index)
        kept = (node for node in nodes if node.op_type not in READ_NO_VALUES)
        kept = (node for node in kept if node.has_body or any(map(self._is_float, (*node.inputs, *node.outputs))))
        return [inner for node in kept for inner in node.walk() if not inner.is_constant]

    def _is_float(self, name: str) -> bool:
        """What inference leaves open is most often a float."""
        return (dtype := dtypes_of(self._original).get(name)) is None or is_float(dtype)

    def _quantised_tensors(self) -> Iterator[tuple[str, str]]:
        """Yield each tensor and weight that the copy holds in a few bits, with the original's name for it."""
        copy, ports = self._copy, self._mixer.alignment.ports
        twins = {name: port.name for name, port in ports.items()}.items()
        names = {unconverted(copy, twin): name for name, twin in twins}
        names |= {unconverted(copy, twin): name for twin, name in self._mixer.weight_twins.items()}
        for block in self._lossy:
            floats = sorted(_large_first(self._original, block.nodes), key=lambda name: not self._is_float(name))
            for position, name in enumerate(filter(self._is_packed, _large_first(copy, block.other_nodes))):
                yield name, names.get(name) or (floats[position] if position < len(floats) else name)
            for node in filter(makes_steps, block.other_nodes):
                source = unconverted(copy, node.input_at(0)) if is_quantiser(node) else node.outputs[0]
                yield node.outputs[0], names.get(source, source)

    def _is_packed(self, weight: str) -> bool:
        """Whether it holds a quantised weight, and not a zero point, which follows its scale among the inputs."""
        dtype = dtypes_of(self._copy).get(weight)
        if dtype is None or dtype.itemsize > (1 if is_float(dtype) else 4):
            return False
        return any(self._reads_as_data(node, weight) for node in self._copy.consumers[weight])

    def _reads_as_data(self, node: Node, weight: str) -> bool:
        position = list(node.proto.input).index(weight) if weight in node.proto.input else 0
        if not is_quantised(node):  # Such as a Gather of an embedding, which is dequantised afterwards.
            return position == 0 and dtypes_of(self._copy)[weight].itemsize == 1
        if "Integer" in node.op_type:
            return position < 2
        return position == 0 or not self._is_scale(node.input_at(position - 1))

    def _is_scale(self, name: str) -> bool:
        dtype = dtypes_of(self._copy).get(name)
        return self._copy.is_weight(name) and dtype is not None and is_float(dtype)


def _large_first(graph: Graph, nodes: Iterable[Node]) -> list[str]:
    """Return the nodes' weights."""
    names = dict.fromkeys(name for node in nodes for name in node.inputs if graph.is_weight(name))
    return sorted(
        names, key=lambda name: -math.prod(graph.initializers[name].dims) if name in graph.initializers else 0
    )


def _computes_with(block: Block, name: str) -> bool:
    return any(name in node.inputs and node.op_type not in READ_NO_VALUES for node in block.nodes)


def _names(nodes: Iterable[Node]) -> list[str]:
    return list(dict.fromkeys(node.name for node in nodes))
