"""Launches resize.cu."""

import functools
import math
from collections.abc import Mapping

import numpy as np

from ..devices import WORD_SIZES, Device, Kernel, Tensor, index_struct, word
from .sampling import Sampling

_PLANES = 8
# The type in which each element type is interpolated, and held between passes so that it is rounded once.
_REAL = {"float32": "float32", "float64": "float64", "uint8": "float32", "int8": "float32", "int32": "float64"}
_WEIGHTED_VARIANTS = {
    (source, real, target, _PLANES)
    for element, real in _REAL.items()
    for source in (element, real)
    for target in (element, real)
}
NEAREST = Kernel("resize.cu", "resize_nearest", tuple((word(size), _PLANES) for size in WORD_SIZES))
WEIGHTED = Kernel("resize.cu", "resize_weighted", tuple(sorted(_WEIGHTED_VARIANTS)))


def resize(xp: Device, x: Tensor, samplings: Mapping[int, Sampling]) -> Tensor:
    """Resamples the given axes of `x`, which all have the same mode."""
    element = x.dtype.name
    nearest = all(sampling.mode == "nearest" for sampling in samplings.values())
    if not nearest and element not in _REAL:
        raise NotImplementedError(f"interpolating {element} is not supported")
    real = None if nearest else _REAL[element]
    passes = _passes(samplings)
    for axes in passes:
        *rows, columns = (samplings[axis] for axis in axes)
        before, after = x.shape[: axes[0]], x.shape[axes[-1] + 1 :]
        shape = (*before, *(samplings[axis].output for axis in axes), *after)
        y = xp.empty(shape, real if real and axes != passes[-1] else element)
        _resize_pair(xp, x, y, math.prod(before), rows[0] if rows else Sampling(1, 1), columns, math.prod(after), real)
        x = y
    return x


def _passes(samplings: Mapping[int, Sampling]) -> list[tuple[int, ...]]:
    """Neighbouring axes in pairs, the rest alone. Those that grow least go first, so less lies between passes."""
    waiting, passes = sorted(samplings), []
    while waiting:
        axis = waiting.pop()
        passes.append((waiting.pop(), axis) if axis - 1 in waiting else (axis,))

    def growth(axes: tuple[int, ...]) -> float:
        return math.prod(samplings[axis].output / samplings[axis].input for axis in axes)

    return sorted(passes, key=growth)


def _resize_pair(
    xp: Device, x: Tensor, y: Tensor, planes: int, rows: Sampling, columns: Sampling, channels: int, real: str | None
) -> None:
    """One pass. `real` is None for nearest."""
    row_pixels, row_weights = _tables(xp, rows, real)
    column_pixels, column_weights = _tables(xp, columns, real)
    row_axis = rows.input, rows.output, row_pixels.shape[0]
    column_axis = columns.input, columns.output, column_pixels.shape[0]
    count = -(-planes // _PLANES) * rows.output * columns.output * channels
    common = count, xp.ascontiguousarray(x), y, index_struct([planes, *row_axis, *column_axis, channels])
    if real is None:
        xp.launch(NEAREST, (word(x.itemsize), _PLANES), *common, row_pixels, column_pixels)
    else:
        variant = x.dtype.name, real, y.dtype.name, _PLANES
        xp.launch(WEIGHTED, variant, *common, row_pixels, row_weights, column_pixels, column_weights)


@functools.lru_cache(maxsize=64)
def _tables(xp: Device, sampling: Sampling, real: str | None) -> tuple[Tensor, Tensor]:
    pixels, weights = sampling.taps()
    return xp.upload(pixels.astype(np.int64)), xp.upload(weights.astype(real)) if real else None
