"""Whether a block ran on its side's own provider, as far as the runtime's report of a run tells."""

import math
from collections.abc import Sequence

from ...comparison.alignment import Block
from ...comparison.comparator import Outcomes
from ...comparison.trace import Trace, Traces
from ...graph.graph import Graph
from ...graph.node import Node
from ...graph.operators import READ_NO_VALUES
from ...runtimes.outcome import Outcome
from ...store.results import ROLES, Role
from ...tensors.dtypes import is_float
from .measurement import Unchecked

Placed = dict[Block, Unchecked | None]
"""The blocks whose place is known, each with why it is unchecked, or with None if it ran where it was meant to."""

_SMALL_ELEMENTS = 100  # ONNX Runtime's own bound on a constant that shape arithmetic may read.
_FEW_FLOATS = 8  # Such as a Resize's scales. More are data, though they come from a shape.


def is_listed(trace: Trace, block: Block) -> bool:
    """Whether the trace's run names the block's nodes. It does not name those that were folded, or built into one."""
    outcome = trace.outcomes[block]
    return outcome.placement is None or all(
        node.name in outcome.fallbacks
        or (node.name in outcome.ran_itself and not (node.has_body and outcome.fallbacks))
        for node in block.by_graph[trace.side.graph]
    )


def fallback_in_trace(traces: Traces, block: Block) -> Unchecked | None:
    """A block that falls back among its neighbours does so in production, wherever it runs when it is alone."""
    for role in reversed(ROLES):
        fallbacks = traces[role].outcomes[block].fallbacks
        for node in block.by_graph[traces[role].side.graph]:
            if node.name in fallbacks:
                return Unchecked("fell back", role, fallbacks[node.name])
    return None


def place(traces: Traces, blocks: Sequence[Block], outcomes: Outcomes) -> Placed:
    """Place blocks that have run apart in one model, on the sides that `outcomes` has. A lone one is always placed."""
    roles = [role for role in reversed(ROLES) if role in outcomes]
    sides = [_place_on(role, traces[role].side.graph, blocks, outcomes[role]) for role in roles]
    return {
        block: fallback_in_trace(traces, block) or next(filter(None, (side[block] for side in sides)), None)
        for block in blocks
        if all(block in side for side in sides)
    }


def shape_arithmetic(trace: Trace) -> set[Node]:
    """Return the nodes that compute a few numbers from nothing but tensors' shapes and small constants."""
    graph = trace.side.graph
    from_shapes: set[str] = set()

    def is_small(name: str, most: int = _SMALL_ELEMENTS) -> bool:
        shape = trace.shape(name) if name in trace.values or graph.is_weight(name) else None
        return shape is not None and math.prod(shape) <= most

    def computes_shapes(node: Node) -> bool:
        reads_only_shapes = all(
            name in from_shapes or (graph.is_weight(name) and is_small(name)) for name in node.inputs
        )
        is_whole = not any(is_float(dtype) for name in node.outputs if (dtype := trace.dtype(name)) is not None)
        makes_few = all(is_small(name, _SMALL_ELEMENTS if is_whole else _FEW_FLOATS) for name in node.outputs)
        return reads_only_shapes and makes_few and (is_whole or not from_shapes.isdisjoint(node.inputs))

    found = set()
    for node in graph.operators:
        if node.op_type in READ_NO_VALUES or computes_shapes(node):
            found.add(node)
            from_shapes.update(node.outputs)
    return found


def _place_on(role: Role, graph: Graph, blocks: Sequence[Block], outcome: Outcome) -> Placed:
    """With every edge severed and every output exposed, a node cannot be merged into another or dropped.

    So one that the run does not name was folded, or else is part of what ran under a new name, such as an engine.
    """
    if outcome.placement is None:
        return dict.fromkeys(blocks)
    names = {block: {inner.name for node in block.by_graph[graph] for inner in node.walk()} for block in blocks}
    known = set().union(*names.values())
    strays = [provider for name, provider in outcome.fallbacks.items() if name not in known]
    has_engine = not outcome.ran_itself <= known
    placed: Placed = {}
    for block in blocks:
        nodes, is_alone = block.by_graph[graph], len(blocks) == 1
        providers = [outcome.fallbacks[name] for name in sorted(names[block]) if name in outcome.fallbacks]
        if providers or (strays and is_alone):
            placed[block] = Unchecked("fell back", role, (providers or strays)[0])
        elif all(node.name in outcome.ran_itself and not (node.has_body and strays) for node in nodes):
            placed[block] = None
        elif not strays:
            is_in_engine = has_engine and (is_alone or not any(_may_be_folded(graph, node) for node in nodes))
            placed[block] = None if is_in_engine or names[block] & outcome.ran_itself else Unchecked("folded", role)
    return placed


def _may_be_folded(graph: Graph, node: Node) -> bool:
    """ONNX Runtime leaves a weight's DequantizeLinear for the provider to fuse."""
    is_constant = all(map(graph.is_weight, node.inputs)) and node.op_type != "DequantizeLinear"
    return is_constant or node.op_type in READ_NO_VALUES
