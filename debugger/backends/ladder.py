"""A side's backends: the one that the user named, then ever more precise ones."""

from contextlib import ExitStack
from dataclasses import dataclass

from ..runs.tensors import Workspace
from .backend import Backend
from .launch import Launch
from .spec import Spec


@dataclass(frozen=True)
class Ladder:
    spec: Spec
    backends: list[Backend]
    cures: list[str]
    """The setting that leads from each backend to the next."""

    @classmethod
    def of(cls, spec: Spec, workspace: Workspace, timeout: float, stack: ExitStack) -> "Ladder":
        cures = dict(Launch(spec).precision_cures())
        launches = (Launch(spec), *cures.values())
        return cls(spec, [stack.enter_context(Backend(each, workspace, timeout)) for each in launches], list(cures))

    @property
    def given(self) -> Backend:
        return self.backends[0]

    @property
    def precise(self) -> Backend:
        """The one that nodes are judged on."""
        return self.backends[-1]
