"""Pools without their padding, or without any pool."""

import functools
from typing import Any

from .builder import Builder
from .idioms import at_least_float32, lowest
from .rule import rule
from .tensor import Tensor, require
from .windows import PLAIN, Windows, padded_for, windows_of

_MOST_CELLS = 64


@rule("MaxPool", "Pad the input of {} explicitly, in place of its pads, auto_pad and ceil_mode")
def padded_max_pool(b: Builder, x: Tensor, *, kernel_shape: tuple[int, ...], **attributes: Any) -> Tensor:
    require(_pads(attributes))
    return b.again(padded_for(x, windows_of(x, kernel_shape, attributes), lowest(x.dtype)), **PLAIN)[0]


@rule("AveragePool", "Pad the input of {} explicitly, and divide each window by its own size")
def padded_average_pool(b: Builder, x: Tensor, *, kernel_shape: tuple[int, ...], **attributes: Any) -> Tensor:
    require(_pads(attributes))
    windows = windows_of(x, kernel_shape, attributes)
    # An optimiser may fold the zeros back into the pool, which must then count them.
    means = b.again(padded_for(x, windows), **PLAIN, count_include_pad=1)[0]
    shares = (len(each.offsets) / _sizes(x, each, attributes) for each in windows)
    return means * functools.reduce(b.Mul, shares).cast(x.dtype)


@rule("MaxPool AveragePool LpPool", "Write {} as Gathers of each window's cells")
def pool_as_gathers(b: Builder, x: Tensor, *, kernel_shape: tuple[int, ...], **attributes: Any) -> Tensor:
    """A window is a box, so its maximum, its sum and its size all factor into one for each axis."""
    require(sum(kernel_shape) <= _MOST_CELLS)
    kind, windows = b.node.op_type, windows_of(x, kernel_shape, attributes)
    y = padded_for(x, windows, lowest(x.dtype)) if kind == "MaxPool" else at_least_float32(padded_for(x, windows))
    if kind == "LpPool":
        y = b.Pow(b.Abs(y), b.constant(attributes["p"], y.dtype))
    for each in windows:
        y = b.op("Max" if kind == "MaxPool" else "Sum", *each.cells(y))
        if kind == "AveragePool":
            y = y / _sizes(x, each, attributes).cast(y.dtype)
    return (b.Pow(y, b.constant(1 / attributes["p"], y.dtype)) if kind == "LpPool" else y).cast(x.dtype)


@rule("GlobalAveragePool GlobalMaxPool", "Write {} as a reduction")
def global_pool(b: Builder, x: Tensor) -> Tensor:
    require(x.rank > 2)
    return b.op("ReduceMax" if "Max" in b.node.op_type else "ReduceMean", x, axes=list(range(2, x.rank)))


def _pads(attributes: dict[str, Any]) -> bool:
    return attributes["auto_pad"] != "NOTSET" or attributes.get("ceil_mode") or any(attributes.get("pads", ()))


def _sizes(x: Tensor, windows: Windows, attributes: dict[str, Any]) -> Tensor:
    return windows.sizes(x.rank, with_padding=bool(attributes["count_include_pad"]))
