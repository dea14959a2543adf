"""Where along one axis a Resize reads its input, and with what weights."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .builder import Builder
from .idioms import arange, clamped
from .tensor import Tensor, require

_MOST_TAPS = 32


@dataclass(frozen=True)
class Axis:
    """Its scale is kept as `up / down`, so that each position takes one division, and a tie stays a tie."""

    index: int
    entry: int
    """Its place in the scales, the sizes and the region."""
    length: Tensor
    resized: Tensor
    up: Tensor
    down: Any


def cropped_positions(b: Builder, axis: Axis, roi: Tensor) -> Tensor:
    start, end = (roi[axis.entry + each].cast(axis.length.dtype) for each in (0, roi.fixed_size(0) // 2))
    is_lone = 1 - b.Min(axis.resized - 1, 1)  # A lone pixel lies in the middle.
    at = arange(axis.resized.cast(np.int64)).cast(start.dtype) + is_lone * 0.5
    return at * (end - start) * (axis.length - 1) / b.Max(axis.resized - 1, 1) + start * (axis.length - 1)


def source_positions(b: Builder, axis: Axis, mode: str) -> Tensor:
    """Return where in the input each position of the output lies."""
    at = arange(axis.resized.cast(np.int64)).cast(axis.length.dtype)
    if mode == "asymmetric":
        return at * axis.down / axis.up
    if mode == "align_corners":
        return at * (axis.length - 1) / b.Max(axis.resized - 1, 1)
    if mode == "tf_half_pixel_for_nn":
        return (at + 0.5) * axis.down / axis.up
    if mode == "half_pixel_symmetric":
        return ((at * 2 + 1 - axis.resized) * axis.down + (axis.length - 1) * axis.up) / (axis.up * 2)
    centred = ((at * 2 + 1) * axis.down - axis.up) / (axis.up * 2)
    require(mode in ("half_pixel", "pytorch_half_pixel"))
    return centred if mode == "half_pixel" else centred * b.Min(axis.resized - 1, 1)


def nearest(b: Builder, positions: Tensor, mode: str) -> Tensor:
    if mode.startswith("round"):
        return b.Ceil(positions - 0.5) if mode == "round_prefer_floor" else b.Floor(positions + 0.5)
    return b.op({"floor": "Floor", "ceil": "Ceil"}[mode], positions)


def pixels(x: Tensor, axis: Axis, positions: Tensor) -> Tensor:
    return x.builder.Gather(x, clamped(positions, 0, axis.length - 1).cast(np.int64), axis=axis.index)


def two_taps(b: Builder, axis: Axis, positions: Tensor) -> Sequence[tuple[Tensor, Tensor]]:
    inside = clamped(positions, 0, axis.length - 1)
    low, high = b.Floor(inside), b.Ceil(inside)
    # On a pixel, both taps take half of it. A weight of 0 would turn an infinity into NaN.
    weight = inside - low + (low - high + 1) * 0.5
    return (low, 1 - weight), (high, weight)


def filter_taps(
    b: Builder, axis: Axis, positions: Tensor, attributes: dict[str, Any]
) -> Sequence[tuple[Tensor, Tensor]]:
    is_cubic, a = attributes["mode"] == "cubic", attributes["cubic_coeff_a"]
    shrink = min(float((axis.up / axis.down).constant), 1) if attributes.get("antialias") else 1
    reach = math.ceil((2 if is_cubic else 1) / shrink)
    require(2 * reach <= _MOST_TAPS)
    taps, low = [], b.Floor(positions)
    for at in (low + offset for offset in range(1 - reach, reach + 1)):
        distance = b.Abs(at - positions) * shrink
        near, far = b.Min(distance, 1), clamped(distance, 1, 2)
        # Each piece of the cubic is 0 at the ends of its range, so the two can be added.
        weight = (
            ((near * (a + 2) - (a + 3)) * near * near + 1) + (((far - 5) * far + 8) * far - 4) * a
            if is_cubic
            else 1 - near
        )
        if attributes["exclude_outside"]:
            weight = weight * clamped(b.Min(at + 1, axis.length - at), 0, 1)
        taps.append((at, weight))
    total = functools.reduce(b.Add, (weight for _, weight in taps))
    return [(at, weight / total) for at, weight in taps]
