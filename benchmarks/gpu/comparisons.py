"""The steps that compare a backend with ONNX Runtime on the CPU."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import onnx
import planted
from support import save

from onnx_debugger import BackendInfo, Comparison, compare
from onnx_debugger.method.self_test import self_tested
from onnx_debugger.runtimes.spec import NO_TF32

from .backends import Backend, name_of
from .evidence import evidence_of, nearest_node, nearest_output
from .faults import with_faults
from .models import Generator
from .step import Outcome, Step

_SECONDS = 180
_MUST_BE_CHECKED = ("Conv", "MatMul", "Softmax")
_LEAST_ERROR_OF_TF32 = 2e-5  # On these models float32 gives a tenth of it, and TF32 over ten times as much.


def self_test(backend: Backend) -> Step:
    return _step(backend, "self-test", partial(_self_test, backend.spec))


def healthy(backend: Backend, generator: Generator, precision: str) -> Step:
    step = _step(backend, f"healthy {_name(generator)}, {precision}", partial(_healthy, backend, generator, precision))
    return step if precision == "TF32" else replace(step, environment={**step.environment, NO_TF32.name: NO_TF32.value})


def planted_faults(backend: Backend, generator: Generator, dtype: str) -> Step:
    """The backend keeps its own settings, so the faults must show through TF32."""
    return _step(backend, f"simulated faults, {_name(generator)}, {dtype}", partial(_faulty, backend, generator, dtype))


def simulated_tf32(generator: Generator) -> Step:
    """No CPU backend has TF32, so this one rounds the inputs of its products as TF32 does."""
    environment = planted.environment({f"*{op_type}": "tf32" for op_type in ("Conv", "Gemm", "MatMul")})
    backend = Backend(planted.SPEC, environment, "TF32, SIMULATED on the CPU", on_gpu=False, problem="")
    return replace(healthy(backend, generator, "TF32"), name=f"simulated TF32, healthy {_name(generator)}")


def _step(backend: Backend, name: str, job: Callable[[], Outcome]) -> Step:
    name = f"{name_of(backend.spec)}, {name}"
    return Step(name, job, _SECONDS, backend.description, backend.on_gpu, backend.environment)


def _name(generator: Generator) -> str:
    return generator.__name__.replace("_", " ")


def _self_test(spec: str) -> Outcome:
    info = self_tested(BackendInfo(spec=spec))
    return Outcome(info.self_test, info.reason or "It agrees on a healthy model, and is caught on a faulty one.")


def _healthy(backend: Backend, generator: Generator, precision: str) -> Outcome:
    result = _compare(backend.spec, generator(backend.on_gpu, "float16" if precision == "float16" else "float32"))
    if result.verdict != "agree":
        return _failed(result.summary, result)
    unchecked = [node for node in result.nodes if node.status == "unchecked" and node.op_type in _MUST_BE_CHECKED]
    if unchecked:
        return _failed(f"{unchecked[0].name} is unchecked: {unchecked[0].reason}.", result)
    error = max(output.error or 0.0 for output in result.outputs.values())
    if precision == "TF32" and error < _LEAST_ERROR_OF_TF32:
        return Outcome("skipped", f"The backend did not use TF32: the outputs' error is {error:.1e}.")
    # A result's nodes are as they were judged with TF32 off, so only its outputs say how near TF32 came.
    nearest = nearest_output(result) if precision == "TF32" else nearest_node(result)
    return Outcome("passed", f"{result.summary} Error {error:.1e}. {nearest}", evidence_of(result))


def _faulty(backend: Backend, generator: Generator, dtype: str) -> Outcome:
    model = generator(backend.on_gpu, dtype)
    faulty, faults = with_faults(model, generator)
    result = _compare(backend.spec, model, faulty)
    blamed = sorted(finding.nodes for finding in result.findings)
    if blamed == sorted((node,) for node in faults):
        outcome = Outcome("passed", f"All {len(faults)} are named, and nothing else.", evidence_of(result))
    else:
        outcome = _failed(f"The faults are at {sorted(faults)}, but the findings at {[*map(list, blamed)]}.", result)
    return replace(outcome, details={"simulated_faults": faults, **outcome.details})


def _failed(summary: str, result: Comparison) -> Outcome:
    return Outcome("failed", summary, evidence_of(result, in_full=True))


def _compare(spec: str, *models: onnx.ModelProto) -> Comparison:
    started = time.monotonic()

    def log(stage: str, done: int, total: int) -> None:
        print(f"{time.monotonic() - started:6.1f} s  {stage} {done}/{total}")

    paths = [save(Path(), model, name) for model, name in zip(models, ("healthy.onnx", "faulty.onnx"), strict=False)]
    return compare(*paths, candidate=spec, out="run", progress=log)
