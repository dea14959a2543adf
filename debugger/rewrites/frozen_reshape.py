"""Make the constant entries of a Reshape's target follow the dynamic axes that they were traced from."""

import functools
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import onnx

from ..graph.node import Node
from ..graph.shapes import Dim
from ..inspection.defects import constant_size
from .builder import Builder
from .idioms import vector
from .rule import Rule, rule
from .site import Site
from .tensor import Tensor, require


class Source(NamedTuple):
    """A frozen entry was the product of these axes of the input, over a size that the next entry takes of them."""

    axes: range
    divisor: int = 1


Reading = dict[int, Source]
"""By the place of each frozen entry in the target."""

_MOST_GROUPINGS = 200


def readings(site: Site, node: Node) -> list[Reading]:
    """Return the ways in which the target may have been frozen, the likeliest first."""
    target, shape = frozen_target(site, node), site.inferred(node.input_at(0)).shape
    found: list[Reading] = []
    for each in itertools.islice(_groupings(shape, target, 0, 0), _MOST_GROUPINGS) if target and shape else ():
        found += [each] * (each not in found)
    if shape and all(each > 0 for each in target):
        batches = {(site.inferred(name).shape or (None,))[0] for name in site.graph.inputs} - {None}
        found.sort(key=lambda each: _oddness(each, shape, batches))
    # If the likeliest has nothing frozen, the others are far-fetched.
    return [each for each in found if each] if found and found[0] else []


def frozen_target(site: Site, node: Node) -> list[float]:
    """Return a Reshape's target, with NaN for each entry that is computed."""
    size = constant_size(site.graph, node) if node.op_type == "Reshape" else None
    return size.values.tolist() if size and site.type_of(node.input_at(1)).shape == size.values.shape else []


def if_surely_frozen(site: Site, node: Node, batch: float | None) -> list[onnx.NodeProto] | None:
    """Mend a Reshape that takes only one size although its input follows the model's, or that has this batch."""
    if not (found := readings(site, node)):
        return None
    target, shape = frozen_target(site, node), site.inferred(node.input_at(0)).shape or ()
    has_the_batch = found[0] == {0: Source(range(1))} and target[0] == batch
    is_sure = None not in (shape[axis] for each in found[0].values() for axis in each.axes)
    is_frozen = has_the_batch or all(each > 0 for each in target)
    return following(found[0]).replacement(site, node) if is_sure and is_frozen else None


def following(reading: Reading) -> Rule:
    def write(b: Builder, x: Tensor, target: Tensor, **_: Any) -> list[Tensor]:
        sizes = {entry: functools.reduce(b.Mul, map(x.size, each.axes)) for entry, each in reading.items()}
        sizes |= {entry: sizes[entry] / each.divisor for entry, each in reading.items() if each.divisor > 1}
        return b.again(x, vector([sizes.get(entry, target[entry]) for entry in range(target.fixed_size(0))]))

    return rule("Reshape", "Make the frozen target of {} follow the input")(write)


@rule("Reshape", "Make the frozen batch of {} that of the model's input")
def with_the_models_batch(b: Builder, x: Tensor, target: Tensor, **_: Any) -> list[Tensor]:
    """For an input that has no axis of its own for the batch any more."""
    require(frozen_target(b.site, b.node)[0] > 0)
    inputs = (each for each in map(b.existing, b.site.graph.inputs) if each.inferred.shape)
    batch = next(each.size(0) for each in inputs if not isinstance(each.shape[0], int))
    return b.again(x, vector([batch, *(target[entry] for entry in range(1, target.fixed_size(0)))]))


def in_words(site: Site, node: Node, reading: Reading) -> str:
    """Spell the new target out, since the user alone knows whether the guess is what was meant."""
    shape = site.inferred(node.input_at(0)).shape or ()
    words = ["?" if math.isnan(each) else f"{each:.0f}" for each in frozen_target(site, node)]
    for entry, (axes, divisor) in reading.items():
        words[entry] = "*".join(str(shape[axis] or f"axis {axis}") for axis in axes) + f"/{divisor}" * (divisor > 1)
    return f"[{', '.join(words)}]"


def _oddness(reading: Reading, shape: Sequence[Dim], batches: Collection[Dim]) -> tuple[int, int]:
    """A batch merges with what follows it, such as the heads. An entry that equals a static axis is that axis."""
    groups = [[shape[axis] for axis in each.axes] for each in reading.values()]
    late_batches = sum(dim in batches and not isinstance(dim, int) for dims in groups for dim in dims[1:])
    return late_batches, sum(isinstance(dim, int) for dims in groups for dim in dims)


def _groupings(shape: Sequence[Dim], target: Sequence[float], axis: int, entry: int) -> Iterator[Reading]:
    """Split the rest of both into groups that hold as many elements as each other, the smallest groups first."""
    if (axis, entry) == (len(shape), len(target)):
        yield {}
    counts = itertools.product(range(len(shape) - axis + 1), range(len(target) - entry + 1))
    for taken, given in sorted(filter(any, counts), key=lambda pair: (0 in pair, sum(pair))):
        dims, entries = shape[axis : axis + taken], target[entry : entry + given]
        if (has_heads := _regroups_heads(dims, entries)) or _fit(dims, entries):
            is_frozen = has_heads or (given == 1 and entries[0] > 0 and not all(isinstance(dim, int) for dim in dims))
            frozen = {entry: Source(range(axis, axis + taken), int(math.prod(entries[1:])))} if is_frozen else {}
            yield from (frozen | rest for rest in _groupings(shape, target, axis + taken, entry + given))


def _regroups_heads(dims: Sequence[Dim], entries: Sequence[float]) -> bool:
    """Whether a factor moves between the last axis and a dynamic one, as from `n x 8` to `2n x 4` or back."""
    if len(dims) < 2 or len(entries) != 2 or not all(each > 0 for each in entries):
        return False
    *others, last = dims
    if not isinstance(last, int) or not last or any(isinstance(dim, int) for dim in others):
        return False
    return last != entries[1] and max(last, entries[1]) % min(last, entries[1]) == math.prod(entries) % last == 0


def _fit(dims: Sequence[Dim], entries: Sequence[float]) -> bool:
    fixed, spelt = (
        math.prod(dim for dim in dims if isinstance(dim, int)),
        math.prod(each for each in entries if each > 0),
    )
    is_static = all(isinstance(dim, int) for dim in dims)
    if not all(each > 0 for each in entries):
        is_idle = -1 in entries and fixed == spelt  # Nobody writes -1 for a size that is always 1.
        return bool(dims) and not (is_static and (is_idle or fixed % spelt))
    if is_static:
        return fixed == spelt
    # One axis that is split into several gives no hint which of them should follow it, so they stay.
    return len(dims) == 1 < len(entries) or (len(entries) == 1 and fixed > 0 and spelt % fixed == 0)
