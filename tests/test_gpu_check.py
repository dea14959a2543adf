"""benchmarks/gpu_check.py: its refusals, that it goes on past a failure, and that its steps can fail."""

import json
import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import planted
import psutil
import pytest
from source_tree import ROOT
from uv import find_uv_bin

sys.path.append(str(ROOT / "benchmarks"))
from gpu import comparisons
from gpu.backends import Backend
from gpu.models import convolutional, transformer
from gpu.pytest_run import run_pytest
from gpu.report import Report
from gpu.schedule import run_steps
from gpu.step import Outcome, Step

FINE = partial(Outcome, "passed", "Fine.")
BARE_MACHINE = [
    *("numpy", "onnx==1.23.1", "onnx-ir==1.0.*", "onnxruntime==1.30.*", "cupy-cuda13x", "pytest", "hypothesis"),
    *("click", "rich", "jinja2", "psutil", "pillow", "ml-dtypes", "msgspec", "onnx-shape-inference"),
    "nvidia-cuda-nvrtc==13.*",
]


def run(*line, **environment):
    return subprocess.run(list(map(str, line)), env=os.environ | environment, capture_output=True, text=True)


def refusal(folder, *arguments, flags=(), **environment):
    done = run(sys.executable, *flags, ROOT / "benchmarks" / "gpu_check.py", folder, *arguments, **environment)
    assert (done.returncode, done.stdout) == (2, "")
    assert "Traceback" not in done.stderr
    return done.stderr


def report_in(folder):
    report = json.loads((folder / "gpu-check.json").read_text())
    return report | {"steps": {step["name"]: step for step in report["steps"]}}


def report_of(steps, folder, seconds=120):
    report = Report(folder, time.monotonic(), emulated=True)
    report.expect(steps)
    run_steps(steps, time.monotonic() + seconds, report.record)
    return report.finish(), report_in(folder)


@pytest.fixture
def tree(tmp_path):
    copy = tmp_path / "tree"
    for name in ("benchmarks", "debugger", "docs", "kernels", "sample_models", "tests"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", copy)
    return copy


def test_every_missing_or_old_package_is_named_at_once(tmp_path):
    (old := tmp_path / "onnx-1.9.0.dist-info").mkdir()
    (old / "METADATA").write_text("Name: onnx\nVersion: 1.9.0\n")
    (tmp_path / "rich.py").write_text("raise SystemExit('imported')")
    named = refusal(tmp_path / "out", flags=["-S"], PYTHONPATH=str(tmp_path)).split("pip install")[1].split()
    assert {"cupy-cuda13x", "msgspec", "numpy", "onnx-shape-inference", "pillow", '"onnx>=1.23"'} <= set(named)
    assert "rich" not in named


def test_with_no_gpu_it_points_to_emulation(tmp_path):
    message = refusal(tmp_path / "out", PATH=str(tmp_path))
    assert "no GPU" in message
    assert "--device emulated" in message
    assert not (tmp_path / "out").exists()


def test_a_folder_that_cannot_be_made_is_refused(tmp_path):
    (tmp_path / "file").touch()
    assert "Cannot read or write" in refusal(tmp_path / "file", "--device", "emulated")


def test_a_tree_and_its_workers_import_that_tree_and_not_the_installed_one(tree):
    project = tree / "pyproject.toml"
    project.write_text(project.read_text().replace('\nversion = "', '\nversion = "99', 1))
    worker = (
        "import importlib.metadata as m, onnx_debugger as d, onnx_debugger.kernels as k;"
        "print(m.version('onnx-debugger'), d.__file__, k.__file__, sep='\\n')"
    )
    start = f"os.execl(*[sys.executable] * 2, '-Pc', {worker!r})"
    code = f"import os, source_tree, sys; source_tree.make_importable(); {start}"
    done = run(sys.executable, "-c", code, PYTHONPATH=str(tree / "tests"), TMPDIR=str(tree))
    version, *files = done.stdout.splitlines()
    assert version.startswith("99")
    assert [Path(file).parent for file in files] == [tree / "debugger", tree / "kernels"]


def test_it_goes_on_past_an_error_a_crash_and_a_hang(tmp_path):
    child = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"
    hang = partial(subprocess.run, [sys.executable, "-c", child], start_new_session=True)
    passed, report = report_of(
        [
            Step("hang", hang, 6),
            Step("error", partial(int, "one"), 60),
            Step("crash", os.abort, 60),
            Step("absent", os.abort, 60, "a GPU", on_gpu=True, skip="It is not installed."),
            Step("fine", FINE, 60, "the CPU"),
        ],
        tmp_path,
    )
    steps = report["steps"]
    assert (passed, report["verdict"]) == (False, "failed")
    assert report["summary"] == "Of 5 steps, 3 failed, 1 passed, 1 skipped. None passed on a GPU."
    assert "ValueError" in steps["error"]["log"][-1]
    assert "Aborted" in steps["crash"]["log"][0]
    assert "within its 6 s" in steps["hang"]["summary"]
    assert steps["absent"] == {"name": "absent", "status": "skipped", "summary": "It is not installed.", "seconds": 0}
    pid = int(steps["hang"]["log"][0])
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    assert [path.name for path in tmp_path.iterdir()] == ["gpu-check.json"]


def test_steps_that_find_no_time_are_no_pass_and_time_is_kept_for_the_one_that_runs_alone(tmp_path):
    slow = [Step(f"slow {number}", partial(time.sleep, 600), 60) for number in range(9)]
    passed, report = report_of([Step("timed", FINE, 30, alone=True), *slow], tmp_path, seconds=31)
    assert (passed, report["verdict"]) == (False, "unfinished")
    assert [step["status"] for step in report["steps"].values()] == ["passed", *["not run"] * 9]


def test_the_report_is_whole_after_every_step_and_a_step_that_runs_alone_waits(tmp_path):
    steps = [Step("timed", FINE, 60, alone=True), Step("other", FINE, 60)]
    report, seen = Report(tmp_path, time.monotonic(), emulated=True), []

    def record(step, outcome):
        report.record(step, outcome)
        left = report_in(tmp_path)
        seen.append([left["verdict"], *(step["status"] for step in left["steps"].values())])

    report.expect(steps)
    run_steps(steps, time.monotonic() + 120, record)
    assert seen == [["unfinished", "not run", "passed"], ["unfinished", "passed", "passed"]]
    assert report.finish()
    assert {"numpy", "onnx"} <= report_in(tmp_path)["packages"].keys()


@pytest.mark.parametrize(
    ("bodies", "status"),
    [(["pass", "pytest.skip()"], "passed"), (["pytest.skip()"], "skipped"), (["pass", "assert 41 == 42"], "failed")],
)
def test_tests_pass_only_if_one_ran_and_none_failed(tmp_path, monkeypatch, bodies, status):
    monkeypatch.chdir(tmp_path)
    tests = (f"def test_{number}(): {body}" for number, body in enumerate(bodies))
    Path("test_it.py").write_text("\n".join(["import pytest", *tests]))
    outcome = run_pytest("test_it.py")
    assert outcome.status == status
    assert ("41 == 42" in str(outcome.details["failures"])) == (status == "failed")


@pytest.fixture
def outcome_with(tmp_path, monkeypatch):
    """Do a step's job on a backend that has these faults."""

    def outcome(faults, make_step, *arguments):
        step = make_step(Backend(planted.SPEC, planted.environment(faults), "", False, ""), *arguments)
        monkeypatch.chdir(tmp_path)
        for name, value in (step.environment | {"NVIDIA_TF32_OVERRIDE": "0"}).items():
            monkeypatch.setenv(name, value)
        return step.job()

    return outcome


def test_a_healthy_model_that_diverges_fails_with_the_evidence(outcome_with):
    outcome = outcome_with({"second": "scale"}, comparisons.healthy, convolutional, "float32")
    details = json.loads(json.dumps(outcome.details))
    assert outcome.status == "failed"
    assert [finding["nodes"] for finding in details["findings"]] == [["second"]]
    assert details["nodes"]["second"]["score"] > 1 > details["nodes"]["first"]["score"]


def test_a_product_that_the_backend_did_not_run_is_no_pass(outcome_with):
    assert outcome_with({"scores": "unsupported"}, comparisons.healthy, transformer, "float32").status == "failed"


def test_tf32_that_changed_nothing_is_no_pass(outcome_with):
    assert outcome_with({}, comparisons.healthy, transformer, "TF32").status == "skipped"


@pytest.mark.parametrize(("faults", "status"), [({}, "passed"), ({"gelu": "scale"}, "failed")])
def test_the_planted_faults_must_be_named_and_no_others(outcome_with, faults, status):
    outcome = outcome_with(faults, comparisons.planted_faults, transformer, "float32")
    assert outcome.status == status
    assert len(outcome.details["simulated_faults"]) == 3


@pytest.mark.slow
def test_the_whole_check_passes_on_a_bare_machine(tmp_path, tree):
    python = tmp_path / "bare" / ("Scripts" if os.name == "nt" else "bin") / "python"
    subprocess.run([find_uv_bin(), "venv", "--python", sys.executable, tmp_path / "bare"], check=True)
    subprocess.run([find_uv_bin(), "pip", "install", "--python", python, *BARE_MACHINE], check=True)
    files, bare = set(tree.rglob("*")), {"PYTHONPATH": "", "ONNX_DEBUGGER_NO_SKIPS": "", "CUDA_VISIBLE_DEVICES": "-1"}
    check = partial(run, python, tree / "benchmarks" / "gpu_check.py", tmp_path / "out", **bare)

    assert check().returncode == 2
    done = check("--device", "emulated")
    assert done.returncode == 0, done.stdout + done.stderr
    report = report_in(tmp_path / "out")
    assert report["seconds"] < 8 * 60
    assert report["steps"]["cupy:device=emulated, simulated faults, transformer, float16"]["status"] == "passed"
    assert not any(step.get("on_gpu") for step in report["steps"].values())
    assert set(tree.rglob("*")) == files
    done = run(python, "-m", "pytest", "-m", "nvidia", tree / "tests", **bare)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_pytorch_on_the_cpu_is_a_healthy_candidate(tmp_path):
    pytest.importorskip("torch")
    done = run(sys.executable, ROOT / "benchmarks" / "gpu_check.py", tmp_path, "--device=emulated", "--only=pytorch")
    assert done.returncode == 0, done.stdout + done.stderr
    assert report_in(tmp_path)["steps"]["pytorch, healthy large operators, float16"]["status"] == "passed"
