"""What the two specs stand for on one machine: their versions, and whether they occupy a GPU."""

import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

from ..backends.catalog import default_candidate, has_nvidia_gpu, probe
from ..backends.spec import Spec, parse_spec
from ..errors import BackendUnavailableError
from ..runs.results import BackendInfo
from .folder import contents_of_files

_GPU_PACKAGES = re.compile(r"nvidia|tensorrt|cupy|onnxruntime[-_]ep", re.IGNORECASE)


@dataclass(frozen=True)
class Runtimes:
    baseline: BackendInfo
    candidate: BackendInfo
    versions: tuple[str, ...]
    """Whatever else can change a verdict, and shows in neither description."""
    uses_gpu: bool
    notes: tuple[str, ...]


def start_runtimes(baseline: str, candidate: str | None) -> Runtimes:
    """Raises DebuggerError if a side does not start here."""
    notes = []
    if candidate is None:
        candidate, reason = default_candidate()
        notes.append(f"The candidate is {candidate}: {reason}.")
    specs = parse_spec(baseline), parse_spec(candidate)
    with ThreadPoolExecutor() as pool:
        sides = list(pool.map(probe, map(str, specs)))
    for side in sides:
        if not side.available:
            raise BackendUnavailableError(f"{side.spec} is unavailable: {side.reason}")
    uses_gpu = any(map(_uses_gpu, specs))
    versions = [importlib.metadata.version("onnx")]
    versions += [_source_digest(spec.options["module"]) for spec in specs if spec.name == "python"]
    versions += _gpu_versions() if uses_gpu else []
    return Runtimes(sides[0], sides[1], tuple(versions), uses_gpu, tuple(notes))


def _uses_gpu(spec: Spec) -> bool:
    if spec.is_ort:
        return spec.provider != "CPUExecutionProvider"
    if spec.name == "python":  # It does not say, so it gets the GPU if there is one.
        return has_nvidia_gpu()
    return spec.options.get("device", "0" if spec.name == "cupy" else "cpu").lower() not in ("cpu", "emulated")


def _source_digest(module: str) -> str:
    """A user's backend has no version but its files. They are found as the worker finds them, and not imported."""
    top = module.partition(".")[0]
    local = PathFinder.find_spec(top, [str(Path.cwd())])
    found = local if local and local.origin else importlib.util.find_spec(top) or local
    if found is None:
        return ""
    if not found.submodule_search_locations:
        return contents_of_files([Path(found.origin or "")]).digest
    files = (path for folder in found.submodule_search_locations for path in sorted(Path(folder).rglob("*")))
    return contents_of_files(path for path in files if "__pycache__" not in path.parts).digest


def _gpu_versions() -> list[str]:
    packages = {f"{each.name} {each.version}" for each in importlib.metadata.distributions()}
    return [*sorted(filter(_GPU_PACKAGES.match, packages)), _driver(), os.environ.get("NVIDIA_TF32_OVERRIDE", "")]


def _driver() -> str:
    command = [shutil.which("nvidia-smi") or "nvidia-smi", "--query-gpu=name,driver_version", "--format=csv"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
