"""Keep this machine and its user out of what is stored and passed on."""

import contextlib
import getpass
import os
import platform
import re
from pathlib import Path

_POSIX_PATH = re.compile(r"(?<![\w/.-])(/[^\s/'\"]+)(?:/[^\s/'\"]+)*?/?([^\s/'\"]*)(?=[\s'\"]|$)")
_WINDOWS_PATH = re.compile(r"(?:\b[A-Za-z]:[\\/]|\\\\)(?:[^\\/:*?\"'<>|\r\n]*(?:\\|(?<! )/))*")
_TELLING_LENGTH = 8


def scrub(text: str) -> str:
    """Return a runtime's words without local folders, the user's and the host's names, or an environment's values."""
    for folder in sorted({str(Path.cwd()), os.path.expanduser("~")}, key=len, reverse=True):  # noqa: PTH111
        if Path(folder).name:  # These may hold spaces, where a path would seem to end.
            text = re.sub(rf"{re.escape(folder)}(?![\w.-])", "/...", text)
    text = _POSIX_PATH.sub(_without_folders, _WINDOWS_PATH.sub(".../", text))
    for secret in sorted(_secrets(), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "...", text)
    return text


def _without_folders(path: re.Match[str]) -> str:
    # A node's name often looks like a path, but does not start with a folder of this machine.
    is_local = path[1] == "/..." or os.path.isdir(path[1])  # noqa: PTH112 (Path raises for a long name)
    return f".../{path[0].rpartition('/')[2]}" if is_local else path[0]


def _secrets() -> set[str]:
    names = {platform.node(), platform.node().partition(".")[0]}
    with contextlib.suppress(OSError, KeyError):  # A container's user may have no name.
        names.add(getpass.getuser())
    # A short value or a version, such as `1` or `12.8.0`, is in many a message and tells nothing.
    values = {value for value in os.environ.values() if len(value) >= _TELLING_LENGTH and value.strip("0123456789.")}
    return {name for name in names if len(name) > 1} | values
