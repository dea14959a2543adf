"""What a user asks for. The API, the command line, the app and a sweep all pass these types on."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .errors import DebuggerError

Tensors = str | os.PathLike[str] | Mapping[str, Any]
"""A file or a folder of tensors, or arrays by name."""

DEFAULT_TIMEOUT = 120.0
DEFAULT_MEMORY = 2**30
DEFAULT_DISK = 4 * 2**30
ACCEPTABLE_ERROR = 0.01


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """Where a model's inputs come from. What is not given is generated."""

    inputs: Tensors | None = None
    sample: str | None = None
    """The name of the only sample to take, where `inputs` holds many."""
    shapes: Mapping[str, Sequence[int | None]] = field(default_factory=dict)
    """None leaves an axis to the model, or to the default size."""
    dims: Mapping[str, int] = field(default_factory=dict)
    seed: int = 0

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise DebuggerError(f"The seed is {self.seed}. Give 0 or more.")
        if self.sample is not None and self.inputs is None:
            raise DebuggerError(f"There are no inputs to take the sample '{self.sample}' from. Give them (--inputs).")

    @property
    def given(self) -> bool:
        return self.inputs is not None or bool(self.shapes or self.dims)


@dataclass(frozen=True, kw_only=True)
class Options(InputOptions):
    """The options of a comparison, under the names of `compare`'s keywords. None means the default.

    Where tensors are given as paths, every field is plain data, so that the whole can be sent as JSON.
    """

    baseline: str = "ort-cpu"
    candidate: str | None = None
    expected: Tensors | None = None
    tolerance: float | None = None
    hunt: float | None = None
    timeout: float | None = None
    memory: int | None = None
    disk: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tolerance is not None and not 0 <= self.tolerance < math.inf:
            raise DebuggerError(f"The tolerance is {self.tolerance}. Give a share of 0 or more, such as 0.001.")
        if self.hunt is not None and not 0 <= self.hunt < math.inf:
            raise DebuggerError(f"The time for a hunt is {self.hunt}. Give 0 or more seconds, such as 20.")
        check_timeout(self.timeout)

    @property
    def changed(self) -> dict[str, Any]:
        """The options that do not have their default."""
        defaults = vars(Options())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    @property
    def acceptable_error(self) -> float:
        """The error of an output up to which a lower precision is only a cost."""
        return self.tolerance or ACCEPTABLE_ERROR

    @property
    def memory_budget(self) -> int:
        return DEFAULT_MEMORY if self.memory is None else self.memory

    @property
    def disk_budget(self) -> int:
        return DEFAULT_DISK if self.disk is None else self.disk


def path_of(tensors: Tensors | None) -> Path | None:
    """Return where the tensors lie, unless they were given as arrays."""
    return None if tensors is None or isinstance(tensors, Mapping) else Path(tensors)


def check_timeout(seconds: float | None) -> None:
    if seconds is not None and not 0 < seconds <= 1e6:
        raise DebuggerError(f"The timeout is {seconds}. Give a number of seconds above 0, up to a million.")
