"""The sliding window of pooling and convolution, as window.cuh takes it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..devices import index_struct

_MAX_RANK = 3


class WindowAxis(NamedTuple):
    input: int
    output: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    pad_begin: int = 0
    pad_end: int = 0


# One entry for each spatial axis.
Window = Sequence[WindowAxis]


def output_shape(window: Window) -> tuple[int, ...]:
    return tuple(axis.output for axis in window)


def window_struct(window: Window) -> np.ndarray:
    if len(window) > _MAX_RANK:
        raise NotImplementedError(f"{len(window)} spatial axes are not supported; the kernels take 1 to {_MAX_RANK}")
    axes = [WindowAxis(1, 1)] * (_MAX_RANK - len(window)) + list(window)
    return index_struct([field for axis in axes for field in axis])
