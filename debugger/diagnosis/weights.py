"""The experiment that gives the suspect side the other model's weights."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..graph.graph import Graph
from ..store.results import ROLES
from ..tensors.elements import gap_between
from ..tensors.packs import same_bits
from .causes import ChangedWeight
from .mismatch import Mismatch


def changed_weight(mismatch: Mismatch) -> ChangedWeight | None:
    """The two models have different weights in the same place, and the sides agree once they have the same."""
    baseline, candidate = (mismatch.comparator.model_side(role).graph for role in ROLES)
    if not (changed := list(_changed(mismatch, baseline, candidate))):
        return None
    restored = mismatch.comparator.workspace.put({other: baseline.weight(name) for name, other in changed})
    trial = replace(mismatch.judgement.trial, weights={candidate: restored})
    with_same_weights = mismatch.output("candidate", trial)
    if not mismatch.are_alike(mismatch.tensor_of("baseline"), with_same_weights):
        return None
    name, other = changed[0]
    before, after = np.asarray(baseline.weight(name)), np.asarray(candidate.weight(other))
    is_alike = (before.shape, before.dtype) == (after.shape, after.dtype)
    count = int(np.count_nonzero(gap_between(before, after))) if is_alike else None
    return ChangedWeight(name, other, count, before.size)


def _changed(mismatch: Mismatch, baseline: Graph, candidate: Graph) -> Iterator[tuple[str, str]]:
    """Yield the two names of each weight that differs."""
    for block in mismatch.judgement.region.blocks:
        for node, twin in zip(block.nodes, block.other_nodes, strict=False):
            for name, other in zip(node.inputs, twin.inputs, strict=False) if node is not twin else ():
                before, after = baseline.weight(name), candidate.weight(other)
                if before is not None and after is not None and not same_bits(before, after):
                    yield name, other
