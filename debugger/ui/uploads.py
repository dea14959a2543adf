"""Turn uploaded files into a model on disk."""

import hashlib
import io
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from ..errors import DebuggerError
from ..store.renaming import rename

INPUT_SUFFIXES = (".npz", ".npy", ".json", ".png", ".jpg", ".jpeg")


def store(files: Mapping[str, bytes], uploads: Path) -> Path:
    """Write files into one folder, with zips unpacked, and return it. The same files give the same folder."""
    digest = hashlib.sha256()
    for name, content in sorted(files.items()):
        digest.update(name.encode() + hashlib.sha256(content).digest())
    folder = uploads / digest.hexdigest()[:12]
    if folder.exists():
        return folder
    try:
        uploads.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=uploads) as scratch:
            staged = Path(scratch, "files")
            staged.mkdir()
            for name, content in files.items():
                if name.lower().endswith(".zip"):
                    _unpack(name, content, staged)
                else:
                    # This flavour of path drops folders written with either kind of slash.
                    (staged / PureWindowsPath(name).name).write_bytes(content)
            rename(staged, folder)
    except OSError as error:
        raise DebuggerError(
            f"Cannot store the upload in '{uploads}': {error.strerror}. Start the app in a folder that it can write to."
        ) from error
    return folder


def _unpack(name: str, content: bytes, folder: Path) -> None:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if size > shutil.disk_usage(folder).free // 2:
                raise DebuggerError(f"'{name}' unpacks to {size / 1e9:.1f} GB, over half of the free disk. Make room.")
            archive.extractall(folder)  # drops `..` and roots from names, and makes no links
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise DebuggerError(f"'{name}' is not a zip that can be read ({error}). Zip the files again.") from error


def _visible(folder: Path) -> list[Path]:
    # macOS adds a `._NAME` twin for every file in a zip.
    return sorted(path for path in folder.rglob("*") if not path.name.startswith("."))


def find_model(folder: Path) -> Path:
    models = [path for path in _visible(folder) if path.suffix.lower() == ".onnx" and path.is_file()]
    if not models:
        raise DebuggerError("The upload holds no .onnx file. Add the model, beside any weights and inputs.")
    if len(models) > 1:
        names = ", ".join(model.name for model in models)
        raise DebuggerError(f"The upload holds {len(models)} models: {names}. Upload one at a time.")
    return models[0]


def find_inputs(folder: Path) -> Path | None:
    """Return the file or the folder of `.pb` test data that plainly holds the inputs, if there is one."""
    paths = _visible(folder)
    if test_data := [path for path in paths if path.match("input_*.pb")]:
        return test_data[0].parent
    readable = [path for path in paths if path.suffix.lower() in INPUT_SUFFIXES]
    named = [path for path in readable if "input" in path.name.lower()]
    # An exported model often has a config.json beside it.
    candidates = named or [path for path in readable if path.suffix.lower() != ".json"]
    return candidates[0] if len(candidates) == 1 else None
