"""Convolutions without their padding, and as other operators."""

import functools
import math
from typing import Any

import numpy as np

from .builder import Builder
from .idioms import along, arange, clamped, padded, reshaped
from .rule import rule
from .tensor import Tensor, require
from .windows import PLAIN, padded_for, windows_of

_MOST_CELLS = 125


@rule("Conv", "Pad the input of {} explicitly, in place of its pads and auto_pad")
def padded_conv(b: Builder, x: Tensor, weights: Tensor, bias: Tensor | None = None, **attributes: Any) -> Any:
    require(attributes["auto_pad"] != "NOTSET" or any(attributes.get("pads", ())))
    return b.again(padded_for(x, windows_of(x, _kernel(weights), attributes)), weights, bias, **PLAIN)


@rule("Conv", "Write {} as Gathers and a MatMul, which holds a copy of the input for each cell of the kernel")
def conv_as_matmul(
    b: Builder, x: Tensor, weights: Tensor, bias: Tensor | None = None, *, group: int, **attributes: Any
) -> Tensor:
    kernel, (filters, channels) = _kernel(weights), (weights.fixed_size(0), weights.fixed_size(1))
    require(math.prod(kernel) <= _MOST_CELLS)
    windows = windows_of(x, kernel, attributes)
    cells = [padded_for(x, windows)]
    for each in windows:
        cells = [cell for part in cells for cell in each.cells(part)]
    counts, depth = [each.count for each in windows], channels * len(cells)
    stacked = b.Concat(*(b.Unsqueeze(each, axes=[2]) for each in cells), axis=2)
    columns = reshaped(stacked, [x.size(0), group, depth, functools.reduce(b.Mul, counts)])
    y = reshaped(b.Reshape(weights, [group, filters // group, depth]) @ columns, [x.size(0), filters, *counts])
    return y + along(bias, 1, x.rank) if bias else y


@rule("ConvTranspose", "Write {} as a Conv over its input with zeros put in between")
def transposed_as_conv(
    b: Builder, x: Tensor, weights: Tensor, bias: Tensor | None = None, *, group: int, **attributes: Any
) -> Tensor:
    kernel, (channels, filters) = _kernel(weights), (weights.fixed_size(0), weights.fixed_size(1))
    spread = padded(x, [0] * len(kernel), [1] * len(kernel))
    for index, size in enumerate(kernel):
        spread = b.Gather(spread, _sources(x, index, size, attributes), axis=index + 2)
        weights = b.Gather(weights, list(reversed(range(size))), axis=index + 2)
    swapped = b.Transpose(b.Reshape(weights, [group, channels // group, filters, -1]), perm=[0, 2, 1, 3])
    weights = b.Reshape(swapped, [group * filters, channels // group, *kernel])
    return b.Conv(spread, weights, bias, group=group, dilations=attributes.get("dilations"))


def _kernel(weights: Tensor) -> list[int]:
    return [weights.fixed_size(axis) for axis in range(2, weights.rank)]


def _sources(x: Tensor, index: int, size: int, attributes: dict[str, Any]) -> Tensor:
    """Return, for each place along one axis of the Conv's input, which cell it holds. The last one is the zero."""
    rank, mode, length = x.rank - 2, attributes["auto_pad"], x.size(index + 2)
    stride, dilation = ((attributes.get(name) or [1] * rank)[index] for name in ("strides", "dilations"))
    margin = dilation * (size - 1)
    whole = (length - 1) * stride + (margin + 1 + attributes.get("output_padding", [0] * rank)[index])
    before, after = attributes.get("pads", [0] * 2 * rank)[index::rank]
    if "output_shape" in attributes or mode.startswith("SAME"):
        require(x.builder.opset >= 11)  # Before, the text put the odd cell at the other end.
        wanted = attributes["output_shape"][index - rank] if "output_shape" in attributes else length * stride
        total = whole - wanted
        require(total.constant >= 0 if "output_shape" in attributes else margin + 1 >= stride)
        before = (total + int(mode != "SAME_UPPER")) / 2
        after = total - before
    places = arange(whole - before - after + margin) + before - margin
    cells = clamped((places / stride).cast(np.float32), 0, (length - 1).cast(np.float32)).cast(np.int64)
    return length + (cells - length) * x.builder.Equal(cells * stride, places).cast(np.int64)
