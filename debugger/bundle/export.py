"""`bundle`: check the options, start the workers, and store the zip."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..errors import DebuggerError, system_errors
from ..options import DEFAULT_TIMEOUT
from ..progress import Progress
from ..runtimes.backend import Backends
from ..runtimes.registry import parse_spec
from ..store.results import ROLES, Comparison, Finding, Role
from ..store.run import open_run
from ..store.writers import signature
from ..tensors.workspace import Workspace
from ..text import counted
from . import archive

# While shrinking, a side that hangs gets this long. `repro.py` then confirms the hang with the run's whole timeout.
_HANG_SECONDS = 10.0


def export_bundle(folder: Path, output: Path, index: int, anonymize: bool, seconds: float, progress: Progress) -> None:
    run = open_run(folder)
    finding = _chosen(run.result, index)
    if not 0 <= seconds < math.inf:
        raise DebuggerError(f"The time limit is {seconds}. Give a number of seconds, 0 or more.")
    specs = {role: parse_spec(getattr(run.result, role).spec) for role in ROLES}
    with system_errors(), _scratch_beside(output) as scratch, ExitStack() as stack:
        workspace = Workspace(scratch)
        backends = {
            role: stack.enter_context(Backends(workspace, _timeout(run.result, finding, role))) for role in ROLES
        }
        for role, spec in specs.items():
            backends[role](spec.at_full_precision()).start()
        progress("Loading the run", 0, 0)
        from .build import build_files  # Only now, so that the workers start while it is imported.

        files = build_files(
            run, index, workspace, specs, backends, anonymize=anonymize, seconds=seconds, progress=progress
        )
        archive.publish(files, output)


def _chosen(result: Comparison, index: int) -> Finding:
    if result.other_model and result.matching is None:
        raise DebuggerError("The run does not say how its two models were matched. Compare them again.")
    if not result.findings:
        raise DebuggerError(f"The run has no finding to report. {result.summary} Bundle a run that diverges.")
    if index not in range(count := len(result.findings)):
        raise DebuggerError(f"The run has only {counted(count, 'finding')}. Choose one that it has.")
    return result.findings[index]


@contextmanager
def _scratch_beside(output: Path) -> Iterator[Path]:
    archive.check_replaceable(output)
    folder, prefix = output.absolute().parent, f".bundle.{signature()}."
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(".partial", prefix, folder, ignore_cleanup_errors=True)
    except OSError as error:
        raise DebuggerError(f"Cannot write '{output}': {error.strerror}. Choose another place (--output).") from error
    with scratch:
        yield Path(scratch.name)


def _timeout(result: Comparison, finding: Finding, role: Role) -> float:
    timeout = result.timeout or DEFAULT_TIMEOUT
    hangs = finding.kind == "hang" and (role == "baseline") == (finding.wrong_side == "baseline")
    return min(timeout, _HANG_SECONDS) if hangs else timeout
