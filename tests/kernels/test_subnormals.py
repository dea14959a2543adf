"""Under CuPy a GPU computes with a subnormal float32 as zero, and moves it unchanged. So does the emulation."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from onnx import TensorProto

from .nodes import assert_same, floats, ints, run_node

NORMAL = float(np.finfo(np.float32).smallest_normal)
TINY = NORMAL / 4
ROW = floats(TINY, -TINY, NORMAL, -NORMAL)
FLUSHED = floats(0, 0, NORMAL, -NORMAL)
IMAGE = ROW[None, None]


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "expected"),
    [
        ("Mul", [ROW, floats(4)], {}, 4 * FLUSHED),
        ("Mul", [ROW, floats(0.5)], {}, floats(0, 0, 0, 0)),
        ("Mul", [ROW.astype(bfloat16), floats(4).astype(bfloat16)], {}, (4 * FLUSHED).astype(bfloat16)),
        ("Reciprocal", [ROW[:2]], {}, floats(np.inf, -np.inf)),
        ("Greater", [ROW, floats(0)], {}, FLUSHED > 0),
        ("Clip", [ROW.astype(bfloat16)], {}, FLUSHED.astype(bfloat16)),
        ("Cast", [ROW], {"to": TensorProto.BOOL}, FLUSHED != 0),
        ("Cast", [ROW], {"to": TensorProto.DOUBLE}, FLUSHED.astype(np.float64)),
        ("Cast", [ROW.astype(np.float64)], {"to": TensorProto.FLOAT}, FLUSHED),
        ("ReduceSum", [np.full(8, TINY, np.float32)], {}, floats(0)),
        ("AveragePool", [np.full((1, 1, 2), 3 * TINY, np.float32)], {"kernel_shape": [2]}, floats([[0]])),
        ("Resize", [floats(0, NORMAL), None, floats(2)], {"mode": "linear"}, floats(0, 0, 0, 0)),
    ],
)
def test_arithmetic_flushes(xp, op_type, inputs, attributes, expected):
    assert_same(run_node(xp, op_type, *inputs, **attributes), expected)


@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("Transpose", [ROW], {}),
        ("Gather", [ROW, ints(0, 1, 2, 3)], {}),
        ("Concat", [ROW[:1], ROW[1:]], {"axis": 0}),
        ("Where", [ROW > 0, abs(ROW), -abs(ROW)], {}),
        ("Resize", [ROW.repeat(2), None, None, ints(4)], {}),
        ("MaxPool", [IMAGE], {"kernel_shape": [1]}),
    ],
)
def test_moves_do_not(xp, op_type, inputs, attributes, dtype):
    typed = [x.astype(dtype) if x is not None and x.dtype == np.float32 else x for x in inputs]
    assert run_node(xp, op_type, *typed, **attributes).tobytes() == ROW.astype(dtype).tobytes()


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_the_subnormals_of_other_types_are_kept(xp, dtype):
    x = np.full((1, 1, 2), np.finfo(dtype).smallest_normal / 4, dtype)
    assert_same(run_node(xp, "Add", x, x), x + x)
    assert_same(run_node(xp, "AveragePool", x, kernel_shape=[2]), x[..., :1])


def test_subnormal_squares_still_add_up(xp):
    assert_same(run_node(xp, "ReduceSumSquare", np.full(8, TINY**0.5, np.float32)), floats(8 * TINY))


def test_the_host_keeps_its_subnormals(emulated):
    assert run_node(emulated, "Erf", ROW[:1]).tobytes() == bytes(4)
    assert (ROW[:1] * 2).tobytes() != bytes(4)
