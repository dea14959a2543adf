"""Our kernels against the oracle, over seeded shapes and attributes."""

import math
from fractions import Fraction
from typing import get_args
from unittest import mock

import numpy as np
import pytest

from onnx_debugger.kernels.launchers import conv
from onnx_debugger.kernels.launchers.sampling import NearestMode
from onnx_debugger.kernels.operators.resize import CoordinateMode

from . import oracle
from .nodes import assert_rounds_to, assert_same, floats, ints, noise, run_node

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies
FLOATS = [np.float32, np.float64, np.float16]
flags = st.integers(0, 1)


def examples(count):
    seeded = hypothesis.settings(max_examples=count, derandomize=True, deadline=None, database=None)
    return lambda test: seeded(hypothesis.given(data=st.data())(test))


def several(strategy, count):
    return st.lists(strategy, min_size=count, max_size=count)


def draw_lengths_and_scales(draw, lengths):
    """Resize's `scales`, `sizes` and policy, and each axis's exact scale and new length."""
    if draw(st.booleans()):
        scales = [Fraction(eighths, 8) for eighths in draw(several(st.integers(2, 24), len(lengths)))]
        return floats(*scales), None, None, [(math.floor(n * s), s) for n, s in zip(lengths, scales, strict=True)]
    sizes = draw(several(st.integers(1, 11), len(lengths)))
    policy = draw(st.sampled_from(["stretch", "stretch", "not_larger", "not_smaller"]))
    scales = [Fraction(size, n) for size, n in zip(sizes, lengths, strict=True)]
    if policy != "stretch":
        scales = [{"not_larger": min, "not_smaller": max}[policy](scales)] * len(scales)
    return None, ints(*sizes), policy, [(int(n * s + oracle.HALF), s) for n, s in zip(lengths, scales, strict=True)]


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@examples(150)
def test_resize(xp, mode, data):
    draw = data.draw
    dtype = draw(st.sampled_from([*FLOATS, np.uint8, np.int8, np.int32]))
    x = noise(draw(st.lists(st.integers(1, 10), min_size=1, max_size=5)), dtype)
    axes = draw(st.lists(st.integers(-x.ndim, x.ndim - 1), min_size=1, unique_by=lambda axis: axis % x.ndim))
    scales, sizes, policy, extents = draw_lengths_and_scales(draw, [x.shape[axis] for axis in axes])
    hypothesis.assume(math.prod(length for length, _ in extents) < 20_000)
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": draw(st.sampled_from(get_args(CoordinateMode))),
        "nearest_mode": draw(st.sampled_from(get_args(NearestMode))),
        "cubic_coeff_a": draw(st.sampled_from([-0.75, -0.5])),
        "antialias": draw(flags),
        "exclude_outside": draw(flags),
        "extrapolation_value": draw(st.sampled_from([0.0, 7.0, -300.0])),
    }
    # That mode left the specification before the policies came; together they can sample no pixel at all.
    hypothesis.assume(
        policy in (None, "stretch") or attributes["coordinate_transformation_mode"] != "tf_half_pixel_for_nn"
    )
    roi = [Fraction(n, 8) for n in draw(several(st.integers(-2, 10), 2 * len(axes)))]
    crops = attributes["coordinate_transformation_mode"] == "tf_crop_and_resize"
    targets = {axis: (*extents[i], *(roi[i :: len(axes)] if crops else (0, 1))) for i, axis in enumerate(axes)}

    y = run_node(xp, "Resize", x, floats(*roi), scales, sizes, axes=axes, keep_aspect_ratio_policy=policy, **attributes)

    assert_rounds_to(y, oracle.resize(x, targets, **attributes), dtype)


@examples(100)
def test_transpose(xp, data):
    shape = data.draw(st.lists(st.sampled_from([1, 1, 2, 3, 8, 9, 17, 0]), max_size=7))
    hypothesis.assume(math.prod(shape) < 50_000)
    dtype = data.draw(st.sampled_from([np.uint8, np.float16, np.float32, np.int64, np.complex128]))
    x = noise(math.prod(shape) * np.dtype(dtype).itemsize, np.uint8).view(dtype).reshape(shape)
    perm = data.draw(st.permutations(range(len(shape))))

    y = run_node(xp, "Transpose", x, perm=perm or None)

    assert (y.shape, y.tobytes()) == (x.transpose(perm).shape, x.transpose(perm).tobytes())


def draw_geometry(draw):
    """Spatial lengths that the window fits, and its attributes."""
    rank = draw(st.integers(1, 3))
    geometry = {name: draw(several(st.integers(1, 3), rank)) for name in ("kernel_shape", "strides", "dilations")}
    spans = [(k - 1) * d + 1 for k, d in zip(geometry["kernel_shape"], geometry["dilations"], strict=True)]
    geometry["auto_pad"] = draw(st.sampled_from([None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER"]))
    pads = [0] * 2 * rank
    if geometry["auto_pad"] is None:
        pads = geometry["pads"] = [draw(st.integers(0, span - 1)) for span in spans * 2]
    return [max(span - sum(pads[i::rank]), 1) + draw(st.integers(0, 4)) for i, span in enumerate(spans)], geometry


@examples(120)
def test_max_pool(xp, data):
    lengths, geometry = draw_geometry(data.draw)
    x = noise((2, 2, *lengths), data.draw(st.sampled_from([*FLOATS, np.int8, np.uint8])))
    attributes = {**geometry, "ceil_mode": data.draw(flags), "storage_order": data.draw(flags)}
    expected, expected_indices = oracle.max_pool(x, **attributes)

    y, indices = run_node(xp, "MaxPool", x, outputs=2, **attributes)

    assert_same(y, expected)
    assert_same(indices, expected_indices)


@examples(120)
def test_average_pool(xp, data):
    lengths, geometry = draw_geometry(data.draw)
    x = noise((2, 2, *lengths), data.draw(st.sampled_from(FLOATS)))
    attributes = {**geometry, "ceil_mode": data.draw(flags), "count_include_pad": data.draw(flags)}

    assert_rounds_to(run_node(xp, "AveragePool", x, **attributes), oracle.average_pool(x, **attributes), x.dtype)


@examples(100)
def test_conv(xp, data):
    lengths, geometry = draw_geometry(data.draw)
    batch, group, depth, maps = data.draw(several(st.integers(1, 3), 4))
    x = noise((batch, group * depth, *lengths), data.draw(st.sampled_from(FLOATS)))
    weights = noise((group * maps, depth, *geometry["kernel_shape"]), x.dtype, seed=1)

    with mock.patch.object(conv, "STRIP_ELEMENTS", data.draw(st.sampled_from([conv.STRIP_ELEMENTS, 200]))):
        y = run_node(xp, "Conv", x, weights, group=group, **geometry)

    assert_rounds_to(y, oracle.conv(x, weights, group, **geometry), x.dtype)


@examples(100)
def test_conv_transpose(xp, data):
    lengths, geometry = draw_geometry(data.draw)
    batch, group, depth, maps = data.draw(several(st.integers(1, 2), 4))
    x = noise((batch, group * depth, *(min(n, 4) for n in lengths)), data.draw(st.sampled_from(FLOATS)))
    weights = noise((group * depth, maps, *geometry["kernel_shape"]), x.dtype, seed=1)
    geometry["output_padding"] = [data.draw(st.integers(0, stride - 1)) for stride in geometry["strides"]]
    if "pads" in geometry:
        geometry["pads"] = [pad // 2 for pad in geometry["pads"]]
    geometry["output_shape"] = data.draw(st.none() | several(st.integers(1, 12), len(lengths)))

    y = run_node(xp, "ConvTranspose", x, weights, group=group, **geometry)

    assert_rounds_to(y, oracle.conv_transpose(x, weights, group, **geometry), x.dtype)


@examples(100)
def test_slice_clamps_as_specified(xp, data):
    length = data.draw(st.integers(1, 5))
    start, end = data.draw(several(st.integers(-7, 7) | st.sampled_from([-(2**63), 2**63 - 1]), 2))
    step = data.draw(st.sampled_from([1, 2, -1, -3, 2**63 - 1, -(2**63)]))
    first, last = (bound + length if bound < 0 else bound for bound in (start, end))
    low, high = (0, length) if step > 0 else (-1, length - 1)
    expected = range(min(max(first, 0), high), min(max(last, low), high), step)

    y = run_node(xp, "Slice", ints(*range(length)), ints(start), ints(end), ints(0), ints(step))

    assert y.tolist() == list(expected)


@examples(100)
def test_integer_division_is_exact(xp, data):
    whole = st.integers(-(2**63) + 1, 2**63 - 1)
    a, b = data.draw(whole), data.draw(whole.filter(bool))
    truncated = math.trunc(Fraction(a, b))

    assert run_node(xp, "Div", ints(a), ints(b)).item() == truncated
    assert run_node(xp, "Mod", ints(a), ints(b)).item() == a % b
    assert run_node(xp, "Mod", ints(a), ints(b), fmod=1).item() == a - truncated * b
