"""What runs on a Dask worker."""

import asyncio
import contextlib
import functools
import importlib.metadata
import os
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

from distributed import Lock

from ..errors import DebuggerError
from ..graph.load import load_graph
from ..inputs.given import given_samples
from ..inputs.sample import with_overrides
from ..method.compare import compare_models
from ..store.results import Comparison
from .folder import Contents, contents_of
from .model_options import options_for
from .plan import Answer, Plan
from .results import ModelFinding, ModelResult
from .runtimes import Runtimes, start_runtimes
from .store import run_folder

_SHARE = "Mount both folders at the same paths on every worker."


async def check_worker(plan: Plan, names: list[str]) -> Runtimes:
    """Raises DebuggerError if this worker cannot take part. Dask calls it on the event loop, which must not block."""
    await asyncio.to_thread(_check_out, plan)
    await asyncio.to_thread(_check_models, plan, names)
    return await asyncio.to_thread(_runtimes, plan)


def judge_model(plan: Plan, name: str, contents: Contents) -> Answer:
    try:
        _check_out(plan)  # This worker may have joined after the first check.
        if contents_of(plan.folder / name, plan.options) != contents:
            raise DebuggerError("Its files changed during the sweep, or the worker sees other ones. Sweep again.")
        runtimes = _runtimes(plan)
        with _gpu_lock() if runtimes.uses_gpu else contextlib.nullcontext():
            result = _judge_in_time(plan, name, runtimes)
    except DebuggerError as error:
        return Answer.unfinished(name, str(error))
    return Answer(result, plan.key(contents, runtimes))


def _check_out(plan: Plan) -> None:
    try:
        plan.token.stat()
        tempfile.TemporaryFile(dir=plan.out).close()
    except OSError as error:
        raise DebuggerError(f"The worker cannot write to '{plan.out}': {error.strerror}. {_SHARE}") from error


def _check_models(plan: Plan, names: list[str]) -> None:
    if missing := [name for name in names if not os.access(plan.folder / name, os.R_OK)]:
        raise DebuggerError(f"The worker cannot read '{plan.folder / missing[0]}'. {_SHARE}")


def _runtimes(plan: Plan) -> Runtimes:
    if (release := importlib.metadata.version("onnx-debugger")) != plan.release:
        raise DebuggerError(f"The worker has onnx-debugger {release}. Install {plan.release} there.")
    return _started(plan.token, plan.options.baseline, plan.options.candidate)


@functools.lru_cache(maxsize=8)
def _started(token: Path, baseline: str, candidate: str | None) -> Runtimes:
    """Once for each sweep, which the token tells from the next."""
    return start_runtimes(baseline, candidate)


def _gpu_lock() -> Lock:
    """Every worker gets the same specs, so those of one host whose first visible GPU is the same share a GPU."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    return Lock(f"onnx-debugger: GPU {first} of {socket.gethostname()}")


def _judge_in_time(plan: Plan, name: str, runtimes: Runtimes) -> ModelResult:
    """`--timeout` bounds the backends alone. A thread bounds the rest, such as shape inference."""
    pool = ThreadPoolExecutor(1)
    judging = pool.submit(_judge, plan, name, runtimes)
    pool.shutdown(wait=False)
    if not wait([judging], plan.model_timeout).done:
        raise _too_slow(plan)
    return judging.result()


def _too_slow(plan: Plan) -> DebuggerError:
    return DebuggerError(
        f"It took more than {plan.model_timeout:g} s. Raise the limit (--model-timeout), or compare it alone."
    )


def _judge(plan: Plan, name: str, runtimes: Runtimes) -> ModelResult:
    model, started = plan.folder / name, time.monotonic()

    def stop_if_unwanted(stage: str, done: int, total: int) -> None:
        if time.monotonic() - started > plan.model_timeout:
            raise _too_slow(plan)
        if not plan.token.exists():
            raise DebuggerError("The sweep has stopped.")

    if not os.access(model, os.R_OK) or not model.is_file():  # Reading a pipe would never end.
        summary = f"'{model}' cannot be read, or is no plain file. Check its rights, and its target if it is a link."
        return ModelResult(name=name, verdict="unreadable", summary=summary)
    options = replace(options_for(model, plan.options), candidate=runtimes.candidate.spec)
    try:
        comparison = compare_models([model], options, run_folder(plan.out, name), stop_if_unwanted)
    except DebuggerError:
        # A full disk or a lack of memory passes; a fault of the files stays until they change.
        try:
            with given_samples(with_overrides(load_graph(model), options), options, options.expected):
                pass
        except DebuggerError as error:
            return ModelResult(name=name, verdict="unreadable", summary=str(error))
        raise
    return _result_of(name, comparison, time.monotonic() - started)


def _result_of(name: str, comparison: Comparison, seconds: float) -> ModelResult:
    operator = {(node.scope, node.name): node.op_type for node in comparison.nodes}
    return ModelResult(
        name=name,
        verdict=comparison.verdict,
        summary=comparison.summary,
        run=comparison.run,
        findings=tuple(
            ModelFinding(
                **vars(finding), operators=tuple(sorted({operator[finding.scope, node] for node in finding.nodes}))
            )
            for finding in comparison.findings
        ),
        checked=comparison.checked,
        unchecked=comparison.unchecked,
        seconds=round(seconds, 3),
    )
