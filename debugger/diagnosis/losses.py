"""What one block of a narrower copy loses: in its result, in its inputs and in its weights, each with its reason."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..comparison.alignment import Block, exposing_all
from ..comparison.comparator import Comparator
from ..comparison.quantisation import Quantisers, maker_of_steps, quantised_weights
from ..graph.narrowing import narrow_types, quantiser_of
from ..graph.node import Node
from ..store.results import Cost
from ..tensors.channels import dwarfed_channels, outlying_channels
from ..tensors.dtypes import is_float, largest, smallest_normal
from ..tensors.elements import gap_between, scale_of, widened
from ..tensors.ports import Port, Quantiser
from .injection import Mistake, Mistakes, mistake_between
from .weight_pairs import weight_pairs

_MOST_CHANNELS = 8


@dataclass(frozen=True)
class Loss:
    cost: Cost
    """Its error is still to be measured."""
    block: Block
    """It names only the cost's node."""
    mistakes: Mistakes


def losses_in(comparator: Comparator, block: Block, whole: Mistakes) -> list[Loss]:
    """Split the `whole` mistakes of a block's results by where they come from."""
    losses = list(_of_quantising(comparator, block, whole)) if block.is_quantised else []
    return losses or [_of_narrow_float(comparator, block, whole)]


def _of_narrow_float(comparator: Comparator, block: Block, whole: Mistakes) -> Loss:
    name = max(whole, key=lambda name: float(gap_between(*(each.load() for each in whole[name])).max(initial=0)))
    right, given = (widened(each.load()) for each in whole[name])
    if (dtype := block.precision) is None:
        return _loss(
            block,
            block.core[-1],
            name,
            right,
            whole,
            " and ".join(sorted(set().union(*map(narrow_types, block.by_graph)))),
        )
    limits, is_lost = (-largest(dtype), largest(dtype)), np.abs(right) < smallest_normal(dtype)
    gap = gap_between(right, given)
    for pair in weight_pairs(block):  # A weight counts only where it explains much more than rounding.
        is_far = gap_between(pair.before, pair.after) > np.abs(widened(pair.before)) / 10
        if (lost := widened(pair.before)[pair.out_of_range & is_far]).size * 100 > pair.before.size:
            loss = _loss(block, _reader(block, pair.name), pair.name, pair.before, whole, dtype.name, is_weight=True)
            return _because(loss, reason="overflow" if np.abs(lost).max() > limits[1] else "underflow", limits=limits)
    loss = _because(_loss(block, block.core[-1], name, right, whole, dtype.name), limits=limits)
    if (np.abs(right) > limits[1]).any() or not np.isfinite(given).all():
        return _because(loss, reason="overflow")
    is_flushed = (is_lost & (gap > np.abs(right) / 10)).mean() > 0.1 or scale_of(gap * is_lost) > scale_of(gap) / 2
    return _because(loss, reason="underflow") if is_flushed else loss


def _of_quantising(comparator: Comparator, block: Block, whole: Mistakes) -> Iterator[Loss]:
    region = exposing_all([block])
    quantisers, trial = Quantisers.of(region), comparator.trial(region, "screening")
    if quantisers.has_others:
        return

    def between(right: Mapping[str, Mistake], given: Mapping[str, np.ndarray]) -> Mistakes:
        return {name: mistake_between(comparator, right[name].right, each) for name, each in given.items()}

    for name in whole.keys() & quantisers.of_outputs.keys():
        value, quantiser = whole[name].right.load(), quantisers.of_outputs[name]
        mistakes = between(whole, {name: quantiser.rounded(value)})
        yield _with_steps(_loss(block, block.core[-1], name, value, mistakes, quantiser.dtype), value, quantiser)
    rounded, after_inputs = comparator.workspace.put_each(quantisers.rounded_inputs(trial.feeds)), whole
    for name, fixed in quantisers.of_inputs.items():
        value, maker = trial.feeds[name].load(), comparator.alignment.producer.get(name)
        results = comparator.sides["baseline"].run(trial.fed({name: rounded[name]})).values
        mistakes = between(whole, {each: results[each].load() for each in whole if each in results})
        quantiser, node = fixed or Quantiser.fitting(value), maker.core[-1] if maker else block.core[0]
        yield _with_steps(_loss(maker or block, node, name, value, mistakes, quantiser.dtype), value, quantiser)
    if rounded and (results := comparator.sides["baseline"].run(trial.fed(rounded)).values):
        after_inputs = {name: mistake_between(comparator, results[name], each.given) for name, each in whole.items()}
    yield from _of_weights(comparator, block, after_inputs, quantisers)


def _of_weights(comparator: Comparator, block: Block, rest: Mistakes, quantisers: Quantisers) -> Iterator[Loss]:
    """What is left once the inputs are rounded on both sides, and the result on neither."""
    graph, other = block.by_graph
    names = (name for node in block.nodes for name in node.inputs if graph.is_weight(name))
    weights = {name: each for name in names if (each := graph.weight(name)) is not None and is_float(each.dtype)}
    narrow = list(quantised_weights(other, exposing_all([block])))
    if not (weights and narrow):
        return
    mistakes = dict(rest)
    for name in rest.keys() & quantisers.of_outputs.keys():
        quantiser, maker = quantisers.of_outputs[name], maker_of_steps(other, block.ports[name].name)
        right = rest[name].right.load()
        if maker and maker.op_type == "QuantizeLinear":
            bare = replace(block, outputs=(name,), ports={**block.ports, name: Port(name=maker.input_at(0))})
            given = comparator.sides["candidate"].run(comparator.trial(exposing_all([bare]), "screening")).values
            # The quantiser's range may stand in for a Relu.
            moved = given[name].load().clip(*quantiser.limits) - right.clip(*quantiser.limits) if given else 0
        else:  # An integer kernel shows no result before it is rounded, so this is an upper bound.
            moved = rest[name].given.load() - quantiser.rounded(right)
        mistakes[name] = mistake_between(comparator, rest[name].right, np.asarray(right + moved))
    name, (reader, _, integers) = (
        max(weights, key=lambda name: weights[name].size),
        max(narrow, key=lambda each: each[2].size),
    )
    dtype = f"int{bits}" if (bits := reader.attribute("bits")) else integers.dtype.name
    loss = _loss(block, _reader(block, name), name, weights[name], mistakes, dtype, is_weight=True)
    scale = quantiser_of(other, reader.outputs[0]) if reader.op_type == "DequantizeLinear" else None
    yield _with_steps(loss, weights[name], scale) if scale else loss


def _reader(block: Block, weight: str) -> Node:
    return next((node for node in block.core if weight in node.inputs), block.core[0])


def _loss(
    block: Block, node: Node, name: str, value: np.ndarray, mistakes: Mistakes, dtype: str, *, is_weight: bool = False
) -> Loss:
    finite = (flat := widened(value))[np.isfinite(flat)]
    extremes = (float(finite.min()), float(finite.max())) if finite.size else None
    cost = Cost(
        tensor=name, is_weight=is_weight, node=node.name, error=0, dtype=dtype, reason="rounding", extremes=extremes
    )
    return Loss(cost, block.naming([node]), mistakes)


def _because(loss: Loss, **facts: object) -> Loss:
    return replace(loss, cost=replace(loss.cost, **facts))  # type: ignore[arg-type]


def _with_steps(loss: Loss, value: np.ndarray, quantiser: Quantiser) -> Loss:
    """Say why the steps are too coarse for the value, or its range too short."""
    loss = _because(loss, limits=quantiser.limits, step=abs(quantiser.scale))
    beyond, gap = (gap_between(value, each) for each in (value.clip(*quantiser.limits), quantiser.rounded(value)))
    if gap.size and scale_of(beyond * (beyond > abs(quantiser.scale))) ** 2 > scale_of(gap) ** 2 / 2:
        return _because(loss, reason="clipping")
    for reason, find in (("outlier channel", outlying_channels), ("shared scale", dwarfed_channels)):
        if channels := find(value):
            return _because(loss, reason=reason, axis=channels.axis, channels=channels.indices[:_MOST_CHANNELS])
    return loss
