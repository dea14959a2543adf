"""Bundles of a run that compared two models, or a model with a recording."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import planted
import pytest
from bundle.bundles import HOSTILE, Unpacked
from conversions import halved, optimised, quantised, renamed, with_weight
from support import build, command, network, save

from onnx_debugger import DebuggerError, compare, write_bundle
from onnx_debugger.sample_models import SAMPLES

PAIRS = sorted(path.parent for path in (Path(__file__).parents[1] / "pairs").glob("*/case.json"))
DENSE = "g (float[64,512] x) => (float[64,512] y) { [act] a = Tanh(x) [dense] d = MatMul(a, w) [out] y = Sin(d) }"
CONVS = """g (float[1,16,6,6] x) => (float[1,16,6,6] y) {
    [first] a = Conv(x, w1) [second] b = Conv(a, w2) [relu] c = Relu(b) [third] y = Conv(c, w3)
}"""
LOOP = """g (float[4] x) => (float[4] y) <int64 trips = {3}> {
    [loop] y = Loop(trips, , x) <body = b (int64 i, bool go, float[4] s) => (bool on, float[4] next) {
        on = Identity(go) [leak] l = LeakyRelu<alpha = %s>(s) [neg] next = Neg(l)
    }>
}"""


def run_of(folder, original, copy, **options):
    result = compare(save(folder, original), save(folder, copy, "copy.onnx"), out=folder / "run", **options)
    assert result.findings, result.summary
    return folder / "run"


def bundle_of(folder, original, copy, **options):
    return Unpacked(run_of(folder, original, copy, **options), folder)


def copy_in(bundle):
    return onnx.load(bundle.folder / "other_model.onnx")


def status_with(bundle, *arguments):
    line = [sys.executable, "repro.py", *arguments]
    return subprocess.run(line, cwd=bundle.folder, capture_output=True, timeout=300).returncode


def convs():
    return build(CONVS, **dict.fromkeys(("w1", "w2", "w3"), (16, 16, 1, 1)))


def test_a_changed_weight_is_cropped_shown_and_seen_to_be_mended(tmp_path):
    original = build(DENSE, w=(512, 512))
    original.graph.node[1].name = HOSTILE
    run = run_of(tmp_path, original, renamed(with_weight(halved(original), "w", lambda w: w * 1.1)))
    bundle = Unpacked(run, tmp_path)

    assert bundle.operators == [node.op_type for node in copy_in(bundle).graph.node] == ["MatMul"]
    assert bundle.weights["w"].size < 512 * 512
    assert [each.dtype for each in np.load(bundle.folder / "other_inputs.npz").values()] == [np.float16]
    assert json.loads(bundle.text("bundle.json"))["onnx_debugger_bundle"] == 2
    for report in map(bundle.text, ("report.md", "report.html")):
        assert all(words in report for words in ("multiplied by 1.1", "The weight that changed", "actual (copy)"))
    assert "<img src=x" not in bundle.text("report.html")

    onnx.save(halved(bundle.model), bundle.folder / "mended.onnx")
    assert [status_with(bundle, *each) for each in ((), ["mended.onnx"], ["absent.onnx"])] == [1, 0, 2]
    with pytest.raises(DebuggerError, match="two models cannot be anonymized"):
        write_bundle(run, tmp_path / "secret.zip", anonymize=True)
    assert not (tmp_path / "secret.zip").exists()


def test_an_overflow_that_the_cpu_hides_shows_with_its_ranking(tmp_path):
    sample = SAMPLES["float16-overflow"]
    model, inputs = sample.build()
    bundle = bundle_of(tmp_path, model, sample.build_other(), inputs=inputs)
    assert (bundle.operators, bundle.manifest.title) == (["Pow"], "Pow overflows once converted to float16")
    assert "7 of 1536 elements are infinite" in bundle.manifest.transcript
    assert "| square | " in bundle.text("report.md")
    assert status_with(bundle, "model.onnx") == 2  # A new copy's overflow would be hidden again.


def test_a_backend_s_fault_in_the_copy_is_a_bundle_of_that_model_alone(tmp_path, monkeypatch):
    original = build("g (float[3,5] x) => (float[3,5] y) { [neg] a = Neg(x) [square] y = Mul(a, a) }")
    copy = build(
        "g (float[3,5] x) => (float[3,5] y) <float two = {2}> { [neg] a = Neg(x) [secret_power] y = Pow(a, two) }"
    )
    run = run_of(tmp_path, original, copy, candidate=planted.plant(monkeypatch, {"*Pow": "scale:1.01"}))
    bundle = Unpacked(run, tmp_path, anonymize=True)
    assert (bundle.operators, bundle.manifest.copy) == (["Pow"], None)
    assert json.loads(bundle.text("bundle.json"))["onnx_debugger_bundle"] == 1
    assert b"secret_power" not in bundle.all_bytes()


def test_a_departure_from_a_recording_blames_the_export_and_no_runtime(tmp_path):
    model, x = build(DENSE, w=(512, 512)), np.random.default_rng(0).standard_normal((64, 512), np.float32)
    dense = np.tanh(x) @ onnx.numpy_helper.to_array(model.graph.initializer[0]) * np.float32(1.01)
    recording = {"act": np.tanh(x), "project": dense, "wave": np.sin(dense)}
    compare(save(tmp_path, model), inputs={"x": x}, expected=recording, out=tmp_path / "run")
    bundle = Unpacked(tmp_path / "run", tmp_path)
    assert (bundle.operators, bundle.manifest.finding.submodules) == (["MatMul"], ("project",))
    assert "ONNX Runtime" not in bundle.manifest.title
    assert np.array_equal(bundle.inputs["a"], recording["act"])
    with pytest.raises(DebuggerError, match="only for the real weights"):
        write_bundle(tmp_path / "run", tmp_path / "secret.zip", anonymize=True)


@pytest.mark.parametrize(
    "pair",
    [each if "cast" in each.name else pytest.param(each, marks=pytest.mark.slow) for each in PAIRS],
    ids=lambda each: each.name,
)
def test_a_real_conversion_bug_is_bundled_with_the_copy_s_names_replaced(tmp_path, pair):
    original, copy = (onnx.load(pair / name) for name in ("original.onnx", "converted.onnx"))
    run = run_of(tmp_path, original, renamed(copy), inputs=pair / "inputs.npz")
    done = command("bundle", run, "--output", "bug.zip", cwd=tmp_path)
    assert (done.returncode, "converter's issue form" in done.stdout) == (0, True)
    assert all(f'"{name}"' in done.stdout for name in json.loads((pair / "case.json").read_text())["culprit_nodes"])


@pytest.mark.slow
def test_a_backend_s_fault_in_both_models_is_a_bundle_of_the_original(tmp_path, monkeypatch):
    spec = planted.plant(monkeypatch, {"*Softmax": "scale:1.01"})
    bundle = bundle_of(tmp_path, network(), renamed(network()), candidate=spec)
    assert ([node.name for node in bundle.model.graph.node], bundle.manifest.copy) == (["softmax"], None)


@pytest.mark.slow
def test_a_fault_inside_a_loop_goes_with_the_whole_loop(tmp_path):
    bundle = bundle_of(tmp_path, build(LOOP % 0.1), renamed(build(LOOP % 0.3)))
    assert bundle.operators == ["Loop"]
    assert bundle.manifest.culprits.startswith('LeakyRelu "leak" in iteration')
    assert status_with(bundle, "model.onnx") == 0


@pytest.mark.slow
@pytest.mark.parametrize("held_as", ["blocks of", "scale"])
def test_the_script_undoes_the_copy_s_layout_and_quantisation(tmp_path, held_as):
    inputs = {"x": np.random.default_rng(0).standard_normal((1, 16, 6, 6), np.float32)}

    def convert(model):
        return optimised(model, "ALL") if held_as == "blocks of" else quantised(model, inputs, "QOperator")

    healthy, broken = convert(convs()), convert(with_weight(convs(), "w2", lambda w: np.roll(w, 1, 1)))
    bundle = bundle_of(tmp_path, convs(), broken, inputs=inputs)
    if not any(held_as in edge[2] for edge in bundle.manifest.copy.edges):
        pytest.skip("ONNX Runtime keeps the plain layout on this CPU")
    assert status_with(bundle) == 1

    # With the right weights in the very same nodes, the script has to find the two alike.
    small, weights = copy_in(bundle), {each.name: each for each in healthy.graph.initializer}
    for tensor in (each for each in small.graph.initializer if len(each.dims) == 4):
        tensor.CopyFrom(weights[tensor.name])
    onnx.save(small, bundle.folder / "other_model.onnx")
    assert status_with(bundle) == 0


@pytest.mark.slow
def test_a_copy_that_reads_a_tensor_that_nothing_makes_is_bundled(tmp_path):
    copy = convs()
    del copy.graph.initializer[1]
    bundle = bundle_of(tmp_path, convs(), copy)
    assert (bundle.manifest.finding.kind, status_with(bundle, "model.onnx")) == ("error", 0)


@pytest.mark.slow
def test_an_overflow_inside_a_region_is_shown_by_rounding_each_result(tmp_path):
    graph = "g (float[4,8] x) => (float[4,8] y) <float two = {2}> { %s }"
    original = build(graph % "[size] y = Abs(x)")
    copy = halved(build(graph % "[square] s = Pow(x, two) [root] y = Sqrt(s)"))
    inputs = {"x": np.linspace(-400, 400, 32, dtype=np.float32).reshape(4, 8)}
    bundle = bundle_of(tmp_path, original, copy, inputs=inputs)
    assert "infinite" in bundle.manifest.transcript
    assert "Identity" not in bundle.manifest.copy.culprits


def test_a_dropped_random_node_is_bundled(tmp_path):
    text = "g (float[4,16] x) => (float[4,16] y) { [a] a = Sin(x) %s }"
    original = build(text % "[draw] r = RandomNormalLike(a) [add] b = Add(a, r) [t] y = Tanh(b)")
    bundle = bundle_of(tmp_path, original, build(text % "[t] y = Tanh(a)"))

    assert "RandomNormalLike" in bundle.operators
    assert "cannot tell a mended copy" in bundle.text("report.md")


def test_a_ranking_inside_a_body_is_not_taken_for_its_namesake_outside(tmp_path):
    text = """g (float[4,16] x) => (float[4,16] y) <int64 trips = {3}, bool go = {1}> {
        [dense] p = Sin(x)
        [loop] y = Loop(trips, go, p) <body = b (int64 i, bool was, float[4,16] s) => (bool on, float[4,16] next) {
            on = Identity(was) [dense] m = MatMul(s, w) [act] next = Tanh(m)
        }>
    }"""
    original = build(text, w=(16, 16))
    original.graph.node[1].attribute[0].g.initializer.append(original.graph.initializer.pop())
    copy = quantised(original, extra_options={"EnableSubgraph": True}, reduce_range=True)
    bundle = bundle_of(tmp_path, original, copy)

    assert bundle.operators == ["Loop"]
    assert "What costs the body's outputs most" in bundle.text("report.md")
