"""`bundle`: check the options, start the workers, and store the zip."""

import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..backends.backend import DEFAULT_TIMEOUT, Backend
from ..backends.ladder import Ladder
from ..backends.launch import ARBITER
from ..backends.spec import parse_spec
from ..errors import DebuggerError, system_errors
from ..request import Progress, no_progress
from ..runs.results import SIDES, Comparison, Finding, Side
from ..runs.store import open_run
from ..runs.tensors import Workspace
from ..wording import counted
from . import archive

DEFAULT_SECONDS = 60.0
# While shrinking, a side that hangs gets this long. `repro.py` then confirms the hang with the run's whole timeout.
_HANG_SECONDS = 10.0


def write_bundle(
    run: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    finding: int = 0,
    anonymize: bool = False,
    seconds: float = DEFAULT_SECONDS,
    progress: Progress | None = None,
) -> Path:
    """Shrink one finding of a stored run, write it as a zip with a script that shows it, and return the zip's path.

    `finding` is an index of the run's findings. Shrinking stops after `seconds`, with the best so far.
    Raises DebuggerError, and writes nothing, if the fault does not show again or cannot be anonymized.
    """
    stored, output, progress = open_run(run), Path(output), progress or no_progress
    original = _chosen(stored.result, finding)
    if not 0 <= seconds < math.inf:
        raise DebuggerError(f"The time limit is {seconds}. Give a number of seconds, 0 or more.")
    with system_errors(), _scratch_beside(output) as scratch, ExitStack() as workers:
        workspace = Workspace(scratch)
        ladders = {side: _ladder(stored.result, original, side, workspace, workers) for side in SIDES}
        arbiter = workers.enter_context(Backend(ARBITER, workspace))
        for ladder in ladders.values():
            ladder.precise.start()
        progress("Loading the run", 0, 0)
        from .reducing import reduce_to_files  # Only now, so that the workers start while it is imported.

        files = reduce_to_files(
            stored, finding, workspace, ladders, arbiter, anonymize=anonymize, seconds=seconds, progress=progress
        )
        archive.publish(files, workspace.new_path(".zip"), output)
    return output


def _chosen(result: Comparison, index: int) -> Finding:
    if not result.findings:
        raise DebuggerError(f"The run has no finding to report. {result.summary} Bundle a run that diverges.")
    if index not in range(count := len(result.findings)):
        raise DebuggerError(f"The run has only {counted(count, 'finding')}. Choose one that it has.")
    return result.findings[index]


@contextmanager
def _scratch_beside(output: Path) -> Iterator[Path]:
    archive.check_replaceable(output)
    folder = output.absolute().parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(".partial", ".bundle.", folder, ignore_cleanup_errors=True)
    except OSError as error:
        raise DebuggerError(f"Cannot write '{output}': {error.strerror}. Choose another --output.") from error
    with scratch:
        yield Path(scratch.name)


def _ladder(result: Comparison, finding: Finding, side: Side, workspace: Workspace, workers: ExitStack) -> Ladder:
    timeout = result.timeout or DEFAULT_TIMEOUT
    if finding.kind == "hang" and (side == "baseline") == (finding.wrong_side == "baseline"):
        timeout = min(timeout, _HANG_SECONDS)
    return Ladder.of(parse_spec(getattr(result, side).spec), workspace, timeout, workers)
