"""Which backends really start on this machine."""

import importlib.util
import tempfile
from pathlib import Path

from ..errors import BackendUnavailableError
from ..parallel import at_once
from ..store.results import BackendInfo
from ..tensors.workspace import Workspace
from .backend import Backend
from .machine import has_nvidia_gpu
from .outcome import Traits
from .registry import BUILT_IN, parse_spec


def traits_of(spec: str) -> Traits:
    """Start the backend, and end it again. Raises BackendUnavailableError if it does not start."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        Backend(parse_spec(spec), Workspace(Path(folder))) as backend,
    ):
        return backend.traits


def probe(spec: str) -> BackendInfo:
    try:
        return BackendInfo(spec=spec, description=traits_of(spec).description)
    except BackendUnavailableError as error:
        return BackendInfo(spec=spec, available=False, reason=error.reason or str(error))


def probe_built_in() -> list[BackendInfo]:
    return list(at_once(probe, BUILT_IN).values())


def default_candidate() -> tuple[str, str]:
    """Return the best GPU backend that starts, and why. Raises if an NVIDIA GPU is present but does not start."""
    if has_nvidia_gpu():
        try:
            traits_of("ort-cuda")
        except BackendUnavailableError as error:
            raise BackendUnavailableError(f"This machine has an NVIDIA GPU, but {error}") from error
        return "ort-cuda", "this machine has an NVIDIA GPU, and CUDA starts"
    if importlib.util.find_spec("onnxruntime_ep_webgpu"):
        try:
            if traits_of("ort-webgpu").uses_gpu:
                return "ort-webgpu", "WebGPU starts on this machine's GPU"
        except BackendUnavailableError:
            pass
    return "ort-cpu:opt=all", "no GPU backend starts here, so this checks ONNX Runtime's optimizers on the CPU"


def chosen_candidate(given: str | None) -> tuple[str, list[str]]:
    """Return the user's candidate, or else the default and a note that says so."""
    if given is not None:
        return given, []
    spec, reason = default_candidate()
    return spec, [f"The candidate is {spec}: {reason}."]
