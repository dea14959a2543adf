"""Which tensors and weights a copy holds in a few bits, whatever form its quantiser wrote."""

import math
from collections.abc import Iterable, Iterator

from ...graph.graph import Graph
from ...graph.narrowing import dtypes_of, unconverted
from ...graph.node import Node
from ...graph.operators import is_quantised, is_quantiser, makes_steps
from ...tensors.dtypes import is_float
from .mixing import Mixer


def quantised_tensors(mixer: Mixer) -> Iterator[tuple[str, str]]:
    """Yield each by the copy's name, with the original's name for it."""
    alignment = mixer.alignment
    original, copy = alignment.graph, alignment.other
    names = {unconverted(copy, port.name): name for name, port in alignment.ports.items()}
    names |= {unconverted(copy, twin): name for twin, name in mixer.weight_twins.items()}
    for block in (block for block in alignment.steady if block.is_quantised):
        floats = (name for name in _largest_first(original, block.nodes) if _is_float_weight(original, name))
        for name in (name for name in _largest_first(copy, block.other_nodes) if _holds_steps(copy, name)):
            alike = next(floats, name)  # An integer kernel's weights have no twins, but the same order of size.
            yield name, names.get(name, alike)
        for node in filter(makes_steps, block.other_nodes):
            source = unconverted(copy, node.input_at(0)) if is_quantiser(node) else node.outputs[0]
            yield node.outputs[0], names.get(source, source)


def _largest_first(graph: Graph, nodes: Iterable[Node]) -> list[str]:
    """Return the nodes' weights."""
    names = dict.fromkeys(name for node in nodes for name in node.inputs if name in graph.initializers)
    return sorted(names, key=lambda name: -math.prod(graph.initializers[name].dims))


def _is_float_weight(graph: Graph, name: str) -> bool:
    dtype = dtypes_of(graph).get(name)
    return graph.is_weight(name) and dtype is not None and is_float(dtype) and dtype.itemsize > 1


def _holds_steps(graph: Graph, weight: str) -> bool:
    """Whether it is a quantised weight or bias, and no scale, zero point, shape or mask."""
    dtype = dtypes_of(graph)[weight]
    if _is_float_weight(graph, weight) or dtype.kind in "bO" or dtype.itemsize > 4:
        return False
    for node in (node for node in graph.consumers[weight] if weight in node.proto.input):
        position = list(node.proto.input).index(weight)
        if not is_quantised(node):  # Such as a Gather of an embedding, which is dequantised afterwards.
            return position == 0 and dtype.itemsize == 1
        if "Integer" in node.op_type:
            return position < 2
        if position == 0 or not _is_float_weight(graph, node.input_at(position - 1)):  # A zero point follows its scale.
            return True
    return False
