"""`fix` on planted faults of each kind. They are simulated, and each stays with its node whatever is rewritten."""

from pathlib import Path

import numpy as np
import onnx
import planted
import pytest
from deployed import mismatches, outputs_of_script
from mock_gpu import MockGpu
from onnx.numpy_helper import from_array
from onnx.reference import ReferenceEvaluator
from support import build, command, network, require, save

import onnx_debugger
from onnx_debugger.graph.graph import Graph
from onnx_debugger.rewrites.catalog import rewrites_of
from onnx_debugger.rewrites.rule import Rewrite

slow = pytest.mark.slow
STEPS = """m (float[batch,8] x) => (float[batch,8] y) {
    [first] a = Sin(x) [second] b = Cos(a) [third] c = Atan(b) [skip] y = Add(c, a)
}"""
LOOP = """m (float[4] x) => (float[4] y) <int64 n = {3}, bool go = {1}> {
    [loop] y = Loop(n, go, x) <body = b (int64 i, bool c, float[4] v) => (bool d, float[4] w) {
        d = Identity(c) [first] s = Sin(v) [second] w = Cos(s)
    }>
}"""
X = {"x": np.linspace(-2, 2, 24, dtype=np.float32).reshape(3, 8)}


@pytest.fixture
def fix(tmp_path, monkeypatch):
    """Compare a model with these faults planted, and fix the run."""

    def run(faults, model=STEPS, tolerance=None, **options):
        if "tf32" not in faults.values():  # Spares a second worker.
            monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
        sides = {"candidate": planted.plant(monkeypatch, faults), **options}
        result = onnx_debugger.compare(save(tmp_path, model), out=tmp_path / "run", **sides)
        assert result.findings or result.defects
        return onnx_debugger.fix(result.run, tmp_path / "fixed", tolerance=tolerance, installs=False)

    return run


def remedies(fix):
    assert fix.cured, (fix.summary, fix.tried)
    return [(each.kind, each.nodes, each.findings) for each in fix.remedies]


def is_right(fix, model=STEPS, inputs=X):
    evaluator = ReferenceEvaluator(build(model) if isinstance(model, str) else model)
    expected = dict(zip(evaluator.output_names, evaluator.run(None, inputs), strict=True))
    return not mismatches(outputs_of_script(fix.folder, fix.spec, inputs, without=()), expected)


def test_two_faults_fall_back_each_alone(fix):
    result = fix({"*Sin": "scale:1.001", "*Atan": "abort"}, inputs=X)
    assert remedies(result) == [("fallback", ("first",), (0,)), ("fallback", ("third",), (1,))]
    assert result.before.error is None
    assert any("simulated" in note for note in result.notes)
    assert is_right(result)


@slow
@pytest.mark.parametrize(
    "fault", ["raise", "hang", "noise", "by_chance:0.2", "previous", "from_run:3", "crash_in_run:3", "once_reshaped"]
)
def test_a_fault_that_hides_or_kills_is_not_taken_for_cured(fix, fault):
    result = fix({"*Cos": fault}, inputs=X, timeout=3)
    assert remedies(result) == [("fallback", ("second",), (0,))]
    assert is_right(result)


@slow
def test_a_fault_that_the_rounding_of_a_deep_model_hides_is_cured(fix):
    result = fix({"*Tanh": "scale:1.0001"}, network())
    assert [nodes for _, nodes, _ in remedies(result)] == [("tanh",)]


@slow
def test_a_fault_that_reaches_no_output_is_cured_too(fix):
    model = "m (float[8] x) => (int64 y) { [wave] a = Sin(x) y = ArgMax<keepdims = 0>(a) }"
    assert remedies(fix({"*Sin": "scale:1.1"}, model)) == [("fallback", ("wave",), (0,))]


@slow
def test_two_faults_in_one_loop_move_the_loop(fix):
    result = fix({"*Sin": "scale:1.1", "*Cos": "scale:1.2"}, LOOP)
    assert remedies(result) == [("fallback", ("loop",), (0, 1))]
    assert is_right(result, LOOP, {"x": X["x"][0, :4]})


@slow
def test_a_wrong_baseline_is_the_side_that_is_mended(fix):
    result = fix({"*Cos": "scale:1.1"}, baseline=planted.SPEC, candidate="ort-cpu")
    assert (result.side, result.spec) == ("baseline", planted.SPEC)
    assert is_right(result)


@slow
def test_the_candidate_does_not_copy_a_mistake_of_the_baselines(fix):
    """Before opset 13, LogSoftmax flattens its input. onnx.reference does not."""
    model = build("m (float[2,3,4] x) => (float[2,3,4] y) { a = LogSoftmax(x) [wave] y = Sin(a) }", opset=11)
    result = fix({"*Sin": "scale:1.1"}, model, baseline="reference")
    assert remedies(result) == [("fallback", ("wave",), (1,))]
    outputs = outputs_of_script(result.folder, result.spec, {"x": np.zeros((2, 3, 4), np.float32)}, without=())
    assert np.allclose(outputs["y"], np.sin(-np.log(12)))


@slow
def test_a_model_that_draws_random_numbers_is_fixed(fix):
    model = "m (float[8] x) => (float[8] y) { r = RandomNormalLike(x) s = Add(r, x) [wave] y = Sin(s) }"
    result = fix({"*Sin": "scale:1.1"}, model)
    assert remedies(result) == [("fallback", ("wave",), (0,))]
    assert any("random" in note for note in result.notes)


@slow
def test_tf32_is_switched_off_by_the_script(fix, monkeypatch):
    monkeypatch.delenv("NVIDIA_TF32_OVERRIDE", raising=False)
    model = build("m (float[4,64] x) => (float[4,64] y) { p = MatMul(x, w) q = Mul(p, k) y = Sin(q) }", w=(64, 64))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(100), "k"))
    result = fix({"*MatMul": "tf32"}, model)
    assert remedies(result) == [("setting", (), (0,))]
    assert result.before.error > 0.01 > 1e-4 > result.after.error


@slow
def test_a_mistake_of_the_export_is_not_cured_and_nothing_is_written(tmp_path):
    np.savez(tmp_path / "x.npz", **X)
    np.savez(tmp_path / "y.npz", y=np.cos(X["x"]))
    sides = "--candidate", "ort-cpu:opt=all", "--inputs", "x.npz", "--expected", "y.npz"
    assert command("compare", save(tmp_path, STEPS), *sides, "--out", "run", cwd=tmp_path).returncode == 1
    done = command("fix", "run", "--output", "fixed", cwd=tmp_path)
    assert done.returncode == 1
    assert done.stdout.startswith("NOT CURED")
    assert "opt=none" in done.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "run", "x.npz", "y.npz"]


@slow
def test_a_mistake_that_both_sides_share_is_held_to_the_expected_values(fix):
    model = "m (float[3,8] x) => (float[3,8] y) { [soft] y = Softmax(x) }"
    expected = {"y": ReferenceEvaluator(build(model)).run(None, X)[0]}
    result = fix({"*Softmax": "scale:1.1"}, model, baseline=planted.SPEC, inputs=X, expected=expected)
    assert remedies(result) == [("rewrite", ("soft",), (0,))]
    assert is_right(result, model)


@slow
def test_a_fault_that_is_gone_is_not_reported_as_cured(fix, tmp_path, monkeypatch):
    fix({"*Cos": "scale:1.1"})
    planted.plant(monkeypatch, {})
    result = onnx_debugger.fix(tmp_path / "run", tmp_path / "again")
    assert (result.cured, result.remedies, result.folder) == (False, (), "")
    assert "does not show again" in result.summary


@slow
def test_a_false_declared_shape_is_dropped(fix):
    model = "m (float[batch,8] x) => (float[batch,8] y) <float[batch,9] a> { [wave] a = Sin(x) y = Cos(a) }"
    assert remedies(fix({}, model))[0][:2] == ("rewrite", ("wave",))


@slow
@pytest.mark.parametrize(
    ("baseline", "candidate"), [("reference", "ort-cpu"), ("ort-cpu", "ort-webgpu"), ("reference",) * 2]
)
def test_a_16_bit_model_that_overflows_on_its_own_is_widened(tmp_path, baseline, candidate):
    require(candidate)
    model = """m (float16[4,16] x) => (float16[4,16] y) {
        s = Mul(x, x) m = ReduceMean<axes = [-1]>(s) y = Div(s, m)
    }"""
    inputs = {"x": np.linspace(100, 900, 64, dtype=np.float16).reshape(4, 16)}
    sides = {"baseline": baseline, "candidate": candidate}
    run = onnx_debugger.compare(save(tmp_path, model), inputs=inputs, out=tmp_path / "run", **sides).run
    result = onnx_debugger.fix(run, tmp_path / "fixed")
    assert [kind for kind, *_ in remedies(result)] == ["precision"]
    (ours,), wide = (
        ReferenceEvaluator(str(tmp_path / "fixed" / "model.onnx")).run(None, inputs),
        inputs["x"].astype(float),
    )
    assert np.allclose(ours, wide**2 / (wide**2).mean(-1, keepdims=True), rtol=0.01)


@slow
@pytest.mark.parametrize("name", ["ort-cuda", "ort-tensorrt"])
def test_a_simulated_gpu_keeps_all_but_the_culprit(fix, tmp_path, name):
    result = fix({"*Cos": "scale:1.1"}, candidate=MockGpu(tmp_path).spec(name), inputs=X)
    assert remedies(result) == [("fallback", ("second",), (0,))]
    assert is_right(result)
    # This machine's own ONNX Runtime lists the provider, and has no GPU for it.
    if not onnx_debugger.list_backends()[1].available:
        with pytest.raises(RuntimeError, match=r"fell back|CUDA|Tensor"):
            outputs_of_script(result.folder, "ort-cpu", X, without=())


@slow
def test_webgpu_is_fixed_on_its_own_device(tmp_path):
    require("ort-webgpu")
    model = """m (float[1,2,7,9] x) => (float[1,2,h,w] y) <float[4] scales = {1, 1, 1.5, 1.7}> {
        a = Relu(x)
        y = Resize<mode = "nearest", nearest_mode = "floor", coordinate_transformation_mode = "half_pixel_symmetric">
            (a,, scales)
    }"""
    path, inputs = save(tmp_path, build(model, 19, 9)), {"x": np.arange(126, dtype=np.float32).reshape(1, 2, 7, 9)}
    run = onnx_debugger.compare(path, candidate="ort-webgpu", inputs=inputs, out=tmp_path / "run").run
    result = onnx_debugger.fix(run, tmp_path / "fixed")
    assert result.cured
    assert is_right(result, onnx.load(path), inputs)


@slow
def test_a_remedy_that_fails_at_a_fresh_size_is_no_cure(fix, monkeypatch):
    """This rewrite holds only at the batch that the run has seen."""
    frozen = build(STEPS.replace("Cos(a)", "Sin(q)").replace("[second]", "p = Add(a, k) q = Reshape(p, size) [second]"))
    frozen.graph.initializer.extend(map(from_array, (np.float32(np.pi / 2), np.array([3, 8])), ("k", "size")))
    rewrite = Rewrite("Freeze the batch", ("second",), Graph(Path("frozen.onnx"), frozen, {}, needs_repair=True))
    monkeypatch.setattr("onnx_debugger.mending.steps.rewrites.rewrites_of", lambda *_: iter([rewrite]))
    result = fix({"*Cos": "scale:1.1"}, inputs=X)
    assert remedies(result) == [("fallback", ("second",), (0,))]
    assert [each.outcome[:24] for each in result.tried] == ["On 'fresh values at 4x8'"]


@slow
def test_a_later_remedy_makes_an_earlier_one_spare(tmp_path, monkeypatch):
    """1.16.3 gets both wrong. Only the first has a rewrite here, and the release that cures the second cures both."""
    require(old := "ort-cpu:version=1.16.3")
    model = """m (float[1,1,4,4] x) => (float[1,1,2,2] y, float[1,1,4,4] z) {
        [pool] y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1, count_include_pad = 1>(x)
        [narrow] h = Cast<to = 10>(x) [wide] w = Cast<to = 1>(h) z = Sub(w, x)
    }"""

    def only_pools(graph, nodes, *more):
        return rewrites_of(graph, [each for each in nodes if each == "pool"], *more)

    monkeypatch.setattr("onnx_debugger.mending.steps.rewrites.rewrites_of", only_pools)
    run = onnx_debugger.compare(save(tmp_path, model), candidate=old, out=tmp_path / "run").run
    result = onnx_debugger.fix(run, tmp_path / "fixed", installs=False)
    assert remedies(result) == [("release", (), (0, 1))]
