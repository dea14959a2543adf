"""Each cause is stated when it is planted, and none when nothing confirms one."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support import CASES, build, chain, named, require, save

from onnx_debugger import open_run
from onnx_debugger.method.stages.diagnose import MOST_EXPLAINED
from onnx_debugger.runtimes.registry import parse_spec

CLIP = "top = Constant<value = int64 {2147483647}>() wrong = Min(right, top)"
NO_NAN = "nan = IsNaN(right) zero = Constant<value = float {0}>() wrong = Where(nan, zero, right)"
HALF = "s = Shape(right) wrong = ConstantOfShape<value = float[1] {0.5}>(s)"
FIRST = "i = Constant<value = int64[1] {0}>() wrong = Gather(right, i)"
# For each node: its call, its fault, and the pattern with some of its parameters. Stored runs hold these patterns.
OF_VALUES = {
    "constant": ("Sin(x)", f"steps:{HALF}", "constant output", {"value": 0.5}),
    "attribute": ("Softmax<axis = 3>(x)", "attribute:axis=1", "another attribute", {"stated": 3, "acts_as": 1}),
    "word": (
        'DepthToSpace<blocksize = 2, mode = "CRD">(x)',
        "attribute:mode=DCR",
        "another attribute",
        {"acts_as": "DCR"},
    ),
    "scaled": ("Sin(x)", "scale:1.5", "scaled output", {"factor": pytest.approx(1.5)}),
    "scaled_copy": ("Transpose(x)", "scale:1.1", "scaled output", {"factor": pytest.approx(1.1)}),
    "tie": ("ArgMax<axis = 1>(whole)", "attribute:select_last_index=1", "broken tie", {}),
    "wrapped": (
        "Mul(ints, ints)",
        "steps:low = Cast<to = 6>(right) wrong = Cast<to = 7>(low)",
        "wrapped integer",
        {"dtype": "int32", "how": "wraps"},
    ),
    "saturated": ("Mul(ints, few)", f"steps:{CLIP}", "wrapped integer", {"dtype": "int32", "how": "saturates"}),
    "nan": ("Acos(x)", f"steps:{NO_NAN}", "lost nan", {"replacement": 0}),
    "unexplained": ("Sin(x)", "steps:wrong = Tanh(right)", "", {}),
}
OF_PLACES = {
    "permuted": (
        "Sin(x)",
        "steps:wrong = Transpose<perm = [0, 1, 3, 2]>(right)",
        "permuted axes",
        {"order": [0, 1, 3, 2]},
    ),
    "border": ("Sin(x)", "steps:wrong = Mul(right, border)", "one region", {"part": "border", "length": 1}),
    "channel": ("Sin(x)", "steps:wrong = Mul(right, channel)", "one region", {"part": "channel", "index": [5]}),
    "tail": ("Sin(x)", "steps:wrong = Mul(right, tail)", "one region", {"part": "tail", "length": 7}),
    "frozen": ("Sin(x)", f"steps:{FIRST}", "frozen dimension", {"axis": 0, "size": 1}),
}
WORDS = {
    "constant": "constant 0.5",
    "attribute": "behaves as axis=1, but the node says 3",
    "word": "behaves as mode=DCR",
    "scaled": "times 1.5",
    "scaled_copy": "times 1.1",
    "tie": "breaks a tie the other way",
    "wrapped": "wrapped around",
    "saturated": "saturated at the limits of int32",
    "nan": "gives 0 where the other side gives NaN",
    "unexplained": "elements differ beyond rounding",
    "permuted": "axes permuted as [0, 1, 3, 2]",
    "border": "only a border 1 element wide",
    "channel": "only channel 5",
    "tail": "only the tail is wrong: the last 7",
    "frozen": "frozen at 1",
}


def constant(name, mask):
    values = ", ".join(map(str, mask.ravel().astype(int)))
    return f"{name} = Constant<value = float[{','.join(map(str, mask.shape))}] {{{values}}}>() "


@pytest.fixture(scope="module")
def masks():
    shape = (2, 8, 8, 8)
    return {
        "border": constant("border", np.pad(np.ones((6, 6)), 1)),
        "channel": constant("channel", (np.arange(8) != 5).reshape(8, 1, 1)),
        "tail": constant("tail", (np.arange(np.prod(shape)) < np.prod(shape) - 7).reshape(shape)),
    }


@pytest.mark.parametrize("planted", [OF_VALUES, OF_PLACES])
def test_each_planted_cause_is_confirmed_and_worded(with_faults, masks, planted):
    assert len(planted) <= MOST_EXPLAINED  # A later finding would get no experiment.
    nodes = " ".join(f"[{name}] {name}_out = {call}" for name, (call, *_) in planted.items())
    model = f"""
        m (float[n,8,8,8] x, float[4,6,5] whole, int64[4,4] ints, int64[4,4] few) => (float[n,8,8,8] y)
        {{ y = Neg(x) {nodes} }}
    """
    rng = np.random.default_rng(0)
    inputs = {"whole": rng.integers(0, 3, (4, 6, 5)).astype(np.float32), "ints": rng.integers(10**5, 10**6, (4, 4))}
    inputs["few"] = rng.integers(1, 10**4, (4, 4))
    inputs["x"] = np.random.default_rng(0).standard_normal((2, 8, 8, 8)).astype(np.float32)
    faults = {name: fault.replace("steps:", "steps:" + masks.get(name, "")) for name, (_, fault, *_) in planted.items()}
    findings = {finding.nodes[0]: finding for finding in with_faults(faults, model, inputs=inputs).findings}

    assert findings.keys() == planted.keys()
    for name, (_, _, pattern, parameters) in planted.items():
        finding = findings[name]
        assert (finding.pattern, finding.diagnosis.id if finding.diagnosis else "") == (pattern, pattern), name
        assert {key: finding.diagnosis.parameters[key] for key in parameters} == parameters, name
        assert WORDS[name] in finding.cause


class TestExpected:
    MODEL = "m (float[4,8] x) => (float[4,8] y) { [a] s = Sin(x) [b] t = Softplus(s) [c] y = Neg(t) }"
    X = np.linspace(-2, 2, 32, dtype=np.float32).reshape(4, 8)
    TRUE = -np.log1p(np.exp(np.sin(X.astype(np.float64))))

    def test_right_values_agree(self, compare):
        assert compare(self.MODEL, inputs={"x": self.X}, expected={"y": self.TRUE}).verdict == "agree"

    def test_it_names_the_wrong_side_where_no_arbiter_can(self, with_faults):
        sides = [
            with_faults({"b": "scale:1.01"}, self.MODEL, inputs={"x": self.X}, expected=expected).findings[0].wrong_side
            for expected in (None, {"y": self.TRUE}, {"y": self.TRUE * np.float32(1.01)})
        ]
        assert sides == ["unknown", "candidate", "baseline"]

    def test_two_sides_that_agree_on_a_wrong_value_are_both_wrong(self, compare):
        expected = {"s": np.sin(self.X), "t": -2 * self.TRUE, "y": 2 * self.TRUE}
        result = compare(self.MODEL, inputs={"x": self.X}, expected=expected)
        assert [(each.nodes, each.wrong_side) for each in result.findings] == [(("b",), "both")]
        np.testing.assert_array_equal(open_run(result.run).tensor("t", "expected", 0), expected["t"])

    def test_the_arbiter_pins_a_common_fault_from_the_output_alone(self, with_faults):
        spec = "python:module=planted"
        result = with_faults(
            {"a": "scale:1.1"}, self.MODEL, baseline=spec, inputs={"x": self.X}, expected={"y": self.TRUE}
        )
        assert [(each.nodes, each.wrong_side) for each in result.findings] == [(("a",), "both")]


def test_the_workaround_runs_and_cures_the_fault(compare, tmp_path, monkeypatch):
    import onnxruntime

    model = build("m (double[4] x) => (double[4] y) <double low = {0.5}> { [a] r = Relu(x) [b] y = Clip(r, low) }")
    result = compare(model)
    assert (named(result), result.findings[0].optimizers) == ([("a", "b")], ("FuseReluClip",))

    monkeypatch.chdir(tmp_path)
    scope = {"onnxruntime": onnxruntime}
    exec(result.findings[0].workaround, scope)
    assert scope["session"].run(None, {"x": np.arange(4.0)})[0].tolist() == [0.5, 1, 2, 3]


def test_the_workaround_keeps_the_options_of_its_spec():
    import onnxruntime

    sessions = []
    runtime = SimpleNamespace(**vars(onnxruntime) | {"InferenceSession": lambda *a, **k: sessions.append((a, k))})
    exec(parse_spec("ort-cuda:opt=basic,use_tf32=0").workaround(["ConvBNFusion"]), {"onnxruntime": runtime})

    (((_, options), keywords),) = sessions
    assert options.graph_optimization_level == onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    assert keywords == {
        "providers": [("CUDAExecutionProvider", {"use_tf32": "0"})],
        "disabled_optimizers": ["ConvBNFusion"],
    }


def test_the_workaround_for_webgpu_runs_on_webgpu(tmp_path):
    require("ort-webgpu")
    save(tmp_path, chain(1))
    lines = [
        "import onnxruntime",
        parse_spec("ort-webgpu").workaround(["GeluFusion"]),
        "print(session.get_providers())",
    ]
    done = subprocess.run([sys.executable, "-c", "\n".join(lines)], cwd=tmp_path, capture_output=True, text=True)
    assert "WebGpuExecutionProvider" in done.stdout, done.stderr


def test_an_input_that_a_side_ignores_is_named(compare):
    require("openvino")
    (finding,) = compare(CASES.parent / "verdicts/generated-lstm-lengths/model.onnx", "openvino").findings
    assert (finding.pattern, finding.diagnosis.parameters["input"]) == ("ignored input", "sequence_lens")
