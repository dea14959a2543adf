"""Other releases of a runtime, each in a cached environment of its own."""

import importlib.metadata
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..errors import BackendUnavailableError
from ..store.renaming import rename
from .interpreter import python_in
from .machine import driver_cuda_version, has_nvidia_gpu
from .worker.versions import series_of

logger = logging.getLogger("onnx_debugger")

_INSTALL_SECONDS = 3600
_installing = threading.Lock()  # Both sides may ask for one release at once.


@dataclass(frozen=True)
class Version:
    runtime: str
    text: str
    pythons: range
    """The minor versions of Python 3 that it has wheels for."""

    @classmethod
    def parse(cls, runtime: str, text: str, pythons: Mapping[tuple[int, int], range]) -> "Version":
        """`pythons` has the Pythons from each release on, and begins at the oldest release that works."""
        oldest = "{}.{}.0".format(*min(pythons))
        if not re.fullmatch(r"\d+\.\d+(\.\d+)?", text):
            raise BackendUnavailableError(f"'{text}' is no release of {runtime}. Write one such as version={oldest}.")
        if not (earlier := [first for first in pythons if first <= series_of(text)]):
            raise BackendUnavailableError(f"{runtime} {text} is too old. Choose {oldest} or later.")
        return cls(runtime, text + ".0" * (text.count(".") == 1), pythons[max(earlier)])

    def __str__(self) -> str:
        return f"{self.runtime} {self.text}"


@dataclass(frozen=True, kw_only=True)
class Release:
    """What to install for one `version=`."""

    version: Version
    name: str
    """Of its folder in the cache."""
    satisfied_by: tuple[str, ...]
    """The distributions that make an install needless, if the debugger has that version of one."""
    requirements: tuple[str, ...]
    cuda_major: int = 0
    brings_libraries: bool = False
    """Whether the requirements' own dependencies are installed too, which is how NVIDIA's libraries come."""

    @property
    def folder(self) -> Path:
        base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache"
        return Path(base).absolute() / "onnx-debugger" / f"{self.name}-{self.version.text}"

    @property
    def download(self) -> str:
        """What its first use fetches, or "" if it is here already."""
        if self._is_ours or python_in(self.folder).exists():
            return ""
        if self.brings_libraries:
            return f"{self.version} with the libraries of CUDA {self.cuda_major}, a download of several GB"
        if self.cuda_major:
            return f"{self.version}, a download of up to 300 MB that needs the system's CUDA {self.cuda_major}"
        return str(self.version)

    @property
    def _is_ours(self) -> bool:
        ours = (each for name in self.satisfied_by for each in importlib.metadata.distributions(name=name))
        has_libraries = any(importlib.metadata.distributions(name=f"nvidia-cudnn-cu{self.cuda_major}"))
        return any(each.version == self.version.text for each in ours) and (has_libraries or not self.brings_libraries)

    def interpreter(self) -> list[str]:
        """Return the command of a Python that has this release, and install the release first if none has."""
        if self._is_ours:
            return [sys.executable]
        with _installing:
            if self.download:
                _install(self)
        return [str(python_in(self.folder)), "-I"]  # Isolated: packages on PYTHONPATH are for another Python.


def _install(release: Release) -> None:
    if release.cuda_major:
        _check_driver(release)
    python, folder = _find_python(release.version), release.folder
    logger.warning("Installing %s. This happens once, into %s.", release.download, folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as scratch:
        draft = Path(scratch) / "environment"
        # TensorRT's package is a source archive that fetches the real wheel.
        only = [] if release.brings_libraries else ["--no-deps", "--only-binary", ":all:"]
        _uv(release, scratch, "venv", "--python", python, str(draft))
        _uv(release, scratch, "pip", "install", "--python", str(python_in(draft)), *only, *release.requirements)
        if not python_in(folder).exists():  # Another run may have installed it meanwhile.
            shutil.rmtree(folder, ignore_errors=True)
            rename(draft, folder)


def _check_driver(release: Release) -> None:
    if not has_nvidia_gpu():
        raise BackendUnavailableError(
            f"nvidia-smi lists no GPU here, so the CUDA build of {release.version} is not downloaded. "
            f"Use a machine with an NVIDIA GPU, or ort-cpu:version={release.version.text}."
        )
    if (offered := driver_cuda_version()) and series_of(offered)[0] < release.cuda_major:
        raise BackendUnavailableError(
            f"{release.version} needs CUDA {release.cuda_major}, but the driver supports {offered}, so it is not "
            "downloaded. Update the driver, or choose an earlier release."
        )


def _uv(release: Release, folder: str, *arguments: str) -> None:
    from uv import find_uv_bin

    command = [find_uv_bin(), "--quiet", *arguments]
    try:
        subprocess.run(command, capture_output=True, cwd=folder, timeout=_INSTALL_SECONDS, check=True)
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        cause = " ".join((error.stderr or b"").decode(errors="replace").split())[-300:] or "It did not finish."
        raise BackendUnavailableError(
            f"Cannot install {release.version}: {cause} "
            "Check the version and the network, or install it yourself and write python=PATH."
        ) from error


def _find_python(version: Version) -> str:
    minors = version.pythons
    if sys.version_info.minor in minors:
        return sys.executable
    for minor in reversed(minors):
        for path in _pythons_named(f"3.{minor}"):
            check = [path, "-B", "-c", f"import sys; sys.exit(sys.version_info[:2] != (3, {minor}))"]
            if subprocess.run(check, capture_output=True).returncode == 0:  # A pyenv shim may be dead.
                return path
    wanted = f"3.{minors[-1]}"
    raise BackendUnavailableError(
        f"{version} needs Python {wanted}, which is not installed. Install it with "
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
