"""Resize and Upsample as Gathers along one axis after another."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .builder import Builder
from .idioms import along, at_least_float32, clamped, highest, lowest, rounded
from .rule import rule
from .sampling import Axis, cropped_positions, filter_taps, nearest, pixels, source_positions, two_taps
from .tensor import Tensor, require

_CROP = "tf_crop_and_resize"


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
        roi, scales, sizes = (*others, None, None, None)[:3]
        return x, scales, None if sizes is None or sizes.inferred.shape == (0,) else sizes, attributes | {"roi": roi}
    scales = others[0] if others else b.constant(attributes.pop("scales"), np.float32)
    only_grows = b.node.op_type == "Upsample" or attributes["mode"] != "nearest" or (scales.constant >= 1).all()
    require(only_grows)  # Runtimes disagree on which pixel opset 10 picks when it shrinks.
    return x, scales, None, attributes | {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def gathered(b: Builder, real: Any, x: Tensor, scales: Any, sizes: Any, attributes: dict[str, Any]) -> Tensor:
    """`real` is the type that positions are computed in."""
    is_nearest, mode = attributes["mode"] == "nearest", attributes["coordinate_transformation_mode"]
    is_rounded = not is_nearest and x.dtype.kind in "iu" and x.dtype.itemsize < 4
    y = x if is_nearest else x.cast(np.float32) if is_rounded else at_least_float32(x)
    for axis in _axes(b, real, x, scales, sizes, attributes):
        positions = cropped_positions(b, axis, attributes["roi"]) if mode == _CROP else source_positions(b, axis, mode)
        if is_nearest:
            y = pixels(y, axis, nearest(b, positions, attributes["nearest_mode"]))
        else:
            is_plain = attributes["mode"] == "linear" and not attributes.get("antialias")
            taps = two_taps(b, axis, positions) if is_plain else filter_taps(b, axis, positions, attributes)
            terms = [pixels(y, axis, at) * along(weight.cast(y.dtype), axis.index, x.rank) for at, weight in taps]
            y = functools.reduce(b.Add, terms)
        if mode == _CROP:
            is_outside = (positions < 0) | (positions > axis.length - 1)
            y = b.Where(along(is_outside, axis.index, x.rank), attributes["extrapolation_value"], y)
    if is_rounded:
        y = clamped(rounded(y), lowest(x.dtype), highest(x.dtype))
    return y if is_nearest else y.cast(x.dtype)


def _axes(b: Builder, real: Any, x: Tensor, scales: Any, sizes: Any, attributes: dict[str, Any]) -> Iterator[Axis]:
    """Yield the axes that may change."""
    is_cropped = attributes["coordinate_transformation_mode"] == _CROP
    indices = [each % x.rank for each in attributes.get("axes") or range(x.rank)]
    lengths = [x.size(index).cast(real) for index in indices]
    given = [(scales if sizes is None else sizes)[entry].cast(real) for entry in range(len(indices))]
    policy = attributes.get("keep_aspect_ratio_policy", "stretch")
    if sizes is None:
        require(not is_cropped)  # The text scales the region, and runtimes the whole input.
    elif policy != "stretch":
        ratios = (size / length for size, length in zip(given, lengths, strict=True))
        common = b.op({"not_larger": "Min", "not_smaller": "Max"}[policy], *ratios)
    for entry, (index, length, number) in enumerate(zip(indices, lengths, given, strict=True)):
        if sizes is None:
            if number.value != 1:
                yield Axis(index, entry, length, _scaled_length(b, length, number), number, 1)
        elif policy != "stretch":
            yield Axis(index, entry, length, b.Floor(length * common + 0.5), common, 1)
        elif is_cropped or not _is_kept(b, x, index, number):
            yield Axis(index, entry, length, number, number, length)


def _scaled_length(b: Builder, length: Tensor, scale: Tensor) -> Tensor:
    """Runtimes scale 10 pixels by 0.7 to 7, and float64 makes 6. On a dynamic axis, no sample may show it."""
    if length.value is not None:
        return b.Floor(length * scale)
    return b.Floor(length.cast(np.float32) * scale.cast(np.float32)).cast(length.dtype)


def _is_kept(b: Builder, x: Tensor, index: int, size: Tensor) -> bool:
    """Whether an axis is known to keep its length, as the batch does in sizes that are computed from a shape."""
    if size.value is not None:
        return bool(size.value == x.shape[index])
    before, after = (b.site.inferred(name).shape for name in (x.name, b.node.outputs[0]))
    return b.opset >= 11 and bool(before and after and before[index] is not None and before[index] == after[index])
