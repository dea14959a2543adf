"""Programs written against a release keep working, and what it stored opens whole. `record.py` wrote the folders."""

import dataclasses
import json
import shutil
import zipfile
from pathlib import Path

import pytest
from bundle.bundles import Unpacked, repro
from released import record
from support import command

from onnx_debugger import open_run
from onnx_debugger.bundle.archive import read_bundle
from onnx_debugger.sweep.store import open_sweep

RECORDS = sorted(Path(__file__).parent.glob("*/record.json"))


@pytest.fixture(params=RECORDS, ids=lambda path: path.parent.name)
def release(request):
    return request.param.parent


@pytest.fixture
def promised(release):
    return json.loads((release / "record.json").read_text())


def within(now, then):
    """Return today's value as JSON, without the fields that were added since."""
    now = json.loads(json.dumps(now, default=dataclasses.asdict))
    if isinstance(then, dict):
        return {key: within(now[key], value) for key, value in then.items()}
    if isinstance(then, list):
        return [within(*pair) for pair in zip(now, then, strict=True)]
    return now


@pytest.mark.parametrize(("part", "surface"), [("python", record.python_surface), ("commands", record.command_surface)])
def test_every_function_argument_and_flag_is_still_there(promised, part, surface):
    today = surface()
    for name, facts in promised[part].items():
        for fact, then in facts.items():
            now = today[name][fact]
            if fact == "positional":
                assert now[: len(then)] == then, name
            elif fact == "required":
                assert set(now) <= set(then), name
            else:
                assert set(then) <= set(now), name


def test_every_json_field_is_still_printed_and_the_findings_keep_their_labels(promised, tmp_path):
    documents = record.printed_documents(tmp_path)
    for name, fields in promised["fields"].items():
        assert set(fields) - record.fields_of(documents[name]) == set(), name

    def labels(result):
        keys = ("kind", "nodes", "needs_context", "wrong_side", "optimizers", "pattern", "tensor", "input_shapes")
        return [[finding[key] for key in keys] for finding in result["findings"]]

    assert labels(documents["compare"]) == labels(promised["run"])


def test_a_run_opens_whole(release, promised, monkeypatch):
    monkeypatch.chdir(release)
    run = open_run("run")
    assert within(run.result, promised["run"]) == promised["run"]
    assert record.tensors_of(run) == promised["tensors"]


@pytest.mark.parametrize(("finding", "operators"), [(0, ["Resize"]), (1, ["Relu", "Clip"]), (2, ["Sin"])])
def test_each_finding_of_a_run_can_be_bundled(release, promised, tmp_path, finding, operators):
    bundle = Unpacked(release / "run", tmp_path, finding=finding, seconds=0)
    assert bundle.operators == operators
    for label in ("pattern", "wrong_side", "optimizers"):
        then = promised["run"]["findings"][finding][label]
        assert within(getattr(bundle.manifest.finding, label), then) == then


def test_a_bundle_opens_whole_and_runs(release, tmp_path):
    with zipfile.ZipFile(release / "bundle.zip") as files:
        files.extractall(tmp_path)
    manifest = json.loads((tmp_path / "bundle.json").read_text())
    del manifest["onnx_debugger_bundle"]

    bundle = read_bundle(release / "bundle.zip")
    assert within(bundle.manifest, manifest) == manifest
    assert bundle.environment == json.loads((tmp_path / "environment.json").read_text())
    assert repro(tmp_path).returncode == 1


def test_a_sweep_opens_whole_with_its_runs(release, promised, monkeypatch):
    monkeypatch.chdir(release)
    sweep = open_sweep(Path("sweep"))
    assert within(sweep, promised["sweep"]) == promised["sweep"]
    verdicts = [model.run and open_run(model.run).result.verdict for model in sweep.models]
    assert verdicts == ["diverges", "agree", None]


def test_a_sweep_can_be_run_again_over_its_folder(release, tmp_path):
    shutil.copytree(release / "sweep", tmp_path / "sweep")
    record.write_models(tmp_path)
    done = command("sweep", "models", *record.SIDES, "--out", "sweep", "--json", cwd=tmp_path)
    assert [model["verdict"] for model in json.loads(done.stdout)["models"]] == ["diverges", "agree", "unreadable"]
