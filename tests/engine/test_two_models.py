"""Two files: a model and its converted copy, whose names need not match."""

import json
from pathlib import Path

import numpy as np
import onnx
import planted
import pytest
from conversions import optimised, renamed, with_weight
from support import NETWORK, build, command, named, network, require, save, statuses

from onnx_debugger import DebuggerError, open_run

PAIRS = Path(__file__).parents[1] / "pairs"
WORDS = {
    "convert-resize-10-11": "coordinate_transformation_mode=asymmetric",
    "half-cast-left-float": "does not load",
    "half-clamped-constant": "clamped to 10000",
    "quant-scores-beside-boxes": "channels 4, 5 of its axis 2 are ruined",
    "script-gemm-beta-batchnorm": "Gemm in place of Gemm + BatchNormalization",
    "slim-reflect-pad": "behaves as mode=constant",
}
PAIR = "m (float[2,4] x) => (float[2,4] y, float[2,4] z) {{ {} }}"
CONVOLUTIONS = """
    m (float[1,8,8,8] x) => (float[1,16,8,8] y) {
        [conv1] c1 = Conv<pads = [1, 1, 1, 1]>(x, w1) [norm1] n1 = BatchNormalization(c1, scale, shift, mean, variance)
        [relu1] r1 = Relu(n1)
        [conv2] c2 = Conv<pads = [1, 1, 1, 1]>(r1, w2) [norm2] n2 = BatchNormalization(c2, scale, shift, mean, variance)
        [relu2] r2 = Relu(n2)
        [conv3] c3 = Conv<pads = [1, 1, 1, 1]>(r2, w3) [norm3] n3 = BatchNormalization(c3, scale, shift, mean, variance)
        [relu3] y = Relu(n3)
    }
"""


def convolutions():
    ramp = np.linspace(0.5, 2, 16, dtype=np.float32)
    shapes = {"w1": (16, 8, 3, 3), "w2": (16, 16, 3, 3), "w3": (16, 16, 3, 3)}
    return build(CONVOLUTIONS, **shapes, scale=ramp, shift=ramp - 1, mean=ramp / 4, variance=ramp[::-1].copy())


def one_element(weight):
    weight.flat[weight.size // 2] += 0.5
    return weight


@pytest.mark.parametrize(("weight", "node"), [("w1", "conv1"), ("w3", "project"), ("root", "temper")])
def test_a_changed_weight_is_named_with_its_node(compare_two, weight, node):
    result = compare_two(network(), with_weight(network(), weight, one_element))

    (finding,) = result.findings
    assert (finding.nodes, finding.pattern, finding.wrong_side) == ((node,), "changed weight", "candidate")
    assert {"weight": weight, "changed": 1}.items() <= finding.diagnosis.parameters.items()
    assert (result.model, result.other_model, result.candidate.spec) == ("a.onnx", "b.onnx", "ort-cpu")
    assert statuses(result)["normalise"] == "inherited"
    run = open_run(result.run)
    assert (run.tensor(finding.tensor, "baseline", "own") != run.tensor(finding.tensor, "candidate", "own")).any()


@pytest.mark.parametrize("candidate", [None, "openvino", "reference"])
def test_other_node_names_weight_names_and_orders_are_no_difference(compare_two, candidate):
    require(candidate or "ort-cpu")
    model = build(PAIR.format("[mix] y = MatMul(x, w) [sine] z = Sin(x)"), w=(4, 4))
    other = build(PAIR.format("[one] z = Sin(x) [two] y = MatMul(x, v)"), v=(4, 4))
    other.graph.output.reverse()
    result = compare_two(model, other, candidate=candidate)
    assert (result.verdict, result.checked) == ("agree", 2)


def test_a_finding_has_each_models_own_names(compare_two):
    model = build(PAIR.format("[mix] y = MatMul(x, w) z = Sin(x)"), w=np.eye(4, dtype=np.float32))
    other = PAIR.format(
        "v = Constant<value = float[4,4] {%s}>() [blend] y = MatMul(x, v) z = Sin(x)" % ("1," * 15 + "1")
    )
    (finding,) = compare_two(model, other).findings
    assert (finding.nodes, finding.other_nodes) == (("mix",), ("blend",))
    assert {
        "weight": "w",
        "other_weight": "v",
        "changed": 12,
        "size": 16,
    }.items() <= finding.diagnosis.parameters.items()


def test_a_changed_attribute_or_operator_is_located(compare_two):
    text = NETWORK.replace("Softmax<axis = -1>", "Softmax<axis = 1>").replace("Tanh(s)", "Sigmoid(s)")
    result = compare_two(network(), build(text, w1=(8, 4, 3, 3), w2=(8, 8, 3, 3), w3=(144, 144)))
    assert named(result) == [("tanh",), ("softmax",)]
    assert "Sigmoid in place of Tanh" in result.findings[0].cause
    assert "axis is 1 in the copy and -1 in the original" in result.findings[1].cause


@pytest.mark.parametrize("rename", [False, True])
@pytest.mark.parametrize("name", sorted(each.parent.name for each in PAIRS.glob("*/case.json")))
def test_a_real_conversion_bug_is_one_finding_at_its_culprits(compare_two, name, rename):
    known = json.loads((PAIRS / name / "case.json").read_text())
    original, copy = (onnx.load(PAIRS / name / f"{each}.onnx") for each in ("original", "converted"))
    copy = renamed(copy) if rename else copy
    (finding,) = compare_two(original, copy, inputs=PAIRS / name / "inputs.npz").findings
    assert list(finding.nodes[: 1 if finding.ranking else None]) == known["culprit_nodes"]
    assert (finding.kind.replace("precision", "values"), finding.wrong_side) == (known["kind"], "candidate")
    assert WORDS[name] in finding.cause
    assert finding.other_nodes
    assert set(finding.other_nodes) <= {node.name for node in copy.graph.node}


@pytest.mark.parametrize("level", ["BASIC", "EXTENDED", "ALL"])
def test_an_optimised_copy_agrees_and_its_changed_weight_is_named_at_the_fused_nodes(compare_two, level):
    inputs = {"x": np.random.default_rng(0).standard_normal((1, 8, 8, 8), np.float32)}
    copy = renamed(optimised(convolutions(), level))
    result = compare_two(convolutions(), copy, inputs=inputs)
    assert (result.verdict, result.checked, result.matching.tensors) == ("agree", 9, 9)
    assert result.matching.matched >= 3

    weight = [node for node in copy.graph.node if "Conv" in node.op_type][1].input[1]
    for change in (lambda each: each * 1.01, lambda each: each.transpose(1, 0, 3, 2)[::-1]):
        (nodes,) = named(compare_two(convolutions(), with_weight(copy, weight, change), inputs=inputs))
        assert {"conv2", "norm2"} <= set(nodes) <= {"conv2", "norm2", "relu2"}


def test_a_factor_that_moved_to_another_node_is_no_difference(compare_two):
    text = "m (float[4,8] x) => (float[4,8] y) { a = MatMul(x, v) r = Relu(a) b = MatMul(r, w) [last] y = Mul(b, k) }"
    model = build(text, v=(8, 8), w=(8, 8), k=(1, 8))
    moved = with_weight(with_weight(model, "v", lambda each: each * 4), "w", lambda each: each / 4)
    assert compare_two(model, moved).verdict == "agree"
    assert named(compare_two(model, with_weight(moved, "k", lambda each: each * 1.01))) == [("last",)]


def test_a_shift_that_the_softmax_removes_is_only_a_note(compare_two):
    start = "m (float[4,8] x) => (float[4,8] y) { a = MatMul(x, w) "
    model = build(start + "top = ReduceMax<axes = [1]>(a) s = Sub(a, top) y = Softmax(s) }", w=(8, 8))
    assert compare_two(model, renamed(build(start + "y = Softmax(a) }", w=(8, 8)))).verdict == "agree"


def test_a_dropped_and_an_added_node_are_named(compare_two):
    text = "m (float[4,8] x) => (float[4,8] y) {{ [first] a = MatMul(x, w) {} [last] y = MatMul({}, w) }}"
    longer, shorter = build(text.format("[act] b = Relu(a)", "b"), w=(8, 8)), build(text.format("", "a"), w=(8, 8))
    (dropped,), (added,) = compare_two(longer, renamed(shorter)).findings, compare_two(shorter, longer).findings
    assert (dropped.nodes, dropped.pattern) == (("act",), "dropped node")
    assert (added.pattern, added.diagnosis.parameters["node"]) == ("added node", "act")


def test_a_fault_in_a_mask_that_every_layer_shares_is_one_finding(compare_two):
    text = """m (float[4,8] x, float[4,8] keep) => (float[4,8] y) {{
        {} a = Add(x, mask) b = Tanh(a) c = Add(b, mask) d = Tanh(c) y = Add(d, mask) }}"""
    model = build(text.format("[flip] f = Neg(keep) [mask] mask = Exp(f)"))
    (nodes,) = named(compare_two(model, renamed(build(text.format("mask = Cos(keep)")))))
    assert set(nodes) == {"flip", "mask"}


def test_a_fault_is_not_blamed_on_a_region_that_needs_another_result_of_its_node(compare_two):
    start = "m (float[4,8] x) => (float[4,8] y) {{ {} [last] y = Mul(t, r) }}"
    model = start.format("[norm] n = LayerNormalization(x, k) t = Tanh(n) s = Mul(n, t) r = Cos(s)")
    other = start.format("n, mean = LayerNormalization(x, k) t = Tanh(n) z = Sub(mean, mean) s = Sum(z, p) r = Cos(s)")
    other = other.replace("s = Sum", "p = Mul(n, t) s = Sum")
    ones = np.ones(8, np.float32)
    assert named(compare_two(build(model, k=ones), build(other, k=ones * 1.01))) == [("norm",)]


def test_inputs_and_outputs_may_differ_in_name_order_and_type(compare_two):
    model = (
        "m (float[2,4] a, float[2,4] b, int64[2] i) => (float[2,4] y, float[2,4] z) { y = Sub(a, b) z = Gather(a, i) }"
    )
    other = """m (int32[2] k, double[2,4] q, double[2,4] p) => (double[2,4] second, double[2,4] first)
        { second = Gather(p, k) first = Sub(p, q) }"""
    result = compare_two(model, other)
    assert (result.verdict, result.checked) == ("agree", 2)
    twins = {name: port.name for name, port in open_run(result.run).result.matching.ports.items()}
    assert twins == {"a": "p", "b": "q", "i": "k", "y": "first", "z": "second"}
    assert any("'a' with 'p'" in note for note in result.notes)


def test_an_output_that_the_copy_lacks_is_never_agreement(compare_two):
    result = compare_two(
        PAIR.format("y = Neg(x) [sine] z = Sin(x)"), "m (float[2,4] x) => (float[2,4] y) { y = Neg(x) }"
    )
    assert (result.verdict, statuses(result)["sine"]) == ("inconclusive", "unchecked")
    assert "no output for 'z'" in result.summary


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (PAIR.format("y = Neg(x) z = Sin(x)").replace("2,4", "3,4"), "takes the input 'x' as float32 3x4"),
        ("m (float[2,4] x, int64[1] more) => (float[2,4] y) { y = Neg(x) }", "takes the input 'more' as int64 1"),
    ],
)
def test_a_copy_that_cannot_be_fed_the_same_is_refused(compare_two, tmp_path, other, cause):
    with pytest.raises(DebuggerError, match=cause):
        compare_two(PAIR.format("y = Neg(x) z = Sin(x)"), other)
    assert not (tmp_path / "run").exists()


def test_a_fault_of_the_backend_is_told_from_one_of_the_conversion(compare_two, monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    candidate = planted.plant(monkeypatch, {"tanh": "scale:1.01"})
    result = compare_two(network(), with_weight(network(), "w3", one_element), candidate=candidate)
    assert [(each.nodes, each.pattern) for each in result.findings] == [
        (("tanh",), "scaled output"),
        (("project",), "changed weight"),
    ]


def test_a_change_in_a_renamed_body_is_named_at_its_node(compare_two):
    model = build(
        """m (float[4,8] x, bool c) => (float[4,8] y) { s = Sin(x) [choose] y = If(c) <
            then_branch = t () => (float[4,8] a) { [mix] p = MatMul(s, w) a = Tanh(p) },
            else_branch = e () => (float[4,8] b) { b = Neg(s) }> }""",
        w=(8, 8),
    )
    assert compare_two(model, renamed(model)).verdict == "agree"
    (finding,) = compare_two(model, renamed(with_weight(model, "w", one_element))).findings
    assert (finding.nodes, finding.scope) == (("mix",), ("choose", "then_branch"))


def test_the_command_takes_two_files(tmp_path):
    save(tmp_path, network(), "a.onnx")
    save(tmp_path, with_weight(network(), "w3", one_element), "b.onnx", save_as_external_data=True, location="b.data")

    done = command("compare", "a.onnx", "b.onnx", "--out", "run", cwd=tmp_path)
    assert (done.returncode, done.stdout.splitlines()[0]) == (
        1,
        "DIVERGES  b.onnx on ort-cpu against a.onnx on ort-cpu, 19 nodes checked on 2 samples",
    )
    assert '"w3"' in done.stdout
    assert "Matched:    19 of the original's 19 tensors" in done.stdout
    assert json.loads(command("compare", "a.onnx", "a.onnx", "--json", cwd=tmp_path).stdout)["verdict"] == "agree"


@pytest.mark.parametrize(("nudge", "needed"), [(1e-7, ("b", [])), (0.5, ("w", ["b"]))])
def test_the_weights_that_matter_are_named(compare_two, nudge, needed):
    text, ones = PAIR.format("y = Gemm(x, w, b) z = Sin(x)"), np.ones((4, 4), np.float32)
    (finding,) = compare_two(build(text, w=ones, b=ones[0]), build(text, w=ones + nudge, b=2 * ones[0])).findings
    assert (finding.diagnosis.parameters["weight"], finding.diagnosis.parameters["others"]) == needed


def test_a_change_in_a_random_node_is_never_agreement(compare_two):
    text, half = PAIR.format("[drop] y = Dropout(x, ratio, training) z = Sin(x)"), np.array(0.5, np.float32)
    evaluating, training = (build(text, ratio=half, training=np.array(mode)) for mode in (False, True))
    assert named(compare_two(evaluating, training)) == named(compare_two(training, evaluating)) == [("drop",)]
    assert compare_two(training, training).verdict == "agree"
    with pytest.raises(DebuggerError, match="draws random numbers"):
        compare_two(training, build(text, ratio=np.array(0.1, np.float32), training=np.array(True)))


def test_a_changed_weight_that_the_inputs_do_not_reach_is_a_note(compare_two):
    text, table = "m (int64[2] i) => (float[2] y) { y = Gather(table, i) }", np.arange(4, dtype=np.float32)
    result = compare_two(build(text, table=table), build(text, table=table % 3), inputs={"i": np.array([0, 1])})
    assert result.verdict == "agree"
    assert "'table'" in result.notes[0]


ONE = "m (float[4,8] x) => (float[4,8] y) {{ {} }}"


@pytest.mark.parametrize(
    ("model", "other", "nodes", "pattern"),
    [
        (
            "[draw] r = RandomNormalLike(x) [add] y = Add(x, r)",
            "y = Identity(x)",
            ("draw", "add"),
            "changed region",
        ),
        (
            "p, q = Split<axis = 1>(x) [sin] s = Sin(p) [cos] c = Cos(q) y = Concat<axis = 1>(s, c)",
            "p, q = Split<axis = 1>(x) s = Sin(q) c = Cos(p) y = Concat<axis = 1>(s, c)",
            ("sin", "cos"),
            "changed input",
        ),
        (
            "a = Sin(x) b = Cos(a) [act] c = Relu(b) [last] y = Tanh(c)",
            "a = Sin(x) b = Cos(a) y = Tanh(c)",
            ("act", "last"),
            "failing copy",
        ),
    ],
)
def test_a_lost_draw_a_swap_and_a_missing_edge_are_each_one_finding(compare_two, model, other, nodes, pattern):
    (finding,) = compare_two(ONE.format(model), ONE.format(other)).findings
    assert (finding.nodes, finding.pattern) == (nodes, pattern)


def test_a_tied_weight_and_a_constant_output_are_each_one_finding(compare_two):
    text = """m (float[4,8] x) => (float[4,8] y, float[4,8] x, float[8] c)
        { [in] a = MatMul(x, w) b = Tanh(a) [out] y = MatMul(b, w) }"""
    model = build(text, w=(8, 8), c=(8,))
    other = with_weight(with_weight(model, "w", one_element), "c", one_element)
    assert named(compare_two(model, renamed(other))) == [("in", "out"), ("output c",)]
