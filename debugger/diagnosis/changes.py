"""The experiments for two models: what the converter changed, where the backends are not to blame."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import helper

from ..comparison.minimise import without_spares
from ..graph.definitions import attributes_of, version_of
from ..graph.node import Node
from ..store.results import Role
from ..tensors.elements import widened
from .attributes import MOST_TRIES, another_attribute, other_values
from .causes import AddedNode, ChangedNode, ChangedRegion, ChangedWeight, DroppedNode, LostRange
from .mismatch import Mismatch
from .patterns import scaled_output
from .weight_pairs import WeightPair, weight_pairs

_SAME_FACTOR = 2e-3  # Wide enough for a float16 weight.
_LONGEST_TEXT = 60


def changed_weight(mismatch: Mismatch) -> ChangedWeight | None:
    """The models have different weights, and the sides agree once the candidate has the baseline's."""

    def explain_it(pairs: Sequence[WeightPair]) -> bool:
        restored = mismatch.comparator.workspace.put({each.other: each.restored for each in pairs})
        trial = replace(mismatch.judgement.trial, weights={mismatch.wrong_graph: restored})
        return mismatch.are_alike(mismatch.right, mismatch.output("candidate", trial))

    changed = [each for each in _pairs(mismatch) if each.is_changed]
    # Beside the one that was changed, a converter may have rewritten others, as when it folds a constant.
    tries = (changed, *([each] for each in changed if changed[1:])) if changed else ()
    if not (needed := next(filter(explain_it, tries), None)):
        return None
    pair, *rest = without_spares(needed, explain_it)
    cause = ChangedWeight(pair.name, pair.other, None, pair.before.size, tuple(each.name for each in rest))
    return replace(cause, changed=int(pair.changed.sum()), **_how_changed(pair)) if pair.is_alike else cause


def lost_range(mismatch: Mismatch) -> LostRange | None:
    """The baseline gives the candidate's result with its stand-ins for the weights that its float cannot hold."""
    pairs, stand_ins = [each for each in _pairs(mismatch) if each.out_of_range.any()], {}
    for each in pairs:
        value = np.where(each.out_of_range.reshape(each.after.shape), each.after.astype(each.before.dtype), each.before)
        stand_ins[each.name] = value.T if each.is_transposed else value
    trial = replace(mismatch.judgement.trial, weights={mismatch.graph: mismatch.comparator.workspace.put(stand_ins)})
    return LostRange(pairs[0].name) if pairs and mismatch.is_reproduced_by(mismatch.right_output(trial)) else None


def dropped_node(mismatch: Mismatch) -> DroppedNode | None:
    """The baseline gives the candidate's result without one of its nodes."""
    node = _spare_node(mismatch, "baseline")
    return DroppedNode(node.name, node.op_type) if node else None


def added_node(mismatch: Mismatch) -> AddedNode | None:
    """The candidate gives the baseline's result without one of its nodes."""
    node = _spare_node(mismatch, "candidate")
    return AddedNode(node.name, node.op_type) if node else None


def changed_node(mismatch: Mismatch) -> ChangedNode | None:
    """One node stands for one, with another operator, other attributes or another opset."""
    ours, theirs = _cores(mismatch)
    if len(ours) != 1 or len(theirs) != 1:
        return None
    (node,), (twin,), graph, other = ours, theirs, mismatch.graph, mismatch.wrong_graph
    if node.op_type != twin.op_type:
        return ChangedNode(node.op_type, twin.op_type, ()) if not twin.domain or node.domain else None
    before, after = attributes_of(graph, node), attributes_of(other, twin)
    versions = version_of(graph, node), version_of(other, twin)
    is_redefined = versions[0] != versions[1]
    known = [name for name in before | after if not is_redefined or (name in before and name in after)]
    names = tuple(name for name in known if before.get(name) != after.get(name) and not node.has_body)
    values = tuple((_text(before.get(name)), _text(after.get(name))) for name in names)
    cure = _curing_attribute(mismatch, twin, [(name, before.get(name)) for name in names])
    if not (cure or names):
        return None
    opsets = (graph.opsets[node.domain], other.opsets[twin.domain]) if is_redefined else None
    return ChangedNode(node.op_type, twin.op_type, names, values, opsets, cure)


def changed_region(mismatch: Mismatch) -> ChangedRegion:
    """What is left to say: which nodes became which, and what the new ones act as if an experiment shows it."""
    ours, theirs = (tuple(node.op_type for node in nodes) for nodes in _cores(mismatch))
    if not mismatch.is_of_arrays:
        return ChangedRegion(ours, theirs)
    if acts_as := another_attribute(mismatch):
        return ChangedRegion(ours, theirs, acts_as)
    return ChangedRegion(ours, theirs, factor=getattr(scaled_output(mismatch), "factor", None))


def _cores(mismatch: Mismatch) -> tuple[list[Node], list[Node]]:
    blocks = mismatch.judgement.region.blocks
    return [node for each in blocks for node in each.core], [node for each in blocks for node in each.other_core]


def _pairs(mismatch: Mismatch) -> list[WeightPair]:
    return [each for block in mismatch.judgement.region.blocks for each in weight_pairs(block)]


def _how_changed(pair: WeightPair) -> dict[str, Any]:
    if pair.before.dtype == object:
        return {}
    before, after = (widened(each).astype(np.float64) for each in (pair.before, pair.after))
    top, used = np.abs(after).max(), (before != 0) & ~pair.out_of_range
    with np.errstate(all="ignore"):
        factors = after[used] / before[used]
    if factors.size > 1 and (np.abs(factors - np.median(factors)) <= _SAME_FACTOR * np.abs(factors)).all():
        return {"factor": float(np.median(factors))} if pair.changed[used].all() else {}
    is_clamped = (np.abs(after[pair.changed]) == top).all() and (np.abs(before[pair.changed]) > top).all()
    return {"clamped_at": float(top)} if is_clamped and (before.size > 1 or top >= 1000) else {}


def _spare_node(mismatch: Mismatch, role: Role) -> Node | None:
    """Return a node that only this side has, if the side gives the other's result once the node hands its input on."""
    ours, theirs = _cores(mismatch)[:: 1 if role == "baseline" else -1]
    graph, trial = mismatch.comparator.model_side(role).graph, mismatch.judgement.trial
    wanted = mismatch.wrong if role == "baseline" else mismatch.right
    counts = {node.op_type: [each.op_type for each in theirs].count(node.op_type) for node in ours}
    spare = (node for node in ours if [each.op_type for each in ours].count(node.op_type) > counts[node.op_type])
    passed = (
        (node, name) for node in spare if len(node.outputs) == 1 for name in node.inputs if not graph.is_weight(name)
    )
    for node, name in itertools.islice(passed, MOST_TRIES):
        identity = Node.of(node.index, helper.make_node("Identity", [name], node.outputs[:1], node.name), node.scope)
        if mismatch.are_alike(
            wanted, mismatch.output(role, replace(trial, region=trial.region.with_node(node, identity)))
        ):
            return node
    return None


def _curing_attribute(mismatch: Mismatch, twin: Node, stated: list[tuple[str, Any]]) -> tuple[str, Any] | None:
    """Try the baseline's values first. Another opset may need one that the baseline's had no attribute for."""
    trial = mismatch.judgement.trial
    rank = len(mismatch.right.shape)
    others = ((name, value) for name, _, value in other_values(mismatch.wrong_graph, twin, rank))
    plain = ((name, value) for name, value in stated if isinstance(value, str | int | float) or value is None)
    for name, value in itertools.islice(itertools.chain(plain, others), MOST_TRIES):
        changed = replace(trial, region=trial.region.with_node(twin, twin.with_attribute(name, value)))
        if mismatch.are_alike(mismatch.right, mismatch.output("candidate", changed)):
            return name, value
    return None


def _text(value: Any) -> str:
    text = f"{value:g}" if isinstance(value, float) else str(list(value) if isinstance(value, tuple) else value)
    return "unset" if value is None else text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
