"""Which GPUs this machine has, as NVIDIA's driver and the system say."""

import platform
import re
import shutil
import subprocess
from typing import NamedTuple

_ASK_WINDOWS = "Get-CimInstance Win32_VideoController | ForEach-Object { $_.Name + ', ' + $_.DriverVersion }"


class Gpu(NamedTuple):
    name: str
    driver: str


def has_nvidia_gpu() -> bool:
    done = _nvidia_smi("-L")
    # After a driver update and before a reboot, the GPU is there but the tool reports a mismatch.
    return (done.returncode == 0 and bool(done.stdout.strip())) or "mismatch" in done.stdout + done.stderr


def has_gpu() -> bool:
    """Windows and macOS always have one that DirectML or CoreML can use."""
    return platform.system() in ("Windows", "Darwin") or has_nvidia_gpu()


def gpus() -> list[Gpu]:
    """Return NVIDIA's, or else those that Windows or macOS lists."""
    if found := _listed(_nvidia_smi("--query-gpu=name,driver_version", "--format=csv,noheader")):
        return found
    if platform.system() == "Windows":
        return _listed(_run("powershell", "-NoProfile", "-Command", _ASK_WINDOWS))
    if platform.system() == "Darwin":
        names = re.findall(r"Chipset Model: (.+)", _run("system_profiler", "SPDisplaysDataType").stdout)
        return [Gpu(name, f"macOS {platform.mac_ver()[0]}") for name in names]
    return []


def driver_cuda_version() -> str | None:
    version = re.search(r"CUDA (?:\w+ )?Version\s*:\s*([\d.]+)", _nvidia_smi().stdout)
    return version[1] if version else None


def _listed(done: subprocess.CompletedProcess[str]) -> list[Gpu]:
    return [Gpu(*line.rsplit(", ", 1)) for line in done.stdout.splitlines() if ", " in line and not done.returncode]


def _nvidia_smi(*arguments: str) -> subprocess.CompletedProcess[str]:
    return _run("nvidia-smi", *arguments)


def _run(tool: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [shutil.which(tool) or tool, *arguments]
    try:
        return subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, text=True, errors="replace", timeout=60
        )
    except (OSError, subprocess.TimeoutExpired):
        return subprocess.CompletedProcess(command, 1, "", "")
