"""Find the matches between two models that were wrong.

A converter may move a factor into the next node, or keep a name for another value. The block that makes such a tensor
then fails, and so does one that reads it, although together they are right.
"""

import itertools
from collections.abc import Collection, Iterator, Sequence

from ...comparison.alignment import Alignment, Block, Region
from ...comparison.judge import judge
from ...graph.dataflow import ancestors, descendants, outputs_of
from ...matching.blocks import aligned
from ...progress import Progress
from ..investigation import Examination

_MOST_STEPS, _MOST_BLOCKS, _MOST_IN_VAIN = 8, 48, 16


def without_mismatches(found: Examination, progress: Progress) -> Alignment | None:
    """Return the alignment without them, or None if there are none."""
    comparator, alignment = found.comparator, found.comparator.alignment
    failing = {block for block, each in found.measurements.items() if each.failing and block.is_changed}
    wrong, tries = set(_between_rewritten(alignment, failing)), _MOST_IN_VAIN

    def pass_together(blocks: Sequence[Block]) -> Region | None:
        progress("Checking the matches around the blocks that differ", 0, 0)
        region = alignment.exposing_crossing(blocks)
        judgement = judge(comparator, comparator.trial(region)) if comparator.reference.can_feed(region) else None
        return region if judgement and not (judgement.symptom or judgement.failures) else None

    for first in sorted(failing, key=lambda block: block.index):
        if doubtful := _hidden_by_losses(alignment, first):
            wrong |= doubtful if pass_together([first, *{alignment.producer[name] for name in doubtful}]) else set()
        if not wrong.isdisjoint(first.outputs):
            continue
        for blocks in itertools.islice(_around(alignment, first, failing), tries):
            if region := pass_together(blocks):
                wrong |= _undone(region.blocks, failing) - set(region.outputs)
                break
            tries -= 1
    ports = {name: port for name, port in alignment.ports.items() if name not in wrong or name in alignment.outputs}
    return aligned(alignment.graph, alignment.other, ports) if len(ports) < len(alignment.ports) else None


def _between_rewritten(alignment: Alignment, failing: Collection[Block]) -> Iterator[str]:
    """Beside a real fault nothing passes together. But if neither neighbour passes, nothing speaks for the match."""
    for block in failing:
        for name in block.inputs:
            maker = alignment.producer.get(name)
            if maker and maker in failing and (block.is_rewritten or maker.is_rewritten):
                yield name


def _hidden_by_losses(alignment: Alignment, block: Block) -> set[str]:
    """Return the inputs whose own block may have passed a wrong match off as its loss of precision."""
    made = (name for name in block.inputs if name in alignment.producer and block.is_rewritten)
    return {name for name in made if alignment.ports[name].how == "value" and alignment.producer[name].is_lossy}


def _around(alignment: Alignment, first: Block, failing: Collection[Block]) -> Iterator[list[Block]]:
    """Yield ever more of the blocks behind the first, once another one that fails is among them or feeds them."""
    blocks = {first}
    for _ in range(_MOST_STEPS):
        readers = {each for name in outputs_of(blocks) for each in alignment.consumers.get(name, ())} - blocks
        if not readers or len(blocks | readers) > _MOST_BLOCKS:
            return
        feeders = (alignment.producer.get(name) for each in readers for name in each.inputs)
        blocks |= readers | {each for each in feeders if each and each in failing}
        if len(blocks.intersection(failing)) > 1:
            yield list(blocks)


def _undone(blocks: Sequence[Block], failing: Collection[Block]) -> set[str]:
    """Return the results of the blocks that fail, and those that lie between two of them."""
    inside = [block for block in blocks if block in failing]
    behind = descendants(blocks, outputs_of(inside))
    between = ancestors(behind, (name for block in inside for name in block.inputs))
    return set(outputs_of([*inside, *between]))
