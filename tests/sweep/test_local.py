"""The command on a cluster that it starts itself."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import onnx
import psutil
import pytest
from sweep import meddling, sweeps

from onnx_debugger import DebuggerError, open_run
from onnx_debugger.sweep.store import is_running, open_sweep
from onnx_debugger.sweep.sweeping import sweep

HOSTILE = "[red]<b>&\x1b[2J\x00"
FAULTS = {"up": "scale:1.5", HOSTILE: "scale:1.5", "falls": "abort", "sleeps": "hang", "odd": "unsupported"}
OPTIONS = ("--candidate", meddling.SPEC, "--timeout", "2")
VERDICTS = {
    "corrupt.onnx": "unreadable",
    "crash.onnx": "diverges",
    "deep/er/one.ONNX": "diverges",
    "fatal.onnx": "inconclusive",
    "hang.onnx": "diverges",
    "healthy.onnx": "agree",
    "two & more.onnx": "diverges",
    "unsupported.onnx": "inconclusive",
}


def listening(process):
    with contextlib.suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            yield from (link.laddr for link in each.net_connections() if link.status == psutil.CONN_LISTEN)


@pytest.fixture
def mixed(tmp_path):
    folder = tmp_path / "first"
    nodes = {"crash": "falls", "fatal": "fatal", "hang": "sleeps", "healthy": "exp", "unsupported": "odd"}
    for name, node in nodes.items():
        sweeps.save(folder / "models" / f"{name}.onnx", node)
    sweeps.save(folder / "models/deep/er/one.ONNX", "up")
    sweeps.save(folder / "models/two & more.onnx", HOSTILE, size=12)
    np.savez(folder / "models/healthy.inputs.npz", x=np.ones((2, 8), np.float32))
    (folder / "models/corrupt.onnx").write_text("no model")
    process = sweeps.start(folder, *OPTIONS, "--json", faults=FAULTS)
    while process.poll() is None and not (folder / "prepared.log").exists():
        time.sleep(0.1)
    addresses = set(listening(psutil.Process(process.pid)))
    done = sweeps.finish(process)
    return SimpleNamespace(folder=folder, done=done, addresses=addresses, junit=(folder / "out/junit.xml").read_bytes())


def test_a_sweep_judges_every_model_despite_the_bad_ones_and_only_once(mixed):
    assert sweeps.verdicts_of(mixed.done) == VERDICTS
    assert mixed.done.returncode == 1
    models = sweeps.models_of(mixed.done)
    assert "worker died" in models["fatal.onnx"]["summary"]
    assert "not an ONNX model" in models["corrupt.onnx"]["summary"]
    for name, model in models.items():
        assert (mixed.folder / model["path"]).samefile(mixed.folder / "models" / name)
        if name not in ("corrupt.onnx", "fatal.onnx"):
            assert open_run(mixed.folder / model["run"]).result.verdict == model["verdict"]
    assert open_run(mixed.folder / models["healthy.onnx"]["run"]).result.inputs[0].origin == "healthy.inputs.npz"
    assert (mixed.folder / "threads").read_text() == os.environ.get("OMP_NUM_THREADS", "")
    assert not list((mixed.folder / "out/runs").glob(".*"))

    bugs = [(bug["operators"], bug["kind"], bug["models"]) for bug in json.loads(mixed.done.stdout)["bugs"]]
    assert bugs == [
        (["Exp"], "values", ["deep/er/one.ONNX", "two & more.onnx"]),
        (["Exp"], "crash", ["crash.onnx"]),
        (["Exp"], "hang", ["hang.onnx"]),
    ]

    assert len(mixed.addresses) >= 4  # The scheduler, its HTTP server, a nanny and a worker.
    assert {address.ip for address in mixed.addresses} == {"127.0.0.1"}

    suite = ElementTree.fromstring(mixed.junit).find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["8", "4", "3"]
    cases = {case.get("name"): case[0] for case in suite.iter("testcase")}
    assert {name: outcome.get("type", "agree") for name, outcome in cases.items()} == VERDICTS
    assert "[red]<b>&\\x1b[2J\\x00" in cases["two & more.onnx"].text

    # Moved, and with new file times, as a CI cache would restore it. The model with no verdict would be tried again.
    moved = shutil.copytree(mixed.folder, mixed.folder.with_name("moved"), copy_function=shutil.copy)
    (moved / "models/fatal.onnx").unlink()
    (moved / "prepared.log").unlink()
    again = sweeps.run(moved, *OPTIONS, faults=FAULTS)
    assert not (moved / "prepared.log").exists()
    assert again.returncode == 1
    assert again.stdout.startswith("DIVERGES")
    assert "0 now, 7 by an earlier sweep" in again.stdout
    assert "2 Exp values scaled output deep/er/one.ONNX, two & more.onnx" in " ".join(again.stdout.split())


@pytest.mark.skipif(os.name == "nt", reason="It signals a process group")
def test_an_interrupted_sweep_keeps_what_is_done_and_resumes(tmp_path):
    sweeps.save(tmp_path / "models/first.onnx", "a_name_that_makes_it_the_largest")
    sweeps.save(tmp_path / "models/second.onnx", "stalls")
    options = ("--candidate", meddling.SPEC, "--workers", "1", "--json")
    process = sweeps.start(tmp_path, *options)
    while process.poll() is None and not ((tmp_path / "stalled").exists() and list(tmp_path.glob("out/runs/*.json"))):
        time.sleep(0.1)
    with pytest.raises(DebuggerError, match="Another sweep is writing"):
        sweep(tmp_path / "models", tmp_path / "out")
    while not open_sweep(tmp_path / "out").models[0].reached and process.poll() is None:
        time.sleep(0.05)
    assert is_running(tmp_path / "out")
    children = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)  # Ctrl-C reaches the workers too.
    assert sweeps.finish(process).returncode == 130
    alive = psutil.wait_procs(children, timeout=2)[1]
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
    assert ElementTree.parse(tmp_path / "out/junit.xml").find("testsuite").get("errors") == "1"
    headline = open_sweep(tmp_path / "out").headline(is_running=is_running(tmp_path / "out"))
    assert headline == "The sweep stopped early: 1 of 2 models compared"

    done = sweeps.run(tmp_path, *options)
    assert done.returncode == 0
    reused = {name: model["reused"] for name, model in sweeps.models_of(done).items()}
    assert reused == {"first.onnx": True, "second.onnx": False}


def test_without_dask_the_message_gives_the_install_command(tmp_path):
    script = "import sys; sys.modules['distributed'] = None; from onnx_debugger.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "sweep", ".", "--out", "out"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 2
    assert b"pip install distributed" in done.stderr


@pytest.mark.parametrize(
    ("models", "out", "options", "message"),
    [
        ("absent", "out", {}, "is no folder"),
        ("models/a.onnx", "out", {}, "is no folder"),
        ("empty", "out", {}, "holds no .onnx file"),
        ("models", "models", {}, "left alone"),
        ("models", "models/a.onnx", {}, "left alone"),
        ("models", "models/a.onnx/out", {}, "Cannot read or write"),
        ("models", "later", {}, "later release"),
        ("models", "out", {"candidate": "openvimo"}, "Did you mean 'openvino'"),
        ("models", "out", {"candidate": "python:module=no_such_backend"}, "is unavailable"),
        ("models", "out", {"tolerance": -1}, "tolerance"),
        ("models", "out", {"model_timeout": 0}, "timeout"),
        ("models", "out", {"scheduler": "tcp://127.0.0.1:1", "workers": 2}, "not both"),
        ("models", "out", {"scheduler": "nonsense://"}, "Cannot reach a Dask scheduler"),
    ],
)
def test_bad_usage_is_refused_and_nothing_is_lost(tmp_path, models, out, options, message):
    model = sweeps.save(tmp_path / "models/a.onnx")
    (tmp_path / "empty").mkdir()
    (tmp_path / "later").mkdir()
    (tmp_path / "later/sweep.json").write_text('{"onnx_debugger_sweep": 99}')
    with pytest.raises(DebuggerError, match=message):
        sweep(tmp_path / models, tmp_path / out, **options)
    assert list(model.parent.iterdir()) == [model]
    assert onnx.load(model).graph.name == "small"


@pytest.mark.slow
def test_each_real_case_gets_the_verdict_of_compare(tmp_path):
    models = shutil.copytree(Path(__file__).parents[1] / "cases", tmp_path / "models")
    (models / "corrupt.onnx").write_bytes(next(models.rglob("model.onnx")).read_bytes()[:99])
    swept = sweeps.models_of(sweeps.run(tmp_path, "--candidate", "openvino", "--json"))
    assert swept.keys() == {path.relative_to(models).as_posix() for path in models.rglob("*.onnx")}
    for name, model in swept.items():
        command = [sweeps.COMMAND, "compare", models / name, "--candidate", "openvino", "--json"]
        command += [] if name == "corrupt.onnx" else ["--inputs", (models / name).with_name("inputs.npz")]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True)
        alone = {"verdict": "unreadable", "findings": []} if done.returncode == 2 else json.loads(done.stdout)
        assert model["verdict"] == alone["verdict"], name
        assert [each["nodes"] for each in model["findings"]] == [each["nodes"] for each in alone["findings"]], name
