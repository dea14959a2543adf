"""A fix's `run.py` as a backend, so that it may crash or hang without harm. A user cannot name it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from .outcome import Traits
from .spec import Spec

_INHERITED = ("uses_gpu", "builds_engines", "builds_at_first_run")


@dataclass(frozen=True)
class ScriptSpec(Spec):
    """Its worker gets none of the settings' variables, since the script has to set them itself."""

    command: tuple[str, ...] = ()
    traits: tuple[tuple[str, bool], ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    """Those that the script sets. A runtime reads them once, so other values need another worker."""

    adapter = "script"

    @classmethod
    def beside(cls, spec: Spec, traits: Traits) -> Self:
        """Return the backend that runs scripts under this spec's interpreter."""
        inherited = tuple((name, getattr(traits, name)) for name in _INHERITED)
        return cls(
            "run.py", command=tuple(spec.interpreter()), traits=inherited, variables=(*spec.environment.items(),)
        )

    def interpreter(self) -> list[str]:
        return list(self.command)

    def arguments(self, new_path: Callable[[str], Path]) -> dict[str, Any]:
        return {"traits": dict(self.traits)}
