"""What a sweep returns. `sweep --json` prints these fields under these names."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from ..store.results import BackendInfo, Finding, Kind, Verdict
from ..text import counted

ModelVerdict = Verdict | Literal["unreadable"]
WORST_FIRST: tuple[ModelVerdict, ...] = ("diverges", "inconclusive", "unreadable", "agree")


@dataclass(frozen=True, kw_only=True)
class ModelFinding(Finding):
    operators: tuple[str, ...]
    """The distinct operators of its nodes, sorted."""


@dataclass(frozen=True, kw_only=True)
class ModelResult:
    name: str
    """The model's path within the swept folder, with forward slashes."""
    path: str = ""
    verdict: ModelVerdict
    summary: str
    """The verdict in one sentence; or why there is no run, and the fix."""
    run: str | None = None
    findings: tuple[ModelFinding, ...] = ()
    checked: int = 0
    unchecked: int = 0
    seconds: float = 0.0
    reused: bool = False
    """Whether the result is that of an earlier sweep."""
    reached: bool = True
    """False if the sweep is still running, or stopped, before this model."""


@dataclass(frozen=True, kw_only=True)
class Bug:
    """The findings, of any number of models, that look like one fault."""

    operators: tuple[str, ...]
    kind: Kind
    pattern: str
    optimizers: tuple[str, ...]
    example: str
    """The cause as it was found in the first of the models."""
    models: tuple[str, ...]

    @property
    def place(self) -> str:
        return ", ".join(self.operators) or "The whole model"

    @property
    def cause(self) -> str:
        cure = f"arises in {', '.join(self.optimizers)}" if self.optimizers else ""
        return "; ".join(filter(None, (self.pattern, cure))) or "not confirmed"


@dataclass(frozen=True, kw_only=True)
class Sweep:
    schema: int = 1
    verdict: Verdict
    folder: str
    out: str
    created: str
    """When the sweep ended, in ISO 8601."""
    baseline: BackendInfo
    candidate: BackendInfo
    tolerance: float | None = None
    notes: tuple[str, ...] = ()
    bugs: tuple[Bug, ...]
    """The most widespread first."""
    models: tuple[ModelResult, ...]

    @property
    def counts(self) -> dict[ModelVerdict, int]:
        counts = Counter(model.verdict for model in self.models)
        return {verdict: counts[verdict] for verdict in WORST_FIRST if counts[verdict]}

    def headline(self, *, is_running: bool) -> str:
        """Until every model is reached, having no bug says nothing."""
        bugs, models = counted(len(self.bugs), "bug"), counted(len(self.models), "model")
        reached = sum(model.reached for model in self.models)
        if not is_running and reached == len(self.models):
            return f"{bugs} in a sweep of {models}"
        state = "is still running" if is_running else "stopped early"
        return f"The sweep {state}: {reached:,} of {models} compared" + f", {bugs} so far" * bool(self.bugs)
