"""A user's own environment and machine, as far as Linux can stand in for them."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from onnx_debugger.runtimes.interpreter import python_in

# Gives the real ONNX Runtime one more provider, which computes on the CPU.
_PROVIDER = """
import pathlib, numpy, onnxruntime as ort
from onnxruntime.capi.onnxruntime_inference_collection import Session

if hasattr(Session, "get_provider_graph_assignment_info"):
    del Session.get_provider_graph_assignment_info

class Simulated(ort.InferenceSession):
    def __init__(self, model, settings=None, providers=(), **keywords):
        self.name, self.options = (providers[0], {}) if isinstance(providers[0], str) else providers[0]
        super().__init__(model, settings, providers=["CPUExecutionProvider"], **keywords)

    def get_providers(self):
        return [self.name]

    def end_profiling(self):
        profile = pathlib.Path(super().end_profiling())
        profile.write_text(profile.read_text().replace("CPUExecutionProvider", self.name))
        return str(profile)

    def run(self, *arguments):
        outputs = super().run(*arguments)
        if self.name.startswith("CoreML") and self.options.get("ModelFormat") != "MLProgram":
            return [each.astype(numpy.float16).astype(each.dtype) for each in outputs]
        return outputs

ort.InferenceSession = Simulated
ort.get_available_providers = lambda: [PROVIDER, "AzureExecutionProvider", "CPUExecutionProvider"]
"""
_DRIVER = """
import ctypes

class Driver:
    def cuDeviceGetName(self, name, *rest):
        name.value = b"a SIMULATED GPU"

    def __getattr__(self, name):
        return lambda first, *rest: setattr(getattr(first, "_obj", self), "value", 13000) or 0

real = ctypes.CDLL
ctypes.CDLL = lambda name, *a, **k: Driver() if name in ("libcuda.so.1", "nvcuda.dll") else real(name, *a, **k)
"""


def make_environment(folder, *requirements):
    """uv compiles no bytecode, so any import there that may write leaves a trace."""
    for step in (["venv", "--python", sys.executable, folder], ["pip", "install", "--python", folder, *requirements]):
        subprocess.run([find_uv_bin(), "--quiet", *step], check=True)
    return folder


def activated(folder):
    return {"VIRTUAL_ENV": str(folder), "PATH": f"{python_in(folder).parent}{os.pathsep}{os.environ['PATH']}"}


def contents(folder):
    return {path: path.is_file() and hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*")}


def site_packages(folder):
    return next(folder.glob("**/site-packages"))


def add_provider(folder, name):
    """Every Python that has this folder on its path gets the provider."""
    Path(folder, "sitecustomize.py").write_text(f"PROVIDER = '{name}ExecutionProvider'{_PROVIDER}")


def add_driver(folder):
    """Every Python that has this folder on its path finds an NVIDIA driver, which answers 13000 to each question."""
    with Path(folder, "sitecustomize.py").open("a") as file:
        file.write(_DRIVER)


def add_tool(monkeypatch, folder, name, output):
    (tool := folder / name).write_text(f"#!/bin/sh\necho '{output}'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
