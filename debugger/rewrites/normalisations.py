"""Normalisations as plain arithmetic. Unlike their function bodies, these take the mean off before they square."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .builder import Builder
from .idioms import along, at_least_float32, padded, sliced
from .rule import rule
from .tensor import Tensor, require

_PLAINLY = "Write {} as plain arithmetic"


@rule("LayerNormalization RMSNormalization SimplifiedLayerNormalization", _PLAINLY)
def layer_norm(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Any = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Tensor]:
    axes = [-1] if axis == -1 else list(range(axis % x.rank, x.rank))
    if b.node.op_type != "LayerNormalization":
        wide = at_least_float32(x)
        return [_scaled(wide / b.Sqrt(b.ReduceMean(wide * wide, axes=axes) + epsilon), scale, bias, scale.dtype)]
    centred, mean, variance = _moments(x, axes)
    deviation = b.Sqrt(variance + epsilon)
    extras = [b.Cast(each, to=stash_type) for each in (mean, 1 / deviation)] if len(b.node.outputs) > 1 else []
    return [_scaled(centred / deviation, scale, bias, x.dtype), *extras]


@rule("SkipLayerNormalization SkipSimplifiedLayerNormalization", _PLAINLY)
def skip_layer_norm(b: Builder, x: Tensor, skip: Tensor, scale: Tensor, *others: Any, epsilon: float = 1e-12) -> Any:
    is_simplified, dtype = "Simplified" in b.node.op_type, scale.dtype
    shift, bias = (*[None] * is_simplified, *others, None, None)[:2]
    wide = at_least_float32(scale).dtype
    total = x.cast(wide) + skip.cast(wide)
    total = total + bias.cast(wide) if bias else total
    centred = total if is_simplified else _moments(total, [-1])[0]
    y = _scaled(centred / b.Sqrt(b.ReduceMean(centred * centred, axes=[-1]) + epsilon), scale, shift, dtype)
    return y, None, None, total.cast(dtype)


@rule("InstanceNormalization", _PLAINLY)
def instance_norm(b: Builder, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    require(x.rank > 2)
    centred, _, variance = _moments(x, list(range(2, x.rank)))
    return _scaled(centred / b.Sqrt(variance + epsilon), along(scale, 1, x.rank), along(bias, 1, x.rank), x.dtype)


@rule("GroupNormalization", _PLAINLY)
def group_norm(
    b: Builder, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float, num_groups: int, stash_type: int
) -> Tensor:
    """Only from opset 21 on, where the scale is for each channel."""
    centred, _, variance = _moments(b.Reshape(x, [0, num_groups, -1]), [2])
    normal = b.Reshape(centred / b.Sqrt(variance + epsilon), b.Shape(x))
    return _scaled(normal, along(scale, 1, x.rank), along(bias, 1, x.rank), x.dtype)


@rule("BatchNormalization", _PLAINLY)
def batch_norm(
    b: Builder,
    x: Tensor,
    *parameters: Tensor,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
    spatial: int = 1,
) -> list[Tensor]:
    require(spatial and x.rank > 1 and (training_mode or len(b.node.outputs) == 1))
    wide = at_least_float32(x)
    scale, bias, mean, variance = (along(each.cast(wide.dtype), 1, x.rank) for each in parameters)
    if not training_mode:
        return [_scaled((wide - mean) / b.Sqrt(variance + epsilon), scale, bias, x.dtype)]
    centred, *seen = _moments(x, [0, *range(2, x.rank)])
    running = (old * momentum + new * (1 - momentum) for old, new in zip((mean, variance), seen, strict=True))
    y = _scaled(centred / b.Sqrt(seen[1] + epsilon), scale, bias, x.dtype)
    return [y, *(b.Reshape(each, [-1]).cast(parameters[2].dtype) for each in running)]


@rule("MeanVarianceNormalization", _PLAINLY)
def mean_variance_norm(b: Builder, x: Tensor, *, axes: Sequence[int]) -> Tensor:
    centred, _, variance = _moments(x, list(axes))
    return (centred / (b.Sqrt(variance) + 1e-9)).cast(x.dtype)


@rule("LpNormalization", _PLAINLY)
def lp_norm(b: Builder, x: Tensor, *, axis: int, p: int) -> Tensor:
    wide = at_least_float32(x)
    norm = b.op({1: "ReduceL1", 2: "ReduceL2"}[p], wide, axes=[axis])
    return (wide / (norm + (~norm.cast(bool)).cast(wide.dtype))).cast(x.dtype)  # Zeros stay zeros.


@rule("LRN", _PLAINLY)
def local_response_norm(b: Builder, x: Tensor, *, alpha: float, beta: float, bias: float, size: int) -> Tensor:
    wide, others = at_least_float32(x), [0] * (x.rank - 2)
    squares = padded(wide * wide, [(size - 1) // 2, *others], [size // 2, *others])
    total = b.Sum(*(sliced(squares, 1, start, x.size(1) + start) for start in range(size)))
    return (wide / b.Pow(total * (alpha / size) + bias, b.constant(beta, wide.dtype))).cast(x.dtype)


def _moments(x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor, Tensor]:
    """Return the centred values, the mean and the variance."""
    b, wide = x.builder, at_least_float32(x)
    rough = b.ReduceMean(wide, axes=axes)
    # The second pass takes off what the first mean lost to rounding. It also keeps optimisers from fusing these again.
    error = b.ReduceMean(near := wide - rough, axes=axes)
    centred = near - error
    return centred, rough + error, b.ReduceMean(centred * centred, axes=axes)


def _scaled(normal: Tensor, scale: Tensor, bias: Tensor | None, dtype: np.dtype) -> Tensor:
    y = normal * scale.cast(normal.dtype)
    return (y + bias.cast(normal.dtype) if bias else y).cast(dtype)
