"""What a backend answers: its traits once it has started, and an outcome for each run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..tensors.workspace import Values


@dataclass(frozen=True)
class Traits:
    """`worker/adapter.py` explains each."""

    description: str
    release: str = ""
    package: str = ""
    cuda_major: int = 0
    uses_gpu: bool = False
    needs_shapes: bool = False
    takes_any_shape: bool = False
    builds_engines: bool = False
    builds_at_first_run: bool = False
    survives_errors: bool = False
    optimizers: Sequence[str] = ()
    cures: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()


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
        """The reason, which a worker puts first as a paragraph of its own."""
        text = " ".join(self.message.partition("\n\n")[0].split()).rstrip(".")
        return text if len(text) <= 300 else f"{text[:100]} ... {text[-195:]}"


@dataclass(frozen=True)
class Placement:
    """Where the nodes of one run were executed, under the runtime's names.

    A node that was folded is in neither field. Nodes that were fused may be there only as one, with a new name.
    """

    ran_itself: frozenset[str]
    fallbacks: Mapping[str, str]
    """The nodes that another provider took, each with that provider."""

    @classmethod
    def of(cls, executed: Sequence[tuple[str, str]]) -> "Placement":
        """`executed` has each node, with "" or the provider that it fell back to."""
        own = frozenset(name for name, place in executed if not place)
        return cls(own, {name: place for name, place in executed if place})


@dataclass(frozen=True, slots=True)
class Outcome:
    values: Values = field(default_factory=dict)
    failure: Failure | None = None
    placement: Placement | None = None
    """None if the backend cannot fall back."""
    seconds: float = 0.0
    runs: int = 1
    """How many runs were made, the last of which gave this. For a failure, how many may have been."""
    fastest: float | None = None
    """The seconds of the fastest of them, by the worker's clock."""

    @property
    def fallbacks(self) -> Mapping[str, str]:
        return self.placement.fallbacks if self.placement else {}

    @property
    def ran_itself(self) -> frozenset[str]:
        return self.placement.ran_itself if self.placement else frozenset()
