"""Bits of text that the engine and both fronts share."""

import os
import shlex
import subprocess
from pathlib import Path


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def is_utf8(path: str | Path) -> bool:
    """A name from an older system may be in another encoding, and the runtimes cannot open such a path."""
    return not any("\ud800" <= character <= "\udfff" for character in str(path))


def quoted(*words: str) -> str:
    """Return the words as this system's shell needs them."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
