"""Windows and macOS, simulated: their rules for open files, their launchers and their GPUs."""

import contextlib
import errno
import gc
import os
import platform
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import users
from support import chain

from onnx_debugger import DebuggerError, open_run
from onnx_debugger.bundle import archive
from onnx_debugger.bundle.environment import describe_machine
from onnx_debugger.runtimes.backend import Backend
from onnx_debugger.runtimes.catalog import default_candidate
from onnx_debugger.runtimes.interpreter import Interpreter
from onnx_debugger.runtimes.registry import parse_spec
from onnx_debugger.store import renaming
from onnx_debugger.store.run import drop_drafts
from onnx_debugger.tensors.workspace import Workspace

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the simulation reads /proc, and runs shell scripts")


@pytest.fixture
def refuse(monkeypatch):
    """Make a rename fail as on Windows, whenever a function of its source and its target says so."""
    real = Path.replace

    def install(is_refused):
        def replace(source, target):
            if is_refused(source, target):
                raise PermissionError(errno.EACCES, "Access is denied", str(source))
            return real(source, target)

        monkeypatch.setattr(Path, "replace", replace)

    monkeypatch.setattr(renaming, "PAUSES", (0, 0))
    return install


def is_in_use(folder):
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if any(each.path.startswith(f"{folder}/") for each in (*process.open_files(), *process.memory_maps())):
                return True
    return False


@pytest.mark.parametrize("with_fault", [False, True])
def test_no_process_has_a_file_of_the_draft_open_when_it_is_renamed(compare, with_faults, refuse, with_fault):
    refuse(lambda source, target: is_in_use(source))
    large = "m (float[600,600] x) => (float[600,600] y) { [sin] s = Sin(x) y = Neg(s) }"
    result = with_faults({"sin": "element"}, large) if with_fault else compare(large)
    assert open_run(result.run).tensor("y", "candidate").shape == (600, 600)


@pytest.mark.parametrize("born_late", [False, True])
def test_a_launchers_child_is_gone_when_the_worker_has_ended(tmp_path, monkeypatch, born_late):
    launcher = tmp_path / "python"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(0o755)
    (tmp_path / "data").mkdir()
    with Backend(parse_spec(f"ort-cpu:python={launcher}"), Workspace(tmp_path / "data")) as backend:
        if born_late:  # The child is in no list of children, and is still importing.
            monkeypatch.setattr(psutil.Process, "children", lambda *_, **__: [])
            (tmp_path / "sitecustomize.py").write_text(
                f"import time; open({str(tmp_path / 'born')!r}, 'w').close(); time.sleep(0.5)"
            )
            monkeypatch.setenv("PYTHONPATH", str(tmp_path))
            backend.start()
            while not (tmp_path / "born").exists():
                time.sleep(0.01)
        else:  # TerminateProcess returns before the process has ended.
            backend.wait()
            monkeypatch.setattr(psutil.Process, "kill", slow_kill)
        assert is_in_use(tmp_path / "data")
    assert not is_in_use(tmp_path / "data")


def slow_kill(process):
    process.suspend()
    threading.Timer(0.5, os.kill, (process.pid, 9)).start()


def test_a_rename_outlasts_a_virus_scanner(compare, refuse):
    refusals = [True, True]
    refuse(lambda source, target: refusals and refusals.pop())
    assert open_run(compare(chain(1)).run).result.verdict == "agree"
    assert not refusals


@pytest.mark.parametrize("stuck", [{"run"}, {"draft"}, {"draft", "replaced"}])
def test_a_rename_that_fails_for_good_loses_neither_run(compare, refuse, tmp_path, stuck):
    compare(chain(1))
    refuse(lambda source, target: ("draft" if source.match("*.partial/run") else source.name) in stuck)
    with pytest.raises(DebuggerError, match="Access is denied") as refusal:
        compare("m (float[300,300] x) => (float[300,300] y) { y = Neg(x) }")
    message = str(refusal.value)
    del refusal  # With its frames go the handles, which delete the tensors of a draft.
    gc.collect()
    drop_drafts(tmp_path)
    [new] = tmp_path.glob(".*/run")
    older = new.with_name("replaced") if "replaced" in stuck else tmp_path / "run"
    assert f"'{new}'" in message
    assert f"'{older}'" in message
    assert np.array_equal(open_run(new).tensor("y", "candidate"), -open_run(new).tensor("x", "baseline"))
    assert open_run(older).result.checked == 1


def test_a_bundle_that_cannot_take_its_place_is_kept(refuse, tmp_path):
    refuse(lambda source, target: True)
    with pytest.raises(DebuggerError) as refusal:
        archive.publish({archive.MANIFEST: b"{}"}, tmp_path / "bug.zip")
    [kept] = tmp_path.iterdir()
    assert archive.is_bundle(kept)
    assert str(kept) in str(refusal.value)


def test_coreml_is_the_default_on_a_mac_and_its_float16_is_a_cost(compare, monkeypatch, tmp_path):
    users.add_provider(tmp_path, "CoreML")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr("onnx_debugger.runtimes.catalog.has_nvidia_gpu", lambda: False)
    spec, _ = default_candidate()
    result = compare(chain(3), spec)
    assert (spec, result.verdict, result.checked) == ("ort:provider=CoreML", "agree", 3)
    assert any("ModelFormat=MLProgram" in note for note in result.notes)


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("MLComputeUnits=CPUAndGPU", ["ModelFormat=MLProgram"]),
        ("ModelFormat=MLProgram", []),
        ("ModelFormat=MLProgram,AllowLowPrecisionAccumulationOnGPU=1", ["AllowLowPrecisionAccumulationOnGPU=0"]),
        ("MLComputeUnits=CPUOnly", []),
        ("MLComputeUnits=CPUAndNeuralEngine", []),
        ("flags=COREML_FLAG_USE_CPU_AND_GPU", ["flags=COREML_FLAG_USE_CPU_AND_GPU|COREML_FLAG_CREATE_MLPROGRAM"]),
    ],
)
def test_coreml_reaches_float32_without_leaving_the_gpu(options, settings):
    spec = parse_spec(f"ort:provider=coreml,{options}")
    assert [f"{each.name}={each.value}" for each in spec.precision_settings()] == settings
    assert not spec.at_full_precision().precision_settings()


@pytest.mark.parametrize(
    ("system", "tool", "output", "gpu"),
    [
        ("Windows", "powershell", "AMD Radeon RX 7600, 31.0.24027", "AMD Radeon RX 7600"),
        ("Darwin", "system_profiler", "Graphics/Displays:\n    Apple M2:\n      Chipset Model: Apple M2", "Apple M2"),
    ],
)
def test_the_systems_gpu_counts(monkeypatch, tmp_path, system, tool, output, gpu):
    users.add_tool(monkeypatch, tmp_path, "nvidia-smi", "")
    users.add_tool(monkeypatch, tmp_path, tool, output)
    monkeypatch.setattr(platform, "system", lambda: system)
    assert describe_machine(Interpreter(()))["GPU"] == gpu
    assert parse_spec("python:module=mine").arguments(Path)["uses_gpu"]
