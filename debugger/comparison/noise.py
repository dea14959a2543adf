"""Measure a region's noise: how far its outputs move when its roundings fall differently."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ..graph import operators
from ..graph.dataflow import ancestors, outputs_of
from ..graph.node import Node
from ..runtimes.outcome import Outcome
from ..runtimes.registry import parse_spec
from ..runtimes.spec import Setting
from ..tensors.allowance import Allowance
from ..tensors.dtypes import coarsest, epsilon, is_float
from ..tensors.elements import common_factor, gap_between, ordinary, widened
from ..tensors.workspace import Values
from .alignment import Region
from .comparator import Comparator
from .monte_carlo import Roundings, expanded, perturbed, size_makers
from .moves import table
from .side import ModelSide
from .trace import Trace
from .trial import Trial

_DRAWS = 24
_GAIN = 4
_TAILS = (128, 512)
_FEW_ELEMENTS = 8
_FEW_NODES = 32

Draw = tuple[Values, Values]
"""A region's outputs as they are, and with its roundings moved."""


def neutral_side(comparator: Comparator) -> ModelSide:
    """A faulty side would pass its own fault off as noise, so plain ONNX Runtime measures it where it can."""
    return neutral(comparator.reference.side)


def neutral(side: ModelSide) -> ModelSide:
    return replace(side, spec=parse_spec("ort-cpu"), disabled_optimizers=(), lowers_ir_version=True, is_fresh=False)


def draws(comparator: Comparator, trial: Trial, side: ModelSide) -> Iterator[Draw] | None:
    """Return the draws, which run as they are asked for. None if the side cannot run the region."""
    side = _without_races(side, trial.region).on(comparator.reference.side.graph)
    trial = replace(trial, form="screening") if trial.form == "untouched" else trial
    graph = expanded(side.graph, ModelSide.model_of(side, trial))  # Never nested, which would hide its nodes.
    if not (model := perturbed(graph, _roundings(comparator, trial.region))):
        return iter(())

    def run(draw: int | None) -> Outcome:
        return side.run(trial.fed(comparator.workspace.put(table(draw))), model=model)

    if (still := run(None)).failure:
        return None
    return ((still.values, outcome.values) for outcome in map(run, range(_DRAWS)) if not outcome.failure)


def _without_races(side: ModelSide, region: Region) -> ModelSide:
    """A race between the side's threads would pass for noise. A long region keeps them, unless it scatters."""
    scatters = any(inner.op_type.startswith("Scatter") for node in region.nodes for inner in node.walk())
    if len(region.nodes) > _FEW_NODES and not scatters:
        return side
    return replace(side, session_settings=tuple(Setting(key, to) for key, to in side.traits.cures if key == "threads"))


def draws_of_the_tail(comparator: Comparator, trial: Trial, outputs: Collection[str]) -> Iterator[Draw]:
    """Yield a few draws of only a long region's last blocks. They are quick, and their noise is part of its own."""
    leading = ancestors(trial.region.blocks, outputs)
    for length in (length for length in _TAILS if 2 * length <= len(leading)):
        tail = Region.of(leading[-length:], outputs)
        if comparator.reference.can_feed(tail) and set(outputs) <= {*outputs_of(tail.blocks)}:
            trial = comparator.reference.trial(tail, "screening")
            yield from islice(draws(comparator, trial, neutral_side(comparator)) or (), 2)


def widened_by(
    draw: Draw, allowances: Mapping[str, Allowance], region: Region, *, is_chance: bool = True
) -> dict[str, Allowance]:
    """Return the allowances with this draw's movement. They only grow, so a pass is final."""
    # Which elements cross a step is chance, so there each element is allowed the largest movement of any.
    per_element = not (is_chance and (region.is_group or any(map(operators.jumps, region.nodes))))
    still, moved = draw
    return {
        name: _widen(each, still[name].load(), moved[name].load(), per_element) for name, each in allowances.items()
    }


def _widen(allowance: Allowance, before: Any, after: Any, per_element: bool) -> Allowance:
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        items = [_widen(Allowance(), *pair, per_element=False) for pair in zip(before, after, strict=True)]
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
        if largest and before.dtype == np.int64:  # An index that can move at all can move anywhere.
            largest = math.inf
        movement = np.maximum(movement, largest) if movement.max(initial=0) > largest else largest
    with np.errstate(over="ignore"):
        noise = np.maximum(allowance.noise, _GAIN * movement)
    return replace(allowance, noise=noise, factor=max(allowance.factor, _GAIN * common_factor(before, after, errors=3)))


def _roundings(comparator: Comparator, region: Region) -> Roundings:
    reference = comparator.reference
    narrowed = comparator.precision_in(region)
    spared = [node for node in region.nodes if _counts_exactly(reference, node, narrowed)]
    seen = region.blocks if region.is_group else ()
    return Roundings(
        trace=reference,
        is_group=region.is_group,
        seen={name: comparator.own_units.get(block, 0) for block in seen for name in block.outputs},
        spared={*outputs_of(spared), *_parameters(reference, region)},
        narrowed=narrowed,
    )


def _counts_exactly(reference: Trace, node: Node, narrowed: np.dtype | None) -> bool:
    """Whether the node makes small whole numbers out of others, as masks and counts are made. Nothing rounds then."""

    def is_whole(name: str) -> bool:
        value = reference.at_hand(name)
        if not isinstance(value, np.ndarray) or not is_float(value.dtype):
            return value is not None
        limit = 1 / epsilon(coarsest([value.dtype, narrowed]) or value.dtype)
        parts = (widened(value.reshape(-1)[:end]) for end in (64, None))
        return all(((part == np.round(part)) & (np.abs(part) < limit)).all() for part in parts)

    return node.op_type in operators.KEEP_WHOLE and all(map(is_whole, (*node.outputs, *node.inputs)))


def _parameters(reference: Trace, region: Region) -> list[str]:
    """Return the few numbers that sizes and scales are computed from."""
    names = size_makers(reference.side.graph, region.nodes)
    return [name for name in names if math.prod(reference.shape(name) or ()) <= _FEW_ELEMENTS]
