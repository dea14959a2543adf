"""Tell a folder of many samples from a folder with one sample's files. No tensor is read for that."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..text import printable
from .archives import entries
from .formats import SUFFIXES, Wanted
from .images import IMAGE_SUFFIXES, takes_image

TEST_DATA = "test_data_set_"


@dataclass(frozen=True)
class SampleFolder:
    samples: Mapping[str, Path]
    """Each sample's file, or its folder of test data."""
    shared: Sequence[Path]
    """The files that serve every sample, such as one mask beside many pictures."""
    unused: Sequence[str]

    @property
    def files(self) -> list[Path]:
        own = (entries(path) if path.is_dir() else [path] for path in self.samples.values())
        return [*self.shared, *(file for files in own for file in files)]


def innermost(folder: Path) -> Path:
    """Step into a folder's only subfolder, as there is one when a folder is zipped."""
    paths = entries(folder)
    return innermost(paths[0]) if len(paths) == 1 and paths[0].is_dir() and not paths[0].is_symlink() else folder


def may_hold_tensors(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or path.name.startswith(TEST_DATA)


def sample_folder(folder: Path, wanted: Wanted) -> SampleFolder | None:
    """Return the folder's samples, or None if it has at most one."""
    paths = [path for path in entries(innermost(folder)) if may_hold_tensors(path) or path.is_dir()]
    sets = [path for path in paths if path.is_dir() and path.name.startswith(TEST_DATA)]
    own, shared = _sample_files([path for path in paths if path.is_file() and not wanted.is_other_role(path)], wanted)
    if any(path.name == f"{TEST_DATA}0" for path in sets) or not (own or shared):
        own, shared = sets, []
    if len(own) < 2:
        return None
    own.sort(key=lambda path: (path.stem.lower().removesuffix("s") != wanted.role, _in_natural_order(path.name)))
    stems, used = Counter(path.stem for path in own), {*own, *shared}
    samples = {printable(path.name if stems[path.stem] > 1 else path.stem): path for path in own}
    return SampleFolder(samples, shared, [path.name for path in paths if path not in used])


def _sample_files(files: Sequence[Path], wanted: Wanted) -> tuple[list[Path], list[Path]]:
    """Return the files that are a sample each, since they give the same tensor; and those that serve them all."""
    archives, pictures = _with_suffix(files, ".npz"), _with_suffix(files, *IMAGE_SUFFIXES)
    # `input_7.png` is the eighth sample, unless the model has that many inputs.
    numbered = pictures if any(wanted.position_of(path) >= len(wanted.slots) for path in pictures) else []
    arrays = _with_suffix(files, ".npy")
    if len(wanted.slots) == 1 and any(wanted.position_of(path) > 0 and path.stem not in wanted for path in arrays):
        numbered = numbered + [path for path in arrays if wanted.position_of(path) >= 0]
    loose = {*files} - {*archives, *numbered}
    named = {path: name for path in files if path in loose and (name := wanted.named_by(path))}
    keys = {path: _keys(path, wanted) for path in archives}
    keys = {path: names for path, names in keys.items() if names is None or names.isdisjoint(named.values())}
    givers = Counter(name for names in keys.values() for name in names or ())
    repeated = {name for name, count in givers.items() if count > 1}
    # A damaged file counts, so that the verdict says that it was not tried.
    own = [path for path, names in keys.items() if repeated and (names is None or names & repeated)]
    shared = [*named, *(path for path, names in keys.items() if names and not names & repeated)]

    taken = {*named.values(), *(givers.keys() - repeated)}
    free = [slot for name, slot in wanted.slots.items() if name not in taken]
    pictures = [path for path in pictures if path not in named and wanted.role == "input"]
    if any(map(takes_image, free)) and (len(free) == 1 if own else _are_many(pictures, wanted)):
        return own + pictures, shared
    arrays = [path for path in arrays if path not in named]
    if not own and len(free) == len(wanted.slots) == 1 and _are_many(arrays, wanted):
        return arrays, shared
    return own, shared


def _are_many(paths: Sequence[Path], wanted: Wanted) -> bool:
    """A single file with "input" in its name is the one that is meant."""
    return len(paths) > 1 and sum(map(wanted.is_own_role, paths)) != 1


def _keys(archive: Path, wanted: Wanted) -> set[str] | None:
    """Return the wanted names of a .npz, or None if it is damaged."""
    try:
        with zipfile.ZipFile(archive) as file:
            members = [name.removesuffix(".npy") for name in file.namelist()]
    except (OSError, zipfile.BadZipFile):
        return None
    return {name for name in wanted.names_of(members) if name in wanted}


def _with_suffix(paths: Iterable[Path], *suffixes: str) -> list[Path]:
    return [path for path in paths if path.suffix.lower() in suffixes]


def _in_natural_order(name: str) -> list[str | int]:
    """Puts 2 before 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]
