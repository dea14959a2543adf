"""A model against its float16 or quantised copy: the cost, the ranking, and what is broken all the same."""

import numpy as np
import pytest
from conversions import halved, optimised, quantised, renamed, with_weight
from hypothesis import given, settings
from hypothesis import strategies as st
from support import build, named, network

from onnx_debugger.diagnosis.ranking import MOST_EXPERIMENTS, costliest
from onnx_debugger.tensors.channels import ruined_channels
from onnx_debugger.tensors.ports import LAYOUTS, Port, Quantiser

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=30)
X = np.random.default_rng(0).standard_normal((16, 32)).astype(np.float32)
NORM = """
    m (float[16,32] x) => (float[16,32] y) <float two = {2}> {
        [mix] h = MatMul(x, w) [square] p = Pow(h, two) [mean] m = ReduceMean<axes = [-1]>(p)
        [root] r = Sqrt(m) [norm] y = Div(h, r)
    }
"""
LAYERS = """
    m (float[16,32] x) => (float[16,32] y) {
        [first] a = MatMul(x, u) [act] b = Tanh(a) [stretch] c = Mul(b, k) [second] d = MatMul(c, v)
        [rectify] e = Relu(d) [third] y = MatMul(e, w)
    }
"""


def layers(outlier=1.0):
    k = np.ones(32, np.float32)
    k[5] = outlier
    model = build(LAYERS, u=(32, 32), k=k, v=(32, 32), w=(32, 32))
    return with_weight(model, "v", lambda each: each / k[:, None])


@pytest.mark.parametrize("keep_io_types", [True, False])
def test_a_healthy_float16_copy_agrees_with_a_note_of_its_cost(compare_two, keep_io_types):
    inputs = {"x": np.random.default_rng(0).standard_normal((1, 4, 12, 12), np.float32) / 4}
    result = compare_two(network(), renamed(halved(network(), keep_io_types=keep_io_types)), inputs=inputs)
    assert (result.verdict, result.checked, result.matching.matched) == ("agree", 19, 19)
    assert any("differ in precision (float16)" in note for note in result.notes)


@pytest.mark.parametrize("options", [{}, {"disk": 0}, {"candidate": "reference"}])
def test_an_overflow_is_found_and_the_cpu_is_said_to_hide_it(compare_two, options):
    model = build(NORM, w=(32, 32))
    result = compare_two(model, renamed(halved(model)), inputs={"x": X * 200}, **options)
    (finding,) = result.findings
    assert (finding.kind, finding.nodes[0], finding.ranking[0].reason) == ("precision", "square", "overflow")
    is_hidden = "candidate" not in options
    assert ("The CPU hides that" in finding.cause, result.outputs["y"].error < 0.01) == (is_hidden, is_hidden)


def test_an_overflow_in_a_later_sample_is_found(compare_two, tmp_path):
    (folder := tmp_path / "samples").mkdir()
    for name, factor in {"a": 1, "b": 2, "c": 200, "d": 1}.items():
        np.savez(folder / name, x=X * factor)
    model = build(NORM, w=(32, 32))
    result = compare_two(model, halved(model), inputs=folder)
    assert [each.name for each in result.samples if each.verdict == "diverges"] == ["c"]
    assert result.findings[0].nodes[0] == "square"


def test_an_underflow_is_named(compare_two):
    model = build(NORM, w=(32, 32))
    (finding,) = compare_two(model, halved(model), inputs={"x": X / 10_000}).findings
    assert {(each.node, each.reason) for each in finding.ranking[:2]} == {
        ("square", "underflow"),
        ("mean", "underflow"),
    }


@pytest.mark.parametrize("top", [1e4, 65504])
def test_a_mask_that_float16_cannot_hold_is_no_finding(compare_two, top):
    text = (
        "m (float[16,32] x, float[16,32] hide) => (float[16,32] y) { m = Mul(hide, low) s = Add(x, m) y = Softmax(s) }"
    )
    model = build(text, low=np.array(np.finfo(np.float32).min))
    copy = halved(model, max_finite_val=top)
    assert compare_two(model, copy, inputs={"x": X, "hide": (X[::-1] > 0.5).astype(np.float32)}).verdict == "agree"


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_an_outlier_channel_leads_the_ranking(compare_two, form):
    model = layers(outlier=60)
    copy = quantised(model) if form == "dynamic" else quantised(model, {"x": X}, form)
    result = compare_two(model, renamed(copy), inputs={"x": X})
    (finding,) = result.findings
    first = finding.ranking[0]
    assert (finding.kind, finding.nodes[0]) == ("precision", "stretch")
    assert (first.reason, first.channels) == ("outlier channel", (5,))
    assert first.error > result.outputs["y"].error / 2


def test_the_tolerance_decides_whether_a_cost_is_a_finding(compare_two):
    copy = quantised(layers(), {"x": X})
    verdicts = [compare_two(layers(), copy, inputs={"x": X}, tolerance=each).verdict for each in (None, 0.1)]
    assert verdicts == ["diverges", "agree"]


def test_data_beyond_the_calibration_is_clipping(compare_two):
    (finding,) = compare_two(layers(), quantised(layers(), {"x": X / 3}), inputs={"x": X}).findings
    assert (finding.kind, finding.ranking[0].reason) == ("precision", "clipping")


@pytest.mark.parametrize(
    ("form", "weight", "change"),
    [
        ("QDQ", "v_scale", lambda each: each * 1.04),
        ("QDQ", "v_quantized", np.transpose),
        ("QOperator", "v_scale", lambda each: each * 1.2),
    ],
)
def test_a_broken_node_of_a_quantised_copy_is_a_finding_of_its_own(compare_two, form, weight, change):
    copy = with_weight(quantised(layers(), {"x": X}, form), weight, change)
    broken, *others = compare_two(layers(), renamed(copy), inputs={"x": X}).findings
    assert (broken.kind, broken.nodes[0]) == ("values", "second")
    assert [each.kind for each in others] in ([], ["precision"])


def test_a_changed_weight_of_a_float16_copy_is_named(compare_two):
    copy = with_weight(halved(layers()), "v", lambda each: each * 1.01)
    result = compare_two(layers(), renamed(copy), inputs={"x": X})
    assert named(result) == [("second",)]
    assert "multiplied by 1.01" in result.findings[0].cause


def test_labels_count_by_the_share_that_changes(compare_two):
    text = "m (float[1,1000] x) => (int64[1,1] y) { [scores] s = Mul(x, k) y = ArgMax<axis = 1>(s) }"
    model, x = build(text, k=np.ones(1000, np.float32)), np.zeros((1, 1000), np.float32)
    x[0, [900, 905]] = 1, 1.0001
    result = compare_two(model, halved(model), inputs={"x": x})
    assert (result.outputs["y"].error < 0.01, result.verdict) == (True, "diverges")
    assert "100% of the elements" in result.findings[0].cause


def test_a_sequence_and_weights_that_were_widened_again_are_no_fault(compare_two):
    text = """m (float[1,16,4,8] x) => (float[1,16,1,8] y) <int64 i = {1}>
        { c = Conv(x, w) t = Tanh(c) s = SplitToSequence<axis = 2>(t) y = SequenceAt(s, i) }"""
    model = build(text, w=(16, 16, 1, 1))
    for copy in (halved(model), with_weight(model, "w", np.float16), optimised(halved(model), "ALL")):
        assert compare_two(model, copy, inputs={"x": X.reshape(1, 16, 4, 8)}).verdict == "agree"


@pytest.mark.parametrize(
    ("trips", "factor", "kind", "node"), [(2, 1, "values", "loop"), (3, 300, "precision", "square")]
)
def test_a_narrower_loop_hides_neither_its_trip_count_nor_an_overflow(compare_two, trips, factor, kind, node):
    text = """m (float[16,32] x) => (float[16,32] y) { [loop] y = Loop(n, go, x) <body =
        b (int64 i, bool c, float[16,32] v) => (bool d, float[16,32] u)
        { d = Identity(c) [square] p = Mul(v, v) a = Abs(v) r = Div(p, a) u = Add(r, one) }> }"""
    model = build(text, n=np.array(3), go=np.array(True), one=np.ones(1, np.float32))
    copy = with_weight(halved(model), "n", lambda each: np.array(trips))
    (finding,) = compare_two(model, copy, inputs={"x": (np.abs(X) + 0.5) * factor}).findings
    assert (finding.kind, finding.nodes[0]) == (kind, node)


def test_dead_channels_and_tiny_probabilities_are_not_ruined():
    boxes = np.abs(X) * np.where(np.arange(32) < 30, 640, 1e-4).astype(np.float32)
    assert ruined_channels(boxes, np.round(boxes, 2)) == (1, (30, 31))
    dead = X * np.where(np.arange(32) < 31, 1, 1e-8).astype(np.float32)
    assert ruined_channels(dead, dead.astype(np.float16)) is None
    odds = np.exp(X + np.arange(32))
    assert ruined_channels(odds / odds.sum(1, keepdims=True), np.round(odds / odds.sum(1, keepdims=True), 3)) is None


@seeded
@given(seed=st.integers(0, 1000), count=st.integers(1, 2000))
def test_the_search_finds_a_cost_that_stands_out_whatever_its_own_size(seed, count):
    rng, measured = np.random.default_rng(seed), []
    costs, sizes = rng.uniform(0, 0.002, count), rng.uniform(0, 1, count)
    costs[worst := rng.integers(count)] = 0.3

    def measure(groups):
        measured.extend(groups)
        return [float(np.linalg.norm(costs[list(group)])) for group in groups]

    found = costliest(dict(enumerate(sizes)), measure, 10)
    assert max(found, key=found.get) == worst
    assert len(measured) <= MOST_EXPERIMENTS


@seeded
@given(layout=st.sampled_from(LAYOUTS), scale=st.floats(0.01, 1), zero=st.integers(-128, 127))
def test_a_port_gives_back_what_its_type_holds(layout, scale, zero):
    value, quantiser = X.reshape(2, 16, 2, 8), Quantiser(scale, zero, "int8")
    port = Port(name="twin", dtypes=("float32", "int8"), quantiser=quantiser, layout=layout)
    back = port.outward(port.inward(value))
    assert port.inward(value).dtype == np.int8
    assert np.abs(back - value.clip(*quantiser.limits)).max() <= 0.501 * scale


def test_two_faults_behind_one_cast_are_two_findings(compare_two):
    text = """m (float[16,32] x) => (float[16,32] y, float[16,32] z)
        {{ [mix] y = MatMul(x, w) [odds] z = Softmax<axis = {}>(x) }}"""
    model, other = (build(text.format(axis), w=(32, 32)) for axis in (0, 1))
    copy = halved(with_weight(other, "w", lambda each: each * 1.1))
    assert named(compare_two(model, copy, inputs={"x": X})) == [("mix",), ("odds",)]


def test_a_miswired_loop_is_no_loss_of_precision(compare_two):
    text = """m (float[16,32] x) => (float[16,32] y) {{ p = Sin(x) q = Cos(x) [loop] y = Loop(n, go, {}) <body =
        b (int64 i, bool c, float[16,32] v) => (bool d, float[16,32] u) {{ d = Identity(c) u = Add(v, {}) }}> }}"""
    model, other = (build(text.format(*each), n=np.array(3), go=np.array(True)) for each in ("pq", "qp"))
    assert [each.kind for each in compare_two(model, halved(other), inputs={"x": X}).findings] == ["values"]
