"""Say what a mixed model has in float32, by the original's names."""

from collections.abc import Collection, Iterable
from typing import Literal

from ...comparison.alignment import Block
from ...graph.graph import Graph
from ...graph.narrowing import dtypes_of
from ...graph.node import Node
from ...graph.operators import READ_NO_VALUES
from ...tensors.dtypes import is_float
from .mixing import Mixer
from .quantised import quantised_tensors


class Listing:
    """Nodes are counted where the copy computes in a narrower float, and else the tensors that it quantises."""

    def __init__(self, mixer: Mixer) -> None:
        self._mixer, self._original, self._copy = mixer, mixer.alignment.graph, mixer.alignment.other
        self._lossy = [block for block in mixer.alignment.steady if block.is_lossy]
        self._quantised = dict(quantised_tensors(mixer))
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


def _computes_with(block: Block, name: str) -> bool:
    return any(name in node.inputs and node.op_type not in READ_NO_VALUES for node in block.nodes)


def _names(nodes: Iterable[Node]) -> list[str]:
    return list(dict.fromkeys(node.name for node in nodes))
