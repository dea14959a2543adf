"""The smallest parts of a copy that are worth widening on their own."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ...comparison.alignment import Alignment, Block
from ...graph.narrowing import quantiser_of
from ...graph.operators import is_exact
from ...matching.skeleton import skeleton_of
from .mixing import Mixer

# ONNX Runtime quantises a float weight of these again when it loads them, if their result is quantised.
_REQUANTISED = ("Conv", "ConvTranspose", "Gemm")


@dataclass(frozen=True, eq=False)
class Unit:
    """A block's results, or its dequantised weights."""

    block: Block
    """Where its mistake shows first."""
    names: tuple[str, ...]
    """What `Mixer.mixed` takes to widen it."""
    count: int
    """About how many nodes or tensors that widens."""
    is_weights: bool = False


def units_of(mixer: Mixer) -> list[Unit]:
    """Return them in the order of the model."""
    alignment, units = mixer.alignment, list[Unit]()
    chains, unclaimed = _chains(alignment), set(mixer.weight_twins.values())
    head_of = {block: head for head, chain in chains.items() for block in chain}
    results = {head: tuple(name for block in chain for name in block.outputs) for head, chain in chains.items()}
    for block, head in sorted(head_of.items(), key=lambda each: each[0].index):
        if weights := tuple(name for node in block.core for name in node.inputs if name in unclaimed):
            unclaimed.difference_update(weights)
            names = weights + results[head] * any(node.op_type in _REQUANTISED for node in block.core)
            units.append(Unit(block, names, len(names), is_weights=True))
        if block is head:
            units.append(Unit(block, results[head], sum(1 for each in chains[head] for _ in _nodes_in(each))))
    return units


def names_of(units: Iterable[Unit]) -> frozenset[str]:
    return frozenset(name for unit in units for name in unit.names)


def _chains(alignment: Alignment) -> dict[Block, list[Block]]:
    """Group each block with those that only move its result, and round it to the same steps again.

    To widen only some of them would gain nothing.
    """
    heads: dict[Block, Block] = {}
    chains: dict[Block, list[Block]] = {}
    for block in (block for block in alignment.steady if block.is_lossy):
        source = _source_with_same_steps(alignment, block)
        heads[block] = heads.get(source, block) if source else block
        chains.setdefault(heads[block], []).append(block)
    return chains


def _source_with_same_steps(alignment: Alignment, block: Block) -> Block | None:
    skeleton = skeleton_of(alignment.graph)
    step = skeleton.producer.get(block.core[0].outputs[0])
    if block.core[1:] or step is None or not is_exact(step.node) or len(step.inputs) != 1:
        return None
    fed = next((name for name in block.inputs if skeleton.source(name) == step.inputs[0]), None)
    if fed is None or fed not in alignment.producer:
        return None
    steps = {quantiser_of(alignment.other, alignment.ports[name].name) for name in (fed, *block.outputs)}
    return alignment.producer[fed] if len(steps) == 1 and None not in steps else None


def _nodes_in(block: Block) -> Iterator[object]:
    return (inner for node in block.core for inner in node.walk())
