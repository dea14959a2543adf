"""The versions that a maintainer asks for, and what to install to see the bug."""

import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass

import numpy as np

from ..backends.backend import Backend
from .privacy import scrub

_ASK_VERSIONS = "import platform, numpy; print(platform.python_version(), numpy.__version__)"


@dataclass(frozen=True)
class Interpreter:
    command: tuple[str, ...]
    python: str
    numpy: str

    @classmethod
    def of(cls, backend: Backend) -> "Interpreter":
        command = backend.launch.interpreter()
        if command == [sys.executable]:
            return cls(tuple(command), platform.python_version(), np.__version__)
        return cls(tuple(command), *(_output(*command, "-c", _ASK_VERSIONS).split()[-2:] or ("unknown", "unknown")))


def requirements(backend: Backend, interpreter: Interpreter) -> list[str]:
    """Return what pip must install for this very release of the backend."""
    spec, numpy = backend.launch.spec, "numpy<2" if interpreter.numpy.startswith("1.") else "numpy"
    release = re.search(r"\d+(\.\d+)+", backend.traits.description)
    pin = f"=={release[0]}" if release else ""
    if not spec.is_ort:
        others = {"openvino": f"openvino{pin}", "reference": f"onnx{pin}", "cupy": "onnx-debugger"}
        return [numpy, others.get(spec.name, "onnx")]
    packages = {
        "CUDAExecutionProvider": [f"onnxruntime-gpu[cuda,cudnn]{pin}"],
        "TensorrtExecutionProvider": [f"onnxruntime-gpu[cuda,cudnn]{pin}", "tensorrt-cu13-libs<11"],
        "WebGpuExecutionProvider": [f"onnxruntime{pin}", "onnxruntime-ep-webgpu"],
    }
    return [numpy, *packages.get(spec.provider, [f"onnxruntime{pin}"])]


def describe_machine(interpreter: Interpreter) -> dict[str, str]:
    """The kernel's full name is left out: a locally built one holds its builder's."""
    system = f"{platform.system()} {platform.mac_ver()[0] or platform.win32_ver()[1]}"
    if sys.platform == "linux":
        try:
            system = platform.freedesktop_os_release()["PRETTY_NAME"]
        except OSError:
            system = "Linux"
    machine = {"OS": f"{system}, {platform.machine()}", "Python": interpreter.python, "NumPy": interpreter.numpy}
    tool = shutil.which("nvidia-smi")
    listed = _output(tool, "--query-gpu=name,driver_version", "--format=csv,noheader") if tool else ""
    gpus = [line.rsplit(", ", 1) for line in listed.splitlines() if ", " in line]
    if not tool or not gpus:
        return machine | {"GPU": "no NVIDIA GPU found", "Driver": "none", "CUDA": "none"}
    cuda = re.search(r"CUDA (?:\w+ )?Version\s*:\s*([\d.]+)", _output(tool))
    return machine | {
        "GPU": scrub(", ".join(name for name, _ in gpus)),
        "Driver": gpus[0][1],
        "CUDA": f"{cuda[1]} (the driver's)" if cuda else "unknown",
    }


def _output(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else done.stdout
