"""Installed outside the checkout, the command compares a model and serves the app."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
import urllib.request
from pathlib import Path

import pytest
import users
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
SOURCES = ("debugger", "kernels", "sample_models")


def run(*line, cwd, env=None):
    done = subprocess.run(list(map(str, line)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    copy = tmp_path / "source"
    for name in SOURCES:
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "Makefile", "requirements.txt"):
        shutil.copy(ROOT / name, copy)
    return copy


def as_wheel(source):
    run(find_uv_bin(), "build", "--wheel", cwd=source)
    return next((source / "dist").glob("*.whl"))


def as_git_url(source):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    for step in ("init", "add .", "-c user.name=test -c user.email=test@example.invalid commit -m test"):
        run("git", *step.split(), cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, pytest.param(as_git_url, marks=pytest.mark.slow)])
def test_the_installed_command_works(tmp_path, source, package):
    home = tmp_path / "environment"
    paths = sysconfig.get_paths("venv", {"base": str(home), "platbase": str(home)})
    site, command = Path(paths["purelib"]), Path(paths["scripts"]) / "onnx-debugger"
    run(find_uv_bin(), "venv", "--python", sys.executable, home, cwd=tmp_path)
    run(find_uv_bin(), "pip", "install", "--python", home, "--no-deps", package(source), cwd=tmp_path)
    # Borrow the dependencies. That folder's own .pth files, one of which leads to the checkout, are not read.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    def files(folder):
        return {path.relative_to(folder).as_posix() for path in folder.rglob("*.*") if "__pycache__" not in path.parts}

    expected = files(source / "debugger") | {f"{name}/{file}" for name in SOURCES[1:] for file in files(source / name)}
    assert files(site / "onnx_debugger") == expected
    assert not [name for name in SOURCES if (site / name).exists()]

    done = subprocess.run([command, "sample", "nearest-resize"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()[0]) == (1, "DIVERGES")

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([command, "app", "--no-browser", "--port", str(port)], cwd=tmp_path) as server:
        try:
            assert b"<html" in fetch(f"http://127.0.0.1:{port}/")
        finally:
            server.terminate()


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="these are the commands for Linux and macOS")
@pytest.mark.parametrize("way", ["readme", "make"])
def test_an_install_leaves_the_active_environment_as_it_is_and_offers_it(tmp_path, source, way):
    theirs = tmp_path / "theirs"
    run(sys.executable, "-m", "venv", theirs, cwd=tmp_path)
    run(theirs / "bin/pip", "install", "onnxruntime==1.20.1", cwd=tmp_path)
    before, env = users.contents(theirs), os.environ | users.activated(theirs) | {"VENV": str(theirs)}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    block = re.search(r"```\n(python3 -m venv.*?)\S+onnx-debugger app", (ROOT / "README.md").read_text(), re.DOTALL)
    run("sh", "-ec", block[1] if way == "readme" else "make install", cwd=source, env=env)

    command, spec = source / ".venv/bin/onnx-debugger", f"ort-cpu:python={theirs}/bin/python"
    listed = json.loads(run(command, "backends", "--self-test", "--json", cwd=tmp_path, env=env))["backends"]
    [offered] = [each for each in listed if each["spec"].startswith(spec)]
    assert (offered["description"], offered["self_test"]) == ("ONNX Runtime 1.20.1 on the CPU, opt=none", "passed")
    assert users.contents(theirs) == before


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_installs_into_no_environment_of_the_users(source):
    assert "theirs" not in run("make", "--dry-run", "run", cwd=source, env=os.environ | {"VENV": "theirs"})
    (source / ".venv/lib/python3.12/site-packages/onnxruntime").mkdir(parents=True)
    done = subprocess.run(["make", "--dry-run", "run"], cwd=source, capture_output=True, text=True)
    assert (done.returncode, "left alone" in done.stderr) == (2, True)


def fetch(url, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
                return response.read()
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
