"""The package index. Only pip talks to it, so all of pip's settings hold: mirrors, folders of wheels, logins."""

import ast
import os
import re
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ..parallel import at_once

_LISTING_SECONDS = 600
INSTALL_SECONDS = 3600
_SOURCES = "index-url|extra-index-url|no-index|find-links|trusted-host|cert|client-cert|proxy"
# These are meant for the user's own environment.
_OVERRIDES = {"PIP_CONSTRAINT": os.devnull, "PIP_REQUIRE_VIRTUALENV": "0", "PIP_QUIET": "0"}


class PipError(Exception):
    """The message is pip's own."""


def versions_of(package: str, minors: Collection[int]) -> tuple[dict[int, list[str]], bool]:
    """Return the final, unyanked releases with a wheel for each Python 3.MINOR, and whether every index answered."""
    environment = _environment()

    def listing(minor: int) -> subprocess.CompletedProcess[str]:
        return _pip(["index", "versions", package, *_wheels_for(minor), "--retries=1"], environment, _LISTING_SECONDS)

    answers = at_once(listing, minors)
    lines = {minor: "".join(re.findall("Available versions:(.*)", done.stdout)) for minor, done in answers.items()}
    versions = {minor: re.findall(r" (\d+\.\d+\.\d+)(?=,|$)", line) for minor, line in lines.items()}
    return versions, not any("Retrying" in done.stderr for done in answers.values())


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


def _environment() -> dict[str, str]:
    """`pip install` also reads the `[install]` section of pip.conf, which pip's other commands pass over."""
    printed = _pip(["config", "list"], {**os.environ, **_OVERRIDES}, _LISTING_SECONDS).stdout
    settings = re.findall(rf"^install\.({_SOURCES})=(.*)", printed, re.MULTILINE)
    for_installs = {f"PIP_{key.upper().replace('-', '_')}": ast.literal_eval(value) for key, value in settings}
    return {**for_installs, **os.environ, **_OVERRIDES}


def _pip(arguments: Sequence[str], environment: Mapping[str, str], seconds: float) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-P", "-m", "pip", "--disable-pip-version-check", "--no-input", *arguments]
    try:
        return subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, env=environment, timeout=seconds, errors="replace"
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"Retrying\npip did not finish in {seconds:g} s")
