"""Bits of text that the engine and both fronts share."""

import os
import shlex
import subprocess


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(*words: str) -> str:
    """Return the words as this system's shell needs them."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
