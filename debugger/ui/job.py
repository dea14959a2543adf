"""One call of the API in a process of its own, so that it can be stopped at any point."""

import contextlib
import json
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from typing import Any, Literal

import psutil

_GRACE_SECONDS = 2


class Job:
    def __init__(self, function: str, arguments: Mapping[str, Any]) -> None:
        self.state: Literal["running", "finished", "failed", "cancelled"] = "running"
        self.stages: dict[str, tuple[int, int]] = {}
        """Steps done and steps in all (0 if unknown) of each stage so far, the current one last."""
        self.error = ""
        self._returned: dict[str, Any] | None = None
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
        if self._conclude():
            self.state = "finished"
        elif self._cancelled:
            self.state = "cancelled"
        else:
            self.error = self.error or (
                f"The debugger itself stopped, with exit status {process.returncode}. This says nothing about the "
                "model. If memory ran out, try smaller inputs; otherwise the app's terminal has the details."
            )
            self.state = "failed"

    def _conclude(self) -> bool:
        """Tidy up after the process, however it ended, and return whether the work was done."""
        return self._returned is not None

    def _take(
        self, stage: str = "", done: int = 0, total: int = 0, error: str = "", returned: dict[str, Any] | None = None
    ) -> None:
        if error or returned:
            self.error, self._returned = error, returned
        else:
            # A new dict, since a page may be reading the old one.
            earlier = {name: steps for name, steps in self.stages.items() if name != stage}
            self.stages = earlier | {stage: (done, total)}
