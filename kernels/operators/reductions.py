"""Reductions and scans. Floats add up in float64, so that a long axis does not drift."""

import math
from collections.abc import Callable
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from .. import dtypes
from ..devices import Device, Tensor
from .arguments import axes_or_all, number, numbers
from .elementwise import divide
from .table import operator

Axes = tuple[int, ...]
# Reduces at least one axis, and keeps each with length 1.
Reduction = Callable[[Device, Tensor, Axes], Tensor]


def _reduction(op_type: str) -> Callable[[Reduction], Reduction]:
    """Enters a reduction in the table with the arguments that all of them share."""

    def enter(reduce: Reduction) -> Reduction:
        @operator(op_type)
        def with_arguments(
            xp: Device, x: Tensor, axes: Tensor = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
        ) -> Tensor:
            chosen = numbers(axes)
            if x.ndim == 0 or (noop_with_empty_axes and not chosen):
                # No axis is reduced, but the squares or logarithms are still taken.
                return reduce(xp, x[..., None], (x.ndim,)).reshape(x.shape).astype(x.dtype, copy=False)
            reduced = axes_or_all(chosen, x.ndim)
            y = reduce(xp, x, reduced).astype(x.dtype, copy=False)
            return y if keepdims else xp.squeeze(y, axis=reduced)

        return reduce

    return enter


def _accumulator(x: Tensor) -> Any:
    return x.dtype if dtypes.is_integer(x.dtype) else "float64"


def _wide_sum(xp: Device, x: Tensor, axes: Axes) -> Tensor:
    return xp.sum(x, axis=axes, dtype=_accumulator(x), keepdims=True)


@_reduction("ReduceSum")
def total(xp: Device, x: Tensor, axes: Axes) -> Tensor:
    return _wide_sum(xp, x, axes).astype(x.dtype)


@_reduction("ReduceMean")
def average(xp: Device, x: Tensor, axes: Axes) -> Tensor:
    sums = xp.sum(x, axis=axes, dtype=f"{x.dtype.kind}8", keepdims=True)
    if sums.size and not x.size:
        raise NotImplementedError("the specification leaves the mean of no elements undefined")
    count = xp.upload(math.prod(x.shape[axis] for axis in axes), dtype=sums.dtype)
    return divide(xp, sums, count).astype(x.dtype)


@_reduction("ReduceProd")
def product(xp: Device, x: Tensor, axes: Axes) -> Tensor:
    return xp.prod(x, axis=axes, dtype=_accumulator(x), keepdims=True)


@_reduction("ReduceSumSquare")
def sum_of_squares(xp: Device, x: Tensor, axes: Axes) -> Tensor:
    wide = x.astype(_accumulator(x), copy=False)  # in float32, small squares would be flushed to zero
    return _wide_sum(xp, wide * wide, axes)


@_reduction("ReduceL1")
def l1_norm(xp: Device, x: Tensor, axes: Axes) -> Tensor:
    return total(xp, abs(x), axes)


@_reduction("ReduceL2")
def l2_norm(xp: Device, x: Tensor, axes: Axes) -> Tensor:
    return xp.sqrt(sum_of_squares(xp, x.astype("float64"), axes)).astype(x.dtype)


@_reduction("ReduceLogSum")
def log_sum(xp: Device, x: Tensor, axes: Axes) -> Tensor:
    return xp.log(_wide_sum(xp, x, axes))


@_reduction("ReduceLogSumExp")
def log_sum_exp(xp: Device, x: Tensor, axes: Axes) -> Tensor:
    wide = x.astype("float64")
    peak = reduce_max(xp, wide, axes)
    peak = xp.where(xp.isfinite(peak), peak, 0)
    return log_sum(xp, xp.exp(wide - peak), axes) + peak


@_reduction("ReduceMax")
def reduce_max(xp: Device, x: Tensor, axes: Axes) -> Tensor:
    return xp.max(x, axis=axes, keepdims=True) if x.size else _of_nothing(xp, x, axes, _extremes(x)[0])


@_reduction("ReduceMin")
def reduce_min(xp: Device, x: Tensor, axes: Axes) -> Tensor:
    return xp.min(x, axis=axes, keepdims=True) if x.size else _of_nothing(xp, x, axes, _extremes(x)[1])


def _extremes(x: Tensor) -> tuple[float, float]:
    if x.dtype == "bool":
        return False, True
    return dtypes.limits(x.dtype) if dtypes.is_integer(x.dtype) else (-math.inf, math.inf)


def _of_nothing(xp: Device, x: Tensor, axes: Axes, value: float) -> Tensor:
    shape = list(x.shape)
    for axis in axes:
        shape[axis] = 1
    return xp.full(tuple(shape), value, dtype=x.dtype)


def _spatial_axes(x: Tensor) -> Axes:
    return tuple(range(2, x.ndim))


@operator("GlobalAveragePool")
def global_average_pool(xp: Device, x: Tensor) -> Tensor:
    return average(xp, x, _spatial_axes(x))


@operator("GlobalMaxPool")
def global_max_pool(xp: Device, x: Tensor) -> Tensor:
    return reduce_max(xp, x, _spatial_axes(x))


@operator("GlobalLpPool")
def global_lp_pool(xp: Device, x: Tensor, *, p: float = 2) -> Tensor:
    return (total(xp, abs(x.astype("float64")) ** p, _spatial_axes(x)) ** (1 / p)).astype(x.dtype)


def _position_of(name: str) -> Callable[..., Tensor]:
    def position(xp: Device, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        found = getattr(xp, name)(xp.flip(x, axis) if select_last_index else x, axis=axis, keepdims=bool(keepdims))
        return (x.shape[axis] - 1 - found if select_last_index else found).astype("int64")

    return position


def _scan(name: str, identity: int) -> Callable[..., Tensor]:
    def scan(xp: Device, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        axis = normalize_axis_index(number(axis), x.ndim)
        if x.size == 0:
            return x
        terms = xp.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
        if exclusive:
            terms = xp.concatenate([xp.full_like(terms[:1], identity), terms[:-1]])
        running = getattr(xp, name)(terms, axis=0, dtype=_accumulator(x)).astype(x.dtype)
        return xp.moveaxis(running[:: -1 if reverse else 1], 0, axis)

    return scan


operator("ArgMax")(_position_of("argmax"))
operator("ArgMin")(_position_of("argmin"))
operator("CumSum")(_scan("cumsum", 0))
operator("CumProd")(_scan("cumprod", 1))


@operator("TopK")
def top_k(xp: Device, x: Tensor, k: Tensor, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Tensor]:
    """Always sorts. Of equal values the first wins."""
    count = number(k)
    if not 0 <= count <= x.shape[axis]:
        raise ValueError(f"cannot take {count} of {x.shape[axis]} elements")
    rows = xp.moveaxis(x, axis, -1)
    if largest:  # reversed twice rather than negated, which unsigned types would not survive
        order = rows.shape[-1] - 1 - xp.argsort(xp.ascontiguousarray(rows[..., ::-1]), kind="stable")[..., ::-1]
    else:
        order = xp.argsort(xp.ascontiguousarray(rows), kind="stable")
    indices = xp.moveaxis(order[..., :count], -1, axis).astype("int64")
    return [xp.take_along_axis(x, indices, axis), indices]
