"""What a result says of how two models were matched."""

from collections.abc import Iterable, Iterator

from ..comparison.alignment import Alignment, Block
from ..diagnosis.weight_pairs import changed_in_place
from ..graph.narrowing import narrow_types
from ..graph.node import Node
from ..matching.skeleton import skeleton_of
from ..store.results import Matching, RegionResult
from ..text import counted, listed

_MOST_LISTED = 5


def matching_of(alignment: Alignment) -> Matching | None:
    if alignment.other is alignment.graph:
        return None
    ours, theirs = map(skeleton_of, (alignment.graph, alignment.other))
    matched = {
        ours.source(name) for name, port in alignment.ports.items() if theirs.source(port.name) in theirs.producer
    }
    regions = (
        RegionResult(
            nodes=_names(block.nodes),
            other_nodes=_names(block.other_nodes),
            core=_names(block.core),
            other_core=_names(block.other_core),
            tensors=block.outputs,
        )
        for block in alignment.blocks
    )
    used = (
        {name for step in each.steps for name in step.outputs if name in each.readers}
        | {*map(each.source, graph.outputs)}
        for each, graph in ((ours, alignment.graph), (theirs, alignment.other))
    )
    tensors, other_tensors = (names & each.producer.keys() for names, each in zip(used, (ours, theirs), strict=True))
    return Matching(
        ports=dict(alignment.ports),
        regions=tuple(regions),
        matched=len(matched & tensors),
        tensors=len(tensors),
        other_tensors=len(other_tensors),
    )


def missing_outputs(alignment: Alignment) -> str:
    """Return the baseline's outputs that the candidate has no twin for, as text."""
    return _quoted(name for name in alignment.graph.outputs if name not in alignment.outputs)


def notes_on_matching(alignment: Alignment, innocent: Iterable[Block]) -> Iterator[str]:
    graph, other, ports = alignment.graph, alignment.other, alignment.ports
    if other is graph:
        return
    for what, names in (("Inputs", graph.inputs), ("Outputs", graph.outputs)):
        if renamed := [name for name in names if name in ports and ports[name].name != name]:
            how = "value" if any(ports[name].how == "value" for name in renamed) else "order"
            pairs = listed([f"'{name}' with '{ports[name].name}'" for name in renamed], _MOST_LISTED)
            yield f"{what} were paired by {how}: {pairs}."
    if alignment.is_lossy and narrow_types(graph) > narrow_types(other):
        yield "The first model has the narrower types. To find hidden overflow too, give the original first."
    if unfed := _quoted(name for name in graph.inputs if name not in ports):
        yield f"The copy has no input for {unfed}."
    if missing := missing_outputs(alignment):
        yield f"The copy has no output for {missing}."
    twins = {port.name for port in ports.values()}
    if extra := _quoted(name for name in other.outputs if name not in twins):
        yield f"Not compared, since the original has no such output: {extra}."
    changed = dict.fromkeys(name for block in innocent for name in changed_in_place(block))
    if changed:
        weights = counted(len(changed), "weight")
        yield f"The models differ in {weights} whose change these inputs do not show: {_quoted(changed)}."


def _names(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(node.name for node in nodes)


def _quoted(names: Iterable[str]) -> str:
    return listed([f"'{name}'" for name in names], _MOST_LISTED)
