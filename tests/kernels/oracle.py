"""The specification, followed word for word and one position at a time. Shares no code with the backend."""

import itertools
import math
from fractions import Fraction

import numpy as np

HALF = Fraction(1, 2)


def original_coordinate(mode, x, length, resized, scale, start, end):
    if mode == "align_corners":
        return Fraction(x * (length - 1), resized - 1) if resized > 1 else 0
    if mode == "tf_crop_and_resize":
        if resized == 1:
            return HALF * (start + end) * (length - 1)
        return start * (length - 1) + x * (end - start) * (length - 1) / (resized - 1)
    return {
        "half_pixel": (x + HALF) / scale - HALF,
        "half_pixel_symmetric": Fraction(length, 2) * (1 - resized / (scale * length)) + (x + HALF) / scale - HALF,
        "pytorch_half_pixel": (x + HALF) / scale - HALF if resized > 1 else 0,
        "asymmetric": x / scale,
        "tf_half_pixel_for_nn": (x + HALF) / scale,
    }[mode]


def filter_weight(mode, distance, a):
    if mode == "linear":
        return max(1 - distance, 0)
    if distance <= 1:
        return (a + 2) * distance**3 - (a + 3) * distance**2 + 1
    return a * distance**3 - 5 * a * distance**2 + 8 * a * distance - 4 * a if distance < 2 else 0


def pixel_weights(at, length, scale, mode, nearest_mode, cubic_coeff_a, antialias, exclude_outside):
    """The weight of every input pixel for one coordinate."""
    if mode == "nearest":
        nearest = {
            "round_prefer_floor": math.ceil(at - HALF),
            "round_prefer_ceil": math.floor(at + HALF),
            "floor": math.floor(at),
            "ceil": math.ceil(at),
        }[nearest_mode]
        weights = {nearest: 1}
    else:
        squeeze = min(scale, 1) if antialias else 1
        weights = {
            pixel: filter_weight(mode, abs(pixel - at) * squeeze, Fraction(cubic_coeff_a))
            for pixel in range(math.floor(at - 2 / squeeze), math.ceil(at + 2 / squeeze) + 1)
            if 0 <= pixel < length or not exclude_outside
        }
    row, total = np.zeros(length), sum(weights.values())
    for pixel, weight in weights.items():
        row[min(max(pixel, 0), length - 1)] += weight / total
    return row


def resize(
    x,
    targets,
    *,
    coordinate_transformation_mode="half_pixel",
    mode="nearest",
    nearest_mode="round_prefer_floor",
    cubic_coeff_a=-0.75,
    antialias=0,
    exclude_outside=0,
    extrapolation_value=0.0,
):
    """`targets` maps an axis to its new length, its scale, and the start and end of its region."""
    y = x.astype(np.float64)
    extrapolated = []
    for axis, (resized, scale, start, end) in targets.items():
        if (scale, start, end) == (1, 0, 1):
            continue
        length = x.shape[axis]
        matrix = np.zeros((resized, length))
        for i in range(resized):
            at = original_coordinate(coordinate_transformation_mode, i, length, resized, scale, start, end)
            if coordinate_transformation_mode == "tf_crop_and_resize" and not 0 <= at <= length - 1:
                extrapolated.append((axis, i))
            else:
                matrix[i] = pixel_weights(
                    at, length, scale, mode, nearest_mode, cubic_coeff_a, antialias, exclude_outside
                )
        y = np.moveaxis(np.tensordot(matrix, y, (1, axis)), 0, axis)
    for axis, i in extrapolated:
        np.moveaxis(y, axis, 0)[i] = extrapolation_value
    return y


def split_padding(total, auto_pad):
    smaller, larger = max(total, 0) // 2, math.ceil(max(total, 0) / 2)
    return (smaller, larger) if auto_pad == "SAME_UPPER" else (larger, smaller)


def windows_along(length, kernel, stride, dilation, begin, end, auto_pad, ceil_mode):
    """For each output position, the input positions under the window, cut off where the padding ends."""
    span = (kernel - 1) * dilation + 1
    if auto_pad in ("SAME_UPPER", "SAME_LOWER"):
        count = math.ceil(length / stride)
        begin, end = split_padding((count - 1) * stride + span - length, auto_pad)
    elif auto_pad == "VALID":
        count = math.ceil((length - span + 1) / stride)
    else:
        count = (math.ceil if ceil_mode else math.floor)((length + begin + end - span) / stride + 1)
    starts = [i * stride - begin for i in range(count)]
    return [
        range(start, min(start + span, length + end), dilation) for start in starts if start < length or not ceil_mode
    ]


def windows(x, kernel_shape, strides, dilations, pads=None, auto_pad=None, ceil_mode=0):
    """The output's spatial shape, and for each position in it the cells under its window."""
    rank = x.ndim - 2
    pads = pads or [0] * 2 * rank
    axes = [
        windows_along(x.shape[2 + i], kernel_shape[i], strides[i], dilations[i], *pads[i::rank], auto_pad, ceil_mode)
        for i in range(rank)
    ]
    shape = tuple(map(len, axes))
    return shape, {at: list(itertools.product(*(axes[i][at[i]] for i in range(rank)))) for at in np.ndindex(shape)}


def is_inside(cell, shape):
    return all(0 <= at < length for at, length in zip(cell, shape, strict=True))


def lowest(dtype):
    """The specification gives no value for a window of padding alone. float16 is computed in float32."""
    return -np.inf if dtype == np.float16 else (np.iinfo if dtype.kind in "iu" else np.finfo)(dtype).min


def max_pool(x, storage_order=0, **geometry):
    shape, cells = windows(x, **geometry)
    y, indices = np.zeros(x.shape[:2] + shape, x.dtype), np.full(x.shape[:2] + shape, -1)
    for number, plane in enumerate(np.ndindex(x.shape[:2])):
        for at, window in cells.items():
            inside = [cell for cell in window if is_inside(cell, x.shape[2:])]
            if not inside:
                y[plane + at] = lowest(x.dtype)
                continue
            best = inside[np.argmax([x[plane + cell] for cell in inside])]
            y[plane + at] = x[plane + best]
            flat = np.ravel_multi_index(best, x.shape[2:], order="CF"[storage_order])
            indices[plane + at] = number * x[plane].size + flat
    return y, indices


def average_pool(x, count_include_pad=0, **geometry):
    shape, cells = windows(x, **geometry)
    y = np.zeros(x.shape[:2] + shape)
    for at, window in cells.items():
        inside = [cell for cell in window if is_inside(cell, x.shape[2:])]
        for cell in inside:
            y[:, :, *at] += x[:, :, *cell].astype(np.float64) / len(window if count_include_pad else inside)
    return y


def conv(x, weights, group, **geometry):
    shape, cells = windows(x, **geometry)
    maps, depth = weights.shape[:2]
    y = np.zeros((x.shape[0], maps, *shape))
    for m, (at, window) in itertools.product(range(maps), cells.items()):
        first = m // (maps // group) * depth
        for tap, cell in zip(np.ndindex(weights.shape[2:]), window, strict=True):
            if is_inside(cell, x.shape[2:]):
                y[:, m, *at] += x[:, first : first + depth, *cell].astype(np.float64) @ weights[m, :, *tap]
    return y


def conv_transpose(
    x, weights, group, kernel_shape, strides, dilations, output_padding, pads=None, auto_pad=None, output_shape=None
):
    """Scatters, where the backend gathers."""
    rank, lengths, strides = x.ndim - 2, np.array(x.shape[2:]), np.array(strides)
    full = strides * (lengths - 1) + output_padding + (np.array(kernel_shape) - 1) * dilations + 1
    if output_shape is None and auto_pad in ("SAME_UPPER", "SAME_LOWER"):
        output_shape = lengths * strides
    if output_shape is None:
        pads = pads or [0] * 2 * rank
        begin, output_shape = pads[:rank], full - pads[:rank] - pads[rank:]
    else:
        begin = [split_padding(total, auto_pad)[0] for total in full - output_shape]
    channels, depth = weights.shape[:2]
    y = np.zeros((x.shape[0], depth * group, *output_shape))
    for c, at, tap in itertools.product(range(channels), np.ndindex(x.shape[2:]), np.ndindex(*kernel_shape)):
        first, cell = c // (channels // group) * depth, strides * at + np.array(tap) * dilations - begin
        if is_inside(cell, output_shape):
            y[:, first : first + depth, *cell] += np.outer(x[:, c, *at].astype(np.float64), weights[c, :, *tap])
    return y
