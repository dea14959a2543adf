"""Operators that only move values, as other ones that do."""

import functools
import itertools
from typing import Any

import numpy as np

from .builder import Builder
from .idioms import END, along, arange, at_least, from_front, reshaped, slab, sliced
from .rule import rule
from .tensor import Tensor, require

_MOST_PIECES = 256


@rule("Transpose", "Give {} fewer axes, by merging those that move together")
def merged_transpose(b: Builder, x: Tensor, *, perm: Any = None) -> Tensor:
    perm = list(perm or reversed(range(x.rank)))
    starts = [at for at, axis in enumerate(perm) if not at or axis != perm[at - 1] + 1]
    runs = [perm[start:end] for start, end in itertools.pairwise([*starts, len(perm)])]
    require(len(runs) < x.rank and (b.opset >= 14 or all(isinstance(size, int) and size for size in x.shape[1:])))
    require(b.opset >= 14 or perm[0] == 0 or x.fixed_size(0))
    merged = reshaped(x, [functools.reduce(b.Mul, map(x.size, run)) for run in sorted(runs)])
    return reshaped(
        b.Transpose(merged, perm=[sorted(runs).index(run) for run in runs]), [x.size(axis) for axis in perm]
    )


@rule("Transpose", "Write {} as a Gather, with an index for each element")
def transpose_as_gather(b: Builder, x: Tensor, *, perm: Any = None) -> Tensor:
    perm, stride, terms = list(perm or reversed(range(x.rank))), b.constant(1, np.int64), []
    for axis in reversed(range(x.rank)):
        terms.append(along(arange(x.size(axis)) * stride, perm.index(axis), x.rank))
        stride = stride * x.size(axis)
    return b.Reshape(x, [-1])[functools.reduce(b.Add, terms)]


@rule("Split", "Write {} as Slices")
def split(b: Builder, x: Tensor, split: Any = None, *, axis: int, num_outputs: int = 0) -> list[Tensor]:
    count = len(b.node.proto.output)
    lengths = [split[at] for at in range(count)] if split else [(x.size(axis) + (count - 1)) / count] * count
    return [sliced(x, axis, *ends) for ends in itertools.pairwise([0, *itertools.accumulate(lengths)])]


@rule("SplitToSequence", "Write {} as Slices and SequenceConstruct")
def split_to_sequence(b: Builder, x: Tensor, split: Tensor | None = None, *, axis: int, keepdims: int) -> Tensor:
    if split and split.rank:
        ends: list[Any] = [0, *itertools.accumulate(split[at].cast(np.int64) for at in range(split.fixed_size(0)))]
    else:
        ends = [*range(0, x.fixed_size(axis), split.constant.item() if split else 1), END]
    require(1 < len(ends) <= _MOST_PIECES)
    pieces = [sliced(x, axis, *pair) for pair in itertools.pairwise(ends)]
    return b.SequenceConstruct(*(each if split or keepdims else b.Squeeze(each, axes=[axis]) for each in pieces))


@rule("Slice", "Write {} as Gathers")
def slice_as_gathers(b: Builder, x: Tensor, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Tensor:
    y, count = x, starts.fixed_size(0)
    for at, axis in enumerate(axes.constant.tolist() if axes else range(count)):
        step, length = steps.constant[at].item() if steps else 1, x.size(axis)
        last = length - int(step < 0)
        start, end = _bounded(starts[at], length, 0, last), _bounded(ends[at], length, -int(step < 0), last)
        span, pace = (end - start) * int(np.sign(step)), min(abs(step), END // 2)
        span = at_least(span, 0) * (length > 0).cast(np.int64)  # Backwards, an empty axis still starts at 0.
        y = b.Gather(y, arange((span + (pace - 1)) / pace) * (pace * int(np.sign(step))) + start, axis=axis)
    return y


@rule("Pad", "Write {} as Gathers")
def pad_as_gathers(b: Builder, x: Tensor, pads: Any, value: Any = None, axes: Any = None, *, mode: str) -> Tensor:
    """Negative pads crop first, so the border is made of what is left."""
    y, axes = x, axes.constant.tolist() if axes else list(range(x.rank))
    pads = pads if isinstance(pads, Tensor) else b.constant(pads, np.int64)
    for at, axis in enumerate(axes):
        before, after = pads[at], pads[at + len(axes)]
        if before.value == 0 and after.value == 0:
            continue
        start, length = at_least(0 - before, 0), x.size(axis)
        left = length - start - at_least(0 - after, 0)
        places = arange(length + before + after) - at_least(before, 0)
        if mode == "constant":
            is_inside = (~(places < 0) & (places < left)).cast(np.int64)
            y = b.Gather(
                b.Concat(y, slab(y, axis, 1, value or 0), axis=axis),
                length + (places + start - length) * is_inside,
                axis=axis,
            )
        else:
            y = b.Gather(y, _folded_back(places, left, mode) + start, axis=axis)
    return y


@rule("Tile", "Write {} as Gathers")
def tile(b: Builder, x: Tensor, repeats: Tensor) -> Tensor:
    y = x
    for axis in (axis for axis in range(x.rank) if repeats[axis].value != 1):
        y = b.Gather(y, _remainder(arange(x.size(axis) * repeats[axis]), at_least(x.size(axis), 1)), axis=axis)
    return y


@rule("DepthToSpace", "Write {} as Reshape and Transpose")
def depth_to_space(b: Builder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, depth, height, width = x.size(0), x.size(1) / blocksize**2, x.size(2), x.size(3)
    parts = [blocksize, blocksize, depth] if mode == "DCR" else [depth, blocksize, blocksize]
    order = [0, 3, 4, 1, 5, 2] if mode == "DCR" else [0, 1, 4, 2, 5, 3]
    moved = b.Transpose(reshaped(x, [batch, *parts, height, width]), perm=order)
    return reshaped(moved, [batch, depth, height * blocksize, width * blocksize])


@rule("SpaceToDepth", "Write {} as Reshape and Transpose")
def space_to_depth(b: Builder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    require(mode == "DCR")
    batch, depth, height, width = x.size(0), x.size(1), x.size(2) / blocksize, x.size(3) / blocksize
    moved = b.Transpose(reshaped(x, [batch, depth, height, blocksize, width, blocksize]), perm=[0, 3, 5, 1, 2, 4])
    return reshaped(moved, [batch, depth * blocksize**2, height, width])


@rule("Trilu", "Write {} as a mask and Where")
def triangle(b: Builder, x: Tensor, k: Tensor | None = None, *, upper: int) -> Tensor:
    diagonals = arange(x.size(-1)) - along(arange(x.size(-2)), 0, 2)
    return b.Where(diagonals < (k or 0) if upper else diagonals > (k or 0), 0, x)


def _bounded(index: Tensor, length: Tensor, low: int, high: Tensor) -> Tensor:
    """Return the place that a Slice's start or end stands for. It may be as large as its type allows."""
    b, index = index.builder, index.cast(np.int64)
    if index.value is not None:
        index = b.constant(np.clip(index.value, -END // 2, END // 2))
    place = from_front(index, length)
    is_inside = (~(place < low) & ~(place > high)).cast(np.int64)
    return at_least(place * is_inside + high * (place > high).cast(np.int64), low) + low * (place < low).cast(np.int64)


def _folded_back(places: Tensor, length: Tensor, mode: str) -> Tensor:
    if mode == "edge":
        return at_least(places, 0) - at_least(places - (length - 1), 0)
    if mode == "wrap":
        return _remainder(places, length)
    require(mode == "reflect")
    return length - 1 - places.builder.Abs(_remainder(places, at_least(length * 2 - 2, 1)) - (length - 1))


def _remainder(x: Tensor, divisor: Tensor) -> Tensor:
    return from_front(x - x / divisor * divisor, divisor)
