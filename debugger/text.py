"""Bits of text that the engine and both fronts share."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

_FLAGS = re.compile(r" \(--[a-z-]+( or --[a-z-]+)*\)")


def without_flags(message: str) -> str:
    """Return a message as the app shows it.

    Both fronts show the same stored sentences. So each names an option in words, and only adds its flag in brackets:
    "Raise the timeout (--timeout)."
    """
    return _FLAGS.sub("", message)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 20, separator: str = ", ") -> str:
    return separator.join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def percent(share: float) -> str:
    """Return two significant digits, with an exponent only where a row of zeros would be harder to read."""
    value = float(f"{100 * share:.2g}")
    return f"{value:.8f}".rstrip("0").rstrip(".") + "%" if 1e-7 <= value < 1e6 else f"{value:g}%"


def format_shape(shape: Sequence[int | str | None] | None) -> str:
    if shape is None:
        return "unknown"
    separator = " x " if any(isinstance(dim, str) for dim in shape) else "x"
    texts = ("?" if dim is None else str(dim) for dim in shape)
    return separator.join(f"({text})" if " " in text else text for text in texts) or "scalar"


def is_utf8(path: str | Path) -> bool:
    """A name from an older system may be in another encoding, and the runtimes cannot open such a path."""
    return not any("\ud800" <= character <= "\udfff" for character in str(path))


def printable(text: str) -> str:
    """A file's name need not be valid Unicode."""
    return text.encode(errors="backslashreplace").decode()


def quoted(*words: str) -> str:
    """Return the words as this system's shell needs them."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
