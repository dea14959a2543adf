"""Normalisations, as in inference."""

import math
from typing import Literal

from numpy.lib.array_utils import normalize_axis_index

from ..devices import Device, Tensor
from .arguments import along, axes_or_all
from .reductions import Axes, average, l1_norm, l2_norm
from .table import operator, widened

# `stash_type` asks for statistics in float32 (1) or float64 (11); sums are always in float64.
StashType = Literal[1, 11]


def _standardize(xp: Device, x: Tensor, axes: Axes, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """The standardised tensor, the mean and the inverse of the standard deviation."""
    mean = average(xp, x, axes)
    centered = x - mean
    inverse_deviation = 1 / xp.sqrt(average(xp, centered * centered, axes) + epsilon)
    return centered * inverse_deviation, mean, inverse_deviation


def _axes_from(axis: int, x: Tensor) -> Axes:
    return tuple(range(normalize_axis_index(axis, x.ndim), x.ndim))


def _per_channel(values: Tensor, x: Tensor) -> Tensor:
    return along(values, 1, x.ndim) if x.ndim > 1 else values


@operator("BatchNormalization", since=7)
def batch_normalization(
    xp: Device,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: Literal[1] = 1,
    training_mode: Literal[0] = 0,
) -> Tensor:
    factor = scale / xp.sqrt(variance + epsilon)
    y = (x - _per_channel(mean, x)) * _per_channel(factor, x) + _per_channel(bias, x)
    return y.astype(x.dtype, copy=False)


@operator("InstanceNormalization")
def instance_normalization(xp: Device, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return group_normalization(xp, x, scale, bias, num_groups=x.shape[1], epsilon=epsilon)


@operator("GroupNormalization")
def group_normalization(
    xp: Device,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: StashType = 1,
) -> Tensor:
    """`scale` and `bias` are for each group in opset 18, and for each channel from opset 21."""
    batch, size = x.shape[0], math.prod(x.shape[1:])
    y, _, _ = _standardize(xp, x.reshape(batch, num_groups, size // num_groups), (2,), epsilon)
    y = y.reshape(batch, scale.size, size // scale.size)
    return (y * _per_channel(scale, y) + _per_channel(bias, y)).reshape(x.shape)


@operator("LayerNormalization")
def layer_normalization(
    xp: Device,
    x: Tensor,
    scale: Tensor,
    bias: Tensor = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> list[Tensor]:
    y, mean, inverse_deviation = _standardize(xp, x, _axes_from(axis, x), epsilon)
    y = y * scale if bias is None else y * scale + bias
    return [y, mean.astype("float32"), inverse_deviation.astype("float32")]


@operator("RMSNormalization", widen=False)
def rms_normalization(
    xp: Device, x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: StashType = 1
) -> Tensor:
    """Widens for itself, because the result has the type of `scale`."""
    x = widened(x)
    return (x / xp.sqrt(average(xp, x * x, _axes_from(axis, x)) + epsilon) * widened(scale)).astype(scale.dtype)


@operator("MeanVarianceNormalization")
def mean_variance_normalization(xp: Device, x: Tensor, *, axes: Axes = (0, 2, 3), epsilon: float = 1e-9) -> Tensor:
    axes = axes_or_all(axes, x.ndim)
    centered = x - average(xp, x, axes)
    return centered / (xp.sqrt(average(xp, centered * centered, axes)) + epsilon)


@operator("LpNormalization")
def lp_normalization(xp: Device, x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    norm = (l1_norm if p == 1 else l2_norm)(xp, x, (axis,))
    return xp.where(norm == 0, 0, x / norm)


@operator("LRN")
def local_response_normalization(
    xp: Device, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    channels, before = x.shape[1], (size - 1) // 2
    squares = xp.zeros((x.shape[0], channels + size - 1, *x.shape[2:]), dtype=x.dtype)
    squares[:, before : before + channels] = x * x
    square_sum = sum(squares[:, shift : shift + channels] for shift in range(size))
    return x / (bias + alpha / size * square_sum) ** beta
