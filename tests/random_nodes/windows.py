"""Pools, convolutions and Resize."""

import numpy as np

from .draw import I64, NEW, ODD, F, Fixed, node_for


def window(d, *, dilates, least_pad=0):
    rank = d.ints(1, 2)
    kernel, mode = d.ints(1 + least_pad, 3, rank), d.pick("NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    attributes = {"kernel_shape": kernel, "strides": [d.ints(1, size if "SAME" in mode else 3) for size in kernel]}
    if mode != "NOTSET":
        return d.ints(5, 9, rank), attributes | {"auto_pad": mode}
    attributes["pads"] = [d.ints(least_pad, size - 1) for size in kernel * 2]
    return d.ints(5, 9, rank), attributes | ({"dilations": d.ints(1, 2, rank)} if dilates else {})


def pool(d, op_type, odd, dilates_since, **attributes):
    sizes, more = window(d, dilates=d.opset >= dilates_since, least_pad=d.flip())
    if "pads" in more and op_type != "LpPool":
        more |= d.since(10, ceil_mode=d.flip() or int(not any(more["pads"])))
    return d.node(op_type, d.floats([2, 2, *sizes], odd), **attributes, **more)


@node_for("padded_max_pool pool_as_gathers", (9, 10, 22, 22))
def max_pool(d):
    return pool(d, "MaxPool", [np.inf, 0], 10)


@node_for("padded_average_pool pool_as_gathers", (7, 11, 22, 22))
def average_pool(d):
    return pool(d, "AveragePool", [np.nan], 19, count_include_pad=d.flip())


@node_for("pool_as_gathers")
def lp_pool(d):
    return pool(d, "LpPool", [0], 99, p=d.ints(1, 3))


@node_for("global_pool")
def global_pool(d):
    return d.node(d.pick("GlobalAveragePool", "GlobalMaxPool"), d.floats(d.shape(3, 5)))


@node_for("padded_conv conv_as_matmul", (7, 11, 18))
def conv(d):
    (sizes, attributes), group = window(d, dilates=True, least_pad=1), d.ints(1, 2)
    weights, bias = d.floats([4, 3, *attributes["kernel_shape"]]), d.pick(None, d.floats([4]))
    return d.node("Conv", d.floats([2, 3 * group, *sizes]), Fixed(weights), bias, group=group, **attributes)


@node_for("transposed_as_conv", NEW)
def conv_transpose(d):
    (sizes, attributes), group = window(d, dilates=True), d.ints(1, 2)
    if "pads" in attributes:
        attributes["output_padding"] = [d.ints(0, stride - 1) for stride in attributes["strides"]]
    weights, bias = d.floats([4, 3, *attributes["kernel_shape"]]), d.pick(None, d.floats([3 * group]))
    return d.node("ConvTranspose", d.floats([2, 4, *sizes]), Fixed(weights), bias, group=group, **attributes)


@node_for("as_gathers as_gathers_in_float32", (11, 13, 19))
def resize(d):
    mode, shape = d.pick("nearest", "nearest", "linear", "linear", "cubic"), d.ints(1, 9, d.ints(1, 3))
    coordinates = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"] + ["half_pixel_symmetric"] * (
        d.opset > 18
    )
    attributes = {"mode": mode, "coordinate_transformation_mode": d.pick(*coordinates)}
    attributes |= {"nearest_mode": d.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")}
    empty = Fixed(np.zeros(0, F)) if d.opset < 13 else None
    if mode == "nearest" or d.flip():
        size = (empty, d.maybe(d.ints(1, 12, len(shape)), I64))
    else:
        size = (Fixed(np.array([d.pick(1, 1.125, 2, 2.5, *[0.5, 0.75] * (each > 3)) for each in shape], F)),)
        attributes |= d.since(18, antialias=d.flip())
    if mode == "cubic" or attributes.get("antialias"):  # The reference misplaces its taps at symmetric positions.
        attributes["coordinate_transformation_mode"] = d.pick(*coordinates[:4])
    if mode == "cubic":
        attributes |= {"exclude_outside": d.flip(), "cubic_coeff_a": d.pick(-0.5, -0.75)}
    return d.node("Resize", d.floats(shape, ODD * (mode == "nearest")), empty, *size, **attributes)


@node_for("as_gathers as_gathers_in_float32", (7, 9, 10))
def old_resize(d):
    x, mode, scales = (
        d.floats([1, 2, *d.shape(2, 2)]),
        d.pick("nearest", "linear"),
        [1, 1, d.pick(2, 1.5), d.pick(1, 4)],
    )
    if d.opset == 7:
        return d.node("Upsample", x, mode=mode, scales=list(map(float, scales)))
    return d.node("Upsample" if d.opset == 9 else "Resize", x, Fixed(np.array(scales, F)), mode=mode)


@node_for("as_gathers as_gathers_in_float32", (13, 19))
def cropping_resize(d):
    x, sizes = d.floats(d.shape(2, 2, 2)), d.maybe(d.ints(1, 5, 2), I64)
    roi = d.maybe([0.25, d.pick(0, -0.4375), 0.75, d.pick(1, 1.3125)], F)
    more = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    return d.node("Resize", x, roi, None, sizes, mode="linear", **more)


@node_for("as_gathers", (13, 19))
def integer_resize(d):
    return d.node("Resize", d.whole(d.shape(2, 2), np.uint8), None, Fixed(np.array([2, 4], F)), mode="linear")
