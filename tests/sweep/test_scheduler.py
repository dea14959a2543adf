"""A team's cluster: a real `dask scheduler` and two `dask worker` processes, on loopback."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnx.parser
import psutil
import pytest
from distributed import Client
from sweep import meddling, sweeps

from onnx_debugger import DebuggerError, open_run
from onnx_debugger.sweep.sweeping import sweep

LOOPBACK = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")


@contextlib.contextmanager
def dask_cluster(folder):
    """The workers run in `folder`, and find programs there first."""
    environment = sweeps.environment({"up": "scale:1.5"}) | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    with contextlib.ExitStack() as stack:

        def dask(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, "--scheduler-file", "scheduler.json"]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, env=environment))
            stack.callback(process.kill)
            return process

        scheduler = dask("scheduler", "--port", "0")
        workers = [dask("worker", "--no-nanny", "--nthreads", "1", "--local-directory", "scratch") for _ in range(2)]
        with Client(scheduler_file=str(folder / "scheduler.json"), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield SimpleNamespace(folder=folder, address=address, scheduler=scheduler, workers=workers)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("workers")) as running:
        yield running


def stalled_worker(folder, process):
    while not (folder / "stalled").exists():
        assert process.poll() is None, process.communicate()
        time.sleep(0.1)
    return psutil.Process(int((folder / "stalled").read_text()))


def test_each_result_comes_once_though_a_worker_is_killed(tmp_path):
    nodes = {"a": "exp", "b": "up", "c": "stalls", "d": "exp"}
    for name, node in nodes.items():
        sweeps.save(tmp_path / "models" / f"{name}.onnx", node)
    with dask_cluster(tmp_path) as cluster:
        options = ("--candidate", meddling.SPEC, "--scheduler", cluster.address, "--json")
        process = sweeps.start(tmp_path, *options)
        victim = stalled_worker(tmp_path, process)
        victim.kill()
        done = sweeps.finish(process)
        assert sorted(worker.poll() is None for worker in cluster.workers) == [False, True]
        expected = {f"{name}.onnx": "diverges" if node == "up" else "agree" for name, node in nodes.items()}
        assert sweeps.verdicts_of(done) == expected
        runs = [open_run(run).result for run in (tmp_path / "out/runs").iterdir() if run.is_dir()]
        assert sorted((run.model, run.verdict) for run in runs) == sorted(expected.items())
        assert done.stderr.count("Compared") == len(nodes) + 1

        # A scheduler that goes away gives no verdict, and the finished models stay.
        (tmp_path / "stalled").unlink()
        sweeps.save(tmp_path / "models/f.onnx", "stalls")
        process = sweeps.start(tmp_path, *options)
        stalled_worker(tmp_path, process)
        cluster.scheduler.kill()
        lost = sweeps.finish(process)
    assert (lost.returncode, lost.stdout) == (2, "")
    assert "Lost the Dask scheduler" in lost.stderr
    stored = json.loads((tmp_path / "out/sweep.json").read_bytes())["result"]["models"]
    assert {model["name"]: model["verdict"] for model in stored} == expected | {"f.onnx": "inconclusive"}


def test_only_what_changed_is_compared_again(cluster, tmp_path):
    models, backend = tmp_path / "models", cluster.folder / "my_backend.py"
    for name in ("edited", "fed", "pruned", "same"):
        sweeps.save(models / f"{name}.onnx")
    text = "<ir_version: 8, opset_import: ['': 17]> g (float[2] x) => (float[2] y) { y = Add(x, w) }"
    heavy = onnx.parser.parse_model(text.replace("'", '"'))
    heavy.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2, np.float32), "w"))
    onnx.save(heavy, models / "heavy.onnx", save_as_external_data=True, location="weights", size_threshold=0)

    def swept(**options):
        options = {"candidate": "ort-cpu:opt=all", "scheduler": cluster.address} | options
        return sweep(models, tmp_path / "out", **options)

    def compared(**options):
        result = swept(**options)
        assert result.verdict == "agree"
        return {Path(model.name).stem for model in result.models if not model.reused}

    shutil.rmtree({model.name: model.run for model in swept().models}["pruned.onnx"])
    before = (models / "edited.onnx").stat()
    sweeps.save(models / "edited.onnx", operator="Neg")
    os.utime(models / "edited.onnx", ns=(before.st_atime_ns, before.st_mtime_ns))
    np.savez(models / "fed.inputs.npz", x=np.ones((2, 8), np.float32))
    (models / "weights").write_bytes(np.zeros(2, np.float32).tobytes())
    assert compared() == {"edited", "fed", "heavy", "pruned"}

    for name in ("edited", "fed", "heavy", "pruned"):
        (models / f"{name}.onnx").unlink()
    assert compared(tolerance=0.5) == {"same"}
    for release in (1, 2):
        backend.write_text(f"from planted import prepare  # Release {release}.")
        assert compared(tolerance=0.5, candidate="python:module=my_backend") == {"same"}


def test_a_model_that_takes_too_long_is_inconclusive_and_not_remembered(cluster, tmp_path):
    sweeps.save(tmp_path / "models/a.onnx")
    options = {"candidate": "ort-cpu:opt=all", "scheduler": cluster.address}
    hurried = sweep(tmp_path / "models", tmp_path / "out", model_timeout=0.01, **options)
    assert hurried.verdict == "inconclusive"
    assert "--model-timeout" in hurried.models[0].summary
    assert sweep(tmp_path / "models", tmp_path / "out", **options).verdict == "agree"


def test_unreadable_models_and_inputs_exit_3(cluster, tmp_path):
    sweeps.save(tmp_path / "models/a.onnx")
    np.savez(tmp_path / "models/inputs.npz", other=np.ones(2))
    (tmp_path / "models/empty.onnx").touch()
    (tmp_path / "models/gone.onnx").symlink_to("nowhere")
    done = sweeps.run(tmp_path, "--candidate", "ort-cpu:opt=all", "--scheduler", cluster.address)
    assert done.returncode == 3
    for words in ("INCONCLUSIVE", "unreadable: 3", "no input 'other'", "is empty", "if it is a link"):
        assert words in done.stdout


@pytest.mark.skipif(os.name == "nt", reason="The stand-in for nvidia-smi is a shell script")
def test_two_workers_with_one_gpu_take_turns(cluster, tmp_path):
    for name in "ab":
        sweeps.save(tmp_path / "models" / f"{name}.onnx", name)
    tool, log = cluster.folder / "nvidia-smi", cluster.folder / "prepared.log"
    tool.write_text("#!/bin/sh\necho 'GPU 0: a stand-in'")
    tool.chmod(0o755)
    try:
        result = sweep(tmp_path / "models", tmp_path / "out", candidate=meddling.SPEC, scheduler=cluster.address)
    finally:
        tool.unlink()
    assert result.verdict == "agree"
    turns = [worker for worker, _ in itertools.groupby(line.split()[0] for line in log.read_text().splitlines())]
    assert len(turns) == 2


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="No path here differs from process to process")
@pytest.mark.parametrize(("private", "message"), [("models", "cannot read"), ("out", "cannot write")])
def test_a_worker_that_lacks_a_folder_is_named_before_any_work(cluster, tmp_path, monkeypatch, private, message):
    sweeps.save(tmp_path / "models/a.onnx")
    monkeypatch.chdir(tmp_path)
    folders = {name: Path("/proc/self/cwd" if name == private else tmp_path, name) for name in ("models", "out")}
    with pytest.raises(DebuggerError, match=rf"worker tcp://127.0.0.1:\d+ .*{message}.*same paths"):
        sweep(*folders.values(), scheduler=cluster.address)
    assert not (tmp_path / "out/runs").exists()
