"""The steps that run the kernels' tests, and their benchmark."""

import contextlib
import multiprocessing
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from node_tests import arrays, node_tests

from onnx_debugger.kernels import prepare

from .backends import Backend
from .environment import ROOT
from .pytest_run import run_pytest
from .schedule import AT_ONCE
from .step import Outcome, Step

_TESTS = ROOT / "tests"
_NODE_TESTS = _TESTS / "kernels" / "test_onnx_node_tests.py"
_TEST_SECONDS, _BENCHMARK_SECONDS = 330, 75


def tests(kernels: Backend) -> Iterator[Step]:
    """Yield a step for each file, the longest first. A fault on a GPU spoils only the rest of its own process."""
    for file in sorted(_NODE_TESTS.parent.glob("test_*.py"), key=lambda file: (file != _NODE_TESTS, file)):
        yield _step(kernels, f"kernels, {file.name}", partial(_tests, kernels, file))


def nvidia_tests_of_the_engine(kernels: Backend) -> Step:
    job = partial(run_pytest, "-m", "nvidia and not slow", _TESTS, f"--ignore={_TESTS / 'kernels'}")
    return _step(kernels, "the engine's tests that need an NVIDIA GPU", job)


def benchmark(kernels: Backend) -> Step:
    step = _step(kernels, "kernels, benchmark", partial(_benchmark, kernels))
    return replace(step, limit=_BENCHMARK_SECONDS, alone=True)


def _step(kernels: Backend, name: str, job: Callable[[], Outcome]) -> Step:
    skip = f"{kernels.spec} does not start." if kernels.problem else ""
    return Step(name, job, _TEST_SECONDS, kernels.description, kernels.on_gpu, skip=skip)


def _device(kernels: Backend) -> str:
    return "0" if kernels.on_gpu else "emulated"


def _tests(kernels: Backend, file: Path) -> Outcome:
    if file == _NODE_TESTS:
        _compile_ahead(kernels)
    return run_pytest("-m", f"{'' if kernels.on_gpu else 'not '}nvidia and not slow", file)


def _compile_ahead(kernels: Backend) -> None:
    """CuPy compiles a kernel for each function and dtype as it meets them, so fill its cache on several cores.

    Whatever goes wrong here is for the test to find.
    """
    cases = [(case.model, case.data_sets[0][0]) for case in node_tests().values()]
    with (
        contextlib.suppress(BrokenExecutor),
        ProcessPoolExecutor(AT_ONCE, multiprocessing.get_context("spawn")) as pool,
    ):
        list(pool.map(partial(_try, _device(kernels)), cases, chunksize=16))
    print("The kernels are compiled.")


def _try(device: str, case: tuple[Any, list[Any]]) -> None:
    model, inputs = case
    with contextlib.suppress(Exception):
        prepare(model, device).run(list(arrays(model.graph.input, inputs).values()))


def _benchmark(kernels: Backend) -> Outcome:
    command = [sys.executable, ROOT / "benchmarks" / "kernels.py", "--device", _device(kernels)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        table = []
        for line in process.stdout:
            print(line, end="")  # If the step runs out of time, its log has the rows so far.
            table.append(line.rstrip())
    if process.returncode:
        return Outcome("failed", f"It ended with status {process.returncode}.")
    summary = "The report has its table." if kernels.on_gpu else "Every case ran, on small shapes and with no figures."
    return Outcome("passed", summary, {"table": table})
