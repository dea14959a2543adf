"""Choose a stored finding, and start the workers of its run again."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from ..errors import DebuggerError
from ..options import DEFAULT_TIMEOUT
from ..runtimes.backend import Backends
from ..runtimes.registry import parse_spec
from ..runtimes.spec import Spec
from ..store.results import ROLES, Comparison, Finding, Matching, Role
from ..tensors.workspace import Workspace
from ..text import counted

# While shrinking, a side that hangs gets this long. What is shrunk is then confirmed with the run's whole timeout.
_HANG_SECONDS = 10.0


@dataclass(frozen=True)
class Workers:
    workspace: Workspace
    specs: Mapping[Role, Spec]
    backends: Mapping[Role, Backends]


def matching_of(result: Comparison) -> Matching:
    """Raises DebuggerError if a run of two models lacks it."""
    if result.matching is None:
        raise DebuggerError("The run does not say how its two models were matched. Compare them again.")
    return result.matching


def chosen_finding(result: Comparison, index: int) -> Finding:
    """Raises DebuggerError if the run has no such finding."""
    if result.other_model:
        matching_of(result)
    if not result.findings:
        raise DebuggerError(f"The run has no finding. {result.summary} Choose a run that diverges.")
    if index not in range(count := len(result.findings)):
        raise DebuggerError(f"The run has only {counted(count, 'finding')}. Choose one that it has.")
    return result.findings[index]


@contextmanager
def workers_for(result: Comparison, finding: Finding, workspace: Workspace) -> Iterator[Workers]:
    specs = {role: parse_spec(getattr(result, role).spec) for role in ROLES}
    with ExitStack() as stack:
        backends = {role: stack.enter_context(Backends(workspace, _timeout(result, finding, role))) for role in ROLES}
        for role, spec in specs.items():
            backends[role](spec.at_full_precision()).start()
        yield Workers(workspace, specs, backends)


def _timeout(result: Comparison, finding: Finding, role: Role) -> float:
    timeout = result.timeout or DEFAULT_TIMEOUT
    hangs = finding.kind == "hang" and (role == "baseline") == (finding.wrong_side == "baseline")
    return min(timeout, _HANG_SECONDS) if hangs else timeout
