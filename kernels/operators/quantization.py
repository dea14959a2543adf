"""Quantisation to and from whole-byte integers."""

from typing import Literal

import numpy as np

from .. import dtypes
from ..devices import Device, Tensor
from .arguments import along
from .reductions import reduce_max, reduce_min
from .table import operator, widened


def _spread(xp: Device, parameter: Tensor, x: Tensor, axis: int, block_size: int) -> Tensor:
    """A scale or zero point for the whole tensor, for each slice or for each block, shaped to broadcast with `x`."""
    if parameter.size == 1:
        return parameter.reshape(())
    if block_size:
        return xp.take(parameter, xp.arange(x.shape[axis]) // block_size, axis=axis)
    return along(parameter, axis, x.ndim)


def _saturate(xp: Device, whole: Tensor, dtype: np.dtype) -> Tensor:
    lowest, highest = dtypes.limits(dtype)
    return xp.fmin(xp.fmax(whole, lowest), highest).astype(dtype)


@operator("QuantizeLinear")
def quantize_linear(
    xp: Device,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: dtypes.ElementType = dtypes.UNSET,
    precision: Literal[0, 1] = 0,
    saturate: int = 1,
) -> Tensor:
    if zero_point is None:
        zero_point = xp.zeros((), dtype=dtypes.from_onnx(output_dtype) if output_dtype else "uint8")
    steps = xp.rint(x / _spread(xp, scale, x, axis, block_size))
    return _saturate(xp, steps + _spread(xp, zero_point, x, axis, block_size), zero_point.dtype)


@operator("DequantizeLinear", widen=False)
def dequantize_linear(
    xp: Device,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: dtypes.ElementType = dtypes.UNSET,
) -> Tensor:
    steps = x.astype("float32")
    if zero_point is not None:
        steps = steps - _spread(xp, zero_point, x, axis, block_size)
    y = steps * _spread(xp, widened(scale), x, axis, block_size)
    return y.astype(dtypes.from_onnx(output_dtype) if output_dtype else scale.dtype, copy=False)


@operator("DynamicQuantizeLinear")
def dynamic_quantize_linear(xp: Device, x: Tensor) -> list[Tensor]:
    flat = x.reshape(x.size)
    low, high = xp.minimum(reduce_min(xp, flat, (0,)), 0), xp.maximum(reduce_max(xp, flat, (0,)), 0)
    # The formula divides by zero when every element is zero; any scale is right then, and runtimes choose 1.
    scale = xp.where(high == low, 1, (high - low) / 255).reshape(())
    zero_point = _saturate(xp, xp.rint(-low / scale), np.dtype("uint8")).reshape(())
    return [quantize_linear(xp, x, scale, zero_point), scale, zero_point]


@operator("MatMulInteger")
def matmul_integer(
    xp: Device, a: Tensor, b: Tensor, a_zero_point: Tensor = None, b_zero_point: Tensor = None
) -> Tensor:
    # float64 holds these sums exactly, and has a fast matrix product.
    a, b = a.astype("float64"), b.astype("float64")
    if a_zero_point is not None:
        a = a - (a_zero_point[:, None] if a_zero_point.ndim == 1 and a.ndim > 1 else a_zero_point)
    if b_zero_point is not None:
        b = b - b_zero_point
    return (a @ b).astype("int64").astype("int32")
