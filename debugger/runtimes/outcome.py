"""What a backend answers: its traits once it has started, and an outcome for each run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from ..tensors.workspace import Values


@dataclass(frozen=True)
class Traits:
    """`worker/adapter.py` explains each."""

    description: str
    release: str = ""
    uses_gpu: bool = False
    needs_shapes: bool = False
    takes_any_shape: bool = False
    compiles_at_first_run: bool = False
    optimizers: Sequence[str] = ()


@dataclass(frozen=True)
class Failure:
    kind: Literal["error", "crash", "hang", "missing", "declined"]
    """`missing`: the runtime has no kernel for some node. `declined`: it says that it cannot run this model."""
    message: str

    @property
    def is_unsupported(self) -> bool:
        return self.kind in ("missing", "declined")

    @property
    def brief(self) -> str:
        text = " ".join(self.message.split()).rstrip(".")
        return text if len(text) <= 300 else f"{text[:100]} ... {text[-195:]}"


@dataclass(frozen=True)
class Outcome:
    values: Values = field(default_factory=dict)
    failure: Failure | None = None
    placement: list[tuple[str, str]] | None = None
    """Each executed node, with "" or the provider that it fell back to. None if the backend cannot fall back."""
    seconds: float = 0.0

    @cached_property
    def fallbacks(self) -> dict[str, str]:
        return {name: place for name, place in self.placement or [] if place}

    @cached_property
    def ran_itself(self) -> set[str]:
        return {name for name, place in self.placement or [] if not place}
