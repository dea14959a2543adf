"""Operators that rearrange elements without reading them."""

import itertools
import math
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..devices import Device, Tensor
from ..launchers.transpose import transpose
from .arguments import axes_or_all, number, numbers
from .table import operator

BlockOrder = Literal["DCR", "CRD"]


@operator("Identity", widen=False)
def identity(xp: Device, x: Tensor) -> Tensor:
    return x


@operator("Reshape", widen=False)
def reshape(xp: Device, x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    lengths = numbers(shape)
    copied = [] if allowzero else [axis for axis, length in enumerate(lengths) if length == 0]
    if -1 in lengths and x.size == 0:  # NumPy cannot infer a length beside a copied 0
        uncopied = math.prod(length for axis, length in enumerate(x.shape) if axis not in copied)
        lengths[lengths.index(-1)] = uncopied // math.prod(length for length in lengths if length > 0)
    return x.reshape(tuple(x.shape[axis] if axis in copied else length for axis, length in enumerate(lengths)))


@operator("Flatten", widen=False)
def flatten(xp: Device, x: Tensor, *, axis: int = 1) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze", widen=False)
def squeeze(xp: Device, x: Tensor, axes: Tensor = None) -> Tensor:
    return xp.squeeze(x, axis=tuple(numbers(axes)) or None)


@operator("Unsqueeze", widen=False)
def unsqueeze(xp: Device, x: Tensor, axes: Tensor) -> Tensor:
    added, shape = numbers(axes), list(x.shape)
    for axis in sorted(normalize_axis_tuple(added, x.ndim + len(added))):
        shape.insert(axis, 1)
    return x.reshape(tuple(shape))


@operator("Transpose", widen=False)
def permute(xp: Device, x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return transpose(xp, x, range(x.ndim)[::-1] if perm is None else perm)


@operator("DepthToSpace", widen=False)
def depth_to_space(xp: Device, x: Tensor, *, blocksize: int, mode: BlockOrder = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    depth = channels // blocksize**2
    if mode == "DCR":
        y = transpose(xp, x.reshape(batch, blocksize, blocksize, depth, height, width), (0, 3, 4, 1, 5, 2))
    else:
        y = transpose(xp, x.reshape(batch, depth, blocksize, blocksize, height, width), (0, 1, 4, 2, 5, 3))
    return y.reshape(batch, depth, height * blocksize, width * blocksize)


@operator("SpaceToDepth", widen=False)
def space_to_depth(xp: Device, x: Tensor, *, blocksize: int, mode: BlockOrder = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    blocks = x.reshape(batch, channels, rows, blocksize, columns, blocksize)
    y = transpose(xp, blocks, (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return y.reshape(batch, channels * blocksize**2, rows, columns)


@operator("Expand", widen=False)
def expand(xp: Device, x: Tensor, shape: Tensor) -> Tensor:
    return xp.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(numbers(shape)))).copy()


@operator("Tile", since=6, widen=False)
def tile(xp: Device, x: Tensor, repeats: Tensor) -> Tensor:
    return xp.tile(x, tuple(numbers(repeats)))


@operator("Concat", widen=False)
def concat(xp: Device, *inputs: Tensor, axis: int) -> Tensor:
    # Exporters write an empty tensor with any shape, and runtimes accept it.
    return xp.concatenate([x for x in inputs if x.size] or inputs, axis=axis)


@operator("Split", since=2, widen=False)
def split_along(
    xp: Device, x: Tensor, split: Tensor = None, *, axis: int = 0, num_outputs: int = 0, output_count: int
) -> list[Tensor]:
    axis = normalize_axis_index(axis, x.ndim)
    length, sizes = x.shape[axis], numbers(split)
    if sizes and sum(sizes) != length:
        raise ValueError(f"parts of {sizes} do not add up to {length}")
    bounds = itertools.accumulate(sizes or [-(-length // output_count)] * output_count, initial=0)
    return [x[(*[slice(None)] * axis, slice(start, end))] for start, end in itertools.pairwise(bounds)]


@operator("Slice", widen=False)
def slice_of(xp: Device, x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor = None, steps: Tensor = None) -> Tensor:
    starts = numbers(starts)
    index = [slice(None)] * x.ndim
    axes, steps = numbers(axes) or range(len(starts)), numbers(steps) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, numbers(ends), steps, strict=True):
        index[axis] = _clamped_slice(start, end, step, x.shape[axis])
    return x[tuple(index)]


def _clamped_slice(start: int, end: int, step: int, length: int) -> slice:
    """Going backwards, ONNX clamps a start before the first element to that element, where Python takes nothing."""
    taken = range(length)[max(start, -length) : end : step]
    if not taken:
        return slice(0, 0)
    step = step if len(taken) > 1 else 1  # a huge step would overflow CuPy's strides
    stop = taken[-1] + step
    return slice(taken[0], stop if stop >= 0 else None, step)


@operator("Pad", since=2, widen=False)
def pad(
    xp: Device,
    x: Tensor,
    pads: Tensor,
    value: Tensor = None,
    axes: Tensor = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Tensor:
    pads, axes = numbers(pads), axes_or_all(axes, x.ndim)
    for axis, begin, end in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        if begin or end:
            x = _pad_axis(xp, x, axis, begin, end, mode, number(value, 0))
    return x


def _pad_axis(xp: Device, x: Tensor, axis: int, begin: int, end: int, mode: Any, value: float) -> Tensor:
    """Negative amounts crop."""
    length = x.shape[axis]
    if mode != "constant":
        kept = np.arange(max(-begin, 0), length - max(-end, 0))
        return xp.take(x, xp.upload(np.pad(kept, (max(begin, 0), max(end, 0)), mode)), axis=axis)
    fill = xp.broadcast_to(xp.upload(value, dtype=x.dtype), (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    sources = np.arange(-begin, length + end)
    sources[(sources < 0) | (sources >= length)] = length
    return xp.take(xp.concatenate([x, fill], axis=axis), xp.upload(sources), axis=axis)
