"""GridSample, for any number of spatial axes."""

import functools
import itertools
from typing import Literal

from ..devices import Device, Tensor
from ..launchers.sampling import cubic_filter
from .arguments import along
from .table import operator

PaddingMode = Literal["zeros", "border", "reflection"]
_CUBIC_COEFF_A = -0.75


@operator("GridSample")
def grid_sample(
    xp: Device,
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: Literal["nearest", "linear", "bilinear", "cubic", "bicubic"] = "linear",
    padding_mode: PaddingMode = "zeros",
) -> Tensor:
    if x.dtype.kind != "f":
        raise NotImplementedError(f"sampling {x.dtype} is not supported")
    if grid.shape[0] != x.shape[0] or grid.shape[-1] != x.ndim - 2:
        raise ValueError(f"a grid of shape {grid.shape} does not fit an input of shape {x.shape}")
    # The grid lists its coordinates from the last axis to the first.
    taps = [
        _taps(xp, grid[..., -1 - axis], length, mode.removeprefix("bi"), padding_mode, bool(align_corners))
        for axis, length in enumerate(x.shape[2:])
    ]
    images = along(xp.arange(x.shape[0]), 0, grid.ndim - 1)
    channels_last = xp.moveaxis(x, 1, -1)
    y = xp.zeros((*grid.shape[:-1], x.shape[1]), dtype=x.dtype)
    for corner in itertools.product(*taps):
        pixels, weights, insides = zip(*corner, strict=True)
        inside, weight = functools.reduce(xp.logical_and, insides), functools.reduce(xp.multiply, weights)
        y = y + xp.where(inside[..., None], channels_last[(images, *pixels)], 0) * weight[..., None]
    return xp.moveaxis(y, -1, 1).astype(x.dtype)


def _taps(
    xp: Device, normalized: Tensor, length: int, mode: str, padding_mode: PaddingMode, align_corners: bool
) -> list[tuple[Tensor, Tensor, Tensor]]:
    """For one axis, each tap's pixel, its weight, and whether the pixel is read at all."""
    at = (normalized + 1) / 2 * (length - 1) if align_corners else ((normalized + 1) * length - 1) / 2
    if mode != "cubic":  # cubic pads each tap instead
        at = _padded(xp, at, length, padding_mode, align_corners)
    left = xp.floor(at)
    if mode == "nearest":
        weighted = [(xp.rint(at), xp.ones_like(at))]
    elif mode == "linear":
        weighted = [(left, left + 1 - at), (left + 1, at - left)]
    else:
        weighted = [(left + i, cubic_filter(xp, abs(at - left - i), _CUBIC_COEFF_A)) for i in (-1, 0, 1, 2)]
    taps = []
    for unpadded, weight in weighted:
        pixel = _padded(xp, unpadded, length, padding_mode, align_corners)
        inside = (pixel >= 0) & (pixel <= length - 1)
        taps.append((xp.where(inside, pixel, 0).astype("int64"), weight, inside))
    return taps


def _padded(xp: Device, at: Tensor, length: int, padding_mode: PaddingMode, align_corners: bool) -> Tensor:
    if padding_mode == "zeros":
        return at
    low, span = (0.0, length - 1) if align_corners else (-0.5, length)
    if padding_mode == "reflection" and span:
        folded = xp.fmod(abs(at - low), 2 * span)
        at = xp.where((at < low) | (at > low + span), low + xp.minimum(folded, 2 * span - folded), at)
    return xp.minimum(xp.maximum(at, 0), length - 1)
