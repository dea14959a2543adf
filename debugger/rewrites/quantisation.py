"""Quantised operators as plain arithmetic, in which no optimiser finds a pattern to fuse."""

from typing import Any

import numpy as np

from .builder import Builder
from .idioms import along, arange, at_least_float32, clamped, rounded, sliced
from .rule import rule
from .tensor import Tensor, require


@rule("DequantizeLinear", "Write {} as Cast, Sub and Mul")
def dequantise(
    b: Builder, x: Tensor, scale: Tensor, zero: Any = None, *, output_dtype: int = 0, **layout: int
) -> Tensor:
    y = _dequantised(x, *(_spread(each, x, **layout) for each in (scale, zero)))
    return b.Cast(y, to=output_dtype) if output_dtype else y.cast(scale.dtype)


@rule("QuantizeLinear", "Write {} as Div, rounding, Add and Cast")
def quantise(
    b: Builder, x: Tensor, scale: Tensor, zero: Any = None, *, axis: int = 1, block_size: int = 0, **others: int
) -> Tensor:
    require(not others.get("precision"))
    spread = (_spread(each, x, axis, block_size) for each in (scale, zero))
    return _quantised(x.cast(scale.dtype), b.existing(b.node.outputs[0]).dtype, *spread)


@rule("QLinearMatMul QLinearConv", "Compute {} on dequantised floats, which may round a tie to the next step")
def on_floats(b: Builder, *inputs: Any, **attributes: Any) -> Tensor:
    x, x_scale, x_zero, weights, scale, zero, y_scale, y_zero, *biases = inputs
    require(all(each.shape in ((), (1,)) for each in (x_scale, y_scale)))
    axis = 0 if b.node.op_type == "QLinearConv" else -1
    operands = [
        _dequantised(x, x_scale, x_zero),
        _dequantised(weights, *(_spread(each, weights, axis) for each in (scale, zero))),
    ]
    operands += [_dequantised(bias, x_scale * scale, None) for bias in biases if bias]
    y = b.op(b.node.op_type.removeprefix("QLinear"), *operands, **attributes)
    return _quantised(y, y_zero.dtype, y_scale.cast(y.dtype), y_zero)


@rule("MatMulNBits", "Write {} as a MatMul with unpacked weights, which take the memory of floats")
def unpacked_matmul(b: Builder, x: Tensor, packed: Tensor, scales: Tensor, *others: Any, **attributes: int) -> Tensor:
    zeros, groups, bias = (*others, None, None, None)[:3]
    depth, count, bits, block = (attributes[name] for name in ("K", "N", "bits", "block_size"))
    require(not groups and not attributes.get("weight_prepacked") and bits in (2, 4, 8))
    blocks = -(-depth // block)

    def unpacked(octets: Tensor) -> Tensor:
        shifted = b.Floor(b.Reshape(octets, [count, -1, 1]).cast(np.float32) / [2**each for each in range(0, 8, bits)])
        return b.Reshape(shifted - b.Floor(shifted / 2**bits) * 2**bits, [count, -1])

    if zeros:
        zeros = sliced(unpacked(zeros), 1, 0, blocks) if zeros.dtype == np.uint8 else zeros.cast(np.float32)
    steps = b.Reshape(unpacked(packed), [count, blocks, block])
    steps = steps - (b.Reshape(zeros, [count, blocks, 1]) if zeros else 2 ** (bits - 1))
    rows = b.Reshape(steps * b.Reshape(scales, [count, blocks, 1]).cast(np.float32), [count, -1])
    y = x @ b.Transpose(sliced(rows, 1, 0, depth)).cast(scales.dtype)
    return y + bias if bias else y


def _dequantised(x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    scale = at_least_float32(scale)
    return (x.cast(scale.dtype) - zero.cast(scale.dtype) if zero else x.cast(scale.dtype)) * scale


def _quantised(x: Tensor, dtype: np.dtype, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    require(dtype.kind in "iu" and dtype.itemsize < 4)
    steps = rounded(at_least_float32(x / scale))
    steps = steps + zero.cast(steps.dtype) if zero else steps
    return clamped(steps, np.iinfo(dtype).min, np.iinfo(dtype).max).cast(dtype)


def _spread(values: Any, x: Tensor, axis: int = 1, block_size: int = 0) -> Any:
    """Shape a scale or a zero point so that it broadcasts over the tensor."""
    if values is None or values.rank == 0:
        return values
    if block_size:
        wide = values.cast(np.float32) if "int" in values.dtype.name else values
        return x.builder.Gather(wide, arange(x.size(axis)) / block_size, axis=axis)
    if values.shape == (1,):
        return x.builder.Squeeze(values, axes=[0])
    require(values.rank == 1)
    return along(values, axis, x.rank)
