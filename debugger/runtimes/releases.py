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
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..errors import BackendUnavailableError
from ..store.renaming import rename
from . import index
from .interpreter import python_in
from .machine import driver_cuda_version, has_nvidia_gpu
from .pythons import Python, find_python
from .uv_sources import uv_sources
from .worker.versions import series_of

logger = logging.getLogger("onnx_debugger")

NOT_INSTALLED = "Cannot install"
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
    megabytes: int
    """About how much they are to download."""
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
    def package(self) -> str:
        """The distribution that is installed for it."""
        return self.satisfied_by[0]

    def installed_versions(self) -> list[str]:
        """Return the releases of the same build that are in the cache, or in the debugger's own environment."""
        cached = (each.name.removeprefix(f"{self.name}-") for each in self.folder.parent.glob(f"{self.name}-[0-9]*"))
        return [*cached, *self._our_versions]

    def obstacle(self, python: Python) -> str:
        """Say why this machine cannot run it, as far as that is known before a download."""
        if self.cuda_major and (obstacle := _driver_obstacle(self)):
            return obstacle
        if python.path:
            return ""
        wanted = f"3.{python.minor}"
        return (
            f"{self.version} needs Python {wanted}, which is not installed. Install it with "
            f"`pyenv install {wanted}` or `conda create -n py{python.minor} -c conda-forge python={wanted}`."
        )

    @property
    def _our_versions(self) -> list[str]:
        return [each.version for name in self.satisfied_by for each in importlib.metadata.distributions(name=name)]

    @property
    def _is_ours(self) -> bool:
        has_libraries = any(importlib.metadata.distributions(name=f"nvidia-cudnn-cu{self.cuda_major}"))
        return self.version.text in self._our_versions and (has_libraries or not self.brings_libraries)

    def interpreter(self) -> list[str]:
        """Return the command of a Python that has this release, and install the release first if none has."""
        if self._is_ours:
            return [sys.executable]
        with _installing:
            if self.download:
                _install(self)
        return [str(python_in(self.folder)), "-I"]  # Isolated: packages on PYTHONPATH are for another Python.


def _install(release: Release) -> None:
    python, folder = find_python(release.version.pythons), release.folder
    if obstacle := release.obstacle(python):
        raise BackendUnavailableError(obstacle)
    logger.warning("Installing %s. This happens once, into %s.", release.download, folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as scratch:
        draft = Path(scratch) / "environment"
        _uv(release, scratch, "venv", "--offline", "--python", python.path, str(draft))
        packages = _from_pip(release, python, draft) or _from_uv(release)
        _uv(release, scratch, "pip", "install", "--python", str(python_in(draft)), *packages)
        if not python_in(folder).exists():  # Another run may have installed it meanwhile.
            shutil.rmtree(folder, ignore_errors=True)
            rename(draft, folder)


def _from_pip(release: Release, python: Python, environment: Path) -> list[str]:
    """Fetch the wheels, and return what uv needs to unpack them. Return nothing if uv is to fetch them itself."""
    if not index.is_pip_asked():
        return []
    wheels = environment.with_name("wheels")
    try:
        if release.brings_libraries:
            index.download_with_dependencies(release.requirements, python_in(environment), wheels)
        else:
            index.download(release.requirements, python.minor, wheels)
    except index.PipError as error:
        if uv_sources():  # Otherwise uv would go to the public index, past the one that the user chose.
            return []
        raise _not_installed(release, str(error)) from error
    return ["--offline", "--no-cache", "--no-deps", *map(str, wheels.glob("*.whl"))]


def _from_uv(release: Release) -> list[str]:
    # TensorRT's package is a source archive that fetches the real wheel.
    return [*([] if release.brings_libraries else ["--no-deps", "--only-binary", ":all:"]), *release.requirements]


def _driver_obstacle(release: Release) -> str:
    if not has_nvidia_gpu():
        return (
            f"nvidia-smi lists no GPU here, so the CUDA build of {release.version} is not downloaded. "
            f"Use a machine with an NVIDIA GPU, or ort-cpu:version={release.version.text}."
        )
    if (offered := driver_cuda_version()) and series_of(offered)[0] < release.cuda_major:
        return (
            f"{release.version} needs CUDA {release.cuda_major}, but the driver supports {offered}, so it is not "
            "downloaded. Update the driver, or choose an earlier release."
        )
    return ""


def _uv(release: Release, folder: str, *arguments: str) -> None:
    from uv import find_uv_bin

    command = [find_uv_bin(), "--quiet", *arguments]
    try:
        subprocess.run(command, capture_output=True, cwd=folder, timeout=index.INSTALL_SECONDS, check=True)
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        cause = " ".join((error.stderr or b"").decode(errors="replace").split())[-300:] or "It did not finish."
        raise _not_installed(release, cause) from error


def _not_installed(release: Release, cause: str) -> BackendUnavailableError:
    return BackendUnavailableError(
        f"{NOT_INSTALLED} {release.version}: {cause} "
        "Check the version, the network and the index in pip's or uv's settings, "
        "or install it yourself and write python=PATH."
    )
