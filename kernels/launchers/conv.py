"""Launches conv.cu, around CuPy's matrix product."""

import math

from ..devices import Device, Kernel, Tensor
from .window import Window, WindowAxis, output_shape, window_struct

UNFOLD = Kernel("conv.cu", "unfold", (("float32",), ("float64",)))
FOLD = Kernel("conv.cu", "fold", (("float32",), ("float64",)))

# Unfolding multiplies an image by the number of taps, so a large one goes in strips of about this many elements.
STRIP_ELEMENTS = 2**25


def conv(xp: Device, x: Tensor, weights: Tensor, window: Window, groups: int) -> Tensor:
    batch, channels = x.shape[:2]
    maps, depth = weights.shape[0], math.prod(weights.shape[1:])
    shape = (batch, maps, *output_shape(window))
    positions = math.prod(shape[2:])
    filters = weights.reshape(groups, maps // groups, depth)
    if all(axis == WindowAxis(axis.input, axis.input) for axis in window):  # pointwise: x is its own unfolding
        return (filters @ x.reshape(batch, groups, depth, positions)).reshape(shape)

    x = xp.ascontiguousarray(x)
    y = xp.empty((batch, groups, maps // groups, positions), x.dtype)
    strip = max(1, STRIP_ELEMENTS // max(1, batch * groups * depth))
    for first in range(0, positions, strip):
        width = min(strip, positions - first)
        columns = xp.empty((batch, groups, depth, width), x.dtype)
        xp.launch(UNFOLD, (x.dtype.name,), batch * channels * width, x, columns, window_struct(window), first, width)
        y[..., first : first + width] = filters @ columns
    return y.reshape(shape)


def conv_transpose(xp: Device, x: Tensor, weights: Tensor, window: Window, groups: int) -> Tensor:
    batch, channels = x.shape[:2]
    filters = weights.reshape(groups, channels // groups, math.prod(weights.shape[1:])).swapaxes(1, 2)
    columns = filters @ x.reshape(batch, groups, channels // groups, math.prod(x.shape[2:]))
    y = xp.empty((batch, groups * weights.shape[1], *output_shape(window)), x.dtype)
    xp.launch(FOLD, (x.dtype.name,), y.size, xp.ascontiguousarray(columns), y, window_struct(window))
    return y
