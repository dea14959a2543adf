"""Which backends really start on this machine."""

import importlib.util
import platform
import tempfile
from pathlib import Path

from ..errors import BackendUnavailableError, DebuggerError
from ..parallel import at_once
from ..store.results import BackendInfo
from ..tensors.workspace import Workspace
from .active_environment import active_specs
from .backend import Backend
from .machine import driver_cuda_version, has_nvidia_gpu
from .ort import COREML, DIRECTML, spec_for
from .ort_releases import LAST_FOR_CUDA_12
from .outcome import Traits
from .registry import BUILT_IN, parse_spec
from .worker.ort import CUDA

_SYSTEM_PROVIDERS = {"Windows": DIRECTML, "Darwin": COREML}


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
    except DebuggerError as error:  # The path of an active environment may hold what no spec can.
        return BackendInfo(spec=spec, available=False, reason=getattr(error, "reason", "") or str(error))


def probe_all(*, active: bool = True) -> list[BackendInfo]:
    """Start the built-in backends and, unless `active` is false, those of the user's active environment."""
    system = _SYSTEM_PROVIDERS.get(platform.system())
    specs = [*BUILT_IN, *([str(spec_for(system))] if system else []), *(active_specs() if active else [])]
    return list(at_once(probe, specs).values())


def default_candidate(*, active: bool = True) -> tuple[str, str]:
    """Return the best GPU backend that starts, and why. Raises if an NVIDIA GPU is present but does not start."""
    system = _SYSTEM_PROVIDERS.get(platform.system())
    if has_nvidia_gpu():
        try:
            traits_of("ort-cuda")
        except BackendUnavailableError as error:
            instead = _instead_of_cuda(_active_on(CUDA, system) if active else [])
            raise BackendUnavailableError(f"This machine has an NVIDIA GPU, but {error}{instead}") from error
        return "ort-cuda", "this machine has an NVIDIA GPU, and CUDA starts"
    if system:
        # DirectML's wheel replaces the plain one, so the debugger's own environment seldom has it.
        name = "DirectML" if system == DIRECTML else "CoreML"
        if _starts_on_gpu(spec := str(spec_for(system))):
            return spec, f"{name} starts on this machine"
        for spec in filter(_starts_on_gpu, _active_on(system) if active else []):
            return spec, f"{name} starts in your active environment"
    if importlib.util.find_spec("onnxruntime_ep_webgpu") and _starts_on_gpu("ort-webgpu"):
        return "ort-webgpu", "WebGPU starts on this machine's GPU"
    return "ort-cpu:opt=all", "no GPU backend starts here, so this checks ONNX Runtime's optimizers on the CPU"


def _active_on(*providers: str | None) -> list[str]:
    prefixes = tuple(str(spec_for(each, python="")) for each in providers if each)
    return [spec for spec in active_specs() if spec.startswith(prefixes)]


def _starts_on_gpu(spec: str) -> bool:
    try:
        return traits_of(spec).uses_gpu
    except DebuggerError:
        return False


def _instead_of_cuda(active: list[str]) -> str:
    if spec := next(filter(_starts_on_gpu, active), None):
        return f" Your active environment's own ONNX Runtime starts on the GPU: choose the candidate {spec}"
    if (driver_cuda_version() or "").startswith("12."):
        return f" For this driver, the candidate ort-cuda:version={LAST_FOR_CUDA_12} installs a CUDA 12 build."
    return ""


def chosen_candidate(given: str | None) -> tuple[str, list[str]]:
    """Return the user's candidate, or else the default and a note that says so."""
    if given is not None:
        return given, []
    spec, reason = default_candidate()
    return spec, [f"The candidate is {spec}: {reason}."]
