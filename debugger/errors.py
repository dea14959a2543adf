"""The errors that a user can mend."""

import difflib
from collections.abc import Iterable


class DebuggerError(Exception):
    """Bad usage, bad input or a machine that cannot do the job. The message gives the cause and the fix."""


class BackendUnavailableError(DebuggerError):
    """A backend does not start on this machine."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or else lists the choices."""
    known = list(choices)
    if nearest := difflib.get_close_matches(word, known, n=1):
        return f"Did you mean '{nearest[0]}'?"
    if not known:
        return "There are none."
    return f"Choose from: {', '.join(known[:12])}{', ...' if len(known) > 12 else ''}."
