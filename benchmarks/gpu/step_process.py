"""Run one step in a process of its own, so that its crash or hang harms no other."""

import contextlib
import faulthandler
import json
import multiprocessing
import os
import shutil
import sys
import tempfile
import threading
import time
from dataclasses import asdict, replace
from pathlib import Path

import psutil

from .step import Outcome, Step

_LOG, _OUTCOME = "step.log", "outcome.json"
_OWN_TAIL, _WORKER_TAIL, _MOST_WORKER_LOGS = 8000, 1500, 4


class StepProcess:
    def __init__(self, step: Step, limit: float) -> None:
        self.step, self._limit = step, limit
        self._folder = Path(tempfile.mkdtemp())
        self._started = time.monotonic()
        self._process = multiprocessing.get_context("spawn").Process(target=_do, args=(step, self._folder))
        self._process.start()

    @property
    def is_over(self) -> bool:
        return not self._process.is_alive() or time.monotonic() - self._started > self._limit

    def finish(self) -> Outcome:
        """End the process, with all that it started, and say how the step went."""
        seconds, status = time.monotonic() - self._started, self._process.exitcode
        if status is None:
            _kill_tree(self._process.pid)
        self._process.join(5)  # A process that is stuck in the driver does not die.
        if status == 0 and (self._folder / _OUTCOME).exists():
            outcome = Outcome(**json.loads((self._folder / _OUTCOME).read_text(encoding="utf-8")))
        elif status is not None:
            outcome = Outcome("failed", f"Its process ended with status {status}.")
        elif self._limit < self.step.limit:
            outcome = Outcome("not run", f"The check's time ran out {seconds:.0f} s into this step.")
        else:
            outcome = Outcome("failed", f"It did not end within its {self._limit:.0f} s.")
        logs = {"log": self._log_tails()} if outcome.status in ("failed", "not run") else {}
        shutil.rmtree(self._folder, ignore_errors=True)
        return replace(outcome, details=outcome.details | logs, seconds=round(seconds, 1))

    def _log_tails(self) -> list[str]:
        """A comparison that was cut short leaves its workers' logs too."""
        workers = sorted(path for path in self._folder.glob("*/**/*.log") if path.stat().st_size)
        lines = _tail(self._folder / _LOG, _OWN_TAIL)
        for path in workers[-_MOST_WORKER_LOGS:]:
            lines += [f"--- the worker's {path.name}", *_tail(path, _WORKER_TAIL)]
        return lines


def _tail(path: Path, length: int) -> list[str]:
    return path.read_bytes()[-length:].decode(errors="replace").splitlines() if path.exists() else []


def _do(step: Step, folder: Path) -> None:
    os.chdir(folder)
    os.environ.update(step.environment, TMPDIR=str(folder))
    tempfile.tempdir = None  # Reads TMPDIR again.
    with Path(_LOG).open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    faulthandler.enable()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    (folder / _OUTCOME).write_text(json.dumps(asdict(step.job())), encoding="utf-8")


def _end_with_parent() -> None:
    multiprocessing.parent_process().join()
    _kill_tree(os.getpid())


def _kill_tree(pid: int) -> None:
    """Workers are in sessions of their own, so a signal to the group would miss them."""
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (*root.children(recursive=True), root):
            with contextlib.suppress(psutil.Error):
                process.kill()
