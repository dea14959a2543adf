"""One change to a model may show in several blocks, and is told once."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ..comparison.alignment import Block
from ..graph.node import Node
from . import causes
from .changes import bare_region
from .diagnosis import Diagnosis


def each_change_once(blocks: Sequence[Block], diagnoses: Sequence[Diagnosis]) -> list[Diagnosis]:
    """`blocks` are all those of the two models."""
    failing = {block.index for each in diagnoses if isinstance(each.cause, causes.Change) for block in each.blocks}
    cleared = {node for block in blocks if failing and block.index not in failing for node in _nodes_of(block)}
    kept: list[Diagnosis] = []
    for each in diagnoses:
        for at, earlier in enumerate(kept):
            if both := _joined(earlier, each, cleared):
                kept[at] = both
                break
        else:
            kept.append(each)
    return kept


def _joined(first: Diagnosis, second: Diagnosis, cleared: Collection[Node]) -> Diagnosis | None:
    """Return one diagnosis for both, if they are of one change. `cleared` has the nodes of the blocks that pass."""
    if not (isinstance(first.cause, causes.Change) and isinstance(second.cause, causes.Change)):
        return None
    if _have_one_cause(first, second):
        return replace(first, blocks=(*first.blocks, *second.blocks), repeats=first.repeats + 1)
    # A cause that an experiment confirmed is the block's own, unless the other has the same.
    if first.cause != second.cause and not all(
        isinstance(each.cause, causes.ChangedRegion) for each in (first, second)
    ):
        return None
    block, other = first.blocks[0], second.blocks[0]
    ours, theirs = (
        tuple(
            node for node in nodes if node in other.by_graph[graph] and node not in cleared and node.op_type != "Cast"
        )
        for graph, nodes in block.by_graph.items()
    )
    if not (ours or theirs):
        return None
    # Every block that holds these nodes fails, so the fault is theirs.
    named = ours or tuple(dict.fromkeys((*first.nodes, *second.nodes)))
    both = first.at(replace(block, cores=(named, theirs or block.other_core)))
    return replace(both, cause=bare_region(both.blocks)) if isinstance(both.cause, causes.ChangedRegion) else both


def _have_one_cause(first: Diagnosis, second: Diagnosis) -> bool:
    match first.cause, second.cause:
        case causes.FailingCopy(), causes.FailingCopy():
            return bool(first.judgement.symptom and first.judgement.symptom.resembles(second.judgement.symptom))
        case causes.ChangedWeight() as one, causes.ChangedWeight() as other:
            return (one.other_weight, one.others) == (other.other_weight, other.others)
        case causes.ChangedInput() as one, causes.ChangedInput() as other:
            return {one.tensor, one.other_tensor} == {other.tensor, other.other_tensor}
    return False


def _nodes_of(block: Block) -> tuple[Node, ...]:
    return (*block.nodes, *block.other_nodes)
