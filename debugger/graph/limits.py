"""Refuse a model that is beyond any real one, before anything is allocated for it."""

import functools
import math
from collections.abc import Iterable, Mapping

import onnx

from ..errors import DebuggerError
from .graph import Graph
from .node import bodies_of
from .shapes import plain_types

MOST_NODES = 1_000_000
MOST_NESTING = 24
MOST_ELEMENTS = 2**33


def check_size(model: onnx.ModelProto) -> None:
    """Count the nodes and the nesting as they will be once functions are inlined."""
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}

    def count(nodes: Iterable[onnx.NodeProto], depth: int) -> int:
        if depth > MOST_NESTING:
            raise DebuggerError(
                f"The model nests subgraphs or functions more than {MOST_NESTING} deep, or a function calls itself. "
                "Flatten it when you export it."
            )
        total = 0
        for node in nodes:
            key = (node.domain, node.op_type, node.overload)
            total += called(key, depth + 1) if key in functions else 1
            total += sum(count(body.node, depth + 1) for _, body in bodies_of(node))
        return total

    @functools.cache
    def called(key: tuple[str, str, str], depth: int) -> int:
        return count(functions[key].node, depth)

    if (nodes := count(model.graph.node, 0)) > MOST_NODES:
        raise DebuggerError(f"The model has {nodes:,} nodes, and the limit is {MOST_NODES:,}. Check it in parts.")


def check_elements(graph: Graph, symbols: Mapping[str, int]) -> None:
    """Check every tensor whose shape is known for these sizes of the named dimensions."""
    for name, known in plain_types(graph).items():
        if (elements := math.prod(known.sizes(symbols) or ())) > MOST_ELEMENTS:
            raise DebuggerError(
                f"The tensor '{name}' would have {elements:,} elements, and the limit is {MOST_ELEMENTS:,}. "
                "Use smaller inputs, or check the model's shapes."
            )
