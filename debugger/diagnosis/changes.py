"""The experiments for two models: whether what differs is a weight or a node, and not the backends."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..comparison.alignment import Block
from ..comparison.minimise import without_spares
from ..store.results import ROLES
from ..tensors.elements import gap_between
from ..tensors.packs import same_bits
from .causes import ChangedNode, ChangedWeight
from .mismatch import Mismatch


def changed_weight(mismatch: Mismatch) -> ChangedWeight | None:
    """The two models have different weights in the same place, and the sides agree once they have the same."""
    baseline, candidate = (mismatch.comparator.model_side(role).graph for role in ROLES)

    def explain_it(pairs: Sequence[tuple[str, str]]) -> bool:
        restored = mismatch.comparator.workspace.put({other: baseline.weight(name) for name, other in pairs})
        trial = replace(mismatch.judgement.trial, weights={candidate: restored})
        return mismatch.are_alike(mismatch.tensor_of("baseline"), mismatch.output("candidate", trial))

    changed = list(dict.fromkeys(differing_weights(mismatch.judgement.region.blocks)))
    if not (changed and explain_it(changed)):
        return None
    (name, other), *rest = without_spares(changed, explain_it)
    before, after = np.asarray(baseline.weight(name)), np.asarray(candidate.weight(other))
    is_alike = (before.shape, before.dtype) == (after.shape, after.dtype)
    count = int(np.count_nonzero(gap_between(before, after))) if is_alike else None
    return ChangedWeight(name, other, count, before.size, tuple(each for each, _ in rest))


def changed_node(mismatch: Mismatch) -> ChangedNode | None:
    """The sides agree once the candidate's backend runs the baseline's model."""
    baseline, candidate = (mismatch.comparator.model_side(role) for role in ROLES)
    if baseline.graph is candidate.graph:
        return None
    outcome = candidate.on(baseline.graph).run(mismatch.judgement.trial)
    if outcome.failure or not mismatch.are_alike(
        mismatch.tensor_of("baseline"), outcome.values[mismatch.tensor].load()
    ):
        return None
    block = mismatch.comparator.alignment.producer[mismatch.tensor]
    node, twin = block.nodes[-1], block.other_nodes[-1]
    names = dict.fromkeys(attribute.name for each in (node, twin) for attribute in each.proto.attribute)
    attributes = tuple(name for name in names if node.attribute(name) != twin.attribute(name))
    return ChangedNode(node.op_type, twin.op_type, attributes)


def differing_weights(blocks: Iterable[Block]) -> Iterator[tuple[str, str]]:
    """Yield the two names of each weight that differs."""
    for block in (block for block in blocks if len(block.by_graph) == 2):
        baseline, candidate = block.by_graph
        for node, twin in zip(block.nodes, block.other_nodes, strict=False):
            for name, other in zip(node.inputs, twin.inputs, strict=False):
                before, after = baseline.weight(name), candidate.weight(other)
                if before is not None and after is not None and not same_bits(before, after):
                    yield name, other
