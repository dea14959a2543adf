"""Delete runs, and the drafts that killed processes left. A file that the debugger did not write always stays."""

import contextlib
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from ..errors import DebuggerError
from .run import MODEL_FILES, follow_up_files, is_run
from .writers import has_writer, signature

_TENSOR_FILE = re.compile(r"\d{5,}\.pack(\.\w+\.tensor)?")
_DRAFT = re.compile(r"\.(.+)\.\w{8}\.partial")
_IN_A_DRAFT = ("run", "replaced")


def was_run(folder: Path) -> bool:
    """Whether a folder holds a run, whole or damaged. Other tools write a `run.json` too, so that alone is no sign."""
    with contextlib.suppress(OSError):
        has_index = (folder / "run.json").is_file() or (folder / "tensors.json").is_file()
        return has_index and (bool(_tensor_files(folder)) or is_run(folder))
    return False


def delete_run(folder: Path) -> None:
    files = [*follow_up_files(folder), folder / "run.json", folder / "tensors.json"]
    if not (data := folder / "data").is_symlink():
        files = [*_tensor_files(folder), *(data / name for pair in MODEL_FILES.items() for name in pair), *files]
    remove(files, [data, folder])


def remove(files: Iterable[Path], folders: Iterable[Path]) -> None:
    """Delete the files, and then each folder that this leaves empty."""
    for file in files:
        file.unlink(missing_ok=True)
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.rmdir()


def stranded_runs(folder: Path) -> list[Path]:
    """Return the whole runs that lie in a folder's drafts, because they could not be moved to their place."""
    return [draft / name for draft in _drafts(folder) for name in _IN_A_DRAFT if was_run(draft / name)]


@contextlib.contextmanager
def scratch_beside(output: Path, command: Literal["bundle", "fix"]) -> Iterator[Path]:
    """Give a command a hidden folder, from which its result can be moved to `output` in one step."""
    folder, prefix = output.absolute().parent, f".{command}.{signature()}."
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(".partial", prefix, folder, ignore_cleanup_errors=True)
    except OSError as error:
        raise DebuggerError(f"Cannot write '{output}': {error.strerror}. Choose another place (--output).") from error
    with scratch:
        yield Path(scratch.name)


def drop_abandoned(folder: Path) -> None:
    """Delete a folder's drafts, of runs, bundles and fixes, that nobody writes and that hold no whole run."""
    kept = {run.parent for run in stranded_runs(folder)}
    for draft in _drafts(folder):
        if draft not in kept and not has_writer(draft):
            shutil.rmtree(draft, ignore_errors=True)


def _drafts(folder: Path) -> list[Path]:
    drafts = []
    for path in folder.glob(".*.partial"):
        with contextlib.suppress(OSError):  # It is a file, or its writer has just removed it.
            holds_no_more = {each.name for each in path.iterdir()} <= {*_IN_A_DRAFT}
            if _DRAFT.fullmatch(path.name) and (holds_no_more or path.name.startswith((".bundle.", ".fix."))):
                drafts.append(path)
    return drafts


def _tensor_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("data/*") if _TENSOR_FILE.fullmatch(path.name)]
