"""Put uploaded files on disk, as they lay on the visitor's machine."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from ..bundle.archive import is_bundle
from ..errors import DebuggerError
from ..graph.files import weight_files
from ..inputs.archives import check_free, is_visible, unpack
from ..store.renaming import rename

_PREFIX = "upload-"
_MOST_FILES = 20_000


def store(files: Sequence[BinaryIO], uploads: Path) -> Path:
    """Write files into one folder, with zips unpacked, and return it. The same files give the same folder."""
    digest = hashlib.sha256()
    for file in sorted(files, key=_name):
        digest.update(os.fsencode(_name(file)) + _digest(file))
    folder = uploads / f"{_PREFIX}{digest.hexdigest()[:12]}"
    if folder.exists():
        return folder
    try:
        uploads.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=uploads) as scratch:
            staged = Path(scratch, "files")
            staged.mkdir()
            for file in files:
                _write(file, staged)
            _place_weights(staged)
            rename(staged, folder)
    except OSError as error:
        raise DebuggerError(
            f"Cannot store the upload in '{uploads}': {error.strerror}. Start the app in a folder that it can write to."
        ) from error
    return folder


def upload_of(path: Path, uploads: Path) -> Path | None:
    """Return the folder of the upload that a path came with."""
    return next((each for each in (path, *path.parents) if each.parent == uploads and _PREFIX in each.name), None)


def files_in(folder: Path) -> list[Path]:
    """Return the visible files at any depth, the shallowest first."""
    files: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = (name for name in folders if is_visible(Path(name)))
        files += filter(is_visible, (Path(parent, name) for name in names))
        if len(files) > _MOST_FILES:
            raise DebuggerError(f"'{folder}' holds over {_MOST_FILES:,} files. Give only the model and its inputs.")
    return sorted(files, key=lambda path: (len(path.parts), path))


def _name(file: BinaryIO) -> str:
    return PureWindowsPath(file.name).name  # This flavour of path drops folders written with either kind of slash.


def _digest(file: BinaryIO) -> bytes:
    """`hashlib.file_digest` would copy an upload, which may be most of the memory."""
    digest = hashlib.sha256()
    file.seek(0)
    while chunk := file.read(2**20):
        digest.update(chunk)
    return digest.digest()


def _write(file: BinaryIO, folder: Path) -> None:
    name = _name(file)
    if name.lower().endswith(".zip") and not is_bundle(file):
        unpack(name, file, folder)
        return
    check_free(folder, name)
    file.seek(0)
    with (folder / name).open("wb") as copy:
        shutil.copyfileobj(file, copy)


def _place_weights(folder: Path) -> None:
    """A browser sends a file without its folder, so weights go back to where their model looks for them."""
    files = files_in(folder)
    for model in (path for path in files if path.suffix.lower() in (".onnx", ".onnxtxt")):
        for location in weight_files(model):
            place = model.parent / location
            found = [path for path in files if path.name == PureWindowsPath(location).name and path.exists()]
            is_inside = not Path(location).anchor and ".." not in Path(location).parts
            if is_inside and len(found) == 1 and not place.exists():
                place.parent.mkdir(parents=True, exist_ok=True)
                found[0].rename(place)
