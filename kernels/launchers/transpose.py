"""Launches transpose.cu."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..devices import WORD_SIZES, Device, Kernel, Tensor, word

_RUN = 8
TRANSPOSE = Kernel("transpose.cu", "transpose", tuple((word(size), _RUN) for size in WORD_SIZES))


class _Axis(NamedTuple):
    length: int
    x_stride: int
    y_stride: int


def transpose(xp: Device, x: Tensor, perm: Sequence[int]) -> Tensor:
    """A contiguous tensor whose axis i is axis `perm[i]` of `x`."""
    if sorted(perm) != list(range(x.ndim)):
        raise ValueError(f"{list(perm)} is not a permutation of {x.ndim} axes")
    y = xp.empty(tuple(x.shape[axis] for axis in perm), x.dtype)
    count, axes = _plan(xp, x.shape, tuple(perm))
    xp.launch(TRANSPOSE, (word(x.itemsize), _RUN), count, xp.ascontiguousarray(x), y, axes, axes.shape[0])
    return y


@functools.lru_cache(maxsize=256)
def _plan(xp: Device, shape: tuple[int, ...], perm: tuple[int, ...]) -> tuple[int, Tensor]:
    """The number of runs to copy, and the table of axes in the order that the kernel describes."""
    axes = _merged_axes(shape, perm)
    across, *rest = axes + [_Axis(1, 0, 0)] * (2 - len(axes))
    along = min(rest, key=lambda axis: axis.x_stride)
    rest.remove(along)
    count = across.length * -(-along.length // _RUN) * math.prod(axis.length for axis in rest)
    return count, xp.upload(np.array([across, along, *rest], np.int64))


def _merged_axes(shape: tuple[int, ...], perm: tuple[int, ...]) -> list[_Axis]:
    """The output's axes, fastest first. Those that stay neighbours become one, since each costs a division."""
    axes: list[_Axis] = []
    y_stride = 1
    for axis in reversed(perm):
        length, x_stride = shape[axis], math.prod(shape[axis + 1 :])
        if axes and x_stride == axes[-1].length * axes[-1].x_stride:
            axes[-1] = axes[-1]._replace(length=axes[-1].length * length)
        elif length != 1:
            axes.append(_Axis(length, x_stride, y_stride))
        y_stride *= length
    return axes
