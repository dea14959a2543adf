"""Comparisons in progress. They belong to the server, not to a page, so they outlive a reload."""

import contextlib
import json
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Literal

import psutil

from ..options import Options
from ..store.run import drop_drafts, is_run

_GRACE_SECONDS = 2


class Job:
    """One comparison, in a process of its own so that it can be stopped at any point."""

    def __init__(self, model: Path, options: Options, out: Path) -> None:
        self.model = model
        self.options = options
        self.out = out
        self.state: Literal["running", "finished", "failed", "cancelled"] = "running"
        self.stages: dict[str, tuple[int, int]] = {}
        """Steps done and steps in all (0 if unknown) of each stage so far, the current one last."""
        self.error = ""
        self.started = time.monotonic()
        self._cancelled = False
        # -P: a file in the working folder must not shadow a module.
        command = [sys.executable, "-P", "-m", f"{__package__}.job_process", str(model), str(out)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._follower = threading.Thread(target=self._follow, daemon=True)
        self._follower.start()

    def wait(self, timeout: float | None = None) -> None:
        self._follower.join(timeout)

    def cancel(self) -> None:
        """End the comparison and its workers, and return once they are gone."""
        if self.state != "running":
            return
        self._cancelled = True
        family = []
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(self._process.pid)
            family = [process, *process.children(recursive=True)]
        self._process.terminate()
        self.wait(_GRACE_SECONDS)
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        self.wait()

    def _follow(self) -> None:
        with self._process as process:
            assert process.stdin and process.stdout
            with contextlib.suppress(OSError), process.stdin:  # a process that died at once is reported below
                process.stdin.write(json.dumps(vars(self.options), default=str).encode())
            for line in process.stdout:
                if line.endswith(b"\n"):
                    self._take(**json.loads(line))
        drop_drafts(self.out.parent, self.out.name)
        if is_run(self.out):
            self.state = "finished"
        elif self._cancelled:
            self.state = "cancelled"
        else:
            self.error = self.error or (
                f"The debugger itself stopped, with exit status {process.returncode}. This says nothing about the "
                "model. If memory ran out, try smaller inputs; otherwise the app's terminal has the details."
            )
            self.state = "failed"

    def _take(self, stage: str = "", done: int = 0, total: int = 0, error: str = "") -> None:
        if error:
            self.error = error
        else:
            # A new dict, since a page may be reading the old one.
            earlier = {name: steps for name, steps in self.stages.items() if name != stage}
            self.stages = earlier | {stage: (done, total)}


_jobs: dict[Path, Job] = {}


def start(model: Path, options: Options, out: Path) -> Job:
    _jobs[out] = Job(model, options, out)
    return _jobs[out]


def find(out: Path) -> Job | None:
    return _jobs.get(out)


def running() -> list[Job]:
    return [job for job in list(_jobs.values()) if job.state == "running"]


def cancel_all() -> None:
    for job in running():
        job.cancel()
