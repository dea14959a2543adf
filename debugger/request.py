"""One comparison as the user asked for it, and how its progress is told."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .errors import DebuggerError
from .model.options import InputOptions, Tensors

Progress = Callable[[str, int, int], None]
"""Gets a stage's name, the steps done, and the steps in all or 0 if that is unknown."""


def no_progress(stage: str, done: int, total: int) -> None:
    """Show nothing."""


@dataclass(frozen=True)
class Budget:
    """In bytes."""

    memory: int = 2**30
    disk: int = 4 * 2**30


@dataclass(frozen=True, kw_only=True)
class Request:
    model: Path
    inputs: InputOptions
    expected: Tensors | None
    tolerance: float | None
    timeout: float | None
    budget: Budget
    out: Path


def check_limits(tolerance: float | None, timeout: float | None) -> None:
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise DebuggerError(f"The tolerance is {tolerance}. Give a share of 0 or more, such as 0.001.")
    if timeout is not None and not 0 < timeout <= 1e6:
        raise DebuggerError(f"The timeout is {timeout}. Give a number of seconds above 0, up to a million.")
