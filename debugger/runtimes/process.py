"""One worker process, and the lines of JSON that go to and from it."""

import contextlib
import json
import os
import queue
import re
import signal
import subprocess
import threading
import time
from pathlib import Path
from typing import IO, Any

import psutil

from .interpreter import NO_TELEMETRY
from .spec import Spec

_SCRIPT = Path(__file__).parent / "worker" / "launch.py"
# Page faults on fresh tensors are a sixth of a comparison's time. Only glibc reads this.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
_OWN_GROUP = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)  # Windows has no sessions.
_ENDING_SECONDS = 10.0


class Process:
    """One worker, from its start to its end."""

    def __init__(self, spec: Spec, log: Path) -> None:
        self._log = log
        self.is_ready = False
        self._events: queue.Queue[dict[str, Any] | None] = queue.Queue()
        command = [*spec.interpreter(), str(_SCRIPT)]
        with log.open("wb") as errors:
            self._popen = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env={**_HUGE_PAGES, **spec.default_environment, **os.environ, **NO_TELEMETRY, **spec.environment},
                start_new_session=True,  # Ctrl-C is for the debugger, which then ends its workers.
                creationflags=_OWN_GROUP,
            )
        self._reader = threading.Thread(target=self._read_events, args=(self._popen.stdout,), daemon=True)
        self._reader.start()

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
        """Return once the whole tree is gone. On Windows a venv's python.exe is a launcher, and its child works."""
        children = []
        if self._popen.poll() is None:
            with contextlib.suppress(psutil.Error):
                children = psutil.Process(self._popen.pid).children(recursive=True)
        for child in children:
            with contextlib.suppress(psutil.Error):
                child.kill()
        self._popen.kill()
        self._popen.wait()
        assert self._popen.stdin is not None
        with contextlib.suppress(OSError):
            self._popen.stdin.close()
        deadline = time.monotonic() + _ENDING_SECONDS
        while any(map(_is_alive, children)) and time.monotonic() < deadline:
            time.sleep(0.005)
        # A child that was born after the list was made ends on its closed input, and only then lets go of the pipe.
        self._reader.join(max(0.0, deadline - time.monotonic()))


def _is_alive(process: psutil.Process) -> bool:
    """Unlike `psutil.wait_procs`, count a zombie as gone: it holds no file, and a container may never reap it."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
