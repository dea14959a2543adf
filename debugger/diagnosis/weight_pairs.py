"""Which weights of two models stand for each other in a block, and where they differ by more than their types."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..comparison.alignment import Block
from ..graph.graph import Graph
from ..graph.narrowing import unpacked_weight
from ..graph.operators import is_quantised
from ..options import ACCEPTABLE_ERROR
from ..tensors.dtypes import are_of_a_kind, epsilon, is_float, is_integer, largest, smallest_normal
from ..tensors.elements import gap_between, widened
from ..tensors.packs import same_bits
from ..tensors.sketches import Sketch

_changed = weakref.WeakKeyDictionary[Block, list[str]]()  # Comparing all the weights of a model takes a while.


@dataclass(frozen=True)
class WeightPair:
    name: str
    other: str
    before: np.ndarray
    """The baseline's, transposed if the candidate's is."""
    after: np.ndarray
    is_transposed: bool = False
    step: float = 0.0
    """The coarsest, if the candidate's is quantised."""

    @cached_property
    def factor(self) -> float:
        """The number that brings the baseline's nearest to the candidate's."""
        before, after = (widened(each)[~self.out_of_range].astype(np.float64) for each in (self.before, self.after))
        with np.errstate(all="ignore"):
            return float(before @ after / (before @ before))

    @property
    def is_alike(self) -> bool:
        """Whether the two can be compared element by element."""
        return are_of_a_kind(self.before.dtype, self.after.dtype) and self.before.shape == self.after.shape

    @cached_property
    def out_of_range(self) -> np.ndarray:
        """The flat elements that a narrower float cannot hold. Each converter has its own stand-in for them."""
        if not (self.is_alike and is_float(self.after.dtype)) or self.after.itemsize >= self.before.itemsize:
            return np.zeros(self.before.size, bool)
        return _is_out_of_range(self.before.reshape(-1), self.after.reshape(-1))

    @cached_property
    def changed(self) -> np.ndarray:
        """The flat elements that differ by more than rounding to the other's type explains."""
        if not self.is_alike or same_bits(self.before, self.after):
            return np.full(self.before.size, not self.is_alike)
        before, after = self.before.reshape(-1), self.after.reshape(-1)
        if before.dtype == after.dtype or not is_float(before.dtype):
            return np.asarray(gap_between(before, after) > 0)
        wide, narrow = sorted((before, after), key=lambda each: epsilon(each.dtype))
        with np.errstate(all="ignore"):  # Only the few that are no plain rounding need a closer look.
            changed = np.asarray(
                wide.astype(narrow.dtype).view(f"u{narrow.itemsize}") != narrow.view(f"u{narrow.itemsize}")
            )
        wide, narrow = wide[changed], narrow[changed]
        is_near = gap_between(wide, narrow) <= epsilon(narrow.dtype) * np.abs(widened(wide))
        changed[changed] = ~(is_near | _is_out_of_range(wide, narrow))
        return changed

    @property
    def is_changed(self) -> bool:
        return not self.is_alike or bool(self.changed.any())

    @property
    def restored(self) -> np.ndarray:
        """The baseline's, as the candidate would hold it."""
        if not self.is_alike:
            return self.before
        return np.where(self.changed.reshape(self.after.shape), self.before.astype(self.after.dtype), self.after)


def _is_out_of_range(wide: np.ndarray, narrow: np.ndarray) -> np.ndarray:
    before, after = widened(wide), widened(narrow)
    is_tiny = np.maximum(np.abs(before), np.abs(after)) <= smallest_normal(narrow.dtype)
    return np.asarray(is_tiny | ((np.abs(before) > largest(narrow.dtype)) & (np.sign(before) == np.sign(after))))


def weights_in_place(block: Block) -> Iterator[WeightPair]:
    """Yield the weights that the same operators read at the same input."""
    if len(block.by_graph) == 1 or block.is_rewritten:
        return
    graph, other = block.by_graph
    for node, twin in zip(block.core, block.other_core, strict=True):
        for name, other_name in zip(node.proto.input, twin.proto.input, strict=False):
            before, after = graph.weight(name), other.weight(other_name)
            if before is not None and after is not None:
                yield WeightPair(name, other_name, before, after)


def changed_in_place(block: Block) -> list[str]:
    """Return the weights that differ in a block which has the same operator in both models."""
    if block not in _changed:
        _changed[block] = [each.name for each in weights_in_place(block) if each.is_alike and each.is_changed]
    return _changed[block]


def dequantised_pairs(block: Block) -> Iterator[WeightPair]:
    """Yield each weight that the candidate dequantises to values over a step away, beside the baseline's nearest."""
    graph, other = block.by_graph
    for node in (node for node in block.other_nodes if node.op_type == "DequantizeLinear"):
        integers, scale, zero = (unpacked_weight(other, node.input_at(at)) for at in range(3))
        if integers is None or scale is None or scale.ndim > 1 or not is_integer(integers.dtype):
            continue
        shape = np.where(np.arange(integers.ndim) == node.attribute("axis", 1) % max(integers.ndim, 1), -1, 1)
        if scale.size > 1 and integers.shape[int(shape.argmin())] != scale.size:
            continue
        step, offset = (np.reshape(0 if each is None else each, shape).astype(np.float32) for each in (scale, zero))
        after = np.asarray((integers.astype(np.float32) - offset) * step)
        options = [WeightPair(name, node.input_at(0), each, after) for name, each in _weights(graph, block)]
        pair = min((each for each in options if each.is_alike), key=_distance, default=None)
        if pair and (np.abs(after - pair.before) > 1.01 * np.abs(step)).any():
            yield replace(pair, step=float(np.abs(step).max()))


def has_wrong_scale(block: Block) -> bool:
    """Whether a weight is dequantised to the baseline's times one factor, which no way of rounding does."""
    pairs = (each for each in dequantised_pairs(block) if abs(each.factor - 1) > ACCEPTABLE_ERROR)
    return any(np.abs(each.after - each.factor * each.before).max() <= each.step for each in pairs)


def weight_pairs(block: Block) -> list[WeightPair]:
    """Return those in place, and for each other weight of the candidate's the baseline's that is most like it."""
    pairs = {each.other: each for each in weights_in_place(block)}
    ours, theirs = (dict(_weights(graph, block)) for graph in block.by_graph)
    for other, after in (each for each in theirs.items() if each[0] not in pairs):
        options = [WeightPair(name, other, before, after) for name, before in ours.items()]
        options += [WeightPair(name, other, each.T, after, True) for name, each in ours.items() if each.ndim == 2]
        if alike := [each for each in options if each.is_alike]:
            pairs[other] = min(alike, key=_distance)
    return list(pairs.values())


def _weights(graph: Graph, block: Block) -> Iterator[tuple[str, np.ndarray]]:
    """Scales and zero points have no counterpart."""
    for node in (node for node in block.by_graph[graph] if not is_quantised(node)):
        yield from (
            (name, each) for name in node.inputs if (each := graph.weight(name)) is not None and is_float(each.dtype)
        )


def _distance(pair: WeightPair) -> float:
    before, after = Sketch.of(pair.before), Sketch.of(pair.after)
    return before.distance(after) if before and after else np.inf
