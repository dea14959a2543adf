"""What `fix` returns. `--json` prints these fields under these names."""

from dataclasses import dataclass
from typing import Literal

from ..options import ACCEPTABLE_ERROR
from .results import Role

RemedyKind = Literal["setting", "rewrite", "precision", "fallback", "release"]
"""From the cheapest to the dearest."""


@dataclass(frozen=True, kw_only=True)
class AppliedRemedy:
    kind: RemedyKind
    description: str
    nodes: tuple[str, ...] = ()
    """The nodes that it changes or moves."""
    findings: tuple[int, ...] = ()
    """The indices of the run's findings that it cures. It has none if it mends a defect of the model."""


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """A remedy that was tried, and not kept."""

    kind: RemedyKind
    description: str
    outcome: str


@dataclass(frozen=True, kw_only=True)
class Measures:
    """The whole model on the side that is mended."""

    error: float | None
    """The largest error of an output on any sample. None if the model did not run."""
    seconds: float | None
    """Of one run."""
    size: int
    """The bytes of the models that `run.py` loads."""


@dataclass(frozen=True, kw_only=True)
class TradeOff:
    """The outputs' largest error with so many nodes or tensors in float32."""

    widened: int
    error: float


@dataclass(frozen=True, kw_only=True)
class Widening:
    """What a `precision` remedy keeps in float32."""

    unit: Literal["node", "tensor"]
    names: tuple[str, ...]
    """By the original's names, which a converter takes."""
    total: int
    """How many had the narrower type."""
    converter_lines: str
    """Python that hands the list to a converter."""
    trade_offs: tuple[TradeOff, ...]


@dataclass(frozen=True, kw_only=True)
class Fix:
    """The result of `fix`."""

    schema: int = 1
    cured: bool
    """Whether `run.py` was seen to cure the whole model."""
    summary: str
    folder: str
    """Empty if nothing was written."""
    side: Role
    spec: str
    """The backend that `run.py` uses."""
    tolerance: float = ACCEPTABLE_ERROR
    """The error that a model with narrower types was allowed. Any other is held to rounding."""
    remedies: tuple[AppliedRemedy, ...]
    """Empty unless they cure."""
    tried: tuple[Attempt, ...] = ()
    before: Measures | None = None
    after: Measures | None = None
    widening: Widening | None = None
    samples: tuple[str, ...] = ()
    """Those that it was checked on: the run's, then fresh ones."""
    notes: tuple[str, ...] = ()
