"""Measure rounding noise: move a region's float data by a unit in the last place, and see how far its outputs move."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..graph import operators
from ..graph.dataflow import ancestors
from ..graph.graph import Graph, cached_per_graph
from ..graph.node import Node
from ..graph.operands import Use, operands
from ..tensors.allowance import Allowance
from ..tensors.dtypes import coarsest, epsilon, is_float
from ..tensors.elements import gap_between, ordinary, widened
from ..tensors.workspace import Stored, Workspace
from .comparator import Comparator, Outcomes
from .trace import Trace
from .trial import Trial

_NODE_GAIN = 32
_GROUP_GAIN = 16
_FEW_ELEMENTS = 8
_SIGNS = 65521  # A prime, so that the repeating pattern lines up with no axis.


@dataclass(frozen=True)
class Nudge:
    seed: int
    units: int = 1
    weights: bool = False


# From cheap to dear: other inputs need no new model, but other weights do.
_FINE = (Nudge(0), Nudge(1), Nudge(2), Nudge(3, weights=True), Nudge(4, weights=True))
# One unit rarely carries a value across a rounding boundary. Sixteen, tried both ways, cross those that are near.
_COARSE = tuple(Nudge(seed, units, weights=True) for seed in (5, 6) for units in (16, -16))


def widening_allowances(
    comparator: Comparator, trial: Trial, outcomes: Outcomes, allowances: dict[str, Allowance]
) -> Iterator[dict[str, Allowance]]:
    """Yield the allowances again after each nudge on these sides. They only grow, so a pass is final."""
    nodes, own_units = trial.region.nodes, comparator.own_units
    alone = len(nodes) == 1
    if not any(map(operators.amplifies_rounding, nodes)):
        return
    # Nodes that were seen to round by many units alone may do so in a group too.
    gain = _NODE_GAIN if alone else max(_GROUP_GAIN, *(2 * own_units.get(each, 0) for each in trial.region.blocks))
    has_jumps = any(operators.jumps(node) and _has_float(comparator.reference, node) for node in nodes)
    for nudge in _FINE + (_COARSE if has_jumps and (not alone or nodes[0].has_body) else ()):
        if not (nudged := _nudged_trial(comparator.reference, trial, nudge)):
            continue
        weight = gain if abs(nudge.units) == 1 else 2 * gain / abs(nudge.units)
        for role, outcome in comparator.run(nudged, list(outcomes)).items():
            before, after = outcomes[role].values, outcome.values
            if not outcome.failure:
                allowances = {
                    name: _widen(allowance, before[name].load(), after[name].load(), weight, per_element=alone)
                    for name, allowance in allowances.items()
                }
        yield allowances


def _has_float(reference: Trace, node: Node) -> bool:
    return coarsest(map(reference.dtype, node.inputs)) is not None


def _widen(allowance: Allowance, before: Any, after: Any, gain: float, *, per_element: bool) -> Allowance:
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        items = [_widen(Allowance(), *pair, gain, per_element=False) for pair in zip(before, after, strict=True)]
        noise = max([allowance.noise, *(float(np.min(item.noise)) for item in items)])
        return replace(allowance, noise=noise, unstable=allowance.unstable or any(item.unstable for item in items))
    if before is None and after is None:
        return allowance
    if not isinstance(before, np.ndarray) or not isinstance(after, np.ndarray) or before.shape != after.shape:
        return replace(allowance, unstable=True)
    movement: Any = gap_between(before, after)
    if not per_element:
        counted = movement[ordinary(widened(before))] if is_float(before.dtype) else movement
        largest = float(counted[np.isfinite(counted)].max(initial=0))
        movement = np.maximum(movement, largest) if movement.max(initial=0) > largest else largest
    with np.errstate(over="ignore"):
        return replace(allowance, noise=np.maximum(allowance.noise, gain * movement))


def _nudged_trial(reference: Trace, trial: Trial, nudge: Nudge) -> Trial | None:
    """Return the trial with its data moved, or None if it has none. Parameters and masks are left alone."""
    region, workspace = trial.region, reference.side.workspace
    cuts = {graph: region.cut(graph) for graph in region.graphs}
    nodes = [node for cut in cuts.values() for node in cut.nodes]
    fixed = {
        operand.name
        for graph, cut in cuts.items()
        for node in cut.nodes
        for operand in operands(graph, node)
        if operand.use not in (Use.DATA, Use.INDEX)
    }
    computing = [node for node in nodes if node.op_type not in operators.READ_NO_VALUES]
    feeding_fixed = {name for node in ancestors(computing, fixed) for name in node.inputs}
    cast = {node.input_at(0) for node in nodes if node.op_type == "Cast"}
    # Data that is computed with in a coarser float has to move by that float's unit.
    rounding = filter(operators.amplifies_rounding, region.nodes)
    arithmetic = coarsest(reference.dtype(name) for node in rounding for name in node.outputs)
    # Where a region starts from integers, only their scales can stand in for its rounding.
    scales = {node.input_at(1) for node in nodes if node.op_type == "DequantizeLinear" and abs(nudge.units) > 1}

    def moves(name: str, value: Any, *, is_weight: bool) -> bool:
        if not isinstance(value, np.ndarray) or not is_float(value.dtype) or value.dtype.itemsize == 1:
            return False
        if name in scales:
            return True
        few = value.size <= _FEW_ELEMENTS
        if name in fixed or (few and (is_weight or name in feeding_fixed)):
            return False
        return is_weight or len(region.nodes) == 1 or not _counts_or_masks(value, few or name in cast)

    weights = {
        graph: {
            name: _moved_weight(graph, workspace, name, nudge, arithmetic)
            for name in cut.weights
            if moves(name, graph.weight(name), is_weight=True)
        }
        for graph, cut in cuts.items()
        if nudge.weights
    }
    loaded = {name: stored.load() for name, stored in trial.feeds.items()}
    data = {name: value for name, value in loaded.items() if moves(name, value, is_weight=False)}
    moved = trial.fed(workspace.put({name: _move(name, value, nudge, arithmetic) for name, value in data.items()}))
    if any(weights.values()):
        return replace(moved, weights=weights)
    return moved if data else None


@cached_per_graph
def _moved_weight(graph: Graph, workspace: Workspace, name: str, nudge: Nudge, arithmetic: np.dtype | None) -> Stored:
    return workspace.put({name: _move(name, graph.weight(name), nudge, arithmetic)})[name]


def _counts_or_masks(value: np.ndarray, counts: bool) -> bool:
    """Whether the floats are really a mask, or whole numbers on their way to an integer."""
    flat = widened(value)
    if flat.dtype.kind == "c" or not np.array_equal(flat[:64], np.round(flat[:64])):
        return False
    return np.array_equal(flat, np.round(flat)) and (counts or bool(np.abs(flat).max(initial=0) <= 1))


def _move(name: str, value: Any, nudge: Nudge, arithmetic: np.dtype | None) -> np.ndarray:
    unit, salt = coarsest([arithmetic, value.dtype]), zlib.crc32(name.encode())
    assert unit is not None
    flat = widened(value)
    signs = np.random.default_rng([nudge.seed, salt]).integers(0, 2, min(flat.size, _SIGNS)) * 2 - 1
    factors = np.resize((1 + signs * nudge.units * epsilon(unit)).astype(flat.dtype), flat.size)
    movable = ordinary(flat)
    if not isinstance(movable, slice):
        factors[~movable] = 1
    with np.errstate(all="ignore"):
        moved = (flat * factors).astype(value.dtype, copy=False)
    return np.where(np.isinf(moved), value.ravel(), moved).reshape(value.shape)
