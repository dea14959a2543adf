"""The experiments for two models: what the converter changed, where the backends are not to blame."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import helper

from ..comparison.alignment import Block
from ..comparison.judge import judge
from ..comparison.minimise import without_spares
from ..graph.definitions import settings_of, version_of
from ..graph.narrowing import unconverted
from ..graph.node import Node
from ..graph.operators import is_quantised, plain_operator
from ..store.results import ROLES, Role, opposite
from ..tensors.elements import error_between, widened
from .attributes import MOST_TRIES, another_attribute, other_values
from .causes import (
    AddedNode,
    ChangedInput,
    ChangedNode,
    ChangedRegion,
    ChangedWeight,
    DroppedNode,
    LossyBody,
    LostRange,
)
from .mismatch import Mismatch
from .patterns import scaled_output
from .weight_pairs import WeightPair, changed_in_place, dequantised_pairs, weight_pairs

_SAME_FACTOR = 0.2  # The share of the change that one factor may leave open, since the weight may be rounded too.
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
    return replace(_how_changed(pair), others=tuple(each.name for each in rest))


def misquantised_weight(mismatch: Mismatch) -> ChangedWeight | None:
    """The candidate's scale, zero point or integers give another weight, and the models agree if both have that."""
    comparator, trial = mismatch.comparator, mismatch.judgement.trial
    for pair in (each for block in trial.region.blocks if block.is_quantised for each in dequantised_pairs(block)):
        stand_in = comparator.workspace.put({pair.name: pair.after.astype(pair.before.dtype)})
        again = judge(comparator, replace(trial, weights={mismatch.graph: stand_in}))
        if not (again.symptom or again.failures):
            return _how_changed(pair)
    return None


def changed_input(mismatch: Mismatch) -> ChangedInput | None:
    """The candidate reads another tensor, and the baseline gives its result if it does so too."""
    trial, graph, other = mismatch.judgement.trial, mismatch.graph, mismatch.wrong_graph
    ports, region = mismatch.comparator.alignment.ports, trial.region
    ours = region.cut(graph).inputs
    theirs = [name for name in region.inputs if name in ports and ports[name].name in region.cut(other).inputs]
    for name, twin in itertools.product({*ours} - {*theirs}, {*theirs} - {*ours}):
        if mismatch.is_reproduced_by(mismatch.right_output(trial.fed({name: trial.feeds[twin]}))):
            return ChangedInput(name, twin)
    return None


def lossy_body(mismatch: Mismatch) -> LossyBody | None:
    """What is broken in a body is told there, and what a narrower one loses is weighed at the outputs."""
    block, *others = mismatch.judgement.region.blocks
    if others or not block.is_lossy or mismatch.mistakes is None:
        return None
    graph, other = block.by_graph
    ours, theirs = ([node for node in each if not is_quantised(node)] for each in (block.core, block.other_core))
    if not (len(ours) == len(theirs) == 1 and ours[0].has_body) or changed_in_place(block):
        return None
    (node,), (twin,) = ours, theirs
    twins = {name: unconverted(other, port.name) for name, port in block.ports.items() if name in block.inputs}
    wired = zip(node.proto.input, twin.proto.input, strict=False)
    is_wired_alike = all(twins[name] == unconverted(other, fed) for name, fed in wired if name in twins)
    region = mismatch.judgement.region
    is_fed_alike = {block.ports[name].name for name in region.cut(graph).inputs if name in twins} == {
        *region.cut(other).inputs
    }
    is_defined_alike = (node.op_type, settings_of(graph, node)) == (twin.op_type, settings_of(other, twin))
    return LossyBody() if is_defined_alike and is_wired_alike and is_fed_alike else None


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
        is_usual = plain_operator(node) == plain_operator(twin) or node.domain != twin.domain
        return None if is_usual else ChangedNode(node.op_type, twin.op_type, ())
    before, after = settings_of(graph, node), settings_of(other, twin)
    versions = version_of(graph, node), version_of(other, twin)
    is_redefined = versions[0] != versions[1]
    known = [name for name in before | after if not is_redefined or (name in before and name in after)]
    names = tuple(name for name in known if before.get(name) != after.get(name))
    values = tuple((_text(before.get(name)), _text(after.get(name))) for name in names)
    cure = _curing_attribute(mismatch, twin, [(name, before.get(name)) for name in names])
    if not (cure or names):
        return None
    opsets = (graph.opsets[node.domain], other.opsets[twin.domain]) if is_redefined else None
    return ChangedNode(node.op_type, twin.op_type, names, values, opsets, cure)


def changed_region(mismatch: Mismatch) -> ChangedRegion:
    """What is left to say: which nodes became which, and what the new ones act as if an experiment shows it."""
    bare = bare_region(mismatch.judgement.region.blocks)
    if not mismatch.is_of_arrays:
        return bare
    if acts_as := another_attribute(mismatch):
        return replace(bare, acts_as=acts_as)
    return replace(bare, factor=getattr(scaled_output(mismatch), "factor", None))


def bare_region(blocks: Sequence[Block]) -> ChangedRegion:
    ours = tuple(node.op_type for each in blocks for node in each.core)
    return ChangedRegion(ours, tuple(node.op_type for each in blocks for node in each.other_core))


def _cores(mismatch: Mismatch) -> tuple[list[Node], list[Node]]:
    blocks = mismatch.judgement.region.blocks
    return [node for each in blocks for node in each.core], [node for each in blocks for node in each.other_core]


def _pairs(mismatch: Mismatch) -> list[WeightPair]:
    return [each for block in mismatch.judgement.region.blocks for each in weight_pairs(block)]


def _how_changed(pair: WeightPair) -> ChangedWeight:
    cause = ChangedWeight(pair.name, pair.other, int(pair.changed.sum()) if pair.is_alike else None, pair.before.size)
    if not pair.is_alike or pair.before.dtype == object:
        return cause
    before, after = (widened(each).astype(np.float64) for each in (pair.before, pair.after))
    top, used = np.abs(after).max(), (before != 0) & ~pair.out_of_range
    if before.size == 1:
        return replace(cause, values=(before.item(), after.item()))
    if pair.changed[used].all() and error_between(after - before, before * (pair.factor - 1)) < _SAME_FACTOR:
        return replace(cause, factor=pair.factor)
    is_clamped = (np.abs(after[pair.changed]) == top).all() and (np.abs(before[pair.changed]) > top).all()
    return replace(cause, clamped_at=float(top)) if is_clamped else cause


def _spare_node(mismatch: Mismatch, role: Role) -> Node | None:
    """Return a node that only this side has, if the side gives the other's result once the node hands its input on."""
    cores = dict(zip(ROLES, _cores(mismatch), strict=True))
    surplus = Counter(node.op_type for node in cores[role]) - Counter(node.op_type for node in cores[opposite(role)])
    graph, trial = mismatch.comparator.model_side(role).graph, mismatch.judgement.trial
    spare = (node for node in cores[role] if node.op_type in surplus and len(node.outputs) == 1)
    passed = ((node, name) for node in spare for name in node.inputs if not graph.is_weight(name))
    for node, name in itertools.islice(passed, MOST_TRIES):
        identity = Node.of(node.index, helper.make_node("Identity", [name], node.outputs, node.name), node.scope)
        without = mismatch.output(role, replace(trial, region=trial.region.with_node(node, identity)))
        if mismatch.are_alike(mismatch.tensor_of(opposite(role)), without):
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
