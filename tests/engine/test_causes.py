"""Each cause is stated when it is planted, and none when nothing confirms one."""

import numpy as np
import pytest
from support import build, chain, named

from onnx_debugger import open_run

PLANTED = {
    "constant": ("Sin(x)", "steps:s = Shape(right) wrong = ConstantOfShape<value = float[1] {0.5}>(s)", "constant 0.5"),
    "attribute": ("Softmax<axis = 3>(x)", "attribute:axis=1", "behaves as axis=1, but the node says 3"),
    "word": ('DepthToSpace<blocksize = 2, mode = "CRD">(x)', "attribute:mode=DCR", "behaves as mode=DCR"),
    "permuted": ("Sin(x)", "steps:wrong = Transpose<perm = [0, 1, 3, 2]>(right)", "axes permuted as [0, 1, 3, 2]"),
    "scaled": ("Sin(x)", "scale:1.5", "times 1.5"),
    "scaled_copy": ("Transpose(x)", "scale:1.1", "times 1.1"),
    "border": ("Sin(x)", "steps:wrong = Mul(right, border)", "only a border 1 element wide"),
    "channel": ("Sin(x)", "steps:wrong = Mul(right, channel)", "only channel 5"),
    "tail": ("Sin(x)", "steps:wrong = Mul(right, tail)", "only the tail is wrong: the last 7"),
    "tie": ("ArgMax<axis = 1>(whole)", "attribute:select_last_index=1", "breaks a tie the other way"),
    "wrapped": ("Mul(ints, ints)", "steps:low = Cast<to = 6>(right) wrong = Cast<to = 7>(low)", "wrapped around"),
    "frozen": ("Sin(x)", "steps:i = Constant<value = int64[1] {0}>() wrong = Gather(right, i)", "frozen at 1"),
    "unexplained": ("Sin(x)", "steps:wrong = Tanh(right)", "elements differ beyond rounding"),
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


def test_each_planted_cause_is_stated(with_faults, masks):
    nodes = " ".join(f"[{name}] {name}_out = {node}" for name, (node, _, _) in PLANTED.items())
    model = f"""
        m (float[n,8,8,8] x, float[4,6,5] whole, int64[4,4] ints) => (float[n,8,8,8] y) {{ y = Neg(x) {nodes} }}
    """
    rng = np.random.default_rng(0)
    inputs = {"whole": rng.integers(0, 3, (4, 6, 5)).astype(np.float32), "ints": rng.integers(10**5, 10**6, (4, 4))}
    faults = {name: fault.replace("steps:", "steps:" + masks.get(name, "")) for name, (_, fault, _) in PLANTED.items()}
    findings = with_faults(faults, model, inputs=inputs).findings
    causes = {finding.nodes[0]: finding.cause for finding in findings}

    assert causes.keys() == PLANTED.keys()
    assert {name: cause for name, cause in causes.items() if PLANTED[name][2] not in cause} == {}
    # Stored runs hold these labels, and `bundle` finds an experiment by them.
    assert ", ".join(dict.fromkeys(finding.pattern for finding in findings if finding.pattern)) == (
        "constant output, another attribute, permuted axes, scaled output, one region, broken tie, wrapped integer, "
        "frozen dimension"
    )


def test_tf32_is_one_finding_that_names_its_setting(with_faults):
    result = with_faults({"*Conv": "tf32", "*MatMul": "tf32"}, tf32=True)
    (finding,) = result.findings
    assert (finding.kind, finding.nodes, result.first_divergence) == ("precision", (), "conv1")
    assert "NVIDIA_TF32_OVERRIDE=0" in finding.cause


def test_tf32_does_not_bury_a_real_fault(with_faults):
    result = with_faults({"*Conv": "tf32", "*MatMul": "tf32", "conv2": "scale"}, tf32=True)
    assert [(each.kind, each.nodes) for each in result.findings] == [("values", ("conv2",)), ("precision", ())]
    assert [node.name for node in result.nodes if node.status == "culprit"] == ["conv2"]


@pytest.mark.parametrize(("fault", "kind"), [("raise", "error"), ("hang", "hang")])
def test_a_failure_that_needs_the_setting_is_blamed_on_it(with_faults, fault, kind):
    result = with_faults({"n1": f"tf32?{fault}", "n3": "scale"}, chain(4), tf32=True, timeout=1.5)
    assert [(each.kind, each.nodes) for each in result.findings] == [("values", ("n3",)), (kind, ())]
    assert "NVIDIA_TF32_OVERRIDE=0" in result.findings[1].cause


def test_a_node_that_fails_only_at_full_precision_is_named(with_faults):
    assert named(with_faults({"n1": "no_tf32?raise"}, chain(4), tf32=True)) == [("n1",)]


def test_tf32_is_found_in_a_model_that_draws_random_numbers(with_faults):
    graph = "g (float[8,16] x) => (float[8,16] y) { r = RandomNormalLike(x) [mix] m = MatMul(r, w) y = Add(m, x) }"
    result = with_faults({"mix": "tf32"}, build(graph, w=(16, 16)), tf32=True)
    assert ([each.kind for each in result.findings], result.first_divergence) == (["precision"], "mix")


@pytest.mark.parametrize(("fault", "kind"), [("raise", "error"), ("abort", "crash"), ("hang", "hang")])
def test_a_failure_at_any_precision_is_not_blamed_on_the_setting(with_faults, fault, kind):
    result = with_faults({"n0": fault}, chain(1), tf32=True, timeout=1.5)
    assert [(each.kind, each.nodes) for each in result.findings] == [(kind, ("n0",))]


def test_a_backend_that_computes_in_float16_is_one_precision_finding(with_faults):
    (finding,) = with_faults({"*Conv": "half", "*MatMul": "half"}).findings
    assert (finding.kind, finding.nodes[0], len(finding.nodes)) == ("precision", "conv1", 5)
    assert "float16" in finding.cause


def test_an_overflow_inside_the_backend_is_named(with_faults):
    model = "m (float[4,8] x) => (float[4,8] y) { [square] s = Mul(x, x) [root] y = Sqrt(s) }"
    inputs = {"x": np.linspace(1, 400, 32, dtype=np.float32).reshape(4, 8)}
    (finding,) = with_faults({"square": "half"}, model, inputs=inputs).findings
    assert (finding.kind, finding.nodes) == ("precision", ("square",))
    assert "overflows float16" in finding.cause


def test_the_first_float16_node_that_overflows_is_named(compare):
    # ONNX Runtime's CPU provider keeps float32 between these nodes, so only the other side overflows.
    model = """
        m (float16[4,8] x) => (float16[4,8] y) { [abs] a = Abs(x) [grow] e = Exp(a) [root] r = Sqrt(e) y = Log(r) }
    """
    inputs = {"x": np.linspace(1, 15, 32, dtype=np.float16).reshape(4, 8)}
    (finding,) = compare(model, "reference", inputs=inputs).findings
    assert (finding.kind, finding.nodes) == ("precision", ("grow",))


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
