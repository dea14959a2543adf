"""Match two models: their interfaces, then by structure, and by values wherever that leaves a large region."""

from dataclasses import replace

from ..comparison.alignment import Alignment, Block
from ..comparison.noise import neutral
from ..comparison.side import ModelSide
from ..comparison.trace import Trace
from ..errors import DebuggerError
from ..graph.definitions import attributes_of
from ..graph.graph import Graph
from ..graph.narrowing import dtypes_of
from ..graph.node import Node
from ..graph.operators import is_random
from ..parallel import meanwhile
from .blocks import aligned
from .interface import Interface, fed_through, pair_interfaces
from .skeleton import skeleton_of
from .structure import Pairs, spread
from .twins import Twins
from .values import ByValue, observe


def match(start: Trace, candidate: ModelSide, interface: Interface | None = None) -> Alignment:
    """`start` holds the baseline's sample. Raises DebuggerError if the candidate cannot be fed from it."""
    start, candidate = replace(start, side=_for_matching(start.side)), _for_matching(candidate)
    graph, other = start.side.graph, candidate.graph
    inputs, outputs = interface or pair_interfaces(start, candidate)
    pairs = Pairs(skeleton_of(graph), skeleton_of(other))
    ends = {pairs.baseline.source(name): pairs.candidate.source(port.name) for name, port in outputs.items()}
    for name, twin in (*((name, port.name) for name, port in inputs.items()), *ends.items()):
        pairs.add(name, twin)
    for step, twin_step in zip(*(_random(each) for each in (graph, other)), strict=False):
        pairs.add(step.outputs[0], twin_step.outputs[0], "order")

    def so_far(twins: Twins) -> Alignment:
        ports = {**inputs, **outputs}
        for name in (name for name in pairs.twins if name in pairs.baseline.producer and name not in ends):
            if (twin := pairs.twins[name]) in pairs.candidate.producer:
                face = pairs.baseline.face(name)
                if twins.carries(face, port := twins.port(face, pairs.candidate.face(twin), *pairs.hows[name])):
                    ports[face] = port
        return aligned(graph, other, ports)

    spread(pairs)
    alignment = so_far(Twins(graph, other))
    if other.dangling or any(_is_in_doubt(graph, other, block) for block in alignment.blocks):
        with meanwhile(lambda: observe(start, ("plain",))) as baseline:
            theirs, ours = observe(fed_through(start, candidate, inputs)), baseline.result()
        by_value = ByValue(pairs, ours, theirs, ends)
        by_value.add_pairs()
        spread(pairs, by_value.is_plausible)
        by_value.add_guesses()
        spread(pairs, by_value.is_plausible)
        alignment = so_far(Twins(graph, other, {graph: ours.dtypes, other: theirs.dtypes}))
    for block in alignment.blocks:
        _check_draws(block)
    return alignment


def _for_matching(side: ModelSide) -> ModelSide:
    """Values need only be near, so no engine is built for them."""
    return neutral(side) if side.traits.builds_engines else replace(side.at_full_precision(), lowers_ir_version=True)


def _random(graph: Graph) -> list[Node]:
    return [step.node for step in skeleton_of(graph).steps if is_random(graph, step.node)]


def _is_in_doubt(graph: Graph, other: Graph, block: Block) -> bool:
    """Whether a run could split the block, or tell the types of its results."""
    steps = (skeleton_of(each).nodes.intersection(nodes) for each, nodes in block.by_graph.items())
    known = ((name in dtypes_of(graph), block.ports[name].name in dtypes_of(other)) for name in block.outputs)
    return all(len(each) > 1 for each in steps) or any(ours != theirs for ours, theirs in known)


def _check_draws(block: Block) -> None:
    """Both sides are fed one draw, which would hide a change in how it is drawn."""

    def definitions(graph: Graph, nodes: tuple[Node, ...]) -> list[object]:
        drawing = [node for node in nodes if is_random(graph, node) and not node.has_body]
        ratios = [
            each.astype("float16").tobytes()
            for node in drawing
            for each in map(graph.weight, node.inputs)
            if each is not None
        ]
        return [*ratios, *({**attributes_of(graph, node), "seed": node.op_type, "dtype": None} for node in drawing)]

    if block.is_random and len({repr(definitions(*each)) for each in block.by_graph.items()}) > 1:
        raise DebuggerError(
            f"The models differ at {block.core[-1].label}, which draws random numbers, so its values cannot be "
            "compared. Give it the same attributes and weights in both, or export the models without it."
        )
