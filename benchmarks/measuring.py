"""Time a whole command, and watch the memory of its process tree."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass

import psutil

DEBUGGER = (sys.executable, "-m", "onnx_debugger")
_SAMPLE_SECONDS = 0.02


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    """The peak of the summed resident sizes, which counts a shared page once for each process that maps it."""
    output: str


def measure(*command: object, expect: int = 0, env: dict[str, str] | None = None) -> Cost:
    peak = 0

    def watch(process: subprocess.Popen[str]) -> None:
        nonlocal peak
        tree, samples = [], 0
        while process.returncode is None:
            with contextlib.suppress(psutil.Error):
                if samples % 5 == 0:  # Listing children is the dear part.
                    root = psutil.Process(process.pid)
                    tree = [root, *root.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in tree))
            samples += 1
            time.sleep(_SAMPLE_SECONDS)

    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        line, pipe = list(map(str, command)), subprocess.PIPE
        with subprocess.Popen(
            line, cwd=folder, env=os.environ | (env or {}), stdout=pipe, stderr=pipe, text=True
        ) as process:
            threading.Thread(target=watch, args=(process,), daemon=True).start()
            output, errors = process.communicate()
        seconds = time.perf_counter() - started
    if process.returncode != expect:
        raise RuntimeError(
            f"{' '.join(line)} exited {process.returncode}, not {expect}:\n{output[-2000:]}{errors[-2000:]}"
        )
    return Cost(seconds, peak / 1e6, output)
