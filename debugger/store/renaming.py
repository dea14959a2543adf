"""Put a finished file or folder in its place. Windows refuses that while any process has one of its files open."""

import contextlib
import gc
import time
from collections.abc import Iterator
from pathlib import Path

from ..errors import DebuggerError

PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 3.2)
"""Seconds between tries. A virus scanner or an indexer opens each new file, and lets go soon."""


def rename(source: Path, target: Path) -> None:
    """Move in one step, replacing a file at `target`. Raises OSError if it is still refused after some ten seconds."""
    for pause in PAUSES:
        try:
            source.replace(target)
        except PermissionError:
            gc.collect()  # A tensor that is garbage in a reference cycle still maps its file.
            time.sleep(pause)
        else:
            return
    source.replace(target)


@contextlib.contextmanager
def keeping(what: str, path: Path, target: Path) -> Iterator[None]:
    """Wrap the move of finished work. If it fails, the error says where that work is."""
    kept = f"The {what} is kept, whole, in '{path}'."
    try:
        yield
    except OSError as error:
        cause = f"Cannot replace or create '{target}': {error.strerror}."
        raise DebuggerError(f"{cause} {kept} Close the programs that use either, and move it by hand.") from error
    except DebuggerError as error:
        raise DebuggerError(f"{error} {kept}") from error


def swap(draft: Path, out: Path, what: str) -> None:
    """Replace the folder at `out`, if there is one. It goes back to its place if the draft does not get there."""
    older = draft.with_name("replaced")
    if out.exists():
        rename(out, older)
    try:
        rename(draft, out)
    finally:
        if older.exists() and draft.exists():
            with keeping(what, older, out):
                rename(older, out)
