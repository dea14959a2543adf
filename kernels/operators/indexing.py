"""Operators that pick or place elements by index or by mask."""

import math
from typing import Literal

from numpy.lib.array_utils import normalize_axis_index

from ..devices import Device, Tensor
from .arguments import along, number
from .creation import diagonal_numbers
from .elementwise import where
from .table import operator


def _checked(xp: Device, indices: Tensor, length: int) -> Tensor:
    """Indices from 0. CuPy would wrap one that is out of range, in silence."""
    indices = indices.astype("int64", copy=False)
    if xp.any((indices < -length) | (indices >= length)):
        raise IndexError(f"an index is out of range for an axis of length {length}")
    return xp.where(indices < 0, indices + length, indices)


def _positions(xp: Device, shape: tuple[int, ...], rank: int) -> list[Tensor]:
    """For each axis of `shape`, every position along it, shaped to broadcast in a tensor of that rank."""
    return [along(xp.arange(length), axis, rank) for axis, length in enumerate(shape)]


def _element_index(xp: Device, x: Tensor, indices: Tensor, axis: int) -> tuple[Tensor, ...]:
    index = _positions(xp, indices.shape, x.ndim)
    index[axis] = _checked(xp, indices, x.shape[axis])
    if any(indices.shape[other] > x.shape[other] for other in range(x.ndim) if other != axis % x.ndim):
        raise IndexError(f"indices of shape {indices.shape} do not fit a tensor of shape {x.shape}")
    return tuple(index)


def _tuple_index(xp: Device, x: Tensor, indices: Tensor, batch_dims: int) -> tuple[Tensor, ...]:
    if indices.shape[-1] == 0:
        raise NotImplementedError("index tuples of length 0 are not supported")
    batch = _positions(xp, x.shape[:batch_dims], indices.ndim - 1)
    return (*batch, *(_checked(xp, indices[..., i], x.shape[batch_dims + i]) for i in range(indices.shape[-1])))


@operator("Gather", widen=False)
def gather(xp: Device, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return xp.take(x, _checked(xp, indices, x.shape[axis]), axis=normalize_axis_index(axis, x.ndim))


@operator("GatherElements", widen=False)
def gather_elements(xp: Device, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x[_element_index(xp, x, indices, axis)]


@operator("GatherND", widen=False)
def gather_nd(xp: Device, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return x[_tuple_index(xp, x, indices, batch_dims)]


def _scattered(xp: Device, x: Tensor, index: tuple[Tensor, ...], updates: Tensor) -> Tensor:
    """Of updates to one place the last wins, as in the specification's loop. On a GPU they would race."""
    places = sum(coordinate * math.prod(x.shape[axis + 1 : len(index)]) for axis, coordinate in enumerate(index))
    places = xp.ravel(places)
    y = x.copy()
    if updates.size:
        order = xp.argsort(places, kind="stable")
        ordered = places[order]
        winners = order[xp.concatenate([ordered[:-1] != ordered[1:], xp.ones(1, dtype="bool")])]
        rows = y.reshape(math.prod(x.shape[: len(index)]), -1)
        rows[places[winners]] = updates.reshape(places.size, -1)[winners]
    return y


@operator("Scatter", widen=False)
@operator("ScatterElements", widen=False)
def scatter_elements(
    xp: Device, x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: Literal["none"] = "none"
) -> Tensor:
    return _scattered(xp, x, _element_index(xp, x, indices, axis), updates)


@operator("ScatterND", widen=False)
def scatter_nd(
    xp: Device, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: Literal["none"] = "none"
) -> Tensor:
    return _scattered(xp, x, _tuple_index(xp, x, indices, 0), updates)


@operator("NonZero")
def non_zero(xp: Device, x: Tensor) -> Tensor:
    if x.ndim == 0:
        raise NotImplementedError("a scalar is not supported; runtimes disagree on the shape of its result")
    return xp.stack(xp.nonzero(x)).astype("int64")


@operator("Compress", widen=False)
def compress(xp: Device, x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    return gather(xp, xp.ravel(x) if axis is None else x, xp.nonzero(condition)[0], axis=axis or 0)


@operator("Trilu", widen=False)
def triangle(xp: Device, x: Tensor, k: Tensor = None, *, upper: int = 1) -> Tensor:
    diagonals, edge = diagonal_numbers(xp, x), number(k, 0)
    return where(xp, diagonals >= edge if upper else diagonals <= edge, x, xp.zeros((), dtype=x.dtype))
