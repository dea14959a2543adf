"""Reductions from simpler ones, and operators that work along an axis."""

import functools
from typing import Any

import numpy as np

from ..tensors.dtypes import is_float, largest
from .builder import Builder
from .idioms import along, arange, at_least_float32, clamped, highest, lowest, padded, sliced
from .rule import rule
from .tensor import Tensor, require

_PLAIN = "ReduceSum ReduceProd ReduceMax ReduceMin"


@rule("ReduceMean ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum ReduceLogSumExp", "Write {} with ReduceSum")
def with_reduce_sum(b: Builder, x: Tensor, axes: Any = None, *, keepdims: int, **attributes: Any) -> Tensor:
    kind, axes, wide = b.node.op_type.removeprefix("Reduce"), _axes(x, axes, attributes), at_least_float32(x)
    total = functools.partial(b.ReduceSum, axes=axes)
    if kind == "LogSumExp":
        peak = clamped(b.ReduceMax(wide, axes=axes), -largest(wide.dtype), largest(wide.dtype))
        y = b.Log(total(b.Exp(wide - peak))) + peak
    elif kind == "Mean":
        y = total(wide) / functools.reduce(b.Mul, map(x.size, axes)).cast(wide.dtype)
    else:
        y = total(b.Abs(wide) if kind == "L1" else wide if kind == "LogSum" else wide * wide)
        y = b.Sqrt(y) if kind == "L2" else b.Log(y) if kind == "LogSum" else y
    return _kept(y, axes, keepdims).cast(x.dtype)


@rule(_PLAIN, "Reduce one axis at a time in {}")
def axis_by_axis(b: Builder, x: Tensor, axes: Any = None, *, keepdims: int, **attributes: Any) -> Tensor:
    axes, y = _axes(x, axes, attributes), at_least_float32(x) if is_float(x.dtype) else x
    for axis in reversed(axes):
        y = b.op(b.node.op_type, y, axes=[axis])
    return _kept(y, axes, keepdims).cast(x.dtype)


@rule("ReduceMax ReduceMin", "Make {} give NaN wherever it reads one")
def keeping_nan(b: Builder, x: Tensor, axes: Any = None, *, keepdims: int, **attributes: Any) -> Tensor:
    axes = _axes(x, axes, attributes)
    has_nan = b.ReduceSum(b.IsNaN(x).cast(np.float32), axes=axes, keepdims=keepdims) > 0
    return b.Where(has_nan, np.nan, b.op(b.node.op_type, x, axes=axes, keepdims=keepdims))


@rule(_PLAIN, "Pad the input of {} with its neutral element, so that it is never empty")
def never_empty(b: Builder, x: Tensor, axes: Any = None, *, keepdims: int, **attributes: Any) -> Tensor:
    axes = _axes(x, axes, attributes)
    require(not all(isinstance(size, int) and size for size in x.shape))
    neutral = {"Sum": 0, "Prod": 1, "Max": lowest(x.dtype), "Min": highest(x.dtype)}[
        b.node.op_type.removeprefix("Reduce")
    ]
    y = b.op(b.node.op_type, padded(x, [0] * x.rank, [1] * x.rank, neutral), axes=axes)
    for axis in sorted(set(range(x.rank)) - set(axes)):
        y = sliced(y, axis, 0, -1)
    return _kept(y, axes, keepdims)


@rule("ArgMax ArgMin", "Write {} as a comparison with the extreme, which settles ties. It needs inputs with no NaN")
def position_of_extreme(b: Builder, x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
    return _kept(_position(x, axis % x.rank, b.node.op_type == "ArgMax", select_last_index), [axis % x.rank], keepdims)


@rule("Softmax LogSoftmax", "Write {} as Exp and ReduceSum, after the maximum is taken off")
def softmax(b: Builder, x: Tensor, *, axis: int) -> Tensor:
    # Before opset 13 the input counts as a matrix, split at the axis.
    axes, wide = [axis] if b.opset >= 13 else list(range(axis % x.rank, x.rank)), at_least_float32(x)
    shifted = wide - b.ReduceMax(wide, axes=axes)
    powers = b.Exp(shifted)
    total = b.ReduceSum(powers, axes=axes)
    return (powers / total if b.node.op_type == "Softmax" else shifted - b.Log(total)).cast(x.dtype)


@rule("CumSum", "Write {} without its reverse and exclusive")
def plain_cumsum(b: Builder, x: Tensor, axis: Tensor, *, exclusive: int, reverse: int) -> Tensor:
    require(exclusive or reverse)
    at = axis.constant.item() % x.rank
    order = x.size(at) - 1 - arange(x.size(at))
    y = b.Gather(x, order, axis=at) if reverse else x
    if exclusive:
        y = sliced(padded(y, [1] + [0] * (x.rank - at - 1), [0] * (x.rank - at)), at, 0, -1)
    y = b.CumSum(y, at)
    return b.Gather(y, order, axis=at) if reverse else y


def _position(x: Tensor, axis: int, of_largest: bool, is_last: int) -> Tensor:
    b = x.builder
    misses = x < b.ReduceMax(x, axes=[axis]) if of_largest else x > b.ReduceMin(x, axes=[axis])
    places = along(arange(x.size(axis)).cast(np.int32), axis, x.rank)
    found = b.op(
        "ReduceMax" if is_last else "ReduceMin",
        b.Where(misses, -1 if is_last else x.size(axis).cast(np.int32), places),
        axes=[axis],
    )
    return found.cast(np.int64)


def _axes(x: Tensor, axes: Any, attributes: dict[str, Any]) -> list[int]:
    given = axes.constant.tolist() if isinstance(axes, Tensor) else axes
    require(given or (x.rank and not attributes.get("noop_with_empty_axes")))
    return sorted({axis % x.rank for axis in given or range(x.rank)})


def _kept(y: Tensor, axes: list[int], keepdims: int) -> Tensor:
    return y if keepdims else y.builder.Squeeze(y, axes=axes)
