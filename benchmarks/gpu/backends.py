"""Which backends start here, and whether each really runs on a GPU."""

import importlib.util
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from onnx_debugger.errors import BackendUnavailableError
from onnx_debugger.runtimes.catalog import traits_of
from onnx_debugger.runtimes.registry import BUILT_IN, parse_spec
from onnx_debugger.runtimes.spec import NO_TF32

from .requirements import versions
from .step import Outcome, Step

_TORCH = "python:module=pytorch_backend"
_OPTIMIZED_CPU = "ort-cpu:opt=all"  # With its optimizers off, it would only be held against itself.
_START_SECONDS = 120


@dataclass(frozen=True)
class Backend:
    spec: str
    environment: Mapping[str, str]
    description: str
    on_gpu: bool
    problem: str
    """Why it does not start."""

    @classmethod
    def of(cls, spec: str, start: Step, outcome: Outcome) -> Self:
        if outcome.status != "passed":
            return cls(spec, start.environment, "", False, outcome.summary)
        return cls(spec, start.environment, outcome.summary, outcome.details["on_gpu"], "")

    @property
    def is_torch(self) -> bool:
        return self.spec == _TORCH

    @property
    def precisions(self) -> list[str]:
        has_tf32 = self.on_gpu and NO_TF32 in parse_spec(self.spec).precision_settings()
        return ["float32", *["TF32"] * has_tf32, "float16"]


def name_of(spec: str) -> str:
    return "pytorch" if spec == _TORCH else spec


def kernels_spec(*, emulated: bool) -> str:
    return "cupy:device=emulated" if emulated else "cupy"


def start_steps(*, emulated: bool) -> dict[str, Step]:
    """Return a step for each spec."""
    steps = {}
    for spec in (_TORCH, *(_OPTIMIZED_CPU if spec == "ort-cpu" else spec for spec in BUILT_IN)):
        steps[spec] = Step(
            f"{name_of(spec)} starts",
            partial(_start, spec, emulated),
            _START_SECONDS,
            environment=_for_torch(emulated) if spec == _TORCH else {},
            skip="PyTorch is not installed." if spec == _TORCH and not importlib.util.find_spec("torch") else "",
        )
    return steps


def _for_torch(emulated: bool) -> dict[str, str]:
    """Its module has a folder of its own, since benchmarks/kernels.py would hide any other `kernels` from PyTorch."""
    folders = [str(Path(__file__).parent / "candidates"), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, folders)), "PYTORCH_BACKEND": "cpu" if emulated else "cuda"}


def _start(spec: str, emulated: bool) -> Outcome:
    try:
        traits = traits_of(spec)
    except BackendUnavailableError as error:
        return Outcome("failed" if _should_start(spec, emulated) else "skipped", error.reason or str(error))
    # A Python module counts as using any NVIDIA GPU that the machine has, even one that is hidden from it.
    return Outcome("passed", traits.description, {"on_gpu": traits.uses_gpu and not (emulated and spec == _TORCH)})


def _should_start(spec: str, emulated: bool) -> bool:
    """Whether its package is here and is built for this device, so that not starting is a failure."""
    if spec == _TORCH:
        return emulated or bool(importlib.import_module("torch").version.cuda)
    if spec == "ort-cuda":
        return not emulated and "onnxruntime-gpu" in versions()
    return spec in (_OPTIMIZED_CPU, kernels_spec(emulated=emulated))
