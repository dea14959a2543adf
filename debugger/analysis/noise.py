"""Measure rounding noise: move a cut's float data by a unit in the last place, and see how far its outputs move."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backends.outcome import Outcome
from ..model.cut import Cut
from ..model.dtypes import epsilon, is_float
from ..model.graph import Node
from ..runs.results import Side
from ..runs.tensors import Stored, Values
from . import operators
from .bench import Bench, Trial
from .difference import Allowance, gap_between, ordinary, widened
from .sampling import sampling_slack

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


def plain_allowances(bench: Bench, cut: Cut) -> dict[str, Allowance]:
    """Return what each output of the cut is allowed before any noise is measured."""
    makers = {name: node for node in cut.nodes for name in node.outputs}
    # Each output is judged by what the cut computed on the way to it.
    arithmetic: dict[str, np.dtype | None] = {}
    rounded: set[str] = set()
    quantised: set[str] = set()
    for node in cut.nodes:
        dtypes = [arithmetic.get(name) for name in node.inputs]
        if operators.amplifies_rounding(node):
            dtypes += map(bench.dtype, node.outputs)
        arithmetic |= dict.fromkeys(node.outputs, _coarsest(dtypes))
        if not operators.is_exact(node) or not rounded.isdisjoint(node.inputs):
            rounded.update(node.outputs)
        if operators.rounds_to_integers(node) or (operators.is_exact(node) and node.input_at(0) in quantised):
            quantised.update(node.outputs)

    def allowance(name: str) -> Allowance:
        node = makers.get(name)
        return Allowance(
            exact=name not in rounded,
            arithmetic=arithmetic.get(name),
            near_one=node is not None and node.op_type in operators.NEAR_ONE,
            step=_step(bench, node, name, quantised) if node else 0.0,
            slack=sampling_slack(bench, node) if node else 0.0,
            tolerance=bench.tolerance,
        )

    return {name: allowance(name) for name in cut.outputs}


def widening_allowances(
    bench: Bench, trial: Trial, outcomes: Mapping[Side, Outcome], allowances: dict[str, Allowance]
) -> Iterator[dict[str, Allowance]]:
    """Yield the allowances again after each nudge on these sides. They only grow, so a pass is final."""
    nodes = trial.cut.nodes
    alone = len(nodes) == 1
    if not any(map(operators.amplifies_rounding, nodes)):
        return
    # Nodes that were seen to round by many units alone may do so in a group too.
    gain = _NODE_GAIN if alone else max(_GROUP_GAIN, *(2 * bench.own_units.get(node, 0) for node in nodes))
    has_jumps = any(operators.jumps(node) and _has_float(bench, node) for node in nodes)
    for nudge in _FINE + (_COARSE if has_jumps and (not alone or nodes[0].has_body) else ()):
        if not (nudged := _nudged_trial(bench, trial, nudge)):
            continue
        weight = gain if abs(nudge.units) == 1 else 2 * gain / abs(nudge.units)
        for side, outcome in bench.run_on(nudged, list(outcomes)).items():
            before, after = outcomes[side].values, outcome.values
            if not outcome.failure:
                allowances = {
                    name: _widen(allowance, before[name].load(), after[name].load(), weight, per_element=alone)
                    for name, allowance in allowances.items()
                }
        yield allowances


def _coarsest(dtypes: Sequence[np.dtype | None]) -> np.dtype | None:
    return max((dtype for dtype in dtypes if dtype is not None and is_float(dtype)), key=epsilon, default=None)


def _has_float(bench: Bench, node: Node) -> bool:
    return _coarsest([bench.dtype(name) for name in node.inputs]) is not None


def _step(bench: Bench, node: Node, name: str, quantised: set[str]) -> float:
    if name in quantised:
        dtype = bench.dtype(name)
        return float(dtype is not None and not is_float(dtype))
    if node.op_type == "DequantizeLinear" and node.input_at(0) in quantised:
        scale = bench.value(node.input_at(1))
        return 0.0 if scale is None else float(np.abs(scale.astype(np.float64)).max(initial=0))
    return 0.0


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


def _nudged_trial(bench: Bench, trial: Trial, nudge: Nudge) -> Trial | None:
    cut = trial.cut
    parameters = {name for node in cut.nodes for name in operators.parameters_of(node)}
    feeding_parameters = {name for node in bench.graph.ancestors(parameters, cut.nodes) for name in node.inputs}
    cast = {node.input_at(0) for node in cut.nodes if node.op_type == "Cast"}
    # Data that is computed with in a coarser float has to move by that float's unit.
    rounding = [node for node in cut.nodes if operators.amplifies_rounding(node)]
    arithmetic = _coarsest([bench.dtype(name) for node in rounding for name in node.outputs])
    # Where a cut starts from integers, only their scales can stand in for its rounding.
    scales = {node.input_at(1) for node in cut.nodes if node.op_type == "DequantizeLinear" and abs(nudge.units) > 1}

    def nudged(name: str, value: Any, *, is_weight: bool) -> np.ndarray | None:
        if not isinstance(value, np.ndarray) or not is_float(value.dtype) or value.dtype.itemsize == 1:
            return None
        few = value.size <= _FEW_ELEMENTS
        if name not in scales:
            if name in parameters or (few and (is_weight or name in feeding_parameters)):
                return None
            if not is_weight and len(cut.nodes) > 1 and _counts_or_masks(value, few or name in cast):
                return None
        return _move(value, nudge, zlib.crc32(name.encode()), _coarsest([arithmetic, value.dtype]))

    def nudged_weight(name: str) -> Stored | None:
        key = (name, nudge, arithmetic, name in scales, name in parameters)
        if key not in bench.nudged_weights:
            value = nudged(name, bench.graph.weight(name), is_weight=True)
            bench.nudged_weights[key] = None if value is None else bench.workspace.put({name: value})[name]
        return bench.nudged_weights[key]

    weights: Values = {name: stored for name in cut.weights if nudge.weights and (stored := nudged_weight(name))}
    moved = {name: nudged(name, stored.load(), is_weight=False) for name, stored in trial.feeds.items()}
    feeds = bench.workspace.put({name: value for name, value in moved.items() if value is not None})
    if weights:
        return bench.variant(trial, feeds, weights=weights)
    return replace(trial, feeds=trial.feeds | feeds) if feeds else None


def _counts_or_masks(value: np.ndarray, counts: bool) -> bool:
    """Whether the floats are really a mask, or whole numbers on their way to an integer."""
    flat = widened(value)
    if flat.dtype.kind == "c" or not np.array_equal(flat[:64], np.round(flat[:64])):
        return False
    return np.array_equal(flat, np.round(flat)) and (counts or bool(np.abs(flat).max(initial=0) <= 1))


def _move(value: np.ndarray, nudge: Nudge, salt: int, unit: np.dtype | None) -> np.ndarray:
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
