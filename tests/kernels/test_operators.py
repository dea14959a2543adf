"""What ONNX's node tests leave out: early opsets, empty tensors, long sums, and invalid arguments."""

import ml_dtypes
import numpy as np
import pytest

from .nodes import assert_rounds_to, assert_same, floats, ints, noise, run_node

IMAGE = floats(1, 2, 3, 4).reshape(1, 1, 2, 2)
ROW = floats(1, 2, 3, 4)
DOUBLED = IMAGE.repeat(2, 2).repeat(2, 3)


@pytest.mark.parametrize(
    ("op_type", "opset", "inputs", "attributes", "expected"),
    [
        ("Upsample", 1, [IMAGE], {"height_scale": 2.0, "width_scale": 2.0}, DOUBLED),
        ("Upsample", 7, [IMAGE], {"scales": [1.0, 1.0, 2.0, 2.0]}, DOUBLED),
        ("Upsample", 9, [floats(1, 2), floats(2)], {"mode": "linear"}, floats(1, 1.5, 2, 2)),
        ("Resize", 10, [ROW, floats(0.6)], {}, floats(1, 3)),
        ("Resize", 10, [floats(1, 2), floats(2.5)], {}, floats(1, 1, 1, 2, 2)),
        ("Clip", 6, [ROW], {"min": 2.0, "max": 3.0}, floats(2, 2, 3, 3)),
        ("Pad", 2, [ROW], {"pads": [1, -2], "value": 9.0}, floats(9, 1, 2)),
        ("Slice", 1, [ROW], {"starts": [1], "ends": [-1]}, floats(2, 3)),
        ("Unsqueeze", 11, [ROW], {"axes": [-1, 0]}, ROW.reshape(1, 4, 1)),
        ("ReduceSum", 11, [IMAGE], {"axes": [0, 1, -1], "keepdims": 0}, floats(3, 7)),
        ("Softmax", 11, [np.zeros((1, 2, 2), np.float32)], {}, np.full((1, 2, 2), 0.25, np.float32)),
        ("Softmax", 13, [np.zeros((1, 2, 2), np.float32)], {}, np.full((1, 2, 2), 0.5, np.float32)),
        ("Dropout", 7, [ROW], {"ratio": 0.5}, ROW),
        ("Dropout", 10, [ROW], {"ratio": 0.5}, ROW),
        ("Pad", 19, [ROW, ints(-1, 2)], {"mode": "reflect"}, floats(2, 3, 4, 3, 2)),
        ("Pow", 15, [ints(2, -1, 3), ints(-1, -3, 39)], {}, ints(0, -1, 3**39)),
        ("LeakyRelu", 16, [np.array([-1.0])], {}, floats(-0.01).astype(np.float64)),
        ("Relu", 14, [floats(np.nan, -1)], {}, floats(np.nan, 0)),
        (
            "MaxPool",
            22,
            [floats(1, np.nan, 3, 2)[None, None]],
            {"kernel_shape": [3]},
            floats(np.nan, np.nan)[None, None],
        ),
        ("ScatterND", 18, [ROW, ints(1, -3, 0)[:, None], floats(7, 8, 9)], {}, floats(9, 8, 3, 4)),
        ("Concat", 13, [floats(), IMAGE], {"axis": 1}, IMAGE),
        ("Constant", 13, [], {"value_ints": [1, 2]}, ints(1, 2)),
    ],
)
def test_known_value(xp, op_type, opset, inputs, attributes, expected):
    assert_same(run_node(xp, op_type, *inputs, opset=opset, **attributes), expected)


@pytest.mark.parametrize(
    ("length", "scale", "pixels"),
    [(9, 1 / 3, [0, 3, 6]), (6, 1.2, [0, 0, 1, 2, 3, 4, 5]), (10, 0.7, [0, 1, 2, 4, 5, 7])],
)
def test_the_rounding_of_a_scale_to_float32_does_not_pick_the_nearest_pixel(xp, length, scale, pixels):
    attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    assert run_node(xp, "Resize", ints(*range(length)), None, floats(scale), **attributes).tolist() == pixels


@pytest.mark.parametrize(
    ("op_type", "arguments", "attributes", "shape"),
    [
        ("Transpose", [], {}, (4, 4, 2, 0)),
        ("Resize", [None, floats(1, 1, 2, 2)], {"mode": "cubic"}, (0, 2, 8, 8)),
        ("Resize", [None, None, ints(0, 2, 3, 3)], {}, (0, 2, 3, 3)),
        ("MaxPool", [], {"kernel_shape": [2, 2]}, (0, 2, 3, 3)),
        ("AveragePool", [], {"kernel_shape": [2, 2]}, (0, 2, 3, 3)),
        ("Conv", [noise((3, 2, 2, 2))], {}, (0, 3, 3, 3)),
        ("ConvTranspose", [noise((2, 3, 2, 2))], {}, (0, 3, 5, 5)),
        ("Erf", [], {}, (0, 2, 4, 4)),
        ("Softmax", [], {"axis": 0}, (0, 2, 4, 4)),
        ("InstanceNormalization", [floats(1, 1), floats(0, 0)], {}, (0, 2, 4, 4)),
        ("GlobalMaxPool", [], {}, (0, 2, 1, 1)),
        ("Reshape", [ints(0, -1)], {}, (0, 32)),
    ],
)
def test_an_empty_batch(xp, op_type, arguments, attributes, shape):
    assert run_node(xp, op_type, noise((0, 2, 4, 4)), *arguments, **attributes).shape == shape


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "error"),
    [
        ("Gather", [ROW, ints(4)], {}, "out of range"),
        ("GatherElements", [IMAGE[0, 0], ints(0, 0, 0)[None]], {}, "do not fit"),
        ("GatherND", [ROW, ints(-5)], {}, "out of range"),
        ("Transpose", [IMAGE], {"perm": [0, 1, 2, 2]}, "not a permutation"),
        ("Resize", [ROW, None, floats(2), ints(8)], {}, "either scales or sizes"),
        ("Resize", [ROW, None, floats(-1)], {}, "positive"),
        ("Resize", [floats(), None, None, ints(2)], {}, "cannot be resized"),
        ("Conv", [IMAGE, noise((1, 2, 1, 1))], {}, "do not fit"),
        ("ConvTranspose", [IMAGE, noise((1, 1, 2, 2))], {"kernel_shape": [3, 3]}, "do not fit"),
        ("MaxPool", [IMAGE], {"kernel_shape": [2]}, "do not fit"),
        ("MaxPool", [IMAGE], {"kernel_shape": [2, 2], "strides": [0, 1]}, "positive"),
        ("Split", [ROW, ints(5)], {}, "add up"),
    ],
)
def test_invalid_arguments_raise_before_any_kernel_trusts_them(xp, op_type, inputs, attributes, error):
    with pytest.raises((ValueError, IndexError), match=error):
        run_node(xp, op_type, *inputs, **attributes)


def test_a_scalar_keeps_the_sign_of_zero(xp):
    assert run_node(xp, "Reciprocal", np.array(-0.0, np.float32)) == -np.inf


def test_a_long_sum_does_not_drift(xp):
    x = np.full((1_000_000, 2), 0.1, np.float32)
    assert_rounds_to(run_node(xp, "ReduceMean", x, ints(0)), x[:1].astype(float), np.float32)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_is_computed_in_float32_and_rounded_once(xp, dtype):
    x = noise((4, 300), dtype)
    assert_same(run_node(xp, "Softmax", x), run_node(xp, "Softmax", x.astype(np.float32)).astype(dtype))
