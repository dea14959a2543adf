"""What the home page lists, deletes and clears away."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from onnx_debugger import DebuggerError
from onnx_debugger.store.run import draft_run
from onnx_debugger.sweep.store import new_token
from onnx_debugger.ui import shelf
from onnx_debugger.ui.panels import stored
from onnx_debugger.ui.site import Site

STORED = Path(__file__).parents[1] / "released" / "edbf8b8"
DIE_IN_DRAFTS = """
import os, pathlib, sys
from onnx_debugger.store.run import draft_run
drafts = [draft_run(pathlib.Path(out)) for out in sys.argv[1:]]
workspaces = [draft.__enter__() for draft in drafts]
os._exit(1)
"""


@pytest.fixture
def site(tmp_path):
    return Site(local=True, runs=shutil.copytree(STORED, tmp_path / "runs"))


def names(site):
    return {item.path.name: item.kind for item in shelf.items(site)}


def files_in(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("damaged", [False, True])
def test_deleting_removes_all_that_the_debugger_wrote_and_nothing_else(site, damaged):
    own = ["run/notes.txt", "run/data/mine.npy", "sweep/runs/mine.json", "photos.zip"]
    own += [f"training/{name}" for name in ("run.json", "tensors.json", "sweep.json", "junit.xml", ".lock")]
    for name in own:
        (site.runs / name).parent.mkdir(exist_ok=True)
        (site.runs / name).write_text("{}")
    site.bundles.mkdir()
    (site.runs / "bundle.zip").rename(site.bundles / "bug-1.zip")
    for name in ("run/run.json", "sweep/sweep.json", "bundles/bug-1.zip") * damaged:
        (site.runs / name).write_text("damaged")
    assert names(site) == {"run": "run", "sweep": "sweep", "bug-1.zip": "bundle"}
    assert {item.kind: shelf.delete(item) for item in shelf.items(site)} == {"run": 0, "sweep": 0, "bundle": 1}
    assert files_in(site.runs) == {site.runs / name for name in (*own, "record.json")}
    assert names(site) == {}


def test_another_program_s_zip_is_not_offered_for_deletion(site):
    with zipfile.ZipFile(site.runs / "thesis.zip", "w") as archive:
        archive.writestr("bundle.json", '{"name": "my data"}')
    assert "thesis.zip" not in names(site)


def test_a_fault_of_the_whole_model_has_its_row(site):
    document = json.loads((file := site.runs / "run/run.json").read_text())
    document["result"]["findings"][0] |= {"nodes": [], "needs_context": True}
    file.write_text(json.dumps(document))
    assert "at the whole model" in stored._describe_run(file.parent)


def test_a_running_sweep_is_not_deleted(site):
    new_token(site.runs / "sweep").touch()
    with pytest.raises(DebuggerError, match="still writing"):
        shelf.delete(shelf.Item("sweep", site.runs / "sweep"))


def test_a_stranger_sees_only_the_folder_of_runs(site, tmp_path):
    (site.runs / "sweep").rename(tmp_path / "beside")
    assert names(site).keys() - names(Site(local=False, runs=site.runs)).keys() == {"beside"}


def test_only_abandoned_drafts_are_cleared(site):
    subprocess.run([sys.executable, "-c", DIE_IN_DRAFTS, site.runs / "killed", site.runs / "finished"], check=False)
    [finished], [killed] = site.runs.glob(".finished.*/run"), site.runs.glob(".killed.*")
    shutil.copytree(STORED / "run", finished, dirs_exist_ok=True)
    # These name no process of this machine.
    recent, old, foreign = (site.runs / f".{name}.abcd1234.partial" for name in ("recent", "old", "foreign"))
    for folder in (recent / "run", old / "run", foreign / "mine"):
        folder.mkdir(parents=True)
    for path in (old, old / "run", foreign, foreign / "mine"):
        os.utime(path, (0, 0))
    with draft_run(site.runs / "live") as live:
        shelf.clear_drafts(site)
        assert [path.exists() for path in (live.folder, finished, recent, foreign)] == [True] * 4
    assert not killed.exists()
    assert not old.exists()
    assert shelf.Item("run", finished) in shelf.items(site)
