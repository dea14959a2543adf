"""Pooling and convolution: from their attributes to a sliding window."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypedDict, Unpack

from ..devices import Device, Tensor
from ..launchers import conv, pool
from ..launchers.window import Window, WindowAxis
from .arguments import along
from .table import operator

AutoPad = Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""]
Ints = Sequence[int]
_SAME = ("SAME_UPPER", "SAME_LOWER")


class Geometry(TypedDict, total=False):
    """The attributes that all of these operators share."""

    auto_pad: AutoPad
    dilations: Ints
    kernel_shape: Ints
    pads: Ints
    strides: Ints


def _axes(x: Tensor, geometry: Geometry) -> Iterator[WindowAxis]:
    """The spatial axes as the attributes give them, with the output length still open."""
    rank = x.ndim - 2
    strides, dilations = geometry.get("strides") or [1] * rank, geometry.get("dilations") or [1] * rank
    pads = geometry.get("pads") or [0] * (2 * rank)
    columns = x.shape[2:], geometry["kernel_shape"], strides, dilations, pads[:rank], pads[rank:]
    if any(len(column) != rank for column in columns):
        raise ValueError(f"the window's attributes do not fit an input of shape {x.shape}")
    for length, kernel, stride, dilation, pad_begin, pad_end in zip(*columns, strict=True):
        if min(kernel, stride, dilation) < 1 or min(pad_begin, pad_end) < 0:
            raise ValueError("kernel_shape, strides and dilations must be positive, and pads not negative")
        yield WindowAxis(length, 0, kernel, stride, dilation, pad_begin, pad_end)


def _span(axis: WindowAxis) -> int:
    return (axis.kernel - 1) * axis.dilation + 1


def _padded(axis: WindowAxis, output: int, total: int, auto_pad: AutoPad) -> WindowAxis:
    total = max(total, 0)
    begin = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return axis._replace(output=output, pad_begin=begin, pad_end=total - begin)


def _slide(axis: WindowAxis, auto_pad: AutoPad, ceil_mode: int) -> WindowAxis:
    if auto_pad in _SAME:
        output = -(-axis.input // axis.stride)
        return _padded(axis, output, (output - 1) * axis.stride + _span(axis) - axis.input, auto_pad)
    if auto_pad == "VALID":  # the specification's formulas for it give one length with or without ceil_mode
        axis, ceil_mode = axis._replace(pad_begin=0, pad_end=0), 0
    room = axis.pad_begin + axis.input + axis.pad_end - _span(axis)
    output = (-(-room // axis.stride) if ceil_mode else room // axis.stride) + 1
    if ceil_mode and (output - 1) * axis.stride >= axis.pad_begin + axis.input:
        output -= 1  # that window would start in the padding at the end
    if output < 0:
        raise ValueError(f"a window of {_span(axis)} does not fit an axis of {axis.input} and its padding")
    return axis._replace(output=output)


def _window(x: Tensor, geometry: Geometry, ceil_mode: int = 0) -> Window:
    return [_slide(axis, geometry.get("auto_pad", "NOTSET"), ceil_mode) for axis in _axes(x, geometry)]


@operator("MaxPool")
def max_pool(
    xp: Device,
    x: Tensor,
    *,
    ceil_mode: int = 0,
    storage_order: Literal[0, 1] = 0,
    output_count: int,
    **geometry: Unpack[Geometry],
) -> tuple[Tensor, Tensor]:
    order = pool.IndexOrder(storage_order) if output_count > 1 else pool.IndexOrder.NO_INDICES
    return pool.max_pool(xp, x, _window(x, geometry, ceil_mode), order)


@operator("AveragePool")
def average_pool(
    xp: Device, x: Tensor, *, ceil_mode: int = 0, count_include_pad: int = 0, **geometry: Unpack[Geometry]
) -> Tensor:
    divisor = pool.Divisor.INPUT_AND_PAD_CELLS if count_include_pad else pool.Divisor.INPUT_CELLS
    return pool.sum_pool(xp, x, _window(x, geometry, ceil_mode), divisor)


@operator("LpPool")
def lp_pool(xp: Device, x: Tensor, *, ceil_mode: int = 0, p: float = 2, **geometry: Unpack[Geometry]) -> Tensor:
    sums = pool.sum_pool(xp, abs(x.astype("float64")) ** p, _window(x, geometry, ceil_mode), pool.Divisor.ONE)
    return (sums ** (1 / p)).astype(x.dtype)


@operator("Conv")
def convolve(
    xp: Device, x: Tensor, weights: Tensor, bias: Tensor = None, *, group: int = 1, **geometry: Unpack[Geometry]
) -> Tensor:
    geometry["kernel_shape"] = _kernel_shape(x, weights, weights.shape[1] * group, group, geometry)
    return _plus_bias(conv.conv(xp, x, weights, _window(x, geometry), group), bias)


@operator("ConvTranspose")
def convolve_transposed(
    xp: Device,
    x: Tensor,
    weights: Tensor,
    bias: Tensor = None,
    *,
    group: int = 1,
    output_padding: Ints = (),
    output_shape: Ints = (),
    **geometry: Unpack[Geometry],
) -> Tensor:
    geometry["kernel_shape"] = _kernel_shape(x, weights, weights.shape[0], group, geometry)
    rank, auto_pad = x.ndim - 2, geometry.get("auto_pad", "NOTSET")
    # Early exporters put the batch and the channels in output_shape too.
    lengths: Sequence[int | None] = output_shape[-rank:] or [None] * rank
    window = [
        _spread(axis, auto_pad, extra, length)
        for axis, extra, length in zip(_axes(x, geometry), output_padding or [0] * rank, lengths, strict=True)
    ]
    return _plus_bias(conv.conv_transpose(xp, x, weights, window, group), bias)


def _spread(axis: WindowAxis, auto_pad: AutoPad, output_padding: int, output: int | None) -> WindowAxis:
    """One axis of a ConvTranspose. An output longer than the windows reach gains zeros at its end."""
    full = axis.stride * (axis.input - 1) + output_padding + _span(axis)
    if output is None and auto_pad in _SAME:
        output = axis.input * axis.stride
    if output is None and auto_pad == "VALID":
        output = full
    if output is None:
        return axis._replace(output=full - axis.pad_begin - axis.pad_end)
    return _padded(axis, output, full - output, auto_pad)


def _kernel_shape(x: Tensor, weights: Tensor, channels: int, group: int, geometry: Geometry) -> Ints:
    """The kernel's shape, once the weights are known to fit; the kernels trust these sizes with raw memory."""
    shape = weights.shape[2:]
    if x.shape[1] != channels or weights.shape[0] % group or tuple(geometry.get("kernel_shape") or shape) != shape:
        raise ValueError(f"weights of shape {weights.shape} in {group} groups do not fit the input {x.shape} or kernel")
    return shape


def _plus_bias(y: Tensor, bias: Tensor) -> Tensor:
    return y if bias is None else y + along(bias, 1, y.ndim)
