"""Builds C++ into a shared library with the host's compiler, and keeps it for later processes."""

import ctypes
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_WINDOWS = sys.platform == "win32"
_FLAGS = ("-std=c++17", "-O2", "-ffp-contract=off", "-shared", "-static" if _WINDOWS else "-fPIC")
_FIX = "Install g++ or clang++, or name one in the CXX environment variable."


class HostCompiler:
    def __init__(self) -> None:
        """Finds the compiler. Raises RuntimeError if there is none."""
        names = [os.environ["CXX"]] if os.environ.get("CXX") else ["g++", "clang++", "c++"]
        path = next(filter(None, map(shutil.which, names)), None)
        if path is None:
            raise RuntimeError(f"Emulation needs a C++ compiler, and found none of: {', '.join(names)}. {_FIX}")
        self._path = path
        self._version = self._call("--version")
        self.name = f"{Path(path).stem} {self._call('-dumpversion').strip()}"

    def load(self, source: str) -> ctypes.CDLL:
        key = "\0".join([self._version, platform.machine(), *_FLAGS, source])
        library = _cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.{'dll' if _WINDOWS else 'so'}"
        if not library.exists():
            self._build(source, library)
        # PyDLL keeps the interpreter lock, which guards the global variables that stand for threadIdx and its kin.
        return ctypes.PyDLL(str(library))

    def _build(self, source: str, library: Path) -> None:
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            source_file, built = Path(folder, "kernel.cpp"), Path(folder, library.name)
            source_file.write_text(source, encoding="utf-8")
            self._call(*_FLAGS, str(source_file), "-o", str(built))
            try:
                built.replace(library)
            except PermissionError:
                # Windows will not replace the same library that another process has just built and loaded.
                if not library.exists():
                    raise

    def _call(self, *arguments: str) -> str:
        result = subprocess.run([self._path, *arguments], capture_output=True, text=True, errors="replace", check=False)
        if result.returncode:
            raise RuntimeError(f"The C++ compiler {self._path} failed. {_FIX}\n{result.stderr.strip()}")
        return result.stdout


def _cache_folder() -> Path:
    configured = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    base = (
        Path(configured) if configured else Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    )
    folder = base / "onnx-debugger" / "kernels"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RuntimeError(
            f"Emulation cannot keep its libraries in {folder} ({error}). Set XDG_CACHE_HOME to a writable folder."
        ) from error
    return folder
