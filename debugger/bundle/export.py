"""`bundle`: check the options, start the workers, and store the zip."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import DebuggerError, system_errors
from ..progress import Progress
from ..reduction.workers import chosen_finding, workers_for
from ..store.run import open_run
from ..store.writers import signature
from ..tensors.workspace import Workspace
from . import archive


def export_bundle(folder: Path, output: Path, index: int, anonymize: bool, seconds: float, progress: Progress) -> None:
    run = open_run(folder)
    finding = chosen_finding(run.result, index)
    if not 0 <= seconds < math.inf:
        raise DebuggerError(f"The time limit is {seconds}. Give a number of seconds, 0 or more.")
    with (
        system_errors(),
        _scratch_beside(output) as scratch,
        workers_for(run.result, finding, Workspace(scratch)) as workers,
    ):
        progress("Loading the run", 0, 0)
        from .build import build_files  # Only now, so that the workers start while it is imported.

        files = build_files(run, index, workers, anonymize=anonymize, seconds=seconds, progress=progress)
        archive.publish(files, output)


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
