"""Resize and Upsample: from their arguments to where each output position lies, in exact fractions."""

import math
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from .. import dtypes
from ..devices import Device, Tensor
from ..launchers.resize import resize
from ..launchers.sampling import Mode, NearestMode, Sampling
from .arguments import along, axes_or_all, numbers
from .elementwise import where
from .table import operator, widened

CoordinateMode = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
AspectRatioPolicy = Literal["stretch", "not_larger", "not_smaller"]
_HALF = Fraction(1, 2)
_WHOLE_AXIS = (Fraction(0), Fraction(1))


class _Extent(NamedTuple):
    original: int
    resized: int
    scale: Fraction


@operator("Resize", since=11, widen=False)
def resize_11(
    xp: Device,
    x: Tensor,
    roi: Tensor = None,
    scales: Tensor = None,
    sizes: Tensor = None,
    *,
    antialias: int = 0,
    axes: list[int] | None = None,
    coordinate_transformation_mode: CoordinateMode = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: AspectRatioPolicy = "stretch",
    mode: Mode = "nearest",
    nearest_mode: NearestMode = "round_prefer_floor",
) -> Tensor:
    chosen = axes_or_all(axes, x.ndim)
    lengths = [x.shape[axis] for axis in chosen]
    extents = _extents(lengths, numbers(scales), numbers(sizes), keep_aspect_ratio_policy, mode)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    regions = _regions(numbers(roi) if crops else [], len(chosen))
    samplings = {
        axis: Sampling(
            extent.original,
            extent.resized,
            *_origin_and_step(coordinate_transformation_mode, extent, *region),
            mode=mode,
            nearest_mode=nearest_mode,
            cubic_coeff_a=cubic_coeff_a,
            exclude_outside=bool(exclude_outside),
            stretch=max(1 / extent.scale, Fraction(1)) if antialias else Fraction(1),
        )
        for axis, extent, region in zip(chosen, extents, regions, strict=True)
        if extent.resized and (extent.scale != 1 or region != _WHOLE_AXIS)
    }
    y = _resampled(xp, x, dict(zip(chosen, extents, strict=True)), samplings)
    return _extrapolated(xp, y, samplings, extrapolation_value) if crops else y


@operator("Resize", since=10, widen=False)
@operator("Upsample", since=7, widen=False)
def resize_10(xp: Device, x: Tensor, scales: Tensor, *, mode: Literal["nearest", "linear"] = "nearest") -> Tensor:
    """These name no coordinate mode. ONNX's tests of them are asymmetric, and round up only when shrinking."""
    extents = dict(enumerate(_extents(list(x.shape), numbers(scales), [], "stretch", mode)))
    samplings = {
        axis: Sampling(original, resized, step=1 / scale, mode=mode, nearest_mode="ceil" if scale < 1 else "floor")
        for axis, (original, resized, scale) in extents.items()
        if scale != 1
    }
    return _resampled(xp, x, extents, samplings)


@operator("Upsample", widen=False)
def upsample_1(
    xp: Device, x: Tensor, *, height_scale: float, width_scale: float, mode: Literal["nearest", "bilinear"] = "nearest"
) -> Tensor:
    return resize_10(xp, x, [1, 1, height_scale, width_scale], mode="nearest" if mode == "nearest" else "linear")


def _extents(
    lengths: list[int], scales: list[float], sizes: list[int], policy: AspectRatioPolicy, mode: Mode
) -> list[_Extent]:
    if bool(scales) == bool(sizes) or len(scales or sizes) != len(lengths):
        raise ValueError(f"give either scales or sizes, with one entry for each of {len(lengths)} axes")
    if scales:
        return [_scaled(length, scale, mode) for length, scale in zip(lengths, scales, strict=True)]
    if any(size < 0 or (size and not length) for length, size in zip(lengths, sizes, strict=True)):
        raise ValueError(f"axes of lengths {lengths} cannot be resized to {sizes}")
    ratios = [Fraction(size, length) if length else Fraction(1) for length, size in zip(lengths, sizes, strict=True)]
    if policy != "stretch":
        ratios = [(min if policy == "not_larger" else max)(ratios)] * len(ratios)
    return [
        _Extent(length, math.floor(ratio * length + _HALF), ratio)
        for length, ratio in zip(lengths, ratios, strict=True)
    ]


def _scaled(length: int, scale: float, mode: Mode) -> _Extent:
    if not 0 < scale < math.inf:
        raise ValueError(f"a scale must be positive and finite, not {scale}")
    exact = Fraction(scale)
    # A scale such as 1.2 or 1/3 is a simple fraction rounded to float32, and that rounding must not pick the pixel.
    simple = exact.limit_denominator(max(length, 1000))
    is_simple = mode == "nearest" and np.float32(float(simple)) == np.float32(scale)
    return _Extent(length, math.floor(length * exact), simple if is_simple else exact)


def _regions(roi: list[float], count: int) -> list[tuple[Fraction, Fraction]]:
    if not roi:
        return [_WHOLE_AXIS] * count
    if len(roi) != 2 * count:
        raise ValueError(f"roi needs a start and an end for each of {count} axes, not {len(roi)} numbers")
    return [(Fraction(start), Fraction(end)) for start, end in zip(roi[:count], roi[count:], strict=True)]


def _origin_and_step(
    mode: CoordinateMode, extent: _Extent, start: Fraction, end: Fraction
) -> tuple[Fraction, Fraction]:
    """Every coordinate mode is a straight line: x_original = origin + x_resized * step."""
    original, resized, scale = extent
    step, last = 1 / scale, original - 1
    half_pixel = step / 2 - _HALF
    match mode:
        case "half_pixel":
            return half_pixel, step
        case "half_pixel_symmetric":
            return half_pixel + (original - resized * step) / 2, step
        case "pytorch_half_pixel":
            return half_pixel if resized > 1 else Fraction(0), step
        case "asymmetric":
            return Fraction(0), step
        case "tf_half_pixel_for_nn":
            return step / 2, step
        case "align_corners":
            return Fraction(0), Fraction(last, max(resized - 1, 1))
        case "tf_crop_and_resize":
            if resized == 1:
                return (start + end) / 2 * last, step
            return start * last, (end - start) * last / (resized - 1)


def _resampled(xp: Device, x: Tensor, extents: dict[int, _Extent], samplings: dict[int, Sampling]) -> Tensor:
    shape = tuple(extents[axis].resized if axis in extents else length for axis, length in enumerate(x.shape))
    if 0 in shape:
        return xp.empty(shape, x.dtype)
    interpolates = any(sampling.mode != "nearest" for sampling in samplings.values())
    return resize(xp, widened(x) if interpolates else x, samplings).astype(x.dtype, copy=False)


def _extrapolated(xp: Device, y: Tensor, samplings: dict[int, Sampling], value: float) -> Tensor:
    if dtypes.is_integer(y.dtype):
        value = np.clip(np.rint(value), *dtypes.limits(y.dtype)).item()
    for axis, sampling in samplings.items():
        y = where(xp, along(xp.upload(sampling.outside()), axis, y.ndim), xp.upload(value, dtype=y.dtype), y)
    return y
