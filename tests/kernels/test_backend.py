"""The public surface: `prepare`, `run` and `describe`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from onnx_debugger.kernels import describe, prepare
from onnx_debugger.kernels.operators import TABLE

from .nodes import assert_same, floats, node_model

ROW = floats(1, 2)
HEADER = '<ir_version: 10, opset_import: ["" : 20, "local" : 1]>'


def parse(text):
    return onnx.parser.parse_model(HEADER + text)


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (node_model("Det", [ROW]), "Det"),
        (node_model("Relu", [ROW], domain="com.example"), "Relu.*com.example"),
        (node_model("Add", [ROW, ROW], opset=6, broadcast=1), "Add.*broadcast"),
        (node_model("Resize", [ROW, None, ROW], mode="lanczos"), "Resize.*lanczos"),
        (node_model("MaxPool", [ROW], kernel_shape=[1], auto_pad="SAME"), "MaxPool.*SAME"),
        (node_model("Cast", [ROW], to=onnx.TensorProto.STRING), "Cast.*string"),
        (node_model("Identity", [ROW.astype(ml_dtypes.float8_e5m2)]), "float8_e5m2"),
        (node_model("PRelu", [ROW, ROW], opset=6), "PRelu.*opset 6"),
        (node_model("Relu", [ROW], opset=1000), "Relu.*opset 1000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_prepare_names_what_it_does_not_support(model, named):
    with pytest.raises(NotImplementedError, match=named):
        prepare(model, device="emulated")


def test_an_output_that_is_not_computed_is_refused():
    inputs = [ROW[None], ROW, ROW, ROW, ROW]
    with pytest.raises(NotImplementedError, match=r"BatchNormalization.*outputs"):
        prepare(node_model("BatchNormalization", inputs, opset=9, outputs=5), device="emulated").run(inputs)


def test_any_tensor_can_be_an_output_and_none_shares_memory():
    model = parse("""
        g (float[2] w, float[2] x) => (float[2] y, float[2] t, float[2] x, float[2] w) <float[2] w = {10, 20}> {
            t = Add(x, w)
            unused = Neg(t)
            y = local.Square(t)
        }
        <domain: "local", opset_import: ["" : 20]> Square (a) => (b) { b = Mul(a, a) }""")
    prepared = prepare(model, device="emulated")
    x = ROW.copy()
    x.flags.writeable = False
    for _ in range(2):
        outputs = prepared.run([x])
        assert_same(np.stack(outputs), floats([121, 484], [11, 22], [1, 2], [10, 20]))
        for output in outputs:
            output.fill(0)


def test_external_weights_come_from_base_dir(tmp_path):
    model = parse("g (float[2] x) => (float[2] y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(ROW, "w"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    model = onnx.load(tmp_path / "model.onnx", load_external_data=False)

    assert_same(prepare(model, "emulated", base_dir=tmp_path).run([ROW])[0], 2 * ROW)
    assert not model.graph.initializer[0].raw_data


def test_inputs_of_the_wrong_type_or_number_are_refused():
    prepared = prepare(node_model("Neg", [ROW]), device="emulated")
    with pytest.raises(TypeError, match="must be float32"):
        prepared.run([ROW.astype(np.float64)])
    with pytest.raises(ValueError, match="takes 1 inputs"):
        prepared.run([ROW, ROW])


def test_emulation_says_that_it_is_emulation():
    assert describe("emulated").startswith("emulated on the CPU with ")


def test_an_unknown_device_is_refused():
    with pytest.raises(RuntimeError, match="no device 'cpu'"):
        describe("cpu")


def test_with_no_gpu_the_default_device_points_to_emulation():
    # A process of its own, since CUDA reads the variable once.
    code = "import kernels, onnx; kernels.prepare(onnx.ModelProto())"
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "-1", "PYTHONPATH": str(Path(__file__).parents[2])}
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert re.match(r"RuntimeError: .*cupy:device=emulated", result.stderr.splitlines()[-1])


@pytest.mark.nvidia
def test_a_gpu_is_described_by_name(gpu):
    assert re.fullmatch(r".+ \(GPU 0\) with CuPy \d\S+", describe(0))


def test_the_manual_lists_exactly_the_operators_in_the_table():
    manual = (Path(__file__).parents[2] / "docs" / "kernels.md").read_text(encoding="utf-8")
    section = manual.split("## Operators")[1].split("\n#")[0]
    rows = re.findall(r"^\| `\w+\.py` \| (.+) \|$", section, re.MULTILINE)
    assert sorted(", ".join(rows).split(", ")) == sorted(TABLE)
