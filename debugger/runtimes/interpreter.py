"""Ask a Python what it has, and leave no trace in its environment."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

# For Python 3.7 on. It answers as it goes, since importing a broken runtime may end the process.
_QUESTIONS = """\
import sys
sys.path[:] = filter(None, sys.path)  # A file in the working folder must not shadow a module.
import importlib.util, json, platform
def answer(**facts): print("\\n" + json.dumps(facts), flush=True)
answer(executable=sys.executable, python=platform.python_version(), path=sys.path)
ort = importlib.util.find_spec("onnxruntime")
answer(onnxruntime=ort and ort.origin or "")
import numpy
answer(numpy=numpy.__version__)
import onnxruntime
answer(providers=onnxruntime.get_available_providers())
"""


@dataclass(frozen=True)
class Interpreter:
    command: tuple[str, ...]
    executable: str = ""
    python: str = "unknown"
    numpy: str = "unknown"
    path: Sequence[str] = ()
    onnxruntime: str = ""
    """The file that it imports ONNX Runtime from, if it has one."""
    providers: Sequence[str] = ()

    @classmethod
    def of(cls, command: Sequence[str]) -> "Interpreter":
        facts: dict[str, Any] = {}
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            line, environment = [*command, "-B", "-c", _QUESTIONS], os.environ | NO_TELEMETRY
            done = subprocess.run(line, capture_output=True, stdin=subprocess.DEVNULL, env=environment, timeout=60)
            for answer in done.stdout.splitlines():
                with contextlib.suppress(ValueError, TypeError):  # Its start-up files may print.
                    facts |= json.loads(answer)
        return cls(tuple(command), **{key: facts[key] for key in facts.keys() & cls.__annotations__})


def python_in(environment: Path) -> Path:
    """Return the interpreter of a virtual environment."""
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
