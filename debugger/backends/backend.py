"""A backend as the analysis sees it: a worker process that may crash or hang without harm."""

import contextlib
import json
import os
import queue
import re
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import psutil

from ..errors import BackendUnavailableError, DebuggerError
from ..runs.tensors import Values, Workspace
from .launch import Launch
from .outcome import Failure, Outcome

DEFAULT_TIMEOUT = 120.0
LOAD_SECONDS = 300.0
BUILD_SECONDS = 3600.0  # TensorRT may take many minutes over one engine, which is not a hang.
_SCRIPT = Path(__file__).parent / "worker" / "launch.py"
# Page faults on fresh tensors are a sixth of a comparison's time. Only glibc reads this.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


@dataclass(frozen=True)
class Traits:
    """What a started worker says of its runtime; `worker/adapter.py` explains each."""

    description: str
    is_gpu: bool
    needs_shapes: bool
    compiles_at_first_run: bool
    optimizers: Sequence[str]
    takes_any_shape: bool = False


class _Process:
    """One worker, from its start to its end."""

    def __init__(self, launch: Launch, log: Path) -> None:
        self._log = log
        self.is_ready = False
        self._events: queue.Queue[dict[str, Any] | None] = queue.Queue()
        # NumPy starts a pool of spinning threads on import, which only a backend that computes with NumPy needs.
        idle_numpy = {"OPENBLAS_NUM_THREADS": "1"} if launch.spec.is_ort else {}
        command = [*launch.interpreter(), str(_SCRIPT)]
        with log.open("wb") as errors:
            self._popen = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=_HUGE_PAGES | idle_numpy | os.environ | _NO_TELEMETRY | launch.environment,
                start_new_session=True,  # Ctrl-C is for the debugger, which then ends its workers.
            )
        threading.Thread(target=self._read_events, args=(self._popen.stdout,), daemon=True).start()

    def _read_events(self, lines: IO[bytes]) -> None:
        with lines:
            for line in lines:
                with contextlib.suppress(ValueError):  # An interpreter's start-up files may print.
                    self._events.put(json.loads(line))
        self._events.put(None)

    def send(self, message: dict[str, Any]) -> None:
        assert self._popen.stdin is not None
        with contextlib.suppress(OSError, ValueError):  # A dead worker shows in the next `receive`.
            self._popen.stdin.write(json.dumps(message).encode() + b"\n")
            self._popen.stdin.flush()

    def receive(self, seconds: float) -> dict[str, Any]:
        try:
            event = self._events.get(timeout=seconds)
        except queue.Empty:
            return {"event": "failed", "kind": "hang", "message": f"No answer within {seconds:g} s."}
        if event is not None:
            return event
        status = self._popen.wait()
        if status == -getattr(signal, "SIGKILL", 9):
            return {"event": "failed", "kind": "memory", "message": "the system killed its worker"}
        ending = f"signal {signal.Signals(-status).name}" if -status in signal.valid_signals() else f"status {status}"
        message = f"The process ended with {ending}. {self.last_words()}"
        return {"event": "failed", "kind": "crash", "message": message.strip()}

    def last_words(self) -> str:
        lines = re.sub(r"\x1b\[[\d;]*m", "", self._log.read_text(errors="replace")).strip().splitlines()
        return " ".join(lines[-3:])[-600:]

    def end(self) -> None:
        if self._popen.poll() is None:
            with contextlib.suppress(psutil.Error):
                for child in psutil.Process(self._popen.pid).children(recursive=True):
                    child.kill()
            self._popen.kill()
        self._popen.wait()
        assert self._popen.stdin is not None
        with contextlib.suppress(OSError):
            self._popen.stdin.close()


class Backend:
    """Runs models on one spec. After a crash or a hang, the next run gets a fresh worker."""

    def __init__(self, launch: Launch, workspace: Workspace, timeout: float = DEFAULT_TIMEOUT) -> None:
        self.launch = launch
        self._workspace = workspace
        self._timeout = timeout
        self._process: _Process | None = None
        self._traits: Traits | None = None
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed = True
        self.restart()

    @property
    def traits(self) -> Traits:
        if self._traits is None:
            self.wait()
        assert self._traits is not None
        return self._traits

    def start(self) -> None:
        """Let the worker start while the caller does something else. A run would start it too."""
        self._running()

    def wait(self) -> None:
        """Wait until it is ready. Raises BackendUnavailableError, with the cause and the fix, if it does not start."""
        self._ready()

    def restart(self) -> None:
        """End the worker, so that the next run inherits nothing from earlier ones."""
        process, self._process = self._process, None
        if process is not None:
            process.end()

    def run(
        self,
        model: Path,
        feeds: Values,
        outputs: Sequence[str],
        *,
        known: Values | None = None,
        disabled_optimizers: Sequence[str] = (),
        timeout: float | None = None,
    ) -> Outcome:
        """Run a model. An output that equals its `known` value is not stored again. `timeout` can only shorten."""
        process = self._ready()
        builds = self.traits.compiles_at_first_run
        load_seconds = max(self._timeout, BUILD_SECONDS if builds else LOAD_SECONDS)
        known = {name: known[name] for name in outputs if known and name in known and not known[name].is_dropped}
        process.send(
            {
                "model": str(model.absolute()),
                "disabled_optimizers": list(disabled_optimizers),
                "feeds": {name: stored.reference for name, stored in feeds.items()},
                "outputs": list(outputs),
                "known": {name: stored.reference for name, stored in known.items()},
                "pack": str(self._workspace.new_path(".pack")),
                "limit": 3 * load_seconds,
            }
        )
        started = time.monotonic()
        event = process.receive(load_seconds)
        if event["event"] == "loaded":
            started = time.monotonic()
            run_seconds = min(self._timeout, timeout or self._timeout)
            event = process.receive(load_seconds if builds and event["fresh"] else run_seconds)
        seconds = time.monotonic() - started
        if event["event"] == "ran":  # Storing the outputs is our time, not the backend's.
            event = process.receive(load_seconds)
        if event["event"] == "failed":
            return Outcome(failure=self._failure(event["kind"], event["message"]), seconds=seconds)
        values = {
            name: known[name] if reference is None else self._workspace.adopt(reference)
            for name, reference in event["outputs"].items()
        }
        return Outcome(values, placement=event["placement"], seconds=seconds)

    def _failure(self, kind: Any, message: str) -> Failure:
        spec = self.launch.spec
        if kind == "memory":
            raise DebuggerError(f"{spec} ran out of memory ({message[:200]}). Use smaller inputs, or free some memory.")
        if kind == "disk":
            raise DebuggerError(f"Cannot store the tensors ({message}). Free some disk space, or choose another --out.")
        if kind == "unavailable":
            raise BackendUnavailableError(f"{spec} is unavailable: {message}")
        # A fault on a GPU can poison its process.
        if kind in ("crash", "hang") or (kind == "error" and (self.traits.is_gpu or "cuda" in message.lower())):
            self.restart()
        # The workspace's paths say nothing to the user, and differ from run to run.
        message = re.sub(re.escape(str(self._workspace.folder)) + r"[/\\][\w.]+", "the model", message)
        return Failure(kind, message[:4000])

    def _running(self) -> _Process:
        if self._closed:
            raise DebuggerError("The run was cancelled.")
        if (process := self._process) is None:
            process = self._process = _Process(self.launch, self._workspace.new_path(".log"))
            process.send(self.launch.setup(self._workspace.new_path(".onnx")))
        return process

    def _ready(self) -> _Process:
        if (process := self._running()).is_ready:
            return process
        event = process.receive(LOAD_SECONDS)
        if event["event"] == "failed":
            logged = process.last_words() if self.launch.spec.is_ort and event["kind"] == "unavailable" else ""
            self.restart()
            message = f"{self.launch.spec} is unavailable: {event['message']}"
            raise BackendUnavailableError(f"{message} The runtime logged: {logged}" if logged else message)
        self._traits, process.is_ready = Traits(**event["traits"]), True
        return process
