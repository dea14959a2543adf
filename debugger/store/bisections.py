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
    confirmed: bool = False
    """Whether the whole model showed this result, and not only the shrunk one."""

    @property
    def evidence(self) -> str:
        return self.reason or ("On the whole model." if self.confirmed else "On the shrunk model.")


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
    release: str = ""
    """The run's own, where the search starts."""
    last_good: str | None = None
    """The good neighbour of `broken_in`."""
    last_bad: str | None = None
    """The bad neighbour of `fixed_in`."""
    confirmed: bool = False
    """Whether the whole model confirms the first and the last bad release, and their good neighbours."""
    available: int = 0
    """How many releases there were to choose from."""
    installs: int = 0
    """How many of them had to be installed."""
    notes: tuple[str, ...] = ()
