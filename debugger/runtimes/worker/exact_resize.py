"""Resize in exact fractions, so that a tie is a tie. It declines wherever the specification leaves room."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np

_HALF = Fraction(1, 2)
_NEAR = Fraction(1, 10_000)
_ROUNDERS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda x: math.ceil(x - _HALF),
    "round_prefer_ceil": lambda x: math.floor(x + _HALF),
}


def source_coordinates(shape: tuple[int, ...], scales: Any, sizes: Any, attributes: dict[str, Any]) -> list[list[Any]]:
    """Return, for each axis, where in the input each position of the output lies."""
    if attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise NotImplementedError("keep_aspect_ratio_policy")
    axes = [axis % len(shape) for axis in attributes.get("axes") or range(len(shape))]
    mode = attributes.get("coordinate_transformation_mode", "half_pixel")
    coordinates = [list(map(Fraction, range(length))) for length in shape]
    for position, axis in enumerate(axes):
        length = shape[axis]
        if sizes is not None and sizes.size:
            scale = Fraction(int(sizes[position]), length)
        else:
            scale = Fraction(float(scales[position]))
            if math.floor(length * scale) != math.floor(np.float32(length) * np.float32(scales[position])):
                raise NotImplementedError("the output's length depends on how the scale is rounded")
        coordinates[axis] = [_source(mode, x, length, scale) for x in range(math.floor(length * scale))]
    return coordinates


def is_tie(coordinate: Fraction, nearest_mode: str) -> bool:
    """Whether the least error in the coordinate could pick another pixel."""
    rounder = _ROUNDERS[nearest_mode]
    return bool(rounder(coordinate - _NEAR) != rounder(coordinate + _NEAR))


def resize(values: np.ndarray, scales: Any, sizes: Any, attributes: dict[str, Any]) -> np.ndarray:
    mode, nearest_mode = attributes.get("mode", "nearest"), attributes.get("nearest_mode", "round_prefer_floor")
    if mode == "cubic" or attributes.get("antialias") or (mode == "linear" and values.dtype.kind != "f"):
        raise NotImplementedError("cubic, antialiased or integer interpolation")
    for axis, coordinates in enumerate(source_coordinates(values.shape, scales, sizes, attributes)):
        last = values.shape[axis] - 1
        if mode == "nearest":
            if any(is_tie(x, nearest_mode) and (2 * x).denominator != 1 for x in coordinates):
                raise NotImplementedError("a coordinate is a tie but for the rounding of its scale")
            values = values.take([min(max(_ROUNDERS[nearest_mode](x), 0), last) for x in coordinates], axis)
        else:
            inside = [min(max(x, 0), last) for x in coordinates]
            weights = np.array([float(x % 1) for x in inside]).reshape([-1] + [1] * (values.ndim - axis - 1))
            low, high = (values.take([rounder(x) for x in inside], axis) for rounder in (math.floor, math.ceil))
            values = low * (1 - weights) + high * weights
    return values


def _source(mode: str, x: int, length: int, scale: Fraction) -> Fraction:
    resized = length * scale
    if mode == "asymmetric":
        return x / scale
    if mode == "half_pixel" or (mode == "pytorch_half_pixel" and resized >= 2):
        return (x + _HALF) / scale - _HALF
    if mode == "half_pixel_symmetric":
        return Fraction(length, 2) * (1 - math.floor(resized) / resized) + (x + _HALF) / scale - _HALF
    if mode in ("align_corners", "pytorch_half_pixel") and resized.denominator == 1:
        return x * (length - 1) / (resized - 1) if resized > 1 else Fraction(0)
    raise NotImplementedError(f"{mode} for this length")
