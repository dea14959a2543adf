"""Find the stored runs, bundles and sweeps, and delete them."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..bundle.archive import MOST_BYTES, is_marked
from ..errors import DebuggerError
from ..store.removal import delete_run, drop_abandoned, stranded_runs, was_run
from ..sweep.store import delete_sweep, was_sweep
from .site import Site

Kind = Literal["run", "bundle", "sweep"]


@dataclass(frozen=True)
class Item:
    kind: Kind
    path: Path


def clear_drafts(site: Site) -> None:
    for folder in _folders(site):
        drop_abandoned(folder)


def items(site: Site) -> list[Item]:
    """Return what lies in the app's folders, and what the command line named, the newest first."""
    paths = [path for folder in _folders(site) for path in (*folder.glob("*"), *stranded_runs(folder))]
    if site.local and site.target:
        paths.append(site.target)
    found: dict[Path, tuple[float, Item]] = {}
    for path in paths:
        with contextlib.suppress(OSError):  # It has just been deleted, or is not ours to read.
            if kind := _kind_of(path, site):
                found.setdefault(path.absolute(), (path.lstat().st_mtime, Item(kind, path)))
    return [item for _, item in sorted(found.values(), key=lambda pair: -pair[0])]


def delete(item: Item) -> bool:
    """Return whether it is gone. If not, its folder holds files that the debugger did not write."""
    try:
        if item.kind == "bundle" or item.path.is_symlink():
            item.path.unlink(missing_ok=True)
        else:
            (delete_run if item.kind == "run" else delete_sweep)(item.path)
    except OSError as error:
        raise DebuggerError(f"Cannot delete '{item.path}': {error.strerror}. Delete it by hand.") from error
    return not item.path.exists()


def _folders(site: Site) -> list[Path]:
    """The commands often write to the folder where the app started, which is not for a stranger's eyes."""
    return [site.runs, site.bundles, *([site.runs.parent] if site.local else [])]


def _kind_of(path: Path, site: Site) -> Kind | None:
    if path.is_dir():
        return "run" if was_run(path) else "sweep" if was_sweep(path) else None
    if path.parent == site.bundles and path.match("bug-*.zip"):  # The app's name for one, even if it is damaged.
        return "bundle"
    # One that could not be moved to its place keeps its draft's name.
    is_likely = path.suffix in (".zip", ".partial") and path.is_file() and path.stat().st_size <= MOST_BYTES
    return "bundle" if is_likely and is_marked(path) else None
