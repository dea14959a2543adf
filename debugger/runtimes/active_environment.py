"""The ONNX Runtime of the environment that the user has activated, which is usually the one that they came to debug."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

from ..parallel import at_once
from .interpreter import Interpreter, python_in
from .ort import spec_for
from .worker.ort import CPU

_REMOTE = "AzureExecutionProvider"  # Most builds list it. It calls endpoints, and has no kernels.


def active_specs() -> list[str]:
    """Return a `python=` spec for each provider of each active ONNX Runtime that is not the debugger's own."""
    ours = importlib.util.find_spec("onnxruntime")
    seen, specs = {Path(ours.origin).resolve()} if ours and ours.origin else set(), []
    for found in at_once(Interpreter.of, [(str(python),) for python in _active_pythons()]).values():
        if found.onnxruntime and (runtime := Path(found.onnxruntime).resolve()) not in seen:
            seen.add(runtime)
            # One that cannot be imported lists no provider. Its CPU spec then says why.
            providers = dict.fromkeys([CPU, *reversed(found.providers)])
            specs += [str(spec_for(each, python=found.executable)) for each in providers if each != _REMOTE]
    return specs


def _active_pythons() -> list[Path]:
    roots = [Path(root) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if (root := os.environ.get(name))]
    pythons = [python for root in roots for python in (python_in(root), root / "python.exe")]  # Conda's, on Windows.
    pythons += map(Path, filter(None, [shutil.which("python") or shutil.which("python3")]))
    # By folder, and with links not followed: every venv's python is a link to one and the same file.
    return [each for each in dict.fromkeys(pythons) if each.is_file() and each.parent != Path(sys.executable).parent]
