"""What the two specs stand for on one machine: their versions, and whether they occupy a GPU."""

import importlib.metadata
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..parallel import at_once
from ..runtimes.catalog import chosen_candidate, traits_of
from ..runtimes.interpreter import Interpreter
from ..runtimes.machine import gpus
from ..runtimes.registry import parse_spec
from ..runtimes.spec import NO_TF32, Spec
from ..store.results import BackendInfo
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
    candidate, notes = chosen_candidate(candidate)
    specs = parse_spec(baseline), parse_spec(candidate)
    traits = at_once(traits_of, dict.fromkeys(map(str, specs)))
    sides = [BackendInfo(spec=str(spec), description=traits[str(spec)].description) for spec in specs]
    uses_gpu = any(each.uses_gpu for each in traits.values())
    versions = [importlib.metadata.version("onnx")]
    versions += [contents_of_files(files).digest for spec in specs if (files := spec.source_files())]
    versions += _gpu_versions(specs) if uses_gpu else []
    return Runtimes(sides[0], sides[1], tuple(versions), uses_gpu, tuple(notes))


def _gpu_versions(specs: Sequence[Spec]) -> list[str]:
    """The libraries that count are those beside each side's own interpreter."""
    commands = {tuple(spec.interpreter()) for spec in specs}
    path = [folder for command in commands for folder in Interpreter.of(command).path]
    packages = {f"{each.name} {each.version}" for each in importlib.metadata.distributions(path=path)}
    drivers = (f"{gpu.name} {gpu.driver}" for gpu in gpus())
    return [*sorted(filter(_GPU_PACKAGES.match, packages)), *drivers, os.environ.get(NO_TF32.name, "")]
