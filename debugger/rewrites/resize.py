"""Resize and Upsample as Gathers along one axis after another."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .builder import Builder
from .idioms import along, arange, at_least_float32, clamped
from .rule import rule
from .tensor import Tensor, require

_MOST_TAPS = 32


@dataclass(frozen=True)
class _Axis:
    """Its scale is kept as `up / down`, so that each position takes one division, and a tie stays a tie."""

    index: int
    length: Tensor
    resized: Tensor
    up: Tensor
    down: Any


@rule("Resize Upsample", "Write {} as Gathers at the positions that the specification gives")
def as_gathers(b: Builder, *inputs: Any, **attributes: Any) -> Tensor:
    return gathered(b, np.float64, *in_opset_11_form(b, *inputs, **attributes))


@rule("Resize Upsample", "Write {} as Gathers at positions that are computed in float32")
def as_gathers_in_float32(b: Builder, *inputs: Any, **attributes: Any) -> Tensor:
    """For a backend with no float64, and for scales such as 0.7, which most runtimes multiply in float32."""
    return gathered(b, np.float32, *in_opset_11_form(b, *inputs, **attributes))


def in_opset_11_form(b: Builder, x: Tensor, *others: Any, **attributes: Any) -> tuple[Tensor, Any, Any, dict[str, Any]]:
    """Return the input, the scales, the sizes and the attributes. The older operators sample as every runtime does."""
    if b.opset >= 11:
        _, scales, sizes = (*others, None, None, None)[:3]
        return x, scales, None if sizes is None or sizes.inferred.shape == (0,) else sizes, attributes
    scales = others[0] if others else b.constant(attributes.pop("scales"), np.float32)
    only_grows = b.node.op_type == "Upsample" or attributes["mode"] != "nearest" or (scales.constant >= 1).all()
    require(only_grows)  # Runtimes disagree on which pixel opset 10 picks when it shrinks.
    return x, scales, None, attributes | {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def gathered(b: Builder, real: Any, x: Tensor, scales: Any, sizes: Any, attributes: dict[str, Any]) -> Tensor:
    """`real` is the type that positions are computed in."""
    y = x if attributes["mode"] == "nearest" else at_least_float32(x)
    for axis in _axes(b, real, x, scales, sizes, attributes):
        positions = _positions(b, axis, attributes["coordinate_transformation_mode"])
        if attributes["mode"] == "nearest":
            y = _pixels(y, axis, _rounded(b, positions, attributes["nearest_mode"]))
        else:
            is_plain = attributes["mode"] == "linear" and not attributes.get("antialias")
            taps = _two_taps(b, axis, positions) if is_plain else _filter_taps(b, axis, positions, attributes)
            terms = (_pixels(y, axis, at) * along(weight.cast(y.dtype), axis.index, x.rank) for at, weight in taps)
            y = functools.reduce(b.Add, list(terms))
    return y if attributes["mode"] == "nearest" else y.cast(x.dtype)


def _axes(b: Builder, real: Any, x: Tensor, scales: Any, sizes: Any, attributes: dict[str, Any]) -> Iterator[_Axis]:
    """Yield the axes that may change."""
    require(attributes["coordinate_transformation_mode"] != "tf_crop_and_resize")
    indices = [each % x.rank for each in attributes.get("axes") or range(x.rank)]
    lengths = [x.size(index).cast(real) for index in indices]
    if sizes is None:
        factors = [scales[position].cast(real) for position in range(len(indices))]
        for index, length, scale in zip(indices, lengths, factors, strict=True):
            if scale.value != 1:
                yield _Axis(index, length, b.Floor(length * scale), scale, 1)
        return
    wanted = [sizes[position].cast(real) for position in range(len(indices))]
    if (policy := attributes.get("keep_aspect_ratio_policy", "stretch")) != "stretch":
        ratios = (size / length for size, length in zip(wanted, lengths, strict=True))
        scale = b.op({"not_larger": "Min", "not_smaller": "Max"}[policy], *ratios)
        for index, length in zip(indices, lengths, strict=True):
            yield _Axis(index, length, b.Floor(length * scale + 0.5), scale, 1)
        return
    for index, length, size in zip(indices, lengths, wanted, strict=True):
        if size.value is None or size.value != length.value:
            yield _Axis(index, length, size, size, length)


def _positions(b: Builder, axis: _Axis, mode: str) -> Tensor:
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


def _rounded(b: Builder, positions: Tensor, mode: str) -> Tensor:
    if mode.startswith("round"):
        return b.Ceil(positions - 0.5) if mode == "round_prefer_floor" else b.Floor(positions + 0.5)
    return b.op({"floor": "Floor", "ceil": "Ceil"}[mode], positions)


def _pixels(x: Tensor, axis: _Axis, positions: Tensor) -> Tensor:
    return x.builder.Gather(x, clamped(positions, 0, axis.length - 1).cast(np.int64), axis=axis.index)


def _two_taps(b: Builder, axis: _Axis, positions: Tensor) -> Sequence[tuple[Tensor, Tensor]]:
    inside = clamped(positions, 0, axis.length - 1)
    low, high = b.Floor(inside), b.Ceil(inside)
    # On a pixel, both taps take half of it. A weight of 0 would turn an infinity into NaN.
    weight = inside - low + (low - high + 1) * 0.5
    return (low, 1 - weight), (high, weight)


def _filter_taps(
    b: Builder, axis: _Axis, positions: Tensor, attributes: dict[str, Any]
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
