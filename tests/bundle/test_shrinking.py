"""Every kind of finding shrinks to a script that tells whether the bug is there. Planted faults are simulated."""

import json
import os
import re
import shlex
import shutil
import subprocess

import ml_dtypes
import numpy as np
import onnx
import planted
import pytest
from bundle.bundles import NEG, Unpacked, repro, stored_run
from onnx.reference import ReferenceEvaluator
from support import CASES, build, case, network, require, steady_cases
from uv import find_uv_bin

from onnx_debugger import DebuggerError, compare, open_run, write_bundle
from onnx_debugger.bundle.edges import with_plain_edges
from onnx_debugger.reduction.reproducer import Reproducer
from onnx_debugger.sample_models import SAMPLES

CHAIN = "chain (float[3,5] x) => (float[3,5] y) { [sin] s = Sin(x) [neg] n = Neg(s) [cos] y = Cos(n) }"
FAULTS = {"conv2": "scale:1.01", "softmax": "scale:1.25"}
FIXED = {"PLANTED": "{}"}


@pytest.fixture(scope="module")
def two_faults(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        return stored_run(tmp_path_factory.mktemp("two"), network(), candidate=planted.plant(patch, FAULTS))


def test_the_first_finding_shrinks_to_one_small_node_with_simple_values(two_faults, tmp_path, monkeypatch):
    planted.plant(monkeypatch, FAULTS)
    bundle = Unpacked(two_faults, tmp_path)
    assert bundle.operators == ["Conv"]
    onnx.checker.check_model(bundle.model, full_check=True)
    tensors = [*bundle.inputs.values(), *bundle.weights.values()]
    assert sum(each.size for each in tensors) <= 11
    assert all(np.array_equal(each, each.round()) for each in tensors)
    assert "simulated" in bundle.manifest.title
    assert "planted.py" not in {path.name for path in bundle.folder.iterdir()}
    assert [bundle.repro(**each).returncode for each in ({}, FIXED, {"PYTHONPATH": ""})] == [1, 0, 2]


def with_inputs_only(run, folder):
    run = shutil.copytree(run, folder / "bare")
    references = json.loads((run / "tensors.json").read_text())
    inputs_only = {view: {name: at for name, at in each.items() if name == "x"} for view, each in references.items()}
    (run / "tensors.json").write_text(json.dumps(inputs_only))
    return run


def test_the_weights_of_a_culprit_and_of_the_nodes_before_it_are_at_hand(tmp_path, monkeypatch):
    graph = "g (float[2,40] x) => (float[2,40] y) { h = MatMul(x, v) [mix] y = MatMul(h, w) }"
    run = stored_run(
        tmp_path, build(graph, v=(40, 40), w=(40, 40)), candidate=planted.plant(monkeypatch, {"mix": "scale:2"})
    )
    bundle = Unpacked(with_inputs_only(run, tmp_path), tmp_path, seconds=0)
    for name, values in (("h", bundle.inputs), ("y", np.load(bundle.folder / "baseline_outputs.npz"))):
        np.testing.assert_array_equal(values[name], open_run(run).tensor(name, "baseline"))


def test_with_no_time_and_no_stored_tensors_a_chosen_finding_is_still_bundled(two_faults, tmp_path, monkeypatch):
    planted.plant(monkeypatch, FAULTS)
    bundle = Unpacked(with_inputs_only(two_faults, tmp_path), tmp_path, finding=1, seconds=0)
    assert bundle.operators == ["Softmax"]
    np.testing.assert_allclose(bundle.inputs["d"], open_run(two_faults).tensor("d", "baseline"), rtol=1e-5)
    assert "stopped at its limit" in bundle.text("report.md")


def test_a_fault_that_is_gone_gives_no_bundle(two_faults, tmp_path, monkeypatch):
    planted.plant(monkeypatch, {})
    with pytest.raises(DebuggerError, match="does not show again"):
        write_bundle(two_faults, tmp_path / "bug.zip")
    assert list(tmp_path.iterdir()) == []


def test_the_constant_resize_sample_keeps_its_producer(tmp_path):
    sample = SAMPLES["constant-resize"]
    model, inputs = sample.write(tmp_path)
    compare(model, candidate=sample.candidate, inputs=inputs, out=tmp_path / "run")
    bundle = Unpacked(tmp_path / "run", tmp_path)
    assert bundle.operators == ["Add", "Resize"]
    assert "SIMULATED" in bundle.text("report.md")


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("raise", "error"),
        ("abort", "crash"),
        ("noise", "nondeterministic"),
        pytest.param("hang", "hang", marks=pytest.mark.slow),
    ],
)
def test_a_failure_is_caught_from_a_child_process(tmp_path, monkeypatch, fault, kind):
    run = stored_run(tmp_path, NEG, candidate=planted.plant(monkeypatch, {"neg": fault}), timeout=2)
    bundle = Unpacked(run, tmp_path, seconds=0)
    assert (bundle.manifest.finding.kind, "The bug shows" in bundle.manifest.transcript) == (kind, True)
    assert bundle.repro(**FIXED).returncode == 0
    if kind == "error":  # Another failure is not the bug, and is no proof that it is gone.
        assert bundle.repro(PLANTED=json.dumps({"neg": "abort"})).returncode == 2


def test_a_setting_is_bundled_on_the_backend_as_given(tmp_path, monkeypatch):
    graph = "g (float[8,16] x) => (float[8,16] y) { r = Relu(x) [mix] m = MatMul(r, w) y = Tanh(m) }"
    spec = planted.plant(monkeypatch, {"mix": "tf32"})
    run = stored_run(tmp_path, build(graph, w=(16, 16)), candidate=spec, tolerance=1e-5)
    bundle = Unpacked(run, tmp_path)
    assert (bundle.operators, bundle.manifest.finding.kind) == (["MatMul"], "precision")
    assert "NVIDIA_TF32_OVERRIDE=0" in bundle.manifest.finding.workaround
    assert bundle.repro(NVIDIA_TF32_OVERRIDE="0").returncode == 0


def test_a_fault_that_needs_a_setting_is_not_shrunk_to_its_rounding(tmp_path, monkeypatch):
    graph = "g (float[8,16] x) => (float[8,16] y) { r = Relu(x) [mix] m = MatMul(r, w) y = Tanh(m) }"
    spec = planted.plant(monkeypatch, {"*MatMul": "tf32", "mix": "tf32?scale:1.05"})
    bundle = Unpacked(stored_run(tmp_path, build(graph, w=(16, 16)), candidate=spec), tmp_path)
    assert (bundle.operators, bundle.manifest.finding.kind, bundle.repro().returncode) == (["MatMul"], "values", 1)
    assert bundle.repro(PLANTED=json.dumps({"*MatMul": "tf32"})).returncode == 0


def test_a_mistake_of_both_sides_is_held_against_the_expected_values(tmp_path):
    x = np.linspace(0, 1, 15, dtype=np.float32).reshape(3, 5)
    options = {"inputs": {"x": x}, "expected": {"s": np.sin(x), "n": np.sin(x)}, "candidate": "ort-cpu:opt=all"}
    run = stored_run(tmp_path, CHAIN, **options)
    bundle = Unpacked(run, tmp_path)
    assert (bundle.operators, bundle.manifest.finding.wrong_side) == (["Neg"], "both")
    np.testing.assert_array_equal(np.load(bundle.folder / "expected_outputs.npz")["n"], np.sin(x))


def test_a_sequence_is_built_inside_the_model(tmp_path, monkeypatch):
    graph = """g (float[2,3] x) => (float[2,3] y) <int64 at = {0}> {
        s = SequenceConstruct(x, x) [pick] y = SequenceAt(s, at) }"""
    run = stored_run(tmp_path, graph, candidate=planted.plant(monkeypatch, {"pick": "scale:2"}))
    bundle = Unpacked(run, tmp_path, seconds=0)
    assert bundle.operators == ["SequenceConstruct", "SequenceAt"]
    assert [value.shape for value in bundle.inputs.values()] == [(2, 3), (2, 3)]


def test_plain_edges_keep_the_values_of_bfloat16_and_of_sequences():
    model = build("g (bfloat16[3] x) => (bfloat16[3] y, seq(bfloat16[3]) s) { y = Neg(x) s = SequenceConstruct(x, y) }")
    x = np.array([1.5, -2, 3], ml_dtypes.bfloat16)
    plain = with_plain_edges(Reproducer(model, {"x": x}), {"y": -x, "s": [x, -x]})
    outputs = ReferenceEvaluator(plain.model).run(None, plain.feeds)
    assert {each.dtype.name for each in (*plain.feeds.values(), *outputs)} == {"float32", "int64"}
    assert [each.tolist() for each in outputs] == [[-1.5, 2, -3], 2, [1.5, -2, 3], [-1.5, 2, -3]]


def bundle_of_case(name, folder):
    facts = case(name)
    specs = {side: facts[side] for side in ("baseline", "candidate")}
    require(*specs.values())
    compare(CASES / name / "model.onnx", inputs=CASES / name / "inputs.npz", out=folder / "run", **specs)
    return Unpacked(folder / "run", folder)


def test_a_real_optimizer_bug_names_its_release_and_is_gone_in_a_later_one(tmp_path):
    bundle = bundle_of_case("opt-pad-maxpool", tmp_path)
    assert bundle.operators == ["Pad", "MaxPool"]
    assert "onnxruntime==1.20.1" in bundle.text("repro.py")
    assert 'disabled_optimizers=["Pad_Fusion"]' in bundle.text("report.md")
    assert bundle.repro().returncode == 0


def test_a_gpu_provider_that_does_not_run_is_no_proof_of_a_fix(tmp_path):
    require("ort-webgpu")
    graph = """g (float[1,2,7,9] x) => (float[1,2,10,15] y) <float[4] scales = {1, 1, 1.5, 1.7}> {
        y = Resize<nearest_mode = "floor", coordinate_transformation_mode = "half_pixel_symmetric">(x, , scales) }"""
    run = stored_run(tmp_path, build(graph, opset=19, ir_version=9), baseline="reference", candidate="ort-webgpu")
    bundle = Unpacked(run, tmp_path, seconds=0)
    script = bundle.folder / "repro.py"
    script.write_text(script.read_text().replace("WebGpuExecutionProvider", "CPUExecutionProvider", 1))
    refused = bundle.repro()
    assert refused.returncode == 2, refused.stdout


def bare_python(bundle, folder):
    """Return a Python like the bundle's own, with nothing but what its script says to install."""
    version = json.loads(bundle.text("environment.json"))["Python"].rpartition(".")[0]
    uv, python = [find_uv_bin(), "--quiet"], folder / "bare" / ("Scripts" if os.name == "nt" else "bin") / "python"
    subprocess.run([*uv, "venv", "--python", version, folder / "bare"], check=True)
    subprocess.run([*uv, *shlex.split(bundle.manifest.install), "--python", python], check=True)
    return python


@pytest.mark.slow
@pytest.mark.parametrize("name", steady_cases())
def test_every_case_gives_a_small_bundle_that_needs_only_its_runtime(name, tmp_path):
    bundle = bundle_of_case(name, tmp_path)
    assert len(bundle.operators) <= len(case(name)["culprit_nodes"]) + 2
    shown = repro(bundle.folder, bare_python(bundle, tmp_path))
    assert shown.returncode == 1, shown.stdout + shown.stderr
    if re.search(r"onnxruntime==1\.(2|16|20)\.", bundle.manifest.install):  # Today's release has none of their bugs.
        assert bundle.repro().returncode == 0
