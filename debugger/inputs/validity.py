"""Whether a node is fed something that the specification forbids."""

from collections.abc import Callable
from typing import Any

from ..graph.graph import Graph
from ..graph.node import Node
from ..graph.operands import operands


def violation(graph: Graph, node: Node, value_of: Callable[[str], Any]) -> str | None:
    """Return what is wrong with the node's inputs, in words. `value_of` gives None for a value that is not at hand."""
    for operand in operands(graph, node):
        if operand.formal == "steps" and (steps := value_of(operand.name)) is not None and not steps.all():
            return "a step is 0"
    return None
