"""The versions that a maintainer asks for, and what to install to see the bug."""

import platform
import subprocess
import sys
from dataclasses import dataclass

import numpy as np

from ..runtimes.machine import driver_cuda_version, nvidia_gpus
from ..runtimes.spec import Spec
from .privacy import scrub

_ASK_VERSIONS = "import platform, numpy; print(platform.python_version(), numpy.__version__)"


@dataclass(frozen=True)
class Interpreter:
    command: tuple[str, ...]
    python: str
    numpy: str

    @classmethod
    def of(cls, spec: Spec) -> "Interpreter":
        command = spec.interpreter()
        if command == [sys.executable]:
            return cls(tuple(command), platform.python_version(), np.__version__)
        return cls(tuple(command), *(_output(*command, "-c", _ASK_VERSIONS).split()[-2:] or ("unknown", "unknown")))

    @property
    def numpy_requirement(self) -> str:
        return "numpy<2" if self.numpy.startswith("1.") else "numpy"


def describe_machine(interpreter: Interpreter) -> dict[str, str]:
    """The kernel's full name is left out: a locally built one holds its builder's."""
    system = f"{platform.system()} {platform.mac_ver()[0] or platform.win32_ver()[1]}"
    if sys.platform == "linux":
        try:
            system = platform.freedesktop_os_release()["PRETTY_NAME"]
        except OSError:
            system = "Linux"
    machine = {"OS": f"{system}, {platform.machine()}", "Python": interpreter.python, "NumPy": interpreter.numpy}
    if not (gpus := nvidia_gpus()):
        return machine | {"GPU": "no NVIDIA GPU found", "Driver": "none", "CUDA": "none"}
    cuda = driver_cuda_version()
    return machine | {
        "GPU": scrub(", ".join(gpu.name for gpu in gpus)),
        "Driver": gpus[0].driver,
        "CUDA": f"{cuda} (the driver's)" if cuda else "unknown",
    }


def _output(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else done.stdout
