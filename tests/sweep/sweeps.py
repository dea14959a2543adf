"""Small models, and the command, for the sweep's tests."""

import json
import os
import shutil
import subprocess
import sysconfig

import onnx
import onnx.parser
import planted

COMMAND = shutil.which("onnx-debugger", path=sysconfig.get_path("scripts"))


def save(path, node="exp", operator="Exp", size=8):
    """Write a model whose second node has this name."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        small (float[2,{size}] x) => (float[2,{size}] y) {{ a = Tanh(x) y = {operator}(a) }}
    """)
    model.graph.node[1].name = node
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def environment(faults):
    return os.environ | planted.environment(faults)


def start(folder, *options, models="models", faults=()):
    command = [COMMAND, "sweep", models, "--out", "out", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen(command, cwd=folder, env=environment(dict(faults)), start_new_session=True, **pipes)


def finish(process):
    try:
        stdout, stderr = process.communicate(timeout=900)
    finally:
        process.kill()
    assert "Traceback" not in stderr, stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(folder, *options, **keywords):
    return finish(start(folder, *options, **keywords))


def models_of(done):
    models = json.loads(done.stdout)["models"]
    by_name = {model["name"]: model for model in models}
    assert len(by_name) == len(models)
    return by_name


def verdicts_of(done):
    return {name: model["verdict"] for name, model in models_of(done).items()}
