"""Which backends really start on this machine."""

import importlib.util
import shutil
import subprocess
import tempfile
from pathlib import Path

from ..errors import BackendUnavailableError
from ..runs.results import BackendInfo
from ..runs.tensors import Workspace
from .backend import Backend, Traits
from .launch import Launch
from .spec import parse_spec

BUILT_IN = (
    "ort-cpu",
    "ort-cuda",
    "ort-tensorrt",
    "ort-webgpu",
    "cupy",
    "cupy:device=emulated",
    "openvino",
    "reference",
)


def probe(spec: str) -> BackendInfo:
    try:
        return BackendInfo(spec=spec, description=_start(spec).description)
    except BackendUnavailableError as error:
        return BackendInfo(spec=spec, available=False, reason=str(error).removeprefix(f"{spec} is unavailable: "))


def default_candidate() -> tuple[str, str]:
    """Return the best GPU backend that starts, and why. Raises if an NVIDIA GPU is present but does not start."""
    if has_nvidia_gpu():
        try:
            _start("ort-cuda")
        except BackendUnavailableError as error:
            raise BackendUnavailableError(f"This machine has an NVIDIA GPU, but {error}") from error
        return "ort-cuda", "this machine has an NVIDIA GPU, and CUDA starts"
    if importlib.util.find_spec("onnxruntime_ep_webgpu"):
        try:
            if _start("ort-webgpu").is_gpu:
                return "ort-webgpu", "WebGPU starts on this machine's GPU"
        except BackendUnavailableError:
            pass
    return "ort-cpu:opt=all", "no GPU backend starts here, so this checks ONNX Runtime's optimizers on the CPU"


def _start(spec: str) -> Traits:
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        Backend(Launch(parse_spec(spec)), Workspace(Path(folder))) as backend,
    ):
        return backend.traits


def has_nvidia_gpu() -> bool:
    if not (tool := shutil.which("nvidia-smi")):
        return False
    try:
        done = subprocess.run([tool, "-L"], capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return False
    # After a driver update and before a reboot, the GPU is there but the tool reports a mismatch.
    return (done.returncode == 0 and bool(done.stdout.strip())) or "mismatch" in done.stdout + done.stderr
