"""Dask's part: a local cluster or the team's own, and the answers as they come."""

import contextlib
import itertools
import logging
import os
import time
from collections.abc import Collection, Iterator, Mapping
from queue import Empty, SimpleQueue

import dask
import psutil
from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, LocalCluster
from distributed.comm import CommClosedError
from distributed.system import MEMORY_LIMIT
from distributed.utils import silence_logging_cmgr

from ..errors import DebuggerError
from .folder import Contents
from .job import check_worker, judge_model
from .plan import Answer, Plan
from .runtimes import Runtimes

logger = logging.getLogger("onnx_debugger")

_LOOPBACK = "127.0.0.1"
_LOCAL_SETTINGS = {
    # Dask would limit each library to one thread, and a backend must run as it does under `compare`.
    "distributed.nanny.pre-spawn-environ": {},
    "distributed.scheduler.allowed-failures": 0,  # `answers` tries a lost model again, by itself.
    "distributed.worker.profile.enabled": False,
}
# Ctrl-C is for the command, which then closes the cluster. Dask takes text of several lines as a script.
_IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"
# An estimate: the debugger and each backend hold the weights, and a runtime may repack them.
_JOB_BYTES, _COPIES_OF_A_MODEL = 2**30, 6
_WAIT_FOR_WORKERS_SECONDS = 300
_INSTALL = "Install the same release of onnx-debugger[sweep] there."
_RESUME = "The finished models are kept: run the same command again."


def workers_for(sizes: Collection[int], cores: int = CPU_COUNT, memory: int | None = None) -> int:
    """Return how many jobs may run at once, even if the largest models meet."""
    memory = min(MEMORY_LIMIT, psutil.virtual_memory().available) if memory is None else memory
    needs = [_JOB_BYTES + _COPIES_OF_A_MODEL * size for size in sorted(sizes, reverse=True)[:cores]]
    return max(1, sum(total <= memory for total in itertools.accumulate(needs)))


@contextlib.contextmanager
def local_cluster(workers: int) -> Iterator[Client]:
    with (
        dask.config.set(_LOCAL_SETTINGS),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            memory_limit=0,  # Dask has nothing of ours to spill, and a worker that it paused would stay so.
            host=_LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},  # It serves HTTP even with no dashboard.
            preload=[_IGNORE_CTRL_C],
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextlib.contextmanager
def connect(address: str) -> Iterator[Client]:
    with silence_logging_cmgr(logging.CRITICAL):  # Dask logs a traceback for what we report in a sentence.
        try:
            client = Client(address, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            fix = "Give the address that `dask scheduler` printed."
            raise DebuggerError(f"Cannot reach a Dask scheduler at '{address}': {error}. {fix}") from error
        with client:
            yield client


def check_workers(client: Client, plan: Plan, names: list[str]) -> list[Runtimes]:
    """Return each worker's runtimes. Raises DebuggerError if one lacks the folders, the package or a backend."""
    readable = [name for name in names if os.access(plan.folder / name, os.R_OK)]
    with _scheduler_errors():
        try:
            client.run_on_scheduler(callable, judge_model)  # The scheduler unpickles each task, and so imports it.
        except ImportError as error:
            raise DebuggerError(f"The scheduler cannot take part. {error}. {_INSTALL}") from error
        _wait_for_a_worker(client)
        replies = client.run(check_worker, plan, readable, on_error="return")
    # A worker that has just died is no reason to refuse the others.
    alive = {address: reply for address, reply in replies.items() if not isinstance(reply, CommClosedError)}
    if not alive:
        raise DebuggerError("The workers left while they were being checked. See their logs, and start them again.")
    runtimes = []
    for address, reply in alive.items():
        if not isinstance(reply, Runtimes):
            cause = str(reply) if isinstance(reply, DebuggerError) else f"{reply}. {_INSTALL}"
            raise DebuggerError(f"The worker {address} cannot take part. {cause}")
        runtimes.append(reply)
    if len(chosen := sorted({each.candidate.spec for each in runtimes})) > 1:
        raise DebuggerError(
            f"The workers would choose different candidates: {', '.join(chosen)}. Name one (--candidate)."
        )
    return runtimes


def answers(client: Client, plan: Plan, models: Mapping[str, Contents]) -> Iterator[Answer]:
    """Yield one answer for each model."""
    lost = []
    with _scheduler_errors():
        for name, answer in _as_completed(client, plan, models):
            if answer:
                yield answer
            else:
                lost.append(name)
        # Dask blames a worker's death on every model that waited there too, so each gets a try alone.
        for name in lost:
            [(_, answer)] = _as_completed(client, plan, {name: models[name]})
            yield answer or Answer.unfinished(name, "Its worker died each time. `compare` it alone to see why.")


def _as_completed(client: Client, plan: Plan, models: Mapping[str, Contents]) -> Iterator[tuple[str, Answer | None]]:
    """Yield None for a model that Dask gave up on, having lost its workers."""
    ended: SimpleQueue[Future] = SimpleQueue()
    names = {}
    for name in sorted(models, key=lambda name: -models[name].size):  # The longest jobs should not come last.
        future = client.submit(judge_model, plan, name, models[name], pure=False)
        future.add_done_callback(ended.put)
        names[future] = name
    while names:
        try:
            future = ended.get(timeout=1)
            answer = _answer_of(future, names[future])
        except Empty:
            _wait_for_a_worker(client)
        else:
            yield names.pop(future), answer
            future.release()


def _answer_of(future: Future, name: str) -> Answer | None:
    if future.cancelled():
        raise ConnectionError("it dropped the sweep's tasks")
    try:
        return future.result()
    except KilledWorker:
        return None
    except Exception as error:
        reason = f"onnx-debugger itself failed ({type(error).__name__}: {error}). `compare` it alone, and report it."
        return Answer.unfinished(name, reason)


def _wait_for_a_worker(client: Client) -> None:
    for waited in range(_WAIT_FOR_WORKERS_SECONDS):
        if client.status != "running":
            raise ConnectionError("the connection closed")
        if client.nthreads():
            return
        if waited == 10:
            logger.warning("The scheduler has no worker. Waiting up to %d s for one.", _WAIT_FOR_WORKERS_SECONDS)
        time.sleep(1)
    raise DebuggerError(f"The scheduler has no worker. Start one with `dask worker ADDRESS`. {_RESUME}")


@contextlib.contextmanager
def _scheduler_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DebuggerError(f"Lost the Dask scheduler: {error}. {_RESUME}") from error
