"""What the worker needs from a runtime."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class UnavailableError(Exception):
    """The runtime does not start. The message gives the cause and the fix."""


class MissingOperatorError(Exception):
    """The runtime has no kernel for a node: no fault, unless the runtime made that node itself by fusing others."""


@contextlib.contextmanager
def exchanging() -> Iterator[None]:
    """Wrap our own handling of tensors. If that fails, the runtime has done nothing wrong."""
    try:
        yield
    except (MemoryError, NotImplementedError):
        raise
    except Exception as error:
        raise NotImplementedError(f"its tensors cannot be exchanged ({type(error).__name__}: {error})") from error


@dataclass(frozen=True)
class Load:
    """What a session is made from."""

    path: Path
    is_whole: bool
    """Whether it is the user's model, and no cut of it."""
    disabled_optimizers: list[str]
    settings: dict[str, str]
    """Some of the adapter's `cures`."""


class Session(ABC):
    """A loaded model. Raising NotImplementedError, here or at load, means "unchecked"."""

    @abstractmethod
    def run(self, feeds: dict[str, Any], outputs: list[str]) -> list[Any]: ...

    def placement(self) -> list[tuple[str, str]] | None:
        """After a run, list each executed node with "" or, if it fell back, where it ran. None: nothing can."""
        return None


class Adapter(ABC):
    description: str
    release = ""
    """The runtime's version, as pip names it."""
    package = ""
    """The pip distribution that it came from, where a runtime has several."""
    cuda_major = 0
    """The CUDA release that it was built for, if it uses one."""
    uses_gpu = False
    """Whether it runs on a GPU, or may. This is the one answer to that question."""
    needs_shapes = False
    """Whether each tensor of a cut must have its inferred shape declared."""
    takes_any_shape = False
    """Whether it runs a node the same way with every dimension dynamic."""
    builds_engines = False
    """Whether it compiles each model, which may take minutes."""
    builds_at_first_run = False
    survives_errors = False
    """Whether a session is known to be sound after a run that raised. OpenVINO's keeps the shapes that it refused."""
    optimizers: tuple[str, ...] = ()
    """The passes that `load` can disable."""
    cures: tuple[tuple[str, str], ...] = ()
    """The keys and values that `load_for` can set for one session, and that may make a fault go away."""
    notes: tuple[str, ...] = ()
    """What the user should know about the spec's options."""

    def reason_in(self, message: str) -> str:
        """Return the part of an error's message that says why, without the wrappers and the source lines."""
        return ""

    @abstractmethod
    def load(self, path: Path, disabled_optimizers: list[str]) -> Session: ...

    def load_for(self, feeds: dict[str, Any], load: Load) -> Session:
        """Load it where the options depend on the inputs, or the session has settings of its own."""
        return self.load(load.path, load.disabled_optimizers)
