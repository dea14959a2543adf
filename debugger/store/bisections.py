"""What `bisect` returns. `--json` prints these fields under these names."""

from dataclasses import dataclass
from typing import Literal

from .results import Role


@dataclass(frozen=True, kw_only=True)
class TriedRelease:
    version: str
    result: Literal["good", "bad", "skipped"]
    reason: str = ""
    """Why it was skipped."""


@dataclass(frozen=True, kw_only=True)
class Bisection:
    """The result of `bisect`."""

    schema: int = 1
    summary: str
    runtime: str
    side: Role
    finding: int
    """An index of the run's findings."""
    broken_in: str | None
    """The first release with the fault, if an earlier one is without it."""
    fixed_in: str | None
    """The first release without it again."""
    tried: tuple[TriedRelease, ...]
    """The oldest first."""
    notes: tuple[str, ...] = ()
