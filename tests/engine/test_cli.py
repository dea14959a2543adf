import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import planted
import psutil
import pytest
from support import CASES, build, chain, command, network, save

from onnx_debugger import DebuggerError, open_run

BUG = CASES / "ort-resize-nearest-floor"


def healthy_comparison(folder):
    return [sys.executable, "-m", "onnx_debugger", "compare", save(folder, chain(1)), "--candidate", "ort-cpu"]


def test_a_divergence_exits_1_with_the_answer_first(tmp_path):
    arguments = ["--inputs", BUG / "inputs.npz", "--baseline", "reference", "--candidate", "ort-cpu"]
    done = command("compare", BUG / "model.onnx", *arguments, cwd=tmp_path)

    lines = done.stdout.splitlines()
    assert done.returncode == 1
    assert lines[0] == "DIVERGES  ort-cpu against reference, 11 nodes checked"
    assert lines[2] == '  Resize "n6" (node 7 of 11)    1x1x2x2x26 -> 1x1x2x2x64'
    (run,) = (tmp_path / "runs").iterdir()
    assert open_run(run).result.first_divergence == "n6"
    assert [line.split("onnx-debugger ")[1].split()[0] for line in lines[-4:]] == ["app", "fix", "bundle", "bisect"]


def test_json_is_all_that_standard_output_holds(tmp_path):
    (tmp_path / "chatty.py").write_text("import os, planted\nos.write(1, b'hello')\nprepare = planted.prepare\n")
    arguments = ["--candidate", "python:module=chatty", "--dim", "batch=3", "--out", "run", "--json"]
    done = command("compare", save(tmp_path, network()), *arguments, cwd=tmp_path, env=planted.environment({}))

    document = json.loads(done.stdout)
    assert done.returncode == 0
    expected = {"schema": 1, "verdict": "agree", "run": "run", "first_divergence": None, "findings": []}
    assert expected.items() <= document.items()
    assert {"name": "conv1", "op_type": "Conv", "status": "identical"}.items() <= document["nodes"][0].items()
    assert document["inputs"][0]["shape"] == [3, 4, 12, 12]


def test_inconclusive_exits_3(tmp_path):
    path, env = save(tmp_path, chain(1)), planted.environment({"n0": "unsupported"})
    done = command("compare", path, "--candidate", planted.SPEC, cwd=tmp_path, env=env)
    assert (done.returncode, done.stdout.split()[0]) == (3, "INCONCLUSIVE")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--candidate", "ort-cuda"], "ort-cuda is unavailable: "),
        (["--candidate", "cupy"], "device=emulated"),
        (["--shape", "t0=big"], "--shape images=1x3x224x224"),
        (["--out", "."], "is left alone"),
        (["--disk", "much"], "500MB or 2GiB"),
        (["--seed", "many"], "not a valid integer"),
        (["--candidat", "reference"], "--candidate"),
    ],
)
def test_bad_usage_exits_2_with_the_cause_and_the_fix(tmp_path, arguments, message):
    done = command("compare", save(tmp_path, chain(1)), *arguments, cwd=tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("size", "shown"), [("3MiB", "3 MiB"), ("2.1 mb", "2 MiB"), ("4.2M", "4 MiB"), ("1048576", "1 MiB")]
)
def test_a_budget_is_read_in_the_usual_units(tmp_path, size, shown):
    path = save(tmp_path, build("m (float[2000000] x) => (float[2000000] y) { t = Sin(x) y = Cos(t) }"))
    done = command("compare", path, "--candidate", "ort-cpu", "--disk", size, cwd=tmp_path)
    assert f"Past the disk budget of {shown}" in done.stdout


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX pipes")
@pytest.mark.parametrize(("stream", "options"), [("stdout", []), ("stdout", ["--json"]), ("stderr", [])])
def test_a_closed_pipe_gives_no_verdict(tmp_path, stream, options):
    reader, writer = os.pipe()
    os.close(reader)
    line = healthy_comparison(tmp_path)
    done = subprocess.run([*line, *options], cwd=tmp_path, **{stream: writer})
    os.close(writer)
    assert done.returncode == 141


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
def test_progress_stays_out_of_the_json_when_standard_error_is_closed(tmp_path):
    line = healthy_comparison(tmp_path)
    done = subprocess.run(["sh", "-c", '"$@" --json 2>&-', "sh", *line], cwd=tmp_path, capture_output=True)
    assert json.loads(done.stdout)["verdict"] == "agree"


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX terminal")
@pytest.mark.parametrize("no_colour", ["", "1"])
def test_a_terminal_gets_a_progress_bar_and_colour_unless_that_is_switched_off(tmp_path, no_colour):
    screen, terminal = os.openpty()
    line = healthy_comparison(tmp_path)
    env, shown = os.environ | {"TERM": "xterm", "NO_COLOR": no_colour}, b""
    with subprocess.Popen(line, cwd=tmp_path, env=env, stdout=terminal, stderr=terminal), contextlib.suppress(OSError):
        os.close(terminal)
        while part := os.read(screen, 4096):  # Linux raises once the command has ended.
            shown += part
    os.close(screen)
    assert b"0:00:0" in shown
    assert (b"AGREE  ort-cpu" if no_colour else b"\x1b[32m\x1b[1mAGREE\x1b[0m") in shown


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for nvidia-smi is a shell script")
def test_an_nvidia_gpu_that_does_not_start_is_never_replaced_by_the_cpu(tmp_path):
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: a simulated card'\n")
    tool.chmod(0o755)
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": ""}
    done = command("compare", save(tmp_path, chain(1)), cwd=tmp_path, env=env)
    assert done.returncode == 2
    assert "has an NVIDIA GPU, but" in done.stderr


def test_inspect_prints_a_models_text_as_text(tmp_path):
    model = build("m (float[n,2] x) => (float[n,2] y) { y = Sin(x) }")
    model.graph.node[0].name = name = "[red]:smile:\x1b[2J\n"
    path = save(tmp_path, model)
    assert r"[red]:smile:\x1b[2J\n" in command("inspect", path, cwd=tmp_path).stdout
    (node,) = json.loads(command("inspect", path, "--shape", "x=5x2", "--json", cwd=tmp_path).stdout)["nodes"]
    assert (node["name"], node["outputs"][0]["shape"], node["outputs"][0]["dtype"]) == (name, [5, 2], "float32")


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGHUP", "SIGKILL"])
def test_no_worker_and_no_half_run_outlives_an_interruption(compare, tmp_path, ending):
    earlier = compare(chain(2))
    env = os.environ | planted.environment({"n1": "hang"}) | {"PLANTED_LOG": str(log := tmp_path / "log")}
    line = [sys.executable, "-m", "onnx_debugger", "compare", "model.onnx", "--candidate", planted.SPEC, "--out", "run"]

    def undo_nohup():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    with subprocess.Popen(line, cwd=tmp_path, env=env, stderr=subprocess.PIPE, preexec_fn=undo_nohup) as process:
        while not log.exists() and process.poll() is None:
            time.sleep(0.05)
        workers = psutil.Process(process.pid).children()
        process.send_signal(getattr(signal, ending))
        assert b"Traceback" not in process.communicate(timeout=60)[1]

    alive = [each for each in psutil.wait_procs(workers, timeout=5)[1] if each.status() != psutil.STATUS_ZOMBIE]
    assert workers
    assert alive == []
    assert process.returncode not in (0, 1)
    assert open_run(tmp_path / "run").result == earlier
    assert ending == "SIGKILL" or not list(tmp_path.glob(".*"))


def test_stored_tensors_go_by_their_sample(compare, tmp_path):
    result = compare(BUG / "model.onnx", "ort-cpu", baseline="reference", inputs=BUG / "inputs.npz")
    run, tensor = open_run(result.run), result.findings[0].tensor
    assert [(each.name, each.verdict) for each in result.samples] == [(result.findings[0].sample, "diverges")]
    assert run.tensor(tensor, "candidate", sample="inputs").shape == (1, 1, 2, 2, 64)
    assert run.tensor(tensor, "candidate", sample="another") is None


def test_a_run_can_be_moved_and_one_from_a_later_release_is_refused(compare, tmp_path):
    result = compare(chain(2))
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert open_run(moved).result.nodes == result.nodes
    assert open_run(moved).tensor("t2", "candidate").shape == (4, 16)

    (moved / "run.json").write_text(json.dumps({"onnx_debugger_run": 99}))
    with pytest.raises(DebuggerError, match="later release"):
        open_run(moved)


def test_the_engine_imports_none_of_the_apps_libraries():
    parts = ("api", "cli", "kernels", "method.report", "inspection.inspect", "bundle.build")
    code = f"import sys, {', '.join(f'onnx_debugger.{part}' for part in parts)}; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "onnx" in modules
    assert not {"streamlit", "plotly", "netron", "onnxruntime"} & set(modules)
