"""No miss: each planted fault is named at its node, and as what it is."""

import numpy as np
import planted
import pytest
from support import build, chain, named, network, statuses

from onnx_debugger import DebuggerError, open_run
from onnx_debugger.runtimes.backend import Backend

# At opset 11, plain inference loses the shape of `r`. The symbolic pass finds that its last axis is 4.
RESHAPED = "m (float[n,4] x) => (float[n,4] y) { [n0] t = Sin(x) s = Shape(t) r = Reshape(t, s) [last] y = Neg(r) }"


def test_two_small_faults_give_two_findings_and_later_nodes_only_inherit(with_faults):
    result = with_faults({"conv1": "scale", "softmax": "element"})

    assert (result.verdict, result.first_divergence) == ("diverges", "conv1")
    assert named(result) == [("conv1",), ("softmax",)]
    assert {finding.wrong_side for finding in result.findings} == {"candidate"}
    assert [name for name, status in statuses(result).items() if status == "culprit"] == ["conv1", "softmax"]
    assert statuses(result)["relu1"] == statuses(result)["attend"] == "inherited"
    run = open_run(result.run)
    wrong = run.tensor("p", "candidate", "own") != run.tensor("p", "baseline", "own")
    assert np.flatnonzero(wrong).tolist() == [0]


def test_a_fault_of_a_ten_thousandth_is_caught_in_every_kind_of_node(with_faults):
    names = [node.name for node in network().graph.node]
    assert named(with_faults(dict.fromkeys(names, "scale"))) == [(name,) for name in names]


def test_mask_constants_do_not_hide_a_fault(with_faults):
    model = "m (float[4,16] x, float[4,16] mask) => (float[4,16] y) { [masked] s = Add(x, mask) y = Softmax(s) }"
    mask = np.zeros((4, 16), np.float32)
    mask[:, 4:8], mask[:, 8:12], mask[:, 12:] = -10000, np.finfo(np.float32).min, -np.inf
    assert named(with_faults({"masked": "element"}, model, inputs={"mask": mask})) == [("masked",)]


@pytest.mark.parametrize(("fault", "kind"), [("raise", "error"), ("abort", "crash"), ("noise", "nondeterministic")])
def test_each_way_to_fail_is_located_and_the_comparison_goes_on(with_faults, fault, kind):
    result = with_faults({"n1": fault, "n3": "scale"}, chain(4))

    assert [(each.nodes, each.kind, each.wrong_side) for each in result.findings] == [
        (("n1",), kind, "candidate"),
        (("n3",), "values", "candidate"),
    ]
    assert result.unchecked == 0
    if kind == "error":
        assert "the planted exception" in result.findings[0].cause
        assert "4x16" in result.findings[0].cause


def test_a_hang_is_located(with_faults):
    result = with_faults({"n1": "hang"}, chain(2), timeout=1.5)
    assert [(each.nodes, each.kind) for each in result.findings] == [(("n1",), "hang")]


@pytest.mark.parametrize(("fault", "verdict"), [("stall_once", "agree"), ("hang", "diverges")])
def test_a_timeout_that_needs_the_setting_counts_only_if_it_recurs(with_faults, monkeypatch, tmp_path, fault, verdict):
    monkeypatch.setenv("PLANTED_LOG", str(tmp_path / "log"))
    assert with_faults({"n1": f"tf32?{fault}"}, chain(2), tf32=True, timeout=1.5).verdict == verdict


def test_the_baseline_may_be_the_side_that_fails(compare, monkeypatch):
    result = compare(chain(4), "ort-cpu", baseline=planted.plant(monkeypatch, {"n1": "raise", "n3": "scale"}))
    assert [(each.nodes, each.wrong_side) for each in result.findings] == [(("n1",), "baseline"), (("n3",), "baseline")]


def test_a_wrong_shape_is_one_finding_although_later_nodes_fail_on_it(with_faults):
    result = with_faults({"conv2": "steps:wrong = Concat<axis = 2>(right, right)"})
    assert [(each.nodes, each.kind) for each in result.findings] == [(("conv2",), "shape")]
    assert statuses(result)["skip"] == "inherited"


def test_a_wrong_shape_does_not_make_each_later_node_fail_in_turn(with_faults, monkeypatch):
    """On a GPU each failure costs a new worker."""
    sums = " ".join(f"t{n + 1} = Add(t{n}, t0) u{n + 1} = Add(t{n + 1}, x)" for n in range(256))
    model = f"m (float[n] x) => (float[m] u256) {{ [first] t0 = Neg(x) {sums} }}"
    outcomes, run = [], Backend.run
    monkeypatch.setattr(Backend, "run", lambda *given, **named: outcomes.append(run(*given, **named)) or outcomes[-1])
    assert named(with_faults({"first": "steps:wrong = Concat<axis = 0>(right, right)"}, model)) == [("first",)]
    assert sum(bool(each.failure) for each in outcomes) < 64


def test_a_wrong_dtype_is_a_finding(with_faults):
    model = "m (float[4] x) => (int64[1] y) { [sine] s = Sin(x) y = Shape(s) }"
    backend = {"sine": "returned_as:float64"}
    assert [(each.nodes, each.kind) for each in with_faults(backend, model).findings] == [(("sine",), "shape")]


def test_a_fault_that_hides_when_watched_is_found_beside_an_ordinary_one(with_faults):
    result = with_faults({"conv1": "scale", "skip": "unless_exposed"})
    assert [(each.nodes, each.needs_context) for each in result.findings] == [
        (("conv1",), False),
        (("skip", "tanh"), True),
    ]
    assert result.findings[1].wrong_side == "candidate"
    run, tensor = open_run(result.run), result.findings[1].tensor
    np.testing.assert_allclose(
        run.tensor(tensor, "candidate", 1), np.tanh(1.25 * run.tensor("s", "baseline")), atol=1e-5
    )


def test_a_fault_that_needs_its_producer_keeps_it(with_faults):
    assert named(with_faults({"tanh": "with_producer"})) == [("skip", "tanh")]


@pytest.mark.parametrize("tf32", [False, True])
def test_a_fault_that_needs_its_producer_is_found_behind_an_ordinary_one(with_faults, tf32):
    assert named(with_faults({"conv1": "scale", "tanh": "with_producer"}, tf32=tf32)) == [("conv1",), ("skip", "tanh")]


@pytest.mark.parametrize("side", ["baseline", "candidate"])
def test_a_hidden_fault_is_found_although_a_later_culprit_wipes_out_its_effect(compare, monkeypatch, side):
    faulty = planted.plant(monkeypatch, {"skip": "unless_exposed", "project": "steps:wrong = Sub(right, right)"})
    result = compare(network(), **{"candidate": "ort-cpu", side: faulty})
    assert named(result) == [("skip", "tanh"), ("project",)]


@pytest.mark.parametrize(("kind", "culprits"), [("static", [("n0",), ("last",)]), ("dynamic", [("n0",)])])
def test_a_suspect_is_judged_with_the_shapes_that_it_has_in_the_model(with_faults, kind, culprits):
    result = with_faults({"n0": "scale", "last": f"by_shape:{kind}"}, build(RESHAPED, opset=11))
    assert named(result) == culprits


def test_a_fault_that_only_a_split_trace_has_is_no_finding(with_faults):
    model, faults = build(RESHAPED, opset=11), {"last": "by_shape:dynamic"}
    assert with_faults(faults, model, memory=1).verdict == "agree"
    assert with_faults(faults | {"n0": "unsupported"}, model).verdict == "inconclusive"


@pytest.mark.parametrize("tf32", [False, True])
@pytest.mark.parametrize(
    ("faults", "culprits"),
    [
        ({"n0": "spoiling", "n1": "if_spoilt"}, [("n0",)]),
        ({"n0": "if_spoilt", "n2": "spoiling"}, [("n2",)]),
        ({"n0": "spoiling", "n2": "if_spoilt", "n3": "with_producer"}, [("n0",), ("n2", "n3")]),
    ],
)
def test_a_node_is_not_blamed_for_what_another_fault_did_to_the_worker(with_faults, faults, culprits, tf32):
    assert named(with_faults(faults, chain(6), tf32=tf32)) == culprits


def test_a_hidden_fault_right_behind_a_culprit_is_found(with_faults):
    assert named(with_faults({"n0": "scale", "n1": "unless_exposed"}, chain(3))) == [("n0",), ("n1", "n2")]


def test_a_fault_under_the_whole_graphs_noise_is_found(with_faults):
    # Each step of the logistic map doubles an error, so the output is all noise.
    steps = " ".join(f"a{i} = Sub(one, t{i}) [n{i}] b{i} = Mul(t{i}, a{i}) t{i + 1} = Mul(b{i}, r)" for i in range(60))
    model = f"m (float[64] t0) => (float[64] t60) <float one = {{1}}, float r = {{3.9}}> {{ {steps} }}"
    inputs = {"t0": np.linspace(0.1, 0.9, 64, dtype=np.float32)}
    result = with_faults({"n5": "unless_exposed:0.75"}, model, inputs=inputs)

    assert result.outputs["t60"].kind == "rounding"
    assert [nodes[0] for nodes in named(result)] == ["n5"]


def test_a_divergence_that_no_cut_shows_is_still_a_divergence(with_faults):
    model = chain(3)
    model.doc_string = "the original file"
    result = with_faults({"n1": "only_in:the original file"}, model)
    assert (result.verdict, named(result)) == ("diverges", [()])


def test_an_unsupported_node_is_unchecked_and_never_agreed_with(with_faults):
    result = with_faults({"softmax": "unsupported"})
    assert (result.verdict, result.checked, result.unchecked) == ("inconclusive", 18, 1)
    assert "no Softmax here" in next(node.reason for node in result.nodes if node.name == "softmax")
    assert named(with_faults({"softmax": "unsupported", "centre": "scale"})) == [("centre",)]


def test_running_out_of_memory_is_not_the_backends_bug(with_faults, tmp_path):
    with pytest.raises(DebuggerError, match="out of memory"):
        with_faults({"n1": "oom"}, chain(3))
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


def test_a_tolerance_accepts_only_what_is_within_it_and_says_so(with_faults):
    result = with_faults({"conv1": "scale"}, tolerance=0.001)
    assert result.verdict == "agree"
    assert "0.001" in result.summary
    assert named(with_faults({"conv1": "scale", "tanh": "scale:1.1"}, tolerance=0.001)) == [("tanh",)]


def test_faults_are_found_in_control_flow_functions_and_unnamed_nodes(with_faults):
    model = build("""
        m (float[3,5] x) => (float[3,5] y) <bool yes = {1}> {
            s = Sin(x)
            t = local.twice(s)
            [branch] y = If<then_branch = a () => (float[3,5] p) { p = Add(t, s) },
                            else_branch = b () => (float[3,5] q) { q = Neg(t) }>(yes)
        }
        <domain: "local", opset_import: ["" : 17]>
        twice (a) => (b) { b = Add(a, a) }
    """)
    assert named(with_faults({"*Sin": "scale", "branch": "scale"}, model)) == [("Sin#0",), ("branch",)]
