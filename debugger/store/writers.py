"""Tell work in progress from what a killed process left. Its name says which process writes it."""

import contextlib
import hashlib
import os
import re
import socket
import time
from pathlib import Path

import psutil

_QUIET_SECONDS = 24 * 3600


def signature() -> str:
    """Return the part of a name that stands for this process."""
    return f"{_machine()}-{os.getpid()}"


def has_writer(path: Path) -> bool:
    """Whether a process may still write this. One on another machine, or of an older release, gets a quiet day."""
    signed = re.search(rf"[.-]{_machine()}-(\d{{1,10}})\.[^.]+(\.partial)?$", path.name)
    try:
        if signed:
            return psutil.Process(int(signed[1])).status() != psutil.STATUS_ZOMBIE
        return any(time.time() - each.lstat().st_mtime < _QUIET_SECONDS for each in (path, *path.rglob("*")))
    except psutil.NoSuchProcess:
        return False
    except (psutil.Error, OSError):
        return True


def _machine() -> str:
    """Containers may share a host's name and its folders, but number their processes apart."""
    numbering = ""
    with contextlib.suppress(OSError):
        numbering = str(Path("/proc/self/ns/pid").readlink())
    return hashlib.sha256(f"{socket.gethostname()} {numbering}".encode()).hexdigest()[:6]
