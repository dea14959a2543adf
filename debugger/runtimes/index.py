"""The package index. pip talks to it, so all of pip's settings hold: mirrors, folders of wheels, logins."""

import ast
import importlib.util
import os
import re
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ..parallel import at_once
from .uv_sources import uv_sources

_LISTING_SECONDS = 600
INSTALL_SECONDS = 3600
_SOURCES = "index-url|extra-index-url|no-index|find-links"
_ACCESS = "trusted-host|cert|client-cert|proxy"
# These are meant for the user's own environment.
_OVERRIDES = {"PIP_CONSTRAINT": os.devnull, "PIP_REQUIRE_VIRTUALENV": "0", "PIP_QUIET": "0"}


class PipError(Exception):
    """The message is pip's own."""


def has_pip() -> bool:
    """An environment that uv made has none, unless it was asked for."""
    return importlib.util.find_spec("pip") is not None


def is_pip_asked() -> bool:
    """Return False if only uv can install: there is no pip, or the user has told only uv where packages are."""
    return has_pip() and (not uv_sources() or _names_a_source(_settings()))


def versions_of(package: str, minors: Collection[int]) -> tuple[dict[int, list[str]], str]:
    """Return the final, unyanked releases with a wheel for each Python 3.MINOR, and why some may be missing."""
    if not has_pip():
        return {}, "pip, which lists the releases, is not installed beside the debugger"
    environment = _environment()

    def listing(minor: int) -> subprocess.CompletedProcess[str]:
        return _pip(["index", "versions", package, *_wheels_for(minor), "--retries=1"], environment, _LISTING_SECONDS)

    answers = at_once(listing, minors)
    lines = {minor: "".join(re.findall("Available versions:(.*)", done.stdout)) for minor, done in answers.items()}
    versions = {minor: re.findall(r" (\d+\.\d+\.\d+)(?=,|$)", line) for minor, line in lines.items()}
    if any("Retrying" in done.stderr for done in answers.values()):
        return versions, "An index that pip is set to does not answer"
    if not any(versions.values()):
        return versions, f"The index that pip is set to lists no {package} for this machine"
    return versions, ""


def download(requirements: Sequence[str], minor: int, folder: Path) -> None:
    """Put these wheels, without their dependencies, in the folder. pip need not run on that Python itself."""
    _fetch(["download", f"--dest={folder}", "--no-deps", *_wheels_for(minor), *requirements])


def download_with_dependencies(requirements: Sequence[str], python: Path, folder: Path) -> None:
    """This builds source archives too. TensorRT's package is one, which fetches the real wheel."""
    _fetch([f"--python={python}", "wheel", f"--wheel-dir={folder}", *requirements])


def _wheels_for(minor: int) -> list[str]:
    # Up to 3.7 the ABI's name ends in m, which pip works out only for the Python that it runs on.
    abi = [f"--abi=cp3{minor}m"] * (minor < 8)
    return [f"--python-version=3.{minor}", *abi, "--only-binary=:all:"]


def _fetch(arguments: Sequence[str]) -> None:
    if (done := _pip(arguments, _environment(), INSTALL_SECONDS)).returncode:
        last = done.stderr.strip().rpartition("\n")[2].removeprefix("ERROR: ").rstrip(".")
        raise PipError(f"{last[-300:]}." + " The index does not answer." * ("Retrying" in done.stderr))


def _settings() -> str:
    return _pip(["config", "list"], {**os.environ, **_OVERRIDES}, _LISTING_SECONDS).stdout


def _names_a_source(settings: str) -> bool:
    return bool(re.search(rf"^\S+\.({_SOURCES})='[^']", settings, re.MULTILINE))


def _environment() -> dict[str, str]:
    settings = _settings()
    # `pip install` also reads the `[install]` section of pip.conf, which pip's other commands pass over.
    section = re.findall(rf"^install\.({_SOURCES}|{_ACCESS})=(.*)", settings, re.MULTILINE)
    for_installs = {f"PIP_{key.upper().replace('-', '_')}": ast.literal_eval(value) for key, value in section}
    return {**for_installs, **os.environ, **({} if _names_a_source(settings) else uv_sources()), **_OVERRIDES}


def _pip(arguments: Sequence[str], environment: Mapping[str, str], seconds: float) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-P", "-m", "pip", "--disable-pip-version-check", "--no-input", *arguments]
    try:
        return subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, env=environment, timeout=seconds, errors="replace"
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"Retrying\npip did not finish in {seconds:g} s")
