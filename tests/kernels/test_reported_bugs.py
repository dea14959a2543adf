"""The models and shapes on which other runtimes have failed."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnx_debugger.kernels.prepared_model import PreparedModel

from . import oracle
from .nodes import assert_rounds_to, assert_same, floats, ints, noise, run_node

# Each has an operator, an attribute or a type that the kernels decline.
WITHOUT_KERNELS = {
    *("opt-batchnorm-shared-stats", "ort-attention-causal-decode", "ort-attention-causal-in-if", "ort-gqa-window"),
    *("ort-forest-binary-zipmap", "ort-nbits-lut-bias", "ort-scatternd-race", "ort-skipnorm-half-prepack"),
    *("ort-split-strings", "ort-tree-shared-leaf-first", "ov-nms-iou-boundary"),
}
CASES = [
    path
    for path in sorted((Path(__file__).parents[1] / "cases").glob("*/model.onnx"))
    if path.parent.name not in WITHOUT_KERNELS
]


def test_the_cases_are_there():
    assert len(CASES) >= 28


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.parent.name)
def test_every_node_of_a_case_gives_its_expected_value(xp, path):
    model = onnx.load(path)
    known = {**np.load(path.with_name("inputs.npz")), **np.load(path.with_name("expected.npz"))}
    known |= {weight.name: onnx.numpy_helper.to_array(weight) for weight in model.graph.initializer}

    for node in model.graph.node:
        attributes = {entry.name: onnx.helper.get_attribute_value(entry) for entry in node.attribute}
        inputs = [known[name] if name else None for name in node.input]
        y = run_node(xp, node.op_type, *inputs, opset=model.opset_import[0].version, **attributes)
        expected = known.setdefault(node.output[0], y)  # a division by zero has no expected value
        np.testing.assert_allclose(y, expected, rtol=2e-6, atol=2e-6, strict=True, err_msg=node.name)


def test_resize_of_one_element_after_its_producers(xp):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 14]>
        constant_resize (float[1,1,1,1,2] x) => (float[1,1,511,1,3] y)
        <float[2,1] w = {2, 3}, float b = {0.25}, int64[5] sizes = {1,1,511,1,3}> {
            product = MatMul(x, w)
            sum = Add(product, b)
            y = Resize<mode = "linear">(sum, "", "", sizes)
        }""")
    (y,) = PreparedModel(model, xp).run([floats(1, 2).reshape(1, 1, 1, 1, 2)])
    assert_rounds_to(y, np.full((1, 1, 511, 1, 3), 8.25), np.float32)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_bilinear_224_to_448_with_align_corners(xp, dtype):
    x = noise((2, 3, 224, 224), dtype)
    attributes = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    y = run_node(xp, "Resize", x, floats(), floats(), ints(2, 3, 448, 448), opset=11, **attributes)
    assert_rounds_to(y, oracle.resize(x, dict.fromkeys((2, 3), (448, Fraction(2), 0, 1)), **attributes), dtype)


def test_trilinear_times_four(xp):
    # The report has 8 channels; 2 keep the test short.
    x = noise((1, 2, 20, 128, 128))
    y = run_node(xp, "Resize", x, floats(), floats(1, 1, 4, 4, 4), opset=11, mode="linear")
    targets = {axis: (4 * x.shape[axis], Fraction(4), 0, 1) for axis in (2, 3, 4)}
    assert y.shape == (1, 2, 80, 512, 512)
    assert np.abs(y[:, 1:] - oracle.resize(x[:, 1:], targets, mode="linear")).max() < 2e-6


@pytest.mark.parametrize("long_axis", range(5))
@pytest.mark.parametrize("perm", [(0, 3, 4, 1, 2), (4, 3, 2, 1, 0), (1, 0, 2, 4, 3)])
def test_5d_transpose_with_an_axis_too_long_for_a_grid_dimension(xp, long_axis, perm):
    shape = [2, 1, 3, 2]
    shape.insert(long_axis, 70_001)
    x = noise(shape)
    assert_same(run_node(xp, "Transpose", x, perm=perm), x.transpose(perm))
