"""`bundle`: check the options, start the workers, and store the zip."""

import math
from pathlib import Path

from ..errors import DebuggerError, system_errors
from ..progress import Progress
from ..reduction.workers import chosen_finding, workers_for
from ..store.removal import scratch_beside
from ..store.run import open_run
from ..tensors.workspace import Workspace
from . import archive


def export_bundle(folder: Path, output: Path, index: int, anonymize: bool, seconds: float, progress: Progress) -> None:
    run = open_run(folder)
    finding = chosen_finding(run.result, index)
    if not 0 <= seconds < math.inf:
        raise DebuggerError(f"The time limit is {seconds}. Give a number of seconds, 0 or more.")
    with system_errors():
        archive.check_replaceable(output)
    with (
        system_errors(),
        scratch_beside(output, "bundle") as scratch,
        workers_for(run.result, finding, Workspace(scratch)) as workers,
    ):
        progress("Loading the run", 0, 0)
        from .build import build_files  # Only now, so that the workers start while it is imported.

        files = build_files(run, index, workers, anonymize=anonymize, seconds=seconds, progress=progress)
        archive.publish(files, output)
