"""Other releases of ONNX Runtime, each in a cached environment of its own."""

import importlib.metadata
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from ..errors import BackendUnavailableError

logger = logging.getLogger("onnx_debugger")

# From each release on, the minor versions of Python 3 that it has wheels for.
_PYTHONS = {
    (1, 2): range(7, 8),
    (1, 5): range(7, 9),
    (1, 7): range(7, 10),
    (1, 12): range(7, 11),
    (1, 15): range(8, 12),
    (1, 17): range(8, 13),
    (1, 20): range(10, 14),
    (1, 24): range(11, 15),
}
_FIRST_WITH_NUMPY_2 = (1, 19)
_INSTALL_SECONDS = 900
_installing = threading.Lock()  # Both sides may ask for one release at once.


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache"
    return Path(base) / "onnx-debugger"


def interpreter_for(version: str) -> list[str]:
    """Return the command of a Python that has this release, and install the release first if none has."""
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?", version):
        raise BackendUnavailableError(f"'{version}' is no release of ONNX Runtime. Write one such as version=1.16.3.")
    version += ".0" * (version.count(".") == 1)
    if version in _installed_versions():
        return [sys.executable]
    environment = cache_folder() / f"onnxruntime-{version}"
    with _installing:
        if not _python_in(environment).exists():
            _install(version, environment)
    return [str(_python_in(environment)), "-I"]  # Isolated: packages on PYTHONPATH are for another Python.


def _installed_versions() -> Iterator[str]:
    for name in ("onnxruntime", "onnxruntime-gpu"):
        yield from (distribution.version for distribution in importlib.metadata.distributions(name=name))


def _python_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def _install(version: str, environment: Path) -> None:
    from uv import find_uv_bin

    release = tuple(map(int, version.split(".")[:2]))
    if release < min(_PYTHONS):
        raise BackendUnavailableError(f"ONNX Runtime {version} is too old. Choose 1.2.0 or later.")
    python = _find_python(version, _PYTHONS[max(first for first in _PYTHONS if first <= release)])
    logger.warning("Installing ONNX Runtime %s into %s. This happens once.", version, environment)
    numpy = "numpy" if release >= _FIRST_WITH_NUMPY_2 else "numpy<2"
    environment.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=environment.parent) as scratch:
        draft = Path(scratch) / "environment"
        install = ["pip", "install", "--python", str(_python_in(draft)), "--no-deps", "--only-binary", ":all:"]
        for step in (["venv", "--python", python, str(draft)], [*install, f"onnxruntime=={version}", numpy]):
            command = [find_uv_bin(), "--quiet", *step]
            done = subprocess.run(command, capture_output=True, text=True, cwd=scratch, timeout=_INSTALL_SECONDS)
            if done.returncode:
                raise BackendUnavailableError(
                    f"Cannot install ONNX Runtime {version}: {' '.join(done.stderr.split())[-300:]} "
                    "Check the version and the network, or install it yourself and write python=PATH."
                )
        if not _python_in(environment).exists():  # Another run may have installed it meanwhile.
            shutil.rmtree(environment, ignore_errors=True)
            draft.rename(environment)


def _find_python(version: str, minors: range) -> str:
    if sys.version_info.minor in minors:
        return sys.executable
    for minor in reversed(minors):
        for path in _pythons_named(f"3.{minor}"):
            check = f"import sys; sys.exit(sys.version_info[:2] != (3, {minor}))"
            if subprocess.run([path, "-c", check], capture_output=True).returncode == 0:  # A pyenv shim may be dead.
                return path
    wanted = f"3.{minors[-1]}"
    raise BackendUnavailableError(
        f"ONNX Runtime {version} needs Python {wanted}, which is not installed. Install it with "
        f"`pyenv install {wanted}` or `conda create -n py{minors[-1]} -c conda-forge python={wanted}`."
    )


def _pythons_named(version: str) -> Iterator[str]:
    """Yield likely interpreters: on PATH, then in the folders of pyenv, conda and uv."""
    if found := shutil.which(f"python{version}"):
        yield found
    home = Path.home()
    roots = [Path(os.environ.get("PYENV_ROOT", home / ".pyenv")) / "versions", home / ".local/share/uv/python"]
    roots += [home / name / "envs" for name in (".conda", "miniforge3", "miniconda3", "anaconda3", "micromamba")]
    roots += [Path(os.environ[name]) / "envs" for name in ("MAMBA_ROOT_PREFIX", "CONDA_PREFIX") if name in os.environ]
    for root in roots:
        for pattern in (f"*/bin/python{version}", "*/python.exe"):
            yield from map(str, sorted(root.glob(pattern)))
