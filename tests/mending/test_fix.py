"""`fix` on real bugs: the folder that it writes, and what it refuses."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from deployed import mismatches, outputs_of_script
from support import CASES, build, case, command, require, save

import onnx_debugger
from onnx_debugger import DebuggerError
from onnx_debugger.mending import model_file, search
from onnx_debugger.mending.folder import outputs_of
from onnx_debugger.sample_models import SAMPLES
from onnx_debugger.store.follow_ups import load_fix

slow = pytest.mark.slow
PAIRS, RELEASED = (CASES.parent / name for name in ("pairs", "released"))
HOSTILE = 'x"""\nraise SystemExit(3) # <script>|`'


def run_of_case(name, out):
    known, folder = case(name), CASES / name
    require(known["baseline"], known["candidate"])
    sides = {role: known[role] for role in ("baseline", "candidate")}
    return onnx_debugger.compare(folder / "model.onnx", inputs=folder / "inputs.npz", out=out, **sides).run


def run_of_sample(name, folder):
    sample = SAMPLES[name]
    require(sample.candidate or "ort-cpu")
    model, inputs = sample.write(folder)
    sides = {"baseline": sample.baseline, "candidate": sample.candidate or "ort-cpu:opt=all"}
    return onnx_debugger.compare(model, sample.write_other(folder), inputs=inputs, out=folder / "run", **sides).run


def kinds(fix):
    return [each.kind for each in fix.remedies]


def wrong_outputs(folder, spec, source, **options):
    outputs = outputs_of_script(folder, spec, np.load(source / "inputs.npz"))
    return mismatches(outputs, np.load(source / "expected.npz"), **options)


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    """A run in which one pass cures a cut of the model, and only another cures the model."""
    return run_of_case("opt-qdq-maxpool-negative-scale", tmp_path_factory.mktemp("pooled") / "run")


def test_the_command_finds_the_pass_that_cures_the_whole_model(pooled, tmp_path):
    done = command("fix", pooled, "--output", "fixed", "--json", cwd=tmp_path)
    result = json.loads(done.stdout)
    assert (done.returncode, result["cured"]) == (0, True)
    assert result["spec"] == "ort-cpu:version=1.16.3,opt=all,disable=QDQSelectorActionTransformer"
    assert [(each["kind"], each["findings"]) for each in result["remedies"]] == [("setting", [0])]
    assert result["before"]["error"] > 1 > 1e-6 > result["after"]["error"]
    assert result["samples"] == ["inputs", "fresh values"]
    assert load_fix(onnx_debugger.open_run(pooled)).cured
    assert [path.name for path in tmp_path.iterdir()] == ["fixed"]

    moved = (tmp_path / "fixed").rename(tmp_path / "moved elsewhere")
    assert wrong_outputs(moved, result["spec"], CASES / "opt-qdq-maxpool-negative-scale") == []
    assert (moved / "requirements.txt").read_text().split() == ["numpy<2", "onnxruntime==1.16.3"]
    assert "`model.onnx` alone is not cured" in (moved / "report.md").read_text()
    right, before, after = (outputs_of(moved)[each]["y"] for each in ("right", "before", "after"))
    assert np.allclose(right, after)
    assert not np.allclose(right, before)

    (moved / "run.py").write_text("# The user's own edit.")
    with pytest.raises(DebuggerError, match=r"'run\.py' in .* has been edited"):
        onnx_debugger.fix(pooled, moved)


def test_nothing_of_the_users_is_replaced(pooled, tmp_path, monkeypatch):
    (mine := tmp_path / "mine").mkdir()
    (mine / "model.onnx").write_text("mine")
    monkeypatch.chdir(mine)
    for output, words in {
        tmp_path: "working folder",
        mine / "model.onnx": "is a file",
        Path(pooled) / "fixed": "lies in the run",
    }.items():
        with pytest.raises(DebuggerError, match=words):
            onnx_debugger.fix(pooled, output)
    monkeypatch.chdir(tmp_path.parent)
    with pytest.raises(DebuggerError, match="no part of an earlier fix"):
        onnx_debugger.fix(pooled, mine)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


@pytest.mark.parametrize("tolerance", [0, -1, float("nan"), float("inf")])
def test_a_tolerance_must_be_a_share(pooled, tmp_path, tolerance):
    with pytest.raises(DebuggerError, match="Give a share above 0"):
        onnx_debugger.fix(pooled, tmp_path / "fixed", tolerance=tolerance)


def test_frozen_scales_run_at_odd_sizes(tmp_path):
    fix = onnx_debugger.fix(run_of_sample("frozen-scales", tmp_path), tmp_path / "fixed")
    assert (fix.cured, kinds(fix), fix.before.error) == (True, ["rewrite"], None)
    outputs = outputs_of_script(fix.folder, fix.spec, {"image": np.ones((1, 3, 37, 51), np.float32)})
    assert outputs["output"].shape == (1, 7, 37, 51)


@slow
def test_the_model_keeps_its_interface_and_names_stay_text(tmp_path, monkeypatch):
    graph = """m (float[batch,26] x, float[batch,64] bias) => (float[batch,64] z, float[batch,64] y)
        <int64[1] sizes = {64}> {
            y = Resize<mode = "nearest", nearest_mode = "floor", axes = [1],
                coordinate_transformation_mode = "asymmetric">(x,,, sizes)
            p = MatMul(y, w) z = Add(p, bias)
        }"""
    model = build(graph, opset=18, w=(64, 64))
    model.graph.node[0].name = model.graph.node[0].input[0] = model.graph.input[0].name = HOSTILE
    onnx.helper.set_model_props(model, {"labels": "cat,dog"})
    run = onnx_debugger.compare(save(tmp_path, model), baseline="reference", candidate="ort-cpu", out=tmp_path / "run")
    monkeypatch.setattr(model_file, "LARGEST_FILE", 1000)
    for _ in range(2):  # The second replaces the first.
        fix = onnx_debugger.fix(run.run, tmp_path / "fixed")
    assert kinds(fix) == ["rewrite"]
    assert (tmp_path / "fixed" / "model.onnx.data").stat().st_size == 64 * 64 * 4
    mended = onnx.load(tmp_path / "fixed" / "model.onnx")
    onnx.checker.check_model(mended, full_check=True)
    assert (mended.graph.input, mended.graph.output) == (model.graph.input, model.graph.output)
    assert mended.metadata_props == model.metadata_props
    feeds = {HOSTILE: np.ones((5, 26), np.float32), "bias": np.ones((5, 64), np.float32)}
    assert list(outputs_of_script(fix.folder, fix.spec, feeds)) == ["z", "y"]
    assert "<script>" not in (tmp_path / "fixed" / "report.md").read_text()


@slow
def test_a_run_that_agrees_has_nothing_to_fix(tmp_path):
    model = save(tmp_path, "m (float[2] x) => (float[2] y) { y = Neg(x) }")
    onnx_debugger.compare(model, candidate="ort-cpu:opt=all", out=tmp_path / "run")
    done = command("fix", "run", "--output", "fixed", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "no finding and no defect" in done.stderr
    assert not (tmp_path / "fixed").exists()


@slow
def test_the_three_findings_of_a_first_format_run_are_cured_together(tmp_path):
    run = shutil.copytree(RELEASED / "edbf8b8" / "run", tmp_path / "run")
    fix = onnx_debugger.fix(run, tmp_path / "fixed")
    assert fix.cured
    assert sorted(index for each in fix.remedies for index in each.findings) == [0, 1, 2]


@slow
@pytest.mark.parametrize("name", sorted(path.parent.name for path in PAIRS.glob("*/case.json")))
def test_a_broken_conversion_is_mended(tmp_path, name):
    models = (PAIRS / name / each for each in ("original.onnx", "converted.onnx"))
    run = onnx_debugger.compare(*models, inputs=PAIRS / name / "inputs.npz", out=tmp_path / "run").run
    fix = onnx_debugger.fix(run, tmp_path / "fixed")
    assert kinds(fix) == ["precision" if name.startswith("quant") else "rewrite"]
    share = 0.01 if name.startswith(("quant", "half")) else 2e-5
    assert wrong_outputs(fix.folder, fix.spec, PAIRS / name, share=share) == []


@slow
@pytest.mark.parametrize("name", SAMPLES)
def test_each_sample_is_mended_in_the_model(tmp_path, name):
    fix = onnx_debugger.fix(run_of_sample(name, tmp_path), tmp_path / "fixed")
    assert kinds(fix) == ["precision" if name == "float16-overflow" else "rewrite"]
    assert fix.after.error < (0.01 if fix.widening else 1e-5)
    assert fix.before.error is None or fix.before.error > 0.01
    assert any("simulated" in note for note in fix.notes) == SAMPLES[name].simulated


@slow
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("ov-relu-nan", "fallback"),
        ("ort-resize-trilinear-refused", "release"),
        ("ort-attention-causal-decode", "release"),  # Its right side is `reference`, so the release takes a search.
    ],
)
def test_with_no_rewrite_the_last_resorts_cure(tmp_path, monkeypatch, name, kind):
    monkeypatch.setattr("onnx_debugger.mending.steps.rewrites.rewrites_of", lambda *_: iter(()))
    fix = onnx_debugger.fix(run_of_case(name, tmp_path / "run"), tmp_path / "fixed")
    assert kinds(fix) == [kind]
    assert wrong_outputs(fix.folder, fix.spec, CASES / name) == []
    if kind == "release":
        with pytest.raises(RuntimeError, match="This release of the runtime gets the model wrong"):
            wrong_outputs(fix.folder, case(name)["candidate"], CASES / name)


@slow
def test_a_copy_that_cannot_take_the_originals_nodes_falls_back_on_them(tmp_path, monkeypatch):
    monkeypatch.setitem(search.STEPS, "Putting the original's nodes back", lambda goal: ())
    source = PAIRS / "convert-resize-10-11"
    models = source / "original.onnx", source / "converted.onnx"
    run = onnx_debugger.compare(*models, inputs=source / "inputs.npz", out=tmp_path / "run").run
    fix = onnx_debugger.fix(run, tmp_path / "fixed")
    assert kinds(fix) == ["fallback"]
    assert wrong_outputs(fix.folder, fix.spec, source) == []


@slow
def test_a_fix_that_is_stopped_leaves_the_earlier_one_whole(pooled, tmp_path):
    def stop(stage, *_):
        if "run.py" in stage:
            raise KeyboardInterrupt

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    onnx_debugger.fix(pooled, tmp_path / "fixed")
    earlier = files()
    with pytest.raises(KeyboardInterrupt):
        onnx_debugger.fix(pooled, tmp_path / "fixed", progress=stop)
    assert files() == earlier
