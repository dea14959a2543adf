"""How long work tells of its progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Gets a stage's name, the steps done, and the steps in all or 0 if that is unknown."""


def no_progress(stage: str, done: int, total: int) -> None:
    """Show nothing."""
