"""A step of the check, and how it ended."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["passed", "failed", "skipped", "not run"]
"""`skipped`: it does not apply here. `not run`: it does, but the check ended first."""


@dataclass(frozen=True)
class Outcome:
    status: Status
    summary: str
    details: dict[str, Any] = field(default_factory=dict)
    """Plain data for the report."""
    seconds: float = 0.0


@dataclass(frozen=True)
class Step:
    name: str
    job: Callable[[], Outcome]
    """It is called in a process of its own, in an empty folder."""
    limit: float
    """In seconds."""
    backend: str = ""
    """What it runs on, in the backend's own words."""
    on_gpu: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)
    alone: bool = False
    """No other step may run at the same time."""
    skip: str = ""
    """Why it does not apply here."""
