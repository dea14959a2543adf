"""The versions that a maintainer asks for."""

import platform
import sys

from ..runtimes.interpreter import Interpreter
from ..runtimes.machine import driver_cuda_version, gpus
from ..runtimes.privacy import scrub


def describe_machine(interpreter: Interpreter) -> dict[str, str]:
    """The kernel's full name is left out: a locally built one holds its builder's."""
    system = f"{platform.system()} {platform.mac_ver()[0] or platform.win32_ver()[1]}"
    if sys.platform == "linux":
        try:
            system = platform.freedesktop_os_release()["PRETTY_NAME"]
        except OSError:
            system = "Linux"
    machine = {"OS": f"{system}, {platform.machine()}", "Python": interpreter.python, "NumPy": interpreter.numpy}
    if not (found := gpus()):
        return machine | {"GPU": "no NVIDIA GPU found", "Driver": "none", "CUDA": "none"}
    cuda = driver_cuda_version()
    return machine | {
        "GPU": scrub(", ".join(gpu.name for gpu in found)),
        "Driver": found[0].driver,
        "CUDA": f"{cuda} (the driver's)" if cuda else "unknown",
    }
