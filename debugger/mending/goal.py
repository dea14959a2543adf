"""What a step of the method is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..progress import Progress
from ..store.fixes import Attempt, RemedyKind
from .checks import Check, Checker
from .deployment import Deployment, Remedy
from .faults import Fault


@dataclass(frozen=True)
class Limits:
    tolerance: float
    installs: bool
    """Whether another release may be installed."""


@dataclass(frozen=True)
class Goal:
    """A fault to cure, and the deployment as the remedies for earlier faults have left it."""

    fault: Fault
    deployment: Deployment
    checks: Sequence[Check]
    checker: Checker
    limits: Limits
    progress: Progress
    tried: list[Attempt] = field(default_factory=list)

    def objection(self, remedy: Remedy) -> str:
        """Return why the remedy does not cure, or "" if it does."""
        if (deployment := remedy.apply(self.deployment)) is None:
            return "It does not fit the model."
        return first_objection(self.checker, deployment, self.checks)

    def give_up(self, kind: RemedyKind, description: str, why: str) -> None:
        self.tried.append(Attempt(kind=kind, description=description, outcome=why))


def first_objection(checker: Checker, deployment: Deployment, checks: Sequence[Check]) -> str:
    return next(filter(None, (checker.objection(deployment, check) for check in checks)), "")
