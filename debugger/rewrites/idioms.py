"""Short sequences of nodes that several rules need, in forms that old opsets and old runtimes have too."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..tensors.dtypes import is_float
from .tensor import Tensor, require

END = np.iinfo(np.int32).max
"""A Slice's end that lies beyond any axis. Some runtimes hold it in 32 bits."""


def arange(length: Tensor) -> Tensor:
    b = length.builder
    if length.value is not None:
        return b.constant(np.arange(length.value.item(), dtype=np.int64))
    if b.opset >= 11:
        return b.Range(0, length, 1)
    return b.Squeeze(b.NonZero(b.Expand(b.constant(1, np.float32), vector([length]))), axes=[0])


def vector(scalars: Sequence[Any]) -> Tensor:
    """Join integers and int64 scalars, of which at least one is a tensor."""
    b = next(each.builder for each in scalars if isinstance(each, Tensor))
    return b.Concat(*(b.Unsqueeze(each, axes=[0]) if isinstance(each, Tensor) else [each] for each in scalars), axis=0)


def along(values: Tensor, axis: int, rank: int) -> Tensor:
    """Shape a vector so that it broadcasts along this axis."""
    later = list(range(1, rank - axis % rank))
    return values.builder.Unsqueeze(values, axes=later) if later else values


def reshaped(x: Tensor, sizes: Sequence[Any]) -> Tensor:
    """Before opset 14 a size of 0 copies the input's, so there an empty axis must keep its place."""
    return x.builder.Reshape(x, vector(sizes), allowzero=1 if x.builder.opset >= 14 else None)


def sliced(x: Tensor, axis: int, start: Any, end: Any, step: int = 1) -> Tensor:
    starts, ends = (vector([each]) if isinstance(each, Tensor) else [each] for each in (start, end))
    return x.builder.Slice(x, starts=starts, ends=ends, axes=[axis], **({"steps": [step]} if step != 1 else {}))


def padded(x: Tensor, before: Sequence[Any], after: Sequence[Any], filler: float = 0) -> Tensor:
    """Pad the last axes."""
    b, others = x.builder, [0] * (x.rank - len(before))
    pads = vector(
        [b.constant(each, np.int64) if isinstance(each, int) else each for each in (*others, *before, *others, *after)]
    )
    if pads.value is not None and not pads.value.any():
        return x
    if b.opset >= 11:
        return b.Pad(x, pads, filler)
    if pads.value is not None and np.isfinite(filler):
        return b.Pad(x, pads=pads, value=filler)
    # The old Pad takes only constant pads, and OpenVINO refuses an infinity for its value.
    y = x
    for axis, counts in enumerate(zip(before, after, strict=True), start=len(others)):
        first, last = (slab(y, axis, count, filler) for count in counts)
        y = b.Concat(first, y, last, axis=axis)
    return y


def slab(x: Tensor, axis: int, count: Any, filler: Any) -> Tensor:
    """Return the filler in the shape of the tensor, but with another length along one axis."""
    b = x.builder
    filler, count = (
        each if isinstance(each, Tensor) else b.constant(each, dtype)
        for each, dtype in ((filler, x.dtype), (count, np.int64))
    )
    return b.Expand(filler, vector([count if each == axis % x.rank else x.size(each) for each in range(x.rank)]))


def at_least(x: Tensor, low: Any) -> Tensor:
    """Max for integers, which old opsets lack."""
    return x + (low - x) * (x < low).cast(x.dtype)


def from_front(indices: Tensor, length: Tensor) -> Tensor:
    """Return the indices in int64, with the length added to the negative ones."""
    wide = indices.cast(np.int64)
    return wide + length * (wide < 0).cast(np.int64)


def clamped(x: Tensor, low: Any, high: Any) -> Tensor:
    require(x.builder.opset >= 8 or x.value is not None)  # Before, Min and Max do not broadcast.
    return x.builder.Min(x.builder.Max(x, low), high)


def rounded(x: Tensor) -> Tensor:
    """Round with ties to the even number."""
    low = x.builder.Floor(x)
    rest, is_odd = x - low, low > x.builder.Floor(low * 0.5) * 2
    return low + ((rest > 0.5) | (is_odd & ~(rest < 0.5))).cast(x.dtype)


def at_least_float32(x: Tensor) -> Tensor:
    """Return the floats in a type in which the steps of a decomposition neither overflow nor add up their rounding."""
    require(is_float(x.dtype))
    return x.cast(np.float32) if x.dtype.itemsize < 4 else x


def lowest(dtype: np.dtype) -> float:
    return -np.inf if is_float(dtype) else np.iinfo(dtype).min


def highest(dtype: np.dtype) -> float:
    return np.inf if is_float(dtype) else np.iinfo(dtype).max
