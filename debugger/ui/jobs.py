"""Comparisons and bundles in progress. They belong to the server, not to a page, so they outlive a reload."""

import contextlib
import json
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import psutil

from ..options import Options, path_of
from ..store.run import drop_drafts, is_run
from .loading import stamp

_GRACE_SECONDS = 2


class Job:
    """One call of the API that writes `out`, in a process of its own so that it can be stopped at any point."""

    def __init__(self, function: str, arguments: Mapping[str, Any], out: Path) -> None:
        self.out = out
        self.state: Literal["running", "finished", "failed", "cancelled"] = "running"
        self.stages: dict[str, tuple[int, int]] = {}
        """Steps done and steps in all (0 if unknown) of each stage so far, the current one last."""
        self.error = ""
        self.started = time.monotonic()
        self._cancelled = False
        # -P: a file in the working folder must not shadow a module.
        command = [sys.executable, "-P", "-m", f"{__package__}.job_process", function]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._follower = threading.Thread(target=self._follow, args=[arguments], daemon=True)
        self._follower.start()

    def wait(self, timeout: float | None = None) -> None:
        self._follower.join(timeout)

    def cancel(self) -> None:
        """End the job and its workers, and return once they are gone."""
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

    def _follow(self, arguments: Mapping[str, Any]) -> None:
        with self._process as process:
            assert process.stdin and process.stdout
            with contextlib.suppress(OSError), process.stdin:  # a process that died at once is reported below
                process.stdin.write(json.dumps(arguments, default=str).encode())
            for line in process.stdout:
                if line.endswith(b"\n"):
                    self._take(**json.loads(line))
        drop_drafts(self.out.parent, self.out.name)
        if is_run(self.out) or self.out.is_file():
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


class RunJob(Job):
    def __init__(self, models: Sequence[Path], options: Options, out: Path, setup: Mapping[str, str]) -> None:
        self.models = models
        """The one that both sides run, or else the original and its copy."""
        self.title = " against ".join(model.name for model in reversed(models))
        self.options = options
        self.setup = setup
        """The parameters of the model's page that asks for this run."""
        self.request = _request(models, options)
        files = dict(zip(("model", "other_model"), models, strict=False))
        super().__init__("compare", {**files, "out": out, **vars(options)}, out)


def _request(models: Sequence[Path], options: Options) -> object:
    """A model that was exported again makes another request."""
    return [*map(stamp, (*models, path_of(options.inputs), path_of(options.expected)))], options


_runs: dict[Path, RunJob] = {}
_builds: dict[tuple[str, int, bool], Job] = {}
"""By the run's stamp, since another comparison may take its folder."""
_starting = threading.Lock()


def start(models: Sequence[Path], options: Options, out: Path, setup: Mapping[str, str]) -> RunJob:
    """Start a comparison, or return the same one if it is running, as after a double click."""
    with _starting:
        for job in running():
            if job.request == _request(models, options):
                return job
        _runs[out] = RunJob(models, options, out, setup)
        return _runs[out]


def find(out: Path) -> RunJob | None:
    return _runs.get(out)


def running() -> list[RunJob]:
    return [job for job in list(_runs.values()) if job.state == "running"]


def start_build(run: Path, finding: int, anonymize: bool, out: Path) -> None:
    """Start a bundle's build, unless the same one is running."""
    with _starting:
        if not (job := find_build(run, finding, anonymize)) or job.state != "running":
            arguments = {"run": run, "output": out, "finding": finding, "anonymize": anonymize}
            _builds[stamp(run), finding, anonymize] = Job("write_bundle", arguments, out)


def find_build(run: Path, finding: int, anonymize: bool) -> Job | None:
    """Return the latest such build."""
    return _builds.get((stamp(run), finding, anonymize))


def cancel_all() -> None:
    for job in (*_runs.values(), *_builds.values()):
        job.cancel()
