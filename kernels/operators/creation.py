"""Operators that make a tensor from a few numbers."""

import math
from typing import Literal

import numpy as np

from .. import dtypes
from ..devices import Device, Tensor
from .arguments import number, numbers
from .elementwise import where
from .table import operator


@operator("Constant", widen=False)
def constant(
    xp: Device,
    *,
    value: Tensor = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Tensor:
    forms = ((value_float, "float32"), (value_floats, "float32"), (value_int, "int64"), (value_ints, "int64"))
    for given, dtype in forms:
        if given is not None:
            return xp.upload(given, dtype=dtype)
    return value


@operator("ConstantOfShape", widen=False)
def constant_of_shape(xp: Device, shape: Tensor, *, value: Tensor = None) -> Tensor:
    fill = xp.zeros((), dtype="float32") if value is None else value.reshape(())
    return xp.broadcast_to(fill, tuple(numbers(shape))).copy()


@operator("Shape", widen=False)
def shape_of(xp: Device, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return xp.upload(np.array(x.shape[start:end], np.int64))


@operator("Size", widen=False)
def size_of(xp: Device, x: Tensor) -> Tensor:
    return xp.upload(x.size, dtype="int64")


@operator("Range")
def range_of(xp: Device, start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: Literal[1] = 1) -> Tensor:
    first, end, step = number(start), number(limit), number(delta)
    if dtypes.is_integer(start.dtype):
        count, wide = len(range(first, end, step)), "int64"
    else:
        count, wide = max(math.ceil((end - first) / step), 0), "float64"
    return (first + xp.arange(count, dtype=wide) * step).astype(start.dtype)


@operator("EyeLike", widen=False)
def eye_like(xp: Device, x: Tensor, *, dtype: dtypes.ElementType = dtypes.UNSET, k: int = 0) -> Tensor:
    return (diagonal_numbers(xp, x) == k).astype(dtypes.from_onnx(dtype) if dtype else x.dtype)


def diagonal_numbers(xp: Device, x: Tensor) -> Tensor:
    """For each element of the matrices in `x`, how far above the main diagonal it lies."""
    return xp.arange(x.shape[-1]) - xp.arange(x.shape[-2])[:, None]


@operator("OneHot", since=11, widen=False)
def one_hot(xp: Device, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    classes = int(number(depth))
    indices = indices.astype("int64")
    hot = xp.where(indices < 0, indices + classes, indices)[..., None] == xp.arange(classes)
    return where(xp, xp.moveaxis(hot, -1, axis), values[1], values[0])
