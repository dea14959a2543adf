"""Faults inside If, Loop and Scan, with real runtimes."""

import zipfile

import numpy as np
import onnx
import pytest
from support import build, named, save

from onnx_debugger import inspect, open_run, write_bundle
from onnx_debugger.graph.bodies import graph_at
from onnx_debugger.graph.load import load_graph
from onnx_debugger.graph.operators import is_random

X = np.linspace(0.5, 2, 24, dtype=np.float32).reshape(3, 8)

# Both branches use the same names, as in a merged decoder.
BRANCHES = """
    m (float[3,8] x, bool flag) => (float[3,8] y) {
        [before] s = Sin(x)
        [choose] c = If<
            then_branch = a () => (float[3,8] r) { [step] t = Mul(s, w) [dead] d = Cos(t) [last] r = Tanh(t) },
            else_branch = b () => (float[3,8] r) { [step] t = Add(s, w) [last] r = Exp(t) }
        >(flag)
        [after] y = Neg(c)
    }
"""
# The state starts as zeros, and only iteration 2 takes the then-branch.
LOOP = """
    m (float[3,8] x, int64 trips) => (float[3,8] y, float[?,3,8] all) <int64 two = {2}> {
        zeros = Sub(x, x)
        [loop] y, all = Loop<body = b (int64 i, bool go, float[3,8] h) => (bool on, float[3,8] new, float[3,8] seen) {
            on = Identity(go)
            [fade] faded = Tanh(h)
            is_due = Equal(i, two)
            [rarely] added = If<
                then_branch = t () => (float[3,8] r) { [rare] r = Cos(x) },
                else_branch = e () => (float[3,8] r) { [usual] r = Sin(x) }
            >(is_due)
            [add] new = Add(faded, added)
            seen = Identity(new)
        }>(trips, "", zeros)
    }
"""
SCAN = """
    m (float[3,8] x) => (float[3] y, float[8,3] all) <float[3] start = {1, 2, 3}> {
        [scan] y, all = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            body = b (float[3] h, float[3] column) => (float[3] new, float[3] seen) {
                [add] new = Add(h, column)
                [show] seen = Sqrt(new)
        }>(start, x)
    }
"""


def branches():
    return build(BRANCHES, w=(3, 8))


def by_place(result):
    return {(*node.scope[1::2], node.name): node for node in result.nodes}


@pytest.mark.parametrize("flag", [True, False])
def test_a_culprit_in_a_branch_goes_by_its_own_name(with_faults, flag):
    result = with_faults({"step": "scale"}, branches(), inputs={"x": X, "flag": flag})
    taken, other = ("then_branch", "else_branch") if flag else ("else_branch", "then_branch")

    (finding,) = result.findings
    assert (finding.nodes, finding.scope, finding.needs_context) == (("step",), ("choose", taken), False)
    assert (finding.wrong_side, finding.reaches_outputs, result.first_divergence) == ("candidate", True, "step")
    nodes = by_place(result)
    assert [nodes[key].status for key in [(taken, "step"), ("choose",), (other, "step")]] == [
        "culprit",
        "inherited",
        "unchecked",
    ]
    assert (result.checked, result.unchecked) == ((6, 2) if flag else (5, 3))
    run, w = open_run(result.run).at(nodes[taken, "step"]), onnx.numpy_helper.to_array(branches().graph.initializer[0])
    np.testing.assert_allclose(run.tensor("t", "baseline"), np.sin(X) * w if flag else np.sin(X) + w, atol=1e-6)
    assert not np.array_equal(run.tensor("t", "baseline", "own"), run.tensor("t", "candidate", "own"))


def test_faults_inside_and_outside_are_told_in_order_with_their_reach(with_faults):
    faults = dict.fromkeys(["before", "dead", "after"], "scale:1.5")
    result = with_faults(faults, branches(), inputs={"x": X, "flag": True})
    assert [(*each.nodes, each.reaches_outputs) for each in result.findings] == [
        ("before", True),
        ("dead", False),
        ("after", True),
    ]


def test_an_error_in_a_branch_is_named_there(with_faults):
    result = with_faults({"last": "raise"}, branches(), inputs={"x": X, "flag": False})
    assert [(each.kind, each.nodes, each.scope) for each in result.findings] == [
        ("error", ("last",), ("choose", "else_branch"))
    ]


def test_an_if_that_is_wrong_itself_keeps_the_blame_beside_a_dead_end(with_faults):
    result = with_faults({"choose": "scale:1.5", "dead": "scale:1.5"}, branches(), inputs={"x": X, "flag": True})
    assert sorted(named(result)) == [("choose",), ("dead",)]


def test_faults_that_the_first_iteration_hides_are_named_with_theirs(with_faults):
    result = with_faults({"fade": "scale:1.01", "rare": "scale"}, LOOP, inputs={"x": X, "trips": 5})
    assert [(each.nodes, each.scope, each.iterations) for each in result.findings] == [
        (("fade",), ("loop", "body"), (1,)),
        (("rare",), ("loop", "body", "rarely", "then_branch"), (2,)),
    ]
    assert (result.unchecked, result.first_divergence) == (0, "fade")


def test_a_loop_that_fails_is_followed_past_its_first_iterations(with_faults):
    result = with_faults({"rare": "scale:2"}, LOOP.replace("{2}", "{70}"), inputs={"x": X, "trips": 80})
    assert [(each.nodes, each.iterations) for each in result.findings] == [(("rare",), (70,))]


@pytest.mark.parametrize(("trips", "unchecked"), [(0, 8), (2, 1), (4, 0)])
def test_what_a_healthy_loop_never_ran_is_unchecked(compare, trips, unchecked):
    result = compare(LOOP, inputs={"x": X, "trips": trips})
    assert (result.verdict, result.unchecked, result.checked) == ("agree", unchecked, 10 - unchecked)


def test_a_loop_that_only_magnifies_rounding_agrees_unless_it_passes_wrong_values_on(with_faults):
    chaotic = """
        m (int64 trips) => (float[4] y) <float[4] start = {0.1, 0.2, 0.3, 0.4}, float one = {1}, float rate = {3.9}> {
            [loop] y = Loop<body = b (int64 i, bool go, float[4] h) => (bool on, float[4] new) {
                on = Identity(go)
                rest = Sub(one, h)
                product = Mul(h, rest)
                [grow] new = Mul(product, rate)
            }>(trips, "", start)
        }
    """
    for rounding, trips in (("scale:1.0000001", 50), ("scale:1.000008", 12)):  # One unit, and most of an allowance.
        result = with_faults({"grow": rounding}, chaotic, inputs={"trips": trips})
        assert (result.verdict, result.outputs["y"].error > 1e-4) == ("agree", True)
    assert named(with_faults({"grow": rounding, "loop": "scale:1.01"}, chaotic, inputs={"trips": 12})) == [("loop",)]


def test_a_bundle_keeps_the_if_only_where_the_fault_needs_it(with_faults, tmp_path):
    for fault, operators in (("scale:1.25", ["Tanh"]), ("in_body", ["If"])):
        result = with_faults({"last": fault}, branches(), inputs={"x": X, "flag": True})
        assert [(each.nodes, each.needs_body) for each in result.findings] == [(("last",), fault == "in_body")]
        with zipfile.ZipFile(write_bundle(result.run, tmp_path / f"{operators[0]}.zip")) as bundle:
            graph = onnx.load_from_string(bundle.read("model.onnx")).graph
        assert [node.op_type for node in graph.node] == operators
    assert [node.op_type for node in graph.node[0].attribute[0].g.node] == ["Tanh"]


def test_a_scan_is_stepped_along_its_axis_and_direction(with_faults):
    result = with_faults({"show": "scale"}, SCAN, inputs={"x": X})
    (finding,) = result.findings
    assert (finding.nodes, finding.iterations) == (("show",), (0,))
    np.testing.assert_array_equal(open_run(result.run).at(finding).tensor("column", "baseline"), X[:, -1])


def test_weights_in_bodies_stay_in_their_file(with_faults, tmp_path):
    text = """
        m (float[3,8] x, bool flag) => (float[3,512] y) {
            [choose] y = If<then_branch = a () => (float[3,512] r) { [product] r = MatMul(x, w) },
                            else_branch = b () => (float[3,512] r) { r = MatMul(x, w) }>(flag)
        }
    """
    model, weights = build(text), np.random.default_rng(0).standard_normal((2, 8, 512)).astype(np.float32)
    for attribute, weight in zip(model.graph.node[0].attribute, weights, strict=True):
        attribute.g.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    graph = load_graph(path := save(tmp_path, model))
    assert graph.proto.ByteSize() < 1000
    for attribute, weight in zip(["then_branch", "else_branch"], weights, strict=True):
        body = graph_at(graph, ("choose", attribute))
        assert body.weights["w"].source == path
        np.testing.assert_array_equal(body.weight("w"), weight)

    assert named(with_faults({"product": "scale"}, path, inputs={"x": X, "flag": True})) == [("product",)]


def test_a_second_model_whose_scan_starts_elsewhere_is_not_excused_as_rounding(compare, tmp_path):
    other = save(tmp_path, SCAN.replace("{1, 2, 3}", "{1, 2, 4}"), "other.onnx")
    assert named(compare(SCAN, "ort-cpu", other_model=other, inputs={"x": X})) == [("scan",)]


def test_a_fault_beside_a_random_node_reaches_the_outputs(with_faults):
    model = build(BRANCHES.replace("Exp(t)", "RandomNormalLike(t)"), w=(3, 8))
    result = with_faults({"step": "scale:1.5"}, model, inputs={"x": X, "flag": True})
    assert [(each.nodes, each.reaches_outputs) for each in result.findings] == [(("step",), True)]


def test_a_dropout_that_its_own_body_switches_off_is_not_random(tmp_path):
    for switch in (0, 1):
        dropout = f'Dropout(t, "", on) on = Constant<value = bool {{{switch}}}>()'
        graph = load_graph(save(tmp_path, build(BRANCHES.replace("Exp(t)", dropout), w=(3, 8))))
        assert is_random(graph, graph.controls[0]) == switch


def test_a_fault_in_a_branch_that_needs_tf32_is_one_finding_that_reaches_the_outputs(with_faults):
    result = with_faults({"step": "tf32?scale:1.5"}, branches(), tf32=True, inputs={"x": X, "flag": True})
    assert [(each.nodes, each.reaches_outputs) for each in result.findings] == [(("step",), True)]


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        (SCAN.replace("axes = [1]", "axes = [5]"), {}),
        (SCAN.replace("num_scan_inputs = 1,", ""), {}),
        (LOOP.replace("int64 trips", "int64[n] trips"), {"trips": np.zeros(0, np.int64)}),
        (LOOP.replace("bool go, ", "").replace("(go)", "(h)").replace("else_branch", "other"), {"trips": 3}),
    ],
    ids=["axis", "count", "trips", "signatures"],
)
def test_a_node_that_does_not_fit_its_bodies_is_left_to_the_runtimes(compare, tmp_path, text, inputs):
    assert compare(text, inputs={"x": X, **inputs}).verdict == "inconclusive"
    assert "fails on ort-cpu" in inspect(tmp_path / "model.onnx", inputs={"x": X, **inputs}).notes[-1]


def test_a_body_may_capture_a_constant_of_strings(compare):
    text = """m (string[1] x, bool flag) => (string[3] y) {
        words = Constant<value_strings = ["a", "b"]>()
        y = If<then_branch = a () => (string[3] r) { r = Concat<axis = 0>(x, words) },
               else_branch = b () => (string[3] r) { r = Concat<axis = 0>(words, x) }>(flag)
    }"""
    result = compare(text, inputs={"x": np.array(["c"], object), "flag": True})
    assert (result.verdict, result.checked) == ("agree", 2)
