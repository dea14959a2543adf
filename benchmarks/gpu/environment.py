"""The environment of the steps: this tree, no telemetry, and nothing written outside one temporary folder."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_WRITTEN_TO = ("TMPDIR", "XDG_CACHE_HOME", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "PYTHONPYCACHEPREFIX")
# Each step chooses its own precision, and its own tests.
_NOT_INHERITED = (
    "NVIDIA_TF32_OVERRIDE",
    "CUPY_TF32",
    "PYTHONDONTWRITEBYTECODE",
    "PYTEST_ADDOPTS",
    "ONNX_DEBUGGER_NO_SKIPS",
)


@contextlib.contextmanager
def prepared(*, emulated: bool) -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as scratch:
        for name in _NOT_INHERITED:
            os.environ.pop(name, None)
        for name in _WRITTEN_TO:
            Path(scratch, name).mkdir()
            os.environ[name] = str(Path(scratch, name))
        os.environ.update(ORT_DISABLE_TELEMETRY="1", PYTHONUNBUFFERED="1")
        if emulated:
            os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
        # The steps run in other folders.
        folders = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        os.environ["PYTHONPATH"] = os.pathsep.join(str(Path(folder).absolute()) for folder in folders)
        sys.pycache_prefix, sys.dont_write_bytecode = os.environ["PYTHONPYCACHEPREFIX"], False
        tempfile.tempdir = None  # Reads TMPDIR again.
        sys.path.append(str(ROOT / "tests"))
        import source_tree

        source_tree.make_importable()
        try:
            yield
        finally:
            sys.dont_write_bytecode = True  # A late import would make the folder again.
