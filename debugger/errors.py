"""The errors that a user can mend."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator


class DebuggerError(Exception):
    """Bad usage, bad input or a machine that cannot do the job. The message gives the cause and the fix."""


class BackendUnavailableError(DebuggerError):
    """A backend does not start on this machine."""

    reason = ""
    """The cause and the fix, without the backend's name."""


def unavailable(spec: object, reason: str) -> BackendUnavailableError:
    error = BackendUnavailableError(f"{spec} is unavailable: {reason}")
    error.reason = reason
    return error


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or else lists the choices."""
    known = list(choices)
    if nearest := difflib.get_close_matches(word, known, n=1):
        return f"Did you mean '{nearest[0]}'?"
    if not known:
        return "There are none."
    return f"Choose from: {', '.join(known[:12])}{', ...' if len(known) > 12 else ''}."


@contextlib.contextmanager
def system_errors() -> Iterator[None]:
    """Report a full disk or a lack of memory as what it is."""
    try:
        yield
    except MemoryError as error:
        raise DebuggerError("The debugger ran out of memory. Use smaller inputs, or free some memory.") from error
    except OSError as error:
        raise DebuggerError(f"Cannot read or write a file: {error}. Check the disk's space and rights.") from error


class Terminated(KeyboardInterrupt):
    """Another program asked this one to end. As on Ctrl-C the workers end, but nobody waits for a partial answer."""


def terminate(*signal: object) -> None:
    """Handle SIGTERM."""
    raise Terminated
