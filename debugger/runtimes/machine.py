"""What NVIDIA's driver says of this machine."""

import re
import shutil
import subprocess
from typing import NamedTuple


class Gpu(NamedTuple):
    name: str
    driver: str


def has_nvidia_gpu() -> bool:
    done = _nvidia_smi("-L")
    # After a driver update and before a reboot, the GPU is there but the tool reports a mismatch.
    return (done.returncode == 0 and bool(done.stdout.strip())) or "mismatch" in done.stdout + done.stderr


def nvidia_gpus() -> list[Gpu]:
    done = _nvidia_smi("--query-gpu=name,driver_version", "--format=csv,noheader")
    return [Gpu(*line.rsplit(", ", 1)) for line in done.stdout.splitlines() if ", " in line and not done.returncode]


def driver_cuda_version() -> str | None:
    version = re.search(r"CUDA (?:\w+ )?Version\s*:\s*([\d.]+)", _nvidia_smi().stdout)
    return version[1] if version else None


def _nvidia_smi(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = [shutil.which("nvidia-smi") or "nvidia-smi", *arguments]
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return subprocess.CompletedProcess(command, 1, "", "")
