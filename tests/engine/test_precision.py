"""A lower precision is a cost, and no fault. It must not hide one either. TF32 is simulated here."""

import numpy as np
import pytest
from support import build, chain, named, require, statuses

NO_TF32 = {"settings": [{"name": "NVIDIA_TF32_OVERRIDE", "value": "0", "is_variable": True}]}
TF32 = {"*Conv": "tf32", "*MatMul": "tf32"}
HALF = {"*Conv": "half", "*MatMul": "half"}
# The second product's terms cancel, so it loses the most.
CANCELLING = """
    m (float[8,64] x) => (float[8,64] y) <float big = {300}>
    { [mild] a = MatMul(x, w) b = Add(a, big) [costly] c = MatMul(b, centred) y = Tanh(c) }
"""


def cancelling():
    weight = np.random.default_rng(1).standard_normal((64, 64), np.float32) / 8
    return build(CANCELLING, w=(64, 64), centred=weight - weight.mean(axis=0))


def kinds(result):
    return [(each.kind, each.nodes) for each in result.findings]


def test_tf32_agrees_with_a_note_that_has_the_setting_and_the_error(with_faults):
    result = with_faults(TF32, tf32=True)
    assert (result.verdict, result.unchecked, result.outputs["y"].kind) == ("agree", 0, "rounding")
    assert 1e-5 < result.outputs["y"].error < 0.01
    (note,) = result.notes
    assert "NVIDIA_TF32_OVERRIDE=0" in note
    assert "%" in note


@pytest.mark.parametrize(("tolerance", "verdict"), [(None, "diverges"), (0.5, "agree")])
def test_past_the_acceptable_error_it_is_one_finding_with_the_costliest_node_first(with_faults, tolerance, verdict):
    result = with_faults(TF32, cancelling(), tf32=True, tolerance=tolerance)
    assert (result.verdict, result.outputs["y"].error > 0.01) == (verdict, True)
    if verdict == "diverges":
        assert kinds(result) == [("precision", ("costly", "mild"))]
        assert (result.findings[0].remedies[0].parameters, result.findings[0].reaches_outputs) == (NO_TF32, True)


def test_tf32_does_not_bury_a_small_fault(with_faults):
    result = with_faults(TF32 | {"conv2": "scale"}, tf32=True)
    assert kinds(result) == [("values", ("conv2",))]
    assert "NVIDIA_TF32_OVERRIDE=0" in result.notes[0]


@pytest.mark.parametrize("node", ["conv2", "scores", "softmax", "mean"])
def test_a_fault_that_exists_only_under_tf32_is_named_at_its_node(with_faults, node):
    result = with_faults(TF32 | {node: "tf32?scale:1.05"}, tf32=True)
    assert kinds(result) == [("values", (node,))]
    (finding,) = result.findings
    assert (finding.cut_remedies[0].parameters, statuses(result)[node]) == (NO_TF32, "culprit")
    assert finding.remedies == (() if node == "softmax" else finding.cut_remedies)  # That one reaches no output.


@pytest.mark.parametrize(("fault", "kind"), [("raise", "error"), pytest.param("hang", "hang", marks=pytest.mark.slow)])
def test_a_failure_that_needs_the_setting_is_located_and_blamed_on_it(with_faults, fault, kind):
    result = with_faults({"n1": f"tf32?{fault}", "n3": "scale"}, chain(4), tf32=True, timeout=1.5)
    assert kinds(result) == [("values", ("n3",)), (kind, ("n1",))]
    assert (result.findings[1].cut_remedies[0].parameters, result.findings[1].remedies) == (NO_TF32, ())


def test_a_node_that_fails_only_at_full_precision_is_named(with_faults):
    assert named(with_faults({"n1": "no_tf32?raise"}, chain(4), tf32=True)) == [("n1",)]


def test_tf32_is_noted_in_a_model_that_draws_random_numbers(with_faults):
    graph = "g (float[8,16] x) => (float[8,16] y) { r = RandomNormalLike(x) [mix] m = MatMul(r, w) y = Add(m, x) }"
    result = with_faults({"mix": "tf32"}, build(graph, w=(16, 16)), tf32=True)
    assert (result.verdict, "NVIDIA_TF32_OVERRIDE=0" in result.notes[-1]) == ("agree", True)


@pytest.mark.parametrize(("fault", "kind"), [("raise", "error"), ("abort", "crash"), ("hang", "hang")])
def test_a_failure_at_any_precision_is_not_blamed_on_the_setting(with_faults, fault, kind):
    result = with_faults({"n0": fault}, chain(1), tf32=True, timeout=1.5)
    assert (kinds(result), result.findings[0].remedies) == ([(kind, ("n0",))], ())


def test_a_backend_that_chooses_float16_is_a_note_until_it_costs_too_much(with_faults):
    result = with_faults(HALF)
    assert (result.verdict, "culprit" in statuses(result).values()) == ("agree", False)
    assert "computes in float16" in result.notes[0]

    (finding,) = with_faults({"*Add": "half", "*MatMul": "half"}, cancelling()).findings
    assert (finding.kind, finding.pattern, finding.wrong_side) == ("precision", "lower precision", "candidate")
    assert ("mild" in finding.nodes, finding.diagnosis.parameters["narrow_type"]) == (True, "float16")


def test_a_wrong_kernel_is_not_excused_because_it_computes_in_float16(with_faults):
    wrong = "k = Constant<value = float {1.03}>() m = Mul(right, k) "
    wrong += "h = Cast<to = 10>(m) i = Identity(h) wrong = Cast<to = 1>(i)"
    assert kinds(with_faults(HALF | {"project": f"steps:{wrong}"})) == [("values", ("project",))]


@pytest.mark.parametrize("level", [0, 4])
def test_int8_arithmetic_beside_quantised_weights_is_a_cost(compare, level):
    require("openvino")
    rng = np.random.default_rng(0)
    node = f"com.microsoft.MatMulNBits<K = 256, N = 32, bits = 4, block_size = 32, accuracy_level = {level}>(x, w, s)"
    weights = {"w": rng.integers(0, 256, (32, 8, 16), np.uint8), "s": np.full((32, 8), 0.01, np.float32)}
    result = compare(build(f"m (float[4,256] x) => (float[4,32] y) {{ y = {node} }}", **weights), "openvino")
    assert result.verdict == "agree"
    # Whether a side takes int8 depends on the processor.
    assert bool(result.notes) == (level == 4 or result.outputs["y"].error > 1e-5)


def test_a_side_that_honours_accuracy_level_alone_is_a_cost(with_faults):
    rng = np.random.default_rng(0)
    node = "com.microsoft.MatMulNBits<K = 256, N = 32, bits = 4, block_size = 32, accuracy_level = 4>(x, w, s)"
    weights = {"w": rng.integers(0, 256, (32, 8, 16), np.uint8), "s": np.full((32, 8), 0.01, np.float32)}
    model = build(f"m (float[4,256] x) => (float[4,32] y) {{ [product] y = {node} }}", **weights)
    result = with_faults({"product": "attribute:accuracy_level=0"}, model)
    assert (result.verdict, "accuracy_level" in result.notes[0]) == ("agree", True)
    assert named(with_faults({"*MatMulNBits": "attribute:accuracy_level=0", "product": "scale:1.05"}, model)) == [
        ("product",)
    ]


def test_an_overflow_inside_the_backend_is_named(with_faults):
    model = "m (float[4,8] x) => (float[4,8] y) { [square] s = Mul(x, x) [root] y = Sqrt(s) }"
    inputs = {"x": np.linspace(1, 400, 32, dtype=np.float32).reshape(4, 8)}
    for fault in ("half", "tf32?half"):
        result = with_faults({"square": fault}, model, inputs=inputs, tf32=True)
        assert (kinds(result), result.findings[0].pattern) == ([("precision", ("square",))], "inner overflow")


def test_the_first_float16_node_that_overflows_is_named_with_its_own_tensor(compare):
    # ONNX Runtime's CPU provider keeps float32 between these nodes, so only the other side overflows.
    model = """
        m (float16[4,8] x) => (float16[4,8] y) { [abs] a = Abs(x) [grow] e = Exp(a) [root] r = Sqrt(e) y = Log(r) }
    """
    inputs = {"x": np.linspace(1, 15, 32, dtype=np.float16).reshape(4, 8)}
    (finding,) = compare(model, "reference", inputs=inputs).findings
    assert (finding.kind, finding.nodes, finding.pattern) == ("precision", ("grow",), "float16 overflow")
    assert (finding.tensor, finding.difference, finding.reaches_outputs) == ("e", None, True)


@pytest.mark.parametrize(("step", "verdict"), [(0.002, "agree"), (1.5, "diverges")])
def test_a_quantised_model_is_held_against_float_values_by_its_error(compare, step, verdict):
    model = f"""
        m (float[16,16] x) => (float[16,16] y) <float s = {{{step}}}, int16 z = {{0}}>
        {{ t = Sinh(x) q = QuantizeLinear(t, s, z) d = DequantizeLinear(q, s, z) y = Neg(d) }}
    """
    x = np.random.default_rng(0).standard_normal((16, 16), np.float32)
    result = compare(build(model, opset=21, ir_version=10), inputs={"x": x}, expected={"y": -np.sinh(x)})
    assert (result.verdict, kinds(result)) == (verdict, [("precision", ())] * (verdict == "diverges"))
    assert "against the expected values" in " ".join([*result.notes, *(each.cause for each in result.findings)])


def test_a_fusions_fault_beside_a_narrower_float_is_named(with_faults):
    model = "m (float[4,64] x) => (float[4,64] y) { [narrow] t = Tanh(x) [fused] y = Exp(t) }"
    assert kinds(with_faults({"narrow": "half", "fused": "with_producer:1.5"}, model)) == [
        ("values", ("narrow", "fused"))
    ]


def test_a_fault_in_another_output_excuses_no_cost(with_faults):
    model = """
        m (float[4,64] x) => (float[4,64] y, float[4,64] z) <float big = {1000}>
        { [narrow] t = Add(x, big) y = Sub(t, big) [wrong] z = Sin(x) }
    """
    result = with_faults({"narrow": "half", "wrong": "scale:1.001"}, model)
    assert kinds(result) == [("precision", ("narrow",)), ("values", ("wrong",))]
